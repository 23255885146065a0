//! Keeps the process's real memory close to what the keyspace counts.
//!
//! Free pages go back to the system, and entries move out of pages that are mostly empty. What
//! waste is left beyond the allowance counts against `maxmemory`.

mod allocator;
mod compaction;

use holdover_engine::Engine;

pub use allocator::{configure, release_unused};
pub use compaction::start_compacting;

/// What the process may hold besides keys: code, stacks, buffers and the allocator's caches.
const FIXED_BYTES: usize = 32 << 20;

fn resident_bytes() -> Option<usize> {
    Some(memory_stats::memory_stats()?.physical_mem)
}

/// What a process with this much in keys may hold in all.
fn allowance(bytes: usize) -> usize {
    bytes.saturating_add(bytes / 8 + FIXED_BYTES)
}

/// Tells the engine what the process holds.
pub fn report(engine: &Engine) {
    let Some(resident) = resident_bytes() else {
        return;
    };
    engine.report_resident(resident);
    // Twice the excess, since evicting frees fewer pages than bytes. At most half of the limit,
    // since it cannot shrink clients' buffers, and they must not be able to empty the cache.
    let excess = |limit: usize| (resident.saturating_sub(allowance(limit)) * 2).min(limit / 2);
    let keyspace = engine.keyspace();
    keyspace.set_outside_bytes(keyspace.limit().map_or(0, excess));
}
