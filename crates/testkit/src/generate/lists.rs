//! Commands on lists, and `SORT`.

use super::{Family, Form, pick};

pub const FAMILY: Family = Family {
    name: "lists",
    fill: &["RPUSH", "1"],
    slots: &[
        ("element", |rng| {
            pick(rng, &["0", "1", "2", "3", "-5000", "2.5"])
        }),
        ("far", |rng| rng.i32(-400..400).to_string()),
        ("long", |rng| {
            "x".repeat(rng.usize(..3) * 100 + usize::from(rng.u8(..50) == 0) * 9000)
        }),
        ("end", |rng| pick(rng, &["LEFT", "right"])),
        ("weights", |rng| {
            pick(
                rng,
                &[
                    "strings:*",
                    "hashes:*->a",
                    "hashes:*->",
                    "lists:*",
                    "nosort",
                    "#",
                ],
            )
        }),
    ],
    forms: &[
        Form::new("LPUSH {key} +({element})").weight(25),
        Form::new("RPUSH {key} +({element})").weight(25),
        Form::new("RPUSH {key} +({text})").weight(4),
        Form::new("LPUSH {key} *({long}|{element})").weight(3),
        Form::new("LPUSHX {key} +({element})"),
        Form::new("RPUSHX {key} +({element})"),
        Form::new("DEL {key}"),
        Form::new("LPOP {key} [{count}|{far}]"),
        Form::new("RPOP {key} [{count}|{far}]"),
        Form::new("LMPOP #({key}) {end} [COUNT {count}]"),
        Form::new("LMOVE {key} {key} {end} {end}"),
        Form::new("RPOPLPUSH {key} {key}"),
        Form::new("BLPOP +({key}) (0.001|0.001|-1|x)")
            .unspoiled()
            .weight(4),
        Form::new("BRPOP +({key}) 0.001").unspoiled().weight(4),
        Form::new("BLMPOP (0.001|0.001|x) #({key}) {end} [COUNT {count}]")
            .unspoiled()
            .weight(4),
        Form::new("BLMOVE {key} {key} {end} {end} (0.001|0.001|-1)")
            .compare_by(any_null)
            .unspoiled()
            .weight(4),
        Form::new("BRPOPLPUSH {key} {key} 0.001")
            .compare_by(any_null)
            .unspoiled()
            .weight(4),
        Form::new("LLEN {key}"),
        Form::new("LINDEX {key} ({index}|{far})"),
        Form::new("LRANGE {key} ({index}|{far}) ({index}|{far})"),
        Form::new("LTRIM {key} ({index}|{count}) ({index}|{far})").weight(6),
        // Redis cuts a huge index to 32 bits in a short list, and then sets another element.
        Form::new("LSET {key} ({index}|{far}|{far}|x) ({element}|{element}|{long})").unspoiled(),
        Form::new("LINSERT {key} (BEFORE|AFTER) {element} ({element}|{element}|{long})"),
        Form::new("LREM {key} {index} ({element}|{long})"),
        Form::new("LPOS {key} {element} [RANK {index}] [COUNT {count}] [MAXLEN ({count}|{far})]"),
        Form::new("SET strings:(0|1|2|3) {integer}").weight(4),
        Form::new(
            "SORT {key} [BY {weights}] [LIMIT {index} {index}] [+(GET {weights})] [ASC|DESC] [STORE {key}]",
        ),
        Form::new("SORT ({key}|{key:sets}) [LIMIT {count} {count}] ALPHA [DESC]"),
        Form::new("SORT_RO {key} [BY {weights}] [GET {weights}] [DESC] [STORE {key}]"),
    ],
};

/// A move that waited in vain gives the null array, and one that may not wait the null string.
fn any_null(_: &super::Args, reply: crate::Value) -> crate::Value {
    if reply == crate::Value::NullArray {
        crate::Value::Null
    } else {
        reply
    }
}
