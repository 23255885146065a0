//! Many waiters, keys or reconnections, which take other paths than a few do.

use holdover_testkit::{Flavor, eventually_eq};

use super::start;

#[test]
fn in_an_outage_blocked_clients_are_served_in_the_order_in_which_they_came() {
    let (_redis, mut node) = start(Flavor::Redis, &["--local", "*"]);
    node.cut();
    let mut clients: Vec<_> = (0..5).map(|_| node.holdover.client()).collect();
    for (at, client) in clients.iter_mut().rev().enumerate() {
        match at {
            0 => client.send(&["BLMOVE", "other", "jobs", "LEFT", "LEFT", "0"]),
            _ => client.send(&["BLPOP", "jobs", "0"]),
        }
        let blocked = (at + 1).to_string();
        eventually_eq(|| node.holdover.info("blocked_clients"), blocked.as_str());
    }
    drop(clients.remove(2));
    eventually_eq(|| node.holdover.info("blocked_clients"), "4");
    node.accept(&["RPUSH jobs first second"]);
    assert_eq!(clients[2].receive().texts(), ["jobs", "first"]);
    assert_eq!(clients[1].receive().texts(), ["jobs", "second"]);
    node.accept(&["RPUSH other third"]);
    assert_eq!(clients[3].receive(), "third");
    assert_eq!(clients[0].receive().texts(), ["jobs", "third"]);
}

#[test]
fn each_key_of_a_large_transaction_comes_back_from_disk() {
    let (_redis, mut node) = start(Flavor::Redis, &["--maxmemory", "1mb"]);
    node.cut();
    let value = |index: usize| format!("{index:04}").repeat(500);
    let mut lines = vec!["RPUSH list a".to_owned(), "MULTI".to_owned()];
    lines.extend(["RPUSH list b", "RPUSH list c"].map(String::from));
    lines.extend((0..2_000).map(|index| format!("SET k{index} {}", value(index))));
    lines.extend(["SELECT 1", "SET k0 other", "SELECT 0", "EXEC"].map(String::from));
    node.client.run_all(&lines);
    for index in 0..2_000 {
        assert_eq!(node.run(&format!("GET k{index}")).text(), value(index));
    }
    assert!(node.number("holdover_disk_hits") > 1_000);
    node.crash();
    assert_eq!(node.run("GET k0").text(), value(0));
    assert_eq!(node.run("LRANGE list 0 -1").texts(), ["a", "b", "c"]);
    node.accept(&["SELECT 1"]);
    assert_eq!(node.run("GET k0"), "other");
}

#[test]
fn a_refill_that_takes_several_ticks_leaves_no_key_out() {
    let (mut redis, mut node) = start(Flavor::Redis, &["--refill", "*"]);
    let value = "v".repeat(100_000);
    for index in 0..100 {
        node.client.call(&["SET", &format!("long{index}"), &value]);
    }
    let lines: Vec<_> = (0..2_000).map(|index| format!("SET k{index} v")).collect();
    node.client.run_all(&lines);
    node.accept(&["GET k1999"]);
    node.cut();
    redis.restart();
    node.heal();
    let count = |pattern| redis.client().call(&["KEYS", pattern]).texts().len();
    assert_eq!((count("long*"), count("k*")), (100, 2_000));
}

#[test]
fn it_holds_keys_after_more_reconnections_than_there_are_marks() {
    let (redis, mut node) = start(Flavor::Redis, &[]);
    let mut direct = redis.client();
    for round in 0..140 {
        node.accept(&[&format!("SET k{round} old")]);
        let set = format!("SET k{round} new");
        direct.run_all(&["MULTI", "CLIENT KILL TYPE normal", &set, "EXEC"]);
        eventually_eq(|| node.run(&format!("GET k{round}")), "new");
    }
    for round in 0..140 {
        assert_eq!(node.run(&format!("GET k{round}")), "new");
    }
    node.cut();
    assert_eq!(node.run("GET k0"), "new");
}
