//! Commands on hashes and on the deadlines of their fields.

use super::{Family, Form, pick, shape, sorted, sorted_page, sorted_pairs};

pub const FAMILY: Family = Family {
    name: "hashes",
    fill: &["HSET", "a", "1"],
    slots: &[
        ("field", |rng| {
            pick(rng, &["a", "b", "c", "1", "-70000", ""])
        }),
        ("any_field", |rng| format!("f{}", rng.u32(..2000))),
        ("number", |rng| rng.u32(..100_000).to_string()),
    ],
    forms: &[
        Form::new("HSET {key} +({field} {text})").weight(40),
        Form::new("HSET {key} *({any_field} {number})").weight(8),
        Form::new("HMSET {key} +({field} {integer})"),
        Form::new("HSETNX {key} {field} {text}"),
        Form::new("HDEL {key} +({field})"),
        Form::new("HDEL {key} *({any_field})").weight(4),
        Form::new("DEL {key}"),
        Form::new("HGET {key} {field}"),
        Form::new("HMGET {key} +({field}|{any_field})"),
        Form::new("HEXISTS {key} {field}"),
        Form::new("HSTRLEN {key} {field}"),
        Form::new("HLEN {key}"),
        Form::new("HGETALL {key}").compare_by(sorted_pairs),
        Form::new("HKEYS {key}").compare_by(sorted),
        Form::new("HVALS {key}").compare_by(sorted),
        Form::new("HINCRBY {key} {field} {integer}"),
        Form::new("HINCRBYFLOAT {key} {field} {float}"),
        Form::new("HRANDFIELD {key} [{index} [WITHVALUES]]").compare_by(shape),
        Form::new("HRANDFIELD {key} 100000")
            .compare_by(sorted)
            .unspoiled(),
        Form::new("HSCAN {key} 0 COUNT 100000 [MATCH {pattern}] [NOVALUES]")
            .compare_by(sorted_page)
            .unspoiled(),
        Form::new("HSCAN {key} (x|0 COUNT (0|x)|0 MATCH|0 TYPE hash)")
            .unspoiled()
            .weight(3),
        Form::new("HEXPIRE {key} {seconds} [NX|XX|GT|LT] FIELDS #({field})"),
        Form::new("HPEXPIRE {key} {millis} FIELDS #({field}) [NX|XX]"),
        Form::new("HPEXPIRE {key} 1 FIELDS 1 {field}")
            .expires(|args| vec![b"HGET".to_vec(), args[1].clone(), args[5].clone()]),
        Form::new("HEXPIREAT {key} {at_seconds} [NX|XX|GT|LT] FIELDS #({field})"),
        Form::new("HPEXPIREAT {key} {at_millis} [+(NX|XX|GT|LT)] FIELDS #({field})"),
        Form::new("HPERSIST {key} FIELDS #({field})"),
        Form::new("HTTL {key} FIELDS #({field})").times(1000),
        Form::new("HPTTL {key} FIELDS #({field})").times(1),
        Form::new("HEXPIRETIME {key} FIELDS #({field})").times(1000),
        Form::new("HPEXPIRETIME {key} FIELDS #({field})").times(1),
        Form::new("HGETDEL {key} FIELDS #({field})"),
        Form::new(
            "HGETEX {key} [EX {seconds}|PX {millis}|EXAT {at_seconds}|PXAT {at_millis}|PERSIST] FIELDS #({field})",
        ),
        Form::new(
            "HSETEX {key} [FNX|FXX] [EX {seconds}|PX {millis}|EXAT {at_seconds}|PXAT {at_millis}|KEEPTTL] FIELDS #({field} {text})",
        ),
        Form::new("HSETEX {key} FIELDS #({field} {text}) [+(FNX|FXX|KEEPTTL|PXAT {at_millis})]"),
    ],
};
