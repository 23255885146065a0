//! Long strings, which pass between requests, keys and replies without being copied.

use std::ops::{Deref, Range};
use std::sync::Arc;

/// From this length on, a key's text is shared.
pub const LEAST_SHARED_BYTES: usize = 8 << 10;

/// A string that is cheap to clone. A write to its key leaves the clones as they are.
#[derive(Clone)]
pub struct SharedText {
    buffer: Arc<Vec<u8>>,
    /// The buffer may be a whole request, of which the text is a part.
    range: Range<usize>,
}

/// Whether a buffer that holds `old_len` bytes has room for `len`, and would not be left too empty.
#[inline(always)]
pub(crate) fn suits(capacity: usize, old_len: usize, len: usize) -> bool {
    len <= capacity && (len >= old_len || len >= capacity - capacity / 8)
}

impl SharedText {
    /// `text` in the place where it is, if that is in `buffer` and nearly fills it.
    pub fn within(buffer: &Arc<Vec<u8>>, text: &[u8]) -> Option<Self> {
        let start = text.as_ptr().addr().checked_sub(buffer.as_ptr().addr())?;
        let range = start..start + text.len();
        let is_worth_keeping = suits(buffer.capacity(), buffer.capacity(), text.len());
        (range.end <= buffer.len() && is_worth_keeping).then(|| Self {
            buffer: buffer.clone(),
            range,
        })
    }

    /// A copy of `text`, with room for `capacity` bytes.
    pub(crate) fn copy_of(text: &[u8], capacity: usize) -> Self {
        let mut buffer = Vec::with_capacity(capacity);
        buffer.extend_from_slice(text);
        buffer.into()
    }

    /// The buffer that it lies in.
    pub fn buffer(&self) -> &Arc<Vec<u8>> {
        &self.buffer
    }

    /// The address and size of the buffer.
    pub(crate) fn allocation(&self) -> (usize, usize) {
        (self.buffer.as_ptr().addr(), self.buffer.capacity())
    }

    /// Cuts it, or extends it with zeros, if it has no clone and its buffer suits the new length.
    pub(crate) fn try_resize(&mut self, len: usize) -> bool {
        let Range { start, end } = self.range;
        let buffer = Arc::get_mut(&mut self.buffer);
        let Some(buffer) =
            buffer.filter(|buffer| suits(buffer.capacity() - start, end - start, len))
        else {
            return false;
        };
        buffer.truncate(end);
        buffer.resize(start + len, 0);
        self.range.end = start + len;
        true
    }

    /// Adds `more` at the end, if it has no clone. Repeated growth takes amortised constant time.
    pub(crate) fn try_append(&mut self, more: &[u8]) -> bool {
        let Some(buffer) = Arc::get_mut(&mut self.buffer) else {
            return false;
        };
        buffer.truncate(self.range.end);
        self.range.end += more.len();
        if self.range.end > buffer.capacity() {
            // The allocator can often do this without moving it.
            buffer.reserve_exact(more.len() + self.range.len() / 2);
        }
        buffer.extend_from_slice(more);
        true
    }

    /// Its bytes to change, unless it has a clone.
    pub(crate) fn get_mut(&mut self) -> Option<&mut [u8]> {
        Some(&mut Arc::get_mut(&mut self.buffer)?[self.range.clone()])
    }
}

impl From<Vec<u8>> for SharedText {
    fn from(text: Vec<u8>) -> Self {
        Self {
            range: 0..text.len(),
            buffer: Arc::new(text),
        }
    }
}

impl Deref for SharedText {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.buffer[self.range.clone()]
    }
}

impl AsRef<[u8]> for SharedText {
    fn as_ref(&self) -> &[u8] {
        self
    }
}
