//! The stripes, and what is shared between them.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU8, AtomicUsize};

use parking_lot::Mutex;

use crate::eviction::Policy;
use crate::garbage::Garbage;
use crate::hash::{KeyHash, KeyHasher, STRIPES, Stripes};
use crate::prefetch::Address;
use crate::segment::Segment;
use crate::stripe::Stripe;
use crate::{Clock, Millis, View};

/// Eviction judges keys against the others in their stripe, so a stripe should not be tiny.
const LEAST_STRIPE_BYTES: usize = 64 << 10;
/// Enough fetches at once to overlap their misses; a processor drops most of a longer burst.
const PREFETCH_GROUP: usize = 8;
const MOST_UNREPORTED_BYTES: usize = 16 << 10;

/// What a lookup does with a key whose deadline has passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiry {
    /// Removes it.
    Remove,
    /// Hides it: a replica waits for its primary's delete.
    Hide,
    /// Shows it: a journal or a primary may yet extend the deadline.
    Suspend,
}

/// Totals since the start, or since `reset_counters`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Counters {
    /// Reads that found their key.
    pub hits: u64,
    /// Reads that did not.
    pub misses: u64,
    /// Keys removed because their deadline passed.
    pub expired: u64,
    /// Hash fields removed because their deadline passed.
    pub expired_fields: u64,
    /// Keys removed to make room.
    pub evicted: u64,
}

#[repr(C, align(128))]
pub(crate) struct Shard {
    pub stripe: Mutex<Stripe>,
    /// The stripe's `due` and `bytes`, readable without its lock.
    pub due: AtomicI64,
    pub bytes: AtomicUsize,
    /// How readily eviction should pick this stripe.
    pub crowding: AtomicUsize,
}

#[repr(align(128))]
#[derive(Default)]
pub(crate) struct OwnLine<T>(pub T);

/// Sixteen databases of keys with deadlines, safe to share between threads.
pub struct Keyspace {
    shards: Box<[Shard]>,
    hasher: KeyHasher,
    clock: Clock,
    expiry: AtomicU8,
    pub(crate) policy: AtomicU8,
    /// What every read asks of the policy.
    pub(crate) counts_frequency: AtomicBool,
    /// `usize::MAX` when there is none.
    pub(crate) limit: AtomicUsize,
    outside_bytes: AtomicUsize,
    pub(crate) reports_created: AtomicBool,
    pub(crate) pins_own_keys: AtomicBool,
    pub(crate) spared: parking_lot::RwLock<Vec<crate::Glob>>,
    reported_bytes: OwnLine<AtomicUsize>,
    pub(crate) garbage: Garbage,
    pub(crate) capture_turn: OwnLine<AtomicUsize>,
}

impl Keyspace {
    /// An empty keyspace. A small `expected_bytes` gives it fewer stripes.
    pub fn new(clock: Clock, expected_bytes: Option<usize>) -> Self {
        let stripes = 1
            << expected_bytes
                .map_or(STRIPES, |bytes| bytes / LEAST_STRIPE_BYTES)
                .clamp(1, STRIPES)
                .ilog2();
        let shard = || Shard {
            stripe: Mutex::default(),
            due: AtomicI64::new(Millis::MAX),
            bytes: AtomicUsize::new(0),
            crowding: AtomicUsize::new(0),
        };
        Self {
            shards: std::iter::repeat_with(shard).take(stripes).collect(),
            hasher: KeyHasher::new(stripes, clock.is_manual()),
            clock,
            expiry: AtomicU8::new(Expiry::Remove as u8),
            policy: AtomicU8::new(Policy::NoEviction as u8),
            counts_frequency: AtomicBool::new(false),
            limit: AtomicUsize::new(usize::MAX),
            outside_bytes: AtomicUsize::new(0),
            reports_created: AtomicBool::new(false),
            pins_own_keys: AtomicBool::new(false),
            spared: Default::default(),
            reported_bytes: OwnLine::default(),
            garbage: Garbage::default(),
            capture_turn: OwnLine::default(),
        }
    }

    /// The clock that deadlines are judged by.
    #[inline]
    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// A key's hash, which is the same in every database.
    #[inline(always)]
    pub fn hash(&self, key: &[u8]) -> KeyHash {
        self.hasher.hash(key)
    }

    #[inline]
    pub(crate) fn hasher(&self) -> &KeyHasher {
        &self.hasher
    }

    #[inline]
    pub(crate) fn shards(&self) -> &[Shard] {
        &self.shards
    }

    #[inline]
    pub(crate) fn existing(&self, stripes: Stripes) -> Stripes {
        Stripes(stripes.0 & u64::MAX >> (STRIPES - self.shards.len()))
    }

