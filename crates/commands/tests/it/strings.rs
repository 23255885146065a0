//! What the differential test cannot see: exact times, classes and sizes.

use holdover_commands::testing::Harness;
use holdover_commands::{Class, find};

#[test]
fn a_key_lives_through_its_deadline_and_ttl_rounds_to_the_nearest_second() {
    let mut harness = Harness::new();
    harness.line("SET k v PX 1500");
    for (step, ttl, pttl) in [
        (0, 2, 1500),
        (1, 1, 1499),
        (1000, 0, 499),
        (499, 0, 0),
        (1, -2, -2),
    ] {
        harness.clock.advance(step);
        assert_eq!(
            [harness.line("TTL k"), harness.line("PTTL k")],
            [format!(":{ttl}"), format!(":{pttl}")]
        );
    }
}

#[test]
fn effects_carry_absolute_deadlines() {
    let mut harness = Harness::new();
    let deadline = Harness::START + 5000;
    for (command, effect) in [
        ("SET k 1 NX GET EX 5", format!("SET k 1 PXAT {deadline}")),
        ("SETEX k 5 1", format!("SET k 1 PXAT {deadline}")),
        ("INCRBYFLOAT k 0.1", "SET k 1.1 KEEPTTL".into()),
        ("GETEX k PERSIST", "PERSIST k".into()),
        ("EXPIRE k 5 NX", format!("PEXPIREAT k {deadline}")),
        ("PEXPIRE k 0", "DEL k".into()),
    ] {
        harness.line(command);
        assert_eq!(harness.effect_lines(), [effect], "{command}");
    }
}

#[test]
fn an_overflowing_time_leaves_the_key_alone() {
    let mut harness = Harness::new();
    harness.line("SET k v");
    assert_eq!(
        harness.line("EXPIRE k 18446744073709561"),
        "-ERR invalid expire time in 'expire' command"
    );
    assert_eq!(harness.line("TTL k"), ":-1");
}

#[test]
fn a_condition_makes_a_write_a_decision() {
    let is_decision = |line: &str| {
        let args: Vec<_> = line.split(' ').map(str::as_bytes).collect();
        matches!(find(args[0]).unwrap().class_for(&args), Class::Decision)
    };
    for line in [
        "SET k v nx",
        "SET k v EX 1 GET",
        "SET k v IFEQ a",
        "MSETEX 1 k v XX",
        "EXPIRE k 1 GT",
        "DELEX k IFEQ a",
    ] {
        assert!(is_decision(line), "{line}");
    }
    for line in [
        "SET k NX",
        "SET k v PX 1",
        "MSETEX 1 k NX",
        "EXPIRE k 1",
        "DELEX k",
        "GETEX k EX 1",
    ] {
        assert!(!is_decision(line), "{line}");
    }
}

#[test]
fn sizes_past_the_limits_are_refused() {
    let mut harness = Harness::new();
    assert!(
        harness
            .line("SETRANGE k 9223372036854775807 x")
            .contains("maximum allowed size")
    );
    assert_eq!(harness.line("SETRANGE k 12000 x"), ":12001");
    assert!(
        harness
            .line("LCS k k")
            .starts_with("-ERR Insufficient memory")
    );
}
