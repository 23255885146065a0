//! A shortcut for the commonest read. It only ever serves a string that is plainly live; whether anything has expired
//! is still for a view's lookup to decide.

use crate::Keyspace;
use crate::entry::Entry;
use crate::eviction::UsageClock;

impl Keyspace {
    /// Shows `read` a live string, under its lock, if its entry has `mark`. In every other case it does nothing and
    /// hands `read` back, and the caller asks a view.
    #[inline(always)]
    pub fn try_hit<R, F: FnOnce(&[u8]) -> R>(
        &self,
        db: usize,
        key: &[u8],
        mark: u8,
        read: F,
    ) -> Result<R, F> {
        let hash = self.hash(key);
        let mut stripe = self.shards()[hash.stripe()].stripe.lock();
        let is_wanted = |entry: &Entry| {
            // Otherwise the value's cache lines are asked for only once the head has arrived.
            entry.address().fetch_entry();
            entry.has_key(key)
        };
        let Some(slot) = stripe.table(db).find(hash, is_wanted) else {
            return Err(read);
        };
        let entry = stripe.entry_mut(db, slot);
        let is_plain = entry.mark() == mark && !entry.is_placeholder() && entry.value().is_none();
        let now = self.clock().now();
        if !is_plain || entry.due() < now {
            return Err(read);
        }
        UsageClock::new(now, self.policy()).record_use(entry);
        let result = read(entry.text());
        stripe.counters.hits += 1;
        Ok(result)
    }
}
