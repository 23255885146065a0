//! Scripts, which mostly pass random arguments to one function.

use super::{Family, Form, Rng, pick};

pub const FAMILY: Family = Family {
    name: "scripts",
    fill: &[],
    slots: &[
        ("caller", |rng| pick(rng, CALLERS)),
        ("command", |rng| {
            pick(
                rng,
                &[
                    "get", "set", "incrby", "llen", "rpush", "hget", "zscore", "del", "type",
                    "ttl?", "eval",
                ],
            )
        }),
        ("sha", |rng| {
            pick(
                rng,
                &[
                    KNOWN_SHA,
                    &KNOWN_SHA.to_uppercase(),
                    "0000000000000000000000000000000000000000",
                    "x",
                ],
            )
        }),
        ("known", |_| "return 'known'".into()),
        ("result", |rng| {
            format!(
                "{}return {}",
                pick(rng, &["", "redis.setresp(3) "]),
                value(rng, 0)
            )
        }),
        ("codec", |rng| {
            pick(rng, CODECS).replace('@', &value(rng, 0))
        }),
        ("decode", |_| {
            "return cjson.encode({cjson.decode(ARGV[1])})".into()
        }),
        ("json", json),
        ("bit", bit),
        ("struct", structure),
    ],
    forms: &[
        Form::new("EVAL {caller} 1 {key} {command} [{text}|{integer}]").weight(40),
        Form::new("EVAL_RO {caller} 1 {key} {command} [{text}]"),
        Form::new("EVAL {result} #({key}) [{text}]").weight(30),
        Form::new("EVAL {codec} 0").weight(40),
        Form::new("EVAL {decode} 0 {json}").weight(30),
        Form::new("EVAL {bit} 0").weight(20),
        Form::new("EVAL {struct} 0").weight(20),
        Form::new("EVALSHA {sha} 0"),
        Form::new("EVALSHA_RO {sha} 1 {key}").unspoiled(),
        Form::new("SCRIPT (LOAD {known}|EXISTS +({sha})|KILL|NOTHING)"),
        Form::new("SCRIPT FLUSH [SYNC|ASYNC]").weight(2),
    ],
};

/// The SHA-1 of `return 'known'`.
const KNOWN_SHA: &str = "7b0b00926452febb629166835c95133343f15b42";

const CALLERS: &[&str] = &[
    "return redis.call(ARGV[1], KEYS[1], unpack(ARGV, 2))",
    "return redis.pcall(ARGV[1], KEYS[1], unpack(ARGV, 2))",
    "return {pcall(redis.call, ARGV[1], KEYS[1], unpack(ARGV, 2))}",
    "redis.setresp(3)\nreturn {redis.call(ARGV[1], KEYS[1], unpack(ARGV, 2))}",
    "return redis.call(ARGV[1], KEYS[1], tonumber(ARGV[2]) or 0.1)",
    "#!lua\nreturn redis.call(ARGV[1], KEYS[1], unpack(ARGV, 2))",
    "#!lua flags=no-writes\nreturn redis.call(ARGV[1], KEYS[1], unpack(ARGV, 2))",
];

const CODECS: &[&str] = &[
    "return cjson.encode(@)",
    "return cjson.decode(cjson.encode(@))",
    "return cmsgpack.pack(@)",
    "return {cmsgpack.unpack(cmsgpack.pack(@, 1))}",
    "return {cmsgpack.unpack_one(cmsgpack.pack(@, 1))}",
    "return {cmsgpack.unpack_limit(cmsgpack.pack(1, @, 2), 1, 1)}",
    "return {cmsgpack.unpack(cmsgpack.pack(@):sub(1, -2))}",
];

const NUMBERS: &[&str] = &[
    "0",
    "1",
    "-1",
    "-32",
    "-33",
    "127",
    "128",
    "255",
    "256",
    "-129",
    "65535",
    "65536",
    "-32769",
    "2^31",
    "-2^31-1",
    "2^32",
    "2^53",
    "0.5",
    "-2.5",
    "0.1",
    "1/3",
    "1e-5",
    "123456.789",
    "1e14",
    "99999999999999",
];

