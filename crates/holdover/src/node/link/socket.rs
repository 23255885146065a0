//! One connection to the upstream, with the bytes on their way in and out.

use std::collections::VecDeque;
use std::io::{self, IoSlice, Write};
use std::os::fd::AsRawFd;

use bytes::{Buf, Bytes};
use holdover_engine::sidecar::{ConnectionId, Link};
use holdover_upstream::Wire;
use mio::event::Event;
use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use tokio::task::AbortHandle;

const PIECES_A_WRITE: usize = 64;
const FIRST_READ_BYTES: usize = 4 << 10;
/// The input grows past this only for a longer reply.
const KEPT_BYTES: usize = 256 << 10;
const INTEREST: Interest = Interest::READABLE.add(Interest::WRITABLE);

pub(super) struct Socket {
    opening: AbortHandle,
    wire: Option<Wire>,
    output: VecDeque<Bytes>,
    input: Vec<u8>,
}

impl Socket {
    /// `opening` is the task that will call [`open`](Self::open).
    pub fn new(opening: AbortHandle) -> Self {
        Self {
            opening,
            wire: None,
            output: VecDeque::new(),
            input: Vec::new(),
        }
    }

    pub fn open(&mut self, wire: Wire, registry: &Registry, token: Token) -> io::Result<()> {
        let wire = self.wire.insert(wire);
        registry.register(&mut SourceFd(&wire.as_raw_fd()), token, INTEREST)
    }

    /// What the socket has no room for goes after its next event.
    pub fn send(&mut self, pieces: Vec<Bytes>) {
        self.output.extend(pieces);
        // A broken socket has an event too, and the replies that came before are read first.
        _ = self.write();
    }

    fn write(&mut self) -> io::Result<()> {
        let Some(wire) = &mut self.wire else {
            return Ok(());
        };
        while !self.output.is_empty() {
            let next = self.output.iter().take(PIECES_A_WRITE);
            let slices: Vec<_> = next.map(|piece| IoSlice::new(piece)).collect();
            let mut written = wire.write_vectored(&slices)?;
            while let Some(piece) = self.output.pop_front_if(|piece| piece.len() <= written) {
                written -= piece.len();
            }
            if let Some(piece) = self.output.front_mut() {
                piece.advance(written);
            }
        }
        wire.flush()
    }

    /// Writes and reads once. What has come is offered to `link`.
    pub fn serve(&mut self, event: &Event, registry: &Registry, link: &Link) -> io::Result<()> {
        _ = self.write();
        let is_ending = event.is_read_closed() || event.is_error();
        let Some(wire) = self
            .wire
            .as_mut()
            .filter(|_| event.is_readable() || is_ending)
        else {
            return Ok(());
        };
        let input = &mut self.input;
        input.reserve(FIRST_READ_BYTES);
        let (received, length) = (wire.receive(input), input.len());
        offer(input, link, event.token().0 as ConnectionId);
        // The room for a long reply stays until a short one shows that no more are coming.
        if input.is_empty() && length < FIRST_READ_BYTES {
            input.shrink_to(KEPT_BYTES);
        }
        if !(received? || is_ending) {
            return Ok(());
        }
        if input.capacity() < KEPT_BYTES {
            input.reserve(2 * input.capacity());
        }
        // That brings a new event for what is left, after the other sockets have had their turn.
        registry.reregister(&mut SourceFd(&wire.as_raw_fd()), event.token(), INTEREST)
    }
}

/// Leaves in `input` what the link is not done with.
fn offer(input: &mut Vec<u8>, link: &Link, id: ConnectionId) {
    let capacity = input.capacity();
    if input.len() < KEPT_BYTES.max(capacity / 4) {
        input.drain(..link.handle_input(id, input));
        return;
    }
    let shared = Bytes::from(std::mem::take(input));
    let taken = link.handle_long_input(id, &shared);
    if shared.is_unique() {
        *input = shared.into();
        input.drain(..taken);
    } else {
        input.reserve_exact(capacity);
        input.extend_from_slice(&shared[taken..]);
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.opening.abort();
    }
}
