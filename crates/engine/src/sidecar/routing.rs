//! Where a job is answered: upstream, here, later, or not at all.

use std::collections::BTreeSet;

use holdover_commands::{Class, Error};

use super::job::{Job, JobKind, Step, steps_of};
use super::link::{Phase, slot_of};
use super::outage::Refusal;
use super::state::Turn;
use crate::operator::readiness::Verdict;
use crate::session::transaction::aborted;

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
    pub fn route(&mut self, kind: JobKind, steps: &[Step], wanted_shard: Option<usize>) -> Route {
        let Some(index) = wanted_shard.or_else(|| self.shard_for(steps)) else {
            return Route::Fail(Error::new(CROSS_SLOT));
        };
        match (
            self.route_by_phase(steps, index),
            &self.state.shards[index].rights.multi_error,
        ) {
            // An upstream that refuses `MULTI` would run the commands one by one.
            (Route::Upstream(_), Some(cause)) if kind.is_transaction() => {
                Route::Fail(aborted(Error::new(cause.clone())))
            }
            (route, _) => route,
        }
    }

    #[inline]
    fn route_by_phase(&mut self, steps: &[Step], index: usize) -> Route {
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
            && (only_reads || (!self.state.backlog.is_full(0) && self.state.replay.take_credit()))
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

    /// Takes a job down its route.
    #[inline]
    pub fn dispatch(&mut self, route: Route, job: Job, steps: &[Step]) {
        match route {
            Route::Upstream(shard) => self.forward(shard, job, steps),
            Route::Here => drop(self.run_here(&job, steps)),
            Route::Fail(error) => self.answer_error(&job.reply_to, error),
            Route::Wait => self.state.parked.push_back(job),
        }
    }

    /// Routes a job that its session no longer holds. False if it had to be parked.
    fn submit(&mut self, job: Job) -> bool {
        let requests = job.requests.clone();
        let steps = steps_of(&requests, job.db);
        let route = self.route(job.kind, &steps, job.shard);
        let must_wait = matches!(route, Route::Wait);
        self.dispatch(route, job, &steps);
        !must_wait
    }

    /// As `submit`, but behind all that is parked.
    pub fn submit_or_park(&mut self, job: Job) {
        if !self.state.parked.is_empty() {
            self.park(job);
        } else if !self.submit(job) {
            self.state.route_version += 1;
        }
    }

    pub fn park(&mut self, job: Job) {
        self.state.route_version += 1;
        self.state.parked.push_back(job);
    }

    pub fn is_behind_parked(&self, job: &Job) -> bool {
        let client = job.reply_to.client().id;
        self.state
            .parked
            .iter()
            .any(|earlier| earlier.reply_to.client().id == client)
    }

    /// A job that must still wait holds back only the later jobs of its own client.
    pub fn retry_parked(&mut self) {
        let mut held_back = BTreeSet::new();
        for job in std::mem::take(&mut self.state.parked) {
            let client = job.reply_to.client().id;
            if held_back.contains(&client) {
                self.state.parked.push_back(job);
            } else if !self.submit(job) {
                held_back.insert(client);
            }
        }
    }
}
