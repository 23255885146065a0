//! A session's side of the sidecar: which requests become jobs, and keeping their answers in order.

mod blocking;
mod canvass;
mod gather;
mod held;
mod here;
mod subscribe;
mod transaction;
mod window;

use holdover_commands::Error;
use holdover_keyspace::Millis;
use holdover_resp::Reply;

use self::blocking::Blocked;
use self::gather::Gather;
use self::held::Freshness;
use self::transaction::Watch;
use self::window::Window;
use super::job::{Job, JobKind, Step};
use super::link::ConnectionId;
use super::mailbox::Inbox;
use super::requests::Requests;
use super::routing::Route;
use super::state::Turn;
use crate::Session;
use crate::catalog::Action;
use crate::clients::Client;
use crate::session::{Flow, Incoming, Replies};

/// A request that was put off is woken when it can go on. It looks again after this long regardless.
const LONGEST_STALL: Millis = 1_000;

/// A request that takes several steps. It stays at the head of the input until it is answered.
enum Errand {
    Gather(Gather),
    Blocked(Blocked),
    /// The upstream is being told of a change of subscriptions.
    Subscribing(Inbox),
    /// The upstream is being asked for its commands.
    Inquiring(Inbox),
}

/// What a session keeps when there is an upstream.
pub(crate) struct Relay {
    pub inbox: Inbox,
    window: Window,
    errand: Option<Errand>,
    watch: Option<Watch>,
    /// The connection that has its subscriptions.
    subscriber: Option<ConnectionId>,
    subscribed_at: Millis,
    /// What is in flight is on a connection of its own, and nothing may overtake it.
    is_exclusive: bool,
    /// The routes that the jobs in flight were sent by.
    route_version: u64,
    pub freshness: Freshness,
    /// Reads answered from memory, not yet added to the node's count.
    memory_hits: u64,
    was_guess: bool,
    has_written_here: bool,
}

impl Relay {
    pub fn new(client: &std::sync::Arc<Client>) -> Self {
        Self {
            inbox: Inbox::new(client, true),
            window: Window::default(),
            errand: None,
            watch: None,
            subscriber: None,
            subscribed_at: 0,
            is_exclusive: false,
            route_version: 0,
            freshness: Freshness::default(),
            memory_hits: 0,
            was_guess: false,
            has_written_here: false,
        }
    }

    /// Whether some request has been taken and not yet answered.
    #[inline]
    pub fn owes_answers(&self) -> bool {
        self.inbox.owed() > 0
    }

    /// Moves the pushes that may go now to `output`. No invalidation may precede the answer that it
    /// outdates, and no message its confirmation.
    #[inline]
    pub fn collect_mail(&self, client: &Client, output: &mut Reply) {
        match &self.errand {
            _ if self.owes_answers() => {}
            Some(Errand::Subscribing(_) | Errand::Gather(_)) => {}
            Some(Errand::Blocked(blocked)) => blocked.inbox.collect_mail_unless_answered(output),
            Some(Errand::Inquiring(_)) | None => client.collect_mail(output),
        }
    }

    /// Whether a blocking command waits for data.
    #[inline]
    pub fn is_blocked(&self) -> bool {
        matches!(self.errand, Some(Errand::Blocked(_)))
    }
}

/// Whether one of the engine's own commands is the upstream's to answer.
#[inline]
fn is_for_upstream(step: &Step) -> bool {
    match step.name() {
        _ if step.data().is_some() => true,
        "" | "publish" | "spublish" | "pubsub" | "wait" | "time" => true,
        "save" | "bgsave" | "bgrewriteaof" | "lastsave" => true,
        "config" => step
            .args
            .get(2)
            .is_some_and(|name| holdover_commands::args::is(name, "notify-keyspace-events")),
        _ => false,
    }
}

impl Session {
    /// Whether the last read said "missing" of a key that this node does not hold, in an outage.
    pub fn last_read_was_guess(&self) -> bool {
        self.relay.was_guess
    }

