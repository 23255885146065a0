//! The io_uring driver (Linux 6.1 and later): one system call a turn sends every reply and
//! collects every request.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, RawFd};
use std::ptr;
use std::time::Duration;

use io_uring::types::{Fd, SubmitArgs, Timespec};
use io_uring::{IoUring, cqueue, opcode, squeue};
use slab::Slab;
use socket2::Socket;

use super::receive_buffers::{self, ReceiveBuffers};
use super::{Driver, Event, Output, Token};

const SUBMISSIONS: u32 = 1024;
/// After this many receives with no long request, a socket gets a standing receive again.
const SINGLE_RECEIVES: u8 = 4;

/// The low bits of an operation's user data; the rest is the token.
const RECEIVE: u64 = 0;
const SEND: u64 = 1;
const CANCEL: u64 = 2;
const FILL: u64 = 3;
const WATCH: u64 = 4;
const KIND_BITS: u32 = 3;

fn user_data(token: Token, kind: u64) -> u64 {
    (token as u64) << KIND_BITS | kind
}

fn token_of(done: &cqueue::Entry) -> Token {
    (done.user_data() >> KIND_BITS) as Token
}

pub struct Uring {
    /// Dropped before `slots`. With deferred task work the kernel reads a buffer only within this
    /// thread's calls on the ring, so none is read after it is freed.
    ring: IoUring,
    buffers: ReceiveBuffers,
    slots: Slab<Slot>,
    completions: VecDeque<cqueue::Entry>,
    /// Operations that found the submission queue full.
    overflow: VecDeque<squeue::Entry>,
    /// Sockets whose receive is to be started, for instance after the buffers ran out.
    deaf: VecDeque<Token>,
    is_watching: bool,
    /// The last wait had one event, so there is most likely one reply, and nothing to batch it with.
    is_quiet: bool,
}

/// Stays, with its descriptor and its buffer, until the kernel has finished its operations.
struct Slot {
    socket: Socket,
    outgoing: Output,
    message: Option<Box<Message>>,
    /// Where the next bytes go, if not to the shared buffers.
    filling: Option<Vec<u8>>,
    /// For how many more receives the socket is expected to bring long requests. Until then it has
    /// one receive at a time, since a standing one would spread them over the shared buffers.
    single_receives: u8,
    is_receiving: bool,
    is_sending: bool,
    is_paused: bool,
    has_ended: bool,
    is_closed: bool,
}

/// Tells the kernel where the pieces of an output are.
struct Message {
    header: libc::msghdr,
    _pieces: Vec<libc::iovec>,
}

impl Message {
    fn of(output: &Output) -> Box<Self> {
        let mut pieces = Vec::from_iter(output.pieces().map(|piece| libc::iovec {
            iov_base: piece.as_ptr().cast_mut().cast(),
            iov_len: piece.len(),
        }));
        // SAFETY: a header is integers and pointers, for which zero means "none".
        let mut header: libc::msghdr = unsafe { std::mem::zeroed() };
        (header.msg_iov, header.msg_iovlen) = (pieces.as_mut_ptr(), pieces.len() as _);
        Box::new(Self {
            header,
            _pieces: pieces,
        })
    }
}

impl Uring {
    fn submit(&mut self, entry: squeue::Entry) {
        if !(self.overflow.is_empty() && self.push(&entry)) {
            self.overflow.push_back(entry);
        }
    }

    fn push(&mut self, entry: &squeue::Entry) -> bool {
        // SAFETY: an entry refers only to a slot's descriptor, output, message and buffer to fill,
        // and none is changed or dropped until the entry has completed.
        unsafe { self.ring.submission().push(entry) }.is_ok()
    }

    fn start_sending(&mut self, token: Token) {
        let slot = &mut self.slots[token];
        slot.is_sending = true;
        let socket = Fd(slot.socket.as_raw_fd());
        let send = if let Some(bytes) = slot.outgoing.as_one_piece() {
            let len = bytes.len().min(i32::MAX as usize) as u32;
            opcode::Send::new(socket, bytes.as_ptr(), len).build()
        } else {
            let message = slot.message.insert(Message::of(&slot.outgoing));
            opcode::SendMsg::new(socket, &message.header).build()
        };
        self.submit(send.user_data(user_data(token, SEND)));
    }

