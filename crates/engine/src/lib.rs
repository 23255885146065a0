//! The engine of holdover. It is handed bytes and time and hands back bytes; it owns no socket
//! and no thread.
//!
//! An [`Engine`] is what all clients share, and a [`Session`] is one client's conversation.
//!
//! Locks are taken in this order: the sidecar's state, stripes, the registries of clients, the
//! journal.

mod attention;
mod audience;
mod catalog;
mod clients;
mod control;
mod direct;
mod engine;
mod host;
mod maintenance;
mod mode;
pub mod operator;
pub mod persistence;
pub mod replication;
mod session;
pub mod settings;
pub mod sidecar;
pub mod stats;
mod writes;

pub use clients::{Peer, Refusal};
pub use control::connection::is_secret;
pub use direct::NeedsSession;
pub use engine::{Engine, OpenError};
pub use holdover_keyspace::{Clock, Millis};
pub use mode::Mode;
pub use session::Session;
pub use settings::Settings;
pub use stats::Stats;
