//! The little that a read of a held key must know of the link, readable without its lock.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU8, AtomicU64};

use holdover_keyspace::Millis;

use super::copies::Epoch;
use super::link::{MAX_SHARDS, SLOTS, slot_of};

#[derive(Default)]
struct Gate {
    /// The mark of copies that may be served, or 0 when none may.
    mark: AtomicU8,
    /// The upstream has sent every invalidation from before this ticket was taken.
    fresh_through: AtomicU64,
    /// An [`Outage`], with the time above the mark, or 0 when the upstream is not down.
    outage: AtomicI64,
}

/// The last epoch of a shard that is down, and until when its copies are served.
#[derive(Clone, Copy)]
pub(super) struct Outage {
    pub epoch: Epoch,
    pub serves_until: Millis,
}

pub(super) struct Gates {
    has_started: AtomicBool,
    is_cluster: AtomicBool,
    next_ticket: AtomicU64,
    shards: Box<[Gate]>,
    owners: Box<[AtomicU8]>,
}

impl Default for Gates {
    fn default() -> Self {
        Self {
            has_started: AtomicBool::new(false),
            is_cluster: AtomicBool::new(false),
            next_ticket: AtomicU64::new(1),
            shards: std::iter::repeat_with(Gate::default)
                .take(MAX_SHARDS)
                .collect(),
            owners: std::iter::repeat_with(AtomicU8::default)
                .take(SLOTS)
                .collect(),
        }
    }
}

impl Gates {
    /// Whether the first attempt to reach the upstream has ended, one way or the other.
    #[inline]
    pub fn has_started(&self) -> bool {
        self.has_started.load(Acquire)
    }

    pub fn set_started(&self) {
        self.has_started.store(true, Release);
    }

    #[inline]
    pub fn is_cluster(&self) -> bool {
        self.is_cluster.load(Acquire)
    }

    pub fn set_cluster(&self) {
        self.is_cluster.store(true, Release);
    }

    #[inline]
    pub fn shard_of(&self, key: &[u8]) -> usize {
        if self.is_cluster() {
            self.owner(slot_of(key))
        } else {
            0
        }
    }

    #[inline]
    pub fn owner(&self, slot: u16) -> usize {
        self.owners[usize::from(slot)].load(Relaxed).into()
    }

    pub fn set_owner(&self, slot: u16, shard: usize) {
        self.owners[usize::from(slot)].store(shard as u8, Relaxed);
    }

    #[inline]
    pub fn trusted_mark(&self, shard: usize) -> Option<u8> {
        Some(self.shards[shard].mark.load(Acquire)).filter(|&mark| mark != 0)
    }

    pub fn set_trusted_mark(&self, shard: usize, mark: Option<u8>) {
        self.shards[shard].mark.store(mark.unwrap_or(0), Release);
    }

    #[inline]
    pub fn outage(&self, shard: usize) -> Option<Outage> {
        let bits = self.shards[shard].outage.load(Acquire);
        (bits != 0).then(|| Outage {
            epoch: Epoch::of_mark(bits as u8),
            serves_until: bits >> 8,
        })
    }

    pub fn set_outage(&self, shard: usize, outage: Option<Outage>) {
        let bits = outage.map_or(0, |outage| {
            outage.serves_until.min(Millis::MAX >> 8) << 8 | i64::from(outage.epoch.trusted())
        });
        self.shards[shard].outage.store(bits, Release);
    }

    /// A ticket that only a barrier sent from now on can honour.
    #[inline]
    pub fn ticket(&self) -> u64 {
        self.next_ticket.load(SeqCst)
    }

    /// The last ticket that a barrier sent after this call will honour.
    pub fn begin_barrier(&self) -> u64 {
        self.next_ticket.fetch_add(1, SeqCst)
    }

    pub fn end_barrier(&self, shard: usize, ticket: u64) {
        self.shards[shard].fresh_through.fetch_max(ticket, Release);
    }

    #[inline]
    pub fn honours(&self, shard: usize, ticket: u64) -> bool {
        self.shards[shard].fresh_through.load(Acquire) >= ticket
    }
}
