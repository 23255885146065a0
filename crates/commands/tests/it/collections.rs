//! What Redis cannot be asked about: intents, classes, and the very millisecond of a deadline.

use std::collections::BTreeSet;

use holdover_commands::testing::Harness;

#[test]
fn intents_name_the_elements_and_absolute_times() {
    let mut harness = Harness::new();
    for line in ["RPUSH l a b c d", "SADD s x", "HSET h f 1"] {
        harness.line(line);
    }
    let at = Harness::START + 5000;
    for (line, intents) in [
        ("RPOP l 2", vec!["LREM l -1 d", "LREM l -1 c"]),
        ("BLMOVE l m LEFT RIGHT 0", vec!["LREM l 1 a", "rpush m a"]),
        ("BLPOP none l 0", vec!["LREM l 1 b"]),
        ("SMOVE s t x", vec!["SREM s x", "SADD t x"]),
        ("SPOP t", vec!["SREM t x"]),
        (
            "HEXPIRE h 5 NX FIELDS 2 f g",
            vec![&format!("HPEXPIREAT h {at} FIELDS 1 f")],
        ),
        (
            "HEXPIRE unheld 5 FIELDS 1 f",
            vec![&format!("HPEXPIREAT unheld {at} FIELDS 1 f")],
        ),
        ("HEXPIRE unheld 0 FIELDS 1 f", vec!["HDEL unheld f"]),
        (
            "HSETEX h EX 5 FIELDS 1 g 2",
            vec![&format!("HSETEX h PXAT {at} FIELDS 1 g 2")],
        ),
        ("HGETDEL h FIELDS 1 g", vec!["HDEL h g"]),
    ] {
        harness.line(line);
        assert_eq!(harness.intent_lines(), intents, "{line}");
    }
}

#[test]
fn a_field_lives_through_its_deadline_in_small_and_large_hashes() {
    for value in ["v".to_owned(), "v".repeat(100)] {
        let mut harness = Harness::new();
        harness.line(&format!("HSETEX h PX 10 FIELDS 2 counted 1 other {value}"));
        harness.line("HINCRBYFLOAT h counted 0.5");
        let kept = format!("HPEXPIREAT h {} FIELDS 1 counted", Harness::START + 10);
        assert_eq!(harness.effect_lines(), ["HSET h counted 1.5", &kept]);
        harness.line("HPEXPIRE h 20 FIELDS 1 other");
        harness.clock.advance(10);
        assert_eq!(harness.line("HPTTL h FIELDS 1 counted"), "*1 :0");
        harness.clock.advance(1);
        assert_eq!(harness.line("HLEN h"), ":1");
        assert_eq!(harness.effect_lines(), ["HDEL h counted"]);
        harness.clock.advance(10);
        assert_eq!(harness.line("EXISTS h"), ":0");
    }
}

#[test]
fn random_picks_reach_every_member_and_repeat_only_if_asked() {
    let mut harness = Harness::new();
    for member in 0..200 {
        harness.line(&format!("SADD s m{member}"));
    }
    fastrand::seed(1);
    for count in [20, 150, -150] {
        let mut seen = BTreeSet::new();
        for _ in 0..200 {
            let reply = harness.line(&format!("SRANDMEMBER s {count}"));
            let picks: BTreeSet<_> = reply
                .split(' ')
                .filter(|word| word.starts_with('m'))
                .map(str::to_owned)
                .collect();
            assert_eq!(picks.len() as i64 == i64::abs(count), count > 0);
            seen.extend(picks);
        }
        assert_eq!(seen.len(), 200);
    }
    assert!(
        harness
            .line("SRANDMEMBER s -9000000000")
            .starts_with("-ERR the count is too large")
    );
}

#[test]
fn options_decide_the_fallback_class() {
    for (line, class) in [
        ("HEXPIRE h 5 FIELDS 1 nx", "Write"),
        ("HEXPIRE h 5 FIELDS 1 f NX", "Decision"),
        ("HGETEX h FIELDS 1 persist", "Read"),
        ("HGETEX h PERSIST FIELDS 1 f", "Write"),
        ("HSETEX h FNX FIELDS 1 f v", "Decision"),
        ("SORT l BY nosort GET #", "Read"),
        ("SORT l STORE m", "Decision"),
        ("SORT_RO l GET name:*", "WholeKeyspace"),
    ] {
        let args: Vec<_> = line.split(' ').map(str::as_bytes).collect();
        let found = holdover_commands::find(args[0]).unwrap().class_for(&args);
        assert_eq!(format!("{found:?}"), class, "{line}");
    }
}

/// The members in a flat reply.
fn members(harness: &mut Harness, command: &str) -> Vec<String> {
    let reply = holdover_testkit::Value::parse(&harness.run(&Vec::from_iter(command.split(' '))));
    reply.texts().into_iter().map(String::from).collect()
}

fn sorted(mut members: Vec<String>) -> Vec<String> {
    members.sort();
    members
}

#[test]
fn large_sets_combine_and_pop_in_bulk() {
    let names = |range: std::ops::Range<u32>| Vec::from_iter(range.map(|n| format!("m{n:04}")));
    let harness = &mut Harness::new();
    harness.line(&format!("SADD a {}", names(0..3000).join(" ")));
    harness.line(&format!("SADD b {}", names(2000..5000).join(" ")));
    for (command, range) in [
        ("SINTERSTORE out a b a", 2000..3000),
        ("SDIFFSTORE out a b", 0..2000),
        ("SDIFFSTORE out a b a", 0..0),
        ("SUNIONSTORE out b a b", 0..5000),
    ] {
        harness.line(command);
        assert_eq!(
            sorted(members(harness, "SMEMBERS out")),
            names(range),
            "{command}"
        );
    }
    assert_eq!(harness.line("SINTERCARD 2 a b LIMIT 21"), ":21");
    let popped = members(harness, "SPOP out 4000");
    assert_eq!(harness.line("SCARD out"), ":1000");
    assert_eq!(
        harness.line(&format!("SREM out {}", popped.join(" "))),
        ":0"
    );
    let rest = members(harness, "SPOP out 1000");
    assert_eq!(sorted([popped, rest].concat()), names(0..5000));
    assert_eq!(harness.line("EXISTS out"), ":0");
}

#[test]
fn a_large_sorted_set_keeps_its_order_as_ranges_go() {
    let (harness, mut random) = (&mut Harness::new(), fastrand::Rng::with_seed(1));
    let mut model = Vec::from_iter((0..5000).map(|n| format!("m{n:04}")));
    random.shuffle(&mut model);
    harness.line(&format!("ZADD z 0 {}", model.join(" 0 ")));
    model.sort();
    while model.len() > 300 {
        let count = random.usize(1..model.len() / 4);
        let start = random.usize(..model.len() - count);
        harness.line(&format!("ZREMRANGEBYRANK z {start} {}", start + count - 1));
        model.drain(start..start + count);
        assert_eq!(members(harness, "ZRANGE z 0 -1"), model);
        for rank in (0..model.len()).step_by(7) {
            assert_eq!(
                harness.line(&format!("ZRANK z {}", model[rank])),
                format!(":{rank}")
            );
        }
    }
}
