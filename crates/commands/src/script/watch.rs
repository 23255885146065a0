//! What other threads can know of the running script, and how they stop it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use super::Scripts;
use crate::Error;

/// What a script may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Bytes that one script may allocate, and the size of its reply.
    pub memory: usize,
    /// After this long it is [busy](Scripts::is_busy).
    pub busy_after: Duration,
    /// After this long it is stopped with an error.
    pub stop_after: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory: 256 << 20,
            busy_after: Duration::from_secs(5),
            stop_after: Duration::from_secs(60),
        }
    }
}

const IDLE: u8 = 0;
const READING: u8 = 1;
const WRITING: u8 = 2;
const KILLED: u8 = 3;

/// Scripts hold every stripe, so one runs at a time.
#[derive(Default)]
pub(super) struct Watch {
    phase: AtomicU8,
    busy: AtomicUsize,
}

impl Watch {
    #[inline]
    pub fn is_busy(&self) -> bool {
        self.busy.load(Relaxed) > 0
    }

    pub fn kill(&self) -> Result<(), Error> {
        match self
            .phase
            .compare_exchange(READING, KILLED, Relaxed, Relaxed)
        {
            Err(IDLE) => Err(Error::new("NOTBUSY No scripts in execution right now.")),
            Err(WRITING) => Err(Error::new(
                "UNKILLABLE Sorry the script already executed write commands against the dataset. \
                 It is stopped when it reaches script-time-limit.",
            )),
            _ => Ok(()),
        }
    }
}

#[cfg(feature = "lua")]
impl Watch {
    /// A script that is run again finds its phase as it left it, or killed meanwhile.
    pub fn start(&self) {
        if self.phase.load(Relaxed) == IDLE {
            self.phase.store(READING, Relaxed);
        }
    }

    /// Makes the script unkillable, unless it was killed first.
    pub fn start_writing(&self) -> bool {
        self.phase.swap(WRITING, Relaxed) != KILLED
    }

    pub fn is_killed(&self) -> bool {
        self.phase.load(Relaxed) == KILLED
    }

    pub fn finish(&self) {
        self.phase.store(IDLE, Relaxed);
    }
}

/// While one lives, [`Scripts::is_busy`] holds.
pub struct Busy(Arc<Scripts>);

impl Busy {
    /// Marks `scripts` as busy.
    pub fn new(scripts: &Arc<Scripts>) -> Self {
        scripts.watch.busy.fetch_add(1, Relaxed);
        Self(Arc::clone(scripts))
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        if self.0.watch.busy.fetch_sub(1, Relaxed) == 1 {
            self.0.watch.phase.store(IDLE, Relaxed);
        }
    }
}
