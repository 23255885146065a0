//! The commands, run in this process.

mod collections;
mod differential;
mod events;
mod expired_keys;
mod local;
mod scripts;
mod strings;
