//! A primary's side of the stream: writes, pings, and waiting for acknowledgements.

use std::sync::Arc;

use holdover_commands::{Effect, Effects};
use holdover_keyspace::Millis;
use holdover_resp::encode_command;

use super::{Replication, Stage, State, TIMEOUT};
use crate::{Engine, attention::Attention, clients::Client};

const PING_PERIOD_MS: Millis = 10_000;
/// With no replica for this long, writes stop paying for the stream, as Redis's `repl-backlog-ttl`.
const HISTORY_LIFE_MS: Millis = 3_600_000;
const KEPT_SCRATCH_BYTES: usize = 64 << 10;

/// What a client in `WAIT` waits for.
#[derive(Clone, Copy)]
pub(crate) struct Quorum {
    offset: u64,
    replicas: usize,
}

impl Engine {
    /// Passes on a command that changes no data, such as `PUBLISH`.
    #[inline]
    pub(crate) fn announce_to_replicas(&self, args: &[&[u8]]) {
        if self.attention.get().has_any(Attention::REPLICAS) {
            self.replication.state.lock().announce(args);
        }
    }
}

impl Replication {
    /// Adds the effects of one command, transaction or script, whose stripes are still held.
    #[inline(never)]
    pub fn feed(&self, effects: &[u8]) {
        let mut effects = Effects::decode(effects).flatten().peekable();
        let state = &mut *self.state.lock();
        if state.following.is_some() {
            // It was admitted just before this node became a replica, and the primary lacks it.
            state.forget_history();
            return self.end_term(state);
        }
        let mut encoded = std::mem::take(&mut state.scratch);
        let mut is_transaction = false;
        while let Some(Effect { db, args }) = effects.next() {
            if state.history.db.replace(db) != Some(db) {
                encode_command(&mut encoded, &["SELECT", itoa::Buffer::new().format(db)]);
            }
            if !is_transaction && effects.peek().is_some() {
                is_transaction = true;
                encode_command(&mut encoded, &["MULTI"]);
            }
            encode_command(&mut encoded, &args);
        }
        if is_transaction {
            encode_command(&mut encoded, &["EXEC"]);
        }
        state.append(&encoded);
        state.written = state.history.end;
        encoded.clear();
        encoded.shrink_to(KEPT_SCRATCH_BYTES);
        state.scratch = encoded;
    }

    /// What `replicas` must acknowledge for all writes so far to be on them.
    pub fn quorum(&self, replicas: usize) -> Quorum {
        Quorum {
            offset: self.state.lock().written,
            replicas,
        }
    }

    /// How many replicas have acknowledged, and whether there is nothing more to wait for.
    pub fn tally(&self, quorum: Quorum) -> (usize, bool) {
        let state = self.state.lock();
        let online = state
            .replicas
            .iter()
            .filter(|replica| replica.is_online() && !replica.introduction.is_legacy);
        let count = online
            .filter(|replica| replica.acknowledged >= quorum.offset)
            .count();
        (count, count >= quorum.replicas || state.following.is_some())
    }

    /// Has `client` woken at each acknowledgement, and asks the replicas for one.
    pub fn start_waiting(&self, client: &Arc<Client>) {
        let mut state = self.state.lock();
        state.waiting.insert(client.id, client.clone());
        if state.asked < state.written {
            state.announce(&["REPLCONF", "GETACK", "*"]);
        }
        state.asked = state.written;
    }

    pub fn stop_waiting(&self, client: &Client) {
        self.state.lock().waiting.remove(&client.id);
    }

    pub(super) fn acknowledge(&self, client: &Client, offset: u64) {
        let state = &mut *self.state.lock();
        if let Some(replica) = state
            .replicas
            .iter_mut()
            .find(|replica| replica.client.id == client.id)
        {
            replica.acknowledge(offset, state.clock.now());
            state.waiting.values().for_each(|client| client.wake());
        }
    }
}

impl State {
    /// A replica's stream is its primary's, byte for byte, so only a primary adds to it.
    fn announce(&mut self, args: &[impl AsRef<[u8]>]) {
        if self.following.is_none() {
            let mut encoded = Vec::new();
            encode_command(&mut encoded, args);
            self.append(&encoded);
        }
    }

    pub(super) fn tend_replicas(&mut self) {
        let now = self.clock.now();
        for replica in &self.replicas {
            let is_silent = now - replica.heard_at > TIMEOUT.as_millis() as Millis;
            if replica.stage == Stage::AwaitingSnapshot {
                replica.send(b"\n");
            } else if replica.is_online() && is_silent && !replica.introduction.is_legacy {
                tracing::warn!(
                    address = replica.client.peer.address,
                    "closing a replica that has gone silent"
                );
                replica.client.kill();
            }
        }
        self.forget_departed();
        if !self.replicas.is_empty() {
            self.had_replicas_at = now;
            if now.abs_diff(self.pinged_at) >= PING_PERIOD_MS as u64 {
                self.pinged_at = now;
                self.announce(&["PING"]);
            }
        } else if self.following.is_none()
            && self.history.is_kept()
            && now - self.had_replicas_at > HISTORY_LIFE_MS
        {
            self.history.forget();
        }
    }
}
