//! What needs every stripe: counting, listing, flushing and swapping.

use super::View;
use crate::DATABASES;
use crate::entry::Entry;
use crate::hash::PLACE_BITS;
use crate::item::Item;
use crate::stripe::Database;

impl View<'_> {
    fn databases(&self) -> impl Iterator<Item = &Database> {
        self.assert_whole();
        self.guards
            .iter()
            .map(|stripe| &stripe.databases[self.db()])
    }

    /// Calls `visit` with what is live of an entry, without changing it.
    fn if_live<T>(&self, entry: &Entry, visit: impl FnOnce(Item) -> T) -> Option<T> {
        if entry.is_placeholder() {
            None
        } else if self.is_past(entry.due()) {
            self.unexpired(entry)
                .map(|copy| visit(Item::new(&copy, self.usage_clock())))
        } else {
            Some(visit(Item::new(entry, self.usage_clock())))
        }
    }

    /// The keys that have expired and are not removed yet.
    fn dead(&self) -> impl Iterator<Item = &Entry> {
        let due = self
            .databases()
            .flat_map(|database| database.table.due_entries(self.now(), 0));
        due.map(|(_, entry)| entry)
            .filter(|entry| !entry.is_placeholder() && self.if_live(entry, |_| ()).is_none())
    }

    /// How many live keys the database has.
    pub fn len(&self) -> usize {
        self.databases()
            .map(|database| database.table.len() - database.placeholders)
            .sum::<usize>()
            - self.dead().count()
    }

    /// How many keys the database has, and how many of them have a deadline. Unlike `len`, it
    /// counts what has expired, and so takes constant time.
    pub fn entry_counts(&self) -> (usize, usize) {
        self.databases().fold((0, 0), |(all, expiring), database| {
            (
                all + database.table.len() - database.placeholders,
                expiring + database.expiring,
            )
        })
    }

    /// Whether the database has no live key.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Sizes the tables of a database that was never used for this many keys, which saves a load
    /// from moving each key several times.
    pub fn reserve(&mut self, keys: usize) {
        let (db, share) = (self.db(), keys / self.guards.len());
        self.all_stripes()
            .for_each(|stripe| stripe.reserve(db, share));
    }

    /// Empties one database, or all. The memory is freed by `Keyspace::drop_garbage`.
    pub fn flush(&mut self, db: Option<usize>) {
        let mut flushed = Vec::new();
        for stripe in self.all_stripes() {
            flushed.extend(
                db.map_or(0..DATABASES, |db| db..db + 1)
                    .filter_map(|db| stripe.flush(db)),
            );
            if stripe.len() == 0
                && let Some(queues) = &mut stripe.queues
            {
                *queues = Default::default();
            }
        }
        let bytes = flushed.iter().map(Database::bytes).sum();
        if bytes > 0 {
            self.keyspace.garbage.discard(Box::new(flushed), bytes);
        }
    }

    /// Exchanges two databases.
    pub fn swap(&mut self, a: usize, b: usize) {
        for stripe in self.all_stripes() {
            stripe.databases.swap(a, b);
            if let Some(queues) = &mut stripe.queues {
                queues.swap_databases(a, b);
            }
        }
    }

    /// Any live key.
    pub fn random_key(&self) -> Option<Vec<u8>> {
        const CANDIDATES: usize = 16;
        let total: usize = self.databases().map(|database| database.table.len()).sum();
        let mut rank = fastrand::usize(..total.max(1));
        let passed = |database: &&Database| {
            rank.checked_sub(database.table.len())
                .inspect(|&rest| rank = rest)
                .is_some()
        };
        let first = self.databases().take_while(passed).count();
        self.databases()
            .skip(first)
            .chain(self.databases().take(first))
            .find_map(|database| {
                let entries = database.table.entries(fastrand::usize(..));
                let live = entries.filter(|(_, entry)| self.if_live(entry, |_| ()).is_some());
                fastrand::choice(live.take(CANDIDATES).collect::<Vec<_>>())
                    .map(|(_, entry)| entry.key().to_vec())
            })
    }

    /// Visits about `count` keys from `cursor` on, and returns the next cursor: 0 at the end. A key
    /// that exists throughout is visited exactly once. Cursors are below 2^48.
    pub fn scan(&self, cursor: u64, count: usize, mut visit: impl FnMut(Item)) -> u64 {
        self.scan_entries(cursor, count, |entry| {
            self.if_live(entry, &mut visit);
        })
    }

    pub(super) fn scan_entries(
        &self,
        mut cursor: u64,
        count: usize,
        mut visit: impl FnMut(&Entry),
    ) -> u64 {
        self.assert_whole();
        let mut wanted = count.max(1);
        while let Some(stripe) = self.guards.get((cursor >> PLACE_BITS) as usize) {
            let table = stripe.table(self.db());
            if wanted == 0 && table.len() > 0 {
                return cursor;
            }
            let stripe_start = cursor >> PLACE_BITS << PLACE_BITS;
            let next = table.scan(
                cursor << (64 - PLACE_BITS),
                wanted,
                self.keyspace.hasher(),
                |_, entry| {
                    wanted = wanted.saturating_sub(1);
                    visit(entry);
                },
            );
            cursor =
                stripe_start + next.map_or(1 << PLACE_BITS, |place| place >> (64 - PLACE_BITS));
        }
        0
    }
}
