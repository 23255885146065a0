//! Scripts, and the codecs that they call.

use std::time::Duration;

use holdover_commands::script::Limits;
use holdover_commands::{Host, testing::Harness};
use holdover_testkit::generate::{Family, Rng};

use crate::commands::run_checked;

/// The first byte of an input picks one. `ARGV` has the first line of the rest, and what follows.
const CODEC_CALLS: [&str; 4] = [
    "local v = cjson.decode(ARGV[2]) return {v, cmsgpack.pack(v), cjson.encode(v)}",
    "local v = {cmsgpack.unpack(ARGV[2])} return {v, cmsgpack.pack(v), pcall(cjson.encode, v)}",
    "return struct.pack(ARGV[1], struct.unpack(ARGV[1], ARGV[2]))",
    "local n = tonumber(ARGV[1]) return {{pcall(struct.size, ARGV[1])},
        {pcall(struct.unpack, 'sb', ARGV[2], n)}, {pcall(cmsgpack.unpack_one, ARGV[2], n)},
        {pcall(cmsgpack.unpack_limit, ARGV[2], n, n)}, {pcall(bit.tohex, n, n)}}",
];

fn evaluate(args: &[&[u8]]) {
    let mut harness = Harness::new();
    let time = Duration::from_millis(50);
    let limits = Limits {
        memory: 4 << 20,
        busy_after: time,
        stop_after: time,
    };
    harness.host.scripts().set_limits(limits);
    run_checked(&mut harness, &[&[&b"EVAL"[..]], args].concat());
}

pub fn codecs(input: &[u8]) {
    let [choice, input @ ..] = input else { return };
    let script = CODEC_CALLS[usize::from(*choice) % CODEC_CALLS.len()];
    let (first, rest) = crate::split_first_line(input);
    evaluate(&[script.as_bytes(), b"0", first, rest]);
}

pub fn codec_seeds() -> Vec<Vec<u8>> {
    vec![
        b"\x00\n{\"a\":[1,-2.5e3,true,null,{}],\"\\u00e9\\ud83d\\ude00\\n\":\"b\"}".into(),
        b"\x01\n\x82\xa1a\x93\x01\xd1\xff\x00\xc3\x02\xcb\x40\x09\0\0\0\0\0\0\xdc\0\x01\xd9\x01b".into(),
        b"\x02>!4bBhHlLTi3I8fdxc2s<Bc0\n0123456789012345678901234567890123456789012345678901234567890123456789\0\x02ab".into(),
        b"\x031\n\x01\x02\0\x03".into(),
    ]
}

/// The input is a script's source.
pub fn scripts(input: &[u8]) {
    evaluate(&[input, b"2", b"a", b"b", b"1", b"text"]);
}

pub fn script_seeds() -> Vec<Vec<u8>> {
    let (family, rng) = (Family::named("scripts"), &mut Rng::with_seed(1));
    let commands = (0..1000).map(|_| family.command(family.form(rng), rng));
    let evals = commands.filter(|args| args[0] == b"EVAL");
    evals.map(|mut args| args.swap_remove(1)).collect()
}