    fn start_receiving(&mut self, token: Token) {
        let Some(slot) = self.slots.get_mut(token) else {
            return;
        };
        if slot.is_receiving || slot.is_paused || slot.has_ended || slot.is_closed {
            return;
        }
        slot.is_receiving = true;
        let socket = Fd(slot.socket.as_raw_fd());
        let (receive, kind) = if let Some(buffer) = &mut slot.filling {
            let room = buffer.spare_capacity_mut();
            let len = room.len().min(i32::MAX as usize) as u32;
            (
                opcode::Recv::new(socket, room.as_mut_ptr().cast(), len).build(),
                FILL,
            )
        } else if slot.single_receives > 0 {
            slot.single_receives -= 1;
            let receive =
                opcode::Recv::new(socket, ptr::null_mut(), 0).buf_group(receive_buffers::GROUP);
            (receive.build().flags(squeue::Flags::BUFFER_SELECT), RECEIVE)
        } else {
            (
                opcode::RecvMulti::new(socket, receive_buffers::GROUP).build(),
                RECEIVE,
            )
        };
        self.submit(receive.user_data(user_data(token, kind)));
    }

    fn stop_receiving(&mut self, token: Token) {
        let cancel = opcode::AsyncCancel::new(user_data(token, RECEIVE));
        self.submit(cancel.build().user_data(CANCEL));
    }

    fn received(&mut self, token: Token, done: &cqueue::Entry, mut handle: impl FnMut(Event)) {
        let slot = &mut self.slots[token];
        match (
            self.buffers.bytes(done),
            slot.filling.take_if(|_| done.result() > 0),
        ) {
            (Some(bytes), None) => handle(Event::Received(bytes)),
            // They were on their way when the buffer was given.
            (Some(bytes), Some(mut buffer)) => {
                buffer.extend_from_slice(bytes);
                handle(Event::Filled(buffer));
            }
            (None, Some(mut buffer)) => {
                // SAFETY: a receive that took no shared buffer has written this many bytes to the
                // spare room of this one.
                unsafe { buffer.set_len(buffer.len() + done.result() as usize) };
                handle(Event::Filled(buffer));
            }
            (None, None) => {}
        }
        if cqueue::more(done.flags()) {
            return;
        }
        slot.is_receiving = false;
        match done.result() {
            result if result > 0 || matches!(-result, libc::ENOBUFS | libc::ECANCELED) => {
                self.deaf.push_back(token);
            }
            result => {
                slot.has_ended = true;
                handle(if result == 0 {
                    Event::Ended
                } else {
                    Event::Broken
                });
            }
        }
    }

    fn sent(&mut self, token: Token, done: &cqueue::Entry, handle: impl FnOnce(Event)) {
        let slot = &mut self.slots[token];
        slot.is_sending = false;
        match usize::try_from(done.result()).map(|count| slot.outgoing.advance(count)) {
            Ok(Some(buffer)) => handle(Event::Sent(buffer)),
            Ok(None) => self.start_sending(token),
            Err(_) => handle(Event::Broken),
        }
    }

    fn release_if_idle(&mut self, token: Token) {
        let slot = &self.slots[token];
        if !slot.is_receiving && !slot.is_sending {
            self.slots.remove(token);
        }
    }

    fn enter(&mut self, timeout: Duration) -> io::Result<()> {
        let timeout = Timespec::from(timeout);
        let arguments = SubmitArgs::new().timespec(&timeout);
        match self.ring.submitter().submit_with_args(1, &arguments) {
            Err(error) if !is_passing(&error) => Err(error),
            _ => Ok(()),
        }
    }
}

/// The time ran out, a signal came, or completions must be collected first.
fn is_passing(error: &io::Error) -> bool {
    use ErrorKind::{Interrupted, ResourceBusy, WouldBlock};
    error.raw_os_error() == Some(libc::ETIME)
        || matches!(error.kind(), Interrupted | ResourceBusy | WouldBlock)
}

impl Driver for Uring {
    const NAME: &'static str = "io_uring";
    const HAS_FINE_TIMER: bool = true;

