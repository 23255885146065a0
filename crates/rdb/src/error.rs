use std::{fmt, io};

/// How much of a key an error repeats.
const QUOTED_BYTES: usize = 200;

/// What is wrong with a file or a payload.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// The source failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It does not start as an RDB file does.
    #[error("this is not an RDB file")]
    NotRdb,
    /// It comes from a server newer than those that holdover knows.
    #[error(
        "RDB version {0} is unknown; holdover reads those of Redis up to 8.8 and Valkey up to 9.1"
    )]
    Version(u16),
    /// The bytes are not those that were written.
    #[error("the checksum does not match")]
    Checksum,
    /// It stops in the middle.
    #[error("the data ends too early")]
    Truncated,
    /// It breaks the rules of the format.
    #[error("the data is corrupt: {0}")]
    Corrupt(&'static str),
    /// It is sound, but holdover has no way to hold it.
    #[error("holdover cannot hold {0}")]
    Unsupported(String),
}

/// A [`Fault`], and where it was met.
#[derive(Debug)]
pub struct Error {
    /// What is wrong.
    pub fault: Fault,
    /// How many bytes had been read.
    pub offset: u64,
    /// The key being read, if any.
    pub key: Option<Vec<u8>>,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (", self.fault)?;
        if let Some(key) = &self.key {
            write!(
                f,
                "key \"{}\", ",
                key[..key.len().min(QUOTED_BYTES)].escape_ascii()
            )?;
        }
        write!(f, "offset {})", self.offset)
    }
}

impl std::error::Error for Error {}

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;
