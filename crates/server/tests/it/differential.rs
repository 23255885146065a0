//! Random commands get Redis's replies through the real binary.

use holdover_testkit::differential::{compare, dump, families, reference};
use holdover_testkit::{Client, Holdover, Server};

use crate::BINARY;

const COMMANDS_PER_FAMILY: u64 = 1_000;

fn check(holdover: &Server, seed: u64, greet: fn(Client) -> Client) {
    let redis = reference();
    let (mut theirs, mut ours) = (greet(redis.client()), greet(holdover.client()));
    for family in families() {
        compare(family, seed, COMMANDS_PER_FAMILY, &mut theirs, &mut ours);
    }
}

#[test]
fn standalone_in_resp2() {
    check(&Holdover::start(BINARY, &[]), 12_000, |client| client);
}

#[test]
fn standalone_in_resp3_and_then_killed() {
    let mut holdover = Holdover::start(BINARY, &[]);
    check(&holdover, 13_000, Client::resp3);
    let before = dump(&mut holdover.client());
    assert!(!before.is_empty());
    holdover.kill();
    holdover.restart();
    assert_eq!(dump(&mut holdover.client()), before);
}
