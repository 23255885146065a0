//! The hash table of large collections.

use std::hash::{BuildHasher, Hasher};
use std::hint::black_box;
use std::mem;
use std::ops::Range;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::OccupiedEntry;
use smallvec::{SmallVec, smallvec};

use super::records::{Iter, Record, Records};

/// The average number of records in a segment of the index, past which one segment is split.
const SEGMENT_LOAD: usize = 832;
/// How many records are removed together.
const BATCH: usize = 16;

type Batch<T> = SmallVec<[T; 2 * BATCH]>;

/// Records at the positions `0..len`, with an index from key to position.
///
/// Having no holes makes a random pick one step. A removal moves the last record down into the
/// hole and nothing else ever moves, so a scan from the top down misses nothing that stays.
/// The index grows and shrinks by linear hashing, one small segment at a time, so it never pauses.
#[derive(Clone)]
pub struct Table {
    records: Records,
    segments: SmallVec<[HashTable<u32>; 1]>,
    hasher: RandomState,
    /// What the segments own.
    index_bytes: usize,
}

/// Where a key that is not in a table would go.
pub struct Vacancy(u64);

impl Default for Table {
    fn default() -> Self {
        Self {
            records: Records::default(),
            segments: smallvec![HashTable::new()],
            hasher: RandomState::default(),
            index_bytes: 0,
        }
    }
}

#[inline]
fn hash_of(hasher: &RandomState, key: &[u8]) -> u64 {
    let mut state = hasher.build_hasher();
    state.write(key);
    state.finish()
}

/// The segment for a hash, by bits that the segments themselves do not use.
#[inline]
fn segment_of(hash: u64, segments: usize) -> usize {
    let span = segments.next_power_of_two();
    let segment = (hash >> 32) as usize & (span - 1);
    if segment < segments {
        segment
    } else {
        segment - span / 2
    }
}

impl Table {
    /// A table whose index takes `len` records without growing, as a rule.
    pub fn with_capacity(len: usize) -> Self {
        let count = len.div_ceil(SEGMENT_LOAD).max(1);
        let span = count.next_power_of_two();
        // A segment that has not been split yet takes two shares.
        let shares = |segment| {
            if (count - span / 2..span / 2).contains(&segment) {
                2
            } else {
                1
            }
        };
        let segments: SmallVec<_> = (0..count)
            .map(|segment| HashTable::with_capacity(len * shares(segment) / span))
            .collect();
        let index_bytes = segments.iter().map(HashTable::allocation_size).sum();
        Self {
            segments,
            index_bytes,
            ..Self::default()
        }
    }

    /// Adds a key that is known not to be there, and gives its position.
    #[inline]
    pub fn push(&mut self, key: &[u8], payload: [&[u8]; 2]) -> usize {
        self.insert(Vacancy(hash_of(&self.hasher, key)), key, payload)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.records.len()
    }

