//! Changing keys through a view.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Cause, OWN, Spot, View};
use crate::entry::{Entry, Payload};
use crate::item::{Stored, WrongType};
use crate::stripe::Before;
use crate::value::{Collection, Value};
use crate::{KeyHash, Millis, SharedText};

/// What a write does to a key's deadline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ttl {
    /// Leaves it as it is.
    Keep,
    /// Removes it.
    Never,
    /// Sets it.
    Until(Millis),
}

impl Ttl {
    #[inline]
    fn applied_to(self, old: Option<Millis>) -> Option<Millis> {
        match self {
            Self::Keep => old,
            Self::Never => None,
            Self::Until(deadline) => Some(deadline),
        }
    }
}

impl<'k> View<'k> {
    /// A live key's address, unless it has only a placeholder.
    #[inline]
    fn locate_value(&mut self, key: &[u8]) -> Option<Spot> {
        self.locate(self.keyspace.hash(key), key)
            .filter(|&spot| !self.entry(spot).is_placeholder())
    }

    #[inline]
    fn note_created(&mut self, key: &[u8]) {
        if self.keyspace.reports_created.load(Relaxed) {
            self.notice(key, Cause::Created);
        }
    }

    /// Puts an entry at `spot`, or in a new slot. Also says whether it replaced a value.
    #[inline]
    pub(super) fn put(
        &mut self,
        hash: KeyHash,
        spot: Option<Spot>,
        mut entry: Entry,
    ) -> (Spot, bool) {
        let (db, clock, keyspace) = (self.db(), self.usage_clock(), self.keyspace);
        let Some(spot) = spot else {
            clock.record_creation(&mut entry);
            let guard = self.guard_of(hash);
            let slot = self.guards[guard].insert(db, hash, entry, keyspace.hasher());
            return (
                Spot {
                    guard: guard as u32,
                    slot,
                },
                false,
            );
        };
        let old = self.stripe(spot).replace(db, spot.slot, entry);
        clock.record_use(self.entry_mut(spot));
        let existed = !old.is_placeholder();
        keyspace.garbage.discard_entry(old);
        (spot, existed)
    }

    #[inline]
    fn store(
        &mut self,
        hash: KeyHash,
        spot: Option<Spot>,
        key: &[u8],
        payload: Payload,
        deadline: Option<Millis>,
    ) -> (Spot, bool) {
        let (spot, existed) = self.put(hash, spot, Entry::new(key, payload, deadline));
        if !existed {
            self.note_created(key);
        }
        (spot, existed)
    }

    /// Changes an entry where it lies, and counts that as a use.
    #[inline(always)]
    fn change<T>(&mut self, spot: Spot, change: impl FnOnce(&mut Entry) -> T) -> T {
        let (db, clock) = (self.db(), self.usage_clock());
        let stripe = self.stripe(spot);
        let (before, entry) = stripe.prepare(db, spot.slot);
        clock.record_use(entry);
        let result = change(entry);
        stripe.changed(db, spot.slot, before);
        result
    }

    /// The deadline of the value at `spot`, if there is one.
    #[inline]
    fn deadline_at(&self, spot: Option<Spot>) -> Option<Millis> {
        spot.map(|spot| self.entry(spot))
            .filter(|entry| !entry.is_placeholder())?
            .deadline()
    }

    /// Lets [`set_text`](Self::set_text) keep `buffer`, in place of copying a text that nearly fills it.
    #[cold]
    pub fn offer(&mut self, buffer: Arc<Vec<u8>>) {
        self.aside.get_or_insert_default().offered = Some(buffer);
    }

    #[cold]
    fn set_offered_text(&mut self, key: &[u8], text: &[u8], ttl: Ttl) -> Option<bool> {
        let text = SharedText::within(self.aside.as_ref()?.offered.as_ref()?, text)?;
        let hash = self.keyspace.hash(key);
        let spot = self.locate(hash, key);
        let deadline = ttl.applied_to(self.deadline_at(spot));
        Some(
            self.store(hash, spot, key, Payload::SharedText(text), deadline)
                .1,
        )
    }

