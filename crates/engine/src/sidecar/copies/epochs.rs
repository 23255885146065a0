//! An epoch is the life of one link. A copy's mark names the epoch in which it was read.

use holdover_keyspace::Millis;

use super::Walk;
use crate::sidecar::state::{State, Turn};

const EPOCHS: usize = 128;
/// With fewer than this free, the past epochs' copies are dropped, so that those can be used again.
const SPARE_EPOCHS: usize = 32;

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
pub(in crate::sidecar) struct Epochs {
    lives: [Option<Life>; EPOCHS],
    /// Those whose copies are being dropped, one bit each, and how far that has come.
    retiring: Option<(u128, Walk)>,
}

impl Default for Epochs {
    fn default() -> Self {
        Self {
            lives: [None; EPOCHS],
            retiring: None,
        }
    }
}

impl Epochs {
    /// `None` when every epoch is taken.
    pub fn begin(&mut self, identity: u64, ended_at: Option<Millis>) -> Option<Epoch> {
        let free = (1..EPOCHS).find(|&number| self.lives[number].is_none())?;
        self.lives[free] = Some(Life { identity, ended_at });
        Some(Epoch(free as u8))
    }

    fn taken(&self) -> impl Iterator<Item = usize> {
        (1..EPOCHS).filter(|&number| self.lives[number].is_some())
    }

    pub fn end(&mut self, epoch: Epoch, now: Millis) {
        self.lives[usize::from(epoch.0)]
            .iter_mut()
            .for_each(|life| life.ended_at = Some(now));
    }

    pub fn identity(&self, epoch: Epoch) -> u64 {
        self.lives[usize::from(epoch.0)].map_or(0, |life| life.identity)
    }

    /// For how long nobody has told this node of changes to the epoch's copies.
    pub fn staleness(&self, epoch: Epoch, now: Millis) -> Millis {
        self.lives[usize::from(epoch.0)]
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
        loop {
            self.begin_retiring();
            if let Some(epoch) = self.state.epochs.begin(identity, ended_at) {
                return epoch;
            }
            // Links were lost faster than the ticks could free their epochs.
            self.retire_epochs();
        }
    }

    fn begin_retiring(&mut self) {
        let State { epochs, shards, .. } = self.state;
        if epochs.retiring.is_none() && epochs.taken().count() + SPARE_EPOCHS >= EPOCHS {
            let is_past = |&number: &usize| {
                shards
                    .iter()
                    .all(|shard| usize::from(shard.epoch.0) != number)
            };
            let past = epochs.taken().filter(is_past);
            epochs.retiring = Some((past.map(|number| 1 << number).sum(), Walk::default()));
        }
    }

    /// Drops some of the retiring epochs' copies, and frees those epochs once none is left.
    pub(in crate::sidecar) fn retire_epochs(&mut self) {
        let Some((retiring, walk)) = self.state.epochs.retiring else {
            return;
        };
        let is_retiring = |number: usize| retiring & 1 << number != 0;
        let rest = self.forget_step(walk, |_, holding| {
            is_retiring(Epoch::of_mark(holding.mark).0.into())
        });
        self.state.epochs.retiring = rest.map(|walk| (retiring, walk));
        for number in (1..EPOCHS).filter(|&number| rest.is_none() && is_retiring(number)) {
            self.state.epochs.lives[number] = None;
        }
    }
}
