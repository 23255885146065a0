//! Running a job on what this node holds.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use holdover_commands::{
    Block, Call, Class, Command, Context, Effects, Error, Event, EventClass, Host, Scripts, args,
};
use holdover_keyspace::{Keyspace, Stripes, View};
use holdover_resp::Reply;
use smallvec::SmallVec;

use super::judge::Refusal;
use super::recorder::{Changed, Outset, Recorder};
use crate::catalog::Action;
use crate::clients::Client;
use crate::host::EngineHost;
use crate::operator::readiness::Verdict;
use crate::sidecar::job::{Job, JobKind, Step};
use crate::sidecar::state::Turn;

/// What running a job here needs to know of it, besides its steps.
pub(in crate::sidecar) struct Origin<'a> {
    pub kind: JobKind,
    pub client: &'a Client,
    /// The length of its requests.
    pub bytes: usize,
    /// The buffer that they lie in, if a key may keep it.
    pub buffer: Option<&'a Arc<Vec<u8>>>,
    pub tracks_reads: bool,
    pub was_in_flight: bool,
}

/// Stands between commands and the engine's host, to see what they change.
struct Execution<'t, 'e> {
    turn: &'t mut Turn<'e>,
    host: EngineHost<'t>,
    job: &'t Origin<'t>,
    recorder: Recorder,
    /// The keys that the present command has changed.
    changed: Changed,
    /// Why the running script may not write.
    write_ban: Option<Refusal>,
    /// A script tried what it may not, and that is its answer even if it caught the error.
    script_refusal: Option<Error>,
    block: Option<Block>,
}

#[inline]
fn stripes_of(keyspace: &Keyspace, steps: &[Step]) -> Stripes {
    let mut stripes = Stripes::NONE;
    for step in steps {
        match step.data() {
            Some((command, _)) if command.flags.locks_all => return Stripes::ALL,
            Some(_) => step
                .keys()
                .for_each(|key| stripes = stripes.with(keyspace.hash(key))),
            None => {}
        }
    }
    stripes
}

impl Turn<'_> {
    /// Answers a job. One that finds nothing and may wait gets an empty answer, and its wish is returned.
    pub(in crate::sidecar) fn run_here(&mut self, job: &Job, steps: &[Step]) -> Option<Block> {
        let mut reply = Reply::new(job.reply_to.protocol());
        reply.set_ceiling(self.engine.reply_ceiling());
        let origin = Origin {
            kind: job.kind,
            client: job.reply_to.client(),
            bytes: job.requests.len(),
            buffer: job.requests.buffer(),
            tracks_reads: job.tracks_reads,
            was_in_flight: job.was_in_flight,
        };
        let (is_guess, block) = self.run_into(&origin, steps, &mut reply);
        if reply.has_overflowed() {
            origin.client.kill_as_slow();
        }
        self.answer_guessing(&job.reply_to, is_guess, |out| out.raw(reply.as_bytes()));
        // The invalidations that its own writes caused have gone ahead of the answer.
        if job.tracks_reads && steps.iter().any(Step::writes) {
            self.track_reads(job, steps, false);
        }
        block
    }

    /// As [`run_here`](Self::run_here), with the answer added to `reply`. Also returns whether that
    /// took a key that is not held for missing.
    pub(in crate::sidecar) fn run_into(
        &mut self,
        job: &Origin,
        steps: &[Step],
        reply: &mut Reply,
    ) -> (bool, Option<Block>) {
        let write_ban = match self.admit(job, steps) {
            Ok(write_ban) => write_ban,
            Err(error) => {
                error.write("", reply);
                return (false, None);
            }
        };
        let disk_reads = self.state.counts.disk_reads;
        let (is_guess, block) = self.execute(job, steps, write_ban, reply);
        let is_read = |step: &&Step| matches!(step.class(), Some(Class::Read));
        let reads = steps.iter().filter(is_read).count();
        if reads > 0 && !is_guess && self.state.counts.disk_reads == disk_reads {
            self.sidecar.memory_hits.fetch_add(reads as u64, Relaxed);
        }
        self.shelve_pending();
        (is_guess, block)
    }

    fn execute(
        &mut self,
        job: &Origin,
        steps: &[Step],
        write_ban: Option<Refusal>,
        reply: &mut Reply,
    ) -> (bool, Option<Block>) {
        let engine = self.engine;
        engine.make_room(job.bytes);
        let mut view = engine.keyspace.lock(stripes_of(&engine.keyspace, steps), 0);
        if let Some(buffer) = job.buffer {
            view.offer(buffer.clone());
        }
        let mut effects = std::mem::take(&mut self.state.effects);
        let host = EngineHost::new(engine, Some(job.client), &mut effects);
        effects.set_wants_intents(true);
        let mut execution = Execution {
            turn: self,
            host,
            job,
            recorder: Recorder::default(),
            changed: Changed::new(),
            write_ban,
            script_refusal: None,
            block: None,
        };
        if job.kind.is_transaction() {
            reply.array(steps.len());
        }
        for step in steps {
            view.select(step.db);
            if let Err(error) = execution.run_step(&mut view, reply, &mut effects, step) {
                error.write(step.name(), reply);
            }
        }
        let (state, is_guess) = (&mut *execution.turn.state, execution.recorder.has_guessed);
        execution
            .recorder
            .finish(state, &mut view, job.was_in_flight);
        execution.host.finish(&mut view, &mut effects);
        effects.clear();
        state.effects = effects;
        (is_guess, execution.block)
    }
}

