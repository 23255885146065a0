//! Noticing that the upstream is gone, and trying it again.

use holdover_keyspace::Millis;
use holdover_resp::Frame;

use super::ConnectionId;
use super::connection::{Connection, Expect, Role};
use super::shard::Phase;
use crate::sidecar::job::{Job, JobKind, Step};
use crate::sidecar::state::Turn;

const PROBE_PERIOD: Millis = 200;
const SURVEY_PERIOD: Millis = 5_000;
const RETRY_PERIOD: Millis = 100;
const LEAST_RECONNECTION_TIME: Millis = 900;
const REJECTED_RETRY_PERIOD: Millis = 1_000;
/// A large request is given time to travel, at 10 MB a second.
const BYTES_PER_MILLISECOND: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::sidecar) enum Trouble {
    Outage,
    /// The upstream turns this node away.
    Rejected,
    /// The server has no slot, so its link is no longer needed.
    Unwanted,
}

/// Whether an error says that the server cannot serve at all. Another holdover's refusal concerns
/// only the one command.
pub(in crate::sidecar) fn is_unavailable(error: &[u8]) -> bool {
    let code = error.split(|&byte| byte == b' ').next().unwrap_or_default();
    let codes: [&[u8]; 7] = [
        b"LOADING",
        b"BUSY",
        b"MASTERDOWN",
        b"MISCONF",
        b"READONLY",
        b"NOREPLICAS",
        b"CLUSTERDOWN",
    ];
    codes.contains(&code) && !error.starts_with(b"LOADING holdover:")
}

fn is_silent(connection: &Connection, now: Millis, timeout: Millis) -> bool {
    let first = connection.jobs().next();
    let travel = first.map_or(0, |job| {
        (job.requests.len() / BYTES_PER_MILLISECOND) as Millis
    });
    let may_wait = first.is_some_and(|job| job.kind == JobKind::Blocking);
    !connection.expected.is_empty()
        && !may_wait
        && now - connection.silent_since >= timeout + travel
}

