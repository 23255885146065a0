//! The event loops' part. A page that a loop has filled is free only once that loop has looked at it.
//! And they slow down while writes outrun the freeing, which they see for themselves, since the
//! watching thread may be waiting for a core.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use super::{release_unused, resident_bytes};

const LOOK_INTERVAL: Duration = Duration::from_millis(2);
/// Near `maxmemory`, an idle loop gives up emptied pages this soon.
const LONGEST_REST: Duration = Duration::from_millis(50);
/// The pause doubles with each so many bytes past the ceiling, from 1 ms to 128.
const BYTES_PER_DOUBLING: usize = 2 << 20;
const MOST_DOUBLINGS: usize = 7;

static CEILING: AtomicUsize = AtomicUsize::new(usize::MAX);
static COMPACTIONS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static COMPACTIONS_SEEN: Cell<usize> = const { Cell::new(0) };
    static NEXT_LOOK: Cell<Instant> = Cell::new(Instant::now());
}

/// Sets the resident size past which clients are slowed, if any.
pub fn set_ceiling(bytes: Option<usize>) {
    CEILING.store(bytes.unwrap_or(usize::MAX), Relaxed);
}

/// Has each loop give up the pages that a compaction has just emptied.
pub fn note_compaction() {
    COMPACTIONS.fetch_add(1, Relaxed);
}

/// An event loop calls this in each turn. It says how long the loop may wait before the next.
pub fn make_way(now: Instant) -> Duration {
    let compactions = COMPACTIONS.load(Relaxed);
    if COMPACTIONS_SEEN.replace(compactions) != compactions {
        release_unused();
    }
    let ceiling = CEILING.load(Relaxed);
    if ceiling == usize::MAX {
        return Duration::MAX;
    }
    if now >= NEXT_LOOK.get() {
        match resident_bytes().and_then(|resident| resident.checked_sub(ceiling)) {
            Some(excess) => pause(excess),
            None => NEXT_LOOK.set(now + LOOK_INTERVAL),
        }
    }
    LONGEST_REST
}

/// It ends early when a compaction has pages to give up.
fn pause(excess: usize) {
    let doublings = (excess / BYTES_PER_DOUBLING).min(MOST_DOUBLINGS);
    let seen = COMPACTIONS_SEEN.get();
    for _ in (0..1 << doublings).take_while(|_| COMPACTIONS.load(Relaxed) == seen) {
        thread::sleep(Duration::from_millis(1));
    }
}
