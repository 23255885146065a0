//! What a read gives.

use std::cell::Cell;
use std::ops::Deref;
use std::{fmt, mem};

use holdover_keyspace::SharedText;

/// Above this size, allocating costs little beside the copy.
const MOST_SPARE_BYTES: usize = 256;

thread_local! {
    /// The buffer of the value that this thread dropped last. Allocating one is a third of a hit's time.
    static SPARE: Cell<Option<Box<[u8]>>> = const { Cell::new(None) };
}

/// The bytes that a key had when it was read. It derefs to `[u8]`, and holds no lock.
///
/// A value of 8 KiB or more is shared with the cache, not copied. Later writes to the key leave it as it is.
///
/// ```
/// # let cache = holdover::Cache::builder().build_blocking()?;
/// cache.set("greeting", "hello", holdover::Ttl::Never)?;
/// let greeting = cache.get("greeting")?.unwrap();
/// assert_eq!(greeting, "hello");
/// assert_eq!(std::str::from_utf8(&greeting), Ok("hello"));
/// assert_eq!(Vec::from(greeting), b"hello");
/// # Ok::<(), holdover::Error>(())
/// ```
#[derive(Clone)]
pub struct Value(Bytes);

#[derive(Clone)]
enum Bytes {
    Copied(Buffer),
    Shared(SharedText),
}

#[derive(Clone)]
struct Buffer {
    room: Box<[u8]>,
    len: usize,
}

impl Value {
    pub(crate) fn of(text: &[u8], shared: Option<&SharedText>) -> Self {
        match shared {
            Some(shared) => Self(Bytes::Shared(shared.clone())),
            None => Self::copy_of(text),
        }
    }

    #[inline(always)]
    pub(crate) fn copy_of(text: &[u8]) -> Self {
        let mut room = SPARE
            .try_with(Cell::take)
            .ok()
            .flatten()
            .unwrap_or_default();
        match room.get_mut(..text.len()) {
            Some(start) => start.copy_from_slice(text),
            None => room = text.into(),
        }
        Self(Bytes::Copied(Buffer {
            room,
            len: text.len(),
        }))
    }
}

impl Drop for Buffer {
    #[inline(always)]
    fn drop(&mut self) {
        if self.room.len() <= MOST_SPARE_BYTES {
            let room = mem::take(&mut self.room);
            _ = SPARE.try_with(|spare| spare.set(Some(room)));
        }
    }
}

impl From<Vec<u8>> for Value {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Bytes::Shared(bytes.into()))
    }
}

impl From<Value> for Vec<u8> {
    fn from(value: Value) -> Self {
        value.to_vec()
    }
}

impl Deref for Value {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Bytes::Copied(buffer) => &buffer.room[..buffer.len],
            Bytes::Shared(text) => text,
        }
    }
}

impl Eq for Value {}

impl AsRef<[u8]> for Value {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl<T: AsRef<[u8]>> PartialEq<T> for Value {
    fn eq(&self, other: &T) -> bool {
        **self == *other.as_ref()
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "b\"{}\"", self.escape_ascii())
    }
}
