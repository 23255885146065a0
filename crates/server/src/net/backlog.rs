//! Input that a session has not taken yet.

use std::sync::Arc;

use holdover_keyspace::LEAST_SHARED_BYTES;

/// A request this long is received straight into a buffer of its own.
pub const LONG_BYTES: usize = 32 << 10;
/// Room for the options that follow a long argument.
pub const SLACK_BYTES: usize = 128;
/// A buffer is at most this many times as large as what has arrived, whatever length is declared.
const MOST_GROWTH: usize = 64;

/// A queue of bytes that reads as one slice. Most connections never put anything in it.
#[derive(Default)]
pub struct Backlog {
    bytes: Vec<u8>,
    start: usize,
}

impl From<Vec<u8>> for Backlog {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes, start: 0 }
    }
}

impl Backlog {
    pub fn as_slice(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    pub fn len(&self) -> usize {
        self.bytes.len() - self.start
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn extend(&mut self, bytes: &[u8]) {
        // Moving no more than was consumed keeps the cost linear.
        if self.start > self.len() {
            self.bytes.drain(..std::mem::take(&mut self.start));
        }
        self.bytes.extend_from_slice(bytes);
    }

    /// As `extend`, for a request that will have `len` bytes. One that a key could keep gets a
    /// buffer of its size.
    pub fn extend_toward(&mut self, bytes: &[u8], len: Option<usize>) {
        if let Some(len @ LEAST_SHARED_BYTES..LONG_BYTES) = len
            && self.bytes.capacity() != len + SLACK_BYTES
            && len < (self.len() + bytes.len()) * MOST_GROWTH
        {
            self.move_to(len + SLACK_BYTES);
        }
        self.extend(bytes);
    }

    fn move_to(&mut self, capacity: usize) {
        let mut bytes = Vec::with_capacity(capacity);
        bytes.extend_from_slice(self.as_slice());
        *self = bytes.into();
    }

    pub fn consume(&mut self, count: usize) {
        self.start += count;
        if self.start == self.bytes.len() {
            self.start = 0;
            self.bytes.clear();
        }
    }

    /// Consumes as many bytes as `run` says. It is shown them, and the buffer if that is long.
    pub fn run(&mut self, run: impl FnOnce(&[u8], Option<&Arc<Vec<u8>>>) -> usize) {
        if self.len() < LEAST_SHARED_BYTES {
            let count = run(self.as_slice(), None);
            return self.consume(count);
        }
        let buffer = Arc::new(std::mem::take(&mut self.bytes));
        let count = run(&buffer[self.start..], Some(&buffer));
        match Arc::try_unwrap(buffer) {
            Ok(bytes) => {
                self.bytes = bytes;
                self.consume(count);
            }
            Err(kept) => self.bytes = kept[std::mem::take(&mut self.start) + count..].to_vec(),
        }
    }

    /// Gives up all its bytes, in a buffer with room to grow toward `len`.
    pub fn take_growing_to(&mut self, len: usize) -> Vec<u8> {
        let has_room = self.start == 0 && self.bytes.capacity() >= len.min(self.len() + LONG_BYTES);
        // No key would keep such a buffer, and it is early enough to leave it cheaply.
        let is_too_large = self.bytes.capacity() > len + len / 8 && self.len() < len / 3;
        if has_room && !is_too_large {
            return std::mem::take(&mut self.bytes);
        }
        let mut capacity = len + SLACK_BYTES;
        while capacity > self.len() * MOST_GROWTH {
            capacity /= 16;
        }
        // At least doubling, so that a request of many long arguments is not copied for each.
        self.move_to(capacity.max(self.len() * 2));
        std::mem::take(&mut self.bytes)
    }

    /// Gives back the memory, if it is empty.
    pub fn release(&mut self) {
        if self.is_empty() {
            self.bytes = Vec::new();
        }
    }
}
