//! All that changes with the upstream, under one lock, and a turn at holding it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use holdover_commands::{Detached, Effects};
use holdover_keyspace::Millis;
use holdover_resp::{Protocol, Reply};

use super::Sidecar;
use super::copies::{Cooling, Epochs, Hints, Recheck};
use super::job::Job;
use super::link::{Connections, Shard};
use super::outage::{Backlog, Lane, LiveStamps, Refills, Replay};
use crate::clients::Client;
use crate::{Engine, Settings};

const WOKEN_PER_ROUND: usize = 256;

#[derive(Default)]
pub(super) struct Counts {
    pub replayed: u64,
    pub refused: u64,
    pub disk_reads: u64,
    pub upstream_reads: u64,
}

pub(super) struct State {
    /// The upstream's URL without credentials.
    pub upstream: String,
    pub prefix: String,
    pub timeout: Millis,
    pub max_stale: Millis,
    /// The first is the server that the URL names. The others are a cluster's primaries.
    pub shards: Vec<Shard>,
    pub connections: Connections,
    /// The input that is being taken, if answers may share it.
    pub long_input: Bytes,
    /// Grows when jobs may have changed queues, so that no later job of a session overtakes them.
    pub route_version: u64,
    /// Jobs that no session holds any more, and that cannot be routed yet.
    pub parked: VecDeque<Job>,
    /// Sessions with a request that waits for a change of mode or for replay.
    pub waiting: BTreeMap<u64, Arc<Client>>,
    /// The id from which the next round of replay wakes them.
    next_waiting: u64,
    /// Sessions to wake once the lock is free.
    pub to_wake: Vec<Arc<Client>>,
    pub epochs: Epochs,
    pub recheck: Recheck,
    pub cooling: Cooling,
    pub hints: Hints,
    pub backlog: Backlog,
    pub replay: Replay,
    pub refills: Refills,
    pub live_stamps: LiveStamps,
    /// The number of each period in which this node has stamped a database.
    pub stamped_periods: BTreeSet<(Millis, Lane)>,
    /// When this node last left normal mode, or started.
    pub cut_at: Millis,
    pub drill_until: Millis,
    pub last_tick: Millis,
    pub refusals_logged_at: Millis,
    pub counts: Counts,
    /// For running commands on copies, of which no client is told.
    pub quiet_host: Detached,
    /// What the last of them replied.
    pub own_reply: Reply,
    /// Its buffers serve each job that runs here.
    pub effects: Effects,
}

impl State {
    pub fn new(settings: &Settings, backlog: Backlog, now: Millis) -> Self {
        let mut epochs = Epochs::default();
        let epoch = epochs
            .begin(backlog.last_identity(), Some(now))
            .expect("no epoch is in use yet");
        Self {
            upstream: settings.upstream_name.clone(),
            prefix: settings.upstream_prefix.clone(),
            timeout: settings.upstream_timeout.as_millis() as Millis,
            max_stale: settings
                .max_stale
                .as_millis()
                .try_into()
                .unwrap_or(Millis::MAX),
            shards: vec![Shard::new(None, epoch, now)],
            connections: Connections::default(),
            long_input: Bytes::new(),
            route_version: 0,
            parked: VecDeque::new(),
            waiting: BTreeMap::new(),
            next_waiting: 0,
            to_wake: Vec::new(),
            epochs,
            recheck: Recheck::default(),
            cooling: Cooling::default(),
            hints: Hints::default(),
            replay: Replay::default(),
            backlog,
            refills: Refills::default(),
            live_stamps: LiveStamps::default(),
            stamped_periods: BTreeSet::new(),
            cut_at: now,
            drill_until: 0,
            last_tick: now,
            refusals_logged_at: 0,
            counts: Counts::default(),
            quiet_host: Detached::default(),
            effects: Effects::default(),
            own_reply: Reply::new(Protocol::Resp3),
        }
    }
}

/// The sidecar's state, locked, with all that working on it needs.
pub(super) struct Turn<'e> {
    pub engine: &'e Engine,
    pub sidecar: &'e Sidecar,
    pub state: &'e mut State,
    pub now: Millis,
}

impl Turn<'_> {
    pub fn wait_for_change(&mut self, client: &Arc<Client>) {
        self.state
            .waiting
            .entry(client.id)
            .or_insert_with(|| client.clone());
    }

    /// The session that has this turn looks for its answers itself, before it rests.
    pub fn spare_wake(&mut self, client: &Client) {
        self.state.to_wake.retain(|woken| woken.id != client.id);
    }

    /// Lets some of the sessions that wait look again, in turn. Waking all after each round would slow
    /// replay by their number.
    pub fn announce_round(&mut self) {
        self.retry_parked();
        let state = &mut *self.state;
        for _ in 0..state.waiting.len().min(WOKEN_PER_ROUND) {
            let later = state.waiting.range(state.next_waiting..);
            if let Some((&id, _)) = later.chain(&state.waiting).next() {
                state.next_waiting = id + 1;
                state.to_wake.extend(state.waiting.remove(&id));
            }
        }
    }

    /// Lets all that waits look again.
    pub fn announce_change(&mut self) {
        self.retry_parked();
        self.state
            .to_wake
            .extend(std::mem::take(&mut self.state.waiting).into_values());
    }
}

impl Engine {
    /// Works on the sidecar's state. The caller holds no stripe.
    #[inline]
    pub(super) fn turn<T>(&self, work: impl FnOnce(&mut Turn) -> T) -> T {
        let sidecar = self.as_sidecar();
        let mut state = sidecar.state.lock();
        let result = work(&mut Turn {
            engine: self,
            sidecar,
            state: &mut state,
            now: self.now(),
        });
        if state.connections.has_actions() {
            sidecar
                .has_work_for_link
                .store(true, std::sync::atomic::Ordering::Release);
        }
        if !state.to_wake.is_empty() {
            let clients = std::mem::take(&mut state.to_wake);
            drop(state);
            clients.iter().for_each(|client| client.wake());
        }
        result
    }
}
