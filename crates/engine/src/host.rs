//! Runs commands on a locked view, and tells the rest of the engine what they did.

use std::sync::Arc;

use holdover_commands::{
    Block, Call, Command, Context, Effects, Error, Event, EventClass, Host, Outcome, Scripts, args,
    script::Busy,
};
use holdover_keyspace::{DATABASES, View};
use holdover_resp::Reply;

use crate::{
    Engine,
    attention::Attention,
    catalog::{Action, CATALOG},
    clients::Client,
    control,
    writes::Demand,
};

/// The engine's side of one stay under the stripes. Make it after locking, and
/// [`finish`](Self::finish) it before unlocking.
pub(crate) struct EngineHost<'e> {
    engine: &'e Engine,
    client: Option<&'e Client>,
    attention: Attention,
    /// The keys that commands read are remembered for the client's tracking.
    pub tracks_reads: bool,
    /// Data has changed.
    pub has_written: bool,
    /// A slow script may be stopped, and then leaves this for whoever runs it again.
    pub may_rerun_script: bool,
    pub stopped_script: Option<Busy>,
    /// Changed keys that blocked clients wait for.
    awaited: Vec<(usize, Box<[u8]>)>,
}

impl<'e> EngineHost<'e> {
    #[inline]
    pub fn new(engine: &'e Engine, client: Option<&'e Client>, effects: &mut Effects) -> Self {
        let attention = engine.attention.get();
        effects.set_recording(attention.has_any(Attention::JOURNAL | Attention::REPLICAS));
        Self {
            engine,
            client,
            attention,
            tracks_reads: false,
            has_written: false,
            may_rerun_script: false,
            stopped_script: None,
            awaited: Vec::new(),
        }
    }

    /// Runs a command that may not wait.
    #[inline(always)]
    pub fn run(
        &mut self,
        view: &mut View,
        reply: &mut Reply,
        effects: &mut Effects,
        command: &Command,
        args: &[&[u8]],
    ) -> Outcome {
        let outcome = Context::new(view, reply, effects, self).run(command, args);
        self.note(view, command, args, outcome);
        outcome
    }

    /// Runs a blocking command. If it gives a [`Block`], it wrote no reply.
    pub fn run_blocking(
        &mut self,
        view: &mut View,
        reply: &mut Reply,
        effects: &mut Effects,
        command: &Command,
        args: &[&[u8]],
    ) -> (Outcome, Option<Block>) {
        let mut context = Context::new(view, reply, effects, self).allow_blocking();
        let (outcome, block) = (context.run(command, args), context.take_block());
        self.note(view, command, args, outcome);
        (outcome, block)
    }

    #[inline(always)]
    fn note(&mut self, view: &mut View, command: &Command, args: &[&[u8]], outcome: Outcome) {
        self.has_written |= outcome.changed;
        if (self.tracks_reads || self.attention.has_any(Attention::NOTIFICATIONS))
            && !command.flags.writes
        {
            self.note_reads(view, command, args);
        }
    }

    #[inline(never)]
    fn note_reads(&mut self, view: &mut View, command: &Command, args: &[&[u8]]) {
        for key in command.key_positions(args).into_iter().map(|at| args[at]) {
            if let Some(client) = self.client.filter(|_| self.tracks_reads) {
                self.engine.tracking.remember(client, key);
            }
            if self.attention.has_any(Attention::NOTIFICATIONS) && view.peek(key).is_none() {
                self.engine
                    .pubsub
                    .notify_as(b'm', "keymiss", view.db(), key);
            }
        }
    }

    /// Reports what the keyspace did by itself while the view was used directly.
    #[inline(always)]
    pub fn settle(&mut self, view: &mut View, effects: &mut Effects) {
        if view.has_notices() {
            Context::new(view, &mut Reply::default(), effects, self).settle();
        }
    }

    /// Wakes waiters, and hands the effects to the journal and the replicas as one record.
    #[inline(always)]
    pub fn finish(&mut self, view: &mut View, effects: &mut Effects) {
        if !self.awaited.is_empty() {
            self.offer_to_waiters(view);
        }
        self.settle(view, effects);
        if !effects.is_empty() {
            self.engine.record(effects.as_bytes());
            effects.clear();
        }
    }

    #[inline(never)]
    fn offer_to_waiters(&mut self, view: &mut View) {
        let selected = view.db();
        for (db, key) in self.awaited.drain(..) {
            view.select(db);
            let kind = view.peek(&key).map(|item| item.kind());
            self.engine.waiters.offer(db, &key, kind, view.now());
        }
        view.select(selected);
    }

