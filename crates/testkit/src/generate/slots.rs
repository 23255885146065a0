//! The slots that every family may use.
//!
//! No deadline falls within the run, and two relative ones are all but never within a minute of
//! each other, so that the moment at which a server runs a command does not matter.

use super::{Rng, Slot};

pub const COMMON: &[Slot] = &[
    ("text", text),
    ("integer", integer),
    ("float", float),
    ("index", |rng| rng.i32(-6..=6).to_string()),
    ("count", |rng| rng.i32(0..=5).to_string()),
    ("db", |rng| pick(rng, &["0", "1", "1", "16"])),
    ("pattern", |rng| {
        pick(
            rng,
            &[
                "*", "*1", "s*", "?", "[a-m]*", "*[^2]", "*:[0-1]", "\\*", "",
            ],
        )
    }),
    ("seconds", |rng| time(rng, |rng| rng.i64(1_000..1 << 31))),
    ("millis", |rng| time(rng, |rng| rng.i64(1_000_000..1 << 41))),
    ("at_seconds", |rng| {
        time(rng, |rng| {
            if rng.u8(..8) == 0 {
                1
            } else {
                7_000_000_000 + rng.i64(0..3)
            }
        })
    }),
    ("at_millis", |rng| {
        time(rng, |rng| {
            if rng.u8(..8) == 0 {
                1
            } else {
                7_000_000_000_000 + rng.i64(0..5) * 250
            }
        })
    }),
];

/// One of `choices`.
pub fn pick(rng: &mut Rng, choices: &[&str]) -> String {
    choices[rng.usize(..choices.len())].to_owned()
}

/// Never a small positive number, which could be taken for a time to live.
pub fn junk(rng: &mut Rng) -> String {
    let words = [
        "", "x", "0", "-1", "-0", "+1", "01", " 1", "1.5", "nan", "inf", "NX",
    ];
    let extremes = [
        "9223372036854775807",
        "-9223372036854775808",
        "9223372036854775808",
    ];
    if rng.bool() {
        pick(rng, &words)
    } else {
        pick(rng, &extremes)
    }
}

fn time(rng: &mut Rng, usual: fn(&mut Rng) -> i64) -> String {
    match rng.u8(..16) {
        0 => pick(
            rng,
            &["0", "-5", "18446744073709561", "9223372036854775807"],
        ),
        _ => usual(rng).to_string(),
    }
}

fn text(rng: &mut Rng) -> String {
    match rng.u8(..16) {
        0 => pick(rng, &["", "a\r\nb", "\0", "caf\u{e9}"]),
        1 => (0..rng.usize(40..300))
            .map(|_| rng.char('a'..='d'))
            .collect(),
        2..=5 => integer(rng),
        6 => float(rng),
        _ => (0..rng.usize(1..=2)).map(|_| rng.char('a'..='c')).collect(),
    }
}

fn integer(rng: &mut Rng) -> String {
    match rng.u8(..12) {
        0 => (i64::MAX - rng.i64(0..3)).to_string(),
        1 => (i64::MIN + rng.i64(0..3)).to_string(),
        2 => rng.i64(..).to_string(),
        _ => rng.i64(-9..=9).to_string(),
    }
}

fn float(rng: &mut Rng) -> String {
    match rng.u8(..12) {
        0 => pick(
            rng,
            &[
                "inf",
                "-inf",
                "+Infinity",
                "1e400",
                "1e-400",
                "1e5000",
                "-0",
                "0x1.8p1",
                ".5",
                "5.",
                "1e",
            ],
        ),
        1 => format!("{}e{}", rng.f64() - 0.5, rng.i32(-30..60)),
        2 => (rng.f64() * 1e3).to_string(),
        3..=5 => rng.i32(-9..=9).to_string(),
        _ => (f64::from(rng.i32(-999..=999)) / 100.0).to_string(),
    }
}
