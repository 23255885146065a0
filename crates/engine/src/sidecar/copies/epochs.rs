//! An epoch is the life of one link. A copy's mark names the epoch in which it was read.

use holdover_keyspace::Millis;

use crate::sidecar::link::Phase;
use crate::sidecar::state::Turn;

const EPOCHS: usize = 128;

/// From 1 to 127, so that no mark is the keyspace's `OWN`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::sidecar) struct Epoch(u8);

impl Epoch {
    pub fn of_mark(mark: u8) -> Self {
        Self(mark / 2)
    }

    /// The mark of copies that the link tracks.
    #[inline]
    pub fn trusted(self) -> u8 {
        2 * self.0 + 1
    }

    /// The mark of copies that only fallback may serve.
    pub fn unchecked(self) -> u8 {
        2 * self.0
    }
}

#[derive(Clone, Copy)]
struct Life {
    /// Who the upstream was; 0 if it has never been reached.
    identity: u64,
    ended_at: Option<Millis>,
}

/// The epochs whose marks may be on some entry.
pub(in crate::sidecar) struct Epochs([Option<Life>; EPOCHS]);

impl Default for Epochs {
    fn default() -> Self {
        Self([None; EPOCHS])
    }
}

impl Epochs {
    /// `None` when every epoch is taken.
    pub fn begin(&mut self, identity: u64, ended_at: Option<Millis>) -> Option<Epoch> {
        let free = (1..EPOCHS).find(|&number| self.0[number].is_none())?;
        self.0[free] = Some(Life { identity, ended_at });
        Some(Epoch(free as u8))
    }

    pub fn end(&mut self, epoch: Epoch, now: Millis) {
        self.0[usize::from(epoch.0)]
            .iter_mut()
            .for_each(|life| life.ended_at = Some(now));
    }

    pub fn identity(&self, epoch: Epoch) -> u64 {
        self.0[usize::from(epoch.0)].map_or(0, |life| life.identity)
    }

    /// For how long nobody has told this node of changes to the epoch's copies.
    pub fn staleness(&self, epoch: Epoch, now: Millis) -> Millis {
        self.0[usize::from(epoch.0)]
            .and_then(|life| life.ended_at)
            .map_or(0, |ended_at| now - ended_at)
    }
}

impl Turn<'_> {
    pub(in crate::sidecar) fn new_epoch(
        &mut self,
        identity: u64,
        ended_at: Option<Millis>,
    ) -> Epoch {
        if let Some(epoch) = self.state.epochs.begin(identity, ended_at) {
            return epoch;
        }
        let present: Vec<_> = self.state.shards.iter().map(|shard| shard.epoch).collect();
        self.forget_copies(|_, holding| !present.contains(&Epoch::of_mark(holding.mark)));
        for number in (1..EPOCHS).filter(|&number| !present.contains(&Epoch(number as u8))) {
            self.state.epochs.0[number] = None;
        }
        self.state
            .epochs
            .begin(identity, ended_at)
            .expect("there are more epochs than shards")
    }

    /// Starts the epoch of a shard's new link.
    pub(in crate::sidecar) fn begin_epoch(&mut self, shard: usize, identity: u64) {
        if self.state.shards[shard].phase != Phase::Rejected {
            self.journal_refills(shard, identity);
        }
        self.state.shards[shard].epoch = self.new_epoch(identity, None);
    }
}