    /// Routes a request on a node that has an upstream.
    #[inline]
    pub(crate) fn relay_request(&mut self, request: &Incoming) -> Flow {
        if let Some(Action::Data {
            command, handling, ..
        }) = request.entry.map(|entry| entry.handler)
            && handling.reads_copy
            && !self.relay.owes_answers()
            && self.relay.watch.is_none()
            && self.relay.errand.is_none()
            && let Some(flow) = self.read_held(command, request)
        {
            return flow;
        }
        self.relay_slowly(request)
    }

    #[inline(never)]
    fn relay_slowly(&mut self, request: &Incoming) -> Flow {
        let (step, is_busy) = (Step::of(request, self.db), self.relay.owes_answers());
        let is_full =
            self.relay.is_exclusive || self.relay.window.is_filled_by(self.relay.inbox.owed());
        if (is_busy && is_full) || self.waits_for_start() {
            return self.stall();
        }
        self.relay.is_exclusive = false;
        let is_split = self.engine.as_sidecar().gates.is_cluster() && gather::is_split(&step);
        let may_wait = blocking::may_wait(&step);
        match step.name() {
            _ if is_for_upstream(&step) && !may_wait && !is_split => {
                let flow =
                    self.send_job(JobKind::Command, request.raw, std::slice::from_ref(&step));
                // Until a flush is answered, a later EVALSHA would load its script again.
                self.relay.is_exclusive = step.name() == "script" && step.has_subcommand("flush");
                flow
            }
            "exec" => self.relay_exec(request),
            "multi" | "select" | "echo" => self.answer_here(request),
            "ping" if self.tracking.is_none() => self.answer_here(request),
            _ if is_busy => self.stall(),
            _ if may_wait => self.relay_blocking(&step),
            _ if is_for_upstream(&step) => self.relay_gathering(&step),
            "ping" => self.ping_after_barrier(request),
            "watch" => self.relay_watch(request),
            name if name.ends_with("subscribe") => self.relay_subscription(request),
            name => {
                let is_queueing = self.transaction.is_some();
                if name == if is_queueing { "discard" } else { "unwatch" } {
                    self.end_upstream_watch();
                }
                self.answer_here(request)
            }
        }
    }

    #[inline]
    fn waits_for_start(&self) -> bool {
        !self.engine.as_sidecar().gates.has_started()
            && self.engine.turn(|turn| {
                turn.wait_for_change(&self.client);
                !turn.sidecar.gates.has_started()
            })
    }

    fn answer_here(&mut self, request: &Incoming) -> Flow {
        self.run_own(request);
        Flow::Done
    }

    /// Leaves the request in the input until the session is woken.
    pub(crate) fn stall(&mut self) -> Flow {
        self.gate.stalled_until = Some(self.last_active + LONGEST_STALL);
        Flow::NotNow
    }

    /// A job whose answer has the next place in the output. `requests` will not be offered again.
    #[inline]
    fn accept_job(&mut self, kind: JobKind, requests: &[u8], steps: &[Step]) -> Job {
        self.tally.commands += 1;
        self.has_written |= steps.iter().any(Step::writes);
        let protocol = Some(self.reply.protocol()).filter(|_| self.gate.replies == Replies::On);
        let requests = Requests::new(requests, self.offered_input.as_ref());
        Job {
            tracks_reads: self.tracks_reads(),
            ..Job::new(kind, self.db, requests, self.relay.inbox.reserve(protocol))
        }
    }

    /// Sends one command or a transaction on its way.
    #[inline]
    fn send_job(&mut self, kind: JobKind, requests: &[u8], steps: &[Step]) -> Flow {
        let was_busy = self.relay.owes_answers();
        if was_busy && self.relay.watch.is_some() {
            return self.stall();
        }
        self.engine.clone().turn(|turn| {
            // While replay is stalled a job may run here, ahead of those that were sent upstream.
            let has_moved = self.relay.route_version != turn.state.route_version;
            if was_busy && (has_moved || turn.is_replay_stalled()) {
                return self.stall();
            }
            self.relay.route_version = turn.state.route_version;
            let route = turn.route(kind, steps, None);
            if matches!(route, Route::Wait) {
                return self.await_change(turn);
            }
            turn.sample(&self.client, steps);
            if matches!(route, Route::Here) && !was_busy {
                return self.run_job_here(turn, kind, requests, steps);
            }
            let job = self.accept_job(kind, requests, steps);
            match (route, self.watching(turn)) {
                (Route::Upstream(shard), Some((id, watched))) if shard == watched => {
                    turn.send_plainly(id, shard, job, false)
                }
                (route, _) => turn.dispatch(route, job, steps),
            }
            turn.spare_wake(&self.client);
            Flow::Done
        })
    }

