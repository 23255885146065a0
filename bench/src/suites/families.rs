//! The data and the requests of the tables of commands.
//!
//! In a request, `#` is the number of a random key and `@` that of a random item in it. After the
//! arrow stands how the reply must start. Cases that add keys come last in their family.

use crate::load::{Step, bulk, value};
use crate::report::count;

/// How large the values of a family are.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Size {
    Tiny,
    Small,
    Medium,
    Large,
    Huge,
}

/// Each size, the bytes of its strings, and the items of its collections.
const SIZES: [(Size, usize, u32); 5] = [
    (Size::Tiny, 8, 3),
    (Size::Small, 32, 10),
    (Size::Medium, 1024, 100),
    (Size::Large, 16 * 1024, 10_000),
    (Size::Huge, 1_000_000, 1_000_000),
];

/// Keys of one type and size, and what is asked of them.
pub struct Family {
    pub description: String,
    pub size: Size,
    pub keys: u32,
    pub items_a_key: u32,
    /// Writes one item.
    pub fill: Case,
    /// The read and the write that stand for the family in every table.
    pub read: Case,
    pub write: Case,
    /// What only the server's table asks.
    pub others: Vec<Case>,
}

/// The requests of one row.
pub struct Case {
    pub name: String,
    pub steps: Vec<Step>,
    /// About how many bytes a request handles. The more, the fewer are sent at a time.
    pub bytes: usize,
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
        bytes: 1,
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

    fn handling(self, bytes: usize) -> Self {
        Self { bytes, ..self }
    }

    /// For a request that visits `items` items.
    fn walking(self, items: u32) -> Self {
        self.handling(100 * items as usize)
    }
}

macro_rules! case {
    ($text:literal) => {
        case(&format!($text))
    };
}

const ITEM: &str = "item:000@";

pub const RATE_LIMIT: &str = "local n = redis.call('INCR', KEYS[1]) if n == 1 then redis.call('EXPIRE', KEYS[1], 3600) end return n";
pub const RATE_LIMIT_SHA: &str = "3cd80106763141b00812375402c7e40c08a71d9d";

pub fn all() -> Vec<Family> {
    let mut families = Vec::from(SIZES.map(|(size, length, _)| strings(size, length)));
    for family in [hashes, lists, sets, sorted_sets, streams] {
        families.extend(SIZES.map(|(size, _, items)| family(size, items)));
    }
    families
}

