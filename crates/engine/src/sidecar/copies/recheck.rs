//! After an outage, the copies from before it are fetched again in the background.

use super::Walk;
use crate::sidecar::handling::Fetch;
use crate::sidecar::link::Phase;
use crate::sidecar::state::Turn;

/// Each tick looks at this many entries, so it fetches at most 12,500 keys a second.
const ENTRIES_PER_TICK: usize = 250;

/// The walk, while there is one.
#[derive(Default)]
pub(in crate::sidecar) struct Recheck(Option<Walk>);

impl Recheck {
    pub fn start_over(&mut self) {
        self.0 = Some(Walk::default());
    }
}

impl Turn<'_> {
    pub(in crate::sidecar) fn recheck_copies(&mut self) {
        let Some(walk) = self.state.recheck.0 else {
            return;
        };
        let is_busy = |connection: &crate::sidecar::link::Connection| {
            connection.expected.len() > 4 * ENTRIES_PER_TICK
        };
        if !self.state.connections.find(is_busy).is_empty() {
            return;
        }
        let mut doubtful = Vec::new();
        self.state.recheck.0 = walk.step(
            &self.engine.keyspace,
            ENTRIES_PER_TICK,
            |db, key, holding| {
                let index = self.sidecar.gates.shard_of(key);
                let shard = &self.state.shards[index];
                let is_current = holding.mark == shard.epoch.trusted()
                    || (holding.mark == shard.epoch.unchecked() && holding.note.is_some());
                if shard.phase == Phase::Normal && !is_current {
                    doubtful.push((
                        index,
                        db,
                        key.to_vec(),
                        holding.mark,
                        holding.note.is_some(),
                    ));
                }
            },
        );
        for (index, db, key, mark, is_placeholder) in doubtful {
            let shard = &self.state.shards[index];
            if is_placeholder || !shard.rights.may_track || !shard.rights.may_select(db) {
                self.lock_key(db, &key).forget(&key);
            } else if !(self.sidecar.policies.is_mirrored(&key) && shard.mirror.is_running()) {
                self.fetch(index, db, &key, Fetch::Any);
            } else if mark != shard.epoch.unchecked() {
                self.want_mirrored(index, &key);
            }
        }
    }
}
