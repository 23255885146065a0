//! The requests that clients make.

use holdover_engine::Millis;

use crate::history::{Act, Token};
use crate::plan::{Key, Plan, Policy, Shape};
use crate::{one_in, pick};

/// One command on one key.
pub struct Command {
    pub key: usize,
    pub act: Act,
    pub line: String,
}

/// Commands on different keys of one database. Several make a transaction.
pub fn draw_request(plan: &Plan, first_token: Token) -> Vec<Command> {
    let first = fastrand::usize(..plan.keys.len());
    let joins = |&other: &usize| other != first && plan.keys[other].db == plan.keys[first].db;
    let others = (0..plan.keys.len()).filter(joins).filter(|_| one_in(2));
    let keys = std::iter::once(first)
        .chain(others)
        .take(pick(&[1, 1, 1, 1, 1, 1, 2, 3]));
    keys.zip(first_token..)
        .map(|(key, token)| draw_command(plan, key, token))
        .collect()
}

pub fn read(plan: &Plan, key: usize) -> Command {
    let Key { name, shape, .. } = &plan.keys[key];
    let line = match shape {
        Shape::Register | Shape::Text => format!("GET {name}"),
        Shape::List => format!("LRANGE {name} 0 -1"),
        Shape::Hash => format!("HGETALL {name}"),
    };
    Command {
        key,
        act: Act::Read,
        line,
    }
}

fn draw_lifetime() -> Millis {
    fastrand::i64(1..pick(&[30, 300, 1_000]))
}

fn draw_command(plan: &Plan, key: usize, token: Token) -> Command {
    if one_in(2) {
        return read(plan, key);
    }
    let Key {
        name,
        shape,
        policy,
        churns,
        ..
    } = &plan.keys[key];
    // Long values are compared by digest, and longer ones are not read back.
    let length = if plan.has_bulky_values && *shape == Shape::Register && one_in(5) {
        pick(&[200_000, 260_000])
    } else {
        pick(&[0, 0, 0, 0, 0, 0, 0, 0, 50, 2_100])
    };
    let value = format!("v{token};{}", ".".repeat(length));
    let (act, line) = match shape {
        _ if *churns && one_in(2) => (Act::Churn, draw_churn(name, *shape, token)),
        Shape::Register if one_in(4) => (Act::Delete, format!("DEL {name}")),
        Shape::Register if one_in(3) => {
            let lifetime = draw_lifetime();
            (
                Act::Set(Some(lifetime)),
                format!("SET {name} {value} PX {lifetime}"),
            )
        }
        Shape::Register => (Act::Set(None), format!("SET {name} {value}")),
        Shape::Text => (Act::Add, format!("APPEND {name} v{token};")),
        Shape::List => (Act::Add, format!("RPUSH {name} v{token};")),
        Shape::Hash if *policy == Policy::Local || one_in(5) => {
            (Act::Add, format!("HINCRBY {name} v{token}; 1"))
        }
        Shape::Hash => (Act::Add, format!("HSET {name} v{token}; 1")),
    };
    Command { key, act, line }
}

fn draw_churn(name: &str, shape: Shape, token: Token) -> String {
    match (fastrand::u8(..6), shape) {
        (0, _) => format!("DEL {name}"),
        (1, _) => format!("PERSIST {name}"),
        (2 | 3, Shape::Register) => {
            format!("SET {name} v{token}; {}", pick(&["NX", "XX", "KEEPTTL"]))
        }
        (2 | 3, Shape::List) => format!("LPOP {name}"),
        (2 | 3, Shape::Hash) => format!(
            "HDEL {name} v{};",
            token.saturating_sub(fastrand::usize(..8))
        ),
        _ => format!("PEXPIRE {name} {}", draw_lifetime()),
    }
}
