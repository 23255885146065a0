//! One thread's loop. Each turn runs all that is ready, commits once, and only then replies.

use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use holdover::UpstreamEar;
use holdover_engine::{Engine, Session};
use holdover_keyspace::KeyHash;
use socket2::Socket;

use super::buffers::Buffers;
use super::connection::{Connection, Next};
use super::driver::{Driver, Token};
use super::listener::Arrival;
use super::mailbox::{Alarm, Mail, Mailbox};
use super::regulars::Regulars;
use super::tls::Tls;
use crate::memory;

const TIDY_INTERVAL: Duration = Duration::from_secs(1);
/// How long shutdown waits for clients to take their last replies.
const DRAIN_TIME: Duration = Duration::from_secs(5);

pub struct EventLoop<D> {
    driver: D,
    engine: Arc<Engine>,
    upstream: Option<UpstreamEar>,
    mailbox: Arc<Mailbox>,
    mail: Mail,
    clients: Clients,
    /// Clients that have input left to run, and will get no event for it.
    unfinished: VecDeque<Token>,
    buffers: Buffers,
    /// When sessions asked to be woken, by the engine's clock.
    timers: BTreeSet<(i64, Token)>,
    keys: Vec<KeyHash>,
    regulars: Regulars,
    input_limit: usize,
    next_tidy: Instant,
    stop_at: Option<Instant>,
}

#[derive(Default)]
struct Clients {
    by_token: Vec<Option<Box<Client>>>,
    /// Those that may have something to send at the end of this turn.
    touched: Vec<Token>,
}

struct Client {
    connection: Connection,
    /// Its entry in `timers`, which may be earlier than the session now needs.
    timer: Option<i64>,
    is_touched: bool,
    is_unfinished: bool,
}

impl Clients {
    /// A late wake may name a token that is gone, or is by now another client's; both are harmless.
    #[inline]
    fn touch(&mut self, token: Token) -> Option<&mut Client> {
        let client = self.by_token.get_mut(token)?.as_mut()?;
        if !std::mem::replace(&mut client.is_touched, true) {
            self.touched.push(token);
        }
        Some(client)
    }

    fn touch_each(
        &mut self,
        tokens: impl Iterator<Item = Token>,
        mut act: impl FnMut(&mut Connection),
    ) {
        for token in tokens {
            if let Some(client) = self.touch(token) {
                act(&mut client.connection);
            }
        }
    }

    fn has_written(&self, token: Token) -> bool {
        matches!(self.by_token.get(token), Some(Some(client)) if client.connection.session.has_written())
    }

    fn is_empty(&self) -> bool {
        self.by_token.iter().all(Option::is_none)
    }
}

impl<D: Driver> EventLoop<D> {
    /// `ear` is the socket on which the mailbox rings.
    pub fn new(
        mut driver: D,
        engine: Arc<Engine>,
        upstream: Option<UpstreamEar>,
        mailbox: Arc<Mailbox>,
        ear: Socket,
    ) -> io::Result<Self> {
        driver.attach(ear)?;
        let input_limit = engine.settings().client_query_buffer_limit;
        Ok(Self {
            driver,
            engine,
            upstream,
            mailbox,
            mail: Mail::default(),
            clients: Clients::default(),
            unfinished: VecDeque::new(),
            buffers: Buffers::default(),
            timers: BTreeSet::new(),
            keys: Vec::new(),
            regulars: Regulars::default(),
            input_limit,
            next_tidy: Instant::now(),
            stop_at: None,
        })
    }

    /// Serves until it is told to stop and its clients have their replies.
    pub fn run(mut self) -> io::Result<()> {
        loop {
            let now = Instant::now();
            if self
                .stop_at
                .is_some_and(|at| now >= at || self.clients.is_empty())
            {
                return Ok(());
            }
            if now >= self.next_tidy {
                self.next_tidy = now + TIDY_INTERVAL;
                self.tidy();
            }
            let longest_rest = memory::make_way(now);
            self.wait(longest_rest.min(self.next_tidy - now))?;
            self.prefetch();
            self.run_what_is_ready();
            let is_committed = self.commit()?;
            self.reply(is_committed);
        }
    }

    /// Says whether the turn's writes are as safe as the settings promise.
    fn commit(&mut self) -> io::Result<bool> {
        self.upstream.iter_mut().for_each(UpstreamEar::send);
        if !self.engine.persistence().commit_must_sync() {
            return Ok(self.engine.commit().is_ok());
        }
        while let Some(patience) = self
            .regulars
            .patience(|token| self.clients.has_written(token))
        {
            self.wait(patience)?;
            self.run_what_is_ready();
        }
        let began = Instant::now();
        let is_committed = self.engine.commit().is_ok();
        let touched = self.clients.touched.iter().copied();
        self.regulars.note_sync(
            began,
            touched.filter(|&token| self.clients.has_written(token)),
        );
        Ok(is_committed)
    }

    fn wait(&mut self, mut timeout: Duration) -> io::Result<()> {
        if let Some((due, _)) = self.timers.first() {
            let left = due.saturating_sub(self.engine.now()).max(0);
            timeout = timeout.min(Duration::from_millis(left as u64));
        }
        let mut sleep = |timeout, watched| {
            self.mailbox.while_asleep(|has_mail| {
                let has_work = has_mail || !self.unfinished.is_empty();
                self.driver
                    .wait(if has_work { Duration::ZERO } else { timeout }, watched)
            })
        };
        match &mut self.upstream {
            Some(upstream) => upstream.wait(timeout, D::HAS_FINE_TIMER, sleep),
            None => sleep(timeout, None).map(drop),
        }
    }

