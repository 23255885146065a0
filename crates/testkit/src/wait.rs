//! Polling, for conditions that another process brings about.

use std::fmt::Debug;
use std::time::{Duration, Instant};

/// How long anything is waited for. Generous, since only a failing test waits it out.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Polls until `probe` gives a value, or [`PATIENCE`] runs out.
pub(crate) fn poll<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        if let Some(found) = probe() {
            return Some(found);
        }
        let pause = start.elapsed() / 8;
        std::thread::sleep(pause.clamp(Duration::from_millis(1), Duration::from_millis(50)));
    }
    probe()
}

/// Polls until `probe` gives a value, and panics naming `what` if it never does.
#[track_caller]
pub fn eventually_some<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    match poll(probe) {
        Some(found) => found,
        None => panic!("waited {PATIENCE:?} in vain for: {what}"),
    }
}

/// Polls until `holds` is true, and panics naming `what` if it never is.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    eventually_some(what, || holds().then_some(()));
}

/// Polls until `probe` gives `expected`, and panics with what it gave instead.
#[track_caller]
pub fn eventually_eq<T: PartialEq<E> + Debug, E: Debug>(mut probe: impl FnMut() -> T, expected: E) {
    if poll(|| (probe() == expected).then_some(())).is_none() {
        assert_eq!(probe(), expected, "after {PATIENCE:?}");
    }
}
