//! Clients that wait to hear of something: a key's change, a message, or every command.
//!
//! Each registry keeps its own bit of the engine's attention, so that it costs nothing when empty.

mod monitors;
mod pubsub;
mod tracking;
mod waiters;
mod watches;

pub(crate) use monitors::{Monitors, without_secrets};
pub(crate) use pubsub::{PubSub, Topic};
pub(crate) use tracking::{Tracking, TrackingOptions, Which};
pub(crate) use waiters::{Place, Waiters};
pub(crate) use watches::Watches;

/// A map from keys or channels, which clients choose, so its hash is seeded.
type NameMap<T> = foldhash::HashMap<Box<[u8]>, T>;
