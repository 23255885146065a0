//! How a key's hash is spent.
//!
//! ```text
//! 63 ........ 22 | 17 .. 14 | 13 ... 8 | 7 .. 0
//!     place      |   spare  |  stripe  |  tag
//! ```

use std::hash::{BuildHasher, Hasher};

use foldhash::quality::SeedableRandomState;

pub(crate) const STRIPES: usize = 64;
pub(crate) const PLACE_BITS: u32 = 42;
const STRIPE_SHIFT: u32 = 8;
const SPARE_SHIFT: u32 = 14;
const SPARE: u64 = 0xf << SPARE_SHIFT;

/// A key's hash in one keyspace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct KeyHash(u64);

impl KeyHash {
    /// The hash as a number, for tables that are keyed by it.
    #[inline]
    pub fn bits(self) -> u64 {
        self.0
    }

    #[inline]
    pub(crate) fn stripe(self) -> usize {
        (self.0 >> STRIPE_SHIFT) as usize % STRIPES
    }

    /// Never zero, which marks a free lane.
    #[inline]
    pub(crate) fn tag(self) -> u8 {
        (self.0 as u8).max(1)
    }

    /// A fraction of 2^64 that orders the keys of a table, whatever its size.
    #[inline]
    pub(crate) fn place(self) -> u64 {
        self.0 & !(u64::MAX >> PLACE_BITS)
    }

    /// Eight bytes that find the key again, for eviction queues.
    pub(crate) fn to_ticket(self, db: usize) -> u64 {
        self.0 | (db as u64) << SPARE_SHIFT
    }

    pub(crate) fn from_ticket(ticket: u64) -> (Self, usize) {
        (
            Self(ticket & !SPARE),
            ((ticket & SPARE) >> SPARE_SHIFT) as usize,
        )
    }
}

/// Seeded at random, so that nobody can prepare keys that collide.
#[derive(Clone)]
pub(crate) struct KeyHasher {
    state: SeedableRandomState,
    mask: u64,
}

impl KeyHasher {
    /// `stripes` is a power of two. A run that is to repeat gets the same order of keys each time.
    pub fn new(stripes: usize, is_repeatable: bool) -> Self {
        Self {
            state: if is_repeatable {
                SeedableRandomState::fixed()
            } else {
                SeedableRandomState::random()
            },
            mask: !(SPARE | ((STRIPES - stripes) as u64) << STRIPE_SHIFT),
        }
    }

    #[inline(always)]
    pub fn hash(&self, key: &[u8]) -> KeyHash {
        let mut hasher = self.state.build_hasher();
        // The hasher takes up to 16 bytes inline, and more through a call.
        match key.split_first_chunk::<16>() {
            Some((start, rest)) if (1..=16).contains(&rest.len()) => {
                hasher.write(start);
                hasher.write(rest);
            }
            _ => hasher.write(key),
        }
        KeyHash(hasher.finish() & self.mask)
    }
}

/// A set of stripes to lock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stripes(pub(crate) u64);

impl Stripes {
    /// No stripe.
    pub const NONE: Self = Self(0);
    /// The whole keyspace.
    pub const ALL: Self = Self(u64::MAX);

    /// These stripes and the key's.
    #[inline]
    #[must_use]
    pub fn with(self, key: KeyHash) -> Self {
        Self(self.0 | 1 << key.stripe())
    }

    /// The stripes of both sets.
    #[inline]
    #[must_use]
    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Whether the sets share a stripe.
    #[inline]
    pub fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// The stripes' numbers, in the order in which they are locked.
    #[inline]
    pub(crate) fn numbers(self) -> impl Iterator<Item = usize> {
        let rest = |bits: &u64| Some(bits & (bits - 1)).filter(|&bits| bits != 0);
        std::iter::successors(Some(self.0).filter(|&bits| bits != 0), rest)
            .map(|bits| bits.trailing_zeros() as usize)
    }
}