    #[inline(never)]
    fn tell_audience(&mut self, db: usize, key: &[u8], event: Event) {
        let (engine, attention) = (self.engine, self.attention);
        if attention.has_any(Attention::NOTIFICATIONS) {
            engine.pubsub.notify(db, key, event);
        }
        // The event that filled a new key follows.
        if event.class == EventClass::New {
            return;
        }
        if attention.has_any(Attention::WATCHES) {
            engine.watches.touch(db, key);
        }
        if attention.has_any(Attention::TRACKING) {
            // Unlike Redis, NOLOOP does not hide what a client's command merely made expire.
            let is_own = !matches!(event.class, EventClass::Expired | EventClass::Evicted)
                && event.name != "hexpired";
            let writer = self.client.filter(|_| is_own).map(|client| client.id);
            engine.tracking.invalidate(key, writer);
        }
        if attention.has_any(Attention::WAITERS)
            && event.class != EventClass::String
            && self
                .awaited
                .last()
                .is_none_or(|(last_db, last)| (*last_db, &**last) != (db, key))
            && engine.waiters.is_awaited(db, key)
        {
            self.awaited.push((db, key.into()));
        }
    }

    fn call_own(
        &mut self,
        view: &mut View,
        reply: &mut Reply,
        effects: &mut Effects,
        args: &[&[u8]],
    ) -> Result<(), Error> {
        let entry = CATALOG
            .get(args[0])
            .ok_or(Error::new("ERR Unknown Redis command called from script"))?;
        match entry.handler {
            _ if !entry.accepts(args.len()) => Err(Error::new(
                "ERR Wrong number of args calling Redis command from script",
            )),
            Action::Plain(handler) => handler(self.engine, reply, args),
            Action::Data { command, .. } if entry.name == "memory" => {
                self.run(view, reply, effects, command, args);
                Ok(())
            }
            _ if entry.name == "select" => {
                view.select(args::database(args[1])?);
                reply.ok();
                Ok(())
            }
            _ if entry.name == "info" => control::info::from_script(self.engine, reply, args),
            _ => Err(Error::new(
                "ERR This Redis command is not allowed from script",
            )),
        }
    }

    fn try_call(&mut self, call: &mut Call) -> Result<(), Error> {
        let Some(command) = call.command else {
            return self.call_own(call.view, call.reply, call.effects, call.args);
        };
        if command.flags.writes {
            // As in Redis, a script that has begun to write is not stopped halfway for memory.
            let is_memory_full =
                !self.has_written && !call.allows_oom && self.engine.keyspace.is_over_limit();
            let bytes = call.args.iter().map(|arg| arg.len()).sum();
            self.engine
                .check_write(Demand::of(command, bytes), is_memory_full)?;
        }
        self.run(call.view, call.reply, call.effects, command, call.args);
        Ok(())
    }
}

impl Host for EngineHost<'_> {
    #[inline]
    fn changed(&mut self, db: usize, key: &[u8], event: Event) {
        let audience = Attention::WATCHES
            | Attention::TRACKING
            | Attention::WAITERS
            | Attention::NOTIFICATIONS;
        if self.attention.has_any(audience) {
            self.tell_audience(db, key, event);
        }
    }

    fn flushed(&mut self, db: Option<usize>) {
        for db in db.map_or(0..DATABASES, |db| db..db + 1) {
            self.engine.watches.touch_existing(db);
        }
        self.engine.tracking.invalidate_all();
    }

    /// Unlike Redis, this also tells tracking clients, whose copies are now wrong.
    fn swapped(&mut self, a: usize, b: usize) {
        for db in [a, b] {
            self.flushed(Some(db));
            let keys = self.engine.waiters.awaited_keys(db);
            self.awaited.extend(keys.into_iter().map(|key| (db, key)));
        }
    }

    fn call(&mut self, mut call: Call) {
        if self.attention.has_any(Attention::MONITORS) {
            self.engine
                .monitors
                .show(call.view.now(), call.view.db(), "lua", call.args);
        }
        if let Err(error) = self.try_call(&mut call) {
            error.write(&Error::quote(call.args[0]).to_lowercase(), call.reply);
        }
    }

    fn take_over_script(&mut self, busy: Busy) -> bool {
        self.stopped_script = self.may_rerun_script.then_some(busy);
        self.may_rerun_script
    }

    fn scripts(&self) -> &Arc<Scripts> {
        &self.engine.scripts
    }
}

impl Engine {
    /// Reports the expiries and evictions of a view that no command ran on.
    pub(crate) fn report(&self, view: &mut View) {
        if !self.is_heard() {
            return;
        }
        let mut effects = Effects::default();
        EngineHost::new(self, None, &mut effects).finish(view, &mut effects);
    }

    /// Whether [`report`](Self::report) has anyone to tell. Ask it under the key's lock.
    #[inline]
    pub(crate) fn is_heard(&self) -> bool {
        !self.attention.get().is_unheard() || self.sidecar.is_some()
    }
}
