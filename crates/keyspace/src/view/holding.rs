//! What a tier above the keyspace records about keys: a mark on each entry, and placeholders.
//!
//! Commands see a placeholder as a missing key. It says "known to be absent" or "the value is on
//! disk", expires by its deadline like any entry, and is replaced by a write.

use super::View;
use crate::entry::{Entry, Payload};
use crate::{Item, Millis};

/// The mark of an entry that a command made here, as opposed to a copy from elsewhere.
pub const OWN: u8 = 0;

/// What the keyspace has for a key.
#[derive(Clone, Copy, Debug)]
pub struct Holding<'a> {
    /// The last mark given; `OWN` after the value was replaced.
    pub mark: u8,
    /// A placeholder's note; `None` for a value.
    pub note: Option<&'a [u8]>,
    /// The entry's deadline.
    pub deadline: Option<Millis>,
}

impl<'a> Holding<'a> {
    #[inline]
    fn of(entry: &'a Entry) -> Self {
        Self {
            mark: entry.mark(),
            note: entry.is_placeholder().then(|| entry.text()),
            deadline: entry.deadline(),
        }
    }
}

impl View<'_> {
    /// A key's value or placeholder, if it has not expired.
    pub fn holding(&mut self, key: &[u8]) -> Option<Holding<'_>> {
        self.locate(self.keyspace.hash(key), key)
            .map(|spot| Holding::of(self.entry(spot)))
    }

    /// As [`holding`](Self::holding), with the value if it is no placeholder. Not for replicas, which
    /// hide what has expired.
    #[inline]
    pub fn inspect(&mut self, key: &[u8]) -> Option<(Holding<'_>, Option<Item<'_>>)> {
        let spot = self.locate(self.keyspace.hash(key), key)?;
        let entry = self.entry(spot);
        let item = (!entry.is_placeholder()).then(|| Item::new(entry, self.usage_clock()));
        Some((Holding::of(entry), item))
    }

    /// Puts a placeholder where the key's value was, if it had one.
    pub fn set_placeholder(&mut self, key: &[u8], note: &[u8], deadline: Option<Millis>, mark: u8) {
        let hash = self.keyspace.hash(key);
        let spot = self.locate(hash, key);
        self.put(
            hash,
            spot,
            Entry::new(key, Payload::Placeholder(note), deadline),
        );
        self.set_mark(key, mark);
    }

    /// Marks a key's value or placeholder. False if it has neither.
    pub fn set_mark(&mut self, key: &[u8], mark: u8) -> bool {
        let (hash, db, hasher) = (self.keyspace.hash(key), self.db(), self.keyspace.hasher());
        let Some(spot) = self.locate(hash, key) else {
            return false;
        };
        self.entry_mut(spot).set_mark(mark);
        self.stripe(spot).enqueue(db, hash, spot.slot, hasher);
        true
    }

    /// Forgets a key's value or placeholder. False if it had neither.
    pub fn forget(&mut self, key: &[u8]) -> bool {
        let Some(spot) = self.locate(self.keyspace.hash(key), key) else {
            return false;
        };
        let entry = self.take_entry(spot);
        self.keyspace.garbage.discard_entry(entry);
        true
    }

    /// The databases that have an entry in this view's stripes, one bit each.
    pub fn databases_in_use(&self) -> u16 {
        let databases = self
            .guards
            .iter()
            .flat_map(|stripe| stripe.databases.iter().enumerate());
        databases.fold(0, |used, (db, database)| {
            used | u16::from(database.table.len() > 0) << db
        })
    }

    /// Starts noting whether reads find only entries with this mark.
    #[inline]
    pub fn trust(&mut self, mark: u8) {
        (self.trusted_mark, self.all_trusted) = (mark, true);
    }

    /// Whether every key read since `trust` had a value or placeholder with its mark.
    #[inline]
    pub fn all_were_trusted(&self) -> bool {
        self.all_trusted
    }

    /// As `scan`, over values and placeholders alike.
    pub fn scan_holdings(
        &self,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(&[u8], Holding),
    ) -> u64 {
        self.scan_entries(cursor, count, |entry| {
            if !entry
                .deadline()
                .is_some_and(|deadline| self.is_past(deadline))
            {
                visit(entry.key(), Holding::of(entry));
            }
        })
    }
}
