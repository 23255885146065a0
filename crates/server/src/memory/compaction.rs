//! Empties pages in which only a few entries survive, since one entry keeps a whole page resident.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use holdover_engine::Engine;
use holdover_keyspace::Keyspace;

use super::{allocator, allowance, resident_bytes};

const CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// Below `maxmemory` there is no hurry: the waste may be pages that are about to go back anyway.
const PATIENCE: Duration = Duration::from_secs(2);
/// A smaller gain is not worth a pass over all keys.
const LEAST_GAIN_BYTES: usize = 4 << 20;

/// Starts the thread, which lives as long as the process.
pub fn start_compacting(engine: Arc<Engine>) -> io::Result<()> {
    let thread = thread::Builder::new().name("compact-memory".into());
    thread.spawn(move || watch(engine.keyspace())).map(drop)
}

fn watch(keyspace: &Keyspace) {
    // Waste that the last pass could do nothing about, such as clients' buffers.
    let mut stubborn = 0;
    let mut last_lean = Instant::now();
    while let Some(resident) = resident_bytes() {
        let used = keyspace.used_bytes();
        let waste = resident.saturating_sub(allowance(used));
        let is_urgent = keyspace
            .limit()
            .is_some_and(|limit| resident > allowance(limit));
        stubborn = waste.min(stubborn);
        if waste < stubborn + LEAST_GAIN_BYTES + used / 64 {
            last_lean = Instant::now();
        } else if is_urgent || last_lean.elapsed() > PATIENCE {
            stubborn = if compact(keyspace, used) { 0 } else { waste };
        }
        allocator::release_unused();
        thread::sleep(CHECK_INTERVAL);
    }
}

/// One page of the allocator.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Page {
    start: usize,
    bytes: usize,
}

impl Page {
    fn of(address: usize, allocation_bytes: usize) -> Self {
        let bytes = allocator::page_bytes(allocation_bytes);
        Self {
            start: address & !(bytes - 1),
            bytes,
        }
    }
}

/// Moves the entries out of the emptiest pages. False if there was too little to gain.
fn compact(keyspace: &Keyspace, used: usize) -> bool {
    let mut live = HashMap::<Page, usize, foldhash::fast::RandomState>::default();
    let count = |address, bytes| {
        *live.entry(Page::of(address, bytes)).or_default() += bytes;
        false
    };
    keyspace.relocate(count, thread::yield_now);

    let mut sparse = Vec::from_iter(
        live.drain()
            .filter(|(page, live)| *live < page.bytes / 4 * 3),
    );
    sparse.sort_unstable_by_key(|(page, live)| live * 256 / page.bytes);
    // An old page is free only when its last entry has moved, so until then both copies count.
    let mut room = used / 12 + 2 * LEAST_GAIN_BYTES;
    live.extend(sparse.into_iter().map_while(|(page, bytes)| {
        room = room.checked_sub(bytes)?;
        Some((page, bytes))
    }));
    let gain: usize = live.iter().map(|(page, live)| page.bytes - live).sum();
    if gain < LEAST_GAIN_BYTES + used / 64 {
        return false;
    }
    tracing::debug!(
        pages = live.len(),
        gain,
        "moving entries out of sparse pages"
    );
    let must_move = |address, bytes| live.contains_key(&Page::of(address, bytes));
    allocator::in_new_pages(|| keyspace.relocate(must_move, thread::yield_now));
    true
}
