//! Where a job is answered: upstream, here, later, or not at all.

use holdover_commands::{Class, Error};

use super::job::{Job, JobKind, Step};
use super::link::{Phase, slot_of};
use super::outage::Refusal;
use super::state::Turn;
use crate::operator::readiness::Verdict;

pub(super) enum Route {
    Upstream(usize),
    Here,
    /// Until the mode changes or replay moves on.
    Wait,
    Fail(Error),
}

pub(super) const CROSS_SLOT: &str = "CROSSSLOT Keys in request don't hash to the same slot";

impl Turn<'_> {
    #[inline]
    pub fn route(&mut self, steps: &[Step], wanted_shard: Option<usize>) -> Route {
        let Some(index) = wanted_shard.or_else(|| self.shard_for(steps)) else {
            return Route::Fail(Error::new(CROSS_SLOT));
        };
        let shard = &self.state.shards[index];
        match shard.phase {
            Phase::Starting => Route::Wait,
            Phase::Down | Phase::Unused => Route::Here,
            Phase::Rejected => {
                Route::Fail(self.refusal(Refusal::Rejected(shard.cause.clone()), ""))
            }
            // A rehearsed outage begins once all that is in flight has been answered.
            _ if self.now < self.state.drill_until => Route::Wait,
            _ if steps.iter().any(|step| !shard.rights.may_select(step.db)) => {
                Route::Fail(Error::new("ERR DB index is out of range"))
            }
            Phase::Normal => Route::Upstream(index),
            Phase::Recovering => self.route_in_recovery(steps, index),
        }
    }

    /// `None` if the keys lie in different slots of a cluster.
    #[inline]
    pub fn shard_for(&self, steps: &[Step]) -> Option<usize> {
        if !self.sidecar.gates.is_cluster() {
            return Some(0);
        }
        if steps.iter().any(Step::covers_keyspace) && self.primaries().count() > 1 {
            return None;
        }
        let channels = steps
            .iter()
            .filter(|step| step.name() == "spublish")
            .map(|step| step.args[1]);
        let mut slots = steps
            .iter()
            .flat_map(Step::keys)
            .chain(channels)
            .map(slot_of);
        match slots.next() {
            Some(slot) => slots
                .all(|other| other == slot)
                .then(|| self.sidecar.gates.owner(slot)),
            None => Some(self.any_shard()),
        }
    }

    /// The best shard for a command that names no key.
    pub fn any_shard(&self) -> usize {
        let rank = |phase: Phase| (phase != Phase::Normal, !phase.is_up());
        self.primaries()
            .min_by_key(|&index| rank(self.state.shards[index].phase))
            .unwrap_or(0)
    }

    /// The upstream is right about every key that has no write waiting here.
    fn route_in_recovery(&mut self, steps: &[Step], shard: usize) -> Route {
        let backlog = &self.state.backlog;
        let pending = || {
            steps
                .iter()
                .flat_map(|step| step.keys().map(|key| backlog.is_pending(step.db, key)))
        };
        let is_opaque = steps.iter().any(Step::is_opaque);
        if !is_opaque && !pending().any(|is_pending| is_pending) {
            return Route::Upstream(shard);
        }
        if self.state.replay.is_stalled(self.now, self.state.timeout) {
            // A value that is made here would lack a write that the upstream has yet to acknowledge.
            let is_awaited = |step: &Step| {
                step.keys().any(|key| {
                    !backlog.is_pending(step.db, key) && self.is_being_written(step.db, key)
                })
            };
            return if steps.iter().any(is_awaited) {
                Route::Wait
            } else {
                Route::Here
            };
        }
        let may_run_here = !is_opaque
            && pending().all(|is_pending| is_pending)
            && self.judge(steps).0 == Verdict::Answered;
        let only_reads = steps
            .iter()
            .all(|step| matches!(step.class(), Some(Class::Read | Class::Connection)));
        if may_run_here
            && (only_reads || (!self.is_journal_full(0) && self.state.replay.take_credit()))
        {
            Route::Here
        } else {
            Route::Wait
        }
    }

    /// Whether a write to a key has been sent upstream and not yet answered.
    fn is_being_written(&self, db: usize, key: &[u8]) -> bool {
        let writes_key =
            |step: &Step| step.db == db && step.writes() && step.keys().any(|other| other == key);
        let is_writer =
            |job: &Job| job.kind != JobKind::Blocking && job.steps().iter().any(writes_key);
        !self
            .state
            .connections
            .find(|connection| connection.jobs().any(is_writer))
            .is_empty()
    }

    /// Sends a job on its way, or gives it back if it must wait.
    #[inline]
    pub fn submit(&mut self, job: Job) -> Result<(), Job> {
        let steps = job.steps();
        match self.route(&steps, job.shard) {
            Route::Upstream(shard)
                if job.is_transaction()
                    && self.state.shards[shard].rights.multi_error.is_some() =>
            {
                self.refuse_transaction(shard, &job);
            }
            Route::Upstream(shard) => {
                let place = self.forward(shard, &job, &steps);
                drop(steps);
                self.await_answer(place, job);
            }
            Route::Here => drop(self.run_here(&job, &steps)),
            Route::Fail(error) => self.answer_error(&job.reply_to, error),
            Route::Wait => {
                drop(steps);
                return Err(job);
            }
        }
        Ok(())
    }

    /// Aborts a transaction for an upstream that would refuse `MULTI` and run its commands one by one.
    pub fn refuse_transaction(&mut self, shard: usize, job: &Job) {
        let cause = self.state.shards[shard]
            .rights
            .multi_error
            .clone()
            .unwrap_or_default();
        self.answer_error(
            &job.reply_to,
            crate::session::transaction::aborted(Error::new(cause)),
        );
    }

    /// As `submit`, for a job that its session no longer holds.
    pub fn submit_or_park(&mut self, job: Job) {
        let outcome = if self.state.parked.is_empty() {
            self.submit(job)
        } else {
            Err(job)
        };
        if let Err(job) = outcome {
            self.park(job);
        }
    }

    pub fn park(&mut self, job: Job) {
        self.state.route_version += 1;
        self.state.parked.push_back(job);
    }

    /// A job that waits holds back only the later jobs of its own client.
    pub fn is_behind_parked(&self, job: &Job) -> bool {
        let client = job.reply_to.client().id;
        self.state
            .parked
            .iter()
            .any(|earlier| earlier.reply_to.client().id == client)
    }

    pub fn retry_parked(&mut self) {
        for job in std::mem::take(&mut self.state.parked) {
            if let Err(job) = if self.is_behind_parked(&job) {
                Err(job)
            } else {
                self.submit(job)
            } {
                self.state.parked.push_back(job);
            }
        }
    }

    /// A write that fallback would refuse cannot be repeated there, and a refusal would deny that it ran.
    fn can_repeat(&self, job: &Job) -> bool {
        let steps = job.steps();
        let would_be_taken = || {
            self.judge(&steps).0 == Verdict::Answered
                && self.check_journal(job.requests.len()).is_ok()
        };
        job.kind != JobKind::WatchedTransaction
            && steps.iter().all(Step::is_repeatable)
            && (!steps.iter().any(Step::writes) || would_be_taken())
    }

    /// Settles jobs whose connection is gone, each with whether the upstream may have run it.
    pub fn adopt(&mut self, mut orphans: Vec<(Job, bool)>) {
        for (job, may_have_run) in &mut orphans {
            job.was_in_flight |= *may_have_run;
        }
        for (job, may_have_run) in &orphans {
            if *may_have_run && !self.can_repeat(job) {
                self.forget_written(&job.steps());
            }
        }
        // Each is judged again in its turn, since those before it change what fallback would take.
        for (job, may_have_run) in orphans {
            match job.kind {
                JobKind::Blocking => self.answer(&job.reply_to, |_| ()),
                // The connection that watched is gone, so `EXEC` will abort.
                JobKind::Watch => self.answer(&job.reply_to, |reply| reply.ok()),
                _ if may_have_run && !self.can_repeat(&job) => {
                    self.forget_written(&job.steps());
                    let error = self.refusal(Refusal::OutcomeUnknown, "");
                    self.answer_error(&job.reply_to, error);
                }
                JobKind::WatchedTransaction => {
                    self.answer(&job.reply_to, |reply| reply.null_array())
                }
                JobKind::Command | JobKind::Transaction => self.submit_or_park(job),
            }
        }
    }
}
