use std::{fmt, io, path::PathBuf};

/// The result of anything that touches the disk.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why the owner of a journal could not use one of its records.
pub type Cause = Box<dyn std::error::Error + Send + Sync>;

/// A failure of the data folder or of a journal.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused an operation.
    #[error("cannot {action} {}: {cause}", path.display())]
    Io {
        action: &'static str,
        path: PathBuf,
        cause: io::Error,
    },
    /// Another process has the folder open.
    #[error("the data folder {} is in use by another holdover; give each its own `dir`", .0.display())]
    InUse(PathBuf),
    /// A journal has bad bytes that a crash does not explain.
    #[error(
        "{damage}; `holdover check --dir {} --salvage` salvages the rest and keeps the original",
        folder.display()
    )]
    Damaged { damage: Damage, folder: PathBuf },
    /// A small file fails its checksum.
    #[error(
        "{} is damaged: its checksum does not match; `holdover check --dir {} --salvage` sets it aside",
        path.display(),
        folder.display()
    )]
    DamagedFile { path: PathBuf, folder: PathBuf },
    /// A file comes from a newer holdover.
    #[error("{} has format version {version}, which needs a newer holdover", path.display())]
    Version { path: PathBuf, version: u32 },
    /// An intact record was rejected by the journal's owner.
    #[error("cannot use the record at offset {offset} of {}: {cause}", path.display())]
    Rejected {
        path: PathBuf,
        offset: u64,
        cause: Cause,
    },
    /// A position was discarded, or was never written.
    #[error("the journal has no record at position {0}")]
    NoRecord(u64),
    /// The journal takes no more records until it is opened again.
    #[error("the journal has stopped: {0}")]
    Stopped(String),
}

impl Error {
    /// Whether the cause is a lack of space.
    pub fn is_full(&self) -> bool {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        matches!(self, Self::Io { cause, .. } if matches!(cause.kind(), StorageFull | QuotaExceeded | FileTooLarge))
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        match &error {
            Error::Io { cause, .. } => Self::new(cause.kind(), error),
            _ => Self::other(error),
        }
    }
}

/// A stretch of a journal that cannot be read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Damage {
    /// The file in which it starts.
    pub path: PathBuf,
    /// Where in that file it starts.
    pub offset: u64,
    /// Its length, which spans any missing files.
    pub bytes: u64,
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            path,
            offset,
            bytes,
        } = self;
        write!(
            f,
            "{} is damaged at offset {offset} ({bytes} bytes are unreadable or missing)",
            path.display()
        )
    }
}

/// Names the operation and the file behind an [`io::Error`].
pub(crate) fn failed_to(
    action: &'static str,
    path: &std::path::Path,
) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Io {
        action,
        path: path.to_owned(),
        cause,
    }
}
