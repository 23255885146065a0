//! Sending all data to replicas that cannot resume.

use std::{io, sync::Arc, time::Instant};

use holdover_rdb::{Dialect, Writer};

use super::{Stage, TIMEOUT};
use crate::{Engine, attention::Attention, clients::Client, stats::random_id};

/// The snapshot waits for a replica that has this much of it unread.
const WINDOW_BYTES: usize = 1 << 20;

impl Engine {
    /// Streams one snapshot to the replicas that wait for one in the same format. It goes at the
    /// pace of the slowest: `pause` is to sleep for a moment, and give false to abandon the transfer.
    /// False if no replica was waiting.
    pub fn send_snapshot(&self, pause: impl Fn() -> bool) -> bool {
        let first_waiting = {
            let state = self.replication.state.lock();
            let waiting = state
                .replicas
                .iter()
                .find(|replica| replica.stage == Stage::AwaitingSnapshot);
            waiting.map(|replica| (replica.client.clone(), replica.introduction.dialect))
        };
        let Some((first, dialect)) = first_waiting else {
            return false;
        };
        let (mark, receivers) = (random_id(), std::cell::OnceCell::new());
        let outcome = self.persistence.stream_snapshot(
            &self.keyspace,
            dialect,
            |_, writer| _ = receivers.set(self.begin_transfer(dialect, &mark, writer)),
            |bytes| send_to_all(receivers.get().map_or(&[], Vec::as_slice), bytes, &pause),
        );
        let mut state = self.replication.state.lock();
        if let Err(error) = outcome {
            tracing::warn!("a snapshot did not reach its replicas: {error}");
            receivers
                .into_inner()
                .into_iter()
                .flatten()
                .chain([first])
                .for_each(|client| client.kill());
            state.forget_departed();
            return true;
        }
        for replica in state
            .replicas
            .iter_mut()
            .filter(|replica| replica.stage == Stage::ReceivingSnapshot)
        {
            replica.send(mark.as_bytes());
            replica.stage = Stage::Loading;
        }
        true
    }

    /// Runs at the snapshot's instant, with all stripes held.
    fn begin_transfer(
        &self,
        dialect: Dialect,
        mark: &str,
        writer: &mut Writer,
    ) -> Vec<Arc<Client>> {
        let state = &mut *self.replication.state.lock();
        let history = &mut state.history;
        if state.following.is_none() {
            history.keep();
            history.db = None;
            self.attention.set(Attention::REPLICAS, true);
        }
        writer.aux("repl-stream-db", &history.db.unwrap_or(0).to_string());
        let waiting = state
            .replicas
            .iter_mut()
            .filter(|replica| replica.stage == Stage::AwaitingSnapshot);
        let receivers = waiting
            .filter(|replica| replica.introduction.dialect == dialect)
            .map(|replica| {
                if !replica.introduction.is_legacy {
                    replica
                        .send(format!("+FULLRESYNC {} {}\r\n", history.id, history.end).as_bytes());
                }
                replica.send(format!("$EOF:{mark}\r\n").as_bytes());
                replica.stage = Stage::ReceivingSnapshot;
                state.full_syncs += 1;
                tracing::info!(
                    address = replica.client.peer.address,
                    "sending a snapshot to a replica"
                );
                replica.client.clone()
            });
        receivers.collect()
    }
}

fn send_to_all(
    receivers: &[Arc<Client>],
    bytes: &[u8],
    pause: &impl Fn() -> bool,
) -> io::Result<()> {
    for piece in bytes.chunks(WINDOW_BYTES) {
        for client in receivers {
            let start = Instant::now();
            while client.mail_bytes() >= WINDOW_BYTES && !client.is_killed() {
                if !pause() {
                    return Err(io::Error::other("the node is shutting down"));
                }
                if start.elapsed() > TIMEOUT {
                    tracing::warn!(
                        address = client.peer.address,
                        "closing a replica that does not read its snapshot"
                    );
                    client.kill();
                }
            }
            client.send(|output| output.raw(piece));
        }
    }
    if receivers.iter().all(|client| client.is_killed()) {
        return Err(io::Error::other("they have all left"));
    }
    Ok(())
}