    /// In a keyspace that evicts, most writes add a key. This starts fetching all that such a one will
    /// touch, so that its cache misses overlap.
    #[inline]
    pub fn expect_new_key(&self, hash: KeyHash) {
        let stripe = &self.guards[self.guard_of(hash)];
        if let Some(queues) = stripe.queues.as_ref().filter(|queues| queues.has_evicted())
            && let Some(segment) = stripe.table(self.db()).segment(hash)
        {
            segment.fetch_vacancy(hash);
            queues.prefetch_ghost(hash.bits());
        }
    }

    /// Makes a key a string, whatever it was. True if it existed.
    #[inline]
    pub fn set_text(&mut self, key: &[u8], text: &[u8], ttl: Ttl) -> bool {
        if self.aside.is_some()
            && let Some(existed) = self.set_offered_text(key, text, ttl)
        {
            return existed;
        }
        let hash = self.keyspace.hash(key);
        let spot = self.locate(hash, key);
        let overwrite = |entry: &mut Entry| {
            entry.set_mark(OWN);
            entry.try_overwrite(text) && entry.try_set_deadline(ttl.applied_to(entry.deadline()))
        };
        spot.is_some_and(|spot| self.change(spot, overwrite))
            || self
                .store(
                    hash,
                    spot,
                    key,
                    Payload::Text(text),
                    ttl.applied_to(self.deadline_at(spot)),
                )
                .1
    }

    /// A string to edit, cut or filled with zeros to `len`, and created if need be. The deadline
    /// stays. Repeated growth takes amortised constant time.
    pub fn resize_text(&mut self, key: &[u8], len: usize) -> Result<&mut [u8], WrongType> {
        let hash = self.keyspace.hash(key);
        let found = self.locate(hash, key);
        let old = found
            .map(|spot| self.entry(spot))
            .filter(|entry| !entry.is_placeholder());
        if old.is_some_and(|entry| entry.value().is_some()) {
            return Err(WrongType);
        }
        let spot = match found {
            Some(spot) if self.change(spot, |entry| entry.try_resize(len)) => spot,
            _ => {
                let old = found
                    .map(|spot| self.entry(spot))
                    .filter(|entry| !entry.is_placeholder());
                let text = old.map_or(&[][..], |entry| {
                    &entry.text()[..len.min(entry.text().len())]
                });
                let mut entry = if len < 256 {
                    let mut padded = [0; 256];
                    padded[..text.len()].copy_from_slice(text);
                    Entry::new(key, Payload::Text(&padded[..len]), self.deadline_at(found))
                } else {
                    let capacity = if old.is_some() && len > text.len() {
                        len + len / 2
                    } else {
                        len
                    };
                    Entry::new(
                        key,
                        Payload::GrowingText(text, capacity),
                        self.deadline_at(found),
                    )
                };
                entry.try_resize(len);
                let (spot, existed) = self.put(hash, found, entry);
                if !existed {
                    self.note_created(key);
                }
                spot
            }
        };
        Ok(self.entry_mut(spot).text_mut())
    }

    /// Adds to the end of a long string, with no zeros written first. False if it did nothing, and
    /// [`resize_text`](Self::resize_text) is needed.
    pub fn try_append(&mut self, key: &[u8], more: &[u8]) -> bool {
        let append = |entry: &mut Entry| {
            entry
                .shared_text_mut()
                .is_some_and(|text| text.try_append(more))
        };
        self.locate_value(key)
            .is_some_and(|spot| self.change(spot, append))
    }

    /// Gives a key this value and deadline, whatever it was. True if it existed.
    pub fn insert(&mut self, key: &[u8], value: Stored, deadline: Option<Millis>) -> bool {
        let payload = match value {
            Stored::Text(text) => Payload::SharedText(text),
            Stored::Value(value) => Payload::Value(value),
        };
        let hash = self.keyspace.hash(key);
        let spot = self.locate(hash, key);
        self.store(hash, spot, key, payload, deadline).1
    }

    pub(super) fn take_entry(&mut self, spot: Spot) -> Entry {
        let db = self.db();
        let entry = self.stripe(spot).remove(db, spot.slot);
        self.shrink(spot);
        entry
    }

    /// Removes a key, and returns its value and deadline.
    pub fn take(&mut self, key: &[u8]) -> Option<(Stored, Option<Millis>)> {
        let spot = self.locate_value(key)?;
        let entry = self.take_entry(spot);
        let deadline = entry.deadline();
        Some((entry.into_stored(), deadline))
    }