fn strings(size: Size, length: usize) -> Family {
    let text = value('#', length);
    let (whole, start) = (bulk(&text), bulk("#"));
    let set = || case!("SET k:# {text} -> +OK").handling(length);
    let mut others = vec![
        case!("MGET k:# k:# k:# k:# -> *4\r\n{whole}").handling(4 * length),
        case!("GETRANGE k:# 0 7 -> {start}"),
        case!("SETRANGE k:# 0 # -> :{length}\r\n"),
        case!("GETEX k:# EX 3600 -> {whole}").handling(length),
        case!("APPEND log:# {text} -> :; APPEND log:# {text} -> :; DEL log:# -> :")
            .handling(2 * length),
        case!("GETBIT k:# 2 -> :1"),
        case!("SETBIT k:# 2 1 -> :1"),
        case!("BITFIELD k:# GET u8 0 -> *1\r\n:48\r\n"),
        case!("BITCOUNT k:# -> :").handling(length),
        case!("BITOP AND both k:# k:00000000 -> :{length}\r\n").handling(3 * length),
        case!("COPY k:# copy REPLACE -> :1").handling(length),
    ];
    if size == Size::Small {
        others.extend(on_any_key());
    }
    Family {
        description: format!("strings of {length} bytes"),
        size,
        keys: (200_000_000 / length).min(1_000_000) as u32,
        items_a_key: 1,
        fill: set(),
        read: case!("GET k:# -> {whole}").handling(length),
        write: set(),
        others,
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

fn collection(
    plural: &str,
    size: Size,
    items: u32,
    [fill, read, write]: [Case; 3],
    others: Vec<Case>,
) -> Family {
    Family {
        description: format!("{plural} of {}", count(items)),
        size,
        keys: 2_000_000 / items,
        items_a_key: items,
        fill,
        read,
        write,
        others,
    }
}

fn hashes(size: Size, items: u32) -> Family {
    let (item, both) = (bulk(ITEM), 2 * items);
    let main = [
        case!("HSET k:# f@ {ITEM} -> :1"),
        case!("HGET k:# f@ -> {item}"),
        case!("HSET k:# f@ {ITEM} -> :0"),
    ];
    let others = vec![
        case!("HMGET k:# f@ f00000000 absent -> *3\r\n{item}"),
        case!("HGETALL k:# -> *{both}\r\n").walking(items),
        case!("HSCAN k:# 0 -> *2\r\n"),
        case!("HRANDFIELD k:# 2 -> *2\r\n"),
        case!("HINCRBY k:# count 1 -> :; HDEL k:# count -> :"),
        case!("HEXPIRE k:# 3600 FIELDS 1 f@ -> *1\r\n:1"),
    ];
    collection("hashes", size, items, main, others)
}

fn lists(size: Size, items: u32) -> Family {
    let (middle, page) = (items / 2, items.min(10));
    let main = [
        case!("RPUSH k:# {ITEM} -> :"),
        case!("LRANGE k:# 0 9 -> *{page}\r\n"),
        case!("RPUSH k:# {ITEM} -> :; LPOP k:# -> $16\r\n"),
    ];
    let others = vec![
        case!("LINDEX k:# {middle} -> $16\r\n"),
        case!("LSET k:# {middle} {ITEM} -> +OK"),
        case!("LPOS k:# absent -> $-1").walking(items),
        case!("LSET k:# {middle} mark:000@ -> +OK; LINSERT k:# AFTER mark:000@ new -> :; LREM k:# 1 new -> :1")
            .named("LINSERT + LREM in the middle")
            .walking(items),
        case!("LMOVE k:# k:# LEFT RIGHT -> $16\r\n"),
        case!("LPUSH k:# {ITEM} -> :; BRPOP k:# 1 -> *2\r\n"),
        case!("SORT k:# ALPHA LIMIT 0 10 -> *{page}\r\n").walking(items),
    ];
    collection("lists", size, items, main, others)
}

fn sets(size: Size, items: u32) -> Family {
    // With only two keys, a random one would often be the other, and that costs next to nothing.
    let first = if size == Size::Huge { "00000001" } else { "#" };
    let main = [
        case!("SADD k:# {ITEM} -> :1"),
        case!("SISMEMBER k:# {ITEM} -> :1"),
        case!("SADD k:# new@ -> :; SREM k:# new@ -> :"),
    ];
    let others = vec![
        case!("SRANDMEMBER k:# -> $16\r\n"),
        case!("SMEMBERS k:# -> *{items}\r\n").walking(items),
        case!("SINTERCARD 2 k:{first} k:00000000 -> :{items}\r\n").walking(items),
    ];
    collection("sets", size, items, main, others)
}

fn sorted_sets(size: Size, items: u32) -> Family {
    let (score, middle) = (bulk("1@"), items / 2);
    let (page_end, page) = (middle + 9, 2 * (items - middle).min(10));
    let batch = Vec::from_iter((0..10).map(|low| format!("{low} low{low}:@"))).join(" ");
    let main = [
        case!("ZADD k:# 1@ {ITEM} -> :1"),
        case!("ZSCORE k:# {ITEM} -> {score}"),
        case!("ZADD k:# 1@ new@ -> :; ZREM k:# new@ -> :"),
    ];
    let others = vec![
        case!("ZRANK k:# {ITEM} -> :"),
        case!("ZRANGE k:# {middle} {page_end} WITHSCORES -> *{page}\r\n"),
        case!("ZRANGEBYSCORE k:# 1@ +inf LIMIT 0 5 -> *"),
        case!("ZCOUNT k:# 1@ +inf -> :"),
        case!("ZADD k:# 0 new@ -> :1; ZPOPMIN k:# -> *2\r\n"),
        case!("ZREMRANGEBYSCORE k:# 1@ 1@ -> :; ZADD k:# 1@ {ITEM} -> :"),
        case!("ZADD k:# {batch} -> :10; ZREMRANGEBYRANK k:# 0 9 -> :10")
            .named("ZADD + ZREMRANGEBYRANK of ten"),
        case!("ZINCRBY k:# 3 {ITEM} -> $"),
    ];
    collection("sorted sets", size, items, main, others)
}

/// Sorted sets that only their members order, as in an index for completion. Only the server's table has them.
pub fn with_equal_scores() -> Vec<Family> {
    let family = |&(size, _, items): &(Size, usize, u32)| {
        let main = [
            case!("ZADD k:# 0 {ITEM} -> :1"),
            case!("ZRANK k:# {ITEM} -> :"),
            case!("ZREM k:# {ITEM} -> :; ZADD k:# 0 {ITEM} -> :"),
        ];
        let others = vec![
            case!("ZRANGEBYLEX k:# [{ITEM} + LIMIT 0 5 -> *"),
            case!("ZREMRANGEBYLEX k:# [{ITEM} [{ITEM} -> :; ZADD k:# 0 {ITEM} -> :"),
        ];
        collection("equal-score sorted sets", size, items, main, others)
    };
    let large = SIZES.iter().filter(|(size, ..)| *size >= Size::Large);
    large.map(family).collect()
}

fn streams(size: Size, items: u32) -> Family {
    let id = bulk("1@-1");
    let main = [
        case!("XADD k:# 1@-1 field {ITEM} -> {id}"),
        case!("XRANGE k:# 1@ + COUNT 1 -> *1\r\n*2\r\n{id}"),
        case!("XADD k:# MAXLEN {items} * field {ITEM} -> $"),
    ];
    let others = vec![case!("XREAD COUNT 10 STREAMS k:# 0 -> *1\r\n")];
    collection("streams", size, items, main, others)
}
