//! Reading held keys from memory, as freshly as the upstream would, or while it is down.

use holdover_commands::Command;
use holdover_keyspace::{OWN, View};

use crate::Session;
use crate::host::EngineHost;
use crate::operator::readiness::Verdict;
use crate::session::{Flow, Incoming, Replies};
use crate::sidecar::Sidecar;
use crate::sidecar::copies::{Epoch, is_knowledge};
use crate::sidecar::gates::Outage;

/// A barrier that was sent after a request arrived makes that request's read fresh. Positions count
/// the bytes of the session's input.
#[derive(Default)]
pub(crate) struct Freshness {
    /// Where the present input starts.
    consumed: u64,
    /// Where it ends.
    arrived: u64,
    /// Where in it the present request ends.
    pub request_end: usize,
    ticket: u64,
    /// What had arrived when the ticket was taken.
    ticket_covers: u64,
    /// The last input had to wait for a barrier.
    has_waited: bool,
}

impl Freshness {
    /// Returns how much of the input to parse at first. New input that will most likely wait at its
    /// first request, and be parsed again afterwards, is worth only a glance.
    #[inline]
    pub fn begin_input(&mut self, length: usize) -> usize {
        const GLANCE_BYTES: usize = 96;
        self.arrived = self.consumed + length as u64;
        let will_wait = self.consumed >= self.ticket_covers && std::mem::take(&mut self.has_waited);
        if will_wait {
            length.min(GLANCE_BYTES)
        } else {
            length
        }
    }

    #[inline]
    pub fn end_input(&mut self, consumed: usize) {
        self.consumed += consumed as u64;
    }

    #[inline]
    fn ticket(&mut self, sidecar: &Sidecar) -> u64 {
        if self.consumed + self.request_end as u64 > self.ticket_covers {
            (self.ticket, self.ticket_covers) = (sidecar.gates.ticket(), self.arrived);
        }
        self.ticket
    }
}

impl Session {
    /// Answers a read from copies, or waits for the barrier. `None` if it must be routed.
    #[inline]
    pub(super) fn read_held(&mut self, command: &Command, request: &Incoming) -> Option<Flow> {
        let (engine, args) = (&*self.engine, request.args);
        let sidecar = engine.sidecar()?;
        let (key, is_relaxed) = match request.first_hash {
            Some(_) => (args[1], sidecar.policies.is_relaxed(args[1])),
            None => (
                sole_slot_key(sidecar, request)?,
                request.keys().all(|key| sidecar.policies.is_relaxed(key)),
            ),
        };
        let shard = sidecar.gates.shard_of(key);
        let (mark, outage) = match sidecar.gates.trusted_mark(shard) {
            Some(mark) => (mark, None),
            None => (OWN, Some(sidecar.gates.outage(shard)?)),
        };
        let is_fresh = is_relaxed
            || outage.is_some()
            || sidecar
                .gates
                .honours(shard, self.relay.freshness.ticket(sidecar));
        // The barrier may have just shown that the key has moved.
        if sidecar.gates.shard_of(key) != shard {
            return None;
        }
        let mut view = match request.first_hash {
            Some(hash) => engine.keyspace.lock_key(hash, self.db),
            None => engine
                .keyspace
                .lock(command.stripes(&engine.keyspace, args), self.db),
        };
        if !is_fresh {
            let is_held = request.keys().all(|key| {
                view.holding(key)
                    .is_some_and(|holding| holding.mark == mark)
            });
            drop(view);
            return is_held.then(|| self.await_barrier(shard));
        }
        if self.gate.replies == Replies::On {
            self.client.collect_mail(&mut self.reply);
        }
        let start = self.reply.len();
        let mut host = EngineHost::new(engine, Some(&self.client), &mut self.effects);
        host.tracks_reads = self.tracks_reads();
        if outage.is_some_and(|outage| !self.knows_in_outage(outage, &mut view, request)) {
            host.finish(&mut view, &mut self.effects);
            return None;
        }
        view.trust(mark);
        self.reply.allow_loans(self.lends_values);
        let outcome = host.run(&mut view, &mut self.reply, &mut self.effects, command, args);
        self.reply.allow_loans(false);
        let was_held = view.all_were_trusted() || outage.is_some();
        host.finish(&mut view, &mut self.effects);
        drop(view);
        if !was_held {
            self.reply.truncate(start);
            return None;
        }
        self.tally.count_command(outcome.failed);
        (self.relay.memory_hits, self.relay.was_guess) = (self.relay.memory_hits + 1, false);
        sidecar.touches.note_hit(self.db, key);
        if let Some(sample) = sidecar.readiness.sample(self.last_active) {
            sample.record(key, command.name, Verdict::Answered);
        }
        Some(Flow::Done)
    }

    /// Whether fallback would answer from these very entries, and have nothing to note.
    #[inline(never)]
    fn knows_in_outage(&self, outage: Outage, view: &mut View, request: &Incoming) -> bool {
        let is_recent = view.now() <= outage.serves_until;
        let is_served = |mark| match mark {
            // The library tells its caller when a value is only a part, which takes the backlog.
            OWN => !self.client.peer.trusted,
            _ => is_recent && Epoch::of_mark(mark) == outage.epoch,
        };
        request.keys().all(|key| {
            view.holding(key)
                .is_some_and(|holding| is_knowledge(&holding) && is_served(holding.mark))
        })
    }

    #[inline(never)]
    fn await_barrier(&mut self, shard: usize) -> Flow {
        self.relay.freshness.has_waited = true;
        self.engine.turn(|turn| {
            if turn.state.shards[shard].phase.is_up() {
                turn.request_barrier(shard, &self.client);
            } else {
                turn.state.to_wake.push(self.client.clone());
            }
        });
        self.stall()
    }

    /// A client that tracks keys takes the answer to `PING` to mean that it has every invalidation.
    pub(super) fn ping_after_barrier(&mut self, request: &Incoming) -> Flow {
        let ticket = self.relay.freshness.ticket(self.engine.as_sidecar());
        let behind = self.engine.turn(|turn| {
            let is_behind = |&index: &usize| {
                turn.state.shards[index].phase.is_up() && !turn.sidecar.gates.honours(index, ticket)
            };
            (0..turn.state.shards.len()).find(is_behind)
        });
        if let Some(shard) = behind {
            return self.await_barrier(shard);
        }
        self.collect_mail();
        self.answer_here(request)
    }
}

/// The first key, if there is one and a cluster would keep all of them together.
fn sole_slot_key<'a>(sidecar: &Sidecar, request: &Incoming<'a>) -> Option<&'a [u8]> {
    let slot_of = |key| {
        sidecar
            .gates
            .is_cluster()
            .then(|| crate::sidecar::link::slot_of(key))
    };
    request
        .keys()
        .next()
        .filter(|first| request.keys().all(|key| slot_of(key) == slot_of(first)))
}

impl Sidecar {
    /// The mark that a copy of this key must have to be read with no round trip, if any will do.
    #[inline(always)]
    pub(crate) fn begin_relaxed_read(&self, db: usize, key: &[u8]) -> Option<u8> {
        let mark = self.gates.trusted_mark(self.gates.shard_of(key));
        mark.filter(|_| self.policies.is_relaxed(key))
            .inspect(|_| self.touches.note_hit(db, key))
    }
}