    /// Locks stripes, in order, and shows database `db`.
    #[inline]
    pub fn lock(&self, stripes: Stripes, db: usize) -> View<'_> {
        let stripes = self.existing(stripes);
        let count = stripes.0.count_ones() as usize;
        if count == 1 {
            return self.lock_stripe(stripes.0.trailing_zeros() as usize, db);
        }
        let mut numbers = stripes.numbers();
        // Mapping a range gives the vector its length at once, with no check for each guard.
        let guards = (0..count).map(|_| {
            self.shards[numbers.next().unwrap_or_default()]
                .stripe
                .lock()
        });
        View::new(self, stripes, guards.collect::<Vec<_>>().into(), db)
    }

    /// Locks one key's stripe.
    #[inline(always)]
    pub fn lock_key(&self, key: KeyHash, db: usize) -> View<'_> {
        self.lock_stripe(key.stripe(), db)
    }

    #[inline(always)]
    pub(crate) fn lock_stripe(&self, number: usize, db: usize) -> View<'_> {
        let guard = self.shards[number].stripe.lock();
        View::new(
            self,
            Stripes(1 << number),
            smallvec::SmallVec::from_buf([guard]),
            db,
        )
    }

    /// Starts fetching these keys' buckets and entries, so that their cache misses overlap.
    pub fn prefetch(&self, db: usize, keys: &[KeyHash]) {
        (0..keys.len()).for_each(|next| self.prefetch_ahead(db, keys, next));
    }

    /// As `prefetch`, but spread over the work. Call it before using each of `keys` in turn, with
    /// the index of that key.
    #[inline]
    pub fn prefetch_ahead(&self, db: usize, keys: &[KeyHash], next: usize) {
        if next.is_multiple_of(PREFETCH_GROUP) {
            self.prefetch_group(db, &keys[next..], next == 0);
        }
    }

    /// Fetches the entries of the first group of keys, and the buckets of the second.
    fn prefetch_group(&self, db: usize, keys: &[KeyHash], is_first: bool) {
        let (group, rest) = keys.split_at(keys.len().min(PREFETCH_GROUP));
        if is_first {
            self.fetch_group(db, group, Segment::bucket_address, Address::fetch_bucket);
        }
        self.fetch_group(db, rest, Segment::bucket_address, Address::fetch_bucket);
        self.fetch_group(db, group, Segment::entry_address, Address::fetch_entry);
    }

    /// Locking between two prefetches would keep their page walks from overlapping, so a group's
    /// addresses are gathered first. A key whose stripe is busy is passed over.
    #[inline(always)]
    fn fetch_group(
        &self,
        db: usize,
        keys: &[KeyHash],
        locate: impl Fn(&Segment, KeyHash) -> Address,
        fetch: impl Fn(Address),
    ) {
        let mut addresses = [Address::of(self); PREFETCH_GROUP];
        for (&key, address) in keys.iter().zip(&mut addresses) {
            if let Some(stripe) = self.shards[key.stripe()].stripe.try_lock()
                && let Some(segment) = stripe.table(db).segment(key)
            {
                *address = locate(segment, key);
            }
        }
        addresses.into_iter().take(keys.len()).for_each(fetch);
    }

    /// Tells the keyspace of a locked stripe's new size and deadline.
    pub(crate) fn publish(&self, number: usize, stripe: &mut Stripe) {
        let shard = &self.shards[number];
        stripe.has_news = false;
        let bytes = stripe.bytes + stripe.queues.as_ref().map_or(0, |queues| queues.bytes());
        shard.due.store(stripe.due, Relaxed);
        shard.bytes.store(bytes, Relaxed);
        shard.crowding.store(
            stripe
                .queues
                .as_ref()
                .map_or(bytes, |queues| queues.newcomers()),
            Relaxed,
        );
        // Threads would fight over a total that followed every write.
        if bytes.abs_diff(stripe.reported_bytes)
            > (self.limit.load(Relaxed) >> 14).min(MOST_UNREPORTED_BYTES)
        {
            self.reported_bytes
                .0
                .fetch_add(bytes.wrapping_sub(stripe.reported_bytes), Relaxed);
            stripe.reported_bytes = bytes;
        }
    }

    /// The memory that keys, values, tables and indexes take.
    pub fn used_bytes(&self) -> usize {
        self.shards
            .iter()
            .map(|shard| shard.bytes.load(Relaxed))
            .sum()
    }

    /// Memory elsewhere in the process that counts against the limit too.
    pub fn set_outside_bytes(&self, bytes: usize) {
        self.outside_bytes.store(bytes, Relaxed);
    }

    /// Whether memory is past the limit, to within half a percent.
    #[inline]
    pub fn is_over_limit(&self) -> bool {
        let limit = self.limit.load(Relaxed);
        limit != usize::MAX
            && self
                .reported_bytes
                .0
                .load(Relaxed)
                .saturating_add(self.outside_bytes.load(Relaxed))
                > limit
    }

    /// How views made from now on treat expired keys.
    pub fn set_expiry(&self, expiry: Expiry) {
        self.expiry.store(expiry as u8, Relaxed);
    }

    /// How new views treat expired keys.
    #[inline]
    pub fn expiry(&self) -> Expiry {
        match self.expiry.load(Relaxed) {
            0 => Expiry::Remove,
            1 => Expiry::Hide,
            _ => Expiry::Suspend,
        }
    }

    /// Whether views give a notice for each new key.
    pub fn report_created(&self, reports: bool) {
        self.reports_created.store(reports, Relaxed);
    }

    /// The totals of all stripes. It takes each lock in turn.
    pub fn counters(&self) -> Counters {
        self.shards
            .iter()
            .map(|shard| shard.stripe.lock().counters)
            .fold(Counters::default(), |sum, part| Counters {
                hits: sum.hits + part.hits,
                misses: sum.misses + part.misses,
                expired: sum.expired + part.expired,
                expired_fields: sum.expired_fields + part.expired_fields,
                evicted: sum.evicted + part.evicted,
            })
    }

    /// Sets the totals to zero.
    pub fn reset_counters(&self) {
        self.shards
            .iter()
            .for_each(|shard| shard.stripe.lock().counters = Counters::default());
    }
}
