//! What a read gives.

use std::cell::Cell;
use std::ops::Deref;
use std::{fmt, mem};

use holdover_keyspace::SharedText;

/// Fits any short value.
type Room = Box<[u8; 1 << u8::BITS]>;

thread_local! {
    /// The room of the short value that this thread dropped last. Allocating is a third of a hit's time.
    static SPARE: Cell<Option<Room>> = const { Cell::new(None) };
}

/// The bytes that a key had when it was read. It derefs to `[u8]`, and holds no lock.
///
/// A value of 8 KiB or more is shared with the cache, not copied. Later writes to the key leave it as it is.
/// A short one takes 256 bytes, so turn those that you keep by the million into a `Vec`.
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
    Short(Room, u8),
    Copied(Box<[u8]>),
    Shared(SharedText),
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
        let Ok(len) = u8::try_from(text.len()) else {
            return Self(Bytes::Copied(text.into()));
        };
        let spare = SPARE.try_with(Cell::take).ok().flatten();
        let mut room = spare.unwrap_or_else(|| Box::new([0; _]));
        room[..text.len()].copy_from_slice(text);
        Self(Bytes::Short(room, len))
    }
}

impl Drop for Value {
    #[inline(always)]
    fn drop(&mut self) {
        /// Keeps what is left small enough to be inlined.
        #[inline(never)]
        fn free<T>(_: T) {}

        match mem::replace(&mut self.0, Bytes::Copied(Box::default())) {
            Bytes::Short(room, _) => _ = SPARE.try_with(|spare| spare.set(Some(room))),
            other => free(other),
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
            Bytes::Short(room, len) => &room[..usize::from(*len)],
            Bytes::Copied(text) => text,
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
