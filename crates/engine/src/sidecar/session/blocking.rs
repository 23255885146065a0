//! Commands that wait: on a connection of their own, or here until the upstream is back.

use holdover_commands::{Error, args};
use holdover_keyspace::Millis;
use holdover_resp::{Reply, encode_command, parse_integer};

use super::Errand;
use super::canvass::Canvass;
use crate::audience::Place;
use crate::clients::Unblock;
use crate::operator::readiness::Verdict;
use crate::session::Flow;
use crate::sidecar::job::{Job, JobKind, Step};
use crate::sidecar::link::{ConnectionId, Expect};
use crate::sidecar::mailbox::Inbox;
use crate::sidecar::requests::Requests;
use crate::sidecar::routing::Route;
use crate::sidecar::state::Turn;
use crate::{Engine, Session};

/// After losing a connection, the command is not sent again sooner than this.
const RETRY_DELAY: Millis = 50;

pub(super) struct Blocked {
    pub inbox: Inbox,
    began_at: Millis,
    deadline: Option<Millis>,
    /// The connection that it waits on.
    connection: Option<ConnectionId>,
    sent_at: Option<Millis>,
    /// The command to try here, with `$` as it stood at the first try.
    resolved: Option<Vec<Vec<u8>>>,
    /// Where it stands in line while it waits for a write here.
    place: Option<Place>,
    canvass: Option<Canvass>,
}

impl Blocked {
    pub fn connection(&self) -> Option<ConnectionId> {
        self.connection.filter(|_| self.inbox.owed() > 0)
    }

    pub fn leave_line(&mut self, engine: &Engine) {
        if let Some(place) = self.place.take() {
            engine.waiters.leave(&place);
        }
    }
}

/// Where a command has its timeout.
#[derive(Clone, Copy)]
enum Timeout {
    Seconds(usize),
    Millis(usize),
}

fn timeout_of(step: &Step) -> Option<Timeout> {
    let last = step.args.len() - 1;
    let after_block = |from: usize| {
        let mut options = step
            .args
            .iter()
            .enumerate()
            .skip(from)
            .take_while(|(_, word)| !args::is(word, "streams"));
        options
            .find(|(at, word)| *at < last && args::is(word, "block"))
            .map(|(at, _)| Timeout::Millis(at + 1))
    };
    match step.name() {
        "blmpop" | "bzmpop" => Some(Timeout::Seconds(1)),
        "xread" => after_block(1),
        "" if step.is("xreadgroup") => after_block(4),
        "" | "wait" | "waitaof" if is_wait(step) => Some(Timeout::Millis(last)),
        _ => step
            .entry
            .filter(|entry| entry.flags.blocking)
            .map(|_| Timeout::Seconds(last)),
    }
}

fn is_wait(step: &Step) -> bool {
    step.is("wait") || step.is("waitaof")
}

#[inline]
pub(super) fn may_wait(step: &Step) -> bool {
    (step.entry.is_none_or(|entry| entry.flags.blocking) || step.name() == "wait")
        && timeout_of(step).is_some()
        // A malformed timeout is an error anywhere, and the upstream knows which error comes first.
        && patience(step, 0).is_ok()
}

/// How long a command may wait; `None` is for ever.
fn patience(step: &Step, now: Millis) -> Result<Option<Millis>, Error> {
    match timeout_of(step) {
        Some(Timeout::Seconds(at)) => {
            Ok(args::timeout_seconds(step.args[at], now)?.map(|millis| millis as Millis))
        }
        Some(Timeout::Millis(at)) => match parse_integer(step.args[at]) {
            Some(..0) => Err(Error::new("ERR timeout is negative")),
            Some(millis) => Ok(Some(millis).filter(|&millis| millis > 0)),
            None => Err(Error::new("ERR timeout is not an integer or out of range")),
        },
        None => Ok(None),
    }
}

/// The command with what is left of its time.
fn encode_remainder(step: &Step, blocked: &Blocked, now: Millis) -> Vec<u8> {
    let left = blocked
        .deadline
        .filter(|_| now != blocked.began_at)
        .map(|deadline| (deadline - now).max(1));
    let replacement = left
        .zip(timeout_of(step))
        .map(|(left, timeout)| match timeout {
            Timeout::Seconds(at) => (at, format!("{}.{:03}", left / 1000, left % 1000)),
            Timeout::Millis(at) => (at, left.to_string()),
        });
    let mut words = step.args.to_vec();
    replacement
        .iter()
        .for_each(|(at, text)| words[*at] = text.as_bytes());
    let mut request = Vec::new();
    encode_command(&mut request, &words);
    request
}

