//! What earlier fetches suggest about the cheapest way to a copy. A wrong hint costs a round trip.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::sidecar::job::Step;
use crate::sidecar::state::Turn;

const REMEMBERED: usize = 4096;

#[derive(Clone, Copy)]
pub(super) struct Hint(u64);

impl Hint {
    /// This key was taken for new and was not, like a counter that other nodes edit too.
    pub fn is_old(key: &[u8]) -> Self {
        Self(xxh3_64_with_seed(key, 0))
    }

    /// This script's key at `place` holds a short string or nothing, as that of a limiter or lock does.
    pub fn leaves_text(script: &Step, place: usize) -> Self {
        Self(xxh3_64_with_seed(script.args[1], 1 + place as u64))
    }

    fn slot(self) -> usize {
        self.0 as usize % REMEMBERED
    }
}

/// A new hint may push out an old one.
pub(in crate::sidecar) struct Hints(Box<[u64; REMEMBERED]>);

impl Default for Hints {
    fn default() -> Self {
        Self(Box::new([0; REMEMBERED]))
    }
}

impl Hints {
    pub(super) fn hold(&self, hint: Hint) -> bool {
        self.0[hint.slot()] == hint.0
    }

    pub(super) fn set(&mut self, hint: Hint, holds: bool) {
        if holds != self.hold(hint) {
            self.0[hint.slot()] = if holds { hint.0 } else { 0 };
        }
    }
}

impl Turn<'_> {
    /// A key that is edited before it is read is most often new, and the edit then makes its copy.
    /// If it is taken for new, that copy counts as on its way.
    pub(in crate::sidecar) fn expect_new(&self, shard: usize, db: usize, key: &[u8]) -> bool {
        !self.state.hints.hold(Hint::is_old(key))
            && !self.state.cooling.is_resting(db, key, self.now)
            && self.await_copy(&mut self.lock_key(db, key), shard, key)
    }
}
