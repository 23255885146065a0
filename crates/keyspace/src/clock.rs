//! Wall-clock milliseconds, exact and cheap.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::Millis;

/// Where the time comes from: the system, or a test that moves it by hand.
#[derive(Clone, Debug)]
pub struct Clock {
    manual: Option<Arc<AtomicI64>>,
}

impl Clock {
    /// The system's wall clock.
    pub fn system() -> Self {
        Self { manual: None }
    }

    /// A clock that stands at `start` until it is moved. Clones move together.
    pub fn manual(start: Millis) -> Self {
        Self {
            manual: Some(Arc::new(AtomicI64::new(start))),
        }
    }

    pub(crate) fn is_manual(&self) -> bool {
        self.manual.is_some()
    }

    /// Milliseconds since the Unix epoch.
    #[inline]
    pub fn now(&self) -> Millis {
        match &self.manual {
            None => system_millis(),
            Some(time) => time.load(Ordering::SeqCst),
        }
    }

    /// Microseconds since the Unix epoch, for `TIME`.
    pub fn now_micros(&self) -> i64 {
        match self.manual {
            None => since_epoch().as_micros() as i64,
            Some(_) => self.now().saturating_mul(1000),
        }
    }

    /// Puts a manual clock at `time`. Panics on the system clock.
    pub fn set(&self, time: Millis) {
        self.hand().store(time, Ordering::SeqCst);
    }

    /// Moves a manual clock on by `span`. Panics on the system clock.
    pub fn advance(&self, span: Millis) {
        self.hand().fetch_add(span, Ordering::SeqCst);
    }

    fn hand(&self) -> &AtomicI64 {
        self.manual
            .as_deref()
            .expect("only a manual clock can be moved")
    }
}

fn since_epoch() -> Duration {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
}

#[cfg(not(target_arch = "x86_64"))]
fn system_millis() -> Millis {
    since_epoch().as_millis() as Millis
}

#[cfg(target_arch = "x86_64")]
use cycles::system_millis;

/// Reuses a reading only while the cycle counter proves that its millisecond has not ended.
#[cfg(target_arch = "x86_64")]
mod cycles {
    #![allow(unsafe_code)]

    use std::arch::x86_64::{__cpuid, _rdtsc};
    use std::cell::Cell;
    use std::sync::LazyLock;

    use crate::Millis;

    /// No counter that runs at a constant rate is slower than 500 MHz, so no calibration is needed.
    const MOST_NANOS_PER_CYCLE: u32 = 2;
    /// The processor may read the counter slightly ahead of earlier instructions.
    const MARGIN_NANOS: u32 = 2_000;

    static RUNS_AT_CONSTANT_RATE: LazyLock<bool> = LazyLock::new(|| {
        const POWER_LEAF: u32 = 0x8000_0007;
        __cpuid(0x8000_0000).eax >= POWER_LEAF && __cpuid(POWER_LEAF).edx & (1 << 8) != 0
    });

    #[derive(Clone, Copy)]
    struct Reading {
        millis: Millis,
        taken_at: u64,
        good_for: u64,
    }

    thread_local! {
        static LAST: Cell<Reading> = const { Cell::new(Reading { millis: 0, taken_at: 0, good_for: 0 }) };
    }

    #[inline]
    pub(super) fn system_millis() -> Millis {
        // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
        let cycle = unsafe { _rdtsc() };
        let last = LAST.get();
        if cycle.wrapping_sub(last.taken_at) < last.good_for {
            last.millis
        } else {
            read(cycle)
        }
    }

    #[cold]
    fn read(taken_at: u64) -> Millis {
        let time = super::since_epoch();
        let nanos_left = (1_000_000 - time.subsec_nanos() % 1_000_000).saturating_sub(MARGIN_NANOS);
        let good_for = if *RUNS_AT_CONSTANT_RATE {
            nanos_left / MOST_NANOS_PER_CYCLE
        } else {
            0
        };
        let millis = time.as_millis() as Millis;
        LAST.set(Reading {
            millis,
            taken_at,
            good_for: good_for.into(),
        });
        millis
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cheap_clock_is_never_behind_or_ahead_of_the_system() {
        let clock = Clock::system();
        let end = clock.now() + 200;
        loop {
            let before = since_epoch().as_millis() as Millis;
            let now = clock.now();
            let after = since_epoch().as_millis() as Millis;
            assert!((before..=after).contains(&now), "{before} {now} {after}");
            if now > end {
                break;
            }
        }
    }
}
