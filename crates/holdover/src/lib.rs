//! A cache that never serves an expired key, keeps answering when Redis is down, and replays what was written when
//! Redis returns.
//!
//! Alone, it is an in-memory cache with exact expiry:
//!
//! ```
//! use std::time::Duration;
//!
//! # futures_lite::future::block_on(async {
//! let cache = holdover::Cache::builder().memory_limit(64 << 20).build()?;
//! cache.set("greeting", "hello", Duration::from_secs(60)).await?;
//! assert_eq!(cache.get("greeting").await?.unwrap(), "hello");
//! # Ok::<(), holdover::Error>(()) }).unwrap();
//! ```
//!
//! [`Builder::folder`] makes it durable, and [`Builder::upstream`] puts it in front of Redis or Valkey. [`Cache`] works
//! on any async runtime, and [`BlockingCache`] with none.
//!
//! | Feature | Adds |
//! |---|---|
//! | `redis` | `RedisConnection`, for code written against the `redis` crate |
//! | `tower-sessions` | `SessionStore` |
//! | `lua` | `EVAL` and its kin, run in this process |

mod blocking;
mod builder;
mod cache;
mod conversation;
mod error;
mod node;
#[cfg(feature = "redis")]
mod redis_connection;
#[cfg(feature = "tower-sessions")]
mod session_store;
mod ttl;
mod value;

pub use blocking::BlockingCache;
pub use builder::Builder;
pub use cache::{Cache, Lookup};
pub use error::{BoxError, Error, ErrorKind, Result};
pub use holdover_engine::operator::ModeChange;
pub use holdover_engine::stats::SidecarStats;
pub use holdover_engine::{Clock, Mode, Settings, Stats};
pub use node::{Node, UpstreamEar};
#[cfg(feature = "redis")]
pub use redis_connection::RedisConnection;
#[cfg(feature = "tower-sessions")]
pub use session_store::SessionStore;
pub use ttl::Ttl;
pub use value::Value;
