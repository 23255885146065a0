//! One client: what passes between its socket and its session, under either driver.

use std::sync::Arc;

use holdover_engine::Session;

use super::backlog::{Backlog, LONG_BYTES, SLACK_BYTES};
use super::buffers::Buffers;
use super::driver::{Driver, Event, Output, Token};
use super::mailbox::Alarm;
use super::tls::Tls;

/// Reading pauses at this much input, when it is the server that lags.
const PAUSE_BYTES: usize = 1 << 20;
/// A longer pipeline goes on in the next turn, so that other clients wait only a few milliseconds.
const REQUESTS_A_TURN: usize = 2048;
/// The most input that waits for a client that has not logged in, as in Redis.
const UNAUTHENTICATED_BYTES: usize = 1 << 20;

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
    /// The session has one of the loop's buffers to write in.
    has_buffer: bool,
    is_sending: bool,
    /// The backlog is to be offered in a coming turn.
    is_postponed: bool,
    /// The session stopped at a request that has not arrived whole, or at the end.
    is_starved: bool,
    is_paused: bool,
    has_ended: bool,
    is_broken: bool,
}

impl Connection {
    pub fn new(mut session: Session, alarm: Arc<Alarm>, tls: Option<Box<Tls>>) -> Self {
        if tls.is_none() {
            session.lend_values();
        }
        session.set_quota(REQUESTS_A_TURN);
        Self {
            session,
            alarm,
            tls,
            backlog: Backlog::default(),
            has_buffer: false,
            is_sending: false,
            is_postponed: false,
            is_starved: true,
            is_paused: false,
            has_ended: false,
            is_broken: false,
        }
    }

    #[inline]
    pub fn handle(&mut self, event: Event, buffers: &mut Buffers) {
        match event {
            Event::Received(_) | Event::Filled(_) if self.has_ended => {}
            Event::Received(records) if let Some(tls) = self.tls.take() => {
                self.decrypt(tls, records, buffers)
            }
            Event::Received(bytes) => self.receive(bytes, buffers),
            Event::Filled(buffer) => {
                self.backlog = buffer.into();
                self.run_backlog(buffers);
            }
            Event::Sent(buffer) => {
                self.is_sending = false;
                buffers.give_back(buffer);
            }
            Event::Ended => self.end(),
            Event::Broken => self.is_broken = true,
        }
    }

    /// Takes no more requests, and closes once those that came are answered.
    pub fn end(&mut self) {
        self.has_ended = true;
    }

    /// Lets the session collect what it waited for, and go on with the input.
    pub fn wake(&mut self, buffers: &mut Buffers) {
        // A blocked client that has left must not be given the element that it waited for.
        if self.is_broken || self.has_left_blocked() {
            return;
        }
        self.lend_buffer(buffers);
        self.alarm.reset();
        self.session.handle_wake();
        self.run_backlog(buffers);
    }

    /// Offers the input that was left over.
    pub fn run_backlog(&mut self, buffers: &mut Buffers) {
        self.is_postponed = false;
        if !self.backlog.is_empty() {
            let mut backlog = std::mem::take(&mut self.backlog);
            backlog.run(|input, buffer| {
                self.session.offer_input(buffer.cloned());
                let consumed = self.run(input, buffers);
                // While the session has a handle, the backlog would have to copy all that is left.
                self.session.offer_input(None);
                consumed
            });
            self.backlog = backlog;
        }
    }

    #[inline]
    fn receive(&mut self, mut bytes: &[u8], buffers: &mut Buffers) {
        self.is_postponed |= !buffers.has_room();
        if !self.backlog.is_empty() && !self.is_postponed {
            bytes = self.complete_request(bytes, buffers);
            if bytes.is_empty() {
                return;
            }
        }
        if self.is_postponed {
            self.backlog.extend(bytes);
        } else if self.backlog.is_empty() {
            let consumed = self.run(bytes, buffers);
            if consumed < bytes.len() {
                let rest = &bytes[consumed..];
                self.backlog.extend_toward(rest, self.awaited_len(rest));
            }
        } else {
            self.backlog.extend(bytes);
            self.run_backlog(buffers);
        }
    }

