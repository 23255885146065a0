//! Redis's replication protocol, as a primary and as a replica.
//!
//! A primary turns effects into the stream. A replica runs the stream and passes the same bytes on,
//! so offsets agree along a chain and through a failover. Until a replica first connects, writes
//! pay nothing for any of this.

mod commands;
mod follow;
mod history;
mod primary;
mod replica;
mod report;
mod snapshot;

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    task::Waker,
    time::Duration,
};

use holdover_keyspace::{Clock, Expiry, Millis, Stripes};
use parking_lot::Mutex;

pub(crate) use self::{commands::COMMANDS, primary::Quorum, replica::Introduction, report::info};
use self::{
    history::History,
    replica::{Replica, Stage},
};
use crate::{Engine, Settings, attention::Attention, clients::Client, stats::random_id};

/// Silence after which either side gives a link up, as Redis's `repl-timeout`.
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// A primary to follow. Two are equal only if one link can serve both.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Primary {
    /// Its name or address.
    pub host: String,
    /// Its port.
    pub port: u16,
    term: u64,
}

/// What the driver is to do.
pub struct Orders {
    /// Run [`Engine::send_snapshot`], unless it is running.
    pub snapshot_is_wanted: bool,
    /// Nothing is due until the waker fires. Otherwise ask again in a second.
    pub is_idle: bool,
}

#[derive(Clone, PartialEq, Eq)]
enum Link {
    Down,
    Handshake,
    Transfer,
    Up,
    /// The primary sent something that cannot be held here. Only `REPLICAOF` starts again.
    Stopped(String),
}

struct Following {
    host: String,
    port: u16,
    link: Link,
    /// When the primary last sent anything.
    heard_at: Option<Millis>,
    /// How much of the stream is in the journal.
    committed: u64,
    /// Why the link last failed, so that the same cause is logged once.
    failure: Option<String>,
}

struct State {
    history: History,
    replicas: Vec<Replica>,
    following: Option<Following>,
    /// Clients in `WAIT`, by id.
    waiting: BTreeMap<u64, Arc<Client>>,
    /// The offset after the last write, and the one at which replicas were last asked for theirs.
    written: u64,
    asked: u64,
    pinged_at: Millis,
    had_replicas_at: Millis,
    full_syncs: u64,
    partial_syncs: u64,
    /// Room to encode effects in.
    scratch: Vec<u8>,
    clock: Clock,
    waker: Waker,
}

/// This node's place in replication. Its lock comes after the stripes and before any client's.
pub(crate) struct Replication {
    state: Mutex<State>,
    /// Grows whenever the link to a primary, if any, loses its right to write. It changes under
    /// the lock of `state`.
    term: AtomicU64,
}

impl Replication {
    pub fn new(settings: &Settings, clock: Clock) -> Self {
        let state = State {
            history: History::new(settings.repl_backlog_size),
            replicas: Vec::new(),
            following: None,
            waiting: BTreeMap::new(),
            written: 0,
            asked: 0,
            pinged_at: 0,
            had_replicas_at: 0,
            full_syncs: 0,
            partial_syncs: 0,
            scratch: Vec::new(),
            clock,
            waker: Waker::noop().clone(),
        };
        Self {
            state: Mutex::new(state),
            term: AtomicU64::new(0),
        }
    }

    fn end_term(&self, state: &State) {
        self.term.fetch_add(1, Relaxed);
        state.waker.wake_by_ref();
    }
}

impl State {
    /// Adds to the stream.
    #[inline]
    fn append(&mut self, bytes: &[u8]) {
        self.history.append(bytes);
        for replica in &mut self.replicas {
            replica.stream(bytes, &self.clock);
        }
    }

    /// Closes the replicas' connections, so that they come back and learn of a new history.
    fn drop_replicas(&mut self) {
        self.replicas
            .drain(..)
            .for_each(|replica| replica.client.kill());
    }

    fn forget_history(&mut self) {
        self.history.forget();
        self.drop_replicas();
    }

    fn forget_departed(&mut self) {
        self.replicas.retain(|replica| !replica.client.is_killed());
    }
}

impl Engine {
    /// Sets the waker that is woken when [`tend_replication`](Self::tend_replication) is due early.
    pub fn set_replication_waker(&self, waker: Waker) {
        self.replication.state.lock().waker = waker;
    }

    /// Keeps the links to replicas alive, and says what the driver is to do.
    pub fn tend_replication(&self) -> Orders {
        let mut state = self.replication.state.lock();
        state.tend_replicas();
        if state.following.is_none() && !state.history.is_kept() {
            self.attention.set(Attention::REPLICAS, false);
        }

        Orders {
            snapshot_is_wanted: state
                .replicas
                .iter()
                .any(|replica| replica.stage == Stage::AwaitingSnapshot),
            is_idle: state.following.is_none()
                && state.replicas.is_empty()
                && !state.history.is_kept(),
        }
    }

    /// The primary that [`follow`](Self::follow) is to run for, and no other.
    pub fn primary_to_follow(&self) -> Option<Primary> {
        let state = self.replication.state.lock();
        let Following {
            host, port, link, ..
        } = state.following.as_ref()?;
        let term = self.replication.term.load(Relaxed);
        (!matches!(link, Link::Stopped(_))).then(|| Primary {
            host: host.clone(),
            port: *port,
            term,
        })
    }

    /// Makes this node a replica of `primary`, or a primary. False if it already is that.
    /// The caller holds no stripe.
    pub(crate) fn set_primary(&self, primary: Option<&(String, u16)>) -> bool {
        let _no_command_runs = self.keyspace.lock(Stripes::ALL, 0);
        let state = &mut *self.replication.state.lock();
        match (&state.following, primary) {
            (None, None) => return false,
            (
                Some(Following {
                    host, port, link, ..
                }),
                Some(wanted),
            ) if host.eq_ignore_ascii_case(&wanted.0)
                && *port == wanted.1
                && !matches!(link, Link::Stopped(_)) =>
            {
                return false;
            }
            (_, Some((host, port))) => {
                tracing::info!("now a replica of {host}:{port}");
                self.attention.set(Attention::REPLICAS, true);
            }
            (_, None) => {
                tracing::info!("now a primary");
                state.history.branch(random_id());
                state.history.db = None;
                (state.written, state.asked) = (state.history.end, 0);
                state.had_replicas_at = self.now();
                state.drop_replicas();
            }
        }
        state.following = primary.cloned().map(|(host, port)| Following {
            host,
            port,
            link: Link::Down,
            heard_at: None,
            committed: state.history.end,
            failure: None,
        });
        self.attention.set(Attention::READ_ONLY, primary.is_some());
        self.keyspace.set_expiry(if primary.is_some() {
            Expiry::Hide
        } else {
            Expiry::Remove
        });
        self.replication.end_term(state);
        state.waiting.values().for_each(|client| client.wake());
        true
    }
}