    fn new() -> io::Result<Self> {
        let ring = IoUring::builder()
            .setup_single_issuer()
            .setup_defer_taskrun()
            .setup_submit_all()
            .setup_cqsize(SUBMISSIONS * 4)
            .build(SUBMISSIONS)?;
        Ok(Self {
            buffers: ReceiveBuffers::register(&ring)?,
            ring,
            slots: Slab::new(),
            completions: VecDeque::new(),
            overflow: VecDeque::new(),
            deaf: VecDeque::new(),
            is_watching: false,
            is_quiet: false,
        })
    }

    fn next_token(&self) -> Token {
        self.slots.vacant_key()
    }

    fn attach(&mut self, socket: Socket) -> io::Result<()> {
        let token = self.slots.insert(Slot {
            socket,
            outgoing: Output::default(),
            message: None,
            filling: None,
            single_receives: 0,
            is_receiving: false,
            is_sending: false,
            is_paused: false,
            has_ended: false,
            is_closed: false,
        });
        self.deaf.push_back(token);
        Ok(())
    }

    fn set_paused(&mut self, token: Token, paused: bool) {
        self.slots[token].is_paused = paused;
        if paused {
            self.stop_receiving(token);
        } else {
            self.deaf.push_back(token);
        }
    }

    fn fill(&mut self, token: Token, buffer: Vec<u8>) {
        let slot = &mut self.slots[token];
        assert!(
            slot.filling.is_none(),
            "the kernel still fills the last buffer"
        );
        (slot.filling, slot.single_receives) = (Some(buffer), SINGLE_RECEIVES);
        if slot.is_receiving {
            self.stop_receiving(token);
        }
    }

    fn send(&mut self, token: Token, output: Output) -> Option<Vec<u8>> {
        let slot = &mut self.slots[token];
        assert!(!slot.is_sending, "the kernel still reads the last buffer");
        slot.outgoing = output;
        // Through the ring, its completion would end the next wait. An error shows there too.
        if std::mem::take(&mut self.is_quiet)
            && let Ok(Some(buffer)) = slot.outgoing.write_to(&slot.socket)
        {
            return Some(buffer);
        }
        self.start_sending(token);
        None
    }

    fn close(&mut self, token: Token) {
        let slot = &mut self.slots[token];
        slot.is_closed = true;
        // This ends the socket's operations. It fails only if a reset has ended them already.
        _ = slot.socket.shutdown(Shutdown::Both);
        self.release_if_idle(token);
    }

    fn wait(&mut self, timeout: Duration, watched: Option<RawFd>) -> io::Result<bool> {
        if let Some(descriptor) = watched
            && !std::mem::replace(&mut self.is_watching, true)
        {
            let watch = opcode::PollAdd::new(Fd(descriptor), libc::POLLIN as u32);
            self.submit(watch.build().user_data(WATCH));
        }
        // More could not all get a buffer, and would only queue up again.
        for _ in 0..receive_buffers::COUNT {
            let Some(token) = self.deaf.pop_front() else {
                break;
            };
            self.start_receiving(token);
        }
        while let Some(entry) = self.overflow.pop_front() {
            if !self.push(&entry) {
                self.overflow.push_front(entry);
                break;
            }
        }
        let has_more = !self.deaf.is_empty() || !self.overflow.is_empty();
        self.enter(if has_more { Duration::ZERO } else { timeout })?;
        self.completions.extend(self.ring.completion());
        self.is_quiet = self.completions.len() == 1;
        let is_readable = self.is_watching
            && self
                .completions
                .iter()
                .any(|done| done.user_data() == WATCH);
        self.is_watching &= !is_readable;
        Ok(is_readable)
    }

    fn preview(&self) -> impl Iterator<Item = (Token, &[u8])> {
        let completions = self.completions.iter();
        completions.filter_map(|done| Some((token_of(done), self.buffers.bytes(done)?)))
    }

    fn drain(&mut self, mut handle: impl FnMut(Token, Event)) {
        while let Some(done) = self.completions.pop_front() {
            let token = token_of(&done);
            let kind = done.user_data() & ((1 << KIND_BITS) - 1);
            if matches!(kind, CANCEL | WATCH) {
                continue;
            }
            let is_closed = self.slots[token].is_closed;
            let report = |event: Event| {
                if !is_closed {
                    handle(token, event);
                }
            };
            match kind {
                RECEIVE | FILL => self.received(token, &done, report),
                _ => self.sent(token, &done, report),
            }
            self.buffers.release(done);
            if is_closed {
                self.release_if_idle(token);
            }
        }
    }
}
