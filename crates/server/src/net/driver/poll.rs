//! The portable driver: epoll or kqueue says what is ready, then one system call moves it.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::os::fd::{AsRawFd, RawFd};
use std::time::Duration;

use mio::Interest;
use mio::unix::SourceFd;
use slab::Slab;
use socket2::Socket;

use super::{Driver, Event, Output, Token};

/// What one socket may deliver in one turn.
const READ_BYTES: usize = 256 << 10;
/// What all of them may; those that find no room go first in the next turn.
const TURN_BYTES: usize = 2 * READ_BYTES;
const WATCHED: mio::Token = mio::Token(usize::MAX);

pub struct Poll {
    poll: mio::Poll,
    events: mio::Events,
    slots: Slab<Slot>,
    /// Sockets with work to do. The poll is edge-triggered, so it tells of each only once.
    ready: VecDeque<Token>,
    buffer: Box<[u8]>,
    /// Where in `buffer` each socket's input lies.
    received: Vec<(Token, Range<usize>)>,
    other_events: Vec<(Token, Event<'static>)>,
    watched: Option<RawFd>,
}

struct Slot {
    socket: Socket,
    outgoing: Output,
    /// Where the next bytes go, if not to the shared buffer.
    filling: Option<Vec<u8>>,
    is_ready: bool,
    is_readable: bool,
    is_paused: bool,
    /// The end of the stream is behind the data, so a short read does not mean "wait".
    is_ending: bool,
}

impl Slot {
    fn make_ready(&mut self, token: Token, ready: &mut VecDeque<Token>) {
        if !std::mem::replace(&mut self.is_ready, true) {
            ready.push_back(token);
        }
    }
}

/// Reads into the spare room of `buffer`, which need not be cleared first.
fn append(socket: &Socket, buffer: &mut Vec<u8>) -> io::Result<usize> {
    let count = socket.recv(buffer.spare_capacity_mut())?;
    // SAFETY: the system has written this many bytes of the spare room.
    unsafe { buffer.set_len(buffer.len() + count) };
    Ok(count)
}

impl Poll {
    /// Reads into the buffer from `start`, and writes what is unsent.
    fn serve(&mut self, token: Token, start: usize) {
        let Some(slot) = self.slots.get_mut(token) else {
            return;
        };
        slot.is_ready = false;
        if !slot.is_paused && std::mem::take(&mut slot.is_readable) {
            let (room, read) = match &mut slot.filling {
                Some(buffer) => (
                    buffer.capacity() - buffer.len(),
                    append(&slot.socket, buffer),
                ),
                None => (
                    READ_BYTES,
                    slot.socket.read(&mut self.buffer[start..][..READ_BYTES]),
                ),
            };
            match read {
                Ok(0) => self.other_events.push((token, Event::Ended)),
                Ok(count) => {
                    match slot.filling.take() {
                        Some(buffer) => self.other_events.push((token, Event::Filled(buffer))),
                        None => self.received.push((token, start..start + count)),
                    }
                    if count == room || slot.is_ending {
                        slot.is_readable = true;
                        slot.make_ready(token, &mut self.ready);
                    }
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(_) => self.other_events.push((token, Event::Broken)),
            }
        }
        if !slot.outgoing.is_sent()
            && let Some(outcome) = slot.outgoing.write_to(&slot.socket).transpose()
        {
            self.other_events
                .push((token, outcome.map_or(Event::Broken, Event::Sent)));
        }
    }
}

impl Driver for Poll {
    const NAME: &'static str = "poll";
    const HAS_FINE_TIMER: bool = false;

    fn new() -> io::Result<Self> {
        Ok(Self {
            poll: mio::Poll::new()?,
            events: mio::Events::with_capacity(1024),
            slots: Slab::new(),
            ready: VecDeque::new(),
            buffer: vec![0; TURN_BYTES].into(),
            received: Vec::new(),
            other_events: Vec::new(),
            watched: None,
        })
    }

    fn next_token(&self) -> Token {
        self.slots.vacant_key()
    }

    fn attach(&mut self, socket: Socket) -> io::Result<()> {
        self.poll.registry().register(
            &mut SourceFd(&socket.as_raw_fd()),
            mio::Token(self.next_token()),
            Interest::READABLE | Interest::WRITABLE,
        )?;
        self.slots.insert(Slot {
            socket,
            outgoing: Output::default(),
            filling: None,
            is_ready: false,
            is_readable: false,
            is_paused: false,
            is_ending: false,
        });
        Ok(())
    }

    fn set_paused(&mut self, token: Token, paused: bool) {
        let slot = &mut self.slots[token];
        slot.is_paused = paused;
        slot.make_ready(token, &mut self.ready);
    }

    fn fill(&mut self, token: Token, buffer: Vec<u8>) {
        self.slots[token].filling = Some(buffer);
    }

    fn send(&mut self, token: Token, output: Output) -> Option<Vec<u8>> {
        let slot = &mut self.slots[token];
        slot.outgoing = output;
        slot.outgoing.write_to(&slot.socket).unwrap_or_else(|_| {
            // The next turn meets the error again, and reports it.
            slot.make_ready(token, &mut self.ready);
            None
        })
    }

    fn close(&mut self, token: Token) {
        self.slots.remove(token);
    }

    fn wait(&mut self, timeout: Duration, watched: Option<RawFd>) -> io::Result<bool> {
        let registry = self.poll.registry();
        match (std::mem::replace(&mut self.watched, watched), watched) {
            (None, Some(new)) => {
                registry.register(&mut SourceFd(&new), WATCHED, Interest::READABLE)?
            }
            (Some(old), None) => registry.deregister(&mut SourceFd(&old))?,
            _ => {}
        }
        let timeout = if self.ready.is_empty() {
            timeout
        } else {
            Duration::ZERO
        };
        match self.poll.poll(&mut self.events, Some(timeout)) {
            Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
        for event in &self.events {
            if let Some(slot) = self.slots.get_mut(event.token().0) {
                slot.is_ending |= event.is_read_closed() || event.is_error();
                slot.is_readable |= event.is_readable() || slot.is_ending;
                slot.make_ready(event.token().0, &mut self.ready);
            }
        }
        for _ in 0..self.ready.len() {
            let start = self.received.last().map_or(0, |(_, range)| range.end);
            if start + READ_BYTES <= TURN_BYTES
                && let Some(token) = self.ready.pop_front()
            {
                self.serve(token, start);
            }
        }
        Ok(self.events.iter().any(|event| event.token() == WATCHED))
    }

    fn preview(&self) -> impl Iterator<Item = (Token, &[u8])> {
        self.received
            .iter()
            .map(|(token, range)| (*token, &self.buffer[range.clone()]))
    }

    fn drain(&mut self, mut handle: impl FnMut(Token, Event)) {
        for (token, range) in self.received.drain(..) {
            handle(token, Event::Received(&self.buffer[range]));
        }
        for (token, event) in self.other_events.drain(..) {
            handle(token, event);
        }
    }
}
