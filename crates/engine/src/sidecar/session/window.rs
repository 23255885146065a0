//! How many of a session's requests may be in flight.
//!
//! An answer has to be taken off the shared connection whether or not its client reads, and holds
//! up everyone else's meanwhile. Its size is not known beforehand, so earlier ones stand in for it.

const AT_FIRST: u64 = 32;
const AT_MOST: u64 = 512;
const WANTED_BYTES: u64 = 8 << 20;

pub(super) struct Window(u64);

impl Default for Window {
    fn default() -> Self {
        Self(AT_FIRST)
    }
}

impl Window {
    #[inline]
    pub fn is_filled_by(&self, requests: u64) -> bool {
        requests >= self.0
    }

    /// Widens by one for each answer, but only as far as answers of this size fit.
    #[inline]
    pub fn note_answers(&mut self, count: u64, bytes: usize) {
        let widened = (self.0 + count).min(AT_MOST);
        if widened * bytes as u64 <= WANTED_BYTES * count {
            self.0 = widened;
        } else if count > 0 {
            self.0 = (WANTED_BYTES * count / bytes as u64).max(1);
        }
    }
}
