//! Normal mode: a read is as fresh as the upstream's.

use std::time::Duration;

use holdover_testkit::{Client, Direction, Flavor, Redis, eventually, eventually_eq};

use super::{FLAVORS, Node, pause, start};

#[test]
fn a_pipeline_sees_its_own_writes() {
    for args in [&[][..], &["--relaxed", "*"]] {
        let (_redis, mut node) = start(Flavor::Redis, args);
        for _ in 0..3 {
            let replies = node
                .client
                .run_all(&["GET k", "SET k a", "GET k", "PING", "DEL k", "GET", "GET k"]);
            assert!(
                replies[0].is_null()
                    && replies[6].is_null()
                    && replies[5].is_error("ERR wrong number"),
                "{replies:?}"
            );
            assert!(
                replies[1] == "OK" && replies[2] == "a" && replies[3] == "PONG" && replies[4] == 1,
                "{replies:?}"
            );
        }
    }
}

#[test]
fn a_read_sees_every_write_that_was_complete_before_it() {
    for flavor in FLAVORS {
        let (redis, mut node) = start(flavor, &[]);
        let mut direct = redis.client();
        node.proxy
            .delay(Direction::ToClient, Duration::from_millis(1));
        for count in 1..100 {
            direct.run_all(&["INCR n", "HINCRBY h f 1"]);
            for _ in 0..2 {
                assert_eq!(node.run("GET n"), &*count.to_string());
                assert_eq!(node.run("HGET h f"), &*count.to_string());
            }
        }
        assert!(node.number("holdover_memory_hits") >= 150);
    }
}

#[test]
fn an_invalidation_that_races_the_fill_is_not_lost() {
    let (redis, mut node) = start(Flavor::Redis, &["--relaxed", "*"]);
    node.proxy
        .delay(Direction::ToClient, Duration::from_millis(2));
    let mut direct = redis.client();
    let counter = std::thread::spawn(move || (0..3000).for_each(|_| drop(direct.run("INCR k"))));
    while !counter.is_finished() {
        node.run("GET k");
    }
    eventually_eq(|| node.run("GET k"), "3000");
}

#[test]
fn changes_are_heard_again_after_a_cut() {
    let (redis, mut node) = start(Flavor::Redis, &["--relaxed", "*"]);
    node.accept(&["SET k old", "SET unread old"]);
    node.cut();
    redis.client().run("MSET k new unread new");
    node.heal();
    assert_eq!(node.run("GET k"), "new");
    redis.client().run("SET k newer");
    eventually_eq(|| node.run("GET k"), "newer");
    eventually("the background check", || {
        node.cut();
        let is_checked = node.run("GET unread") == "new";
        node.heal();
        pause(60);
        is_checked
    });
}

#[test]
fn a_set_that_leaves_nothing_hides_no_later_change() {
    for flavor in FLAVORS {
        let (redis, mut node) = start(flavor, &[]);
        for value in ["v".to_owned(), "v".repeat(5000)] {
            node.accept(&["DEL k", "GET k", &format!("SET k {value} PXAT 1")]);
            redis.client().run("SET k theirs");
            assert_eq!(node.run("GET k"), "theirs", "{flavor:?}");
        }
    }
}

#[test]
fn flushes_swaps_and_undeclared_writes_reach_relaxed_copies_at_once() {
    let (_redis, mut node) = start(Flavor::Redis, &["--relaxed", "*"]);
    for change in [
        &["FLUSHALL"][..],
        &["SWAPDB", "0", "1"],
        &["EVAL", "redis.call('DEL','k')", "0"],
        &["MOVE", "k", "2"],
    ] {
        node.accept(&["SET k v", "GET k"]);
        node.client.call(change);
        assert!(node.run("GET k").is_null(), "{change:?}");
    }
}

#[test]
fn one_holdover_can_be_anothers_upstream() {
    let (redis, middle) = start(Flavor::Redis, &[]);
    let outer = holdover_testkit::Holdover::sidecar(
        crate::BINARY,
        &middle.holdover.url(),
        &["--upstream-timeout", "20000"],
    );
    let (mut client, mut direct) = (outer.client(), redis.client());
    for count in 1..50 {
        client.run("HSET h own 1");
        direct.run_all(&["INCR n", "HINCRBY h f 1"]);
        for _ in 0..2 {
            assert_eq!(client.run("GET n"), &*count.to_string());
            assert_eq!(client.run("HGET h f"), &*count.to_string());
        }
    }
    assert_ne!(outer.info("holdover_memory_hits"), "0");
    Node::cut(&middle);
    assert_eq!(client.run("SET n outage"), "OK");
    middle.heal();
    assert_eq!(direct.run("GET n"), "outage");
}

#[test]
fn a_watched_transaction_shows_in_relaxed_copies_at_once() {
    let (_redis, mut node) = start(Flavor::Redis, &["--relaxed", "*"]);
    for count in 0..30 {
        let script = format!("redis.call('SET','undeclared',{count})");
        node.accept(&[
            "GET k",
            "WATCH k",
            "MULTI",
            &format!("SET k {count}"),
            "EXEC",
        ]);
        assert_eq!(node.run("GET k"), &*count.to_string());
        node.accept(&["WATCH k", "MULTI"]);
        node.client.call(&["EVAL", &script, "0"]);
        node.run("EXEC");
        assert_eq!(node.run("GET undeclared"), &*count.to_string());
    }
}

/// Has a client read `k`, and runs `write` on a private connection while that read's reply, `old`, is
/// kept back on the shared one. Returns the reader.
fn overtake_a_fill(redis: &Redis, node: &mut Node, write: &str) -> Client {
    let mut reader = node.holdover.client();
    redis.client().run_all(&["SET k old", "CONFIG RESETSTAT"]);
    node.proxy.spare_new_connections();
    node.accept(&["WATCH other", "MULTI", write]);
    node.proxy.hold(Direction::ToClient);
    reader.send(&["GET", "k"]);
    eventually("the read to run upstream", || {
        redis
            .client()
            .run("INFO commandstats")
            .text()
            .contains("cmdstat_get:")
    });
    assert_eq!(node.run("EXEC").items(), ["OK"]);
    reader
}

#[test]
fn a_fill_that_a_private_write_overtook_is_not_kept() {
    let (redis, mut node) = start(Flavor::Redis, &["--relaxed", "*"]);
    let mut reader = overtake_a_fill(&redis, &mut node, "SET k new");
    // The invalidation comes this long after the fill.
    node.proxy
        .delay(Direction::ToClient, Duration::from_millis(200));
    assert_eq!(reader.receive(), "old");
    assert_eq!(node.run("GET k"), "new");
}

#[test]
fn a_fill_that_a_private_swap_overtook_is_not_kept() {
    let (redis, mut node) = start(Flavor::Redis, &[]);
    let mut reader = overtake_a_fill(&redis, &mut node, "SWAPDB 0 1");
    node.proxy.heal();
    assert_eq!(reader.receive(), "old");
    assert!(node.run("GET k").is_null());
}
