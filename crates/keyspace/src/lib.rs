//! The in-memory keyspace.

mod glob;
pub mod value;

pub use glob::glob_matches;

/// A time, in milliseconds since the Unix epoch.
pub type Millis = i64;
