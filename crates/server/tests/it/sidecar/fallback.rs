//! What is answered, journaled and refused while the upstream is away.

use holdover_testkit::{
    Direction, Flavor, Holdover, Port, Redis, Value, eventually, eventually_eq,
};

use super::{FLAVORS, Node, pause, start};
use crate::BINARY;

#[test]
fn writes_survive_the_death_of_both_sides_with_their_first_deadlines() {
    for flavor in FLAVORS {
        let mut redis = Redis::start(flavor, &["--appendonly", "yes", "--appendfsync", "always"]);
        let mut node = Node::start(&redis, &[]);
        node.accept(&[
            "SET login alice EX 1000",
            "SET gone 1",
            "HSET cart a 1",
            "SET short old",
        ]);
        redis.kill();
        node.holdover.wait_for_mode("fallback");
        assert_eq!(node.run("GET login"), "alice");
        node.accept(&[
            "SET new bob EX 1000",
            "DEL gone",
            "SET short new PX 300",
            "HSET cart b 2",
            "RPUSH jobs one two",
            "SET kept v PX 1500",
            "PERSIST kept",
        ]);
        let deadline = node.run("PEXPIRETIME new");
        node.crash();
        assert_eq!(
            (node.run("GET new").text(), node.run("HLEN cart").integer()),
            ("bob", 2)
        );
        pause(1501);
        assert!(node.run("GET short").is_null() && node.run("GET gone").is_null());
        assert_eq!(node.number("holdover_pending"), 7);
        redis.restart();
        node.holdover.wait_for_recovery();
        let mut direct = redis.client();
        assert_eq!(direct.run("PEXPIRETIME new"), deadline);
        assert_eq!(direct.run("EXISTS gone short"), 0);
        assert_eq!(
            direct.run("MGET login new kept").texts(),
            ["alice", "bob", "v"]
        );
        assert_eq!(
            (
                direct.run("HLEN cart").integer(),
                direct.run("TTL kept").integer()
            ),
            (2, -1)
        );
        assert_eq!(direct.run("LRANGE jobs 0 -1").texts(), ["one", "two"]);
        assert_eq!(node.number("holdover_conflicts"), 0);
        for key in direct.run("KEYS __holdover:*").texts() {
            assert!(direct.call(&["TTL", key]).integer() > 0, "{key}");
        }
        let log = node.holdover.log();
        assert!(
            ["fallback", "recovering", "normal"]
                .iter()
                .all(|mode| log.contains(&format!("mode is now {mode}"))),
            "{log}"
        );
    }
}

#[test]
fn each_class_is_treated_as_its_policy_says() {
    let (redis, mut node) = start(
        Flavor::Redis,
        &[
            "--local", "limit:*", "--strict", "pay:*", "--local", "pay:*",
        ],
    );
    node.accept(&["SET held 1 EX 100", "SET pay:1 x", "INCR limit:a"]);
    redis.client().run("SET unheld 1");
    node.cut();
    for line in [
        "SET lock 1 NX",
        "INCR held",
        "GETDEL held",
        "LPOP q",
        "RENAME held b",
        "WATCH held",
        "SET unheld 2 KEEPTTL",
        "PUBLISH c m",
    ] {
        node.assert_refused(line, "--local");
    }
    ["GET pay:1", "SET pay:1 y", "INCR pay:2"]
        .iter()
        .for_each(|line| node.assert_refused(line, "--strict"));
    ["KEYS *", "SCAN 0", "DBSIZE", "FLUSHDB"]
        .iter()
        .for_each(|line| node.assert_refused(line, "--mirror"));
    assert_eq!(node.number("holdover_refused"), 15);
    assert!(node.holdover.log().contains("refused a command"));
    node.accept(&[
        "PING",
        "HELLO 2",
        "CLIENT SETINFO LIB-NAME x",
        "SELECT 0",
        "SET held 2 KEEPTTL",
    ]);
    assert!(node.run("HELLO 4").is_error("NOPROTO"));
    assert_eq!(
        (
            node.run("INCR limit:a").integer(),
            node.run("DEL unheld").integer()
        ),
        (2, 0)
    );

    assert!(
        node.client
            .run_all(&["MULTI", "SET a 1", "INCR held", "EXEC"])[3]
            .is_error("LOADING holdover:")
    );
    assert!(node.run("GET a").is_null());
    assert_eq!(
        node.client
            .run_all(&["WATCH limit:a", "MULTI", "SET b 1", "INCR limit:a", "EXEC"])[4]
            .items()[1],
        3
    );

    assert!(
        node.client.run_all(&["WATCH limit:a", "MULTI", "EXEC"])[2]
            .items()
            .is_empty()
    );

    let mut eval = |body: &str, key: &str| node.client.call(&["EVAL", body, "1", key]);
    assert_eq!(eval("return redis.call('GET', KEYS[1])", "held"), "2");
    assert!(eval("redis.pcall('INCR', KEYS[1]) return 1", "held").is_error("LOADING holdover:"));
    assert_eq!(eval("return redis.call('INCR', KEYS[1])", "limit:a"), 4);
    node.heal();
    let mut direct = redis.client();
    assert_eq!(direct.run("MGET held limit:a b").texts(), ["2", "4", "1"]);
    assert!(direct.run("GET unheld").is_null() && direct.run("TTL held").integer() > 0);
}

