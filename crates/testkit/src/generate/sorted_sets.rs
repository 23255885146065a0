//! Sorted-set commands.

use super::{Args, Family, Form, Rng, pick, shape};
use crate::Value;

pub const FAMILY: Family = Family {
    name: "sorted_sets",
    fill: &["ZADD", "1", "a"],
    slots: &[
        ("member", member),
        ("many", |rng| format!("m{}", rng.usize(..400))),
        ("score", |rng| (f64::from(rng.i32(-20..20)) / 4.0).to_string()),
        ("float", |rng| {
            pick(rng, &["inf", "-inf", "+Infinity", "1e400", "1e-400", "0x1.8p1", ".5", "5.", "1e", "1e2", "-0.015625", "0.1", "3.3333333333333335"])
        }),
        ("rank", |rng| (rng.i32(-300..300) >> rng.u32(..8)).to_string()),
        ("bound", |rng| match rng.u8(..8) {
            0 => pick(rng, &["-inf", "+inf", "(inf", "(-inf", "", "(", " 1", "1e999", "0x2"]),
            _ => format!("{}{}", pick(rng, &["", "("]), f64::from(rng.i32(-12..12)) / 2.0),
        }),
        ("lex", |rng| match rng.u8(..4) {
            0 => pick(rng, &["-", "+", "-", "+", "", "a", "+a"]),
            _ => pick(rng, &["[", "("]) + &member(rng),
        }),
        // Ranges of members mean something only where all scores are equal.
        ("level", |rng| format!("level:{}", rng.usize(..2))),
        ("short", |rng| pick(rng, &["0.001", "0.001", "-1", "x"])),
    ],
    forms: &[
        Form::new("ZADD {key} +(({score}|{float}) ({member}|{text}))").weight(40),
        Form::new("ZADD {key} *({score} {many})"),
        Form::new("ZADD {key} [NX|XX] [GT|LT] [CH] +({score} {member})").weight(20),
        Form::new("ZADD {key} [NX|XX|GT|LT] [XX|CH] INCR ({score}|{float}) {member}"),
        Form::new("ZINCRBY {key} ({score}|{float}|inf|-inf) {member}").weight(20),
        Form::new("ZREM {key} +({member}|{many})"),
        Form::new("ZCARD {key}"),
        Form::new("ZSCORE {key} {member}"),
        Form::new("ZMSCORE {key} +({member})"),
        Form::new("ZRANK {key} {member} [WITHSCORE]"),
        Form::new("ZREVRANK {key} {member} [WITHSCORE]"),
        Form::new("ZCOUNT {key} {bound} {bound}"),
        Form::new("ZRANGE {key} (0 -1|{rank} {rank}) [REV] [WITHSCORES]").weight(30),
        Form::new("ZRANGE {key} {bound} {bound} [BYSCORE] [REV] [LIMIT {index} {index}] [WITHSCORES]").weight(20),
        Form::new("ZREVRANGE {key} {rank} {rank} [WITHSCORES]"),
        Form::new("ZRANGEBYSCORE {key} {bound} {bound} [WITHSCORES] [LIMIT {index} {rank}]"),
        Form::new("ZREVRANGEBYSCORE {key} {bound} {bound} [WITHSCORES] [LIMIT {index} {rank}]"),
        Form::new("ZRANGESTORE {key} {key} ({rank} {rank}|{bound} {bound} BYSCORE [LIMIT {count} {rank}]) [REV]").weight(5),
        Form::new("ZREMRANGEBYRANK {key} {rank} {rank}").weight(5),
        Form::new("ZREMRANGEBYSCORE {key} {bound} {bound}").weight(5),
        Form::new("ZADD {level} (+(0 {member})|+(0 {member})|*(0 {many}))").unspoiled(),
        // Redis turns -0 into 0 or not by the history of the set, so these stay in a small one.
        Form::new("ZADD odd:0 +((-0|0.1|-3.14|1e21|1.5e-7|1e-320|1e300|9007199254740993|1125899906842624) (a|b|c|d))").weight(2).unspoiled(),
        Form::new("ZLEXCOUNT {level} {lex} {lex}").unspoiled(),
        Form::new("ZRANGE {level} {lex} {lex} BYLEX [REV] [LIMIT {index} {index}|WITHSCORES]").unspoiled(),
        Form::new("ZRANGEBYLEX {level} {lex} {lex} [LIMIT {index} {rank}]").unspoiled(),
        Form::new("ZREVRANGEBYLEX {level} {lex} {lex} [LIMIT {index} {rank}]").unspoiled(),
        Form::new("ZREMRANGEBYLEX {level} {lex} {lex}").unspoiled(),
        Form::new("ZPOPMIN {key} [{count}]"),
        Form::new("ZPOPMAX {key} [{count}]"),
        Form::new("ZMPOP #({key}) (MIN|MAX) [COUNT {count}]"),
        Form::new("BZPOPMIN +({key}) {short}").weight(1).unspoiled(),
        Form::new("BZPOPMAX +({key}) {short}").weight(1).unspoiled(),
        Form::new("BZMPOP {short} #({key}) (MIN|MAX) [COUNT {count}]").weight(1).unspoiled(),
        Form::new("ZRANDMEMBER {key} [({rank}|x|-9223372036854775808) [WITHSCORES|x]]").compare_by(shape).unspoiled(),
        Form::new("ZSCAN {key} 0 COUNT 100000 [MATCH {pattern}|NOVALUES]").compare_by(scanned).unspoiled(),
        Form::new("ZUNION #({key}) [AGGREGATE (SUM|MIN|MAX|COUNT)] [WITHSCORES]"),
        Form::new("ZUNION 2 {key} {key} WEIGHTS {float} {score} [AGGREGATE (MIN|MAX|COUNT)] WITHSCORES"),
        Form::new("ZINTER #({key}) [AGGREGATE (SUM|MIN|MAX|COUNT)] [WITHSCORES]"),
        Form::new("ZINTER 2 {key} {key} WEIGHTS {float} {score} [AGGREGATE (MIN|MAX|COUNT)] WITHSCORES"),
        Form::new("ZDIFF #({key}) [WITHSCORES]"),
        Form::new("ZINTERCARD #({key}) [LIMIT {index}]"),
        Form::new("ZUNIONSTORE {key} #({key}) [WEIGHTS +(1|0x2|0.5)] [AGGREGATE (MIN|MAX|COUNT)]").weight(5),
        Form::new("ZINTERSTORE {key} #({key}) [WEIGHTS +(1|2|0.5)] [AGGREGATE (MIN|MAX)]").weight(5),
        Form::new("ZDIFFSTORE {key} #({key})").weight(5),
    ],
};

fn member(rng: &mut Rng) -> String {
    match rng.u8(..4) {
        0 => format!("m{}", rng.usize(..400)),
        1 => rng.i32(-3..12).to_string(),
        _ => pick(rng, &["a", "b", "c", "d", "ab", ""]),
    }
}

/// Members in any order, with scores as numbers: Redis spells a large set's in its own way.
fn scanned(_: &Args, mut reply: Value) -> Value {
    if let Value::Array(parts) = &mut reply
        && let [_, Value::Array(items)] = &mut parts[..]
    {
        let pairs = items.as_chunks_mut::<2>().0;
        for [_, score] in pairs.iter_mut() {
            if let Value::Bulk(text) = score {
                let number: f64 = String::from_utf8_lossy(text).parse().expect("a score");
                *text = number.to_string().into();
            }
        }
        pairs.sort();
    }
    reply
}
