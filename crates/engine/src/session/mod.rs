//! One client's conversation: bytes in, bytes out.
//!
//! A request goes from [`input`] through [`gate`] to [`dispatch`], which runs it.

mod blocking;
mod busy;
mod dispatch;
mod gate;
mod input;
pub(crate) mod requests;
pub(crate) mod subscribe;
pub(crate) mod transaction;
pub(crate) mod unknown;

use std::{sync::Arc, task::Waker};

use holdover_commands::{Effects, Error};
use holdover_keyspace::Millis;
use holdover_resp::{Loan, Protocol, Reply, RequestParser};

use self::{
    blocking::Wait,
    gate::Gate,
    subscribe::Subscriptions,
    transaction::{Transaction, Watched},
};
pub(crate) use self::{dispatch::Flow, gate::Replies, requests::Incoming};
use crate::{
    Engine, Peer, Refusal, Settings,
    audience::Which,
    clients::{Activity, Client, OutputGauge},
    replication::Introduction,
    sidecar::Relay,
    stats::Tally,
};

/// With this much output untaken, no more requests are run and no more messages collected.
const OUTPUT_PAUSE_BYTES: usize = 256 << 10;

/// The state of one connection. A driver feeds it input, takes its output, and calls
/// [`handle_wake`](Self::handle_wake) when its waker fires or [`wake_at`](Self::wake_at) passes.
///
/// ```
/// use std::task::Waker;
///
/// use holdover_engine::{Clock, Engine, Peer, Session, Settings};
///
/// let engine = Engine::open(Settings::in_memory(), Clock::system(), None)?;
/// let mut session = Session::new(engine.clone(), Peer::in_process(), Waker::noop().clone())?;
/// session.handle_input(b"SET greeting hello\r\nGET greeting\r\n");
/// engine.commit()?;
///
/// let mut output = Vec::new();
/// session.swap_output(&mut output);
/// assert_eq!(output, b"+OK\r\n$5\r\nhello\r\n");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Session {
    pub(crate) engine: Arc<Engine>,
    pub(crate) client: Arc<Client>,
    /// The engine's settings as of the start of this turn.
    pub(crate) settings: Arc<Settings>,
    settings_version: u64,
    parser: RequestParser,
    pub(crate) reply: Reply,
    /// Whether the driver sends long strings from where they are stored.
    pub(crate) lends_values: bool,
    /// The buffer that holds the present input, if a key may keep it.
    pub(crate) offered_input: Option<Arc<Vec<u8>>>,
    pub(crate) effects: Effects,
    pub(crate) db: usize,
    pub(crate) is_authenticated: bool,
    pub(crate) is_closing: bool,
    pub(crate) is_monitor: bool,
    pub(crate) is_in_exec: bool,
    pub(crate) has_written: bool,
    pub(crate) gate: Gate,
    pub(crate) transaction: Option<Transaction>,
    pub(crate) watched: Watched,
    pub(crate) subscriptions: Subscriptions,
    pub(crate) tracking: Option<Which>,
    /// `CLIENT CACHING` was the last command, and turns the opt-in or opt-out round.
    pub(crate) is_caching_flipped: bool,
    /// Set while the output is in the middle of a reply, where no message may go.
    holds_mail: bool,
    wait: Option<Wait>,
    pub(crate) relay: Relay,
    /// What it has said with `REPLCONF`.
    pub(crate) introduction: Option<Box<Introduction>>,
    rerun: Option<busy::Rerun>,
    output_gauge: OutputGauge,
    until_sample: u32,
    /// How many more requests it may take.
    quota: usize,
    pub(crate) last_active: Millis,
    last_command: &'static str,
    pub(crate) last_form: &'static str,
    pub(crate) tally: Tally,
}

