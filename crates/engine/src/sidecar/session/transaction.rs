//! `WATCH` and `EXEC` with an upstream.

use holdover_commands::Error;
use holdover_keyspace::Stripes;
use holdover_resp::Reply;

use super::{Errand, is_for_upstream};
use crate::Session;
use crate::catalog::Action;
use crate::operator::readiness::Verdict;
use crate::session::transaction::{Transaction, aborted};
use crate::session::unknown::unknown;
use crate::session::{Flow, Incoming};
use crate::sidecar::job::{JobKind, Step, steps_of};
use crate::sidecar::link::ConnectionId;
use crate::sidecar::mailbox::Inbox;
use crate::sidecar::outage::Refusal;
use crate::sidecar::routing::{CROSS_SLOT, Route};
use crate::sidecar::state::Turn;

/// Who watches a session's keys.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Watch {
    /// The upstream, on this connection. If that is gone, the transaction aborts.
    Upstream(ConnectionId),
    /// This node, in an outage that began at this version of the routes.
    Here(u64),
    /// Nobody has watched all the time.
    Broken,
}

/// Whether the upstream can run a command in a transaction just as this node would.
fn is_sendable(step: &Step) -> bool {
    is_for_upstream(step)
        || step
            .entry
            .is_some_and(|entry| matches!(entry.handler, Action::Plain(_)))
        || matches!(step.name(), "select" | "unwatch" | "info")
}

impl Session {
    /// The connection that watches the session's keys, and its shard, if it is still open.
    #[inline]
    pub(super) fn watching(&self, turn: &mut Turn) -> Option<(ConnectionId, usize)> {
        match self.relay.watch? {
            Watch::Upstream(id) => Some((id, turn.shard_of_connection(id)?)),
            Watch::Here(_) | Watch::Broken => None,
        }
    }

    pub(super) fn relay_watch(&mut self, request: &Incoming) -> Flow {
        if self.transaction.is_some() {
            return self.answer_here(request);
        }
        let step = Step::of(request, self.db);
        let steps = std::slice::from_ref(&step);
        self.engine.clone().turn(|turn| {
            turn.sample(&self.client, steps);
            match (turn.route(JobKind::Watch, steps, None), self.relay.watch) {
                (Route::Upstream(shard), None | Some(Watch::Upstream(_))) => {
                    self.relay
                        .watch
                        .get_or_insert_with(|| Watch::Upstream(turn.take_private(shard)));
                    match self.watching(turn) {
                        None => self.finish_errand(|reply| reply.ok()),
                        Some((_, watched)) if watched != shard => {
                            self.fail_errand(Error::new(CROSS_SLOT))
                        }
                        Some((id, _)) => {
                            let job = self.accept_job(JobKind::Watch, request.raw, steps);
                            turn.send_plainly(id, shard, job, false);
                            Flow::Done
                        }
                    }
                }
                (Route::Here, _) if turn.judge_step(&step) != Verdict::Answered => {
                    self.fail_errand(turn.refusal(Refusal::Class(turn.judge_step(&step)), "watch"))
                }
                (Route::Here, None | Some(Watch::Here(_))) => {
                    self.relay
                        .watch
                        .get_or_insert(Watch::Here(turn.state.route_version));
                    self.answer_here(request)
                }
                (Route::Here | Route::Upstream(_), watch) => {
                    if let Some(Watch::Upstream(id)) = watch {
                        turn.unwatch(id);
                    }
                    self.relay.watch = Some(Watch::Broken);
                    self.finish_errand(|reply| reply.ok())
                }
                (Route::Fail(error), _) => self.fail_errand(error),
                (Route::Wait, _) => self.await_change(turn),
            }
        })
    }

    /// Refuses to queue a command that the upstream does not have either. `None` if it may be queued.
    pub(crate) fn screen_unknown(&mut self, request: &Incoming) -> Option<Flow> {
        if !self.engine.turn(|turn| turn.lacks_command(request.args[0])) {
            return None;
        }
        // A module may have been loaded since the upstream last listed its commands.
        let mut inbox = match self.relay.errand.take() {
            Some(Errand::Inquiring(inbox)) => inbox,
            _ => {
                let mut inbox = Inbox::new(&self.client, false);
                self.engine.turn(|turn| turn.ask_for_commands(&mut inbox));
                inbox
            }
        };
        inbox.collect(&mut Reply::default());
        if inbox.owed() > 0 {
            self.relay.errand = Some(Errand::Inquiring(inbox));
            return Some(self.stall());
        }
        self.engine
            .turn(|turn| turn.lacks_command(request.args[0]))
            .then(|| {
                self.reject("", unknown(request.args));
                Flow::Done
            })
    }

