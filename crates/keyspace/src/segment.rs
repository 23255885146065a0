//! A few thousand entries in cache-line buckets, with an index of their deadlines.
//!
//! The index is a tree of lower bounds: one for each bucket, each block of buckets and the segment.
//! It has a fixed size, so rewriting a TTL cannot grow it, and a later deadline costs nothing.

use crate::Millis;
use crate::entry::Entry;
use crate::hash::{KeyHash, KeyHasher};
use crate::prefetch::{Address, prefetch};

const LANES: usize = 7;
const BLOCK: usize = 16;
/// Entries in ten buckets: the most before growing, after a rebuild, and the least before shrinking.
const FULL_LOAD: usize = 58;
const FRESH_LOAD: usize = 42;
const SPARSE_LOAD: usize = 12;

#[repr(align(64))]
#[derive(Default)]
struct Bucket {
    /// A tag for each lane, then one bit for each eighth of the tags that overflowed to the next bucket.
    control: [u8; LANES + 1],
    entries: [Option<Entry>; LANES],
}

impl Bucket {
    /// The lanes with this tag, as the high bit of each byte.
    #[inline]
    fn matches(&self, tag: u8) -> u64 {
        const LOW: u64 = 0x7f7f_7f7f_7f7f_7f7f;
        let difference = u64::from_le_bytes(self.control) ^ u64::from_le_bytes([tag; 8]);
        !(((difference & LOW) + LOW) | difference) & (!LOW >> 8)
    }

    #[inline]
    fn overflow(&self) -> u8 {
        self.control[LANES]
    }

    #[inline]
    fn occupants(&self) -> impl Iterator<Item = (usize, &Entry)> {
        self.entries
            .iter()
            .enumerate()
            .filter_map(|(lane, entry)| Some((lane, entry.as_ref()?)))
    }
}

#[inline]
fn first_lane(matches: u64) -> usize {
    matches.trailing_zeros() as usize / 8
}

#[inline]
fn overflow_bit(tag: u8) -> u8 {
    1 << (tag % 8)
}

/// The nearest number of buckets that fills an allocation, of which a doubling has four sizes.
fn nearest_size_class(buckets: usize) -> usize {
    let step = 1 << buckets.ilog2().saturating_sub(2);
    // An allocator may need a bucket's room to align a larger array.
    (buckets + step / 2) / step * step - usize::from(step >= 4)
}

/// An entry's address in a segment. It holds until the next rebuild.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Lane(u32);

impl Lane {
    #[inline]
    fn new(bucket: usize, lane: usize) -> Self {
        Self((bucket * 8 + lane) as u32)
    }

    #[inline]
    fn bucket(self) -> usize {
        self.0 as usize / 8
    }

    #[inline]
    fn lane(self) -> usize {
        self.0 as usize % 8
    }
}

pub(crate) struct Segment {
    buckets: Box<[Bucket]>,
    /// How many leading bits of the place all these keys share.
    depth: u32,
    len: u32,
    /// Overflow bits are never cleared; once too many are set, a rebuild starts afresh.
    overflow_allowance: i32,
    due: Millis,
    /// The buckets' bounds, then the blocks'.
    bounds: Box<[Millis]>,
}

impl Segment {
    /// A segment with these entries, and room for more.
    pub fn build(depth: u32, entries: Vec<(KeyHash, Entry)>) -> Self {
        let buckets = nearest_size_class(entries.len() * 10 / FRESH_LOAD + 1);
        let mut segment = Self::with_buckets(depth, buckets);
        let allowance = segment.overflow_allowance;
        for (hash, entry) in entries {
            segment.insert(hash, entry);
        }
        segment.overflow_allowance = allowance;
        segment
    }

    /// An empty segment that about this many entries fill as much as they do an average one.
    pub fn with_room(depth: u32, entries: usize) -> Self {
        Self::with_buckets(depth, entries * 20 / (FRESH_LOAD + FULL_LOAD) + 1)
    }

    fn with_buckets(depth: u32, buckets: usize) -> Self {
        Self {
            buckets: std::iter::repeat_with(Bucket::default)
                .take(buckets)
                .collect(),
            depth,
            len: 0,
            overflow_allowance: 2 * buckets as i32,
            due: Millis::MAX,
            bounds: vec![Millis::MAX; buckets + buckets.div_ceil(BLOCK)].into(),
        }
    }

    /// Takes every entry out, with its hash.
    pub fn drain(&mut self, hasher: &KeyHasher) -> Vec<(KeyHash, Entry)> {
        let mut entries = Vec::with_capacity(self.len as usize);
        for bucket in 0..self.buckets.len() {
            self.prefetch_entries(bucket + 3);
            let taken = self.buckets[bucket]
                .entries
                .iter_mut()
                .filter_map(Option::take);
            entries.extend(taken.map(|entry| (hasher.hash(entry.key()), entry)));
        }
        entries
    }

