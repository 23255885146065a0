//! Random commands get Redis's replies through the real binary.

use holdover_testkit::differential::{Target, compare, dump, families, reference};
use holdover_testkit::generate::Args;
use holdover_testkit::{Client, Holdover, Value};

use crate::BINARY;

const COMMANDS_PER_FAMILY: u64 = 1_000;

fn check(mut ours: impl Target, seed: u64, greet: fn(Client) -> Client) {
    let redis = reference();
    let mut theirs = greet(redis.client());
    for family in families() {
        compare(family, seed, COMMANDS_PER_FAMILY, &mut theirs, &mut ours);
    }
}

#[test]
fn standalone_in_resp2() {
    let holdover = Holdover::start(BINARY, &[]);
    check(holdover.client(), 12_000, |client| client);
}

#[test]
fn standalone_in_resp3_and_then_killed() {
    let mut holdover = Holdover::start(BINARY, &[]);
    check(holdover.client().resp3(), 13_000, Client::resp3);
    let before = dump(&mut holdover.client());
    assert!(!before.is_empty());
    holdover.kill();
    holdover.restart();
    assert_eq!(dump(&mut holdover.client()), before);
}

struct Fronted {
    client: Client,
    upstream: Client,
}

impl Target for Fronted {
    fn answer(&mut self, commands: &[Args]) -> Vec<Value> {
        self.client.answer(commands)
    }

    fn reclaim(&mut self, look: &Args) {
        self.upstream.call(look);
    }
}

/// Also checks that the upstream ends up with the data that the sidecar shows.
fn check_sidecar(flags: &[&str], seed: u64, greet: fn(Client) -> Client) {
    let upstream = reference();
    let holdover = Holdover::sidecar(
        BINARY,
        &upstream.url(),
        &[flags, &["--upstream-timeout", "30000"]].concat(),
    );
    check(
        Fronted {
            client: greet(holdover.client()),
            upstream: upstream.client(),
        },
        seed,
        greet,
    );
    assert_eq!(holdover.info("holdover_mode"), "normal");
    assert_eq!(dump(&mut holdover.client()), dump(&mut upstream.client()));
}

#[test]
fn sidecar_in_resp2() {
    check_sidecar(&[], 22_000, |client| client);
}

#[test]
fn sidecar_in_resp3() {
    check_sidecar(&[], 23_000, Client::resp3);
}

#[test]
fn sidecar_with_relaxed_keys() {
    check_sidecar(&["--relaxed", "*"], 24_000, |client| client);
}
