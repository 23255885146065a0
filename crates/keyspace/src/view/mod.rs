//! Locked stripes at one instant, and the one lookup that decides whether a key is live.

mod holding;
mod read;
mod whole;
mod write;

use std::cell::Cell;
use std::sync::Arc;

use parking_lot::MutexGuard;
use smallvec::SmallVec;

pub use self::holding::{Holding, OWN};
pub use self::write::{Editing, Ttl};
use crate::entry::Entry;
use crate::eviction::UsageClock;
use crate::hash::{KeyHash, Stripes};
use crate::stripe::Stripe;
use crate::table::Slot;
use crate::{DATABASES, Expiry, Keyspace, Millis};

/// Why a key changed although no command asked for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// Its deadline passed.
    Expired,
    /// It was removed to make room.
    Evicted,
    /// These fields' deadlines passed.
    FieldsExpired(Vec<Box<[u8]>>),
    /// Its last element went, and the key with it.
    Emptied,
    /// It is new. Given only after `Keyspace::report_created`.
    Created,
}

/// A change that the keyspace made on its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    /// The key's database.
    pub db: usize,
    /// The key.
    pub key: SmallVec<[u8; 48]>,
    /// What happened to it.
    pub cause: Cause,
}

/// An entry's address in a view.
#[derive(Clone, Copy)]
pub(crate) struct Spot {
    guard: u32,
    slot: Slot,
}

/// The part of a view that few commands need.
#[derive(Default)]
struct Aside {
    notices: Vec<Notice>,
    /// A replica's hashes without the expired fields that it may not remove yet.
    pruned: Vec<Entry>,
    /// The buffer that the command came in, which a key may keep.
    offered: Option<Arc<Vec<u8>>>,
}

const NOT_READ: Millis = Millis::MIN;

/// Live keys only, at one `now`. It panics on a key outside its stripes.
pub struct View<'k> {
    keyspace: &'k Keyspace,
    guards: SmallVec<[MutexGuard<'k, Stripe>; 1]>,
    stripes: Stripes,
    now: Cell<Millis>,
    aside: Option<Box<Aside>>,
    db: u8,
    expiry: Expiry,
    /// Whether every key looked up so far had an entry with `trusted_mark`.
    all_trusted: bool,
    trusted_mark: u8,
}

impl<'k> View<'k> {
    #[inline]
    pub(crate) fn new(
        keyspace: &'k Keyspace,
        stripes: Stripes,
        guards: SmallVec<[MutexGuard<'k, Stripe>; 1]>,
        db: usize,
    ) -> Self {
        debug_assert!(db < DATABASES);
        let (now, expiry) = (Cell::new(NOT_READ), keyspace.expiry());
        Self {
            keyspace,
            guards,
            stripes,
            now,
            aside: None,
            db: db as u8,
            expiry,
            all_trusted: true,
            trusted_mark: OWN,
        }
    }

    /// The keyspace that this is a view of.
    #[inline]
    pub fn keyspace(&self) -> &'k Keyspace {
        self.keyspace
    }

    /// The time, read once, under the locks.
    #[inline(always)]
    pub fn now(&self) -> Millis {
        if self.now.get() == NOT_READ {
            self.now.set(self.keyspace.clock().now());
        }
        self.now.get()
    }

    /// The database in view.
    #[inline]
    pub fn db(&self) -> usize {
        usize::from(self.db) % DATABASES
    }

    /// Shows another database, one below `DATABASES`.
    #[inline]
    pub fn select(&mut self, db: usize) {
        assert!(db < DATABASES, "no such database");
        self.db = db as u8;
    }

    /// How this view treats expired keys.
    pub fn expiry(&self) -> Expiry {
        self.expiry
    }

    /// Overrides the keyspace's rule: a replica applies its primary's writes with `Suspend`.
    pub fn set_expiry(&mut self, expiry: Expiry) {
        self.expiry = expiry;
    }

    /// Whether writing this deadline should delete the key instead.
    #[inline]
    pub fn has_passed(&self, deadline: Millis) -> bool {
        self.expiry == Expiry::Remove && deadline <= self.now()
    }

    /// Whether `notices` has any.
    #[inline]
    pub fn has_notices(&self) -> bool {
        self.aside
            .as_ref()
            .is_some_and(|aside| !aside.notices.is_empty())
    }

    /// Takes the changes that the keyspace has made on its own, oldest first.
    #[inline]
    pub fn notices(&mut self) -> std::vec::IntoIter<Notice> {
        self.aside
            .as_mut()
            .map(|aside| std::mem::take(&mut aside.notices))
            .unwrap_or_default()
            .into_iter()
    }

    pub(crate) fn notice(&mut self, key: &[u8], cause: Cause) {
        let notice = Notice {
            db: self.db(),
            key: SmallVec::from_slice(key),
            cause,
        };
        self.aside.get_or_insert_default().notices.push(notice);
    }

    #[inline(always)]
    pub(crate) fn usage_clock(&self) -> UsageClock {
        self.keyspace.usage_clock(self.now())
    }

    pub(crate) fn only_stripe(&mut self) -> &mut Stripe {
        &mut self.guards[0]
    }

    pub(crate) fn all_stripes(&mut self) -> impl Iterator<Item = &mut Stripe> {
        self.assert_whole();
        self.guards.iter_mut().map(|guard| &mut **guard)
    }