    /// Clients that send one request at a time give a session no batch to prefetch, so the
    /// turn's clients together make one. A wrong guess at a key only wastes a fetch.
    fn prefetch(&mut self) {
        let keyspace = self.engine.keyspace();
        let mut db = 0;
        self.keys.clear();
        for (token, input) in self.driver.preview() {
            if let Some(key) = holdover_resp::peek_first_argument(input)
                && let Some(Some(client)) = self.clients.by_token.get(token)
            {
                db = client.connection.session.database();
                self.keys.push(keyspace.hash(key));
            }
        }
        if self.keys.len() > 1 {
            keyspace.prefetch(db, &self.keys);
        }
    }

    /// Sockets come before wakes, so that a client that has left is known to have left.
    fn run_what_is_ready(&mut self) {
        self.buffers.renew_room();
        self.driver.drain(|token, event| {
            if let Some(client) = self.clients.touch(token) {
                client.connection.handle(event, &mut self.buffers);
            }
        });
        // These have room of their own, so that neither they nor new requests starve the other.
        self.buffers.renew_room();
        while self.buffers.has_room()
            && let Some(token) = self.unfinished.pop_front()
        {
            if let Some(client) = self.clients.touch(token) {
                client.is_unfinished = false;
                client.connection.run_backlog(&mut self.buffers);
            }
        }
        self.mailbox.collect(&mut self.mail);
        self.clients
            .touch_each(self.mail.woken.drain(..), |connection| {
                connection.wake(&mut self.buffers)
            });
        self.fire_timers();
        while let Some(arrival) = self.mail.arrivals.pop() {
            if let Err(error) = self.admit(arrival) {
                tracing::warn!("cannot take a new client: {error}");
            }
        }
        if std::mem::take(&mut self.mail.must_stop) {
            self.stop_at = Some(Instant::now() + DRAIN_TIME);
            self.clients
                .touch_each(0..self.clients.by_token.len(), Connection::end);
        }
    }

    fn fire_timers(&mut self) {
        if self.timers.is_empty() {
            return;
        }
        let now = self.engine.now();
        while let Some(&(due, token)) = self.timers.first()
            && due <= now
        {
            self.timers.pop_first();
            if let Some(client) = self.clients.touch(token) {
                client.timer = None;
                client.connection.wake(&mut self.buffers);
            }
        }
    }

    fn admit(&mut self, Arrival { socket, peer, tls }: Arrival) -> io::Result<()> {
        let token = self.driver.next_token();
        let alarm = Alarm::new(self.mailbox.clone(), token);
        let session = match Session::new(self.engine.clone(), peer, alarm.clone().into()) {
            Ok(session) => session,
            Err(refusal) => {
                // A TLS client could not read it, and one that has left need not.
                if tls.is_none() {
                    _ = socket.send(&refusal.to_bytes());
                }
                return Ok(());
            }
        };
        let connection = Connection::new(session, alarm, tls.map(Tls::new).transpose()?);
        self.driver.attach(socket)?;
        let by_token = &mut self.clients.by_token;
        by_token.resize_with(by_token.len().max(token + 1), || None);
        by_token[token] = Some(Box::new(Client {
            connection,
            timer: None,
            is_touched: false,
            is_unfinished: false,
        }));
        self.clients.touch(token);
        Ok(())
    }

    fn reply(&mut self, is_committed: bool) {
        for token in self.clients.touched.drain(..) {
            let Some(client) = &mut self.clients.by_token[token] else {
                continue;
            };
            client.is_touched = false;
            // Hanging up tells a writer the truth: its write may or may not last.
            let next = if client.connection.session.take_has_written() && !is_committed {
                Next::Close
            } else {
                client.connection.flush(
                    &mut self.driver,
                    token,
                    &mut self.buffers,
                    self.input_limit,
                )
            };
            match next {
                Next::Continue if !client.is_unfinished => {
                    client.is_unfinished = true;
                    self.unfinished.push_back(token);
                }
                Next::Continue | Next::Wait => {}
                Next::Close => {
                    client.set_timer(&mut self.timers, token, None);
                    self.clients.by_token[token] = None;
                    self.driver.close(token);
                    continue;
                }
            }
            // A later time leaves the timer alone, so a busy client's idle timeout costs nothing.
            let wanted = client.connection.session.wake_at();
            if wanted.is_some_and(|wanted| client.timer.is_none_or(|set| wanted < set)) {
                client.set_timer(&mut self.timers, token, wanted);
            }
        }
    }

    fn tidy(&mut self) {
        for client in self.clients.by_token.iter_mut().flatten() {
            client.connection.trim();
        }
        self.input_limit = self.engine.settings().client_query_buffer_limit;
        self.buffers.release();
        memory::release_unused();
    }
}

impl Client {
    fn set_timer(&mut self, timers: &mut BTreeSet<(i64, Token)>, token: Token, due: Option<i64>) {
        if let Some(old) = std::mem::replace(&mut self.timer, due) {
            timers.remove(&(old, token));
        }
        timers.extend(due.map(|due| (due, token)));
    }
}
