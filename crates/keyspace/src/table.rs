//! One database's keys in one stripe: segments in the order of their places.
//!
//! Segments split and merge one at a time, in turn, so growth never moves more than a few thousand
//! entries and needs no directory.

use crate::Millis;
use crate::entry::Entry;
use crate::hash::{KeyHash, KeyHasher};
use crate::segment::{Lane, Segment};

const SPLIT_AT: usize = 1536;
const MERGE_AT: usize = 256;

/// An entry's address in a table. It holds until the next insertion or shrink.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    segment: u32,
    lane: Lane,
}

#[derive(Default)]
pub(crate) struct Table {
    segments: Vec<Segment>,
    /// The first `2 * split` segments are one bit deeper than this.
    depth: u32,
    split: u32,
    len: usize,
    /// What the segments take, without their entries.
    own_bytes: usize,
}

impl Table {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn own_bytes(&self) -> usize {
        self.own_bytes
    }

    #[inline]
    fn segment_of(&self, place: u64) -> usize {
        let deeper = (place >> (63 - self.depth)) as usize;
        deeper.min(deeper / 2 + self.split as usize)
    }

    /// The segment for a hash, unless the table has none.
    #[inline]
    pub fn segment(&self, hash: KeyHash) -> Option<&Segment> {
        self.segments.get(self.segment_of(hash.place()))
    }

    #[inline(always)]
    pub fn find(&self, hash: KeyHash, is_wanted: impl Fn(&Entry) -> bool) -> Option<Slot> {
        let segment = self.segment_of(hash.place());
        let lane = self.segments.get(segment)?.find(hash, is_wanted)?;
        Some(Slot {
            segment: segment as u32,
            lane,
        })
    }

    #[inline(always)]
    pub fn segment_mut(&mut self, hash: KeyHash) -> Option<&mut Segment> {
        let segment = self.segment_of(hash.place());
        self.segments.get_mut(segment)
    }

    #[inline(always)]
    pub fn entry(&self, slot: Slot) -> &Entry {
        self.segments[slot.segment as usize].entry(slot.lane)
    }

    #[inline(always)]
    pub fn entry_mut(&mut self, slot: Slot) -> &mut Entry {
        self.segments[slot.segment as usize].entry_mut(slot.lane)
    }

    /// The key must be new.
    #[inline]
    pub fn insert(&mut self, hash: KeyHash, entry: Entry, hasher: &KeyHasher) -> Slot {
        if self.len >= self.segments.len() * SPLIT_AT {
            self.add_segment(hasher);
        }
        let segment = self.segment_of(hash.place());
        if self.segments[segment].is_crowded() {
            self.rebuild(segment, hasher);
        }
        self.len += 1;
        Slot {
            segment: segment as u32,
            lane: self.segments[segment].insert(hash, entry),
        }
    }

    /// Gives a table with no segments those that it would have with this many keys.
    pub fn reserve(&mut self, keys: usize) {
        if keys < SPLIT_AT || !self.segments.is_empty() {
            return;
        }
        let count = (keys + keys / 32).div_ceil(SPLIT_AT);
        self.depth = count.ilog2();
        self.split = (count - (1 << self.depth)) as u32;
        for index in 0..count {
            let depth = self.depth + u32::from(index < 2 * self.split as usize);
            let segment = Segment::with_room(depth, keys >> depth);
            self.own_bytes += segment.bytes();
            self.segments.push(segment);
        }
    }

    /// Leaves every other slot as it is; call `shrink` afterwards.
    #[inline]
    pub fn remove(&mut self, slot: Slot) -> Entry {
        self.len -= 1;
        self.segments[slot.segment as usize].remove(slot.lane)
    }

    /// Gives back the room that removals around `slot` have left.
    #[inline]
    pub fn shrink(&mut self, slot: Slot, hasher: &KeyHasher) {
        if self.segments[slot.segment as usize].is_sparse() {
            self.rebuild(slot.segment as usize, hasher);
        }
        if self.segments.len() > 1 && self.len < self.segments.len() * MERGE_AT {
            self.merge_segments(hasher);
        }
    }

    fn take_segment(&mut self, index: usize, hasher: &KeyHasher) -> Vec<(KeyHash, Entry)> {
        let mut segment = self.segments.remove(index);
        self.own_bytes -= segment.bytes();
        segment.drain(hasher)
    }

    fn put_segment(&mut self, index: usize, depth: u32, entries: Vec<(KeyHash, Entry)>) {
        let segment = Segment::build(depth, entries);
        self.own_bytes += segment.bytes();
        self.segments.insert(index, segment);
    }

