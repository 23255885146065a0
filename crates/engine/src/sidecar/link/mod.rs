//! The connections to the upstream, as a state machine: a driver hands it bytes and ticks, and
//! carries out its actions.

mod answers;
mod barrier;
mod cluster;
mod commands;
mod connection;
mod forward;
mod handshake;
mod health;
mod private;
mod replies;
mod scripts;
mod shard;
mod slots;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Waker;
use std::time::Duration;

use bytes::Bytes;
use holdover_keyspace::Millis;

pub(super) use self::connection::{Connection, Connections, Expect, Role};
pub(super) use self::health::Trouble;
pub(super) use self::scripts::OwnScript;
pub(super) use self::shard::{Phase, Shard};
pub(super) use self::slots::{SLOTS, slot_of};
use super::outage::ConflictLog;
use crate::Engine;

/// The server that the URL names, and a cluster's primaries. Each needs an epoch of its own.
pub(super) const MAX_SHARDS: usize = 121;

const LAST_TRY: Millis = 200;

/// Names a connection. No name is used twice.
pub type ConnectionId = u64;

/// What the driver is to do.
#[derive(Debug, PartialEq, Eq)]
pub enum LinkAction {
    /// Open a connection. Bytes to send may follow before it is open.
    Connect {
        /// Its name.
        id: ConnectionId,
        /// A cluster node's `host:port`, or `None` for the server that the URL names.
        node: Option<String>,
    },
    /// Send these pieces, none of them empty, after those given before.
    Send(ConnectionId, Vec<Bytes>),
    /// Drop a connection, with whatever it has not sent.
    Close(ConnectionId),
    /// Call [`Link::sync`], on a thread that may wait for the disk.
    Sync,
}

/// The driver's handle on a node that has an upstream.
#[derive(Clone)]
pub struct Link(Arc<Engine>);

impl Link {
    /// How often [`handle_tick`](Self::handle_tick) is to be called.
    pub const TICK: Duration = Duration::from_millis(20);

    /// `None` if the node has no upstream. `waker` is woken when there are actions to take.
    pub fn new(engine: Arc<Engine>, waker: Waker) -> Option<Self> {
        *engine.sidecar()?.link_waker.lock() = Some(waker);
        Some(Self(engine))
    }

    /// Has [`Engine::commit`] call `act` in place of the waker, which saves a switch of threads.
    /// Only the first call counts.
    pub fn act_at_commit(&self, act: impl Fn() + Send + Sync + 'static) {
        _ = self.0.as_sidecar().link_sender.set(Box::new(act));
    }

    /// Whether there are actions that the driver has not been told of. The caller must then take them.
    #[inline]
    pub fn take_work(&self) -> bool {
        self.0.as_sidecar().take_work_for_link()
    }

    /// Appends what is to be done now. Call it after the waker fired, and after each `handle_*`.
    pub fn poll_actions(&self, actions: &mut Vec<LinkAction>) {
        self.0.turn(|turn| {
            turn.send_barriers();
            turn.state.connections.take_actions(actions);
            turn.sidecar
                .has_work_for_link
                .store(false, Ordering::Release);
        });
    }

    /// Takes what a connection received, and returns how much of it was whole replies. The driver
    /// offers the rest again with the next bytes.
    pub fn handle_input(&self, id: ConnectionId, input: &[u8]) -> usize {
        self.0.turn(|turn| turn.receive(id, input))
    }

    /// As [`handle_input`](Self::handle_input). A string that makes up most of `input` is not
    /// copied, but sent on from there.
    pub fn handle_long_input(&self, id: ConnectionId, input: &Bytes) -> usize {
        self.0.turn(|turn| {
            turn.state.long_input = input.clone();
            let taken = turn.receive(id, input);
            turn.state.long_input = Bytes::new();
            taken
        })
    }

    /// How many replies the upstream owes on the connections that all sessions share.
    pub fn awaited_replies(&self) -> usize {
        let state = &mut *self.0.as_sidecar().state.lock();
        let links = state.shards.iter().filter_map(|shard| shard.link);
        links
            .filter_map(|id| Some(state.connections.get(id)?.expected.len()))
            .sum()
    }

    /// A connection could not be opened, or has ended.
    pub fn handle_closed(&self, id: ConnectionId, cause: &str) {
        self.0.turn(|turn| turn.lose_connection(id, cause));
    }

    /// Sentinel has named another primary.
    pub fn handle_primary_changed(&self) {
        self.0
            .turn(|turn| turn.break_link(0, Trouble::Outage, "Sentinel has named another primary"));
    }

    /// Does what is due: heartbeats, timeouts, reconnection, replay and background checks.
    pub fn handle_tick(&self) {
        self.0.turn(|turn| turn.tick());
    }

    /// Puts the journal and the conflict record on the disk, and lets replay go on, whatever came of that.
    pub fn sync(&self) -> holdover_storage::Result<()> {
        let Some(sidecar) = self.0.sidecar() else {
            return Ok(());
        };
        let outcome = ConflictLog::sync(&sidecar.conflicts).and(sidecar.journal.sync());
        self.0.turn(|turn| turn.take_sync());
        outcome
    }

    /// Clears expired values out of the conflict record. That may take a while, so call it apart from
    /// the rest, about once a second.
    pub fn tidy(&self) -> holdover_storage::Result<()> {
        self.0.as_sidecar().conflicts.lock().tidy(self.0.now())
    }

    /// Before closing: ends a rehearsal, and gives an upstream that is down one more try.
    pub fn hurry(&self) {
        self.0.turn(|turn| {
            turn.state.drill_until = 0;
            turn.state.shards.iter_mut().for_each(|shard| {
                (shard.retry_at, shard.last_try_until) = (turn.now, turn.now + LAST_TRY)
            });
        });
    }

    /// Whether writes await replay, and waiting a little will see more of them through.
    pub fn is_replaying(&self) -> bool {
        self.0.turn(|turn| {
            let is_moving = !turn.state.replay.is_stalled(turn.now, turn.state.timeout);
            let will_replay = |shard: &Shard| match shard.phase {
                Phase::Starting => true,
                Phase::Down => turn.now < shard.last_try_until,
                phase => phase == Phase::Recovering && is_moving,
            };
            turn.state.backlog.writes() > 0 && turn.state.shards.iter().any(will_replay)
        })
    }

    /// Closes the conflict record, and says how many writes still wait and where.
    pub fn close(&self) -> holdover_storage::Result<()> {
        self.0.turn(|turn| {
            let pending = turn.state.backlog.writes();
            if let Some(folder) = turn.engine.folder().filter(|_| pending > 0) {
                tracing::warn!(
                    "{pending} writes still await replay to {}; they are in {}",
                    turn.state.upstream,
                    folder.path().display()
                );
            }
            turn.sidecar.conflicts.lock().close()
        })
    }
}

impl Engine {
    /// Rehearses an outage for `span`, which replaces any earlier rehearsal. False without an upstream.
    pub fn drill(&self, span: Duration) -> bool {
        let span = Millis::try_from(span.as_millis()).unwrap_or(Millis::MAX);
        self.sidecar().is_some()
            && self.turn(|turn| {
                turn.state.drill_until = turn.now.saturating_add(span);
                turn.announce_change();
                true
            })
    }
}