#[test]
fn scripts_are_kept_through_an_outage_and_a_restart() {
    let (mut redis, mut node) = start(Flavor::Redis, &["--local", "*"]);
    let sha = node
        .client
        .call(&["SCRIPT", "LOAD", "return redis.call('INCR', KEYS[1])"])
        .text()
        .to_owned();
    let call = format!("EVALSHA {sha} 1 n");
    assert_eq!(node.run(&call), 1);
    redis.kill();
    node.holdover.wait_for_mode("fallback");
    assert_eq!(node.run(&call), 2);
    redis.restart();
    node.holdover.wait_for_recovery();
    assert_eq!(
        node.client.run_all(&["MULTI", &call, "EXEC"])[2].items()[0],
        3
    );
}

#[test]
fn a_frozen_upstream_is_waited_for_once_and_its_late_writes_are_fenced() {
    for flavor in FLAVORS {
        let mut redis = Redis::start(flavor, &[]);
        let holdover = Holdover::sidecar(BINARY, &redis.url(), &["--upstream-timeout", "1500"]);
        let mut client = holdover.client();
        client.run_all(&["SET held v", "SET n 1"]);
        redis.freeze();
        let large = format!("SET k {}", "x".repeat(1 << 20));
        let replies = client.run_all(&[&large, "INCR n", "GET held"]);
        assert!(
            replies[0] == "OK" && replies[2] == "v",
            "{:?}",
            &replies[1..]
        );
        assert!(replies[1].as_error().is_some_and(
            |error| error.starts_with("LOADING holdover:") && error.contains("unknown")
        ));
        assert_eq!(
            (
                holdover.info("holdover_mode").as_str(),
                client.run("SET k newer").text()
            ),
            ("fallback", "OK")
        );
        redis.thaw();
        holdover.wait_for_recovery();
        pause(100);
        assert_eq!(redis.client().run("GET k"), "newer");
        assert!(["1", "2"].contains(&client.run("GET n").text()));
    }
}

#[test]
fn a_write_that_runs_late_does_not_restart_its_countdown() {
    let mut redis = Redis::start(Flavor::Redis, &[]);
    let holdover = Holdover::sidecar(BINARY, &redis.url(), &["--upstream-timeout", "1500"]);
    let mut client = holdover.client();
    client.run_all(&["SET k old", "SET login v", "HSET h f old"]);
    redis.freeze();
    let replies = client.run_all(&[
        "SET k v PX 1200",
        "PEXPIRE login 1200",
        "MULTI",
        "DEL h",
        "HSET h f v",
        "PEXPIRE h 1200",
        "EXEC",
    ]);
    assert!(replies[0] == "OK" && replies[6].items().len() == 3);
    pause(1300);
    redis.thaw();
    holdover.wait_for_recovery();
    assert_eq!(redis.client().run("EXISTS k login h"), 0);
}

#[test]
fn a_write_held_up_in_the_network_does_not_land_on_a_newer_one() {
    let redis = Redis::start(Flavor::Redis, &[]);
    let mut node = Node::start(&redis, &[]);
    node.proxy.hold(Direction::ToServer);
    node.client.send(&["SET", "k", "old"]);
    pause(100);
    let other_way = holdover_testkit::Proxy::start(redis.port());
    node.holdover
        .replace_argument("--upstream", &other_way.url());
    node.crash();
    assert_eq!(node.run("SET k new"), "OK");
    node.proxy.heal();
    pause(200);
    assert_eq!(redis.client().run("GET k"), "new");
}