/// A Lua expression.
fn value(rng: &mut Rng, depth: usize) -> String {
    let inner = |rng: &mut Rng| value(rng, depth + 1);
    match rng.u8(..if depth < 3 { 10 } else { 6 }) {
        0..=2 => pick(rng, NUMBERS),
        3 => pick(
            rng,
            &[
                "true",
                "false",
                "nil",
                "cjson.null",
                "1/0",
                "1e100",
                "2^63",
                "type",
                "{}",
            ],
        ),
        4 | 5 => pick(
            rng,
            &[
                "''",
                "'a b'",
                r#"'"/\\\n\1\127\200'"#,
                "('x'):rep(31)",
                "('x'):rep(32)",
                "('x'):rep(256)",
            ],
        ),
        6 | 7 => format!(
            "{{{}}}",
            (0..rng.usize(1..5))
                .map(|_| inner(rng) + ",")
                .collect::<String>()
        ),
        8 => format!(
            "{{{}={}}}",
            pick(
                rng,
                &["a", "ok", "err", "double", "[3]", "[20]", "[1.5]", "[true]"]
            ),
            inner(rng)
        ),
        _ => format!(
            "{{{}={{a={}}}}}",
            pick(rng, &["map", "set", "b"]),
            inner(rng)
        ),
    }
}

/// A JSON text, sometimes cut short or with a piece left out.
fn json(rng: &mut Rng) -> String {
    let mut pieces = Vec::new();
    json_pieces(rng, 0, &mut pieces);
    if rng.u8(..3) == 0 {
        pieces.remove(rng.usize(..pieces.len()));
    }
    pieces.join(" ")
}

fn json_pieces(rng: &mut Rng, depth: usize, pieces: &mut Vec<String>) {
    match rng.u8(..if depth < 3 { 5 } else { 3 }) {
        0 => pieces.push(pick(
            rng,
            &[
                "true", "false", "null", "0", "-0", "12", "-1.5e3", "1E-7", "0x1f", "+1", "01",
                "nan", "-", "x",
            ],
        )),
        1 | 2 => pieces.push(pick(
            rng,
            &[
                r#""""#,
                r#""a\n\/\"b""#,
                r#""\u00e9\ud83d\ude00""#,
                r#""\u0000""#,
                r#""\ud83d""#,
                r#""\q""#,
            ],
        )),
        3 => {
            pieces.push("[".into());
            for _ in 0..rng.usize(..3) {
                json_pieces(rng, depth + 1, pieces);
                pieces.push(",".into());
            }
            json_pieces(rng, depth + 1, pieces);
            pieces.push("]".into());
        }
        _ => {
            pieces.extend(["{", "\"k\"", ":"].map(String::from));
            json_pieces(rng, depth + 1, pieces);
            pieces.push("}".into());
        }
    }
}

fn bit(rng: &mut Rng) -> String {
    let names = [
        "tobit", "bnot", "bswap", "band", "bor", "bxor", "lshift", "rshift", "arshift", "rol",
        "ror", "tohex",
    ];
    let arguments: Vec<_> = (0..rng.usize(1..=3)).map(|_| pick(rng, NUMBERS)).collect();
    format!("return bit.{}({})", pick(rng, &names), arguments.join(","))
}

fn structure(rng: &mut Rng) -> String {
    let mut format = pick(rng, &["", "<", ">", "!", ">!2"]);
    let mut values = String::new();
    for _ in 0..rng.usize(1..=3) {
        let field = pick(
            rng,
            &[
                "b", "B", "h", "H", "l", "i", "I", "i3", "I7", "f", "d", "xB", "c2", "s", "c0", "?",
            ],
        );
        values += ",";
        values += &pick(
            rng,
            if field.starts_with(['c', 's']) {
                &["'abc'", "'a'"]
            } else {
                NUMBERS
            },
        );
        format += &field;
    }
    pick(
        rng,
        &[
            "return struct.pack(@)",
            "return struct.size(#)",
            "return cjson.encode({struct.unpack(#, struct.pack(@))})",
        ],
    )
    .replace('@', &format!("#{values}"))
    .replace('#', &format!("'{format}'"))
}
