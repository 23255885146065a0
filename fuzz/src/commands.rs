//! Data commands, one to a line. A line that is no command lets a second pass.

use holdover_commands::{Effects, testing::Harness};
use holdover_resp::{Frame, Protocol, parse_integer};
use holdover_testkit::generate::{Args, FAMILIES, Rng, spoil};

/// Runs one command, which must give exactly one reply.
pub fn run_checked(harness: &mut Harness, args: &[impl AsRef<[u8]>]) {
    crate::wire::assert_one_frame(&harness.run(args));
}

/// The keys of the current database, in order.
fn keys(harness: &mut Harness) -> Args {
    let reply = harness.run(&["KEYS", "*"]);
    let (frame, _) = Frame::parse(&reply).unwrap();
    let mut keys: Args = frame
        .items()
        .iter()
        .map(|key| key.as_bytes().unwrap().into())
        .collect();
    keys.sort();
    keys
}

/// Data that cannot be restored would also be lost from a snapshot.
pub fn assert_restorable(harness: &mut Harness) {
    for key in keys(harness) {
        let reply = harness.run(&[&b"DUMP"[..], &key]);
        let payload = Frame::parse(&reply)
            .unwrap()
            .0
            .as_bytes()
            .expect("a listed key exists");
        if let Err(error) = holdover_rdb::restore(payload) {
            panic!("{}: {error}", key.escape_ascii());
        }
    }
}

/// Whether a command rightly builds a string or a reply of up to 512 MB, which only takes time.
fn is_rightly_huge(name: &str, args: &Args) -> bool {
    let is_large = |arg: &Vec<u8>| {
        let number = parse_integer(arg.strip_prefix(b"#").unwrap_or(arg));
        number.is_some_and(|number| (20_000..1 << 32).contains(&number.unsigned_abs()))
    };
    let names = [
        "setrange",
        "setbit",
        "bitfield",
        "srandmember",
        "hrandfield",
        "zrandmember",
    ];
    names.iter().any(|known| known.eq_ignore_ascii_case(name)) && args.iter().any(is_large)
}

/// Each command gets one reply, and a copy that is given only the effects has the same keys.
pub fn run(input: &[u8]) {
    let (mut primary, mut copy) = (Harness::new(), Harness::new());
    if input.len() % 2 == 1 {
        primary.protocol = Protocol::Resp3;
    }
    for args in crate::lines_of_words(input) {
        match holdover_commands::find(&args[0]) {
            Some(command) if command.flags.no_script || is_rightly_huge(command.name, &args) => {}
            Some(_) => {
                run_checked(&mut primary, &args);
                for effect in Effects::decode(primary.effects.as_bytes()) {
                    let effect = effect.unwrap();
                    copy.db = effect.db;
                    let reply = copy.run(&effect.args);
                    assert_ne!(reply[0], b'-', "an effect failed: {}", reply.escape_ascii());
                }
            }
            None => {
                primary.clock.advance(1000);
                copy.clock.advance(1000);
                primary.keyspace.sweep_step(|_| {});
            }
        }
    }
    copy.db = primary.db;
    assert_eq!(keys(&mut primary), keys(&mut copy));
    assert_restorable(&mut primary);
}

fn as_line(args: &Args) -> String {
    let spell = |arg: &Vec<u8>| match arg.escape_ascii().to_string() {
        word if word.is_empty() || word.contains([' ', '\\']) => format!("\"{word}\""),
        word => word,
    };
    args.iter().map(spell).collect::<Vec<_>>().join(" ") + "\n"
}

/// Short runs of the differential tests' commands, on few keys.
pub fn seeds() -> Vec<Vec<u8>> {
    let (mut seeds, rng) = (Vec::new(), &mut Rng::with_seed(1));
    for family in FAMILIES.iter().filter(|family| family.name != "scripts") {
        for form in family.forms.iter().chain(family.forms) {
            let mut commands: Vec<_> = (0..6)
                .map(|_| family.command(family.form(rng), rng))
                .collect();
            commands.extend([family.command(form, rng), family.command(form, rng)]);
            spoil(&mut commands[7], rng);
            let text: String = commands.iter().map(as_line).collect();
            seeds.push(text.replace(":2", ":0").replace(":3", ":0").into_bytes());
        }
    }
    seeds
}
