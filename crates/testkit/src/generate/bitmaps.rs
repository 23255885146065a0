//! Bitmap commands.

use super::{Family, Form, pick};

pub const FAMILY: Family = Family {
    name: "bitmaps",
    fill: &["SETBIT", "9", "1"],
    slots: &[
        ("offset", |rng| match rng.u8(..40) {
            0 => pick(rng, &["-1", "4294967296", "70001"]),
            _ => (rng.u32(..3000) >> rng.u32(..9)).to_string(),
        }),
        ("place", |rng| format!("{}{}", pick(rng, &["", "#"]), rng.u32(..24))),
        ("end", |rng| (rng.i32(-3000..3000) >> rng.u32(..12)).to_string()),
        ("type", |rng| format!("{}{}", pick(rng, &["i", "u"]), pick(rng, &["1", "4", "8", "13", "63", "64"]))),
    ],
    forms: &[
        Form::new("SETBIT {key} {offset} (0|1|1)").weight(20),
        Form::new("SET {key} {text}"),
        Form::new("GET {key}"),
        Form::new("GETBIT {key} {offset}"),
        Form::new("BITCOUNT {key} [{end} {end} [BIT|BYTE]]").weight(20),
        Form::new("BITPOS {key} (0|1) [{end} [{end} [BIT|BYTE]]]").weight(30),
        Form::new("BITOP (AND|OR|XOR|NOT|DIFF|DIFF1|ANDOR|ONE) {key} +({key})").weight(20),
        Form::new("BITOP NOT {key} {key}"),
        Form::new(
            "BITFIELD {key} +(GET {type} {place}|SET {type} {place} {integer}|INCRBY {type} {place} {integer}\
             |OVERFLOW (WRAP|SAT|FAIL))",
        )
        .weight(40),
        Form::new("BITFIELD_RO {key} +(GET {type} {place}|GET {type} {offset}) [SET u8 0 1]"),
    ],
};
