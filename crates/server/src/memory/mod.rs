//! Keeps the process's real memory close to what the keyspace counts.
//!
//! Free pages go back to the system, and entries move out of pages that are mostly empty. What
//! waste is left beyond the allowance counts against `maxmemory`. Clients that write faster than
//! all that can follow are slowed.

mod allocator;
mod compaction;
mod loops;
mod watch;

pub use allocator::{configure, release_unused};
pub use loops::make_way;
pub use watch::start_watching;

/// `None` while no descriptor is free.
fn resident_bytes() -> Option<usize> {
    Some(memory_stats::memory_stats()?.physical_mem)
}
