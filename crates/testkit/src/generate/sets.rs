//! Commands on sets.

use super::{Family, Form, pick, shape, sorted, sorted_page};

pub const FAMILY: Family = Family {
    name: "sets",
    fill: &["SADD", "1"],
    slots: &[
        ("member", |rng| {
            pick(rng, &["1", "2", "3", "-40000", "5000000000", "01", "a"])
        }),
        ("number", |rng| rng.i32(-500..1000).to_string()),
    ],
    forms: &[
        Form::new("SADD {key} +({member})").weight(40),
        Form::new("SADD {key} +({text})").weight(3),
        Form::new("SADD {key} *({number})"),
        Form::new("SREM {key} +({member})"),
        Form::new("SREM {key} *({number})").weight(4),
        Form::new("SMOVE {key} {key} {member}"),
        Form::new("SCARD {key}"),
        Form::new("SISMEMBER {key} {member}"),
        Form::new("SMISMEMBER {key} +({member}|{number})"),
        Form::new("SMEMBERS {key}").compare_by(sorted),
        Form::new("SPOP {key} [{count}]")
            .compare_by(shape)
            .then_delete()
            .weight(5),
        Form::new("SPOP {key} 100000")
            .compare_by(sorted)
            .unspoiled()
            .weight(2),
        Form::new("SRANDMEMBER {key} [{index}|{number}]").compare_by(shape),
        Form::new("SRANDMEMBER {key} 100000")
            .compare_by(sorted)
            .unspoiled(),
        Form::new("SSCAN {key} 0 COUNT 100000 [MATCH {pattern}]")
            .compare_by(sorted_page)
            .unspoiled(),
        Form::new("SSCAN {key} (x|0 COUNT (0|x)|0 MATCH|0 NOVALUES)")
            .unspoiled()
            .weight(3),
        Form::new("SUNION +({key})").compare_by(sorted),
        Form::new("SINTER +({key})").compare_by(sorted),
        Form::new("SDIFF +({key}) [{key}]").compare_by(sorted),
        Form::new("SINTERCARD #({key}) [LIMIT {index}]"),
        Form::new("SUNIONSTORE {key} +({key})").weight(5),
        Form::new("SINTERSTORE {key} +({key})").weight(5),
        Form::new("SDIFFSTORE {key} +({key})").weight(5),
    ],
};
