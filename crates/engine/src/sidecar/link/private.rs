//! Connections that one session has to itself: to watch, to block, or to subscribe.

use holdover_commands::Error;
use holdover_keyspace::Millis;

use super::ConnectionId;
use super::connection::{Expect, Role};
use super::health::{Trouble, is_unavailable};
use crate::clients::Client;
use crate::sidecar::job::{Job, JobKind};
use crate::sidecar::state::Turn;

const IDLE_LIFETIME: Millis = 10_000;

impl Turn<'_> {
    pub(in crate::sidecar) fn take_private(&mut self, shard: usize) -> ConnectionId {
        match self.state.shards[shard].idle.pop() {
            Some((id, _)) => id,
            None => self.open_connection(shard, Role::Private),
        }
    }

    /// The shard of a connection that is still open.
    pub(in crate::sidecar) fn shard_of_connection(&mut self, id: ConnectionId) -> Option<usize> {
        self.state
            .connections
            .get(id)
            .map(|connection| connection.shard)
    }

    /// Takes back a connection that was watching.
    pub(in crate::sidecar) fn unwatch(&mut self, id: ConnectionId) {
        if let Some(shard) = self.shard_of_connection(id) {
            self.state
                .connections
                .writer(id, self.now)
                .send(&[b"UNWATCH"], Expect::Nothing);
            self.state.shards[shard].idle.push((id, self.now));
        }
    }

    /// Takes back the connection of a job that was the last to need it.
    pub(super) fn release_private_after(&mut self, id: ConnectionId, job: &Job) {
        if matches!(job.kind, JobKind::Blocking | JobKind::WatchedTransaction)
            && let Some(shard) = self.shard_of_connection(id)
        {
            self.state.shards[shard].idle.push((id, self.now));
        }
    }

    /// Closes a connection whose session has left or given up.
    pub(in crate::sidecar) fn abandon(&mut self, id: ConnectionId) {
        self.close_connection(id, &mut Vec::new());
    }

    /// Closes the connection that a client blocks on: `id`, unless `ASK` has moved the wait.
    pub(in crate::sidecar) fn abandon_wait(&mut self, id: ConnectionId, client: &Client) {
        if self.shard_of_connection(id).is_some() {
            return self.abandon(id);
        }
        let is_its =
            |job: &Job| job.kind == JobKind::Blocking && job.reply_to.client().id == client.id;
        for id in self
            .state
            .connections
            .find(|connection| connection.jobs().any(is_its))
        {
            self.abandon(id);
        }
    }

    pub(super) fn close_idle_connections(&mut self, shard: usize) {
        while let Some(&(id, _)) = self.state.shards[shard]
            .idle
            .first()
            .filter(|(_, since)| self.now - since >= IDLE_LIFETIME)
        {
            self.abandon(id);
        }
    }

    /// The upstream would not have one more connection.
    pub(super) fn fail_setup(&mut self, id: ConnectionId, shard: usize, error: &[u8]) {
        let text = String::from_utf8_lossy(error).into_owned();
        if is_unavailable(error) || text.starts_with("WRONGPASS") || text.starts_with("NOAUTH") {
            return self.break_link(
                shard,
                Trouble::Outage,
                &format!("the upstream said: {text}"),
            );
        }
        tracing::warn!("the upstream refused a further connection: {text}");
        let mut orphans = Vec::new();
        self.close_connection(id, &mut orphans);
        orphans
            .into_iter()
            .for_each(|(job, _)| self.answer_error(&job.reply_to, Error::new(text.clone())));
    }
}
