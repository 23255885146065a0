//! Group commit: the threads that need a sync share one.
//!
//! Left alone, they would form two groups that take turns, each arriving during the other's sync.
//! So the next sync briefly waits for those whom the last one served, which halves the syncs.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

/// A timer is not exact enough for a shorter wait.
const SHORTEST_PATIENCE: Duration = Duration::from_micros(200);
const LONGEST_PATIENCE: Duration = Duration::from_millis(2);

/// How long after a sync of this length it pays to wait for its writers to write again.
pub fn patience_after(sync: Duration) -> Duration {
    if sync / 2 < SHORTEST_PATIENCE {
        Duration::ZERO
    } else {
        LONGEST_PATIENCE.min(sync / 2)
    }
}

#[derive(Default)]
pub(super) struct Group {
    state: Mutex<State>,
    arrived: Condvar,
    finished: Condvar,
}

#[derive(Default)]
struct State {
    has_leader: bool,
    /// Counts of calls: so far, when the last sync began, and once its callers are back.
    arrivals: u64,
    served: u64,
    expected: u64,
    patient_until: Option<Instant>,
}

impl Group {
    /// Runs `sync`, unless another thread's makes `is_done` true first.
    pub(super) fn join<T>(
        &self,
        is_done: impl Fn() -> bool,
        sync: impl FnOnce() -> T,
    ) -> Option<T> {
        let mut state = self.state.lock();
        state.arrivals += 1;
        self.arrived.notify_one();
        self.finished
            .wait_while(&mut state, |state| state.has_leader && !is_done());
        if is_done() {
            return None;
        }
        state.has_leader = true;
        if let Some(until) = state.patient_until {
            self.arrived.wait_while_until(
                &mut state,
                |state| state.arrivals < state.expected,
                until,
            );
        }
        let (callers, began) = (state.arrivals - state.served, Instant::now());
        state.served = state.arrivals;
        let outcome = MutexGuard::unlocked(&mut state, sync);
        let ended = Instant::now();
        state.has_leader = false;
        state.expected = state.arrivals + callers;
        state.patient_until = Some(ended + patience_after(ended - began));
        self.finished.notify_all();
        Some(outcome)
    }
}