    /// The record at a position.
    #[inline]
    pub fn get(&self, position: usize) -> Record<'_> {
        self.records.get(position)
    }

    /// The records by position.
    pub fn iter(&self) -> Iter<'_> {
        self.records.range(0..self.len())
    }

    /// One step of a scan that starts at cursor 0: the records to visit, and the next cursor.
    pub fn scan(&self, cursor: u64, count: usize) -> (Iter<'_>, u64) {
        let end = if cursor == 0 {
            self.len()
        } else {
            cursor.min(self.len() as u64) as usize
        };
        let start = end.saturating_sub(count.max(1));
        (self.records.range(start..end), start as u64)
    }

    /// The memory that it takes when boxed.
    pub fn heap_bytes(&self) -> usize {
        let segments = (self.segments.capacity() - 1) * size_of::<HashTable<u32>>();
        size_of::<Self>() + self.records.heap_bytes() + segments + self.index_bytes
    }

    /// The position of the record with this key.
    #[inline]
    pub fn find(&self, key: &[u8]) -> Result<usize, Vacancy> {
        let hash = hash_of(&self.hasher, key);
        self.segments[segment_of(hash, self.segments.len())]
            .find(hash, |&position| self.get(position as usize).key == key)
            .map(|&position| position as usize)
            .ok_or(Vacancy(hash))
    }

    /// Whether it has each of the first `N` keys. Each step is taken for all of them before the
    /// next, so that their cache misses overlap.
    pub fn contains_each<const N: usize>(&self, keys: &[impl AsRef<[u8]>]) -> [bool; N] {
        let mut positions = [None; N];
        for (position, key) in positions.iter_mut().zip(keys) {
            *position = self.likely_position(hash_of(&self.hasher, key.as_ref()));
        }
        let likely = positions.map(|position| Some(self.get(position? as usize).key));
        std::array::from_fn(|index| {
            likely[index].is_some_and(|likely| {
                let key = keys[index].as_ref();
                likely == key || self.find(key).is_ok()
            })
        })
    }

    #[inline]
    fn likely_position(&self, hash: u64) -> Option<u32> {
        let segment = &self.segments[segment_of(hash, self.segments.len())];
        segment.iter_hash(hash).next().copied()
    }

    /// Adds the key that `find` missed, with a payload in two parts, and gives its position.
    pub fn insert(&mut self, vacancy: Vacancy, key: &[u8], payload: [&[u8]; 2]) -> usize {
        let position = self.len();
        self.records.push(key, payload);
        self.index(
            vacancy.0,
            u32::try_from(position).expect("fewer than 2^32 elements"),
        );
        let count = self.segments.len();
        if position >= count * SEGMENT_LOAD {
            let old = &mut self.segments[count - (1 << count.ilog2())];
            // Growing from nothing would hash every key of the halves twice more.
            let [low, high] = [(); 2].map(|()| HashTable::with_capacity(old.len() / 2));
            self.index_bytes += low.allocation_size() + high.allocation_size();
            let split = mem::replace(old, low);
            self.segments.push(high);
            self.reindex(split);
        }
        position
    }

    /// Puts `new` in the place of some bytes of a record's payload.
    #[inline]
    pub fn splice_payload(&mut self, position: usize, replaced: Range<usize>, new: &[u8]) {
        self.records.splice_payload(position, replaced, new);
    }

    /// Removes the record with this key, and tells whether there was one.
    pub fn remove(&mut self, key: &[u8]) -> bool {
        let hash = hash_of(&self.hasher, key);
        let segment = segment_of(hash, self.segments.len());
        let is_wanted = |&position: &u32| self.records.get(position as usize).key == key;
        let position = self.segments[segment]
            .find_entry(hash, is_wanted)
            .ok()
            .map(|entry| entry.remove().0);
        position
            .map(|position| self.close_hole(position as usize))
            .is_some()
    }

    /// Removes the record at a position. The last record moves there.
    pub fn remove_at(&mut self, position: usize) {
        self.index_entry(position).remove();
        self.close_hole(position);
    }

    /// Removes the records at these rising positions, as `remove_at` would from the top down.
    pub fn remove_each(&mut self, positions: &[u32]) {
        if let [only] = positions {
            return self.remove_at(*only as usize);
        }
        for batch in positions.rchunks(BATCH) {
            // What goes and what will move is read a step at a time, so that the cache misses overlap.
            let going = batch.iter().map(|&position| position as usize);
            let touched = going.chain(self.len() - batch.len()..self.len());
            let hashes: Batch<u64> =
                Batch::from_iter(touched.map(|position| self.get(position).key))
                    .into_iter()
                    .map(|key| hash_of(&self.hasher, key))
                    .collect();
            for &hash in &hashes {
                black_box(self.likely_position(hash));
            }
            for (&position, &hash) in batch.iter().zip(&hashes).rev() {
                self.hashed_entry(position as usize, hash).remove();
                self.close_hole(position as usize);
            }
        }
    }

    fn index_entry(&mut self, position: usize) -> OccupiedEntry<'_, u32> {
        let hash = hash_of(&self.hasher, self.get(position).key);
        self.hashed_entry(position, hash)
    }

    #[inline]
    fn hashed_entry(&mut self, position: usize, hash: u64) -> OccupiedEntry<'_, u32> {
        let segment = segment_of(hash, self.segments.len());
        let entry = self.segments[segment].find_entry(hash, |&other| other as usize == position);
        entry.expect("every record is indexed")
    }

    fn close_hole(&mut self, position: usize) {
        let last = self.len() - 1;
        if position != last {
            *self.index_entry(last).get_mut() = position as u32;
        }
        self.records.swap_remove(position);
        match &mut self.segments[..] {
            [only] if last + 16 < only.num_buckets() / 5 => {
                let shrunk = mem::take(only);
                self.segments.shrink_to_fit();
                self.reindex(shrunk);
            }
            segments @ [_, _, ..] if last < segments.len() * SEGMENT_LOAD / 4 => {
                let merged = self.segments.pop().expect("more than one segment");
                self.reindex(merged);
            }
            _ => {}
        }
    }

    #[inline]
    fn index(&mut self, hash: u64, position: u32) {
        let segment = segment_of(hash, self.segments.len());
        let segment = &mut self.segments[segment];
        self.index_bytes -= segment.allocation_size();
        segment.insert_unique(hash, position, |&other| {
            hash_of(&self.hasher, self.records.get(other as usize).key)
        });
        self.index_bytes += segment.allocation_size();
    }

    /// Indexes anew the positions in a segment that was taken out.
    fn reindex(&mut self, segment: HashTable<u32>) {
        self.index_bytes -= segment.allocation_size();
        // Reading all the keys first lets their cache misses overlap.
        let hashed: Vec<_> = segment
            .into_iter()
            .map(|position| {
                (
                    hash_of(&self.hasher, self.get(position as usize).key),
                    position,
                )
            })
            .collect();
        for (hash, position) in hashed {
            self.index(hash, position);
        }
    }
}
