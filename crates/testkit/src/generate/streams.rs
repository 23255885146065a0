//! Stream commands. No ID comes from the clock, since the servers' clocks differ.

use super::{Family, Form, Rng, pick};

pub const FAMILY: Family = Family {
    name: "streams",
    fill: &["XADD", "1-1", "f", "v"],
    slots: &[
        ("id", id),
        ("next", |rng| format!("{}-*", rng.u32(..12))),
        ("bound", |rng| match rng.u8(..4) {
            0 => pick(
                rng,
                &[
                    "-",
                    "+",
                    "-",
                    "+",
                    "(-",
                    "(0-0",
                    "(18446744073709551615-18446744073709551615",
                ],
            ),
            1 => format!("({}", id(rng)),
            _ => id(rng),
        }),
        ("length", |rng| (rng.u32(..300) >> rng.u32(..6)).to_string()),
    ],
    forms: &[
        Form::new("XADD {key} ({id}|{next}) +({text} {text})").weight(20),
        Form::new("XADD {key} ({next}|11-*) f ({text}|{integer}) [g {count}]").weight(40),
        Form::new(
            "XADD {key} [NOMKSTREAM] [KEEPREF] (MAXLEN [=] {length}|MINID [=] {id}) [LIMIT 1] {next} f v",
        ),
        // How far `~` trims depends on the size of entries in memory, so here it has nothing to do.
        Form::new("XADD {key} MAXLEN ~ 9999 [LIMIT {index}] {next} f v").unspoiled(),
        Form::new("XTRIM {key} (MAXLEN [=] {length}|MINID {id}) [LIMIT {index}|DELREF|ACKED]"),
        Form::new("XDEL {key} +({id})").weight(20),
        Form::new("XDELEX {key} [KEEPREF|DELREF|ACKED] IDS (1 {id}|2 {id} {id}) [ACKED]"),
        Form::new("DEL {key}").weight(4),
        Form::new("XLEN {key}"),
        Form::new("XRANGE {key} (- +|{bound} {bound}) [COUNT {index}]").weight(20),
        Form::new("XREVRANGE {key} (+ -|{bound} {bound}) [COUNT {index}]").weight(20),
        Form::new(
            "XREAD [COUNT {index}] STREAMS ({key} ({id}|$|+|>)|{key} {key} ({id}|+) ({id}|$))",
        )
        .weight(20),
        Form::new("XREAD BLOCK (1|-1|x) STREAMS {key} ({id}|$)")
            .weight(1)
            .unspoiled(),
        Form::new("XSETID {key} {id} [ENTRIESADDED {length}] [MAXDELETEDID {id}]"),
    ],
};

fn id(rng: &mut Rng) -> String {
    match rng.u8(..64) {
        0 => pick(
            rng,
            &[
                "11-18446744073709551615",
                "18446744073709551615-18446744073709551615",
            ],
        ),
        1..12 => rng.u32(..12).to_string(),
        _ => format!("{}-{}", rng.u32(..12), rng.u32(..4)),
    }
}
