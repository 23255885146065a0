//! What stands between a request and its dispatch: checks, pauses, queueing and monitors.

use std::sync::atomic::Ordering;

use holdover_commands::Error;
use holdover_keyspace::Millis;
use holdover_resp::Protocol;

use super::{Session, dispatch::Flow, requests::Incoming};
use crate::{attention::Attention, catalog::Action};

/// Which commands are answered, as `CLIENT REPLY` set it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Replies {
    #[default]
    On,
    Off,
    /// Neither the present command nor the next.
    SkipNext,
    /// Not the present command.
    SkipThis,
}

#[derive(Default)]
pub(crate) struct Gate {
    pub replies: Replies,
    /// When a request that was put off is to be offered again, at the latest.
    pub stalled_until: Option<Millis>,
    /// The session is in no state that a data command must be checked against.
    pub is_open: bool,
    /// The present request was held back for blocked clients; that happens only once.
    held_until: Option<Millis>,
    /// How many requests of the present pipeline were.
    holds: u8,
    /// Monitors have seen the present request.
    is_shown: bool,
}

/// Past this many holds a pipeline runs on, or its pushes would go at the pace of the consumers.
const MAX_HOLDS: u8 = 4;

impl Gate {
    /// Input is offered: the rest of a stalled pipeline, or else a new one.
    #[inline]
    pub fn begin_input(&mut self) {
        if self.stalled_until.take().is_none() {
            self.holds = 0;
        }
    }
}

impl Session {
    #[inline]
    pub(super) fn serve(&mut self, request: &Incoming) -> Flow {
        let is_routine = self.gate.is_open
            && !self
                .engine
                .attention
                .get()
                .has_any(Attention::MONITORS | Attention::PAUSE | Attention::TURNS)
            && request.entry.is_some_and(|entry| {
                matches!(entry.handler, Action::Data { .. }) && entry.accepts(request.args.len())
            });
        (self.last_command, self.last_form) =
            (request.entry.map_or("NULL", |entry| entry.name), "");
        if is_routine {
            self.collect_answers();
            self.dispatch_timed(request)
        } else {
            self.serve_in_turn(|session| session.serve_with_checks(request))
        }
    }

    #[inline(never)]
    fn serve_with_checks(&mut self, request: &Incoming) -> Flow {
        self.collect_mail();
        let flow = self.muting(request.name(), |session| session.screen(request));
        if flow == Flow::Done {
            self.drop_errand();
            (self.gate.held_until, self.gate.is_shown) = (None, false);
            self.gate.replies = match self.gate.replies {
                Replies::SkipNext => Replies::SkipThis,
                Replies::SkipThis => Replies::On,
                lasting => lasting,
            };
            self.is_caching_flipped &= self.transaction.is_some() || request.name() == "client";
        }
        self.gate.is_open = self.is_authenticated
            && self.transaction.is_none()
            && self.gate.replies == Replies::On
            && self.gate.held_until.is_none()
            && !(self.gate.is_shown
                || self.is_caching_flipped
                || self.is_monitor
                || self.engine.scripts.is_busy()
                || self.is_resp2_subscriber());
        flow
    }

    /// Runs `answer`, and drops what it wrote if replies are off. Pushes always get through.
    pub(super) fn muting<T>(&mut self, name: &str, answer: impl FnOnce(&mut Self) -> T) -> T {
        if self.gate.replies == Replies::On || name.ends_with("subscribe") {
            return answer(self);
        }
        let start = self.reply.len();
        let held_mail = std::mem::replace(&mut self.holds_mail, true);
        let result = answer(self);
        self.holds_mail = held_mail;
        if self.gate.replies != Replies::On {
            self.reply.truncate(start);
        }
        result
    }