#[test]
fn a_short_stall_causes_no_error_and_no_miss() {
    let (mut redis, mut node) = start(Flavor::Redis, &[]);
    redis.client().run("SET unheld v");
    redis.freeze();
    node.client.send_raw(b"GET unheld\r\nINCR n\r\n");
    pause(300);
    redis.thaw();
    assert_eq!(
        (
            node.client.receive().text(),
            node.client.receive().integer()
        ),
        ("v", 1)
    );
}

#[test]
fn an_increment_whose_reply_is_lost_counts_once() {
    let (redis, mut node) = start(Flavor::Redis, &["--local", "*"]);
    node.run("SET n 1");
    node.proxy.discard(Direction::ToClient);
    node.client.send(&["INCR", "n"]);
    eventually_eq(|| redis.client().run("GET n"), "2");
    node.cut();
    assert!(node.client.receive().is_error("LOADING holdover:"));
    node.heal();
    assert_eq!(node.run("GET n"), "2");
}

#[test]
fn an_upstream_that_says_it_cannot_serve_is_an_outage() {
    let (redis, mut node) = start(Flavor::Redis, &[]);
    let (mut direct, nowhere) = (redis.client(), Port::reserve());
    let demote = format!("REPLICAOF 127.0.0.1 {}", nowhere.number());
    for (index, (harm, mend)) in [
        (&*demote, "REPLICAOF NO ONE"),
        (
            "CONFIG SET min-replicas-to-write 1",
            "CONFIG SET min-replicas-to-write 0",
        ),
    ]
    .into_iter()
    .enumerate()
    {
        direct.run(harm);
        let pushes = node
            .client
            .run_all(&[format!("RPUSH list {index}"), format!("RPUSH list {index}")]);
        assert!(pushes[0] == 1 && pushes[1] == 2, "{pushes:?}");
        node.holdover.wait_for_mode("fallback");
        direct.run(mend);
        node.holdover.wait_for_recovery();
    }
    assert_eq!(direct.run("LRANGE list 0 -1").texts(), ["0", "0", "1", "1"]);
}

#[test]
fn replay_waits_for_an_upstream_that_is_loading_or_full() {
    let (mut redis, mut node) = start(Flavor::Redis, &[]);
    redis.client().run_all(&[
        "DEBUG POPULATE 400 k 2000",
        "CONFIG SET rdbcompression no",
        "SAVE",
    ]);
    redis.launch(&[
        "--key-load-delay",
        "2000",
        "--loading-process-events-interval-bytes",
        "1024",
        "--maxmemory",
        "1",
    ]);
    node.holdover.wait_for_mode("fallback");
    let mut count = 0;
    while node.holdover.info("holdover_mode") == "fallback" || count == 0 {
        count += 1;
        assert_eq!(node.run(&format!("RPUSH log {count}")), count);
        if redis.is_ready() {
            break;
        }
    }
    eventually("the cause in the log", || {
        node.holdover.log().contains("OOM")
    });
    assert_eq!(node.run("LLEN log"), count);
    redis.client().run("CONFIG SET maxmemory 0");
    node.holdover.wait_for_recovery();
    assert_eq!(redis.client().run("LLEN log"), count);
}

#[test]
fn a_full_journal_refuses_writes_and_values_past_maxmemory_come_from_disk() {
    let (redis, mut node) = start(
        Flavor::Redis,
        &["--max-journal", "8mb", "--maxmemory", "2mb"],
    );
    node.cut();
    node.accept(&["HSET h a 1", "HSET h b 2", "HDEL h a", "SET brief v PX 50"]);
    let value = |index: usize| format!("{index:05}").repeat(4000);
    let replies: Vec<_> = (0..600)
        .map(|index| {
            node.client
                .call(&["SET", &format!("k{index}"), &value(index)])
        })
        .collect();
    let accepted = replies.iter().take_while(|reply| **reply == "OK").count();
    assert!((350..420).contains(&accepted), "{accepted}");
    assert!(replies[accepted..].iter().all(|reply| {
        reply
            .as_error()
            .is_some_and(|error| error.contains("--max-journal"))
    }));
    assert!(node.number("used_memory") < 3 << 20);
    pause(51);
    assert_eq!(
        (node.run("GET k0").text(), node.run("HGETALL h").texts()),
        (&*value(0), vec!["b", "2"])
    );
    assert!(node.run("GET brief").is_null() && node.number("holdover_disk_hits") > 0);
    node.heal();
    let mut direct = redis.client();
    assert!((0..accepted).all(|index| direct.run(&format!("GET k{index}")) == &*value(index)));
    node.cut();
    assert_eq!(node.client.call(&["SET", "again", &value(0)]), "OK");
}

