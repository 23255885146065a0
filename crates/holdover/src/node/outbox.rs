//! Bytes for a socket. Whoever adds some writes them, and a task takes over when the socket is full.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use bytes::{Buf, Bytes};
use holdover_upstream::Stream;
use parking_lot::Mutex;
use tokio::io::{AsyncWrite, WriteHalf};

const PIECES_A_WRITE: usize = 64;

#[derive(Default)]
pub(super) struct Outbox(Mutex<Queue>);

#[derive(Default)]
struct Queue {
    pieces: VecDeque<Bytes>,
    /// Once the connection is open: its socket, and the waker of the task.
    outlet: Option<(WriteHalf<Stream>, Waker)>,
    failure: Option<io::Error>,
}

impl Outbox {
    /// Never blocks.
    pub fn send(&self, pieces: Vec<Bytes>) {
        let mut queue = self.0.lock();
        let was_idle = queue.pieces.is_empty();
        queue.pieces.extend(pieces);
        if was_idle {
            queue.write();
        }
    }

    /// Writes what could not be written at once, until the socket fails. It must stay on one task.
    pub async fn drain_into(&self, socket: WriteHalf<Stream>) -> io::Result<Infallible> {
        let waker = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
        self.0.lock().outlet = Some((socket, waker));
        poll_fn(|_| {
            let mut queue = self.0.lock();
            queue.write();
            queue
                .failure
                .take()
                .map_or(Poll::Pending, |failure| Poll::Ready(Err(failure)))
        })
        .await
    }
}

impl Queue {
    fn write(&mut self) {
        let Some((socket, task)) = &mut self.outlet else {
            return;
        };
        let context = &mut Context::from_waker(task);
        let mut write_all = || {
            while !self.pieces.is_empty() {
                let next = self.pieces.iter().take(PIECES_A_WRITE);
                let slices: Vec<_> = next.map(|piece| IoSlice::new(piece)).collect();
                let mut written =
                    ready!(Pin::new(&mut *socket).poll_write_vectored(context, &slices))?;
                while let Some(piece) = self.pieces.front()
                    && piece.len() <= written
                {
                    written -= piece.len();
                    self.pieces.pop_front();
                }
                if let Some(piece) = self.pieces.front_mut() {
                    piece.advance(written);
                }
            }
            Pin::new(&mut *socket).poll_flush(context)
        };
        if let Poll::Ready(Err(failure)) = write_all() {
            task.wake_by_ref();
            (self.outlet, self.failure) = (None, Some(failure));
        }
    }
}
