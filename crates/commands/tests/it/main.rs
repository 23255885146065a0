//! The commands, run in this process.

mod differential;
mod expired_keys;
mod local;
