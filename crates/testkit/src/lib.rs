//! Real servers, a small client and a faulty network for holdover's tests.
//!
//! Everything listens on loopback, on a port reserved for it, and stops when it is dropped.
//! Helpers panic with the cause when they fail; those named `try_*` return it instead.

mod client;
mod cluster;
pub mod differential;
mod flavor;
pub mod generate;
mod holdover;
mod port;
mod process;
mod proxy;
mod redis;
mod sentinel;
mod server;
#[cfg(feature = "tls")]
mod tls;
mod tools;
mod value;
mod wait;

pub use client::{Client, encode};
pub use cluster::Cluster;
pub use flavor::Flavor;
pub use holdover::Holdover;
pub use port::Port;
pub use process::Process;
pub use proxy::{Direction, Proxy};
pub use redis::Redis;
pub use sentinel::Sentinel;
pub use server::Server;
pub use tempfile::{TempDir, tempdir};
#[cfg(feature = "tls")]
pub use tls::Certificates;
pub use tools::{find_programs, python, repository, search_path, tools_folder};
pub use value::Value;
pub use wait::{PATIENCE, eventually, eventually_eq, eventually_some};
