//! The portable driver: epoll or kqueue says what is ready, then one system call moves it.

use std::io::{self, ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::time::Duration;

use mio::Interest;
use mio::unix::SourceFd;
use slab::Slab;
use socket2::Socket;

use super::{Driver, Event, Outgoing, Token};

/// What one socket may deliver in one turn.
const READ_BYTES: usize = 256 << 10;

pub struct Poll {
    poll: mio::Poll,
    events: mio::Events,
    slots: Slab<Slot>,
    /// Sockets with work left, of which the edge-triggered poll will not tell again.
    unfinished: Vec<Token>,
    ready: Vec<Token>,
    buffer: Box<[u8]>,
}

struct Slot {
    socket: Socket,
    outgoing: Outgoing,
    is_readable: bool,
    is_paused: bool,
    /// The end of the stream is behind the data, so a short read does not mean "wait".
    is_ending: bool,
}

impl Slot {
    fn write(&mut self) -> io::Result<Option<Vec<u8>>> {
        loop {
            match self.socket.send(self.outgoing.unsent()) {
                Ok(count) if let Some(buffer) = self.outgoing.advance(count) => {
                    return Ok(Some(buffer));
                }
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                Err(error) => return Err(error),
            }
        }
    }

    fn read<'a>(&mut self, buffer: &'a mut [u8]) -> Option<Event<'a>> {
        self.is_readable = false;
        match self.socket.read(buffer) {
            Ok(0) => Some(Event::Ended),
            Ok(count) => {
                self.is_readable = count == buffer.len() || self.is_ending;
                Some(Event::Received(&buffer[..count]))
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => None,
            Err(_) => Some(Event::Broken),
        }
    }
}

impl Driver for Poll {
    const NAME: &'static str = "poll";

    fn new() -> io::Result<Self> {
        Ok(Self {
            poll: mio::Poll::new()?,
            events: mio::Events::with_capacity(1024),
            slots: Slab::new(),
            unfinished: Vec::new(),
            ready: Vec::new(),
            buffer: vec![0; READ_BYTES].into(),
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
            outgoing: Outgoing::default(),
            is_readable: false,
            is_paused: false,
            is_ending: false,
        });
        Ok(())
    }

    fn set_paused(&mut self, token: Token, paused: bool) {
        self.slots[token].is_paused = paused;
        self.unfinished.push(token);
    }

    fn send(&mut self, token: Token, bytes: Vec<u8>) -> Option<Vec<u8>> {
        let slot = &mut self.slots[token];
        slot.outgoing = Outgoing::new(bytes);
        slot.write().unwrap_or_else(|_| {
            // The next turn meets the error again, and reports it.
            self.unfinished.push(token);
            None
        })
    }

    fn close(&mut self, token: Token) {
        self.slots.remove(token);
    }

    fn wait(&mut self, timeout: Duration) -> io::Result<()> {
        let timeout = if self.unfinished.is_empty() {
            timeout
        } else {
            Duration::ZERO
        };
        match self.poll.poll(&mut self.events, Some(timeout)) {
            Err(error) if error.kind() == ErrorKind::Interrupted => Ok(()),
            outcome => outcome,
        }
    }

    fn drain(&mut self, mut handle: impl FnMut(Token, Event)) {
        for event in &self.events {
            if let Some(slot) = self.slots.get_mut(event.token().0) {
                slot.is_ending |= event.is_read_closed() || event.is_error();
                slot.is_readable |= event.is_readable() || slot.is_ending;
                self.ready.push(event.token().0);
            }
        }
        if !self.unfinished.is_empty() {
            self.ready.append(&mut self.unfinished);
            self.ready.sort_unstable();
            self.ready.dedup();
        }
        for token in self.ready.drain(..) {
            let Some(slot) = self.slots.get_mut(token) else {
                continue;
            };
            if slot.is_readable && !slot.is_paused {
                if let Some(event) = slot.read(&mut self.buffer) {
                    handle(token, event);
                }
                if slot.is_readable {
                    self.unfinished.push(token);
                }
            }
            if !slot.outgoing.unsent().is_empty() {
                match slot.write() {
                    Ok(Some(buffer)) => handle(token, Event::Sent(buffer)),
                    Ok(None) => {}
                    Err(_) => handle(token, Event::Broken),
                }
            }
        }
    }
}
