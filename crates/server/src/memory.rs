//! Keeps the process's real memory close to what the keyspace counts.

use holdover_engine::Engine;

/// What the process may hold besides keys: code, stacks, buffers and the allocator's caches.
const FIXED_BYTES: usize = 48 << 20;

/// Returns this thread's free pages to the system. The allocator otherwise does so only while it
/// is in use, and a server is often idle after many keys have expired.
pub fn release_unused() {
    mimalloc::collect(false);
}

/// Counts what the process holds past its allowance against `maxmemory`.
pub fn report(engine: &Engine) {
    let Some(resident) = memory_stats::memory_stats().map(|usage| usage.physical_mem) else {
        return;
    };
    engine.report_resident(resident);
    let excess = engine.keyspace().limit().map(|limit| {
        let allowance = limit.saturating_add(limit / 8 + FIXED_BYTES);
        resident.saturating_sub(allowance).min(limit / 2)
    });
    engine.keyspace().set_outside_bytes(excess.unwrap_or(0));
}
