//! A client that follows this node.

use std::sync::Arc;

use holdover_keyspace::{Clock, Millis};
use holdover_rdb::Dialect;

use crate::{
    clients::{Client, OutputGauge},
    settings::OutputLimit,
};

/// What a client said of itself with `REPLCONF`, before it asked for the stream.
#[derive(Clone, Default)]
pub(crate) struct Introduction {
    pub address: Option<String>,
    pub port: u16,
    pub dialect: Dialect,
    /// It takes a snapshot that ends with a mark, and so needs no length beforehand.
    pub takes_mark: bool,
    /// It understands a change of id in `+CONTINUE`.
    pub follows_failovers: bool,
    /// It wants the snapshot alone, as `redis-cli --rdb` does.
    pub wants_snapshot_only: bool,
    /// It came with `SYNC`, so it knows no offsets and sends no regular acknowledgements.
    pub is_legacy: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    AwaitingSnapshot,
    ReceivingSnapshot,
    /// It has the whole snapshot. It finds the end mark only if nothing follows, so the stream
    /// waits for its first acknowledgement.
    Loading,
    Online,
}

pub(super) struct Replica {
    pub client: Arc<Client>,
    pub introduction: Introduction,
    pub stage: Stage,
    pub acknowledged: u64,
    pub heard_at: Millis,
    /// The stream since its snapshot began, until it is online.
    held: Vec<u8>,
    limit: OutputLimit,
    gauge: OutputGauge,
}

impl Replica {
    pub fn new(
        client: Arc<Client>,
        introduction: Introduction,
        limit: OutputLimit,
        now: Millis,
    ) -> Self {
        client.profile.lock().is_replica = true;
        client.set_mail_limit(limit);
        let (held, gauge) = Default::default();
        Self {
            client,
            introduction,
            stage: Stage::AwaitingSnapshot,
            acknowledged: 0,
            heard_at: now,
            held,
            limit,
            gauge,
        }
    }

    /// Where it listens, as `ROLE` and `INFO` show it.
    pub fn host(&self) -> &str {
        let peer = &self.client.peer.address;
        let host = peer
            .rsplit_once(':')
            .map_or(&**peer, |(host, _)| host.trim_matches(['[', ']']));
        self.introduction.address.as_deref().unwrap_or(host)
    }

    pub fn is_online(&self) -> bool {
        self.stage == Stage::Online && !self.client.is_killed()
    }

    /// Sends bytes that are not part of the stream.
    pub fn send(&self, bytes: &[u8]) {
        self.client.send(|output| output.raw(bytes));
    }

    /// Gives it the next bytes of the stream.
    #[inline]
    pub fn stream(&mut self, bytes: &[u8], clock: &Clock) {
        match self.stage {
            Stage::Online => self.send(bytes),
            Stage::AwaitingSnapshot => {}
            _ if self.introduction.wants_snapshot_only || self.client.is_killed() => {}
            _ if self
                .gauge
                .is_exceeded(&self.limit, self.held.len() + bytes.len(), clock) =>
            {
                self.client.kill_as_slow()
            }
            _ => self.held.extend_from_slice(bytes),
        }
    }

    pub fn acknowledge(&mut self, offset: u64, now: Millis) {
        (self.acknowledged, self.heard_at) = (self.acknowledged.max(offset), now);
        if self.stage == Stage::Loading && !self.introduction.wants_snapshot_only {
            let held = std::mem::take(&mut self.held);
            self.send(&held);
            self.stage = Stage::Online;
            tracing::info!(address = self.client.peer.address, "a replica is online");
        }
    }
}
