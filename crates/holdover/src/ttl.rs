//! How long a key lives.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::{Error, ErrorKind, Result};

/// About 146 million years, which leaves room to add the present time.
const MAX_MILLIS: u64 = i64::MAX as u64 / 2;

/// How long a key lives. Every write names one, and a [`Duration`] or [`SystemTime`] converts into it.
///
/// No number stands for "forever", so no slip in arithmetic can make a key permanent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ttl {
    /// For this long, rounded up to a whole millisecond. Zero is an error.
    After(Duration),
    /// Until this moment. If it has passed, the key is deleted.
    Until(SystemTime),
    /// Until the key is deleted or evicted.
    Never,
}

impl From<Duration> for Ttl {
    fn from(duration: Duration) -> Self {
        Self::After(duration)
    }
}

impl From<SystemTime> for Ttl {
    fn from(moment: SystemTime) -> Self {
        Self::Until(moment)
    }
}

/// A checked [`Ttl`], in positive milliseconds.
#[derive(Clone, Copy)]
pub(crate) enum Expiry {
    After(i64),
    At(i64),
}

impl Ttl {
    #[inline]
    pub(crate) fn expiry(self) -> Result<Option<Expiry>> {
        Ok(match self {
            Self::After(Duration::ZERO) => {
                return Err(invalid(
                    "a TTL of zero is not allowed; for no expiry use Ttl::Never",
                ));
            }
            Self::After(duration) => Some(Expiry::After(millis(
                duration,
                duration.subsec_nanos().div_ceil(1_000_000),
            )?)),
            Self::Until(moment) => {
                let since_epoch = moment.duration_since(UNIX_EPOCH).unwrap_or_default();
                Some(Expiry::At(
                    millis(since_epoch, since_epoch.subsec_millis())?.max(1),
                ))
            }
            Self::Never => None,
        })
    }
}

impl Expiry {
    /// The option of `SET`, and its number.
    pub fn option(self) -> (&'static [u8], String) {
        match self {
            Self::After(millis) => (b"PX", millis.to_string()),
            Self::At(millis) => (b"PXAT", millis.to_string()),
        }
    }

    /// The command that sets it, and its number.
    pub fn command(self) -> (&'static [u8], String) {
        match self {
            Self::After(millis) => (b"PEXPIRE", millis.to_string()),
            Self::At(millis) => (b"PEXPIREAT", millis.to_string()),
        }
    }
}

#[inline]
fn millis(duration: Duration, fraction: u32) -> Result<i64> {
    if duration.as_secs() >= MAX_MILLIS / 1000 {
        return Err(invalid("the TTL overflows; for no expiry use Ttl::Never"));
    }
    Ok(duration.as_secs() as i64 * 1000 + i64::from(fraction))
}

#[cold]
fn invalid(message: &'static str) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}