impl Session {
    /// Admits a client. `waker` is woken, from any thread, when the session has something to do.
    pub fn new(engine: Arc<Engine>, peer: Peer, waker: Waker) -> Result<Self, Refusal> {
        let (settings_version, settings) = (engine.settings_version(), engine.settings());
        let client = engine
            .clients
            .admit(peer, waker, &engine.clock, &settings)?;
        let mut session = Self {
            parser: RequestParser::new(),
            reply: Reply::new(Protocol::Resp2),
            lends_values: false,
            offered_input: None,
            effects: Effects::default(),
            db: 0,
            is_authenticated: false,
            is_closing: false,
            is_monitor: false,
            is_in_exec: false,
            has_written: false,
            gate: Gate::default(),
            transaction: None,
            watched: Watched::default(),
            subscriptions: Subscriptions::default(),
            tracking: None,
            is_caching_flipped: false,
            holds_mail: false,
            wait: None,
            relay: Relay::new(&client),
            introduction: None,
            rerun: None,
            output_gauge: OutputGauge::default(),
            quota: usize::MAX,
            until_sample: fastrand::u32(..input::SAMPLE_PERIOD),
            last_active: client.connected_at,
            last_command: "NULL",
            last_form: "",
            tally: Tally::default(),
            settings,
            settings_version,
            client,
            engine,
        };
        session.cap_replies();
        session.start_afresh();
        session.publish_activity();
        Ok(session)
    }

    /// Does what the waker or the time calls for. Calling it needlessly does no harm.
    /// Input that was left unconsumed should be offered again afterwards.
    pub fn handle_wake(&mut self) {
        if self.is_killed() {
            return;
        }
        self.refresh_settings();
        self.gate
            .stalled_until
            .take_if(|until| *until <= self.engine.clock.now());
        self.collect_answers();
        self.resume_wait();
        self.collect_rerun();
        if self
            .idle_deadline()
            .is_some_and(|deadline| self.engine.clock.now() >= deadline)
        {
            self.client.kill();
        }
        self.end_turn();
    }

    /// When [`handle_wake`](Self::handle_wake) is next due, on the engine's clock.
    #[inline]
    pub fn wake_at(&self) -> Option<Millis> {
        match &self.wait {
            Some(wait) => wait.deadline,
            None => self.gate.stalled_until.or_else(|| self.idle_deadline()),
        }
    }

    #[inline]
    fn idle_deadline(&self) -> Option<Millis> {
        let timeout = self.settings.timeout;
        let may_idle = || {
            self.client.peer.trusted
                || self.is_monitor
                || self.is_blocked()
                || self.owes_replies()
                || !self.subscriptions.is_empty()
                || self.client.profile.lock().is_replica
        };
        (!timeout.is_zero() && !may_idle())
            .then(|| self.last_active + timeout.as_millis() as Millis)
    }

    /// The database that the client has selected.
    #[inline]
    pub fn database(&self) -> usize {
        self.db
    }

    /// Whether there is output to take.
    #[inline]
    pub fn has_output(&self) -> bool {
        !self.reply.is_empty()
    }

    /// How many bytes of output there are to take.
    #[inline]
    pub fn output_len(&self) -> usize {
        self.reply.len_with_loans()
    }

    /// Leaves long strings out of the output from now on. The driver must fetch them with
    /// [`take_loans`](Self::take_loans) whenever it takes the output.
    pub fn lend_values(&mut self) {
        self.lends_values = true;
        self.relay.inbox.lend_values();
    }

    /// Frees the buffers that it can do without while its client is idle.
    pub fn trim(&mut self) {
        self.relay.inbox.trim();
    }

    /// Adds the strings that belong within the output so far to `loans`.
    #[inline]
    pub fn take_loans(&mut self, loans: &mut Vec<Loan>) {
        self.tally.bytes_out += (self.output_len() - self.reply.len()) as u64;
        self.reply.take_loans(loans);
    }

    /// Exchanges the output so far for `empty`. Call [`Engine::commit`] before sending it.
    #[inline]
    pub fn swap_output(&mut self, empty: &mut Vec<u8>) {
        self.tally.bytes_out += self.reply.len() as u64;
        empty.clear();
        std::mem::swap(self.reply.buffer_mut(), empty);
        if self.client.has_mail() {
            self.client.wake();
        }
    }

    /// Whether input would be looked at now. It is not while a command blocks or output piles up.
    #[inline]
    pub fn wants_input(&self) -> bool {
        self.output_len() < OUTPUT_PAUSE_BYTES
            && self.wait.is_none()
            && self.rerun.is_none()
            && !self.is_closing()
    }

    /// Whether a request that was put off will be answered soon. Blocking pops do not count.
    #[inline]
    pub fn owes_replies(&self) -> bool {
        (self.gate.stalled_until.is_some() && !self.relay.is_blocked())
            || self.rerun.is_some()
            || self.relay.owes_answers()
    }

    /// Whether it waits in a blocking command.
    #[inline]
    pub fn is_blocked(&self) -> bool {
        self.wait.is_some() || self.relay.is_blocked()
    }

