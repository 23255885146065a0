//! The data commands of holdover.
//!
//! A command is declared once, as a [`Command`]: its name, arity, keys, fallback class and
//! handler. The server, scripts, journal recovery, replicas and the docs all go through that
//! declaration. A handler sees live keys through a [`Context`] and knows no socket.

pub mod args;
mod bitmap;
mod collection;
mod command;
mod context;
mod effects;
mod error;
mod event;
mod hash;
mod host;
mod key;
mod keys;
mod list;
pub mod long_double;
pub mod script;
mod set;
mod sort;
mod sorted_set;
mod stream;
mod string;
pub mod subcommand;
mod table;
pub mod testing;

use std::sync::LazyLock;

pub use command::{Class, Command, Flags, Handler};
pub use context::{Block, Context, NullShape, Outcome};
pub use effects::{Effect, Effects, MalformedEffects};
pub use error::Error;
pub use event::{Event, EventClass};
pub use host::{Call, Detached, Host};
pub use keys::{KeyPositions, Keys};
pub use script::Scripts;
pub use table::Table;

/// The version of Redis that holdover presents itself as. Clients choose what to send by it.
pub const REDIS_VERSION: &str = "7.4.0";

/// Every family of commands, under its heading in the docs.
pub const FAMILIES: &[(&str, &[Command])] = &[
    ("Keys", key::COMMANDS),
    ("Expiry", key::expiry::COMMANDS),
    ("Serialized values", key::dump::COMMANDS),
    ("Strings", string::COMMANDS),
    ("Hashes", hash::COMMANDS),
    ("Hash field expiry", hash::EXPIRY_COMMANDS),
    ("Lists", list::COMMANDS),
    ("Sets", set::COMMANDS),
    ("Sorting", sort::COMMANDS),
    ("Sorted sets", sorted_set::COMMANDS),
    ("Streams", stream::COMMANDS),
    ("Bitmaps", bitmap::COMMANDS),
    #[cfg(feature = "lua")]
    ("Scripts", script::commands::COMMANDS),
];

/// Every data command.
pub fn all() -> impl Iterator<Item = &'static Command> {
    FAMILIES.iter().flat_map(|(_, commands)| commands.iter())
}

/// The data command of this name, in any letter case.
#[inline]
pub fn find(name: &[u8]) -> Option<&'static Command> {
    static TABLE: LazyLock<Table<&Command>> =
        LazyLock::new(|| all().map(|command| (command.name, command)).collect());
    TABLE.get(name).copied()
}
