//! After an outage, the copies from before it are fetched again in the background.

use holdover_keyspace::{DATABASES, Stripes};

use crate::sidecar::handling::Fetch;
use crate::sidecar::link::Phase;
use crate::sidecar::state::Turn;

/// Each tick looks at this many entries, so it fetches at most 12,500 keys a second.
const ENTRIES_PER_TICK: usize = 250;

/// The database and cursor of the walk, while there is one.
#[derive(Default)]
pub(in crate::sidecar) struct Recheck(Option<(usize, u64)>);

impl Recheck {
    pub fn start_over(&mut self) {
        self.0 = Some((0, 0));
    }
}

impl Turn<'_> {
    pub(in crate::sidecar) fn recheck_copies(&mut self) {
        let Some((db, cursor)) = self.state.recheck.0 else {
            return;
        };
        let is_busy = |connection: &crate::sidecar::link::Connection| {
            connection.expected.len() > 4 * ENTRIES_PER_TICK
        };
        if !self.state.connections.find(is_busy).is_empty() {
            return;
        }
        let mut doubtful = Vec::new();
        let view = self.engine.keyspace.lock(Stripes::ALL, db);
        let next = view.scan_holdings(cursor, ENTRIES_PER_TICK, |key, holding| {
            let index = self.sidecar.gates.shard_of(key);
            let shard = &self.state.shards[index];
            let is_current = holding.mark == shard.epoch.trusted()
                || (holding.mark == shard.epoch.unchecked() && holding.note.is_some());
            if shard.phase == Phase::Normal && holding.mark != holdover_keyspace::OWN && !is_current
            {
                doubtful.push((index, key.to_vec(), holding.mark, holding.note.is_some()));
            }
        });
        let next_db = (db + 1..DATABASES).find(|db| view.databases_in_use() & 1 << db != 0);
        drop(view);
        self.state.recheck.0 = if next == 0 {
            next_db.map(|db| (db, 0))
        } else {
            Some((db, next))
        };
        for (index, key, mark, is_placeholder) in doubtful {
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
