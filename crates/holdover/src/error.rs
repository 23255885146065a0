//! The one error of the library.

use std::fmt;
use std::sync::Arc;

/// The result of a library call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error, such as a loader's.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// What went wrong. A miss is not an error, and neither is an outage that the cache can ride out.
#[derive(Clone)]
pub struct Error(Arc<Details>);

/// Behind one pointer, which keeps a successful result cheap to pass on.
struct Details {
    kind: ErrorKind,
    cause: BoxError,
}

/// The kinds of [`Error`] that a caller may want to tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting or the upstream's URL is wrong.
    Settings,
    /// The data folder is in use, damaged, full or not writable.
    Storage,
    /// A TTL is zero or overflows, or a key or value is too long.
    InvalidInput,
    /// The call cannot be served safely during an outage. The message names the setting that would allow it.
    Refused,
    /// The key holds something else, such as a list, or text that is not a number.
    WrongType,
    /// The memory limit is reached and nothing may be evicted.
    OutOfMemory,
    /// A value could not be turned into JSON, or read from it.
    Encoding,
    /// The loader of a get-or-insert failed. [`Error::downcast_ref`] gives its error.
    Loader,
    /// The cache was closed.
    Closed,
    /// Any other failure, such as an error from the upstream.
    Other,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, cause: impl Into<BoxError>) -> Self {
        Self(Arc::new(Details {
            kind,
            cause: cause.into(),
        }))
    }

    #[cold]
    pub(crate) fn closed() -> Self {
        Self::new(ErrorKind::Closed, "the cache is closed")
    }

    /// Sorts a RESP error by its first words.
    #[cold]
    pub(crate) fn from_reply(message: &[u8]) -> Self {
        const KINDS: [(&str, ErrorKind); 8] = [
            ("LOADING", ErrorKind::Refused),
            ("WRONGTYPE", ErrorKind::WrongType),
            ("ERR value is not an integer", ErrorKind::WrongType),
            ("OOM", ErrorKind::OutOfMemory),
            ("MISCONF", ErrorKind::Storage),
            ("ERR invalid expire time", ErrorKind::InvalidInput),
            (
                "ERR increment or decrement would overflow",
                ErrorKind::InvalidInput,
            ),
            ("ERR Protocol error", ErrorKind::InvalidInput),
        ];
        let message = String::from_utf8_lossy(message);
        let known = KINDS.iter().find(|(prefix, _)| message.starts_with(prefix));
        Self::new(known.map_or(ErrorKind::Other, |(_, kind)| *kind), message)
    }

    /// What kind of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The underlying error, if it is an `E`.
    pub fn downcast_ref<E: std::error::Error + 'static>(&self) -> Option<&E> {
        self.0.cause.downcast_ref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.cause.fmt(f)
    }
}

/// The kind and the message, since `main` and `unwrap` print this form.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.0.kind, self.0.cause)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.cause.source()
    }
}
