//! The in-memory keyspace.

pub mod value;