    pub(crate) fn end_upstream_watch(&mut self) {
        if let Some(Watch::Upstream(id)) = self.relay.watch.take() {
            self.engine.turn(|turn| turn.unwatch(id));
        }
    }

    pub(super) fn relay_exec(&mut self, request: &Incoming) -> Flow {
        let Some(transaction) = self
            .transaction
            .take_if(|transaction| !transaction.is_doomed)
        else {
            if self.transaction.is_some() {
                self.end_upstream_watch();
            }
            return self.answer_here(request);
        };
        let flow = self.send_transaction(&transaction);
        match flow {
            Flow::NotNow => self.transaction = Some(transaction),
            Flow::Done => {
                self.end_upstream_watch();
                self.unwatch();
            }
        }
        flow
    }

    fn send_transaction(&mut self, transaction: &Transaction) -> Flow {
        let requests = transaction.requests.raw();
        let steps = steps_of(requests, self.db);
        let is_watched = self.relay.watch.is_some();
        let needs_upstream = is_watched
            || steps
                .iter()
                .any(|step| is_for_upstream(step) || step.name().ends_with("subscribe"));
        let flow = match steps.iter().find(|step| !is_sendable(step)) {
            None if needs_upstream && !is_watched => {
                self.send_job(JobKind::Transaction, requests, &steps)
            }
            _ if self.relay.owes_answers() => self.stall(),
            None if is_watched => self.send_watched_transaction(requests, &steps),
            Some(own) if needs_upstream => self.fail_errand(aborted(Error::new(format!(
                "'{}' cannot be part of a transaction that goes to the upstream",
                own.name()
            )))),
            _ => {
                self.run_transaction(transaction)
                    .unwrap_or_else(|error| self.fail("exec", aborted(error)));
                Flow::Done
            }
        };
        if flow == Flow::Done {
            self.db = steps
                .iter()
                .rev()
                .find_map(Step::selected_db)
                .unwrap_or(self.db);
        }
        flow
    }

    fn send_watched_transaction(&mut self, requests: &[u8], steps: &[Step]) -> Flow {
        self.engine.clone().turn(|turn| {
            let (kind, watching) = (JobKind::WatchedTransaction, self.watching(turn));
            let names_no_key = steps.iter().all(|step| step.keys().next().is_none());
            let route = turn.route(
                kind,
                steps,
                watching.filter(|_| names_no_key).map(|(_, shard)| shard),
            );
            if matches!(route, Route::Wait) && watching.is_some() {
                return self.await_change(turn);
            }
            turn.sample(&self.client, steps);
            let job = self.accept_job(kind, requests, steps);
            match (route, watching) {
                (Route::Upstream(shard), Some((id, watched))) if shard == watched => {
                    (self.relay.watch, self.relay.is_exclusive) = (None, true);
                    turn.send_plainly(id, shard, job, false);
                }
                (Route::Upstream(_), Some(_)) => {
                    turn.answer_error(&job.reply_to, Error::new(CROSS_SLOT))
                }
                (Route::Fail(error), _) => turn.answer_error(&job.reply_to, error),
                (Route::Here, _) if self.is_intact_here(turn) => drop(turn.run_here(&job, steps)),
                _ => turn.answer(&job.reply_to, |reply| reply.null_array()),
            }
            Flow::Done
        })
    }

    /// Every write in an outage takes a turn, so what this finds holds for the rest of this one.
    fn is_intact_here(&mut self, turn: &Turn) -> bool {
        let mut view = turn.engine.keyspace.lock(Stripes::ALL, 0);
        let mut host = crate::host::EngineHost::new(turn.engine, None, &mut self.effects);
        self.relay.watch == Some(Watch::Here(turn.state.route_version))
            && !self.is_watch_broken(&mut view, &mut host)
    }
}
