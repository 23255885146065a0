//! The engine of holdover. It is handed bytes and time and hands back bytes; it owns no socket
//! and no thread.

pub mod operator;
pub mod settings;

pub use settings::Settings;
