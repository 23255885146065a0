//! Bytes for a socket. Whoever adds some writes them, and a task takes over when the socket is full.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use holdover_upstream::Stream;
use parking_lot::Mutex;
use tokio::io::{AsyncWrite, WriteHalf};

#[derive(Default)]
pub(super) struct Outbox(Mutex<Queue>);

#[derive(Default)]
struct Queue {
    pieces: VecDeque<Vec<u8>>,
    /// How much of the first piece has been written.
    written: usize,
    /// Once the connection is open: its socket, and the waker of the task.
    outlet: Option<(WriteHalf<Stream>, Waker)>,
    failure: Option<io::Error>,
}

impl Outbox {
    /// Never blocks.
    pub fn send(&self, bytes: Vec<u8>) {
        let mut queue = self.0.lock();
        queue.pieces.push_back(bytes);
        if queue.pieces.len() == 1 {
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
            while let Some(piece) = self.pieces.front() {
                self.written +=
                    ready!(Pin::new(&mut *socket).poll_write(context, &piece[self.written..]))?;
                if self.written == piece.len() {
                    self.pieces.pop_front();
                    self.written = 0;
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