    /// Leaves the request in the input until the mode changes or replay moves on.
    fn await_change(&mut self, turn: &mut Turn) -> Flow {
        turn.wait_for_change(&self.client);
        self.stall()
    }

    /// Runs `serve`, and puts what it replies in line behind the answers that are owed.
    #[inline]
    pub(crate) fn serve_in_turn(&mut self, serve: impl FnOnce(&mut Self) -> Flow) -> Flow {
        self.collect_answers();
        if !self.relay.owes_answers() {
            return serve(self);
        }
        let start = self.reply.len();
        // The reply is about to be moved, which its loans would not be.
        let lends_values = std::mem::take(&mut self.lends_values);
        let flow = serve(self);
        self.lends_values = lends_values;
        if self.reply.len() > start {
            let place = self.relay.inbox.reserve(Some(self.reply.protocol()));
            place.post(false, |reply| reply.raw(&self.reply.as_bytes()[start..]));
            self.reply.truncate(start);
        }
        flow
    }

    /// Moves the answers that have come to the output.
    #[inline]
    pub(crate) fn collect_answers(&mut self) {
        if self.relay.owes_answers() {
            let Relay { inbox, window, .. } = &mut self.relay;
            let (owed, start) = (inbox.owed(), self.reply.len_with_loans());
            inbox.collect(&mut self.reply);
            window.note_answers(owed - inbox.owed(), self.reply.len_with_loans() - start);
            self.relay.was_guess = self.relay.inbox.was_guess;
        }
    }

    /// Ends a turn on a node that has an upstream.
    pub(crate) fn end_relay_turn(&mut self) {
        let owed = self.relay.inbox.owed();
        self.collect_answers();
        if self.relay.inbox.owed() != owed && self.gate.stalled_until.is_some() {
            self.client.wake();
        }
        if !self.subscriptions.is_empty() {
            self.renew_subscriptions();
        }
        let sidecar = self.engine.as_sidecar();
        if self.relay.memory_hits > 0 {
            sidecar.memory_hits.fetch_add(
                std::mem::take(&mut self.relay.memory_hits),
                std::sync::atomic::Ordering::Relaxed,
            );
        }
        // A server's loop sends for all its clients at once, when it commits.
        if self.client.peer.trusted {
            sidecar.wake_link();
        }
    }

    /// Gives up the connections and places that the session has, at `RESET` or at its end.
    pub(crate) fn leave_upstream(&mut self) {
        self.end_upstream_watch();
        self.drop_errand();
        self.engine.turn(|turn| {
            self.relay
                .subscriber
                .take()
                .into_iter()
                .for_each(|id| turn.abandon(id));
            turn.state.waiting.remove(&self.client.id);
        });
        self.engine.as_sidecar().wake_link();
    }

    /// Gives up an errand whose request was answered some other way, or never will be.
    #[inline]
    pub(crate) fn drop_errand(&mut self) {
        if let Some(Errand::Blocked(mut blocked)) = self.relay.errand.take() {
            blocked.leave_line(&self.engine);
            if let Some(id) = blocked.connection() {
                self.engine.turn(|turn| turn.abandon_wait(id, &self.client));
            }
        }
    }

    /// Ends an errand with its reply.
    fn finish_errand(&mut self, write: impl FnOnce(&mut Reply)) -> Flow {
        self.relay.errand = None;
        write(&mut self.reply);
        self.tally.commands += 1;
        Flow::Done
    }

    fn fail_errand(&mut self, error: Error) -> Flow {
        self.finish_errand(|reply| error.write("", reply))
    }
}
