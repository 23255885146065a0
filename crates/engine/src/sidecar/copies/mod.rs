//! Holding copies of upstream keys, and letting go of them in time.
//!
//! A copy carries the mark of the connection that it was read over. Only the present connection's
//! trusted mark is served in normal mode, since only that connection hears of changes to it.

mod apply;
mod cooling;
mod epochs;
mod fill;
mod hints;
mod install;
mod mirror;
mod recheck;
mod touches;
mod walk;
mod wanted;

use holdover_keyspace::{DATABASES, Holding, OWN, Stripes, View};

pub(super) use self::apply::{Basis, Ttls, Wrap};
pub(super) use self::cooling::Cooling;
pub(super) use self::epochs::{Epoch, Epochs};
pub(super) use self::fill::Fill;
pub(super) use self::hints::Hints;
pub(super) use self::install::is_holdable;
pub(super) use self::mirror::Mirror;
pub(super) use self::recheck::Recheck;
pub(super) use self::touches::Touches;
pub(super) use self::walk::Walk;
use super::job::Step;
use super::state::Turn;

/// Larger values pass through.
pub(super) const MAX_VALUE_BYTES: usize = 1 << 20;
pub(super) const MAX_ELEMENTS: usize = 10_000;
/// That takes a few milliseconds.
const FORGOTTEN_PER_STEP: usize = 20_000;

/// What a placeholder says of its key.
pub(super) mod note {
    /// The upstream does not have it.
    pub const ABSENT: &[u8] = b"";
    /// It is not held, and fallback has told a client that it is missing.
    pub const GUESSED: &[u8] = b"?";
    /// It is being fetched.
    pub const FETCHING: &[u8] = b"~";
    /// It is too large to hold, or of a type that holdover does not have.
    pub const PASSES: &[u8] = b"-";
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Held {
    Yes,
    Soon,
    No,
    Never,
}

/// Whether an entry tells the key's value or absence, and is not just a reminder.
pub(super) fn is_knowledge(holding: &Holding) -> bool {
    holding.note.is_none_or(|text| text == note::ABSENT)
}

/// A key that most often needs no allocation.
pub(super) type ShortKey = smallvec::SmallVec<[u8; 40]>;

type DbKey = (usize, Box<[u8]>);

/// Drops a copy that is out of date.
fn drop_copy(view: &mut View, key: &[u8]) {
    if view
        .holding(key)
        .is_some_and(|holding| holding.mark != OWN && is_knowledge(&holding))
    {
        view.forget(key);
    }
}

impl<'e> Turn<'e> {
    #[inline]
    pub(super) fn lock_key(&self, db: usize, key: &[u8]) -> View<'e> {
        self.engine
            .keyspace
            .lock_key(self.engine.keyspace.hash(key), db)
    }

    #[inline]
    pub(super) fn held(&self, shard: usize, db: usize, key: &[u8]) -> Held {
        match self.lock_key(db, key).holding(key) {
            Some(holding) if holding.mark == self.state.shards[shard].epoch.trusted() => Held::Yes,
            Some(Holding {
                note: Some(note::FETCHING),
                ..
            }) => Held::Soon,
            Some(Holding {
                note: Some(note::PASSES),
                ..
            }) => Held::Never,
            _ => Held::No,
        }
    }

    /// Takes an invalidation, which names no database.
    pub(super) fn invalidate(&mut self, shard: usize, key: &[u8]) {
        let mut view = self.lock_key(0, key);
        let in_use = view.databases_in_use();
        let is_mirrored =
            self.sidecar.policies.is_mirrored(key) && self.state.shards[shard].mirror.is_running();
        for db in (0..DATABASES).filter(|db| in_use & 1 << db != 0) {
            view.select(db);
            // A mirror keeps the old value for the moment that it takes to fetch the new.
            if is_mirrored
                && view
                    .holding(key)
                    .is_some_and(|holding| holding.mark != OWN && holding.note.is_none())
            {
                view.set_mark(key, self.state.shards[shard].epoch.unchecked());
            } else {
                drop_copy(&mut view, key);
            }
        }
        drop(view);
        if is_mirrored {
            self.refetch_mirrored(shard, key);
        }
    }

    /// Drops the copies of the keys that these steps may have changed.
    #[inline]
    pub(super) fn forget_written(&mut self, steps: &[Step]) {
        for step in steps.iter().filter(|step| step.writes()) {
            match step.name() {
                // The upstream sends no invalidation for it.
                "swapdb" => self.take_flush(0),
                // These reach into another database.
                "move" | "copy" => step
                    .keys()
                    .for_each(|key| self.invalidate(self.sidecar.gates.shard_of(key), key)),
                _ => {}
            }
            step.keys().for_each(|key| self.forget_key(step.db, key));
        }
    }

    fn forget_key(&mut self, db: usize, key: &[u8]) {
        if self.sidecar.policies.is_strict(key) {
            return;
        }
        let shard = self.sidecar.gates.shard_of(key);
        drop_copy(&mut self.lock_key(db, key), key);
        self.refetch_mirrored(shard, key);
    }

    /// A database was flushed, and the push does not say which.
    pub(super) fn take_flush(&mut self, shard: usize) {
        let gates = &self.sidecar.gates;
        if gates.is_cluster() || self.state.backlog.writes() > 0 {
            self.forget_copies(|key, _| gates.shard_of(key) == shard);
        } else {
            self.engine.keyspace.lock(Stripes::ALL, 0).flush(None);
        }
        self.engine.tracking.invalidate_all();
        self.state.live_stamps.forget();
        if self.state.shards[shard].phase.is_up() {
            self.start_mirror(shard);
        }
    }

    /// Takes a walk one step on, and drops the copies that `is_unwanted` picks by key and mark.
    fn forget_step(
        &self,
        walk: Walk,
        is_unwanted: impl Fn(&[u8], &Holding) -> bool,
    ) -> Option<Walk> {
        let mut unwanted = Vec::new();
        let rest = walk.step(
            &self.engine.keyspace,
            FORGOTTEN_PER_STEP,
            |db, key, holding| {
                if is_unwanted(key, &holding) {
                    unwanted.push((db, ShortKey::from_slice(key)));
                }
            },
        );
        for (db, key) in unwanted {
            self.lock_key(db, &key).forget(&key);
        }
        rest
    }

    /// As `forget_step`, for all copies. Requests that need the sidecar's state wait meanwhile.
    pub(super) fn forget_copies(&self, is_unwanted: impl Fn(&[u8], &Holding) -> bool) {
        let mut rest = Some(Walk::default());
        while let Some(walk) = rest {
            rest = self.forget_step(walk, &is_unwanted);
        }
    }
}
