//! Keeps the process's real memory close to what the keyspace counts.
//!
//! Free pages go back to the system, and entries move out of pages that are mostly empty. What
//! waste is left beyond the allowance counts against `maxmemory`. Clients that write faster than
//! all that can follow are slowed.

mod allocator;
mod compaction;
mod watch;

pub use allocator::{configure, release_unused};
pub use watch::{make_way, start_watching};
