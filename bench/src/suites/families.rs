//! The data and the requests of the table of commands.
//!
//! In a request, `#` is the number of a random key and `@` that of a random item in it. After the
//! arrow stands how the reply must start. Cases that add keys come last in their family.

use crate::load::{Step, bulk, value};

/// Keys of one type and size, and what is asked of them.
pub struct Family {
    pub description: String,
    pub keys: u32,
    pub items_a_key: u32,
    /// Writes one item.
    pub fill: Case,
    pub cases: Vec<Case>,
}

/// The requests of one row.
pub struct Case {
    pub name: String,
    pub steps: Vec<Step>,
    /// Whether a request takes so long that fifty pipelines of them would outlast a round.
    pub is_heavy: bool,
    /// A script that must be loaded first.
    pub script: Option<&'static str>,
}

/// Reads `REQUEST -> REPLY; REQUEST -> REPLY`.
fn case(text: &str) -> Case {
    let pairs = text
        .split("; ")
        .map(|step| step.split_once(" -> ").expect("a step has an arrow"));
    let (mut names, mut steps) = (Vec::new(), Vec::new());
    for (request, reply) in pairs {
        names.extend(request.split(' ').next());
        steps.push(Step::new(request, reply));
    }
    names.dedup();
    Case {
        name: names.join(" + "),
        steps,
        is_heavy: false,
        script: None,
    }
}

impl Case {
    fn named(self, name: &str) -> Self {
        Self {
            name: name.into(),
            ..self
        }
    }

    fn heavy_if(self, is_heavy: bool) -> Self {
        Self { is_heavy, ..self }
    }
}

macro_rules! case {
    ($text:literal) => {
        case(&format!($text))
    };
}

const ITEM: &str = "item:000@";
const SMALL: u32 = 10;
const LARGE: u32 = 10_000;

const RATE_LIMIT: &str = "local n = redis.call('INCR', KEYS[1]) if n == 1 then redis.call('EXPIRE', KEYS[1], 3600) end return n";
const RATE_LIMIT_SHA: &str = "3cd80106763141b00812375402c7e40c08a71d9d";

pub fn all() -> Vec<Family> {
    let mut small = strings(32, 1_000_000);
    small.cases.extend(on_any_key());
    let mut families = vec![small, strings(16 * 1024, 5_000)];
    for family in [hashes, lists, sets, sorted_sets, streams] {
        families.extend([family(SMALL), family(LARGE)]);
    }
    families
}

fn strings(length: usize, keys: u32) -> Family {
    let text = value('#', length);
    let (whole, start) = (bulk(&text), bulk("#"));
    let is_large = length > 1024;
    let cases = vec![
        case!("GET k:# -> {whole}"),
        case!("SET k:# {text} -> +OK"),
        case!("MGET k:# k:# k:# k:# -> *4\r\n{whole}"),
        case!("GETRANGE k:# 0 7 -> {start}"),
        case!("SETRANGE k:# 0 # -> :{length}\r\n"),
        case!("GETEX k:# EX 3600 -> {whole}"),
        case!("APPEND log:# {text} -> :; APPEND log:# {text} -> :; DEL log:# -> :"),
        case!("GETBIT k:# 2 -> :1"),
        case!("SETBIT k:# 2 1 -> :1"),
        case!("BITFIELD k:# GET u8 0 -> *1\r\n:48\r\n"),
        case!("BITCOUNT k:# -> :"),
        case!("BITOP AND both k:# k:00000000 -> :{length}\r\n").heavy_if(is_large),
        case!("COPY k:# copy REPLACE -> :1"),
    ];
    let description = format!("strings of {length} bytes");
    Family {
        description,
        keys,
        items_a_key: 1,
        fill: case!("SET k:# {text} -> +OK"),
        cases,
    }
}

/// Commands whose cost does not hang on the size of a value.
fn on_any_key() -> Vec<Case> {
    vec![
        case!("EXISTS k:# -> :1"),
        case!("TYPE k:# -> +string"),
        case!("EXPIRE k:# 3600 -> :1"),
        case!("TTL k:# -> :"),
        case!("SCAN 0 -> *2"),
        case!("PING -> +PONG"),
        case!("PUBLISH channel:# # -> :0"),
        case!("MULTI -> +OK; GET k:# -> +QUEUED; EXPIRE k:# 3600 -> +QUEUED; EXEC -> *2")
            .named("MULTI of two commands"),
        case!("INCR n:# -> :"),
        Case {
            script: Some(RATE_LIMIT),
            ..case!("EVALSHA {RATE_LIMIT_SHA} 1 n:# -> :")
        },
        case!("INCRBYFLOAT f:# 0.5 -> $"),
        case!("MSET a:# # b:# # c:# # -> +OK"),
        case!("SET lock:# # NX PX 30000 -> +OK; DEL lock:# -> :1").named("SET NX + DEL"),
    ]
}

