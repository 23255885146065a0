//! The keys with writes that await replay.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::hint::black_box;
use std::ops::RangeInclusive;

use hashbrown::HashTable;
use holdover_keyspace::Millis;
use holdover_storage::Position;
use smallvec::SmallVec;

use super::record::{Act, Change, Image, Writes};

pub(super) type Key = SmallVec<[u8; 32]>;

/// The writes of one life of a key, and the deadline that the last of them left.
struct Life {
    sequences: RangeInclusive<u64>,
    deadline: Option<Millis>,
}

/// What a key's latest write left.
#[derive(Clone, Copy, Default)]
pub(super) struct Latest {
    pub record: Position,
    pub deadline: Option<Millis>,
    pub is_whole: bool,
    /// The record sets this key to a text, and does nothing else.
    pub is_lone_text: bool,
}

/// A key with writes that await replay.
#[derive(Default)]
pub(super) struct Pending {
    pub db: u8,
    pub key: Key,
    pub latest: Latest,
    last_sequence: u64,
    life_started: u64,
    first_needed_record: Position,
    /// Only the lives whose deadline was changed.
    lives: Vec<Life>,
    /// Its value is in the journal only.
    pub is_shelved: bool,
    /// One of its writes lost, so the value here is not the upstream's.
    pub has_lost: bool,
}

impl Pending {
    #[inline]
    fn is(&self, db: usize, key: &[u8]) -> bool {
        usize::from(self.db) == db && *self.key == *key
    }

    /// The last deadline given to the life that a write belongs to, if that was ever changed.
    pub fn final_deadline(&self, sequence: u64) -> Option<Option<Millis>> {
        let ended = |life: &Life| *life.sequences.end() < sequence;
        let life = self.lives.get(self.lives.partition_point(ended))?;
        life.sequences.contains(&sequence).then_some(life.deadline)
    }
}

/// A key whose value is in memory.
#[derive(Clone, Copy)]
pub(super) struct Resident {
    hash: u64,
    pub stays_until: Millis,
}

/// The table holds only hashes and pointers, so that it is quick to grow and mostly stays in the caches.
#[derive(Default)]
pub(in crate::sidecar) struct PendingKeys {
    table: HashTable<(u64, Box<Pending>)>,
    hasher: foldhash::fast::RandomState,
    /// Oldest first. Those that have been replayed since are still listed.
    pub(super) resident: VecDeque<Resident>,
}

impl PendingKeys {
    #[inline]
    fn hash(&self, db: usize, key: &[u8]) -> u64 {
        self.hasher.hash_one((db as u8, key))
    }

    #[inline]
    pub(super) fn find(&self, db: usize, key: &[u8]) -> Option<&Pending> {
        let found = self
            .table
            .find(self.hash(db, key), |(_, pending)| pending.is(db, key));
        found.map(|(_, pending)| &**pending)
    }

    pub(super) fn find_mut(&mut self, db: usize, key: &[u8]) -> Option<&mut Pending> {
        let found = self
            .table
            .find_mut(self.hash(db, key), |(_, pending)| pending.is(db, key));
        found.map(|(_, pending)| &mut **pending)
    }

    /// Reads these keys' entries in one go, so that the cache misses overlap.
    pub fn prefetch<'k>(&self, db: usize, keys: impl Iterator<Item = &'k [u8]>) {
        let hashes: SmallVec<[_; 64]> = keys.map(|key| self.hash(db, key)).collect();
        let slots = hashes
            .iter()
            .filter_map(|&hash| self.table.find(hash, |_| true));
        for (_, pending) in slots.collect::<SmallVec<[_; 64]>>() {
            black_box((pending.key.len(), pending.latest.record, pending.db));
        }
    }

    /// Books a change of the record at `position`. A key that is new starts as `is_shelved` says.
    pub(super) fn note(
        &mut self,
        writes: &Writes,
        position: Position,
        change: &Change,
        is_shelved: bool,
    ) {
        let (db, sequence) = (change.db.into(), writes.sequence);
        let hash = self.hash(db, &change.key);
        let is_wanted = |(_, pending): &(u64, Box<Pending>)| pending.is(db, &change.key);
        let entry = self
            .table
            .entry(hash, is_wanted, |&(hash, _)| hash)
            .or_insert_with(|| {
                if !is_shelved {
                    self.resident.push_back(Resident {
                        hash,
                        stays_until: 0,
                    });
                }
                let pending = Pending {
                    db: change.db,
                    key: Key::from_slice(&change.key),
                    life_started: sequence,
                    first_needed_record: position,
                    is_shelved,
                    ..Pending::default()
                };
                (hash, Box::new(pending))
            });
        let pending = &mut *entry.into_mut().1;
        pending.last_sequence = sequence;
        pending.latest = Latest {
            record: position,
            deadline: change.deadline,
            is_whole: change.is_whole,
            is_lone_text: writes.changes.len() == 1
                && matches!(change.act, Act::Set(Image::Text(_))),
        };
        if change.builds_on.is_none() {
            pending.first_needed_record = position;
        }
        if change.starts_life {
            pending.life_started = sequence;
        }
        if matches!(change.act, Act::Deadline) {
            pending
                .lives
                .pop_if(|life| *life.sequences.start() == pending.life_started);
            pending.lives.push(Life {
                sequences: pending.life_started..=sequence,
                deadline: change.deadline,
            });
        }
    }

    /// Takes a key out if its last write has this sequence number.
    pub(super) fn settle(&mut self, db: usize, key: &[u8], sequence: u64) -> Option<Box<Pending>> {
        let is_done = |(_, pending): &(u64, Box<Pending>)| {
            pending.last_sequence == sequence && pending.is(db, key)
        };
        let ((_, pending), _) = self
            .table
            .find_entry(self.hash(db, key), is_done)
            .ok()?
            .remove();
        Some(pending)
    }

    /// Keeps the keys for which `waits`, given the last sequence number, says so.
    pub(super) fn retain(&mut self, waits: impl Fn(&Pending, u64) -> bool) {
        self.table
            .retain(|(_, pending)| waits(pending, pending.last_sequence));
    }

    /// The earliest record that some key's value is rebuilt from.
    pub(super) fn first_needed_record(&self) -> Option<Position> {
        self.table
            .iter()
            .map(|(_, pending)| pending.first_needed_record)
            .min()
    }

    /// The key that a resident stands for, unless it has been replayed or shelved.
    pub(super) fn find_resident(&mut self, resident: Resident) -> Option<&mut Pending> {
        let is_wanted =
            |(hash, pending): &(u64, Box<Pending>)| *hash == resident.hash && !pending.is_shelved;
        Some(&mut self.table.find_mut(resident.hash, is_wanted)?.1)
    }

    /// Notes that a key's value is back in memory.
    pub(super) fn move_in(&mut self, db: usize, key: &[u8], stays_until: Millis) {
        if let Some(pending) = self.find_mut(db, key) {
            pending.is_shelved = false;
            let hash = self.hash(db, key);
            self.resident.push_back(Resident { hash, stays_until });
        }
    }
}
