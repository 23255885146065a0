//! The part of a session that other threads may see and write to.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    task::Waker,
};

use holdover_keyspace::{Clock, Millis};
use holdover_resp::{Protocol, Reply};
use parking_lot::Mutex;

use crate::{settings::OutputLimit, stats::Tally};

/// Where a client connects from.
#[derive(Clone, Debug, Default)]
pub struct Peer {
    /// As `CLIENT LIST` shows it, such as `127.0.0.1:50000`.
    pub address: String,
    /// The address that it connected to.
    pub local_address: String,
    /// It is on this machine.
    pub is_loopback: bool,
    /// It came through a Unix socket.
    pub is_unix: bool,
    /// It is part of this program, so passwords, `maxclients` and the idle timeout do not apply.
    pub trusted: bool,
}

impl Peer {
    /// A caller inside this program.
    pub fn in_process() -> Self {
        Self {
            address: "library:0".into(),
            local_address: "library:0".into(),
            is_loopback: true,
            is_unix: false,
            trusted: true,
        }
    }
}

/// What `CLIENT LIST` and `INFO` know of a session, as of the end of its last turn.
#[derive(Clone, Copy, Default)]
pub(crate) struct Activity {
    pub db: usize,
    pub last_active: Millis,
    pub last_command: &'static str,
    /// Its subcommand, or the empty word.
    pub last_form: &'static str,
    pub subscriptions: [usize; 3],
    pub queued: Option<usize>,
    pub watched: usize,
    pub is_blocked: bool,
    pub is_monitor: bool,
    pub tally: Tally,
}

impl Activity {
    pub fn is_subscriber(&self) -> bool {
        self.subscriptions != [0; 3]
    }
}

/// How `CLIENT UNBLOCK` ends a wait.
#[derive(Clone, Copy)]
pub(crate) enum Unblock {
    Timeout,
    Error,
}

#[derive(Default)]
pub(crate) struct Profile {
    pub name: String,
    pub library_name: String,
    pub library_version: String,
    pub no_evict: bool,
    pub is_replica: bool,
    pub unblock: Option<Unblock>,
    pub activity: Activity,
}

/// Judges unread output against an [`OutputLimit`].
#[derive(Default)]
pub(crate) struct OutputGauge {
    over_soft_since: Option<Millis>,
}

impl OutputGauge {
    pub fn is_exceeded(&mut self, limit: &OutputLimit, bytes: usize, clock: &Clock) -> bool {
        let passes = |limit_bytes: usize| limit_bytes != 0 && bytes > limit_bytes;
        if !passes(limit.soft_bytes) {
            self.over_soft_since = None;
            return passes(limit.hard_bytes);
        }
        let now = clock.now();
        let waited = now - *self.over_soft_since.get_or_insert(now);
        passes(limit.hard_bytes) || waited > limit.soft_seconds as Millis * 1000
    }
}

/// Output that the client did not ask for, until its session collects it.
struct Mailbox {
    output: Reply,
    limit: OutputLimit,
    gauge: OutputGauge,
    /// Where the last message starts.
    last_start: usize,
}

pub(crate) struct Client {
    pub id: u64,
    pub peer: Peer,
    pub connected_at: Millis,
    pub profile: Mutex<Profile>,
    /// A key that it watches has changed.
    pub is_watch_broken: AtomicBool,
    /// Its next command waits for blocked clients to have their turn.
    pub is_held_back: AtomicBool,
    mailbox: Mutex<Mailbox>,
    has_mail: AtomicBool,
    is_killed: AtomicBool,
    waker: Waker,
    clock: Clock,
}

impl Client {
    pub(super) fn new(id: u64, peer: Peer, waker: Waker, clock: Clock, limit: OutputLimit) -> Self {
        Self {
            id,
            peer,
            connected_at: clock.now(),
            profile: Mutex::default(),
            is_watch_broken: false.into(),
            is_held_back: false.into(),
            mailbox: Mutex::new(Mailbox {
                output: Reply::new(Protocol::Resp2),
                limit,
                gauge: OutputGauge::default(),
                last_start: 0,
            }),
            has_mail: false.into(),
            is_killed: false.into(),
            waker,
            clock,
        }
    }

    pub fn wake(&self) {
        self.waker.wake_by_ref();
    }

    /// Has the connection dropped, with whatever it has not read.
    pub fn kill(&self) {
        self.mark_gone();
        self.wake();
    }

    pub(super) fn mark_gone(&self) {
        self.is_killed.store(true, Ordering::Release);
    }

    /// Whether it was killed or has left.
    #[inline]
    pub fn is_killed(&self) -> bool {
        self.is_killed.load(Ordering::Acquire)
    }

    /// Kills it for not reading its output.
    pub fn kill_as_slow(&self) {
        tracing::warn!(
            id = self.id,
            address = self.peer.address,
            "closing a client that passed client-output-buffer-limit"
        );
        self.kill();
    }

    /// Queues what `write` encodes, in the client's protocol. It never waits for the client.
    pub fn send(&self, write: impl FnOnce(&mut Reply)) {
        self.deliver(write, false);
    }

    /// As [`send`](Self::send), unless the last message still unread says just the same.
    pub fn send_once(&self, write: impl FnOnce(&mut Reply)) {
        self.deliver(write, true);
    }

    fn deliver(&self, write: impl FnOnce(&mut Reply), skips_repeat: bool) {
        let mailbox = &mut *self.mailbox.lock();
        if self.is_killed() {
            return;
        }
        let start = mailbox.output.len();
        write(&mut mailbox.output);
        let (earlier, message) = mailbox.output.as_bytes().split_at(start);
        if message.is_empty()
            || (skips_repeat && earlier.get(mailbox.last_start..) == Some(message))
        {
            return mailbox.output.truncate(start);
        }
        mailbox.last_start = start;
        if mailbox
            .gauge
            .is_exceeded(&mailbox.limit, mailbox.output.len(), &self.clock)
        {
            *mailbox.output.buffer_mut() = Vec::new();
            self.kill_as_slow();
        } else if start == 0 {
            self.has_mail.store(true, Ordering::Release);
            self.wake();
        }
    }

    #[inline]
    pub fn has_mail(&self) -> bool {
        self.has_mail.load(Ordering::Acquire)
    }

    /// Moves what was sent to the end of `reply`.
    #[inline]
    pub fn collect_mail(&self, reply: &mut Reply) {
        if self.has_mail() {
            self.empty_mailbox(&mut self.mailbox.lock(), reply);
        }
    }

    #[inline(never)]
    fn empty_mailbox(&self, mailbox: &mut Mailbox, reply: &mut Reply) {
        const KEPT_BYTES: usize = 16 << 10;
        self.has_mail.store(false, Ordering::Release);
        reply.raw(mailbox.output.as_bytes());
        mailbox.output.clear();
        mailbox.output.buffer_mut().shrink_to(KEPT_BYTES);
    }

    pub fn mail_bytes(&self) -> usize {
        self.mailbox.lock().output.len()
    }

    pub fn protocol(&self) -> Protocol {
        self.mailbox.lock().output.protocol()
    }

    pub fn set_protocol(&self, protocol: Protocol) {
        self.mailbox.lock().output.set_protocol(protocol);
    }

    pub fn set_mail_limit(&self, limit: OutputLimit) {
        self.mailbox.lock().limit = limit;
    }
}
