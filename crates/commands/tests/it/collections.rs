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
