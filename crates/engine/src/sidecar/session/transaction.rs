//! `WATCH` and `EXEC` with an upstream.

use holdover_commands::Error;
use holdover_keyspace::Stripes;

use super::is_for_upstream;
use crate::Session;
use crate::catalog::Action;
use crate::operator::readiness::Verdict;
use crate::session::transaction::{Transaction, aborted};
use crate::session::{Flow, Incoming};
use crate::sidecar::job::{Job, JobKind, Step};
use crate::sidecar::link::ConnectionId;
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

impl Turn<'_> {
    /// Sends a command of a session that watches keys, on the connection that watches them.
    pub(super) fn submit_watched(&mut self, id: ConnectionId, job: Job) -> Result<(), Job> {
        let route = self.route(&job.steps(), None);
        match (route, self.shard_of_connection(id)) {
            (Route::Upstream(shard), Some(watching)) if shard == watching => {
                self.send_plainly(id, shard, job, false);
                Ok(())
            }
            _ => self.submit(job),
        }
    }
}

impl Session {
    pub(super) fn relay_watch(&mut self, request: &Incoming) -> Flow {
        if self.transaction.is_some() {
            return self.answer_here(request);
        }
        let (engine, step) = (self.engine.clone(), Step::new(request.args.into(), self.db));
        self.sample(&step);
        let steps = std::slice::from_ref(&step);
        engine.turn(|turn| match (turn.route(steps, None), self.relay.watch) {
            (Route::Upstream(shard), None | Some(Watch::Upstream(_))) => {
                let id = if let Some(Watch::Upstream(id)) = self.relay.watch {
                    id
                } else {
                    turn.take_private(shard)
                };
                self.relay.watch = Some(Watch::Upstream(id));
                match turn.shard_of_connection(id) {
                    None => self.finish_errand(|reply| reply.ok()),
                    Some(watching) if watching != shard => self.fail_errand(Error::new(CROSS_SLOT)),
                    Some(_) => {
                        turn.send_plainly(
                            id,
                            shard,
                            self.new_job(JobKind::Watch, request.raw),
                            false,
                        );
                        self.note_sent(Ok(()), false)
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
            (Route::Wait, _) => {
                turn.wait_for_change(&self.client);
                self.stall()
            }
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
        let job = self.new_job(JobKind::Transaction, transaction.requests.raw());
        let steps = job.steps();
        let is_sendable = |step: &Step| {
            let is_plain = matches!(
                step.entry.map(|entry| entry.handler),
                Some(Action::Plain(_))
            );
            is_for_upstream(step)
                || is_plain
                || matches!(step.name(), "select" | "unwatch" | "info")
        };
        let own = steps.iter().find(|step| !is_sendable(step)).map(Step::name);
        let is_all_own = !steps
            .iter()
            .any(|step| is_for_upstream(step) || step.name().ends_with("subscribe"))
            && self.relay.watch.is_none();
        let (writes, last_db) = (
            steps.iter().any(Step::writes),
            steps.iter().rev().find_map(Step::selected_db),
        );
        if own.is_none() && !is_all_own {
            steps.iter().for_each(|step| self.sample(step));
        }
        drop(steps);
        let flow = if self.relay.watch.is_some() && own.is_none() && self.relay.inbox.owed() == 1 {
            self.send_watched_transaction(job, writes)
        } else {
            self.relay.inbox.cancel(job.reply_to);
            match own {
                None if !is_all_own => {
                    self.send_job(JobKind::Transaction, transaction.requests.raw(), writes)
                }
                _ if self.relay.owes_answers() => self.stall(),
                Some(name) if !is_all_own => self.fail_errand(aborted(Error::new(format!(
                    "'{name}' cannot be part of a transaction that goes to the upstream"
                )))),
                _ => {
                    self.run_transaction(transaction)
                        .unwrap_or_else(|error| self.fail("exec", aborted(error)));
                    Flow::Done
                }
            }
        };
        self.db = last_db.filter(|_| flow == Flow::Done).unwrap_or(self.db);
        flow
    }

    fn send_watched_transaction(&mut self, mut job: Job, writes: bool) -> Flow {
        let engine = self.engine.clone();
        let outcome = engine.turn(|turn| {
            let steps = job.steps();
            let watching = if let Some(Watch::Upstream(id)) = self.relay.watch {
                turn.shard_of_connection(id).map(|shard| (id, shard))
            } else {
                None
            };
            let names_no_key = steps.iter().all(|step| step.keys().next().is_none());
            let route = turn.route(
                &steps,
                watching.map(|(_, shard)| shard).filter(|_| names_no_key),
            );
            match (route, watching) {
                (Route::Upstream(shard), _)
                    if turn.state.shards[shard].rights.multi_error.is_some() =>
                {
                    turn.refuse_transaction(shard, &job)
                }
                (Route::Upstream(shard), Some((id, watched))) if shard == watched => {
                    drop(steps);
                    job.kind = JobKind::WatchedTransaction;
                    (self.relay.watch, self.relay.is_exclusive) = (None, true);
                    turn.send_plainly(id, shard, job, false);
                }
                (Route::Upstream(_), Some(_)) => {
                    turn.answer_error(&job.reply_to, Error::new(CROSS_SLOT))
                }
                (Route::Fail(error), _) => turn.answer_error(&job.reply_to, error),
                (Route::Wait, Some(_)) => {
                    drop(steps);
                    turn.wait_for_change(&self.client);
                    return Err(job);
                }
                (Route::Here, _) if self.is_intact_here(turn) => drop(turn.run_here(&job, &steps)),
                _ => turn.answer(&job.reply_to, |reply| reply.null_array()),
            }
            Ok(())
        });
        self.note_sent(outcome, writes)
    }

    /// Every write in an outage takes a turn, so what this finds holds for the rest of this one.
    fn is_intact_here(&mut self, turn: &Turn) -> bool {
        let mut view = turn.engine.keyspace.lock(Stripes::ALL, 0);
        let mut host = crate::host::EngineHost::new(turn.engine, None, &mut self.effects);
        self.relay.watch == Some(Watch::Here(turn.state.route_version))
            && !self.is_watch_broken(&mut view, &mut host)
    }
}
