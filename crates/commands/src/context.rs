//! What a handler works with, and the bookkeeping around it.

use holdover_keyspace::{Cause, Kind, Notice, View};
use holdover_resp::Reply;

use crate::{Command, Effects, Error, Event, Host};

/// The surroundings of a running command.
pub struct Context<'a, 'k> {
    /// The live keys, at one moment.
    pub view: &'a mut View<'k>,
    /// Takes exactly one reply.
    pub reply: &'a mut Reply,
    /// Takes what the journal and replicas need.
    pub effects: &'a mut Effects,
    /// Hears of changes.
    pub host: &'a mut dyn Host,
    has_changed: bool,
    has_propagated: bool,
    may_block: bool,
    block: Option<Box<Block>>,
    /// Keys that lost their last element. Their `del` event follows the event that emptied them.
    emptied: Vec<Notice>,
}

/// How a command went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// It changed data.
    pub changed: bool,
    /// Its reply is an error.
    pub failed: bool,
}

/// A blocking command's wish to be run again when one of its keys has data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    /// How long to wait; `None` is for ever.
    pub timeout_ms: Option<u64>,
    /// The type that can end the wait.
    pub wants: Kind,
    /// The command to run then, if it is not the same one.
    pub retry_with: Option<Vec<Vec<u8>>>,
    /// The reply where waiting is not allowed. At a timeout Redis always gives the null array.
    pub null: NullShape,
}

/// Which of RESP2's two nulls a command gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NullShape {
    /// `$-1`.
    Bulk,
    /// `*-1`.
    Array,
}

impl NullShape {
    /// Writes this null.
    pub fn write(self, reply: &mut Reply) {
        match self {
            Self::Bulk => reply.null(),
            Self::Array => reply.null_array(),
        }
    }
}

impl<'a, 'k> Context<'a, 'k> {
    /// A context in which blocking commands answer at once, as in a transaction.
    #[inline]
    pub fn new(
        view: &'a mut View<'k>,
        reply: &'a mut Reply,
        effects: &'a mut Effects,
        host: &'a mut dyn Host,
    ) -> Self {
        Self {
            view,
            reply,
            effects,
            host,
            has_changed: false,
            has_propagated: false,
            may_block: false,
            block: None,
            emptied: Vec::new(),
        }
    }

    /// Lets blocking commands wait; the caller must then ask [`take_block`](Self::take_block).
    #[inline]
    pub fn allow_blocking(mut self) -> Self {
        self.may_block = true;
        self
    }

    /// Runs a command, whose stripes the view must hold, and writes its reply or its error.
    ///
    /// A command that changed data is recorded as it was given, unless it
    /// [propagated](Self::propagate) something else.
    #[inline(always)]
    pub fn run(&mut self, command: &Command, args: &[&[u8]]) -> Outcome {
        (self.has_changed, self.has_propagated) = (false, false);
        let start = self.reply.len();
        let result = if command.accepts(args.len()) {
            (command.handler)(self, args)
        } else {
            Err(Error::Arity)
        };
        self.settle();
        if self.has_changed && !self.has_propagated {
            self.effects.record(self.view.db(), args);
        }
        let failed = result.is_err();
        if let Err(error) = result {
            self.reply.truncate(start);
            error.write(command.name, self.reply);
        }
        Outcome {
            changed: self.has_changed,
            failed,
        }
    }

    /// Reports a real change to `key`. Call it after the change.
    #[inline(always)]
    pub fn changed(&mut self, key: &[u8], event: Event) {
        self.has_changed = true;
        self.drain_notices();
        self.host.changed(self.view.db(), key, event);
        if !self.emptied.is_empty() {
            self.announce_emptied(Some(key));
        }
    }

    /// Reports a change that concerns no one key, such as a flush.
    pub fn changed_keyspace(&mut self) {
        self.has_changed = true;
    }

    /// Reports that commands run on this one's behalf wrote, and recorded their own effects.
    pub fn changed_by_others(&mut self) {
        (self.has_changed, self.has_propagated) = (true, true);
    }

    /// Records `args` in place of the running command. Effects must not depend on chance or on
    /// the time. It may be called more than once.
    #[inline]
    pub fn propagate(&mut self, args: &[&[u8]]) {
        self.has_propagated = true;
        self.drain_notices();
        self.effects.record(self.view.db(), args);
    }

    /// Says what to send to an upstream whose value may differ from ours, where that is not the
    /// running command as given. `args[1]` is the one key. Call it even if nothing changed here.
    #[inline]
    pub fn intend(&mut self, args: &[&[u8]]) {
        self.effects.intend(self.view.db(), args);
    }

    /// Asks to wait for data, or replies with the null where waiting is not allowed.
    pub fn block(&mut self, block: Block) {
        if self.may_block {
            self.block = Some(Box::new(block));
        } else {
            block.null.write(self.reply);
        }
    }

    /// The last command's wish to wait. If there is one, that command wrote no reply.
    #[inline]
    pub fn take_block(&mut self) -> Option<Block> {
        self.block.take().map(|block| *block)
    }

    /// Turns what the keyspace did by itself (expiry, eviction) into effects and events.
    /// [`run`](Self::run) does this; call it after using the view directly.
    #[inline(always)]
    pub fn settle(&mut self) {
        self.drain_notices();
        if !self.emptied.is_empty() {
            self.announce_emptied(None);
        }
    }

    #[inline]
    fn drain_notices(&mut self) {
        if self.view.has_notices() {
            self.report_notices();
        }
    }

    #[inline(never)]
    fn report_notices(&mut self) {
        for notice in self.view.notices() {
            let (db, key) = (notice.db, &notice.key[..]);
            let event = match &notice.cause {
                Cause::Created => Event::NEW,
                Cause::Emptied => {
                    self.emptied.push(notice);
                    continue;
                }
                Cause::Expired | Cause::Evicted => {
                    self.effects.record(db, &[b"DEL", key]);
                    if matches!(notice.cause, Cause::Expired) {
                        Event::EXPIRED
                    } else {
                        Event::EVICTED
                    }
                }
                Cause::FieldsExpired(fields) => {
                    let fields = fields.iter().map(|field| &field[..]);
                    let args: Vec<&[u8]> = [b"HDEL", key].into_iter().chain(fields).collect();
                    self.effects.record(db, &args);
                    Event::hash("hexpired")
                }
            };
            self.host.changed(db, key, event);
        }
    }

    #[inline(never)]
    fn announce_emptied(&mut self, only: Option<&[u8]>) {
        let is_due = |notice: &mut Notice| only.is_none_or(|key| *key == notice.key[..]);
        for notice in self.emptied.extract_if(.., is_due) {
            self.host.changed(notice.db, &notice.key, Event::DELETED);
        }
    }
}