    /// Whether the client may run commands.
    #[inline]
    pub fn is_authenticated(&self) -> bool {
        self.is_authenticated
    }

    /// What [`take_has_written`](Self::take_has_written) would say.
    pub fn has_written(&self) -> bool {
        self.has_written
    }

    /// Whether the client changed data since this was last asked.
    #[inline]
    pub fn take_has_written(&mut self) -> bool {
        std::mem::take(&mut self.has_written)
    }

    /// Whether the connection is to be closed once its output is sent.
    #[inline]
    pub fn is_closing(&self) -> bool {
        self.is_closing || self.is_killed()
    }

    /// Whether the connection is to be closed at once, with output unsent.
    #[inline]
    pub fn is_killed(&self) -> bool {
        self.client.is_killed()
    }

    #[inline]
    pub(crate) fn refresh_settings(&mut self) {
        let version = self.engine.settings_version();
        if version != self.settings_version {
            (self.settings_version, self.settings) = (version, self.engine.settings());
            self.cap_replies();
        }
    }

    #[cold]
    fn cap_replies(&mut self) {
        self.reply.set_ceiling(self.engine.reply_ceiling());
    }

    /// Moves messages and invalidations that await this client to its output.
    #[inline]
    pub(crate) fn collect_mail(&mut self) {
        if !self.holds_mail {
            self.relay.collect_mail(&self.client, &mut self.reply);
        }
    }

    pub(crate) fn set_protocol(&mut self, protocol: Protocol) {
        self.client.set_protocol(protocol);
        self.collect_mail();
        self.reply.set_protocol(protocol);
    }

    /// Answers the command called `name` with an error.
    #[cold]
    pub(crate) fn fail(&mut self, name: &str, error: Error) {
        self.tally.errors += 1;
        error.write(name, &mut self.reply);
    }

    /// Whether the keys that the present command reads are to be remembered for tracking.
    #[inline]
    pub(crate) fn tracks_reads(&self) -> bool {
        match self.tracking {
            None | Some(Which::Broadcast) => false,
            Some(Which::Read) => true,
            Some(Which::OptIn) => self.is_caching_flipped,
            Some(Which::OptOut) => !self.is_caching_flipped,
        }
    }

    #[inline]
    fn end_turn(&mut self) {
        if self.engine.sidecar.is_some() {
            self.end_relay_turn();
        }
        if self.output_len() < OUTPUT_PAUSE_BYTES {
            self.collect_mail();
        }
        self.enforce_output_limit();
        self.publish_activity();
    }

    #[inline]
    fn enforce_output_limit(&mut self) {
        let limit = &self.settings.output_limits.normal;
        if self.reply.has_overflowed()
            || self
                .output_gauge
                .is_exceeded(limit, self.reply.len_with_loans(), &self.engine.clock)
        {
            self.reply = Reply::new(self.reply.protocol());
            self.cap_replies();
            self.client.kill_as_slow();
        }
    }

    #[inline]
    pub(crate) fn publish_activity(&self) {
        self.client.profile.lock().activity = Activity {
            db: self.db,
            last_active: self.last_active,
            last_command: self.last_command,
            last_form: self.last_form,
            subscriptions: self.subscriptions.counts(),
            queued: self
                .transaction
                .as_ref()
                .map(|transaction| transaction.requests.len()),
            watched: self.watched.len(),
            is_blocked: self.is_blocked(),
            is_monitor: self.is_monitor,
            tally: self.tally,
        };
    }

    /// Takes the state of a new connection, as `RESET` does.
    pub(crate) fn start_afresh(&mut self) {
        self.leave_audiences();
        self.transaction = None;
        self.db = self.settings.upstream_database;
        self.is_authenticated = self.client.peer.trusted || self.settings.client_login().is_none();
        self.gate.replies = Replies::On;
        self.set_protocol(Protocol::Resp2);
    }

    fn leave_audiences(&mut self) {
        self.end_wait();
        if self.engine.sidecar.is_some() {
            self.leave_upstream();
        }
        self.unwatch();
        self.drop_subscriptions();
        self.stop_tracking();
        if std::mem::take(&mut self.is_monitor) {
            self.engine.monitors.set(&self.client, false);
        }
    }

    pub(crate) fn stop_tracking(&mut self) {
        self.is_caching_flipped = false;
        if self.tracking.take().is_some() {
            self.engine.tracking.disable(&self.client);
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.leave_audiences();
        self.engine.clients.remove(&self.client, self.tally);
    }
}
