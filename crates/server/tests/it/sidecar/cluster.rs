//! A cluster upstream, which clients see as one server.

use std::collections::BTreeSet;

use holdover_testkit::{Cluster, Flavor, Holdover, Value, eventually, eventually_eq};

use crate::BINARY;

fn start(flavor: Flavor, args: &[&str]) -> (Cluster, Holdover) {
    let cluster = Cluster::start(flavor, 3, &["--appendonly", "yes", "--appendfsync", "no"]);
    let holdover = Holdover::sidecar(
        BINARY,
        &cluster.url(),
        &[args, &["--upstream-timeout", "20000"]].concat(),
    );
    (cluster, holdover)
}

#[test]
fn commands_span_slots_unless_they_must_be_atomic() {
    let (cluster, holdover) = start(Flavor::Valkey, &[]);
    let mut client = holdover.client();
    let [a, b, c] = [0, 1, 2].map(|shard| cluster.key_on(shard, "k"));
    assert_eq!(client.run(&format!("MSET {a} 1 {b} 2 {c} 3")), "OK");
    assert_eq!(
        client.run(&format!("MGET {c} {a} {b}")).texts(),
        ["3", "1", "2"]
    );
    assert_eq!(client.run(&format!("EXISTS {a} {b} {c} none")), 3);
    assert!(client.run(&format!("RENAME {a} {b}")).is_error("CROSSSLOT"));
    assert!(
        client.run_all(&["MULTI", &format!("INCR {a}"), &format!("INCR {b}"), "EXEC"])[3]
            .is_error("CROSSSLOT")
    );
    assert_eq!(
        client.run_all(&[&format!("WATCH {b}"), "MULTI", &format!("INCR {b}"), "EXEC"])[3].items()
            [0],
        3
    );
    assert_eq!(client.run(&format!("DEL {a} {b} {c}")), 3);

    let replies = client.run_all(
        &(0..300)
            .map(|n| format!("INCRBY n{n} {n}"))
            .collect::<Vec<_>>(),
    );
    assert!((0..300).zip(&replies).all(|(n, reply)| *reply == n));
    let (mut seen, mut cursor) = (BTreeSet::new(), "0".to_owned());
    while seen.is_empty() || cursor != "0" {
        let page = client.run(&format!("SCAN {cursor} MATCH n* COUNT 40"));
        seen.extend(page.items()[1].texts().into_iter().map(str::to_owned));
        cursor = page.items()[0].text().to_owned();
    }
    assert_eq!(
        (
            seen.len(),
            client.run("KEYS n*").items().len(),
            client.run("DBSIZE").integer()
        ),
        (300, 300, 300)
    );
    let sha = client
        .call(&["SCRIPT", "LOAD", "return redis.call('INCR', KEYS[1])"])
        .text()
        .to_owned();
    assert!(
        [&a, &b, &c]
            .iter()
            .all(|key| client.run(&format!("EVALSHA {sha} 1 {key}")) == 1)
    );
    assert!(client.run_all(&["MULTI", "FLUSHALL", "EXEC"])[2].is_error("CROSSSLOT"));
    assert_eq!(client.run_all(&["FLUSHALL", "GET n1"])[1], Value::Null);

    assert_eq!(client.run("SAVE"), "OK");
    assert!(
        cluster
            .nodes
            .iter()
            .all(|node| node.folder().join("dump.rdb").exists())
    );
    for node in &cluster.nodes {
        node.client().run("CONFIG SET appendfsync always");
    }
    assert_eq!(client.run("WAIT 0 0"), 0);
    assert_eq!(client.run("WAITAOF 1 0 0").items(), [1, 0]);
    for node in &cluster.nodes {
        node.client().run("CONFIG SET appendfsync no");
        assert_eq!(client.run("WAITAOF 1 0 30").items(), [0, 0]);
        node.client().run("CONFIG SET appendfsync always");
    }
}

