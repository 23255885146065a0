//! The tables of the page, one module each.

mod commands;
mod expiry;
pub mod families;
mod getset;
mod latency;
mod log;
mod memory;
mod replay;
mod sidecar;
mod sidecar_commands;
mod standard;
pub mod survey;

use std::time::{Duration, Instant};

use holdover_testkit::PATIENCE;

use crate::bench::Bench;
use crate::report::Row;

/// One table.
pub struct Suite {
    /// What selects it on the command line.
    pub name: &'static str,
    pub title: &'static str,
    /// The paragraph above it.
    pub method: &'static str,
    /// Whether `--scale` runs it by default.
    pub is_scaled: bool,
    pub is_charted: bool,
    /// Whether it has so many rows that the page shows only the worst.
    pub is_long: bool,
    pub run: fn(&mut Bench) -> Vec<Row>,
}

impl Suite {
    pub const fn new(
        name: &'static str,
        title: &'static str,
        run: fn(&mut Bench) -> Vec<Row>,
        method: &'static str,
    ) -> Self {
        Self {
            name,
            title,
            method,
            is_scaled: false,
            is_charted: true,
            is_long: false,
            run,
        }
    }

    const fn scaled(self) -> Self {
        Self {
            is_scaled: true,
            ..self
        }
    }

    const fn long(self) -> Self {
        Self {
            is_long: true,
            ..self.uncharted()
        }
    }

    const fn uncharted(self) -> Self {
        Self {
            is_charted: false,
            ..self
        }
    }
}

/// In the order in which they run and stand in the page.
pub const ALL: &[Suite] = &[
    getset::ONE_THREAD.scaled(),
    sidecar::SUITE,
    expiry::SUITE.scaled(),
    memory::SUITE.scaled(),
    #[cfg(feature = "library")]
    crate::library::SPEED.scaled(),
    #[cfg(feature = "library")]
    crate::library::HIT_RATE.uncharted(),
    getset::TWO_THREADS,
    log::WRITES,
    log::RESTART,
    replay::SUITE,
    latency::SUITE,
    commands::SUITE.long(),
    sidecar_commands::HELD.long(),
    sidecar_commands::FORWARDED.long(),
    sidecar_commands::FALLBACK.long(),
    #[cfg(feature = "library")]
    crate::library::COMMANDS.long(),
];

/// Asks every two milliseconds whether something is done, and says how long that took.
fn time_until(what: &str, mut is_done: impl FnMut() -> bool) -> Duration {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < 4 * PATIENCE, "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
    start.elapsed()
}