fn collection(plural: &str, items: u32, fill: Case, cases: Vec<Case>) -> Family {
    let description = format!("{plural} of {items}");
    Family {
        description,
        keys: 2_000_000 / items,
        items_a_key: items,
        fill,
        cases,
    }
}

fn hashes(items: u32) -> Family {
    let (item, both) = (bulk(ITEM), 2 * items);
    let cases = vec![
        case!("HGET k:# f@ -> {item}"),
        case!("HSET k:# f@ {ITEM} -> :0"),
        case!("HMGET k:# f@ f00000000 absent -> *3\r\n{item}"),
        case!("HGETALL k:# -> *{both}\r\n").heavy_if(items == LARGE),
        case!("HINCRBY k:# count 1 -> :1; HDEL k:# count -> :1"),
        case!("HEXPIRE k:# 3600 FIELDS 1 f@ -> *1\r\n:1"),
    ];
    collection("hashes", items, case!("HSET k:# f@ {ITEM} -> :1"), cases)
}

fn lists(items: u32) -> Family {
    let middle = items / 2;
    let cases = vec![
        case!("LRANGE k:# 0 9 -> *10\r\n"),
        case!("LINDEX k:# {middle} -> $16\r\n"),
        case!("LSET k:# {middle} {ITEM} -> +OK"),
        case!("LPOS k:# absent -> $-1").heavy_if(items == LARGE),
        case!("RPUSH k:# {ITEM} -> :; LPOP k:# -> $16\r\n"),
        case!("LMOVE k:# k:# LEFT RIGHT -> $16\r\n"),
        case!("LPUSH k:# {ITEM} -> :; BRPOP k:# 1 -> *2\r\n"),
        case!("SORT k:# ALPHA LIMIT 0 10 -> *10\r\n").heavy_if(items == LARGE),
    ];
    collection("lists", items, case!("RPUSH k:# {ITEM} -> :"), cases)
}

fn sets(items: u32) -> Family {
    let cases = vec![
        case!("SISMEMBER k:# {ITEM} -> :1"),
        case!("SRANDMEMBER k:# -> $16\r\n"),
        case!("SMEMBERS k:# -> *{items}\r\n").heavy_if(items == LARGE),
        case!("SINTERCARD 2 k:# k:00000000 -> :{items}\r\n").heavy_if(items == LARGE),
        case!("SADD k:# new@ -> :1; SREM k:# new@ -> :1"),
    ];
    collection("sets", items, case!("SADD k:# {ITEM} -> :1"), cases)
}

fn sorted_sets(items: u32) -> Family {
    let score = bulk("1@");
    let cases = vec![
        case!("ZSCORE k:# {ITEM} -> {score}"),
        case!("ZRANK k:# {ITEM} -> :"),
        case!("ZRANGE k:# 0 9 WITHSCORES -> *20\r\n"),
        case!("ZRANGEBYSCORE k:# 1@ +inf LIMIT 0 5 -> *"),
        case!("ZCOUNT k:# 1@ +inf -> :"),
        case!("ZADD k:# 1@ new@ -> :1; ZREM k:# new@ -> :1"),
        case!("ZADD k:# 0 new@ -> :1; ZPOPMIN k:# -> *2\r\n"),
        case!("ZINCRBY k:# 3 {ITEM} -> $"),
    ];
    collection(
        "sorted sets",
        items,
        case!("ZADD k:# 1@ {ITEM} -> :1"),
        cases,
    )
}

fn streams(items: u32) -> Family {
    let id = bulk("1@-1");
    let cases = vec![
        case!("XRANGE k:# 1@ + COUNT 1 -> *1\r\n*2\r\n{id}"),
        case!("XREAD COUNT 10 STREAMS k:# 0 -> *1\r\n"),
        case!("XADD k:# MAXLEN {items} * field {ITEM} -> $"),
    ];
    collection(
        "streams",
        items,
        case!("XADD k:# 1@-1 field {ITEM} -> {id}"),
        cases,
    )
}
