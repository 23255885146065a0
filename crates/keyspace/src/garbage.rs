//! Large things wait here to be freed, off the request path.

use parking_lot::Mutex;

use crate::Keyspace;
use crate::entry::Entry;

/// A collection's parts are freed one by one; a string is one block.
const LARGE_COLLECTION_BYTES: usize = 32 << 10;
const LARGE_STRING_BYTES: usize = 4 << 20;
/// Past this backlog the writers free their own garbage, which slows them to the pace of freeing.
const MOST_WAITING_BYTES: usize = 64 << 20;

#[derive(Default)]
struct Pile {
    things: Vec<Box<dyn Send>>,
    bytes: usize,
}

#[derive(Default)]
pub(crate) struct Garbage(Mutex<Pile>);

impl Garbage {
    #[inline]
    pub fn discard_entry(&self, entry: Entry) {
        let (bytes, large) = match entry.value() {
            Some(value) => (value.heap_bytes(), LARGE_COLLECTION_BYTES),
            None => (entry.text().len(), LARGE_STRING_BYTES),
        };
        if bytes >= large {
            self.discard(Box::new(entry), bytes);
        }
    }

    #[cold]
    pub fn discard(&self, thing: Box<dyn Send>, bytes: usize) {
        let mut pile = self.0.lock();
        if pile.bytes < MOST_WAITING_BYTES {
            pile.bytes += bytes;
            pile.things.push(thing);
        }
    }
}

impl Keyspace {
    /// Frees the large values and flushed databases that wait. Holds no lock meanwhile.
    /// Returns about how many bytes that was.
    pub fn drop_garbage(&self) -> usize {
        let pile = std::mem::take(&mut *self.garbage.0.lock());
        pile.bytes
    }
}