impl Session {
    pub(super) fn relay_blocking(&mut self, step: &Step) -> Flow {
        let now = self.engine.now();
        let mut blocked = match self.relay.errand.take() {
            Some(Errand::Blocked(blocked)) => blocked,
            _ => match patience(step, now) {
                Ok(patience) => {
                    self.engine
                        .turn(|turn| turn.sample(&self.client, std::slice::from_ref(step)));
                    self.client.profile.lock().unblock = None;
                    let deadline = patience.map(|patience| now.saturating_add(patience));
                    Blocked {
                        inbox: Inbox::new(&self.client, false),
                        began_at: now,
                        deadline,
                        connection: None,
                        sent_at: None,
                        resolved: None,
                        place: None,
                        canvass: is_wait(step).then(Canvass::default),
                    }
                }
                Err(error) => return self.fail_errand(error),
            },
        };
        let (engine, mut answer) = (self.engine.clone(), Reply::default());
        let unblock = self.client.profile.lock().unblock.take();
        let wake_at = engine.turn(|turn| {
            blocked.inbox.collect(&mut answer);
            if let Some(canvass) = &mut blocked.canvass
                && canvass.goes_on_after(turn, &mut answer)
            {
                blocked.sent_at = None;
            }
            // The upstream ends the wait itself, unless it has gone silent.
            let allowance = if blocked.connection().is_some() {
                turn.state.timeout
            } else {
                0
            };
            let gives_up_at = blocked
                .deadline
                .map(|deadline| deadline.saturating_add(allowance + 1));
            if !answer.is_empty() {
                return None;
            }
            if unblock.is_some()
                || gives_up_at.is_some_and(|time| now >= time && !(is_wait(step) && allowance == 0))
            {
                blocked
                    .connection()
                    .into_iter()
                    .for_each(|id| turn.abandon_wait(id, &self.client));
                return None;
            }
            let retry_at = if blocked.inbox.owed() == 0 {
                self.attempt(turn, step, &mut blocked)
            } else {
                None
            };
            blocked.inbox.collect(&mut answer);
            turn.spare_wake(&self.client);
            answer
                .is_empty()
                .then(|| retry_at.into_iter().chain(gives_up_at).min())
        });
        self.has_written |= step.writes();
        if wake_at.is_none() {
            blocked.leave_line(&engine);
        }
        match (wake_at, unblock) {
            (Some(wake_at), _) => {
                self.relay.errand = Some(Errand::Blocked(blocked));
                self.gate.stalled_until = wake_at;
                Flow::NotNow
            }
            _ if !answer.is_empty() => self.finish_errand(|reply| reply.raw(answer.as_bytes())),
            (_, Some(Unblock::Error)) => {
                self.fail_errand(Error::new("UNBLOCKED client unblocked via CLIENT UNBLOCK"))
            }
            _ => self.finish_errand(|reply| reply.null_array()),
        }
    }

    /// Sends the command, or tries it here. Returns when to try again if no wake will say so.
    fn attempt(&mut self, turn: &mut Turn, step: &Step, blocked: &mut Blocked) -> Option<Millis> {
        let (steps, now, protocol) = (std::slice::from_ref(step), turn.now, self.reply.protocol());
        let tracks_reads = self.tracks_reads();
        let job = |blocked: &mut Blocked| {
            let request = encode_remainder(step, blocked, now);
            let reply_to = blocked.inbox.reserve(Some(protocol));
            Job {
                tracks_reads,
                ..Job::new(
                    JobKind::Blocking,
                    step.db,
                    Requests::new(&request, None),
                    reply_to,
                )
            }
        };
        blocked.connection = None;
        let shard = blocked
            .canvass
            .as_mut()
            .and_then(|canvass| canvass.shard(turn));
        let route = turn.route(JobKind::Blocking, steps, shard);
        if !matches!(route, Route::Here) {
            blocked.leave_line(turn.engine);
        }
        match route {
            Route::Upstream(_)
                if blocked
                    .sent_at
                    .is_some_and(|sent_at| now < sent_at + RETRY_DELAY) =>
            {
                return Some(now + RETRY_DELAY);
            }
            Route::Upstream(shard) => {
                let id = turn.take_private(shard);
                if is_wait(step) {
                    // `WAIT` waits for the last write of its own connection, so one is made there.
                    let key = turn.state.own_key(
                        turn.sidecar
                            .gates
                            .is_cluster()
                            .then_some(turn.state.shards[shard].first_slot),
                        "wait",
                    );
                    turn.state.connections.writer(id, now).send(
                        &[b"SET", key.as_bytes(), b"1", b"PX", b"1"],
                        Expect::Nothing,
                    );
                }
                turn.send_plainly(id, shard, job(blocked), false);
                (blocked.connection, blocked.sent_at) = (Some(id), Some(now));
                return None;
            }
            Route::Fail(error) => turn.answer_error(&job(blocked).reply_to, error),
            // A pop that this node may not decide waits for the upstream.
            Route::Here if turn.judge_step(step) == Verdict::Decision || step.is("xreadgroup") => {}
            Route::Here => {
                let (job, earlier) = (job(blocked), blocked.resolved.take());
                let block = match &earlier {
                    Some(words) => turn.run_here(
                        &job,
                        &[Step::new(
                            words.iter().map(Vec::as_slice).collect(),
                            step.db,
                        )],
                    ),
                    None => turn.run_here(&job, steps),
                };
                let waiters = &turn.engine.waiters;
                match (&block, &blocked.place) {
                    (None, _) => {}
                    (Some(_), Some(place)) => waiters.stay(place),
                    (Some(block), None) => {
                        let place = waiters.join(
                            step.db,
                            step.entry,
                            step.keys(),
                            block.wants,
                            &self.client,
                        );
                        blocked.place = Some(place);
                    }
                }
                blocked.resolved = block.and_then(|block| block.retry_with).or(earlier);
            }
            Route::Wait => {}
        }
        turn.wait_for_change(&self.client);
        None
    }
}
