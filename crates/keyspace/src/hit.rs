//! The library's read. It only ever serves a string that is plainly live, or says that a key is plainly absent; what
//! has expired is still for a view's lookup to deal with.
//!
//! The processor starts on the next call while this one waits for its entry, but only if little stands between the
//! two. So whatever does not need the entry comes before the search.

use std::hint::cold_path;

use crate::entry::Entry;
use crate::{DATABASES, Keyspace, OWN, SharedText};

impl Keyspace {
    /// Shows `read` a live string, under its lock, with its handle if it is long. `Some(None)` if the key is absent.
    ///
    /// Only an entry with the mark that `trusted_mark` gives, under the lock, is believed, and the lack of one only if
    /// that is [`OWN`]. In every other case it does nothing, and the caller asks a view.
    #[inline(always)]
    pub fn try_read<R>(
        &self,
        db: usize,
        key: &[u8],
        trusted_mark: impl FnOnce() -> Option<u8>,
        read: impl FnOnce(&[u8], Option<&SharedText>) -> R,
    ) -> Option<Option<R>> {
        let hash = self.hash(key);
        let mut guard = self.shards()[hash.stripe()].stripe.lock();
        let stripe = &mut *guard;
        let segment = stripe.databases[db % DATABASES].table.segment_mut(hash);
        let start = segment.map(|segment| (segment.fetch_home(hash), segment));
        let (mark, now) = (trusted_mark()?, self.clock().now());
        let usage = self.usage_clock(now);
        let has_key = |entry: &Entry| {
            // Otherwise the value's cache lines are asked for only once the head has arrived.
            entry.address().fetch_entry();
            entry.has_key(key)
        };
        let mut found = None;
        if let Some((home, segment)) = start
            && let Some(entry) = segment.find_mut(hash, home, has_key)
        {
            if let Some(text) = entry.short_text(mark, now) {
                let result = read(text, None);
                usage.record_use(entry);
                stripe.counters.hits += 1;
                // Unlocking apart from the other outcomes keeps the result in registers.
                drop(guard);
                return Some(Some(result));
            }
            cold_path();
            let has_expired = entry.deadline().is_some_and(|deadline| deadline < now);
            if has_expired || entry.mark() != mark || entry.value().is_some() {
                return None;
            }
            usage.record_use(entry);
            found = (!entry.is_placeholder()).then(|| read(entry.text(), entry.shared_text()));
        } else if mark != OWN {
            return None;
        }
        cold_path();
        stripe.counters.hits += u64::from(found.is_some());
        stripe.counters.misses += u64::from(found.is_none());
        Some(found)
    }
}
