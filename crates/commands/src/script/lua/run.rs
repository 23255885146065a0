//! The state of one running script.

use std::sync::Arc;
use std::time::Instant;

use holdover_resp::Reply;

use super::json;
use crate::Context;
use crate::script::{Busy, Limits, Scripts};

const CALLS_PER_CHECK: u32 = 8;

/// Why a script is being stopped from outside.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    Killed,
    OutOfTime,
    /// The host will run it again elsewhere.
    TakenOver,
}

pub struct Run<'r, 'a, 'k> {
    pub ctx: &'r mut Context<'a, 'k>,
    pub scripts: &'r Arc<Scripts>,
    pub script: &'r crate::script::Script,
    /// Takes the replies of the commands that the script calls, in the protocol that it chose.
    pub reply: &'r mut Reply,
    /// The state of `math.random`, which outlasts a script.
    pub seed: &'r mut u64,
    pub limits: Limits,
    pub is_read_only: bool,
    pub progress: Progress,
}

/// What starts afresh with each script.
#[derive(Default)]
pub struct Progress {
    pub json: json::Settings,
    pub has_written: bool,
    pub stop: Option<Stop>,
    /// Read at the first check, so that short scripts do not pay for it.
    started: Option<Instant>,
    busy: Option<Busy>,
    calls: u32,
}

impl Run<'_, '_, '_> {
    /// Called every so many instructions.
    pub fn must_stop(&mut self) -> bool {
        self.progress.stop = self.progress.stop.or_else(|| self.reason_to_stop());
        self.progress.stop.is_some()
    }

    /// Counts a call of a native function, which may take as long as millions of instructions.
    #[inline]
    pub fn must_stop_after_call(&mut self) -> bool {
        self.progress.calls = self.progress.calls.wrapping_add(1);
        self.progress.calls.is_multiple_of(CALLS_PER_CHECK) && self.must_stop()
    }

    fn reason_to_stop(&mut self) -> Option<Stop> {
        let progress = &mut self.progress;
        let elapsed = progress.started.get_or_insert_with(Instant::now).elapsed();
        if self.scripts.watch.is_killed() {
            return Some(Stop::Killed);
        }
        if elapsed >= self.limits.stop_after {
            return Some(Stop::OutOfTime);
        }
        if elapsed < self.limits.busy_after || progress.busy.is_some() {
            return None;
        }
        tracing::warn!(sha = %self.script.sha(), "a script has run past busy-reply-threshold");
        progress.busy = Some(Busy::new(self.scripts));
        let is_taken =
            !progress.has_written && self.ctx.host.take_over_script(Busy::new(self.scripts));
        is_taken.then_some(Stop::TakenOver)
    }

    /// Notes that the script is about to write, unless it was killed first.
    pub fn start_writing(&mut self) {
        if !std::mem::replace(&mut self.progress.has_written, true)
            && !self.scripts.watch.start_writing()
        {
            self.progress.stop = Some(Stop::Killed);
        }
    }
}