impl Execution<'_, '_> {
    fn run_step(
        &mut self,
        view: &mut View,
        reply: &mut Reply,
        effects: &mut Effects,
        step: &Step,
    ) -> Result<(), Error> {
        match step.entry.map(|entry| entry.handler) {
            Some(Action::Data {
                command, handling, ..
            }) if handling.is_script => {
                let start = reply.len();
                Context::new(view, reply, effects, self).run(command, &step.args);
                self.script_refusal.take().map_or(Ok(()), |refusal| {
                    reply.truncate(start);
                    Err(refusal)
                })
            }
            Some(Action::Data { command, .. }) => {
                self.run_data(view, reply, effects, command, step)
            }
            Some(Action::Plain(handler)) => handler(self.turn.engine, reply, &step.args),
            _ if step.name() == "select" => args::database(step.args[1]).map(|_| reply.ok()),
            _ if step.name() == "unwatch" => {
                reply.ok();
                Ok(())
            }
            _ => Err(self
                .turn
                .refusal(Refusal::Class(Verdict::Unsupported), step.name())),
        }
    }

    fn run_data(
        &mut self,
        view: &mut View,
        reply: &mut Reply,
        effects: &mut Effects,
        command: &Command,
        step: &Step,
    ) -> Result<(), Error> {
        let mut outset = Outset::of(step, view);
        if let Err(cause) = self
            .recorder
            .look_before(self.turn, view, step, &mut outset)
        {
            return Err(self
                .turn
                .refusal(Refusal::Disk(cause.to_string()), command.name));
        }
        self.changed.clear();
        effects.clear();
        let may_block = self.job.kind == JobKind::Blocking;
        let context = Context::new(view, reply, effects, self);
        let mut context = if may_block {
            context.allow_blocking()
        } else {
            context
        };
        let (outcome, block) = (context.run(command, &step.args), context.take_block());
        self.block = block;
        if !outcome.failed {
            self.recorder.look_after(
                self.turn,
                view,
                step,
                &mut outset,
                &mut self.changed,
                effects.intents(),
            );
        }
        if self.job.tracks_reads && !command.flags.writes {
            step.keys()
                .for_each(|key| self.turn.engine.tracking.remember(self.job.client, key));
        }
        Ok(())
    }

    /// Why a script may not make this call, if it may not.
    fn forbid(&mut self, step: &Step) -> Option<Error> {
        let writes = step.is_publish() || (step.entry.is_some() && step.changes_data());
        let refusal = match step.class() {
            None if self.turn.is_upstream_command(step.args[0]) => {
                Refusal::Class(Verdict::Unsupported)
            }
            None => return None,
            _ if step
                .keys()
                .any(|key| self.turn.sidecar.policies.is_strict(key)) =>
            {
                Refusal::Class(Verdict::Strict)
            }
            _ if writes && self.write_ban.is_some() => self.write_ban.take()?,
            Some(Class::WholeKeyspace) => Refusal::Class(self.turn.judge_step(step)),
            _ if matches!(step.name(), "move" | "copy" | "info" | "pubsub")
                && (step.name() != "copy" || step.has_option(3, "db")) =>
            {
                Refusal::Class(Verdict::Unsupported)
            }
            _ => return None,
        };
        let is_allowed = matches!(refusal, Refusal::Class(Verdict::Answered));
        (!is_allowed).then(|| {
            self.turn
                .refusal(refusal, &Error::quote(step.args[0]).to_lowercase())
        })
    }
}

impl Host for Execution<'_, '_> {
    fn changed(&mut self, db: usize, key: &[u8], event: Event) {
        if !matches!(
            event.class,
            EventClass::Expired | EventClass::Evicted | EventClass::New
        ) && event.name != "hexpired"
        {
            self.changed.push(SmallVec::from_slice(key));
        }
        self.host.changed(db, key, event);
    }

    fn flushed(&mut self, db: Option<usize>) {
        self.host.flushed(db);
    }

    fn swapped(&mut self, a: usize, b: usize) {
        self.host.swapped(a, b);
    }

    fn call(&mut self, call: Call) {
        let step = Step::new(call.args.into(), call.view.db());
        let is_well_formed = step
            .entry
            .is_none_or(|entry| entry.accepts(step.args.len()));
        if self.script_refusal.is_none() && is_well_formed {
            self.script_refusal = self.forbid(&step);
        }
        let result = match (self.script_refusal.clone(), call.command) {
            (Some(refusal), _) => Err(refusal),
            (None, Some(command)) => {
                self.run_data(call.view, call.reply, call.effects, command, &step)
            }
            (None, None) => return self.host.call(call),
        };
        if let Err(error) = result {
            error.write(step.name(), call.reply);
        }
    }

    fn scripts(&self) -> &Arc<Scripts> {
        self.host.scripts()
    }
}
