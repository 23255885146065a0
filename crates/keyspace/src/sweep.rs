//! Removal of expired keys that nobody reads.

use std::sync::atomic::Ordering::Relaxed;

use crate::{DATABASES, Expiry, Keyspace, Millis, View};

/// About 500 entries, or some tens of microseconds under the lock.
const STEP_BUCKETS: usize = 96;

impl Keyspace {
    /// The sweep has nothing to do until this millisecond has passed.
    pub fn next_deadline(&self) -> Option<Millis> {
        self.most_due().map(|(due, _)| due)
    }

    fn most_due(&self) -> Option<(Millis, usize)> {
        let dues = self
            .shards()
            .iter()
            .enumerate()
            .map(|(number, shard)| (shard.due.load(Relaxed), number));
        dues.min()
            .filter(|&(due, _)| due != Millis::MAX && self.expiry() == Expiry::Remove)
    }

    /// Removes a slice of the keys and fields that are past their deadline, and hands the view to
    /// `report`, still locked, for its notices. False when nothing was due.
    pub fn sweep_step(&self, report: impl FnOnce(&mut View)) -> bool {
        let now = self.clock().now();
        let Some((_, number)) = self.most_due().filter(|&(due, _)| due < now) else {
            return false;
        };
        let mut view = self.lock_stripe(number, 0);
        if view.expiry() != Expiry::Remove {
            return false;
        }
        let now = view.now();
        let mut budget = STEP_BUCKETS;
        for db in 0..DATABASES {
            view.select(db);
            while budget > 0
                && let Some((slots, buckets)) = view.only_stripe().databases[db]
                    .table
                    .unindex_due(now, budget)
            {
                budget = budget.saturating_sub(buckets.max(1));
                for &slot in &slots {
                    view.reap(0, slot);
                }
                if let Some(&slot) = slots.first() {
                    view.only_stripe().shrink(db, slot, self.hasher());
                }
            }
        }
        let stripe = view.only_stripe();
        stripe.due = stripe
            .databases
            .iter()
            .map(|database| database.table.due())
            .min()
            .unwrap_or(Millis::MAX);
        stripe.has_news = true;
        report(&mut view);
        view.hand_over();
        true
    }
}
