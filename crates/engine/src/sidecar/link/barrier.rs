//! The round trip after which a held key is as fresh as the upstream's.
//!
//! A lone server is sent `PING`. A cluster's node can lose a slot well before it invalidates the
//! slot's keys, so it is asked for news of that.

use std::sync::Arc;

use holdover_keyspace::Millis;

use super::connection::Expect;
use super::replies::parse;
use crate::clients::Client;
use crate::sidecar::state::Turn;

/// A cluster's epoch can change a little before its slots do.
const SETTLING_TIME: Millis = 1_000;

/// A barrier that is under way.
pub(in crate::sidecar) struct Barrier {
    question: Question,
    ticket: u64,
    pub waiters: Vec<Arc<Client>>,
}

#[derive(Clone, Copy)]
enum Question {
    Ping,
    /// `CLUSTER INFO`, which is short however large the cluster is.
    Signs,
    /// `CLUSTER SLOTS`, once the signs have changed.
    Slots,
}

/// What a cluster's node last showed of failovers and migrations.
#[derive(Default)]
pub(super) struct Signs {
    lines: Vec<u8>,
    changed_at: Option<Millis>,
}

/// The lines of `CLUSTER INFO` that change when slots move.
fn signs_in(info: &[u8]) -> Vec<u8> {
    let lines = str::from_utf8(info).unwrap_or_default().lines();
    let signs = lines.filter(|line| line.contains("_epoch:") || line.contains("_migration_"));
    signs.flat_map(str::bytes).collect()
}

impl Turn<'_> {
    /// Has a client woken once the upstream has sent every invalidation from before now.
    pub(in crate::sidecar) fn request_barrier(&mut self, shard: usize, client: &Arc<Client>) {
        let shard = &mut self.state.shards[shard];
        shard.barrier_waiters.push(client.clone());
        // Reads gather while a barrier is out. With a distant upstream one more goes each millisecond.
        self.state.connections.wants_barrier |= shard.barrier_sent_at != Some(self.now);
    }

    /// One barrier serves all the reads that wait.
    pub(super) fn send_barriers(&mut self) {
        if !std::mem::take(&mut self.state.connections.wants_barrier) {
            return;
        }
        for index in 0..self.state.shards.len() {
            let shard = &mut self.state.shards[index];
            if shard.phase.is_up() && !shard.barrier_waiters.is_empty() {
                shard.barrier_sent_at = Some(self.now);
                let barrier = Barrier {
                    question: match shard.signs.changed_at {
                        _ if !self.sidecar.gates.is_cluster() => Question::Ping,
                        None => Question::Signs,
                        Some(_) => Question::Slots,
                    },
                    ticket: self.sidecar.gates.begin_barrier(),
                    waiters: std::mem::take(&mut shard.barrier_waiters),
                };
                self.send_barrier(index, barrier);
            }
        }
    }

    fn send_barrier(&mut self, index: usize, barrier: Barrier) {
        let command: &[&[u8]] = match barrier.question {
            Question::Ping => &[b"PING"],
            Question::Signs => &[b"CLUSTER", b"INFO"],
            Question::Slots => &[b"CLUSTER", b"SLOTS"],
        };
        self.link(index).send(command, Expect::Barrier(barrier));
    }

    pub(super) fn end_barrier(&mut self, index: usize, mut barrier: Barrier, reply: &[u8]) {
        let (signs, now) = (&mut self.state.shards[index].signs, self.now);
        match barrier.question {
            Question::Ping => {}
            Question::Signs => {
                // A user who may not ask gets no lines, and so always asks for the slots.
                let lines = signs_in(reply);
                if lines.is_empty() || lines != signs.lines {
                    (signs.lines, signs.changed_at) = (lines, Some(now));
                    barrier.question = Question::Slots;
                    return self.send_barrier(index, barrier);
                }
            }
            Question::Slots => {
                signs
                    .changed_at
                    .take_if(|at| !(0..SETTLING_TIME).contains(&(now - *at)));
                self.learn_topology(&parse(reply));
            }
        }
        self.sidecar.gates.end_barrier(index, barrier.ticket);
        let shard = &mut self.state.shards[index];
        shard.barrier_sent_at = None;
        self.state.connections.wants_barrier |= !shard.barrier_waiters.is_empty();
        self.state.to_wake.append(&mut barrier.waiters);
    }
}
