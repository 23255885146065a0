//! Sending a job upstream, with whatever makes its keys held afterwards.

use std::sync::LazyLock;

use holdover_commands::Class;
use holdover_commands::script::{Retention, Sha};

use super::ConnectionId;
use super::connection::{Bonus, Connection, Expect};
use crate::sidecar::copies::{Held, MAX_VALUE_BYTES};
use crate::sidecar::handling::Fetch;
use crate::sidecar::job::{Job, Step};
use crate::sidecar::state::Turn;

/// Reading a larger value back would cost more than wrapping its write in a transaction.
const ECHOED_BYTES: usize = 2048;
/// A script with more keys than this is not worth fetching them all for.
const FETCHED_SCRIPT_KEYS: usize = 2;

/// A script of holdover's own.
pub(in crate::sidecar) struct OwnScript {
    body: &'static [u8],
    sha: LazyLock<Sha>,
}

impl OwnScript {
    pub const fn new(body: &'static [u8], sha: fn() -> Sha) -> Self {
        Self {
            body,
            sha: LazyLock::new(sha),
        }
    }
}

/// Where in a connection's queue a job that has been written belongs.
pub(in crate::sidecar) struct Place {
    connection: ConnectionId,
    position: usize,
    bonus: Bonus,
}

impl Connection {
    /// Writes a job and leaves a place for it among the expected replies.
    fn write_job(&mut self, job: &Job, steps: &[Step]) -> usize {
        if job.is_transaction() {
            self.send(&[b"MULTI"], Expect::Queued);
            self.expected.extend(steps.iter().map(|_| Expect::Queued));
        }
        self.write_raw(&job.requests);
        if job.is_transaction() {
            self.write(&[b"EXEC"]);
            self.db = self
                .db
                .filter(|_| steps.iter().all(|step| step.name() != "select"));
        }
        self.leave_place()
    }

