//! One word that tells a command whether anything but the keyspace needs to hear of it.

use std::{
    ops::BitOr,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

/// A set of reasons to leave the fast path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Attention(u32);

impl Attention {
    pub const WATCHES: Self = Self(1);
    pub const TRACKING: Self = Self(1 << 1);
    pub const WAITERS: Self = Self(1 << 2);
    /// Keyspace notifications are on, and someone subscribes to something.
    pub const NOTIFICATIONS: Self = Self(1 << 3);
    pub const MONITORS: Self = Self(1 << 4);
    pub const PAUSE: Self = Self(1 << 5);
    /// A waiter has been woken and has not yet had its turn.
    pub const TURNS: Self = Self(1 << 6);
    /// Effects go to the data journal.
    pub const JOURNAL: Self = Self(1 << 7);
    /// Effects go to replicas.
    pub const REPLICAS: Self = Self(1 << 8);
    /// This node is a replica.
    pub const READ_ONLY: Self = Self(1 << 9);
    pub const MEMORY_LIMIT: Self = Self(1 << 10);

    /// Whether nobody needs to hear of a change to a key.
    #[inline]
    pub fn is_unheard(self) -> bool {
        self.0 & !Self::MEMORY_LIMIT.0 == 0
    }

    #[inline]
    pub fn has_any(self, reasons: Self) -> bool {
        self.0 & reasons.0 != 0
    }
}

impl BitOr for Attention {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// The engine's present [`Attention`], on a cache line that is rarely written.
///
/// Whoever must hear of a key's changes sets its reason while holding that key's stripe, and
/// commands read the word after locking. The stripe orders the two, so relaxed access is enough.
#[derive(Default)]
#[repr(align(64))]
pub(crate) struct AttentionCell(AtomicU32);

impl AttentionCell {
    #[inline]
    pub fn get(&self) -> Attention {
        Attention(self.0.load(Relaxed))
    }

    /// Calls for one reason must not race: make them under the lock of the state that it reflects.
    pub fn set(&self, reason: Attention, on: bool) {
        match (self.get().has_any(reason), on) {
            (false, true) => self.0.fetch_or(reason.0, Relaxed),
            (true, false) => self.0.fetch_and(!reason.0, Relaxed),
            _ => return,
        };
    }
}
