//! Driving a session as a server does: only when it has input, was woken, or is due.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Wake;

use holdover_engine::{Engine, Millis, Peer, Session};

/// A waker that only remembers.
#[derive(Default)]
pub struct Bell(AtomicBool);

impl Bell {
    pub fn has_rung(&self) -> bool {
        self.0.load(Relaxed) && self.0.swap(false, Relaxed)
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

pub struct Conversation {
    pub session: Session,
    bell: Arc<Bell>,
    input: Vec<u8>,
}

impl Conversation {
    pub fn new(engine: &Arc<Engine>) -> Self {
        let (bell, peer) = (
            Arc::<Bell>::default(),
            Peer {
                trusted: false,
                ..Peer::in_process()
            },
        );
        let session = Session::new(engine.clone(), peer, bell.clone().into())
            .expect("the client is admitted");
        Self {
            session,
            bell,
            input: Vec::new(),
        }
    }

    /// Hands over `bytes`, and returns the output. `None` if the session had no cause to run.
    pub fn exchange(&mut self, bytes: &[u8], now: Millis) -> Option<Vec<u8>> {
        if self.bell.has_rung() || self.session.wake_at().is_some_and(|due| due <= now) {
            self.session.handle_wake();
        } else if bytes.is_empty() {
            return None;
        }
        self.input.extend_from_slice(bytes);
        let mut output = Vec::new();
        loop {
            if !self.input.is_empty() {
                self.input.drain(..self.session.handle_input(&self.input));
            }
            // A session stops while its output piles up.
            let is_held_up = !self.input.is_empty() && self.session.has_output();
            let mut more = Vec::new();
            self.session.swap_output(&mut more);
            output.append(&mut more);
            if !is_held_up {
                return Some(output);
            }
        }
    }
}

/// Sweeps and evicts to the end, since how much fits in one slice hangs on the real clock.
pub fn maintain(engine: &Engine) {
    while engine.maintain().is_zero() {}
}

/// Takes the first whole frame out of `bytes`.
pub fn take_frame(bytes: &mut Vec<u8>) -> Option<Vec<u8>> {
    let length = holdover_resp::FrameScanner::new()
        .scan(bytes)
        .expect("engines speak RESP")?;
    Some(bytes.drain(..length).collect())
}

pub fn parse(frame: &[u8]) -> holdover_resp::Frame<'_> {
    holdover_resp::Frame::parse(frame)
        .expect("the frame is whole")
        .0
}
