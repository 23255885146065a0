//! Redis's RDB file format and the payloads of `DUMP` and `RESTORE`.
//!
//! [`Reader`] takes the files of Redis 5 to 8.8 and Valkey 7 to 9.1. [`Writer`] and [`dump`] use
//! the oldest version that holds the data.
//!
//! ```
//! use holdover_keyspace::{Content, Stored};
//!
//! let payload = holdover_rdb::dump(Content::Text(b"hello"));
//! assert!(matches!(holdover_rdb::restore(&payload)?, Stored::Text(text) if *text == *b"hello"));
//! # Ok::<(), holdover_rdb::Error>(())
//! ```

mod decode;
mod encode;
mod error;
mod format;
mod input;
mod listpack;
mod load;
mod lzf;
mod payload;
mod reader;
mod stream;
mod writer;
mod ziplist;

pub use decode::Decoded;
pub use error::{Error, Fault};
pub use format::Dialect;
pub use payload::{dump, dump_as, restore};
pub use reader::{Entry, Reader};
pub use writer::Writer;
