//! The thread that compares the process's resident memory with what its keys need.

use std::io;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use holdover_engine::Engine;

use super::compaction::{compact, least_gain};
use super::{allocator, loops, resident_bytes};

/// What the process may hold besides keys: code, stacks, buffers and the allocator's caches.
const FIXED_BYTES: usize = 32 << 20;
/// Long enough that a large buffer is used again before its memory goes back.
const CALM_INTERVAL: Duration = Duration::from_millis(100);
/// Near `maxmemory`, where a few milliseconds of writes can use up the margin.
const CLOSE_INTERVAL: Duration = Duration::from_millis(10);
/// Below `maxmemory` there is no hurry: the waste may be pages that are about to go back anyway.
const PATIENCE: Duration = Duration::from_secs(2);

/// What a process with this much in keys may hold in all.
fn allowance(bytes: usize) -> usize {
    bytes.saturating_add(bytes / 8 + FIXED_BYTES)
}

/// Past this, clients are slowed. It lies a little below the documented bound.
fn ceiling(limit: usize) -> usize {
    limit.saturating_add(limit / 6 + FIXED_BYTES * 5 / 4)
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
        let is_lean = waste < stubborn + least_gain(used);

        // Slowing clients does nothing about waste that no pass can free, so the ceiling lies above that.
        let lasting = allowance(used) + stubborn + least_gain(used);
        let is_close = gauge.is_past(|limit| limit / 4 * 3);
        let limit = keyspace.limit().filter(|_| is_close);
        loops::set_ceiling(limit.map(|limit| ceiling(limit).max(lasting)));

        if is_lean {
            last_lean = Instant::now();
        } else if gauge.is_past(allowance) || last_lean.elapsed() > PATIENCE {
            let has_gained = compact(keyspace, gauge.headroom(), || gauge.rest());
            loops::note_compaction();
            stubborn = if has_gained { 0 } else { waste };
        }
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

    fn headroom(&self) -> usize {
        let limit = self.engine.keyspace().limit();
        limit.map_or(usize::MAX, |limit| {
            ceiling(limit).saturating_sub(self.resident)
        })
    }

    /// Keeps the reading fresh during a pass, which gives way to others unless memory is short.
    fn rest(&mut self) {
        if self.read_at.elapsed() >= CLOSE_INTERVAL {
            self.read();
        }
        if !self.is_past(allowance) {
            thread::yield_now();
        }
    }

    /// Returns free pages if that is due, and tells the engine what the process then holds.
    fn read(&mut self) {
        self.read_at = Instant::now();
        self.resident = resident_bytes().unwrap_or(self.resident);
        if self.is_past(allowance) || self.purged_at.elapsed() >= CALM_INTERVAL {
            self.purged_at = self.read_at;
            allocator::purge();
            // The first reading counted free pages, for which no key should be evicted.
            self.resident = resident_bytes().unwrap_or(self.resident);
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