    fn leave_place(&mut self) -> usize {
        self.expected.push_back(Expect::Nothing);
        self.expected.len() - 1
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

    /// The SHA of a script that the next command on this connection can call.
    pub(in crate::sidecar) fn load_own(&mut self, id: ConnectionId, script: &OwnScript) -> Sha {
        self.load_script(id, *script.sha, script.body);
        *script.sha
    }

    fn load_script(&mut self, id: ConnectionId, sha: Sha, body: &[u8]) {
        const MOST_REMEMBERED: usize = 10_000;
        let connection = self.state.connections.writer(id, self.now);
        if connection.scripts.len() >= MOST_REMEMBERED {
            connection.scripts.clear();
        }
        if connection.scripts.insert(sha) {
            connection.send(&[b"SCRIPT", b"LOAD", body], Expect::Nothing);
        }
    }

    /// Sends what must precede a job on a connection: its scripts, its stamps and its database.
    fn prepare(&mut self, id: ConnectionId, shard: usize, job: &Job, steps: &[Step]) {
        for step in steps {
            match step.name() {
                "evalsha" | "evalsha_ro" => {
                    if let Some(script) = self.engine.scripts.get(step.args[1]) {
                        self.load_script(id, *script.sha(), script.body());
                    }
                }
                // The upstream gives the error if the script is not one.
                "eval" | "eval_ro" => {
                    drop(self.engine.scripts.add(step.args[1], Retention::Recent))
                }
                _ => {}
            }
            if step.writes() {
                self.stamp_live_write(id, shard, step);
            } else {
                self.state.counts.upstream_reads += 1;
            }
            self.state.shards[shard].mirror.note_database(step.db);
        }
        self.state.connections.writer(id, self.now).select(job.db);
    }

    /// Sends a job on the shared connection. Pass the job to `await_answer` next.
    #[inline]
    pub(in crate::sidecar) fn forward(&mut self, shard: usize, job: &Job, steps: &[Step]) -> Place {
        let (id, now) = (self.link_id(shard), self.now);
        self.prepare(id, shard, job, steps);
        let bonus = self.choose_bonus(shard, job, steps);
        let link = self.link(shard);
        let position = match bonus {
            Bonus::Fills(_) => {
                link.send(&[b"PTTL", steps[0].args[1]], Expect::Ttl);
                link.write_job(job, steps)
            }
            Bonus::Wrapped(_) => {
                // The first `PTTL` makes sure of an invalidation, and the second tracks the key again.
                link.send(&[b"MULTI"], Expect::Queued);
                link.send(&[b"PTTL", steps[0].args[1]], Expect::Queued);
                link.write_raw(&job.requests);
                link.expected.push_back(Expect::Queued);
                link.send(&[b"PTTL", steps[0].args[1]], Expect::Queued);
                link.write(&[b"EXEC"]);
                link.leave_place()
            }
            Bonus::None | Bonus::HeldBack => {
                let position = link.write_job(job, steps);
                self.fetch_keys(shard, steps);
                position
            }
        };
        if bonus == Bonus::HeldBack {
            self.state
                .connections
                .writer(id, now)
                .send(&[b"PING"], Expect::Release(None));
        }
        Place {
            connection: id,
            position,
            bonus,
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
        let steps = job.steps();
        self.prepare(id, shard, &job, &steps);
        let connection = self.state.connections.writer(id, self.now);
        if asking {
            connection.send(&[b"ASKING"], Expect::Nothing);
        }
        let position = connection.write_job(&job, &steps);
        drop(steps);
        self.await_answer(
            Place {
                connection: id,
                position,
                bonus: Bonus::None,
            },
            job,
        );
    }

    #[inline]
    pub(in crate::sidecar) fn await_answer(&mut self, place: Place, job: Job) {
        self.state
            .connections
            .writer(place.connection, self.now)
            .expected[place.position] = Expect::Answer(job, place.bonus);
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
        let (Some((_, handling)), Some(&key)) = (step.data(), step.args.get(1)) else {
            return Bonus::None;
        };
        if !rights.may_track || self.sidecar.policies.is_strict(key) {
            return Bonus::None;
        }
        let may_wrap = rights.multi_error.is_none();
        match step.name() {
            "get" if self.held(shard, step.db, key) != Held::Yes => Bonus::Fills(self.now),
            "set" | "setex" | "psetex"
                if may_wrap && (ECHOED_BYTES..=MAX_VALUE_BYTES).contains(&job.requests.len()) =>
            {
                if matches!(step.class(), Some(Class::Write)) {
                    Bonus::Wrapped(self.now)
                } else {
                    Bonus::None
                }
            }
            _ if may_wrap
                && handling.applies_to_copy
                && matches!(self.held(shard, step.db, key), Held::Yes | Held::Soon) =>
            {
                Bonus::Wrapped(self.now)
            }
            _ => Bonus::None,
        }
    }

    /// A relaxed read must show this node's own writes at once, also those to keys that were not named.
    fn must_hold_back(&self, steps: &[Step]) -> bool {
        self.sidecar.policies.has_relaxed()
            && steps.iter().any(|step| step.is_opaque() && step.writes())
    }

    /// Fetches the keys that these steps leave worth holding.
    pub(in crate::sidecar) fn fetch_keys(&mut self, shard: usize, steps: &[Step]) {
        if !self.state.shards[shard].rights.may_track {
            return;
        }
        let writes = steps.iter().any(Step::writes);
        let mut fetched = foldhash::HashSet::default();
        // The last command on a key says best what it is afterwards.
        for step in steps.iter().rev() {
            let Some((_, handling)) = step.data() else {
                continue;
            };
            let is_bulky = step.args.iter().any(|arg| arg.len() > MAX_VALUE_BYTES);
            let fetch = if handling.is_script && step.keys().count() <= FETCHED_SCRIPT_KEYS {
                Fetch::Any
            } else {
                handling.fetch
            };
            if fetch == Fetch::Never || is_bulky {
                continue;
            }
            for key in step
                .keys()
                .filter(|key| !self.sidecar.policies.is_strict(key))
            {
                if steps.len() == 1 || fetched.insert((step.db, key)) {
                    self.fetch_if_wanted(shard, step, key, fetch, writes);
                }
            }
        }
    }

    #[inline]
    fn fetch_if_wanted(
        &mut self,
        shard: usize,
        step: &Step,
        key: &[u8],
        fetch: Fetch,
        writes: bool,
    ) {
        if fetch == Fetch::Text && writes {
            return self.fetch(shard, step.db, key, fetch);
        }
        match (self.held(shard, step.db, key), writes) {
            (Held::Never, _) | (Held::Yes | Held::Soon, false) => {}
            (held, _)
                if held == Held::Soon || self.state.cooling.is_resting(step.db, key, self.now) =>
            {
                if writes {
                    self.state.cooling.owe(step.db, key, self.now);
                }
            }
            _ => self.fetch(shard, step.db, key, fetch),
        }
    }

    /// Has a client woken once the upstream has sent every invalidation from before now.
    pub(in crate::sidecar) fn request_barrier(
        &mut self,
        shard: usize,
        client: &std::sync::Arc<crate::clients::Client>,
    ) {
        let shard = &mut self.state.shards[shard];
        shard.barrier_waiters.push(client.clone());
        // Reads gather while a barrier is out. With a distant upstream one more goes each millisecond.
        self.state.connections.wants_barrier |= shard.barrier_sent_at != Some(self.now);
    }

    /// One `PING` serves all the reads that wait.
    pub(super) fn send_barriers(&mut self) {
        if !std::mem::take(&mut self.state.connections.wants_barrier) {
            return;
        }
        for index in 0..self.state.shards.len() {
            let shard = &mut self.state.shards[index];
            if shard.phase.is_up() && !shard.barrier_waiters.is_empty() {
                shard.barrier_sent_at = Some(self.now);
                let expect = Expect::Barrier(
                    self.sidecar.gates.begin_barrier(),
                    std::mem::take(&mut shard.barrier_waiters),
                );
                self.link(index).send(&[b"PING"], expect);
            }
        }
    }
}
