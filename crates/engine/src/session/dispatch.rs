//! Where a request goes once it has passed the gate, and how one is run on this node.

use holdover_commands::Command;

use super::{Session, requests::Incoming};
use crate::{
    catalog::{Action, Entry},
    host::EngineHost,
    writes::Demand,
};

/// A shorter request is not worth keeping with its string, which is copied over the old one.
const LEAST_KEPT_BYTES: usize = 32 << 10;

/// Whether a request was taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flow {
    Done,
    /// It stays in the input, and is offered again after a wake.
    NotNow,
}

impl Session {
    /// Routes a request that is authenticated, fits its arity and is not being queued.
    /// A blocked command comes through here again when its turn comes.
    #[inline]
    pub(super) fn dispatch(&mut self, request: &Incoming) -> Flow {
        if self.engine.sidecar.is_some() {
            return self.relay_request(request);
        }
        match request.entry {
            Some(&Entry {
                handler: Action::Data { command, .. },
                ..
            }) => self.run_data(command, request),
            _ => self.run_own(request),
        }
        Flow::Done
    }

    /// Runs a data command on this node's keyspace.
    #[inline]
    pub(crate) fn run_data(&mut self, command: &Command, request: &Incoming) {
        let (engine, args) = (&*self.engine, request.args);
        if command.flags.writes
            && let Err(error) = engine.admit_write(Demand::of(command, request.raw.len()))
        {
            return self.fail(command.name, error);
        }
        let mut view = match request.first_hash {
            Some(hash) if !command.flags.locks_all => engine.keyspace.lock_key(hash, self.db),
            _ => engine
                .keyspace
                .lock(command.stripes(&engine.keyspace, args), self.db),
        };
        if let Some(buffer) = &self.offered_input
            && buffer.len() >= LEAST_KEPT_BYTES
        {
            view.offer(buffer.clone());
        }
        // Under the lock, so that a write's invalidation precedes any reply that shows the write.
        if !self.holds_mail {
            self.client.collect_mail(&mut self.reply);
        }
        let mut host = EngineHost::new(engine, Some(&self.client), &mut self.effects);
        host.tracks_reads = self.tracks_reads();
        host.may_rerun_script = command.flags.locks_all;
        let outcome = if command.flags.blocking {
            let (outcome, block) =
                host.run_blocking(&mut view, &mut self.reply, &mut self.effects, command, args);
            if let Some(block) = block {
                super::blocking::begin(
                    &mut self.wait,
                    engine,
                    &self.client,
                    &mut view,
                    request,
                    block,
                );
            }
            outcome
        } else {
            self.reply.allow_loans(self.lends_values);
            let outcome = host.run(&mut view, &mut self.reply, &mut self.effects, command, args);
            self.reply.allow_loans(false);
            outcome
        };
        host.finish(&mut view, &mut self.effects);
        self.has_written |= host.has_written;
        self.tally.count_command(outcome.failed);
        if let Some(busy) = host.stopped_script {
            drop(view);
            self.rerun_script(command, request, busy);
        }
    }

    /// Runs any request that is not a data command.
    #[inline(never)]
    pub(crate) fn run_own(&mut self, request: &Incoming) {
        let args = request.args;
        let result = match request.entry.map(|entry| entry.handler) {
            Some(Action::Plain(_)) if self.is_resp2_subscriber() && request.name() == "ping" => {
                self.ping_as_subscriber(args)
            }
            Some(Action::Plain(handler)) => handler(&self.engine, &mut self.reply, args),
            Some(
                Action::Session(handler) | Action::Unlocked(handler) | Action::Immediate(handler),
            ) => handler(self, args),
            Some(Action::Data { .. }) | None => super::unknown::answer(args, &mut self.reply),
        };
        self.tally.commands += 1;
        if let Err(error) = result {
            self.fail(request.name(), error);
        }
    }
}
