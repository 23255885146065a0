//! A shortcut for the commonest read. It only ever serves a short string that is plainly live; whether anything has
//! expired is still for a view's lookup to decide.
//!
//! It is short enough that the processor starts on the next call while this one waits for memory.

use crate::entry::Entry;
use crate::eviction::UsageClock;
use crate::{DATABASES, Keyspace};

impl Keyspace {
    /// Shows `read` a live, short string, under its lock, if its entry has `mark`. In every other case it does nothing,
    /// and the caller asks a view.
    #[inline(always)]
    pub fn try_hit<R>(
        &self,
        db: usize,
        key: &[u8],
        mark: u8,
        read: impl FnOnce(&[u8]) -> R,
    ) -> Option<R> {
        let hash = self.hash(key);
        let mut guard = self.shards()[hash.stripe()].stripe.lock();
        let stripe = &mut *guard;
        let segment = stripe.databases[db % DATABASES].table.segment_mut(hash)?;
        // The clock is read while the bucket is on its way.
        segment.bucket_address(hash).fetch_bucket();
        let now = self.clock().now();
        let usage = UsageClock::new(now, self.policy()).unless_counting()?;
        let is_wanted = |entry: &Entry| {
            // Otherwise the value's cache lines are asked for only once the head has arrived.
            entry.address().fetch_entry();
            entry.is_short_text()
                && entry.has_key(key)
                && entry.mark() == mark
                && entry.deadline().is_none_or(|deadline| deadline >= now)
        };
        let entry = segment.find_mut(hash, is_wanted)?;
        let result = read(entry.text());
        usage.record_use(entry);
        stripe.counters.hits += 1;
        Some(result)
    }
}