    /// Copies only what the request in the backlog lacks, if that is known, and gives the rest back.
    fn complete_request<'a>(&mut self, bytes: &'a [u8], buffers: &mut Buffers) -> &'a [u8] {
        let Some(len) = self.awaited_len(self.backlog.as_slice()) else {
            return bytes;
        };
        let (head, rest) = bytes.split_at(bytes.len().min(len + SLACK_BYTES - self.backlog.len()));
        self.backlog.extend_toward(head, Some(len));
        self.run_backlog(buffers);
        let left = self.backlog.len();
        if rest.is_empty() || left > head.len() {
            return rest;
        }
        self.backlog.consume(left);
        &bytes[head.len() - left..]
    }

    /// How long `input`, which the session has left, will be with the argument that it ends in.
    fn awaited_len(&self, input: &[u8]) -> Option<usize> {
        let len = self.session.awaited_len(input)?;
        (self.is_starved && self.session.is_authenticated() && len > input.len()).then_some(len)
    }

    fn decrypt(&mut self, mut tls: Box<Tls>, records: &[u8], buffers: &mut Buffers) {
        let outcome = tls.decrypt(records, |text| self.receive(text, buffers));
        if let Err(error) = &outcome {
            tracing::debug!("closing a TLS connection: {error}");
        }
        self.has_ended |= !outcome.unwrap_or(false);
        self.tls = Some(tls);
    }

    /// Offers `input` until the session takes no more, and gives the count of bytes taken.
    #[inline]
    fn run(&mut self, input: &[u8], buffers: &mut Buffers) -> usize {
        self.lend_buffer(buffers);
        let (session, mut consumed) = (&mut self.session, 0);
        let earlier_output = session.output_len();
        while consumed < input.len() && session.wants_input() {
            match session.handle_input(&input[consumed..]) {
                0 => break,
                count => consumed += count,
            }
        }
        buffers.count_output(session.output_len().saturating_sub(earlier_output));
        let must_yield = consumed < input.len() && session.has_spent_quota();
        self.is_postponed |= must_yield;
        self.is_starved = consumed == input.len() || (session.wants_input() && !must_yield);
        consumed
    }

    #[inline]
    fn lend_buffer(&mut self, buffers: &mut Buffers) {
        if !std::mem::replace(&mut self.has_buffer, true) && !self.session.has_output() {
            self.session.swap_output(&mut buffers.take());
        }
    }

    /// Sends the session's output, which the engine must have committed.
    #[inline]
    pub fn flush(
        &mut self,
        driver: &mut impl Driver,
        token: Token,
        buffers: &mut Buffers,
        input_limit: usize,
    ) -> Next {
        if self.is_broken || self.session.is_killed() || self.holds_too_much(input_limit) {
            return Next::Close;
        }
        self.session.set_quota(REQUESTS_A_TURN);
        if !self.backlog.is_empty() {
            self.receive_long_argument(driver, token);
        }
        if self.is_sending {
            // Some clients write a whole pipeline before they read, so reading must go on.
            self.set_paused(driver, token, false);
            return if self.has_left_blocked() {
                Next::Close
            } else {
                self.next()
            };
        }
        let (mut output, mut loans) = (Vec::new(), Vec::new());
        self.session.take_loans(&mut loans);
        self.session.swap_output(&mut output);
        self.has_buffer = false;
        self.is_postponed |= !output.is_empty() && !self.is_starved;
        let is_last = (self.session.is_closing() || self.has_ended && !self.is_postponed)
            && !self.session.owes_replies();
        if self
            .tls
            .as_mut()
            .is_some_and(|tls| tls.encrypt(&mut output, is_last).is_err())
        {
            return Next::Close;
        }
        let sent = if output.is_empty() {
            Some(output)
        } else {
            driver.send(token, Output::new(output, loans))
        };
        match sent {
            Some(_) if is_last => return Next::Close,
            Some(buffer) => buffers.give_back(buffer),
            None => self.is_sending = true,
        }
        let lags =
            self.backlog.len() > PAUSE_BYTES && (self.is_postponed || self.session.owes_replies());
        self.set_paused(driver, token, lags);
        self.next()
    }

    /// If the input ends in a long argument, has the driver receive the rest straight behind it.
    fn receive_long_argument(&mut self, driver: &mut impl Driver, token: Token) {
        if !(self.is_postponed || self.has_ended)
            && self.tls.is_none()
            && let Some(len @ LONG_BYTES..) = self.awaited_len(self.backlog.as_slice())
        {
            driver.fill(token, self.backlog.take_growing_to(len));
        }
    }

    fn next(&self) -> Next {
        if self.is_postponed {
            Next::Continue
        } else {
            Next::Wait
        }
    }

    fn has_left_blocked(&self) -> bool {
        self.has_ended && self.session.is_blocked()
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

    /// Frees the memory of empty buffers.
    pub fn trim(&mut self) {
        self.session.trim();
        self.backlog.release();
    }
}
