//! Every command that a session knows: the data commands and the engine's own, in one table.

use std::sync::LazyLock;

use holdover_commands::{Class, Command, Error, Keys, Table};
use holdover_resp::Reply;

use crate::{Engine, Session, control, session, sidecar::Handling};

/// Runs a command that concerns the connection or the server. The arity is already checked.
pub(crate) type SessionHandler = fn(&mut Session, &[&[u8]]) -> Result<(), Error>;

/// Runs a command that needs no session and no key.
pub(crate) type PlainHandler = fn(&Engine, &mut Reply, &[&[u8]]) -> Result<(), Error>;

/// What runs a command, which also says where it may run.
#[derive(Clone, Copy)]
pub(crate) enum Action {
    /// Runs on a view of its keys' stripes. With up to `quick_arguments` it is timed only when sampled.
    Data {
        command: &'static Command,
        quick_arguments: u8,
        handling: Handling,
    },
    /// Runs anywhere, in scripts too, so it must not lock a stripe.
    Plain(PlainHandler),
    /// Runs in its place within `EXEC`, so it must not lock a stripe.
    Session(SessionHandler),
    /// May lock anything: within `EXEC` it runs once the stripes are free, and its reply is put
    /// in its place.
    Unlocked(SessionHandler),
    /// Is never queued by `MULTI`.
    Immediate(SessionHandler),
}

pub(crate) type Entry = Command<Action>;

/// Declares a command of the engine's that names no key.
pub(crate) const fn entry(name: &'static str, arity: i32, action: Action) -> Entry {
    Command::with_handler(name, arity, Keys::None, Class::Connection, action)
}

/// Commands whose cost is that of one lookup and of copying their bytes.
const QUICK: &[&str] = &[
    "get",
    "set",
    "setex",
    "psetex",
    "setnx",
    "getex",
    "incr",
    "decr",
    "incrby",
    "decrby",
    "ttl",
    "pttl",
    "expire",
    "pexpire",
    "strlen",
    "type",
    "hget",
    "hexists",
    "hlen",
    "llen",
    "scard",
    "sismember",
    "zscore",
    "zcard",
];

/// The most arguments with which a command is quick. On a collection, that is one element's worth.
fn quick_arguments(name: &str) -> u8 {
    match name {
        _ if QUICK.contains(&name) => u8::MAX,
        "lpop" | "rpop" => 2,
        "lpush" | "rpush" | "sadd" | "srem" | "zrem" | "hdel" => 3,
        "hset" | "hincrby" | "zadd" | "zincrby" => 4,
        _ => 0,
    }
}

/// The engine's own commands.
const FAMILIES: &[&[Entry]] = &[
    control::client::COMMANDS,
    control::command::COMMANDS,
    control::config::COMMANDS,
    control::connection::COMMANDS,
    control::info::COMMANDS,
    control::publish::COMMANDS,
    control::server::COMMANDS,
    crate::persistence::commands::COMMANDS,
    crate::operator::command::COMMANDS,
    crate::replication::COMMANDS,
    session::subscribe::COMMANDS,
    session::transaction::COMMANDS,
];

pub(crate) static CATALOG: LazyLock<Table<Entry>> = LazyLock::new(|| {
    let data = holdover_commands::all()
        .chain([&control::server::MEMORY])
        .map(|command| Entry {
            name: command.name,
            arity: command.arity,
            keys: command.keys,
            class: command.class,
            flags: command.flags,
            handler: Action::Data {
                command,
                quick_arguments: quick_arguments(command.name),
                handling: Handling::of(command),
            },
        });
    let own = FAMILIES.iter().flat_map(|family| family.iter().copied());
    data.chain(own).map(|entry| (entry.name, entry)).collect()
});

#[cfg(test)]
mod docs;
