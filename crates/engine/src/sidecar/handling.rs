//! What the sidecar must know of a data command beyond its declaration.

use holdover_commands::{Class, Command};

/// How a key comes to be held after a command has named it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fetch {
    Never,
    /// With `GET`: the command shows that the key is a string of modest size.
    Text,
    /// With the script that looks at the type and size first.
    Any,
}

/// What an outage write leaves for replay.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Leaves {
    /// The value that each key has afterwards.
    Outcome,
    /// The key's new deadline.
    Deadline,
    /// The command itself, or what it intends.
    Edit,
}

#[derive(Clone, Copy)]
pub(crate) struct Handling {
    /// A copy gives the upstream's own answer.
    pub reads_copy: bool,
    pub fetch: Fetch,
    /// Running it on a copy gives what it gave upstream, and it invalidates exactly when it changes
    /// the key. A held key then need not be fetched again.
    pub applies_to_copy: bool,
    pub leaves: Leaves,
    /// Without a condition, doing it twice is the same as doing it once.
    pub is_repeatable: bool,
    pub is_script: bool,
}

/// Their answers hang on the upstream's clock, memory layout or keys that they do not name.
const UPSTREAM_READS: &[&str] = &[
    "expiretime",
    "pexpiretime",
    "hexpiretime",
    "hpexpiretime",
    "object",
    "memory",
    "dump",
    "touch",
    "hscan",
    "sscan",
    "zscan",
];
const TEXT_COMMANDS: &[&str] = &[
    "get",
    "mget",
    "set",
    "setex",
    "psetex",
    "setnx",
    "getset",
    "getex",
    "mset",
    "msetnx",
    "msetex",
    "incr",
    "decr",
    "incrby",
    "decrby",
    "incrbyfloat",
    "increx",
];
const STRING_EDITS: &[&str] = &["append", "setrange", "setbit", "bitfield"];
const DEADLINE_COMMANDS: &[&str] = &[
    "expire",
    "pexpire",
    "expireat",
    "pexpireat",
    "persist",
    "getex",
];
const APPLIED_TO_COPIES: &[&str] = &[
    "expire",
    "pexpire",
    "expireat",
    "pexpireat",
    "persist",
    "set",
    "setex",
    "psetex",
    "incr",
    "decr",
    "incrby",
    "decrby",
    "incrbyfloat",
    "append",
    "setrange",
    "setbit",
    "hset",
    "hmset",
    "hsetnx",
    "hdel",
    "hincrby",
    "hincrbyfloat",
    "sadd",
    "srem",
    "zadd",
    "zrem",
    "zincrby",
    "lpush",
    "rpush",
    "lpop",
    "rpop",
];
const OUTCOME_COMMANDS: &[&str] = &[
    "setnx", "msetnx", "getset", "getdel", "delex", "rename", "renamenx", "copy", "bitop", "sort",
];
const REPEATABLE_EDITS: &[&str] = &["hset", "hmset", "hdel", "sadd", "srem", "zadd", "zrem"];

impl Handling {
    pub fn of(command: &Command) -> Self {
        let (name, flags) = (command.name, command.flags);
        let is_in = |names: &[&str]| names.contains(&name);
        let reads_copy = matches!(command.class, Class::Read)
            && !(flags.writes || flags.locks_all || flags.blocking || is_in(UPSTREAM_READS));
        let edits_record = is_in(STRING_EDITS) || (flags.writes && name.starts_with('h'));
        let leaves = match name {
            _ if is_in(DEADLINE_COMMANDS) => Leaves::Deadline,
            _ if flags.replaces || is_in(OUTCOME_COMMANDS) || name.ends_with("store") => {
                Leaves::Outcome
            }
            _ => Leaves::Edit,
        };
        Self {
            reads_copy,
            fetch: match name {
                _ if is_in(TEXT_COMMANDS) => Fetch::Text,
                "hscan" | "sscan" | "zscan" => Fetch::Any,
                _ if reads_copy || edits_record => Fetch::Any,
                _ => Fetch::Never,
            },
            applies_to_copy: is_in(APPLIED_TO_COPIES),
            leaves,
            is_repeatable: flags.replaces || leaves == Leaves::Deadline || is_in(REPEATABLE_EDITS),
            is_script: name.starts_with("eval"),
        }
    }
}