#[test]
fn a_resharding_under_load_loses_nothing_and_leaves_no_stale_copy() {
    let (mut cluster, holdover) = start(Flavor::Redis, &["--relaxed", "*"]);
    let (mut client, mut counter) = (holdover.client(), holdover.client());
    let slot = cluster.slot_of("{t}");
    client.run_all(&["SET {t}held old", "GET {t}missing"]);
    let (stop, stopped) = std::sync::mpsc::channel::<()>();
    let load = std::thread::spawn(move || {
        let mut count = 0;
        while stopped.try_recv() == Err(std::sync::mpsc::TryRecvError::Empty) {
            for reply in counter.run_all(&["INCR {t}n"; 8]) {
                count += 1;
                assert_eq!(reply, count);
            }
        }
        count
    });
    for round in 0..3 {
        let target = (cluster.shard_of("{t}") + 1) % 3;
        cluster.begin_move(slot, target);
        assert_eq!(client.run(&format!("SET {{t}}during {round}")), "OK");
        assert_eq!(client.run("GET {t}during"), &*round.to_string());
        cluster.finish_move(slot, target);
        cluster.run(&format!("MSET {{t}}held {round} {{t}}missing {round}"));
        assert_eq!(client.run("GET {t}missing"), &*round.to_string());
        eventually_eq(|| client.run("GET {t}held"), &*round.to_string());
    }
    drop(stop);
    let count = load.join().unwrap();
    assert_eq!(cluster.run("GET {t}n"), &*count.to_string());
}

#[test]
fn an_atomic_migration_leaves_no_stale_copy_while_the_old_owner_keeps_its_keys() {
    let cluster = Cluster::start(Flavor::Redis, 3, &["--enable-debug-command", "yes"]);
    let holdover = Holdover::sidecar(BINARY, &cluster.url(), &["--upstream-timeout", "20000"]);
    let (mut client, mut source) = (holdover.client(), cluster.nodes[0].client());
    let mut target = cluster.nodes[2].client();
    assert_eq!(source.run("DEBUG ASM-TRIM-METHOD active 500000"), "OK");
    // The second time the target has the highest epoch already, and so keeps it.
    for prefix in ["first", "second"] {
        let key = cluster.key_on(0, prefix);
        let (slot, get) = (cluster.slot_of(&key), format!("GET {key}"));
        client.run(&format!("SET {key} old"));
        assert_eq!(client.run(&get), "old");
        target.run(&format!("CLUSTER MIGRATION IMPORT {slot} {slot}"));
        eventually("the slot to move", || {
            assert_eq!(client.run(&get), "old");
            source.run(&get).is_error("MOVED")
        });
        assert_eq!(target.run(&format!("SET {key} new")), "OK");
        assert_eq!(client.run(&get), "new");
    }
}

#[test]
fn a_manual_failover_leaves_no_stale_copy() {
    for flavor in super::FLAVORS {
        let mut cluster = Cluster::start(flavor, 1, &[]);
        let replica = cluster.add_replica(flavor, 0);
        let holdover = Holdover::sidecar(BINARY, &cluster.url(), &["--upstream-timeout", "20000"]);
        let (mut client, mut former) = (holdover.client(), cluster.nodes[0].client());
        client.run_all(&["SET held old", "GET missing"]);
        eventually("both to be read from memory", || {
            client.run_all(&["GET held", "GET missing"]);
            holdover.info("holdover_memory_hits") != "0"
        });
        // So it cannot follow its successor, and sends no invalidation: only the barrier can tell.
        former.run("CONFIG SET masterauth wrong");
        assert_eq!(replica.client().run("CLUSTER FAILOVER"), "OK");
        eventually("the failover", || former.run("GET held").is_error("MOVED"));
        eventually_eq(|| replica.client().run("SET held new"), "OK");
        assert_eq!(replica.client().run("SET missing new"), "OK");
        assert_eq!(
            client.run_all(&["GET held", "GET missing"]),
            ["new"; 2],
            "{flavor:?}"
        );
        assert_eq!(client.run("INCR n"), 1);
        assert!(!holdover.log().contains("fallback"), "{}", holdover.log());
    }
}