impl Turn<'_> {
    pub(super) fn tick(&mut self) {
        let (now, timeout) = (self.now, self.state.timeout);
        // If this process was the one that stood still, the replies may be waiting in its sockets.
        if !(0..=(timeout / 2).max(RETRY_PERIOD))
            .contains(&(now - std::mem::replace(&mut self.state.last_tick, now)))
        {
            self.state.connections.restart_silences(now);
            for shard in &mut self.state.shards {
                (shard.retry_at, shard.probe_at) = (now, now);
            }
        }
        let replay_travel = (self.state.replay.bytes_under_way() / BYTES_PER_MILLISECOND) as Millis;
        // No caller waits for a reconnection, and a name lookup with a TLS handshake takes its time.
        let patience = |connection: &Connection| match self.state.shards[connection.shard].phase {
            Phase::Down | Phase::Rejected => timeout.max(LEAST_RECONNECTION_TIME),
            _ => timeout + replay_travel,
        };
        for id in self
            .state
            .connections
            .find(|connection| is_silent(connection, now, patience(connection)))
        {
            let cause = format!("the upstream was silent for {timeout} ms");
            match self
                .state
                .connections
                .get(id)
                .map(|connection| (connection.shard, &connection.role))
            {
                Some((index, Role::Shared | Role::Private)) => {
                    self.break_link(index, Trouble::Outage, &cause)
                }
                _ => self.lose_connection(id, &cause),
            }
        }
        for index in 0..self.state.shards.len() {
            self.tend(index);
        }
        self.retire_shards();
        self.advance_replay();
        if self.is_replay_stalled() {
            self.announce_change();
        }
        self.retry_parked();
        self.retire_epochs();
        self.recheck_copies();
        self.fetch_rested();
        self.send_touches();
        self.unlink_old_stamps();
        self.shelve_pending();
    }

    fn tend(&mut self, index: usize) {
        let (now, is_drill) = (self.now, self.now < self.state.drill_until);
        let is_any_down = self
            .state
            .shards
            .iter()
            .any(|shard| shard.slots > 0 && !shard.phase.is_up());
        let shard = &mut self.state.shards[index];
        if shard.phase == Phase::Unused
            || (is_drill && shard.link.is_none() && shard.phase != Phase::Starting)
        {
            return;
        }
        if is_drill {
            let is_busy = |connection: &Connection| {
                connection.shard == index
                    && connection.jobs().any(|job| job.kind != JobKind::Blocking)
            };
            if self.state.connections.find(is_busy).is_empty() {
                self.break_link(index, Trouble::Outage, "an outage is being rehearsed");
            }
        } else if shard.link.is_none() {
            if now >= shard.retry_at {
                self.connect(index);
            }
        } else if shard.handshake.is_some() {
            self.finish_handshake(index);
        } else {
            if now >= shard.probe_at {
                let surveys = now >= shard.survey_at;
                shard.probe_at = now + PROBE_PERIOD;
                if surveys {
                    shard.survey_at = now + SURVEY_PERIOD;
                }
                self.probe(index, surveys, surveys || is_any_down);
                self.ping_listeners(index, surveys);
                self.close_idle_connections(index);
            }
            self.advance_mirror(index, true);
        }
    }

    /// A write that changes nothing: unlike `PING`, it shows that a primary has been demoted.
    fn probe(&mut self, index: usize, asks_time: bool, asks_topology: bool) {
        let (now, is_cluster) = (self.now, self.sidecar.gates.is_cluster());
        let key = self.state.own_key(
            is_cluster.then_some(self.state.shards[index].first_slot),
            "probe",
        );
        let link = self.link(index);
        link.send(
            &[b"SET", key.as_bytes(), b"1", b"XX", b"PX", b"1"],
            Expect::Probe,
        );
        if asks_time {
            link.send(&[b"TIME"], Expect::Time(now));
        }
        if asks_topology && is_cluster {
            link.send(&[b"CLUSTER", b"SLOTS"], Expect::Topology);
        }
    }

    /// A connection that only listens would not notice its death, and the upstream may close it as idle.
    fn ping_listeners(&mut self, index: usize, with_subscribers: bool) {
        let listens = |connection: &Connection| match connection.role {
            Role::Mirror => true,
            Role::Subscriber(_) => with_subscribers,
            Role::Shared | Role::Private => false,
        };
        for id in self.state.connections.find(|connection| {
            connection.shard == index && connection.expected.is_empty() && listens(connection)
        }) {
            self.state
                .connections
                .writer(id, self.now)
                .send(&[b"PING"], Expect::Nothing);
        }
    }

    pub(super) fn take_time(&mut self, index: usize, sent_at: Millis, reply: &Frame) {
        let [seconds, micros] = [0, 1].map(|at| reply.items().get(at).and_then(Frame::as_integer));
        let Some(time) = seconds
            .zip(micros)
            .map(|(seconds, micros)| seconds.saturating_mul(1000).saturating_add(micros / 1000))
        else {
            return;
        };
        let shard = &self.state.shards[index];
        if shard.phase.is_up() {
            self.state.refills.confirm(shard.epoch, sent_at);
        }
        // The true offset lies in this range. Its low end never makes a deadline late.
        let (least, most) = (time.saturating_sub(self.now), time.saturating_sub(sent_at));
        let offset = &mut self.state.shards[index].clock_offset;
        if (least..=most).contains(&0) {
            *offset = 0;
        } else if !(least..=most).contains(offset) {
            *offset = least;
        }
    }

    pub(in crate::sidecar) fn lose_connection(&mut self, id: ConnectionId, cause: &str) {
        let Some(connection) = self.state.connections.get(id) else {
            return;
        };
        let index = connection.shard;
        // A write on a session's own connection may yet arrive, and only a new link fences it.
        let may_write =
            |job: &Job| job.kind != JobKind::Blocking && job.steps().iter().any(Step::writes);
        if matches!(connection.role, Role::Shared) || connection.jobs().any(may_write) {
            return self.break_link(index, Trouble::Outage, cause);
        }
        let mut orphans = Vec::new();
        self.close_connection(id, &mut orphans);
        self.adopt(orphans);
    }

    /// Closes a connection, and lists the jobs that it leaves unanswered.
    pub(super) fn close_connection(&mut self, id: ConnectionId, orphans: &mut Vec<(Job, bool)>) {
        let Some(connection) = self.state.connections.close(id) else {
            return;
        };
        let shard = &mut self.state.shards[connection.shard];
        shard.idle.retain(|(idle, _)| *idle != id);
        match &connection.role {
            Role::Subscriber(client) => self.state.to_wake.push(client.clone()),
            Role::Mirror => shard.mirror.lose_connection(shard.link.is_some(), self.now),
            Role::Shared | Role::Private => {}
        }
        orphans.extend(connection.unserved);
        for expect in connection.expected {
            match expect {
                Expect::Answer(job, _) => orphans.push((job, true)),
                Expect::Release(Some(held)) => self.release(*held),
                Expect::Subscribed(Some(to)) | Expect::Commands(to) => self.answer(&to, |_| ()),
                Expect::Barrier(barrier) => self.state.to_wake.extend(barrier.waiters),
                Expect::Replay(lane) => {
                    // The marker stops a late call only for as long as the upstream keeps it.
                    self.state.shards[connection.shard].needs_fence = true;
                    self.state.replay.lose_call(lane);
                }
                Expect::Fill(fill) => self.abandon_fill(&fill),
                _ => {}
            }
        }
    }

    /// Notes an error that says that the upstream cannot serve, and breaks the link when it is time.
    pub(super) fn note_ailment(&mut self, id: ConnectionId, error: Option<&[u8]>) {
        let Some(connection) = self.state.connections.get(id) else {
            return;
        };
        let words = |error| format!("the upstream said: {}", String::from_utf8_lossy(error));
        connection.ailment = connection.ailment.take().or(error.map(words));
        let (index, is_settled) = (connection.shard, connection.jobs().next().is_none());
        if let Some(cause) = connection.ailment.take_if(|_| is_settled) {
            self.break_link(index, Trouble::Outage, &cause);
        }
    }

    /// Gives up all connections to a shard.
    pub(in crate::sidecar) fn break_link(&mut self, index: usize, trouble: Trouble, cause: &str) {
        let shard = &mut self.state.shards[index];
        let (was_up, is_news) = (shard.phase.is_up(), shard.cause != cause);
        (shard.link, shard.handshake, shard.cause) = (None, None, cause.to_owned());
        shard.retry_at = self.now
            + if trouble == Trouble::Rejected {
                REJECTED_RETRY_PERIOD
            } else {
                RETRY_PERIOD * Millis::from(!was_up)
            };
        self.sidecar.gates.set_trusted_mark(index, None);
        let cause = shard
            .address
            .as_ref()
            .map_or(cause.to_owned(), |address| format!("{address}: {cause}"));
        if is_news
            && trouble != Trouble::Unwanted
            && (trouble == Trouble::Rejected || !shard.was_reached)
        {
            tracing::error!("cannot use the upstream {}: {cause}", self.state.upstream);
        }
        let mut orphans = Vec::new();
        for id in self
            .state
            .connections
            .find(|connection| connection.shard == index)
        {
            self.close_connection(id, &mut orphans);
        }
        self.state.shards[index].needs_fence |= orphans
            .iter()
            .any(|(job, _)| job.steps().iter().any(|step| step.writes()));
        if was_up {
            self.state
                .epochs
                .end(self.state.shards[index].epoch, self.now);
            self.engine.tracking.invalidate_all();
            self.state.backlog.free_disk();
        }
        let phase = match trouble {
            Trouble::Outage => Phase::Down,
            Trouble::Rejected => Phase::Rejected,
            Trouble::Unwanted => Phase::Unused,
        };
        if phase != self.state.shards[index].phase {
            if phase == Phase::Rejected {
                self.forget_copies(|_, _| true);
            }
            // The orphans are older than the parked jobs, which a change of phase would let go first.
            let parked = std::mem::take(&mut self.state.parked);
            self.set_phase(index, phase, &cause);
            self.adopt(std::mem::take(&mut orphans));
            self.state.parked.extend(parked);
            self.retry_parked();
        }
        self.adopt(orphans);
        if was_up && trouble == Trouble::Outage && self.now >= self.state.drill_until {
            self.connect(index);
        }
    }
}
