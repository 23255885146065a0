//! Lets a long job share a core with the threads that serve clients.

use std::time::{Duration, Instant};

/// The scheduler would let a job run for milliseconds while a request waits.
const LONGEST_RUN: Duration = Duration::from_micros(50);
/// The job waits at most this many times as long as it works, so a busy machine cannot starve it.
const MOST_WAIT_PER_WORK: u32 = 2;

pub(super) struct Courtesy {
    resumed_at: Instant,
    worked: Duration,
    waited: Duration,
}

impl Courtesy {
    pub fn new() -> Self {
        Self {
            resumed_at: Instant::now(),
            worked: Duration::ZERO,
            waited: Duration::ZERO,
        }
    }

    /// Call it often, and with no lock held.
    pub fn give_way(&mut self) {
        let paused_at = Instant::now();
        if paused_at - self.resumed_at < LONGEST_RUN {
            return;
        }
        self.worked += paused_at - self.resumed_at;
        if self.waited < self.worked * MOST_WAIT_PER_WORK {
            std::thread::yield_now();
        }
        self.resumed_at = Instant::now();
        self.waited += self.resumed_at - paused_at;
    }
}