    #[cold]
    fn rebuild(&mut self, index: usize, hasher: &KeyHasher) {
        let depth = self.segments[index].depth();
        let entries = self.take_segment(index, hasher);
        self.put_segment(index, depth, entries);
    }

    #[cold]
    fn add_segment(&mut self, hasher: &KeyHasher) {
        if self.segments.is_empty() {
            return self.put_segment(0, 0, Vec::new());
        }
        let index = 2 * self.split as usize;
        let in_first_half = |(hash, _): &(KeyHash, Entry)| hash.place() << self.depth >> 63 == 0;
        let (first, second) = { self.segments[index].drain(hasher) }
            .into_iter()
            .partition(in_first_half);
        self.own_bytes -= self.segments.remove(index).bytes();
        self.put_segment(index, self.depth + 1, first);
        self.put_segment(index + 1, self.depth + 1, second);
        self.split += 1;
        if self.split == 1 << self.depth {
            (self.depth, self.split) = (self.depth + 1, 0);
        }
    }

    #[cold]
    fn merge_segments(&mut self, hasher: &KeyHasher) {
        if self.split == 0 {
            self.depth -= 1;
            self.split = 1 << self.depth;
        }
        self.split -= 1;
        let index = 2 * self.split as usize;
        let mut entries = self.take_segment(index, hasher);
        entries.extend(self.take_segment(index, hasher));
        self.put_segment(index, self.depth, entries);
    }

    #[inline]
    pub fn index_deadline(&mut self, slot: Slot, due: Millis) {
        self.segments[slot.segment as usize].index_deadline(slot.lane, due);
    }

    pub fn unindex(&mut self, slot: Slot) {
        self.segments[slot.segment as usize].unindex(slot.lane);
    }

    pub fn due(&self) -> Millis {
        self.segments
            .iter()
            .map(Segment::due)
            .min()
            .unwrap_or(Millis::MAX)
    }

    /// As `Segment::unindex_due`, for the first segment that is due; `None` if there is none.
    pub fn unindex_due(&mut self, now: Millis, limit: usize) -> Option<(Vec<Slot>, usize)> {
        let segment = self
            .segments
            .iter()
            .position(|segment| segment.due() < now)?;
        let mut lanes = Vec::new();
        let buckets = self.segments[segment].unindex_due(now, limit, &mut lanes);
        Some((
            lanes
                .into_iter()
                .map(|lane| Slot {
                    segment: segment as u32,
                    lane,
                })
                .collect(),
            buckets,
        ))
    }

    fn in_segments<'a, I: Iterator<Item = (Lane, &'a Entry)>>(
        &'a self,
        start: usize,
        pick: impl Fn(&'a Segment, usize) -> I,
    ) -> impl Iterator<Item = (Slot, &'a Entry)> {
        let count = self.segments.len();
        (0..count).flat_map(move |step| {
            let segment = (start % count + step) % count;
            pick(&self.segments[segment], start / count).map(move |(lane, entry)| {
                (
                    Slot {
                        segment: segment as u32,
                        lane,
                    },
                    entry,
                )
            })
        })
    }

    /// Every entry, from a point that `start` picks.
    pub fn entries(&self, start: usize) -> impl Iterator<Item = (Slot, &Entry)> {
        self.in_segments(start, Segment::entries)
    }

    /// The entries due before `now`, from a point that `start` picks.
    pub fn due_entries(&self, now: Millis, start: usize) -> impl Iterator<Item = (Slot, &Entry)> {
        self.in_segments(start, move |segment, start| segment.due_entries(now, start))
    }

    /// Visits about `count` entries from the place `from` on, and returns the place to go on from.
    /// A key that stays in the table is visited exactly once, however it grows or shrinks meanwhile.
    pub fn scan(
        &self,
        from: u64,
        count: usize,
        hasher: &KeyHasher,
        mut visit: impl FnMut(Slot, &Entry),
    ) -> Option<u64> {
        let segment = self.segment_of(from);
        let visit = |lane, entry: &Entry| {
            visit(
                Slot {
                    segment: segment as u32,
                    lane,
                },
                entry,
            )
        };
        let next =
            self.segments
                .get(segment)?
                .scan(from, count.clamp(1, 4 * SPLIT_AT), hasher, visit)?;
        next.checked_next_multiple_of(1 << (64 - crate::hash::PLACE_BITS))
    }
}
