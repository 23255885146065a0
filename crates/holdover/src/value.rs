//! What a read gives.

use std::cell::Cell;
use std::fmt;
use std::hint::{black_box, cold_path};
use std::ops::Deref;

use holdover_keyspace::SharedText;

const CHUNK: usize = size_of::<u128>();

thread_local! {
    /// The room of the value that this thread dropped last. Allocating is a third of a hit's time.
    static SPARE: Cell<Option<Box<Room>>> = const { Cell::new(None) };
}

/// The bytes that a key had when it was read. It derefs to `[u8]`, and holds no lock.
///
/// A value of 8 KiB or more is shared with the cache, not copied. Later writes to the key leave it as it is.
/// Even the shortest takes about 300 bytes, so turn those that you keep by the million into a `Vec`.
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
pub struct Value(
    /// One word, which stays in a register. Taken only on drop.
    Option<Box<Room>>,
);

#[derive(Clone, Default)]
struct Room {
    long: Option<Long>,
    /// Unless it is long: the odd bytes at the end of the first chunk, and then whole chunks.
    chunks: [[u8; CHUNK]; 17],
    len: u8,
}

#[derive(Clone)]
enum Long {
    Copied(Box<[u8]>),
    Shared(SharedText),
}

impl Value {
    #[inline(always)]
    pub(crate) fn of(text: &[u8], shared: Option<&SharedText>) -> Self {
        let mut room = Room::take();
        match (u8::try_from(text.len()), shared) {
            (Ok(len), _) => room.copy(text, len),
            (_, None) => room.long = Some(Long::Copied(text.into())),
            (_, Some(shared)) => room.long = Some(Long::Shared(shared.clone())),
        }
        Self(Some(room))
    }
}

impl Room {
    #[inline(always)]
    fn take() -> Box<Self> {
        let spare = SPARE.try_with(Cell::take).ok().flatten();
        spare.unwrap_or_default()
    }

    /// No store here has an address that is computed from the length, as the last ones of `memcpy` have. The length
    /// is still on its way from memory, and while a store's address is unknown the processor gets no further than
    /// the next lock, so the next read could not start its own wait for memory.
    #[inline(always)]
    fn copy(&mut self, text: &[u8], len: u8) {
        self.len = len;
        let (odd, chunks) = text.as_rchunks::<CHUNK>();
        if !odd.is_empty() {
            let start = match text.first_chunk() {
                Some(start) => u128::from_le_bytes(*start),
                None => odd
                    .iter()
                    .rfold(0, |word, &byte| word << 8 | u128::from(byte)),
            };
            self.chunks[0] = (start << (8 * (CHUNK - odd.len()))).to_le_bytes();
        }
        for (place, chunk) in self.chunks[1..].iter_mut().zip(chunks) {
            *place = *chunk;
            // Or the compiler would make a `memcpy` of the loop.
            black_box(());
        }
    }
}

impl Drop for Value {
    #[inline(always)]
    fn drop(&mut self) {
        /// Keeps what is left small enough to be inlined.
        #[inline(never)]
        fn free<T>(_: T) {}

        let Some(mut room) = self.0.take() else {
            return;
        };
        if room.long.is_some() {
            free(room.long.take());
        }
        if let Ok(Some(other)) = SPARE.try_with(|spare| spare.replace(Some(room))) {
            free(other);
        }
    }
}

impl From<Vec<u8>> for Value {
    fn from(bytes: Vec<u8>) -> Self {
        let mut room = Room::take();
        room.long = Some(Long::Shared(bytes.into()));
        Self(Some(room))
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
        let room = self.0.as_ref().expect("not yet dropped");
        let Some(long) = &room.long else {
            let len = usize::from(room.len);
            return &room.chunks.as_flattened()[CHUNK - len % CHUNK..][..len];
        };
        cold_path();
        match long {
            Long::Copied(text) => text,
            Long::Shared(text) => text,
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