    pub fn depth(&self) -> u32 {
        self.depth
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.buckets) + size_of_val(&*self.bounds)
    }

    #[inline]
    pub fn is_crowded(&self) -> bool {
        (self.len as usize + 1) * 10 > self.buckets.len() * FULL_LOAD || self.overflow_allowance < 0
    }

    #[inline]
    pub fn is_sparse(&self) -> bool {
        self.buckets.len() > 4 && self.len as usize * 10 < self.buckets.len() * SPARSE_LOAD
    }

    /// Rises with the place, so that a scan can resume from a place in a table of any size.
    #[inline]
    fn home(&self, place: u64) -> usize {
        (((place << self.depth >> 32) * self.buckets.len() as u64) >> 32) as usize
    }

    #[inline]
    fn after(&self, bucket: usize) -> usize {
        if bucket + 1 == self.buckets.len() {
            0
        } else {
            bucket + 1
        }
    }

    /// The bucket and lane of the first entry with this hash's tag that is wanted.
    #[inline(always)]
    fn position(
        &self,
        hash: KeyHash,
        home: usize,
        is_wanted: impl Fn(&Entry) -> bool,
    ) -> Option<(usize, usize)> {
        let mut index = home;
        loop {
            let bucket = self.buckets.get(index)?;
            let mut matches = bucket.matches(hash.tag());
            while matches != 0 {
                let lane = first_lane(matches);
                if bucket.entries[lane].as_ref().is_some_and(&is_wanted) {
                    return Some((index, lane));
                }
                matches &= matches - 1;
            }
            index = self.after(index);
            if bucket.overflow() & overflow_bit(hash.tag()) == 0 || index == home {
                return None;
            }
        }
    }

    #[inline(always)]
    pub fn find(&self, hash: KeyHash, is_wanted: impl Fn(&Entry) -> bool) -> Option<Lane> {
        let (bucket, lane) = self.position(hash, self.home(hash.place()), is_wanted)?;
        Some(Lane::new(bucket, lane))
    }

    /// The bucket where a search for this hash starts, which is fetched meanwhile.
    #[inline(always)]
    pub fn fetch_home(&self, hash: KeyHash) -> usize {
        self.bucket_address(hash).fetch_bucket();
        self.home(hash.place())
    }

    #[inline(always)]
    pub fn find_mut(
        &mut self,
        hash: KeyHash,
        home: usize,
        is_wanted: impl Fn(&Entry) -> bool,
    ) -> Option<&mut Entry> {
        let (bucket, lane) = self.position(hash, home, is_wanted)?;
        self.buckets[bucket].entries[lane].as_mut()
    }

    /// The key must be new, and the segment not crowded.
    #[inline]
    pub fn insert(&mut self, hash: KeyHash, entry: Entry) -> Lane {
        let mut index = self.home(hash.place());
        loop {
            let bucket = &mut self.buckets[index];
            let free = bucket.matches(0);
            if free != 0 {
                let (lane, due) = (first_lane(free), entry.due());
                bucket.control[lane] = hash.tag();
                bucket.entries[lane] = Some(entry);
                self.len += 1;
                let lane = Lane::new(index, lane);
                self.index_deadline(lane, due);
                return lane;
            }
            self.overflow_allowance -= i32::from(bucket.overflow() & overflow_bit(hash.tag()) == 0);
            bucket.control[LANES] |= overflow_bit(hash.tag());
            index = self.after(index);
        }
    }

    #[inline]
    pub fn remove(&mut self, at: Lane) -> Entry {
        let bucket = &mut self.buckets[at.bucket()];
        bucket.control[at.lane()] = 0;
        self.len -= 1;
        bucket.entries[at.lane()]
            .take()
            .expect("a lane names an entry")
    }

    #[inline(always)]
    pub fn entry(&self, at: Lane) -> &Entry {
        self.buckets[at.bucket()].entries[at.lane()]
            .as_ref()
            .expect("a lane names an entry")
    }

    #[inline(always)]
    pub fn entry_mut(&mut self, at: Lane) -> &mut Entry {
        self.buckets[at.bucket()].entries[at.lane()]
            .as_mut()
            .expect("a lane names an entry")
    }

    /// Where a lookup of this hash starts.
    #[inline]
    pub fn bucket_address(&self, hash: KeyHash) -> Address {
        Address::of(self.buckets.as_ptr().wrapping_add(self.home(hash.place())))
    }

    /// Fetches the bucket for a new key, the next in case that is full, and their bounds.
    #[inline]
    pub fn fetch_vacancy(&self, hash: KeyHash) {
        let home = self.fetch_home(hash);
        prefetch(self.buckets.as_ptr().wrapping_add(home + 1));
        prefetch(self.bounds.as_ptr().wrapping_add(home));
    }

    /// The likely entry, or else what inserting the key will touch. It reads the bucket.
    #[inline]
    pub fn entry_address(&self, hash: KeyHash) -> Address {
        match self.find(hash, |_| true) {
            Some(lane) => self.entry(lane).address(),
            None => Address::of(self.bounds.as_ptr().wrapping_add(self.home(hash.place()))),
        }
    }

    fn prefetch_entries(&self, bucket: usize) {
        self.buckets
            .get(bucket)
            .into_iter()
            .flat_map(Bucket::occupants)
            .for_each(|(_, entry)| entry.prefetch());
    }

    /// No entry needs attention until this millisecond has passed.
    pub fn due(&self) -> Millis {
        self.due
    }

    #[inline]
    pub fn index_deadline(&mut self, at: Lane, due: Millis) {
        let bucket = at.bucket();
        if due != Millis::MAX && due < self.bounds[bucket] {
            self.bounds[bucket] = due;
            let block = &mut self.bounds[self.buckets.len() + bucket / BLOCK];
            *block = due.min(*block);
            self.due = due.min(self.due);
        }
    }

    fn block(&self, block: usize) -> std::ops::Range<usize> {
        block * BLOCK..self.buckets.len().min((block + 1) * BLOCK)
    }

    /// The buckets that may hold an entry due before `now`, in order from block `first` round.
    fn due_buckets(&self, now: Millis, first: usize) -> impl Iterator<Item = usize> {
        let (buckets, blocks) = self.bounds.split_at(self.buckets.len());
        let count = if self.due < now { blocks.len() } else { 0 };
        let due_blocks = (0..count)
            .map(move |step| (first + step) % count)
            .filter(move |&block| blocks[block] < now);
        due_blocks
            .flat_map(|block| self.block(block))
            .filter(move |&bucket| buckets[bucket] < now)
    }

    /// The entries that are due before `now`, starting at a block that `start` picks.
    pub fn due_entries(&self, now: Millis, start: usize) -> impl Iterator<Item = (Lane, &Entry)> {
        self.due_buckets(now, start)
            .flat_map(|bucket| self.lanes(bucket))
            .filter(move |(_, entry)| entry.due() < now)
    }

    /// Takes the entries due before `now` in up to `limit` buckets out of the index, and lists them.
    /// The caller removes each, or indexes it again. Returns how many buckets it looked at.
    pub fn unindex_due(&mut self, now: Millis, limit: usize, due: &mut Vec<Lane>) -> usize {
        let buckets: Vec<usize> = self.due_buckets(now, 0).take(limit).collect();
        buckets
            .iter()
            .for_each(|&bucket| prefetch(&self.buckets[bucket]));
        buckets
            .iter()
            .for_each(|&bucket| self.prefetch_entries(bucket));
        for &bucket in &buckets {
            let mut bound = Millis::MAX;
            for (lane, entry) in self.lanes(bucket) {
                match entry.due() {
                    time if time < now => due.push(lane),
                    time => bound = bound.min(time),
                }
            }
            self.bounds[bucket] = bound;
        }
        self.raise_bounds_above(&buckets);
        buckets.len()
    }

    /// Takes an entry that is about to be removed out of the index.
    pub fn unindex(&mut self, at: Lane) {
        let others = self.lanes(at.bucket()).filter(|(lane, _)| *lane != at);
        let bound = others.map(|(_, entry)| entry.due()).min();
        self.bounds[at.bucket()] = bound.unwrap_or(Millis::MAX);
        self.raise_bounds_above(&[at.bucket()]);
    }

    fn raise_bounds_above(&mut self, buckets: &[usize]) {
        let least = |bounds: &[Millis]| bounds.iter().copied().min().unwrap_or(Millis::MAX);
        for same_block in buckets.chunk_by(|a, b| a / BLOCK == b / BLOCK) {
            let block = same_block[0] / BLOCK;
            self.bounds[self.buckets.len() + block] = least(&self.bounds[self.block(block)]);
        }
        self.due = least(&self.bounds[self.buckets.len()..]);
    }

    fn lanes(&self, bucket: usize) -> impl Iterator<Item = (Lane, &Entry)> {
        self.buckets[bucket]
            .occupants()
            .map(move |(lane, entry)| (Lane::new(bucket, lane), entry))
    }

    /// Every entry, starting at a bucket that `start` picks.
    pub fn entries(&self, start: usize) -> impl Iterator<Item = (Lane, &Entry)> {
        let count = self.buckets.len();
        (0..count).flat_map(move |step| self.lanes((start % count + step) % count))
    }

    /// Visits about `count` entries whose place is `from` or later. Returns the first place not
    /// covered, or `None` at the end of the table.
    pub fn scan(
        &self,
        from: u64,
        count: usize,
        hasher: &KeyHasher,
        mut visit: impl FnMut(Lane, &Entry),
    ) -> Option<u64> {
        let total = self.buckets.len();
        let first = self.home(from);
        let end =
            total.min(first.saturating_add((count * total).div_ceil(self.len.max(1) as usize)));
        for step in 0..total {
            let bucket = (first + step) % total;
            self.prefetch_entries(bucket + 1);
            for (lane, entry) in self.lanes(bucket) {
                let place = hasher.hash(entry.key()).place();
                if place >= from && self.home(place) < end {
                    visit(lane, entry);
                }
            }
            if first + step + 1 >= end && self.buckets[bucket].overflow() == 0 {
                break;
            }
        }
        let prefix = from & !(u64::MAX >> self.depth);
        let fraction = ((end as u128) << 32).div_ceil(total as u128);
        u64::try_from(u128::from(prefix) + (fraction << 32 >> self.depth)).ok()
    }
}
