//! The work that no command asks for: sweeping, evicting and freeing.

use std::{
    task::Waker,
    time::{Duration, Instant},
};

use holdover_keyspace::Millis;

use crate::{Engine, attention::Attention};

/// How long one call of [`Engine::maintain`] sweeps, and how long it evicts.
const SLICE: Duration = Duration::from_millis(1);

/// Writes never wake the sweeper, so it looks this often for deadlines nearer than those it knew.
const LONGEST_REST_MS: Millis = 25;

/// A write evicts this many keys, and one more for each so many of its own bytes, before it leaves
/// the rest to the background. That outpaces any writer, and stalls none when the limit is lowered.
const EVICTIONS_PER_WRITE: usize = 256;
const BYTES_PER_EVICTION: usize = 8;

impl Engine {
    /// Does a short slice of background work, and says how long the caller may rest.
    pub fn maintain(&self) -> Duration {
        self.keyspace.drop_garbage();
        self.sample_rates();
        let rest = |millis: Millis| Duration::from_millis(millis.clamp(0, LONGEST_REST_MS) as u64);
        if self.present_pause().is_some() {
            return rest(LONGEST_REST_MS);
        }
        let until_due = || {
            let deadline = self.keyspace.next_deadline();
            deadline.map_or(Millis::MAX, |deadline| {
                (deadline + 1).saturating_sub(self.now())
            })
        };
        self.meters.note_sweep_lateness(-until_due());
        for_a_slice(|| self.keyspace.sweep_step(|view| self.report(view)));
        let must_evict_more = for_a_slice(|| self.is_over_limit() && self.evict_one());
        rest(if must_evict_more { 0 } else { until_due() })
    }

    /// Sets the waker that is woken when [`maintain`](Self::maintain) is wanted early.
    pub fn set_maintenance_waker(&self, waker: Waker) {
        *self.maintenance_waker.lock() = Some(waker);
    }

    pub(crate) fn wake_maintenance(&self) {
        if let Some(waker) = &*self.maintenance_waker.lock() {
            waker.wake_by_ref();
        }
    }

    /// Evicts ahead of a write of `bytes`. False if memory is full and nothing may go.
    /// The caller holds no stripe.
    #[inline]
    pub(crate) fn make_room(&self, bytes: usize) -> bool {
        for _ in 0..EVICTIONS_PER_WRITE + bytes / BYTES_PER_EVICTION {
            if !self.is_over_limit() {
                break;
            }
            if !self.evict_one() && !self.keyspace.sweep_step(|view| self.report(view)) {
                return false;
            }
        }
        true
    }

    /// A replica leaves eviction to its primary.
    #[inline]
    fn is_over_limit(&self) -> bool {
        self.keyspace.is_over_limit() && !self.attention.get().has_any(Attention::READ_ONLY)
    }

    fn evict_one(&self) -> bool {
        self.keyspace
            .evict_step(|| self.is_heard(), |view| self.report(view))
    }
}

/// Repeats `step` while it finds work. True if time ran out first.
fn for_a_slice(mut step: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while step() {
        if start.elapsed() >= SLICE {
            return true;
        }
    }
    false
}
