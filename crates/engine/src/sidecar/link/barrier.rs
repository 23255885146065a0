//! The empty round trip after which a held key is as fresh as the upstream's.

use std::sync::Arc;

use super::connection::Expect;
use crate::clients::Client;
use crate::sidecar::state::Turn;

impl Turn<'_> {
    /// Has a client woken once the upstream has sent every invalidation from before now.
    pub(in crate::sidecar) fn request_barrier(&mut self, shard: usize, client: &Arc<Client>) {
        let shard = &mut self.state.shards[shard];
        shard.barrier_waiters.push(client.clone());
        // Reads gather while a barrier is out. With a distant upstream one more goes each millisecond.
        self.state.connections.wants_barrier |= shard.barrier_sent_at != Some(self.now);
    }

    /// One `PING` serves all the reads that wait.
    pub(super) fn send_barriers(&mut self) {
        if !std::mem::take(&mut self.state.connections.wants_barrier) {
            return;
        }
        for index in 0..self.state.shards.len() {
            let shard = &mut self.state.shards[index];
            if shard.phase.is_up() && !shard.barrier_waiters.is_empty() {
                shard.barrier_sent_at = Some(self.now);
                let expect = Expect::Barrier(
                    self.sidecar.gates.begin_barrier(),
                    std::mem::take(&mut shard.barrier_waiters),
                );
                self.link(index).send(&[b"PING"], expect);
            }
        }
    }

    pub(super) fn end_barrier(&mut self, index: usize, ticket: u64, mut waiters: Vec<Arc<Client>>) {
        self.sidecar.gates.end_barrier(index, ticket);
        let shard = &mut self.state.shards[index];
        shard.barrier_sent_at = None;
        self.state.connections.wants_barrier |= !shard.barrier_waiters.is_empty();
        self.state.to_wake.append(&mut waiters);
    }
}
