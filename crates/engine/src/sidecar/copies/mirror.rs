//! Holding every key that matches a `mirror` glob: loaded by `SCAN`, kept current by broadcast
//! tracking, on a connection of its own.

use std::collections::VecDeque;

use foldhash::HashSet;
use holdover_keyspace::{DATABASES, Millis};
use holdover_resp::Frame;

use super::{DbKey, Epoch, Fill, Walk};
use crate::sidecar::link::{ConnectionId, Expect, Role};
use crate::sidecar::state::Turn;

/// One `SCAN` a tick, so the load looks at 50,000 keys a second at most.
const SCAN_COUNT: &[u8] = b"1000";
/// How many of this node's own entries one step of the sweep looks at.
const SWEEP_COUNT: usize = 4_000;
const FETCH_BATCH: usize = 64;
/// Further behind than this, the mirror starts again.
const MOST_WANTED: usize = 1 << 20;
const RESTART_DELAY: Millis = 1_000;

#[derive(Default)]
pub(in crate::sidecar) struct Mirror {
    connection: Option<ConnectionId>,
    restart_at: Option<Millis>,
    /// The databases that have keys or clients, one bit each. Changes are looked for only in these.
    databases: u16,
    /// Those whose scan is still to finish.
    unscanned: u16,
    /// The database being scanned, and the cursor.
    scan: Option<(usize, Vec<u8>)>,
    /// After the scans, the sweep of this node's copies, until it is over.
    sweep: Option<Walk>,
    /// The link's epoch when the load began, and whether there had been another load in it.
    epoch: Option<Epoch>,
    is_reload: bool,
    queue: VecDeque<DbKey>,
    wanted: HashSet<DbKey>,
    /// How many keys at the head of the queue, or in flight, the load still needs.
    unloaded: usize,
    /// The keys being fetched.
    in_flight: HashSet<DbKey>,
    /// Those of them that have changed since, as the shared connection saw it.
    overtaken: HashSet<DbKey>,
    /// Keys that are too large to hold.
    unholdable: HashSet<DbKey>,
    has_loaded: bool,
    does_not_fit: bool,
}

impl Mirror {
    pub fn is_running(&self) -> bool {
        self.connection.is_some()
    }

    fn is_ready(&self) -> bool {
        self.has_loaded && self.unholdable.is_empty()
    }

    /// A database that was empty at the load is scanned when a client first uses it.
    #[inline]
    pub fn note_database(&mut self, db: usize) {
        if self.databases & 1 << db == 0 {
            self.databases |= 1 << db;
            self.unscanned |= 1 << db;
        }
    }

    /// If the shard is down too, the mirror is as good as any copy. If not, it is missing changes.
    pub fn lose_connection(&mut self, shard_is_up: bool, now: Millis) {
        self.connection = None;
        self.restart_at = Some(now + RESTART_DELAY);
        self.has_loaded &= !shard_is_up;
    }

    fn want(&mut self, key: DbKey) {
        if self.wanted.insert(key.clone()) {
            self.queue.push_back(key);
        }
    }
}

