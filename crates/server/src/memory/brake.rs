//! Slows the event loops while writes outrun the freeing of memory. They look for themselves, since
//! the thread that frees it may be waiting for a core.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use super::resident_bytes;

const LOOK_INTERVAL: Duration = Duration::from_millis(2);
/// The pause doubles with each so many bytes past the ceiling, from 1 ms to 128.
const BYTES_PER_DOUBLING: usize = 2 << 20;
const MOST_DOUBLINGS: usize = 7;

static CEILING: AtomicUsize = AtomicUsize::new(usize::MAX);

thread_local! {
    static NEXT_LOOK: Cell<Instant> = Cell::new(Instant::now());
}

/// Sets the resident size past which clients are slowed, if any.
pub fn set_ceiling(bytes: Option<usize>) {
    CEILING.store(bytes.unwrap_or(usize::MAX), Relaxed);
}

/// An event loop calls this in each turn.
pub fn make_way(now: Instant) {
    let ceiling = CEILING.load(Relaxed);
    if ceiling == usize::MAX || now < NEXT_LOOK.get() {
        return;
    }
    match resident_bytes().and_then(|resident| resident.checked_sub(ceiling)) {
        Some(excess) => {
            let doublings = (excess / BYTES_PER_DOUBLING).min(MOST_DOUBLINGS);
            thread::sleep(Duration::from_millis(1 << doublings));
        }
        None => NEXT_LOOK.set(now + LOOK_INTERVAL),
    }
}
