//! Reading keys through a view.

use super::{Spot, View};
use crate::entry::Entry;
use crate::item::{Item, WrongType};
use crate::value::Collection;
use crate::{Expiry, KeyHash};

/// Where a live key's entry is.
#[derive(Clone, Copy)]
enum Shown {
    Table(Spot),
    Pruned(u32),
}

impl View<'_> {
    #[inline(always)]
    fn show(&mut self, hash: KeyHash, key: &[u8], is_use: bool) -> Option<Shown> {
        let Some(spot) = self.locate(hash, key) else {
            self.all_trusted = false;
            return None;
        };
        let clock = is_use.then(|| self.usage_clock());
        let (trusted_mark, hides) = (self.trusted_mark, self.expiry == Expiry::Hide);
        let entry = self.entry_mut(spot);
        if let Some(clock) = clock {
            clock.record_use(entry);
        }
        let (is_trusted, is_placeholder) = (entry.mark() == trusted_mark, entry.is_placeholder());
        self.all_trusted &= is_trusted;
        if is_placeholder {
            None
        } else if hides && self.is_past(self.entry(spot).due()) {
            self.show_pruned(spot)
        } else {
            Some(Shown::Table(spot))
        }
    }

    #[cold]
    fn show_pruned(&mut self, spot: Spot) -> Option<Shown> {
        let copy = self.unexpired(self.entry(spot))?;
        let pruned = &mut self.aside.get_or_insert_default().pruned;
        pruned.push(copy);
        Some(Shown::Pruned(pruned.len() as u32 - 1))
    }

    #[inline(always)]
    fn show_counted(&mut self, key: &[u8]) -> Option<Shown> {
        let hash = self.keyspace.hash(key);
        let shown = self.show(hash, key, true);
        let guard = self.guard_of(hash);
        let counters = &mut self.guards[guard].counters;
        *if shown.is_some() {
            &mut counters.hits
        } else {
            &mut counters.misses
        } += 1;
        shown
    }

    #[inline(always)]
    fn item(&self, shown: Shown) -> Item<'_> {
        let entry: &Entry = match shown {
            Shown::Table(spot) => self.entry(spot),
            Shown::Pruned(index) => {
                &self.aside.as_ref().expect("`show_pruned` made it").pruned[index as usize]
            }
        };
        Item::new(entry, self.usage_clock())
    }

    /// A live key. It counts as a hit or a miss, and as a use.
    #[inline]
    pub fn get(&mut self, key: &[u8]) -> Option<Item<'_>> {
        self.show_counted(key).map(|shown| self.item(shown))
    }

    /// A live key, leaving no trace in the counters or in eviction.
    #[inline]
    pub fn peek(&mut self, key: &[u8]) -> Option<Item<'_>> {
        self.show(self.keyspace.hash(key), key, false)
            .map(|shown| self.item(shown))
    }

    /// Whether a key is live.
    #[inline]
    pub fn contains(&mut self, key: &[u8]) -> bool {
        self.peek(key).is_some()
    }

    /// Several live keys at once.
    pub fn get_many(&mut self, keys: &[&[u8]]) -> Vec<Option<Item<'_>>> {
        self.prefetch(keys.iter().copied());
        // Removing an expired key can move others, so the addresses are taken in a second pass.
        for key in keys {
            self.show_counted(key);
        }
        let shown: Vec<_> = keys
            .iter()
            .map(|key| self.show(self.keyspace.hash(key), key, false))
            .collect();
        shown
            .into_iter()
            .map(|shown| shown.map(|shown| self.item(shown)))
            .collect()
    }

    /// Starts fetching these keys, so that their cache misses overlap.
    pub fn prefetch<'a>(&self, keys: impl Iterator<Item = &'a [u8]> + Clone) {
        let segments = keys.filter_map(|key| {
            let hash = self.keyspace.hash(key);
            Some((
                self.guards[self.guard_of(hash)]
                    .table(self.db())
                    .segment(hash)?,
                hash,
            ))
        });
        segments
            .clone()
            .for_each(|(segment, hash)| segment.bucket_address(hash).fetch_bucket());
        segments.for_each(|(segment, hash)| segment.entry_address(hash).fetch_entry());
    }

    /// A string.
    #[inline]
    pub fn text(&mut self, key: &[u8]) -> Result<Option<&[u8]>, WrongType> {
        self.get(key).map(|item| item.text()).transpose()
    }

    /// A collection of one type.
    #[inline]
    pub fn read<T: Collection>(&mut self, key: &[u8]) -> Result<Option<&T>, WrongType> {
        self.get(key).map(|item| item.collection()).transpose()
    }

    /// Several collections of one type.
    pub fn read_many<T: Collection>(
        &mut self,
        keys: &[&[u8]],
    ) -> Result<Vec<Option<&T>>, WrongType> {
        self.get_many(keys)
            .into_iter()
            .map(|item| item.map(|item| item.collection()).transpose())
            .collect()
    }
}