    /// Removes a key. True if it existed.
    #[inline]
    pub fn remove(&mut self, key: &[u8]) -> bool {
        let Some(spot) = self.locate_value(key) else {
            return false;
        };
        let entry = self.take_entry(spot);
        self.keyspace.garbage.discard_entry(entry);
        true
    }

    /// Sets or clears a key's deadline. True if the key exists.
    pub fn set_deadline(&mut self, key: &[u8], deadline: Option<Millis>) -> bool {
        let Some(spot) = self.locate_value(key) else {
            return false;
        };
        if !self.change(spot, |entry| entry.try_set_deadline(deadline)) {
            let entry = self.entry(spot).copy_until(deadline);
            self.put(self.keyspace.hash(key), Some(spot), entry);
        }
        true
    }

    /// Gives a key the idle time or the count of uses that it had on another server.
    pub fn set_usage(&mut self, key: &[u8], idle_seconds: Option<u64>, frequency: Option<u8>) {
        if let Some(spot) = self.locate_value(key) {
            self.usage_clock()
                .record_history(self.entry_mut(spot), idle_seconds, frequency);
        }
    }

    /// A collection to edit.
    #[inline]
    pub fn edit<T: Collection>(
        &mut self,
        key: &[u8],
    ) -> Result<Option<Editing<'_, 'k, T>>, WrongType> {
        self.locate_value(key)
            .map(|spot| self.begin_edit(spot, true))
            .transpose()
    }

    /// A collection to edit, empty if the key is new.
    #[inline]
    pub fn edit_or_create<T: Collection>(
        &mut self,
        key: &[u8],
    ) -> Result<Editing<'_, 'k, T>, WrongType> {
        let hash = self.keyspace.hash(key);
        match self.locate(hash, key) {
            Some(spot) if !self.entry(spot).is_placeholder() => self.begin_edit(spot, true),
            spot => {
                let (spot, _) = self.put(
                    hash,
                    spot,
                    Entry::new(key, Payload::Value(T::default().into()), None),
                );
                self.begin_edit(spot, false)
            }
        }
    }

    #[inline]
    fn begin_edit<T: Collection>(
        &mut self,
        spot: Spot,
        existed: bool,
    ) -> Result<Editing<'_, 'k, T>, WrongType> {
        self.entry(spot).value().and_then(T::of).ok_or(WrongType)?;
        let (db, clock) = (self.db(), self.usage_clock());
        let (before, entry) = self.stripe(spot).prepare(db, spot.slot);
        if existed {
            clock.record_use(entry);
        }
        Ok(Editing {
            view: self,
            spot,
            before,
            existed,
            kind: PhantomData,
        })
    }

    #[inline]
    fn end_edit(&mut self, spot: Spot, before: Before, existed: bool) {
        let db = self.db();
        self.stripe(spot).changed(db, spot.slot, before);
        if self.entry(spot).value().is_some_and(Value::is_spent) {
            let entry = self.take_entry(spot);
            if existed {
                self.notice(entry.key(), Cause::Emptied);
            }
        } else if !existed && self.keyspace.reports_created.load(Relaxed) {
            let key = self.entry(spot).key().to_vec();
            self.notice(&key, Cause::Created);
        }
    }
}

/// A collection being edited. Dropping it settles the accounts, and removes the key if it is empty.
pub struct Editing<'v, 'k, T: Collection> {
    view: &'v mut View<'k>,
    spot: Spot,
    before: Before,
    existed: bool,
    kind: PhantomData<T>,
}

impl<T: Collection> Editing<'_, '_, T> {
    /// Whether the key was there before this edit.
    pub fn existed(&self) -> bool {
        self.existed
    }
}

impl<T: Collection> Deref for Editing<'_, '_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.view
            .entry(self.spot)
            .value()
            .and_then(T::of)
            .expect("`begin_edit` checked the type")
    }
}

impl<T: Collection> DerefMut for Editing<'_, '_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        self.view
            .entry_mut(self.spot)
            .value_mut()
            .and_then(T::of_mut)
            .expect("`begin_edit` checked the type")
    }
}

impl<T: Collection> Drop for Editing<'_, '_, T> {
    #[inline]
    fn drop(&mut self) {
        self.view.end_edit(self.spot, self.before, self.existed);
    }
}
