//! Moving entries in memory, so that an allocator's half-empty pages can be given back.

use crate::{DATABASES, Keyspace};

/// Some tens of microseconds under the lock.
const STEP_ENTRIES: usize = 256;
/// The most that is copied under one hold of the lock. A larger value has pages of its own.
const STEP_BYTES: usize = 512 << 10;

impl Keyspace {
    /// Shows `must_move` the address and size of each entry's allocation, and gives those that it
    /// picks a new one, from the calling thread's allocator. A collection's elements move with it.
    ///
    /// It takes one stripe at a time, briefly, and calls `rest` in between. Commands see no change.
    pub fn relocate(
        &self,
        mut must_move: impl FnMut(usize, usize) -> bool,
        mut rest: impl FnMut(),
    ) {
        let mut picked = Vec::new();
        for (number, db) in
            (0..self.shards().len()).flat_map(|number| (0..DATABASES).map(move |db| (number, db)))
        {
            let mut next = Some(0);
            while let Some(from) = next {
                let mut view = self.lock_stripe(number, db);
                let stripe = view.only_stripe();
                let table = stripe.table(db);
                if table.len() == 0 {
                    break;
                }
                let usual_bytes = stripe.databases[db].entry_bytes / table.len();
                let count = STEP_ENTRIES.min(STEP_BYTES / usual_bytes.max(1));
                next = table.scan(from, count, self.hasher(), |slot, entry| {
                    let (address, bytes) = entry.main_allocation();
                    if entry.bytes() <= STEP_BYTES && must_move(address, bytes) {
                        picked.push(slot);
                    }
                });
                for slot in picked.drain(..) {
                    let entry = stripe.table(db).entry(slot);
                    let copy = entry.copy_until(entry.deadline());
                    stripe.replace(db, slot, copy);
                }
                drop(view);
                rest();
            }
        }
    }
}
