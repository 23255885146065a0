//! The in-memory keyspace: sixteen databases of keys with deadlines, striped over locks.
//!
//! Entries are private to this crate. Callers lock stripes and get a [`View`], which shows live
//! keys only, at one instant, so no command can go round expiry.

mod capture;
mod clock;
mod entry;
mod eviction;
mod garbage;
mod glob;
mod hash;
mod hit;
mod item;
mod keyspace;
mod prefetch;
mod relocate;
mod segment;
mod shared;
mod stripe;
mod sweep;
mod table;
#[cfg(test)]
mod tests;
pub mod value;
mod view;

pub use capture::Encoder;
pub use clock::Clock;
pub use eviction::Policy;
pub use glob::{Glob, GlobTooComplex};
pub use hash::{KeyHash, Stripes};
pub use item::{Content, Item, Stored, WrongType};
pub use keyspace::{Counters, Expiry, Keyspace};
pub use shared::{LEAST_SHARED_BYTES, SharedText};
pub use value::{Collection, Kind, Value};
pub use view::{Cause, Editing, Holding, Notice, OWN, Ttl, View};

/// A time, in milliseconds since the Unix epoch.
pub type Millis = i64;

/// How many databases a keyspace has.
pub const DATABASES: usize = 16;
