//! Drives one engine session from a future, with no socket and no runtime.

use std::future::poll_fn;
use std::ops::Range;
use std::sync::Arc;
use std::task::{Poll, Wake};

use atomic_waker::AtomicWaker;
use holdover_engine::{Peer, Session};
use holdover_resp::FrameScanner;

use crate::{Error, ErrorKind, Node, Result};

/// Buffers that grew past this for one large value are given back.
const KEPT_BUFFER_BYTES: usize = 64 << 10;

/// What a client's connection is to the server.
pub(crate) struct Conversation {
    session: Session,
    relay: Arc<Relay>,
    input: Vec<u8>,
    consumed: usize,
    output: Vec<u8>,
    scanned: usize,
    scanner: FrameScanner,
    /// Where in `output` the replies of the present exchange are.
    replies: Vec<Range<usize>>,
    /// Replies still to come, those to cancelled exchanges included.
    owed: usize,
}

/// A session keeps one waker for life, while the task that waits on it changes.
#[derive(Default)]
struct Relay(AtomicWaker);

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.0.wake();
    }
}

impl Conversation {
    pub fn open(node: &Node) -> Result<Self> {
        let relay = Arc::new(Relay::default());
        let session = Session::new(
            node.engine().clone(),
            Peer::in_process(),
            relay.clone().into(),
        )
        .map_err(|refusal| Error::new(ErrorKind::Other, refusal))?;
        Ok(Self {
            session,
            relay,
            input: Vec::new(),
            consumed: 0,
            output: Vec::new(),
            scanned: 0,
            scanner: FrameScanner::new(),
            replies: Vec::new(),
            owed: 0,
        })
    }

    /// The buffer to which the requests of the next exchange are appended.
    pub fn requests(&mut self) -> &mut Vec<u8> {
        &mut self.input
    }

    /// Adds requests for the next exchange. Those that can run at once do, and are not copied.
    #[cfg(feature = "redis")]
    pub fn send(&mut self, requests: &[u8]) {
        let mut taken = 0;
        if self.owed == 0 && self.consumed == self.input.len() {
            self.session.handle_wake();
            taken = self.session.handle_input(requests);
        }
        self.input.extend_from_slice(&requests[taken..]);
    }

    /// Runs the requests, and awaits their `count` replies. If it is cancelled, the next exchange skips them.
    pub async fn exchange(&mut self, node: &Node, count: usize) -> Result<()> {
        self.forget_replies();
        self.owed += count;
        let mut alarm = None;
        poll_fn(|context| {
            self.relay.0.register(context.waker());
            node.check_open()?;
            while self.owed > 0 && self.advance(count)? {}
            if self.owed == 0 {
                return Poll::Ready(Ok(()));
            }
            if self.has_ended() {
                return Poll::Ready(Err(Error::new(
                    ErrorKind::Other,
                    "the connection to the cache has ended",
                )));
            }
            alarm.replace(
                node.alarms()
                    .set(self.session.wake_at(), context.waker().clone()),
            );
            // Closing rings every alarm, but may have done so just before this one was set.
            node.check_open()?;
            Poll::Pending
        })
        .await?;
        if self.session.take_has_written() {
            node.commit()?;
        }
        Ok(())
    }

    /// The replies of the last exchange.
    pub fn replies(&self) -> impl Iterator<Item = &[u8]> {
        self.replies.iter().map(|range| &self.output[range.clone()])
    }

    /// Whether the last read said "missing" only because its key is not held, in an outage.
    pub fn last_read_was_guess(&self) -> bool {
        self.session.last_read_was_guess()
    }

    /// Whether the session was ended, as by `QUIT`.
    pub fn has_ended(&self) -> bool {
        self.session.is_closing()
    }

    /// Drops what has been read.
    pub fn forget_replies(&mut self) {
        self.replies.clear();
        self.input.drain(..std::mem::take(&mut self.consumed));
        self.output.drain(..std::mem::take(&mut self.scanned));
        self.input.shrink_to(KEPT_BUFFER_BYTES);
        self.output.shrink_to(KEPT_BUFFER_BYTES);
    }

    /// Lets the session work, and keeps the last `wanted` of the replies owed. Tells whether anything moved.
    fn advance(&mut self, wanted: usize) -> Result<bool> {
        let before = (self.consumed, self.output.len());
        self.session.handle_wake();
        self.consumed += self.session.handle_input(&self.input[self.consumed..]);
        if self.output.is_empty() {
            self.session.swap_output(&mut self.output);
        } else {
            let mut more = Vec::new();
            self.session.swap_output(&mut more);
            self.output.append(&mut more);
        }
        while self.owed > 0 {
            let frame = self.scanner.scan(&self.output[self.scanned..]);
            let Some(length) = frame.map_err(|cause| Error::new(ErrorKind::Other, cause))? else {
                break;
            };
            let is_push = self.output[self.scanned] == b'>';
            if !is_push && self.owed <= wanted {
                self.replies.push(self.scanned..self.scanned + length);
            }
            self.owed -= usize::from(!is_push);
            self.scanned += length;
        }
        Ok(before != (self.consumed, self.output.len()))
    }
}