impl Turn<'_> {
    pub(in crate::sidecar) fn is_mirror_ready(&self) -> bool {
        self.sidecar.policies.has_mirror()
            && (0..self.state.shards.len()).all(|index| {
                self.state.shards[index].slots == 0
                    || self.mirror_of(index).is_some_and(Mirror::is_ready)
            })
    }

    pub(in crate::sidecar) fn is_mirror_ready_in(&self, db: usize) -> bool {
        let has_scanned = |mirror: &Mirror| mirror.databases & !mirror.unscanned & 1 << db != 0;
        self.is_mirror_ready()
            && self
                .state
                .shards
                .iter()
                .all(|shard| shard.slots == 0 || has_scanned(&shard.mirror))
    }

    /// A shard's mirror, unless it has not loaded or is past `max-stale`.
    fn mirror_of(&self, index: usize) -> Option<&Mirror> {
        let shard = &self.state.shards[index];
        Some(&shard.mirror).filter(|mirror| mirror.has_loaded && !self.is_too_stale(shard.epoch))
    }

    /// Whether a key that is not held is thereby known to be absent.
    pub(in crate::sidecar) fn mirror_covers(&self, db: usize, key: &[u8]) -> bool {
        self.sidecar.policies.is_mirrored(key)
            && self
                .mirror_of(self.sidecar.gates.shard_of(key))
                .is_some_and(|mirror| {
                    let key = (db, key.into());
                    let is_missed = [&mirror.wanted, &mirror.in_flight, &mirror.unholdable]
                        .iter()
                        .any(|keys| keys.contains(&key));
                    mirror.databases & !mirror.unscanned & 1 << db != 0 && !is_missed
                })
    }

    /// Loads a shard's mirror from the start.
    pub(in crate::sidecar) fn start_mirror(&mut self, index: usize) {
        let policies = &self.sidecar.policies;
        if !policies.has_mirror() || self.state.shards[index].mirror.does_not_fit {
            return;
        }
        if let Some(old) = self.state.shards[index].mirror.connection {
            self.abandon(old);
        }
        let id = self.open_connection(index, Role::Mirror);
        let mut tracking: Vec<&[u8]> = vec![b"CLIENT", b"TRACKING", b"ON", b"BCAST"];
        tracking.extend(
            policies
                .mirror_prefixes()
                .into_iter()
                .filter(|prefix| !prefix.is_empty())
                .flat_map(|prefix| [b"PREFIX", prefix]),
        );
        self.state
            .connections
            .writer(id, self.now)
            .send(&tracking, Expect::Setup);
        let shard = &mut self.state.shards[index];
        let databases = shard.mirror.databases | 1 << self.engine.settings().upstream_database;
        shard.mirror = Mirror {
            connection: Some(id),
            databases,
            unscanned: shard.rights.databases,
            sweep: Some(Walk::default()),
            epoch: Some(shard.epoch),
            is_reload: shard.mirror.epoch == Some(shard.epoch),
            ..Mirror::default()
        };
        self.advance_mirror(index, true);
    }

    /// Queues a key that may have changed, in every database.
    pub(in crate::sidecar) fn want_mirrored(&mut self, index: usize, key: &[u8]) {
        let shard = &mut self.state.shards[index];
        if self.sidecar.policies.is_mirrored(key) && !key.starts_with(self.state.prefix.as_bytes())
        {
            let databases = shard.mirror.databases & shard.rights.databases;
            (0..DATABASES)
                .filter(|db| databases & 1 << db != 0)
                .for_each(|db| shard.mirror.want((db, key.into())));
        }
    }

    /// As `want_mirrored`, for a change that a fetch under way may be older than.
    #[inline]
    pub(in crate::sidecar) fn refetch_mirrored(&mut self, index: usize, key: &[u8]) {
        if self.sidecar.policies.is_mirrored(key) {
            let mirror = &mut self.state.shards[index].mirror;
            mirror.overtaken.extend(
                mirror
                    .in_flight
                    .iter()
                    .filter(|(_, fetched)| **fetched == *key)
                    .cloned(),
            );
            self.want_mirrored(index, key);
        }
    }

    /// Sends the next batch, if the last has been answered. Scanning goes on only at a tick.
    pub(in crate::sidecar) fn advance_mirror(&mut self, index: usize, is_tick: bool) {
        let shard = &mut self.state.shards[index];
        let mirror = &mut shard.mirror;
        let Some(id) = mirror.connection else {
            if is_tick && mirror.restart_at.is_some_and(|time| self.now >= time) {
                self.start_mirror(index);
            }
            return;
        };
        if mirror.queue.len() > MOST_WANTED {
            tracing::error!(
                "the mirror cannot keep up with the upstream's writes, and is loading again"
            );
            return self.abandon(id);
        }
        if !mirror.in_flight.is_empty() {
            return;
        }
        mirror.unscanned &= shard.rights.databases;
        if mirror.unscanned == 0 && mirror.unloaded == 0 {
            self.finish_load(index);
        }
        let mirror = &mut self.state.shards[index].mirror;
        let batch: Vec<_> = mirror
            .queue
            .drain(..mirror.queue.len().min(FETCH_BATCH))
            .collect();
        for key in &batch {
            mirror.wanted.remove(key);
            mirror.in_flight.insert(key.clone());
        }
        let connection = self.state.connections.writer(id, self.now);
        if is_tick
            && mirror.unscanned != 0
            && mirror.unloaded == 0
            && !connection
                .expected
                .iter()
                .any(|expect| matches!(expect, Expect::MirrorScan))
        {
            let (db, cursor) = mirror
                .scan
                .get_or_insert((mirror.unscanned.trailing_zeros() as usize, b"0".to_vec()));
            connection.select(*db);
            connection.send(
                &[
                    b"SCAN",
                    cursor,
                    b"MATCH",
                    self.sidecar.policies.mirror_pattern(),
                    b"COUNT",
                    SCAN_COUNT,
                ],
                Expect::MirrorScan,
            );
        }
        batch
            .iter()
            .for_each(|(db, key)| self.fetch_for_mirror(id, *db, key));
    }

    /// No scan finds a key that was deleted during a gap, so the copies that the load may not have
    /// renewed are fetched too, a step at a time. Only then is the mirror complete.
    fn finish_load(&mut self, index: usize) {
        let shard = &mut self.state.shards[index];
        let (mirror, epoch) = (&mut shard.mirror, shard.epoch);
        if let Some(walk) = mirror.sweep {
            mirror.sweep = walk.step(&self.engine.keyspace, SWEEP_COUNT, |db, key, holding| {
                let is_renewed = holding.mark == epoch.unchecked() && !mirror.is_reload;
                if !(is_renewed || holding.note.is_some() || holding.mark == epoch.trusted())
                    && shard.rights.may_select(db)
                    && self.sidecar.policies.is_mirrored(key)
                    && self.sidecar.gates.shard_of(key) == index
                {
                    mirror.want((db, key.into()));
                    mirror.unloaded = mirror.queue.len();
                }
            });
        }
        if mirror.sweep.is_none()
            && mirror.unloaded == 0
            && !std::mem::replace(&mut mirror.has_loaded, true)
        {
            tracing::info!("the mirror has loaded");
        }
    }

    pub(in crate::sidecar) fn take_mirror_scan(&mut self, index: usize, reply: &Frame) {
        let mirror = &mut self.state.shards[index].mirror;
        let (Some((db, _)), [Frame::Bulk(cursor), keys]) = (mirror.scan.take(), reply.items())
        else {
            tracing::error!("the mirror cannot load, since SCAN gave: {reply:?}");
            return mirror
                .connection
                .into_iter()
                .for_each(|id| self.abandon(id));
        };
        let is_wanted = |key: &&[u8]| {
            self.sidecar.policies.is_mirrored(key) && !key.starts_with(self.state.prefix.as_bytes())
        };
        let keys: Vec<_> = keys
            .items()
            .iter()
            .filter_map(Frame::as_bytes)
            .filter(is_wanted)
            .collect();
        // Changes to a database were not looked for until it proved to have keys, so it starts again.
        let is_newly_found =
            mirror.databases & 1 << db == 0 && (*cursor != b"0" || !keys.is_empty());
        if is_newly_found {
            mirror.databases |= 1 << db;
        } else if *cursor == b"0" {
            mirror.unscanned &= !(1 << db);
        } else {
            mirror.scan = Some((db, cursor.to_vec()));
        }
        if !keys.is_empty() && !is_newly_found {
            keys.into_iter()
                .for_each(|key| mirror.want((db, key.into())));
            mirror.unloaded = mirror.queue.len() + mirror.in_flight.len();
        }
        let is_between_databases = mirror.scan.is_none();
        self.advance_mirror(index, is_between_databases);
    }

    /// Books the reply to a fetch, and says whether it may become the copy.
    pub(super) fn accepts_mirrored(
        &mut self,
        index: usize,
        fill: &Fill,
        is_whole: bool,
        is_passing_error: bool,
    ) -> bool {
        let mirror = &mut self.state.shards[index].mirror;
        let key: DbKey = (fill.db, fill.key[..].into());
        mirror.in_flight.remove(&key);
        mirror.unloaded = mirror.unloaded.saturating_sub(1);
        let is_overtaken = mirror.overtaken.remove(&key);
        if is_passing_error {
            if self.sidecar.gates.shard_of(&fill.key) == index {
                mirror.want(key);
            }
        } else if is_whole {
            mirror.unholdable.remove(&key);
        } else if mirror.unholdable.insert(key) && mirror.unholdable.len() == 1 {
            tracing::error!(
                "the mirror is not ready: a mirrored key is over 1 MiB or 10,000 elements, or cannot be read"
            );
        }
        !is_overtaken
    }

    /// Memory is full of keys that may not be evicted, so `key` was not held.
    pub(super) fn note_lack_of_room(&mut self, key: &[u8]) {
        if !self.sidecar.policies.is_mirrored(key) || self.state.shards[0].mirror.does_not_fit {
            return;
        }
        tracing::error!(
            "the mirror does not fit in maxmemory and is given up; raise maxmemory or narrow --mirror, and restart"
        );
        for index in 0..self.state.shards.len() {
            self.state.shards[index]
                .mirror
                .connection
                .into_iter()
                .for_each(|id| self.abandon(id));
            self.state.shards[index].mirror = Mirror {
                does_not_fit: true,
                ..Mirror::default()
            };
        }
        self.engine.keyspace.spare_matching(Vec::new());
        self.forget_copies(|key, _| self.sidecar.policies.is_mirrored(key));
    }
}
