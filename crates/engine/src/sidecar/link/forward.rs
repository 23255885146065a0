//! Sending a job upstream, with whatever makes its keys held afterwards.

use holdover_commands::Class;

use super::ConnectionId;
use super::connection::{Bonus, Connection, Expect};
use crate::sidecar::copies::{Basis, Held, MAX_VALUE_BYTES, Wrap};
use crate::sidecar::handling::Fetch;
use crate::sidecar::job::{Job, Step, steps_of};
use crate::sidecar::state::Turn;

/// Reading a larger value back would cost more than wrapping its write in a transaction.
const ECHOED_BYTES: usize = 512;

impl Connection {
    /// Writes a job, and expects every reply but the last, which is its answer.
    #[inline]
    fn write_job(&mut self, job: &Job, steps: &[Step], bonus: Bonus) {
        match bonus {
            Bonus::Fills(_) => {
                self.send(&[b"PTTL", steps[0].args[1]], Expect::Ttl);
                self.write_requests(&job.requests);
            }
            Bonus::Wrapped(wrap) => {
                self.send(&[b"MULTI"], Expect::Queued);
                if wrap.tracks_first() {
                    self.send(&[b"PTTL", steps[0].args[1]], Expect::Queued);
                }
                self.write_requests(&job.requests);
                self.expected.push_back(Expect::Queued);
                self.send(&[b"PTTL", steps[0].args[1]], Expect::Queued);
                self.write(&[b"EXEC"]);
            }
            _ if job.is_transaction() => {
                self.send(&[b"MULTI"], Expect::Queued);
                self.write_requests(&job.requests);
                self.expected.extend(steps.iter().map(|_| Expect::Queued));
                self.write(&[b"EXEC"]);
                self.db = self
                    .db
                    .filter(|_| steps.iter().all(|step| step.name() != "select"));
            }
            _ => self.write_requests(&job.requests),
        }
    }
}

impl Turn<'_> {
    #[inline]
    pub(in crate::sidecar) fn link_id(&self, shard: usize) -> ConnectionId {
        self.state.shards[shard]
            .link
            .expect("only a shard with a link is sent to")
    }

    /// A shard's shared connection, to send on.
    #[inline]
    pub(in crate::sidecar) fn link(&mut self, shard: usize) -> &mut Connection {
        self.state.connections.writer(self.link_id(shard), self.now)
    }

    /// Sends a job on the shared connection.
    #[inline]
    pub(in crate::sidecar) fn forward(&mut self, shard: usize, job: Job, steps: &[Step]) {
        self.prepare(self.link_id(shard), shard, steps);
        let bonus = self.choose_bonus(shard, &job, steps);
        let link = self.link(shard);
        link.select(job.db);
        link.write_job(&job, steps, bonus);
        link.expected.push_back(Expect::Answer(job, bonus));
        if matches!(bonus, Bonus::None | Bonus::HeldBack) {
            self.fetch_keys(shard, steps);
        }
        if bonus == Bonus::HeldBack {
            self.link(shard).send(&[b"PING"], Expect::Release(None));
        }
    }

    /// Sends a job as it is, on any connection. `asking` is for a slot that is being imported.
    pub(in crate::sidecar) fn send_plainly(
        &mut self,
        id: ConnectionId,
        shard: usize,
        job: Job,
        asking: bool,
    ) {
        let requests = job.requests.clone();
        let steps = steps_of(&requests, job.db);
        self.prepare(id, shard, &steps);
        let connection = self.state.connections.writer(id, self.now);
        connection.select(job.db);
        if asking {
            connection.send(&[b"ASKING"], Expect::Nothing);
        }
        connection.write_job(&job, &steps, Bonus::None);
        connection
            .expected
            .push_back(Expect::Answer(job, Bonus::None));
    }

    /// Sends what must precede a job on a connection: its scripts and its stamps.
    #[inline]
    fn prepare(&mut self, id: ConnectionId, shard: usize, steps: &[Step]) {
        for step in steps {
            if step.is_script() {
                self.prepare_script(id, step);
            }
            if step.writes() {
                self.stamp_live_write(id, shard, step);
            } else {
                self.state.counts.upstream_reads += 1;
            }
            self.state.shards[shard].mirror.note_database(step.db);
        }
    }

    #[inline]
    fn choose_bonus(&mut self, shard: usize, job: &Job, steps: &[Step]) -> Bonus {
        if self.must_hold_back(steps) {
            return Bonus::HeldBack;
        }
        let rights = &self.state.shards[shard].rights;
        let ([step], false) = (steps, job.is_transaction()) else {
            return Bonus::None;
        };
        let (Some((command, handling)), Some(&key)) = (step.data(), step.args.get(1)) else {
            return Bonus::None;
        };
        if !rights.may_track || self.sidecar.policies.is_strict(key) {
            return Bonus::None;
        }
        let may_wrap = handling.applies_to_copy
            && rights.multi_error.is_none()
            && !rights.may_not_wrap
            && job.requests.len() <= MAX_VALUE_BYTES;
        let is_long_set = || {
            job.requests.len() >= ECHOED_BYTES
                && command.flags.replaces
                && matches!(step.class(), Some(Class::Write))
        };
        match (step.name(), may_wrap) {
            ("get", _) if self.held(shard, step.db, key) != Held::Yes => Bonus::Fills(self.now),
            (_, true) => {
                let basis = match self.held(shard, step.db, key) {
                    Held::Yes => Basis::Copy,
                    _ if is_long_set() => Basis::Any,
                    Held::Soon => Basis::Copy,
                    Held::No
                        if handling.fetch == Fetch::Any && self.expect_new(shard, step.db, key) =>
                    {
                        Basis::Absence
                    }
                    Held::No | Held::Never => return Bonus::None,
                };
                Bonus::Wrapped(Wrap::new(self.now, basis))
            }
            _ => Bonus::None,
        }
    }

    /// A relaxed read must show this node's own writes at once, also those to keys that were not named.
    #[inline]
    pub(super) fn must_hold_back(&self, steps: &[Step]) -> bool {
        let only_reads = |step: &Step| {
            step.name() == "evalsha"
                && self
                    .engine
                    .scripts
                    .get(step.args[1])
                    .is_some_and(|script| script.is_read_only())
        };
        self.sidecar.policies.has_relaxed()
            && steps
                .iter()
                .any(|step| step.is_opaque() && step.writes() && !only_reads(step))
    }
}
