//! What one lock guards. Every change to an entry passes through here, which keeps the accounts,
//! the deadline index, the eviction queues and a running capture right.

use crate::capture::{Capture, Progress};
use crate::entry::Entry;
use crate::eviction::Queues;
use crate::hash::{KeyHash, KeyHasher};
use crate::table::{Slot, Table};
use crate::{Counters, DATABASES, Millis};

#[derive(Default)]
pub(crate) struct Database {
    pub table: Table,
    pub entry_bytes: usize,
    pub expiring: usize,
    pub placeholders: usize,
    /// Travels with the keys through a swap or a flush.
    pub progress: Progress,
}

impl Database {
    pub fn bytes(&self) -> usize {
        self.entry_bytes + self.table.own_bytes()
    }
}

/// What the accounts know of an entry, taken before it changes.
#[derive(Clone, Copy)]
pub(crate) struct Before {
    bytes: usize,
    due: Millis,
    expiring: bool,
    placeholder: bool,
}

impl Before {
    const NOTHING: Self = Self {
        bytes: 0,
        due: Millis::MAX,
        expiring: false,
        placeholder: false,
    };

    #[inline(always)]
    fn of(entry: &Entry) -> Self {
        let placeholder = entry.is_placeholder();
        Self {
            bytes: entry.bytes(),
            due: entry.due(),
            expiring: entry.deadline().is_some() && !placeholder,
            placeholder,
        }
    }
}

#[repr(C)]
pub(crate) struct Stripe {
    /// Whether `bytes` or `due` changed since the keyspace was last told.
    pub has_news: bool,
    pub parity: bool,
    pub counters: Counters,
    pub bytes: usize,
    /// The part of `bytes` that the keyspace's total includes.
    pub reported_bytes: usize,
    /// No entry needs attention until this millisecond has passed.
    pub due: Millis,
    pub databases: [Database; DATABASES],
    pub queues: Option<Queues>,
    pub capture: Option<Capture>,
}

impl Default for Stripe {
    fn default() -> Self {
        Self {
            has_news: false,
            parity: false,
            counters: Counters::default(),
            bytes: 0,
            reported_bytes: 0,
            due: Millis::MAX,
            databases: Default::default(),
            queues: None,
            capture: None,
        }
    }
}

impl Stripe {
    #[inline]
    pub fn table(&self, db: usize) -> &Table {
        &self.databases[db % DATABASES].table
    }

    /// For changes to usage, standing and mark, which no account depends on.
    #[inline(always)]
    pub fn entry_mut(&mut self, db: usize, slot: Slot) -> &mut Entry {
        self.databases[db % DATABASES].table.entry_mut(slot)
    }

    pub fn len(&self) -> usize {
        self.databases
            .iter()
            .map(|database| database.table.len())
            .sum()
    }

    /// Call before changing an entry, and `changed` after.
    #[inline(always)]
    pub fn prepare(&mut self, db: usize, slot: Slot) -> (Before, &mut Entry) {
        let database = &mut self.databases[db % DATABASES];
        let entry = database.table.entry_mut(slot);
        if entry.parity() != self.parity {
            entry.set_parity(self.parity);
            self.capture
                .as_mut()
                .expect("parities differ only in a capture")
                .record(&database.progress, entry);
        }
        (Before::of(entry), entry)
    }

    #[inline(always)]
    pub fn changed(&mut self, db: usize, slot: Slot, before: Before) {
        let table = &mut self.databases[db % DATABASES].table;
        let after = Before::of(table.entry(slot));
        if after.due < before.due {
            table.index_deadline(slot, after.due);
        }
        self.account(db, before, after);
    }

    #[inline(always)]
    fn account(&mut self, db: usize, before: Before, after: Before) {
        if (before.bytes, before.expiring, before.placeholder)
            == (after.bytes, after.expiring, after.placeholder)
            && after.due >= self.due
        {
            return;
        }
        let database = &mut self.databases[db % DATABASES];
        database.entry_bytes = database.entry_bytes + after.bytes - before.bytes;
        database.expiring =
            database.expiring + usize::from(after.expiring) - usize::from(before.expiring);
        database.placeholders = database.placeholders + usize::from(after.placeholder)
            - usize::from(before.placeholder);
        self.bytes = self.bytes + after.bytes - before.bytes;
        self.due = self.due.min(after.due);
        self.has_news = true;
    }

    /// Adds a key that the table lacks.
    #[inline]
    pub fn insert(
        &mut self,
        db: usize,
        hash: KeyHash,
        mut entry: Entry,
        hasher: &KeyHasher,
    ) -> Slot {
        if let Some(queues) = &self.queues {
            queues.prefetch_ghost(hash.bits());
        }
        entry.set_parity(self.parity);
        self.account(db, Before::NOTHING, Before::of(&entry));
        let slot = self.resizing(db, |table| table.insert(hash, entry, hasher));
        if self.queues.is_some() {
            self.enqueue(db, hash, slot, hasher);
        }
        slot
    }

    /// Puts another entry for the same key in a slot. The key keeps its history of use.
    #[inline]
    pub fn replace(&mut self, db: usize, slot: Slot, mut entry: Entry) -> Entry {
        entry.set_parity(self.parity);
        let (before, old) = self.prepare(db, slot);
        entry.set_usage(old.usage());
        entry.set_standing(old.standing());
        let old = std::mem::replace(old, entry);
        self.changed(db, slot, before);
        old
    }

    /// Leaves every other slot as it is; call `shrink` afterwards.
    #[inline]
    pub fn remove(&mut self, db: usize, slot: Slot) -> Entry {
        let (before, _) = self.prepare(db, slot);
        self.account(db, before, Before::NOTHING);
        self.databases[db % DATABASES].table.remove(slot)
    }

    #[inline]
    pub fn shrink(&mut self, db: usize, slot: Slot, hasher: &KeyHasher) {
        self.resizing(db, |table| table.shrink(slot, hasher));
    }

    pub fn reserve(&mut self, db: usize, keys: usize) {
        self.has_news = true;
        self.resizing(db, |table| table.reserve(keys));
    }

    #[inline]
    fn resizing<T>(&mut self, db: usize, change: impl FnOnce(&mut Table) -> T) -> T {
        let table = &mut self.databases[db % DATABASES].table;
        let before = table.own_bytes();
        let result = change(table);
        self.bytes = self.bytes + table.own_bytes() - before;
        result
    }

    /// Empties a database. Returns what it held, unless a capture still needs that.
    pub fn flush(&mut self, db: usize) -> Option<Database> {
        let database = std::mem::take(&mut self.databases[db]);
        self.bytes -= database.bytes();
        self.has_news = true;
        match &mut self.capture {
            Some(capture) if database.progress.is_unfinished() => {
                capture.retire(database);
                None
            }
            _ => Some(database),
        }
    }
}