    fn assert_whole(&self) {
        assert!(
            self.stripes == self.keyspace.existing(Stripes::ALL),
            "this needs all stripes"
        );
    }

    #[inline(always)]
    fn guard_of(&self, hash: KeyHash) -> usize {
        let own = Stripes::NONE.with(hash);
        if own == self.stripes {
            return 0;
        }
        assert!(own.overlaps(self.stripes), "the key's stripe is not locked");
        (self.stripes.0 & (own.0 - 1)).count_ones() as usize
    }

    #[inline]
    fn stripe(&mut self, spot: Spot) -> &mut Stripe {
        &mut self.guards[spot.guard as usize]
    }

    #[inline(always)]
    fn entry(&self, spot: Spot) -> &Entry {
        self.guards[spot.guard as usize]
            .table(self.db())
            .entry(spot.slot)
    }

    #[inline(always)]
    fn entry_mut(&mut self, spot: Spot) -> &mut Entry {
        let db = self.db();
        self.stripe(spot).entry_mut(db, spot.slot)
    }

    /// A key lives through its deadline millisecond, and is gone after it.
    #[inline(always)]
    fn is_past(&self, deadline: Millis) -> bool {
        deadline != Millis::MAX && deadline < self.now() && self.expiry != Expiry::Suspend
    }

    /// The one lookup. What has expired is removed first; only under `Expiry::Hide` does it remain,
    /// for `unexpired` to hide.
    #[inline(always)]
    fn locate(&mut self, hash: KeyHash, key: &[u8]) -> Option<Spot> {
        let guard = self.guard_of(hash);
        let table = self.guards[guard].table(self.db());
        let slot = table.find(hash, |entry| entry.has_key(key))?;
        let spot = Spot {
            guard: guard as u32,
            slot,
        };
        if self.is_past(table.entry(slot).due())
            && self.expiry == Expiry::Remove
            && !self.reap_and_shrink(spot)
        {
            return None;
        }
        Some(spot)
    }

    /// What is live of an entry that is past due and cannot be changed now.
    #[cold]
    fn unexpired(&self, entry: &Entry) -> Option<Entry> {
        if entry
            .deadline()
            .is_some_and(|deadline| self.is_past(deadline))
        {
            return None;
        }
        let mut copy = entry.copy_until(entry.deadline());
        let value = copy.value_mut()?;
        value.expire_fields(self.now(), &mut Vec::new());
        (!value.is_spent()).then_some(copy)
    }

    #[cold]
    fn reap_and_shrink(&mut self, spot: Spot) -> bool {
        let survives = self.reap(spot.guard, spot.slot);
        if !survives {
            self.shrink(spot);
        }
        survives
    }

    /// Removes a key that is past due, or its expired fields. True if the key remains.
    pub(crate) fn reap(&mut self, guard: u32, slot: Slot) -> bool {
        let (spot, db, now) = (Spot { guard, slot }, self.db(), self.now());
        if self
            .entry(spot)
            .deadline()
            .is_some_and(|deadline| self.is_past(deadline))
        {
            let was_visible = !self.entry(spot).is_placeholder();
            self.stripe(spot).counters.expired += u64::from(was_visible);
            self.expel(spot, Cause::Expired);
            return false;
        }
        let stripe = self.stripe(spot);
        let (before, entry) = stripe.prepare(db, slot);
        let mut fields = Vec::new();
        let is_spent = entry.value_mut().is_some_and(|value| {
            value.expire_fields(now, &mut fields);
            value.is_spent()
        });
        let (key, due) = (entry.key().to_vec(), entry.due());
        stripe.changed(db, slot, before);
        stripe.databases[db].table.index_deadline(slot, due);
        stripe.counters.expired_fields += fields.len() as u64;
        if !fields.is_empty() {
            self.notice(&key, Cause::FieldsExpired(fields));
        }
        if is_spent {
            self.expel(spot, Cause::Emptied);
        }
        !is_spent
    }

    /// Removes an entry, with a notice.
    fn expel(&mut self, spot: Spot, cause: Cause) {
        let db = self.db();
        let entry = self.stripe(spot).remove(db, spot.slot);
        if !entry.is_placeholder() {
            self.notice(entry.key(), cause);
        }
        self.keyspace.garbage.discard_entry(entry);
    }

    pub(crate) fn evict(&mut self, db: usize, slot: Slot) -> Entry {
        self.select(db);
        let spot = Spot { guard: 0, slot };
        self.stripe(spot).counters.evicted += 1;
        self.take_entry(spot)
    }

    #[inline]
    fn shrink(&mut self, spot: Spot) {
        let (db, hasher) = (self.db(), self.keyspace.hasher());
        self.stripe(spot).shrink(db, spot.slot, hasher);
    }

    /// Unlocks so that a thread that waits goes next. Background work that locks again at once would
    /// otherwise keep a stripe until it had finished with it.
    pub(crate) fn hand_over(mut self) {
        self.publish();
        self.guards.drain(..).for_each(MutexGuard::unlock_fair);
    }

    fn publish(&mut self) {
        for (number, stripe) in self.stripes.numbers().zip(&mut self.guards) {
            if stripe.has_news {
                self.keyspace.publish(number, stripe);
            }
        }
    }
}

impl Drop for View<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if !matches!(&*self.guards, [only] if !only.has_news) {
            self.publish();
        }
    }
}