#[test]
fn a_slot_that_is_half_moved_is_served() {
    let (mut cluster, holdover) = start(Flavor::Redis, &[]);
    let [mut client, mut waiter, mut leaver] = [(); 3].map(|()| holdover.client());
    let (slot, target) = (cluster.slot_of("{t}"), (cluster.shard_of("{t}") + 1) % 3);
    client.run("SET {t}a 1");
    cluster.announce_move(slot, target);
    client.run("RPUSH {t}jobs first");
    assert_eq!(client.run("BLPOP {t}jobs 0").texts()[1], "first");
    leaver.send(&["BLPOP", "{t}jobs", "0"]);
    eventually_eq(|| cluster.nodes[target].info("blocked_clients"), "1");
    drop(leaver);
    eventually_eq(|| cluster.nodes[target].info("blocked_clients"), "0");

    // This gets TRYAGAIN until the move ends, which must not hold up another client's ASK.
    waiter.send(&["MGET", "{t}a", "{t}missing"]);
    for count in 1..=10 {
        assert_eq!(client.run("INCR {t}n"), count);
    }
    cluster.move_slot(slot, target);
    assert_eq!(waiter.receive().items()[0], "1");

    // No node has a host name, so each is now called `?`.
    for node in &cluster.nodes {
        node.client()
            .run("CONFIG SET cluster-preferred-endpoint-type hostname");
    }
    cluster.move_slot(slot, (target + 1) % 3);
    assert_eq!(client.run("INCR {t}n"), 11);
    assert!(!holdover.log().contains("fallback"), "{}", holdover.log());
}

#[test]
fn a_dead_shard_leaves_the_others_in_normal_mode() {
    let (mut cluster, mut holdover) = start(Flavor::Redis, &["--mirror", "m*"]);
    let [first, second, alive] = [0, 1, 2].map(|shard| cluster.key_on(shard, "k"));
    let mirrored = cluster.key_on(0, "m");
    cluster.run(&format!("SET {mirrored} v"));
    eventually_eq(|| holdover.info("holdover_mirror_ready"), "1");
    eventually_eq(
        || {
            holdover
                .client()
                .run("INFO keyspace")
                .text()
                .contains("keys=1")
        },
        true,
    );
    holdover
        .client()
        .run(&format!("MSET {first} old {second} old"));
    cluster.nodes[..2].iter_mut().for_each(|node| node.kill());
    let mut client = holdover.client();
    // A write that is in flight at the loss drops its key's copy, so these are other keys.
    let probes = [0, 1].map(|shard| cluster.key_on(shard, "probe"));
    eventually("both shards to be missed", || {
        probes
            .iter()
            .all(|key| client.run(&format!("SETNX {key} v")).is_error("LOADING"))
    });
    assert_eq!(
        client.run(&format!("MGET {first} {mirrored}")).texts(),
        ["old", "v"]
    );
    assert_eq!(client.run(&format!("INCR {alive}")), 1);
    assert!(client.run("DBSIZE").is_error("LOADING holdover:"));
    let lists: Vec<_> = (0..60)
        .map(|n| format!("RPUSH list{} {n}", n % 20))
        .collect();
    client.run_all(&lists);
    client.run(&format!("MSET {first} new {second} new"));

    cluster.nodes[1].restart();
    eventually_eq(|| cluster.run(&format!("GET {second}")), "new");
    eventually("a decision on the recovered shard", || {
        client.run(&format!("SETNX {second} v")) == 0
    });
    assert_eq!(holdover.info("holdover_mode"), "fallback");
    holdover.restart();
    cluster.nodes[0].restart();
    holdover.wait_for_recovery();
    assert_eq!(cluster.run(&format!("GET {first}")), "new");
    for n in 0..20 {
        assert_eq!(
            cluster.run(&format!("LRANGE list{n} 0 -1")).texts(),
            [n, n + 20, n + 40].map(|n| n.to_string())
        );
    }
}