#[test]
fn a_copy_past_max_stale_is_not_served() {
    let (_redis, mut node) = start(Flavor::Redis, &["--max-stale", "1"]);
    node.accept(&["SET copy v"]);
    node.cut();
    node.accept(&["SET own v"]);
    pause(1100);
    assert!(node.run("GET copy").is_null());
    assert_eq!(node.run("GET own"), "v");
}

#[test]
fn blocked_clients_wait_for_the_upstream_or_for_a_local_push() {
    let (_redis, mut node) = start(Flavor::Redis, &["--local", "near"]);
    let (mut far, mut near) = (node.holdover.client(), node.holdover.client());
    far.send(&["BLPOP", "far", "0"]);
    eventually_eq(|| node.holdover.info("blocked_clients"), "1");
    node.cut();
    near.send(&["BLPOP", "near", "0"]);
    eventually_eq(|| node.holdover.info("blocked_clients"), "2");
    node.accept(&["RPUSH far job", "RPUSH near first second"]);
    assert_eq!(near.receive().texts(), ["near", "first"]);
    assert_eq!(node.run("BRPOP far 0.05"), Value::NullArray);
    node.heal();
    assert_eq!(far.receive().texts(), ["far", "job"]);
    assert_eq!(node.run("LRANGE near 0 -1").texts(), ["second"]);
}

#[test]
fn it_starts_without_its_upstream_and_keeps_a_journal_for_that_one_only() {
    let (mut redis, other) = (
        Redis::prepare(Flavor::Redis, &[]),
        Redis::start(Flavor::Redis, &[]),
    );
    let mut holdover = Holdover::start(BINARY, &["--upstream", &redis.url()]);
    assert_eq!(holdover.client().run("SET k v"), "OK");
    assert!(holdover.terminate().success());
    assert!(
        holdover.log().contains("ERROR") && holdover.log().contains("1 writes still await replay"),
        "{}",
        holdover.log()
    );
    holdover.replace_argument("--upstream", &other.url());
    holdover.launch(&[]);
    assert!(!holdover.wait_for_exit().success());
    assert!(
        holdover.log().contains(&format!("to {}", redis.url()))
            && holdover.log().contains("--adopt-journal")
    );
    holdover.restart_with(&["--adopt-journal", "yes"]);
    holdover.wait_for_recovery();
    assert_eq!(other.client().run("GET k"), "v");
    redis.restart();
    assert_eq!(redis.client().run("DBSIZE"), 0);
}

#[test]
fn a_rejected_password_drops_the_copies_and_is_no_outage() {
    let redis = Redis::start(Flavor::Redis, &["--requirepass", "hunter2"]);
    let mut holdover = Holdover::start(
        BINARY,
        &[
            "--upstream",
            &format!("redis://:hunter2@{}", redis.address()),
        ],
    );
    let (mut client, mut direct) = (holdover.client(), redis.client());
    assert!(
        client.run("GET k").is_error("NOAUTH")
            && client.run("AUTH other hunter2").is_error("WRONGPASS")
    );
    assert_eq!(client.run_all(&["AUTH hunter2", "SET k v"])[1], "OK");
    direct.run_all(&["CONFIG SET requirepass changed", "CLIENT KILL TYPE normal"]);
    eventually("the refusal", || {
        client
            .run("GET k")
            .as_error()
            .is_some_and(|error| error.contains("WRONGPASS"))
    });
    assert!(client.run("SET k w").is_error("LOADING holdover:"));
    assert_eq!(
        (
            client.info("holdover_mode").as_str(),
            client.info("holdover_pending").as_str()
        ),
        ("normal", "0")
    );
    direct.run("CONFIG SET requirepass hunter2");
    eventually_eq(|| client.run("GET k"), "v");
    assert!(!client.run("INFO everything").text().contains("hunter2"));
    holdover.terminate();
    let files = std::fs::read_dir(holdover.folder())
        .unwrap()
        .filter_map(|file| std::fs::read(file.unwrap().path()).ok());
    assert!(
        files
            .chain([holdover.log().into_bytes()])
            .all(|bytes| !String::from_utf8_lossy(&bytes).contains("hunter2"))
    );
}
