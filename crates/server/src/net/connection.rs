//! One client: what passes between its socket and its session, under either driver.

use std::sync::Arc;

use holdover_engine::Session;

use super::backlog::Backlog;
use super::driver::{Driver, Event, Token};
use super::mailbox::Alarm;
use super::tls::Tls;

/// Reading pauses at this much input, when it is the server that lags.
const PAUSE_BYTES: usize = 1 << 20;
/// The most input that waits for a client that has not logged in, as in Redis.
const UNAUTHENTICATED_BYTES: usize = 1 << 20;
/// A larger buffer is not kept even by a busy connection.
const BUSY_BUFFER_BYTES: usize = 4 << 20;

/// What a connection needs after its output was taken.
pub enum Next {
    Wait,
    /// Another turn, without any event.
    Continue,
    Close,
}

pub struct Connection {
    pub session: Session,
    alarm: Arc<Alarm>,
    tls: Option<Box<Tls>>,
    backlog: Backlog,
    /// Trades places with the session's output. `None` while the driver is sending it.
    spare: Option<Vec<u8>>,
    /// The session stopped at a request that has not arrived whole, or at the end.
    is_starved: bool,
    is_paused: bool,
    has_ended: bool,
    is_broken: bool,
    was_active: bool,
}

impl Connection {
    pub fn new(session: Session, alarm: Arc<Alarm>, tls: Option<Box<Tls>>) -> Self {
        Self {
            session,
            alarm,
            tls,
            backlog: Backlog::default(),
            spare: Some(Vec::new()),
            is_starved: true,
            is_paused: false,
            has_ended: false,
            is_broken: false,
            was_active: false,
        }
    }

    #[inline]
    pub fn handle(&mut self, event: Event) {
        match event {
            Event::Received(_) if self.has_ended => {}
            Event::Received(records) if let Some(tls) = self.tls.take() => {
                self.decrypt(tls, records)
            }
            Event::Received(bytes) => self.receive(bytes),
            Event::Sent(buffer) => self.recycle(buffer),
            Event::Ended => self.end(),
            Event::Broken => self.is_broken = true,
        }
    }

    /// Takes no more requests, and closes once those that came are answered.
    pub fn end(&mut self) {
        self.has_ended = true;
    }

    /// Lets the session collect what it waited for, and go on with the input.
    pub fn wake(&mut self) {
        // A blocked client that has left must not be given the element that it waited for.
        if self.is_broken || self.has_ended && self.session.is_blocked() {
            return;
        }
        self.alarm.reset();
        self.session.handle_wake();
        self.run_backlog();
    }

    pub fn run_backlog(&mut self) {
        if !self.backlog.is_empty() {
            let consumed = run(
                &mut self.session,
                self.backlog.as_slice(),
                &mut self.is_starved,
            );
            self.backlog.consume(consumed);
        }
    }

    #[inline]
    fn receive(&mut self, bytes: &[u8]) {
        if self.backlog.is_empty() {
            let consumed = run(&mut self.session, bytes, &mut self.is_starved);
            self.backlog.extend(&bytes[consumed..]);
        } else {
            self.backlog.extend(bytes);
            self.run_backlog();
        }
    }

    fn decrypt(&mut self, mut tls: Box<Tls>, records: &[u8]) {
        let outcome = tls.decrypt(records, |text| self.receive(text));
        if let Err(error) = &outcome {
            tracing::debug!("closing a TLS connection: {error}");
        }
        self.has_ended |= !outcome.unwrap_or(false);
        self.tls = Some(tls);
    }

    fn recycle(&mut self, mut buffer: Vec<u8>) {
        buffer.clear();
        self.spare = Some(if buffer.capacity() > BUSY_BUFFER_BYTES {
            Vec::new()
        } else {
            buffer
        });
    }

    /// Sends the session's output, which the engine must have committed.
    #[inline]
    pub fn flush(&mut self, driver: &mut impl Driver, token: Token, input_limit: usize) -> Next {
        self.was_active = true;
        if self.is_broken || self.session.is_killed() || self.holds_too_much(input_limit) {
            return Next::Close;
        }
        let Some(mut output) = self.spare.take() else {
            // Some clients write a whole pipeline before they read, so reading must go on.
            self.set_paused(driver, token, false);
            let has_left = self.has_ended && self.session.is_blocked();
            return if has_left { Next::Close } else { Next::Wait };
        };
        self.session.swap_output(&mut output);
        let has_made_room = !output.is_empty() && !self.is_starved;
        let is_last = (self.session.is_closing() || self.has_ended && !has_made_room)
            && !self.session.owes_replies();
        if self
            .tls
            .as_mut()
            .is_some_and(|tls| tls.encrypt(&mut output, is_last).is_err())
        {
            return Next::Close;
        }
        if output.is_empty() {
            self.spare = Some(output);
        } else if let Some(buffer) = driver.send(token, output) {
            self.recycle(buffer);
        }
        if is_last && self.spare.is_some() {
            return Next::Close;
        }
        let lags =
            self.backlog.len() > PAUSE_BYTES && (has_made_room || self.session.owes_replies());
        self.set_paused(driver, token, lags);
        if has_made_room {
            Next::Continue
        } else {
            Next::Wait
        }
    }

    fn set_paused(&mut self, driver: &mut impl Driver, token: Token, paused: bool) {
        if self.is_paused != paused {
            self.is_paused = paused;
            driver.set_paused(token, paused);
        }
    }

    fn holds_too_much(&self, limit: usize) -> bool {
        if self.backlog.is_empty() {
            return false;
        }
        let limit = if self.session.is_authenticated() {
            limit
        } else {
            UNAUTHENTICATED_BYTES
        };
        let is_past = self.backlog.len() > limit;
        if is_past {
            tracing::warn!(
                "closing a client with more than {limit} bytes of requests that cannot run yet \
                 ('client-query-buffer-limit')"
            );
        }
        is_past
    }

    /// Frees the buffers of a connection that did nothing since the last call.
    pub fn trim(&mut self) {
        if std::mem::take(&mut self.was_active) {
            return self.backlog.release_above(BUSY_BUFFER_BYTES);
        }
        self.backlog.release_above(0);
        if let Some(spare) = &mut self.spare
            && !self.session.has_output()
        {
            *spare = Vec::new();
            self.session.swap_output(&mut Vec::new());
        }
    }
}

/// Offers `input` until the session takes no more, and gives the count of bytes taken.
#[inline]
fn run(session: &mut Session, input: &[u8], is_starved: &mut bool) -> usize {
    let mut consumed = 0;
    while consumed < input.len() && session.wants_input() {
        match session.handle_input(&input[consumed..]) {
            0 => break,
            count => consumed += count,
        }
    }
    *is_starved = consumed == input.len() || session.wants_input();
    consumed
}
