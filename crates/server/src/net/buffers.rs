//! The output buffers of one event loop. A connection borrows one only while it has output, so
//! idle ones hold none, and the few in use stay in the processor's cache.

/// After this much output, requests wait for the next turn, and what is ready leaves while it is
/// still cached.
const TURN_BYTES: usize = 256 << 10;
/// A larger buffer is not kept for use again.
const KEPT_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Buffers {
    free: Vec<Vec<u8>>,
    filled_bytes: usize,
}

impl Buffers {
    /// The empty buffer that was used last.
    #[inline]
    pub fn take(&mut self) -> Vec<u8> {
        self.free.pop().unwrap_or_default()
    }

    #[inline]
    pub fn give_back(&mut self, buffer: Vec<u8>) {
        if (1..=KEPT_BYTES).contains(&buffer.capacity()) {
            self.free.push(buffer);
        }
    }

    /// Frees all that are not in use.
    pub fn release(&mut self) {
        self.free = Vec::new();
    }

    #[inline]
    pub fn count_output(&mut self, bytes: usize) {
        self.filled_bytes += bytes;
    }

    /// Whether more requests may run before the next [`Buffers::renew_room`].
    #[inline]
    pub fn has_room(&self) -> bool {
        self.filled_bytes < TURN_BYTES
    }

    pub fn renew_room(&mut self) {
        self.filled_bytes = 0;
    }
}
