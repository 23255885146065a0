//! The hash table of large collections.

use std::hash::{BuildHasher, Hasher};
use std::mem;
use std::ops::Range;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use smallvec::{SmallVec, smallvec};

use super::thin::ThinBytes;

/// The average number of records in a segment of the index, past which one segment is split.
const SEGMENT_LOAD: usize = 1024;

/// What a [`Table`] holds.
pub trait Record {
    /// The bytes that it is found by.
    fn key(&self) -> &[u8];
    /// The memory that it owns.
    fn heap_bytes(&self) -> usize;
}

impl Record for ThinBytes {
    #[inline]
    fn key(&self) -> &[u8] {
        self
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        Self::heap_bytes(self)
    }
}

/// Records at the positions `0..len`, with an index from key to position.
///
/// Having no holes makes a random pick one step. A removal moves the last record down into the
/// hole and nothing else ever moves, so a scan from the top down misses nothing that stays.
/// The index grows and shrinks by linear hashing, one small segment at a time, so it never pauses.
#[derive(Clone)]
pub struct Table<R> {
    records: Vec<R>,
    segments: SmallVec<[HashTable<u32>; 1]>,
    hasher: RandomState,
    /// What the records and the segments own.
    owned_bytes: usize,
}

/// Where a key that is not in a table would go.
pub struct Vacancy(u64);

impl<R> Default for Table<R> {
    fn default() -> Self {
        Self {
            records: Vec::new(),
            segments: smallvec![HashTable::new()],
            hasher: RandomState::default(),
            owned_bytes: 0,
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

impl<R: Record> Table<R> {
    /// The records by position.
    #[inline]
    pub fn records(&self) -> &[R] {
        &self.records
    }

    /// The memory that it takes when boxed.
    pub fn heap_bytes(&self) -> usize {
        size_of::<Self>()
            + self.records.capacity() * size_of::<R>()
            + (self.segments.capacity() - 1) * size_of::<HashTable<u32>>()
            + self.owned_bytes
    }

    /// The position of the record with this key.
    #[inline]
    pub fn find(&self, key: &[u8]) -> Result<usize, Vacancy> {
        let hash = hash_of(&self.hasher, key);
        self.segments[segment_of(hash, self.segments.len())]
            .find(hash, |&position| {
                self.records[position as usize].key() == key
            })
            .map(|&position| position as usize)
            .ok_or(Vacancy(hash))
    }

    /// Adds the record that `find` missed, and gives its position.
    pub fn insert(&mut self, vacancy: Vacancy, record: R) -> usize {
        let position = self.records.len();
        if position == self.records.capacity() {
            self.records.reserve_exact(position / 4 + 4);
        }
        self.owned_bytes += record.heap_bytes();
        self.records.push(record);
        self.index(
            vacancy.0,
            u32::try_from(position).expect("fewer than 2^32 elements"),
        );
        if position >= self.segments.len() * SEGMENT_LOAD {
            let count = self.segments.len();
            let split = mem::take(&mut self.segments[count - (1 << count.ilog2())]);
            self.segments.push(HashTable::new());
            self.reindex(split);
        }
        position
    }

    /// Changes the record at a position. Its key must stay the same.
    #[inline]
    pub fn update<T>(&mut self, position: usize, change: impl FnOnce(&mut R) -> T) -> T {
        let record = &mut self.records[position];
        self.owned_bytes -= record.heap_bytes();
        let result = change(record);
        self.owned_bytes += record.heap_bytes();
        result
    }

    /// Removes the record with this key, and gives its position. The last record moves there.
    pub fn remove(&mut self, key: &[u8]) -> Option<(usize, R)> {
        let hash = hash_of(&self.hasher, key);
        let segment = segment_of(hash, self.segments.len());
        let is_wanted = |&position: &u32| self.records[position as usize].key() == key;
        let (position, _) = self.segments[segment]
            .find_entry(hash, is_wanted)
            .ok()?
            .remove();
        Some((position as usize, self.close_hole(position as usize)))
    }

    /// Removes the record at a position. The last record moves there.
    pub fn remove_at(&mut self, position: usize) -> R {
        self.index_entry(position).remove();
        self.close_hole(position)
    }

    /// One step of a scan that starts at cursor 0: the positions to visit, and the next cursor.
    pub fn scan(&self, cursor: u64, count: usize) -> (Range<usize>, u64) {
        let len = self.records.len();
        let end = if cursor == 0 {
            len
        } else {
            cursor.min(len as u64) as usize
        };
        let start = end.saturating_sub(count.max(1));
        (start..end, start as u64)
    }

    fn index_entry(&mut self, position: usize) -> hashbrown::hash_table::OccupiedEntry<'_, u32> {
        let hash = hash_of(&self.hasher, self.records[position].key());
        let segment = segment_of(hash, self.segments.len());
        let entry = self.segments[segment].find_entry(hash, |&other| other as usize == position);
        entry.expect("every record is indexed")
    }

    fn close_hole(&mut self, position: usize) -> R {
        let last = self.records.len() - 1;
        if position != last {
            *self.index_entry(last).get_mut() = position as u32;
        }
        let record = self.records.swap_remove(position);
        self.owned_bytes -= record.heap_bytes();
        if self.segments.len() > 1 && last < self.segments.len() * SEGMENT_LOAD / 4 {
            let merged = self.segments.pop().expect("more than one segment");
            self.reindex(merged);
        }
        if last + 16 < self.records.capacity() / 4 {
            self.records.shrink_to(last * 2);
            if let [only] = &mut self.segments[..] {
                let shrunk = mem::take(only);
                self.segments.shrink_to_fit();
                self.reindex(shrunk);
            }
        }
        record
    }

    #[inline]
    fn index(&mut self, hash: u64, position: u32) {
        let segment = segment_of(hash, self.segments.len());
        let segment = &mut self.segments[segment];
        self.owned_bytes -= segment.allocation_size();
        segment.insert_unique(hash, position, |&other| {
            hash_of(&self.hasher, self.records[other as usize].key())
        });
        self.owned_bytes += segment.allocation_size();
    }

    /// Indexes anew the positions in a segment that was taken out.
    fn reindex(&mut self, segment: HashTable<u32>) {
        self.owned_bytes -= segment.allocation_size();
        for position in segment {
            self.index(
                hash_of(&self.hasher, self.records[position as usize].key()),
                position,
            );
        }
    }
}