    fn screen(&mut self, request: &Incoming) -> Flow {
        if let Err(error) = self.check(request) {
            self.reject(request.name(), error);
            return Flow::Done;
        }
        if self.engine.scripts.is_busy() && self.answer_while_busy(request) {
            return Flow::Done;
        }
        if let Some(until) = self
            .paused_until(request)
            .or_else(|| self.held_back_until(request))
        {
            self.gate.stalled_until = Some(until);
            return Flow::NotNow;
        }
        let is_immediate = request
            .entry
            .is_some_and(|entry| matches!(entry.handler, Action::Immediate(_)));
        if self.transaction.is_some() && !is_immediate {
            if request.entry.is_none()
                && self.engine.sidecar.is_some()
                && let Some(flow) = self.screen_unknown(request)
            {
                return flow;
            }
            self.enqueue(request);
            return Flow::Done;
        }
        if request.name() == "exec" {
            let flow = self.dispatch_timed(request);
            if flow == Flow::Done {
                self.show_to_monitors(request);
            }
            return flow;
        }
        if !std::mem::replace(&mut self.gate.is_shown, true) {
            self.show_to_monitors(request);
        }
        self.dispatch_timed(request)
    }

    fn check(&mut self, request: &Incoming) -> Result<(), Error> {
        let name = request.name();
        match request.entry {
            None => self.check_unknown(request.args)?,
            Some(entry) if !entry.accepts(request.args.len()) => return Err(Error::Arity),
            Some(_) => {}
        }
        if !self.is_authenticated && !matches!(name, "auth" | "hello" | "quit" | "reset") {
            return Err(Error::new("NOAUTH Authentication required."));
        }
        if self.is_resp2_subscriber()
            && !name.ends_with("subscribe")
            && !matches!(name, "ping" | "quit" | "reset")
        {
            let words = if matches!(name, "client" | "config" | "pubsub") {
                2
            } else {
                1
            };
            let name = Error::quote(&request.args[..words].join(&b'|')).to_lowercase();
            return Err(Error::new(format!(
                "ERR Can't execute '{name}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context"
            )));
        }
        if self.is_monitor && request.keys().next().is_some() {
            return Err(Error::new("ERR Replica can't interact with the keyspace"));
        }
        Ok(())
    }

    pub(crate) fn is_resp2_subscriber(&self) -> bool {
        self.reply.protocol() == Protocol::Resp2 && !self.subscriptions.is_empty()
    }

    fn paused_until(&self, request: &Incoming) -> Option<Millis> {
        let pause = self.engine.present_pause()?;
        let writes = match request.name() {
            "publish" | "spublish" => true,
            "exec" => self
                .transaction
                .as_ref()
                .is_some_and(|transaction| transaction.demand.is_some()),
            _ => request.entry.is_none_or(|entry| entry.flags.writes),
        };
        let is_stopped = (pause.stops_reads || writes) && !self.client.profile.lock().is_replica;
        is_stopped.then_some(pause.until)
    }

    /// Lets blocked clients that were woken for this request's keys go first.
    fn held_back_until(&mut self, request: &Incoming) -> Option<Millis> {
        // With an upstream a blocked request stays in the input, and comes by here in its turn.
        if self.relay.is_blocked() {
            return None;
        }
        if let Some(until) = self.gate.held_until {
            let is_held =
                self.client.is_held_back.load(Ordering::Acquire) && self.engine.clock.now() < until;
            return is_held.then_some(until);
        }
        if self.gate.holds == MAX_HOLDS || !self.engine.attention.get().has_any(Attention::TURNS) {
            return None;
        }
        let hold_back = |request: &Incoming| {
            let keys: Vec<_> = request.keys().collect();
            self.engine
                .waiters
                .hold_back(self.db, &keys, &self.client, self.engine.clock.now())
        };
        self.gate.held_until = match &self.transaction {
            None => hold_back(request),
            Some(_) if request.name() != "exec" => None,
            Some(transaction) => transaction
                .requests
                .iter()
                .find_map(|kept| hold_back(&kept.request())),
        };
        self.gate.holds += u8::from(self.gate.held_until.is_some());
        self.gate.held_until
    }

    /// As in Redis, monitors do not see the commands that administer the server.
    pub(super) fn show_to_monitors(&self, request: &Incoming) {
        if self.engine.attention.get().has_any(Attention::MONITORS)
            && !matches!(
                request.name(),
                "config" | "monitor" | "shutdown" | "slowlog"
            )
        {
            let now = self.engine.clock.now();
            self.engine
                .monitors
                .show(now, self.db, &self.client.peer.address, request.args);
        }
    }
}
