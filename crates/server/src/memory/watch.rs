//! The thread that compares the process's resident memory with what its keys need.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use holdover_engine::Engine;

use super::allocator;
use super::compaction::{compact, least_gain};

/// What the process may hold besides keys: code, stacks, buffers and the allocator's caches.
const FIXED_BYTES: usize = 32 << 20;
/// Long enough that a large buffer is used again before its memory goes back.
const CALM_INTERVAL: Duration = Duration::from_millis(100);
/// Near `maxmemory`, where a few milliseconds of writes can use up the margin.
const CLOSE_INTERVAL: Duration = Duration::from_millis(10);
/// Below `maxmemory` there is no hurry: the waste may be pages that are about to go back anyway.
const PATIENCE: Duration = Duration::from_secs(2);
/// The pause doubles with each so many bytes past the ceiling, from 1 ms to 128.
const BYTES_PER_DOUBLING: usize = 2 << 20;
const MOST_DOUBLINGS: usize = 7;

/// Not zero while memory is about to pass its bound, and a pass that will free some is under way.
static PAUSE_MS: AtomicU64 = AtomicU64::new(0);

/// What a process with this much in keys may hold in all.
fn allowance(bytes: usize) -> usize {
    bytes.saturating_add(bytes / 8 + FIXED_BYTES)
}

/// Past this, clients are slowed. It lies a little below the documented bound.
fn ceiling(limit: usize) -> usize {
    limit.saturating_add(limit / 6 + FIXED_BYTES * 5 / 4)
}

/// An event loop calls this in each turn. It pauses while writes outrun the freeing of memory.
pub fn make_way() {
    if let millis @ 1.. = PAUSE_MS.load(Relaxed) {
        thread::sleep(Duration::from_millis(millis));
    }
}

/// Starts the thread, which lives as long as the process.
pub fn start_watching(engine: Arc<Engine>) -> io::Result<()> {
    let mut gauge = Gauge {
        engine,
        resident: 0,
        read_at: Instant::now(),
        purged_at: Instant::now(),
    };
    gauge.read();
    let thread = thread::Builder::new().name("memory".into());
    thread.spawn(move || watch(gauge)).map(drop)
}

fn watch(mut gauge: Gauge) {
    let engine = gauge.engine.clone();
    let keyspace = engine.keyspace();
    // Waste that the last pass could do nothing about, such as clients' buffers.
    let mut stubborn = 0;
    let mut last_lean = Instant::now();
    loop {
        gauge.read();
        let used = keyspace.used_bytes();
        let waste = gauge.resident.saturating_sub(allowance(used));
        stubborn = waste.min(stubborn);
        if waste < stubborn + least_gain(used) {
            last_lean = Instant::now();
        } else if gauge.is_past(allowance) || last_lean.elapsed() > PATIENCE {
            let has_gained = compact(keyspace, gauge.headroom(), || {
                if gauge.read_at.elapsed() >= CLOSE_INTERVAL {
                    gauge.read();
                    PAUSE_MS.store(gauge.pause_ms(), Relaxed);
                }
                if !gauge.is_past(allowance) {
                    thread::yield_now();
                }
            });
            stubborn = if has_gained { 0 } else { waste };
            if has_gained && gauge.is_past(ceiling) {
                continue;
            }
        }
        PAUSE_MS.store(0, Relaxed);
        let is_close = gauge.is_past(|limit| limit / 4 * 3);
        thread::sleep(if is_close {
            CLOSE_INTERVAL
        } else {
            CALM_INTERVAL
        });
    }
}

struct Gauge {
    engine: Arc<Engine>,
    resident: usize,
    read_at: Instant,
    purged_at: Instant,
}

impl Gauge {
    /// Whether resident memory exceeds what `bound` makes of `maxmemory`.
    fn is_past(&self, bound: fn(usize) -> usize) -> bool {
        let limit = self.engine.keyspace().limit();
        limit.is_some_and(|limit| self.resident > bound(limit))
    }

    fn ceiling(&self) -> usize {
        self.engine.keyspace().limit().map_or(usize::MAX, ceiling)
    }

    fn headroom(&self) -> usize {
        self.ceiling().saturating_sub(self.resident)
    }

    fn pause_ms(&self) -> u64 {
        let excess = self.resident.checked_sub(self.ceiling());
        excess.map_or(0, |bytes| {
            1 << (bytes / BYTES_PER_DOUBLING).min(MOST_DOUBLINGS)
        })
    }

    /// Returns free pages if that is due, and tells the engine what the process then holds.
    fn read(&mut self) {
        self.read_at = Instant::now();
        if self.is_past(allowance) || self.purged_at.elapsed() >= CALM_INTERVAL {
            self.purged_at = self.read_at;
            allocator::purge();
        }
        // It fails while no descriptor is free, and the last reading then stands.
        if let Some(stats) = memory_stats::memory_stats() {
            self.resident = stats.physical_mem;
        }
        self.engine.report_resident(self.resident);
        // Twice the excess, since evicting frees fewer pages than bytes. At most half of the limit,
        // since it cannot shrink clients' buffers, and they must not be able to empty the cache.
        let excess =
            |limit: usize| (self.resident.saturating_sub(allowance(limit)) * 2).min(limit / 2);
        let keyspace = self.engine.keyspace();
        keyspace.set_outside_bytes(keyspace.limit().map_or(0, excess));
    }
}
