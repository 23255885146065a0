//! How replay gets its writes across, whatever their size and whatever fails.

use holdover_testkit::{Client, Cluster, Direction, Flavor, Holdover, eventually, eventually_eq};

use super::{FLAVORS, pause, start};
use crate::BINARY;

#[test]
fn a_batch_whose_reply_is_lost_is_applied_once() {
    let (mut redis, mut node) = start(Flavor::Redis, &[]);
    for is_marker_lost in [false, true] {
        node.accept(&["FLUSHALL"]);
        let earlier = node.number("holdover_replayed") as i64;
        node.cut();
        node.client.run_all(
            &(0..2000)
                .map(|n| format!("RPUSH log {n}"))
                .collect::<Vec<_>>(),
        );
        node.proxy.heal();
        node.proxy
            .delay(Direction::ToClient, std::time::Duration::from_millis(150));
        eventually("a batch to be applied", || {
            redis.client().run("LLEN log").integer() > 0
        });
        node.proxy.discard(Direction::ToClient);
        eventually("a reply to be lost", || {
            let replayed = node.number("holdover_replayed") as i64;
            pause(200);
            node.number("holdover_replayed") as i64 == replayed
                && redis.client().run("LLEN log").integer() > replayed - earlier
        });
        node.holdover.kill();
        let applied = redis.client().run("LLEN log").integer();
        if is_marker_lost {
            redis.restart();
        }
        node.proxy.heal();
        node.crash();
        node.holdover.wait_for_recovery();
        let log = node.run("LRANGE log 0 -1");
        let first = if is_marker_lost { applied } else { 0 };
        assert!(
            log.texts() == (first..2000).map(|n| n.to_string()).collect::<Vec<_>>(),
            "{applied} {}",
            log.items().len()
        );
        assert_eq!(node.number("holdover_conflicts") > 0, is_marker_lost);
    }
}

#[test]
fn replay_ends_under_load_and_no_read_goes_back() {
    let (redis, mut node) = start(Flavor::Redis, &["--local", "n"]);
    node.cut();
    node.client.run_all(
        &(0..8000)
            .map(|n| format!("SET k{} {n}", n % 2000))
            .collect::<Vec<_>>(),
    );
    node.proxy.heal();
    let (mut count, mut has_recovered) = (0, false);
    while !has_recovered {
        has_recovered = node.holdover.info("holdover_mode") == "normal";
        count += 1;
        let replies = node.client.run_all(&[
            &format!("SET k1 load{count}"),
            "INCR n",
            "GET k1",
            "GET k1999",
            "MGET k2 other",
        ]);
        assert!(
            replies[1] == count && replies[2] == &*format!("load{count}") && replies[3] == "7999",
            "{replies:?}"
        );
        assert_eq!(replies[4].items()[0], "6002");
    }
    eventually_eq(|| redis.client().run("GET n"), &*count.to_string());
    assert_eq!(node.number("holdover_conflicts"), 0);
}

/// Each of these writes but the first refers to the record before it, which must outlast its replay.
#[test]
fn a_long_text_that_is_set_again_is_compared_with_the_one_before() {
    let (redis, mut node) = start(Flavor::Redis, &["--max-journal", "2mb"]);
    let text = |round: usize| round.to_string().repeat(2000);
    let sets = |round| Vec::from_iter((0..150).map(|key| format!("SET k{key} {}", text(round))));
    node.client.run_all(&sets(0));
    node.run("GET sync");
    node.cut();
    redis.client().run("SET k0 theirs");
    (1..=3).for_each(|round| drop(node.client.run_all(&sets(round))));
    node.proxy.heal();
    node.proxy
        .delay(Direction::ToClient, std::time::Duration::from_millis(60));
    eventually("the first sets to be replayed", || {
        node.number("holdover_replayed") > 150
    });
    node.cut();
    node.crash();
    node.heal();
    assert_eq!(
        redis.client().run("MGET k0 k1 k149").texts(),
        ["theirs", &text(3), &text(3)]
    );
    let conflicts = node.run("HOLDOVER CONFLICTS 0");
    let count = |words: &str| conflicts.text().matches(words).count();
    assert!(count(r#""key":"k0""#) >= 3);
    assert_eq!(count(r#""reason""#), count(r#""key":"k0""#));
}

/// Replaces a key with a value of the same size whatever the one letter in its middle is.
fn make_bulky(client: &mut Client, command: &str, key: &str, letter: char) {
    let element = |number: usize| format!("{}{number}", if number == 700 { letter } else { 'e' });
    let mut words = vec![command.to_owned(), key.to_owned()];
    match command {
        "SET" => words.push(format!("{0}{letter}{0}", "x".repeat(140_000))),
        "HSET" | "ZADD" => {
            words.extend((0..1500).flat_map(|number| [number.to_string(), element(number)]))
        }
        _ => words.extend((0..1500).map(element)),
    }
    let plain = |line: &str| line.split(' ').map(str::to_owned).collect::<Vec<_>>();
    let replies = client.pipeline(&[
        plain("MULTI"),
        plain(&format!("DEL {key}")),
        words,
        plain("EXEC"),
    ]);
    assert_eq!(replies[3].items().len(), 2);
}

#[test]
fn bulky_values_are_compared_and_built_outside_the_script() {
    for flavor in FLAVORS {
        let (redis, mut node) = start(flavor, &[]);
        let mut direct = redis.client();
        let kinds = [
            ("SET", "STRLEN"),
            ("HSET", "HLEN"),
            ("RPUSH", "LLEN"),
            ("SADD", "SCARD"),
            ("ZADD", "ZCARD"),
        ];
        let each_key = |visit: &mut dyn FnMut(&str, &str, &str)| {
            for (command, length) in kinds {
                ["same", "changed"]
                    .iter()
                    .for_each(|fate| visit(command, length, &format!("{fate}:{command}")));
            }
        };
        each_key(&mut |command, length, key| {
            make_bulky(&mut direct, command, key, 'a');
            node.accept(&[&format!("{length} {key}"), "GET sync"]);
        });
        node.cut();
        each_key(&mut |command, _, key| {
            make_bulky(&mut node.client, command, key, 'b');
            let is_changed = key.starts_with("changed");
            make_bulky(
                &mut direct,
                command,
                &format!("expected:{key}"),
                if is_changed { 'c' } else { 'b' },
            );
            if is_changed {
                make_bulky(&mut direct, command, key, 'c');
            }
        });
        node.accept(&["EXPIRE same:SET 500"]);
        direct.run("CONFIG RESETSTAT");
        node.heal();
        assert!(
            direct
                .run("INFO commandstats")
                .text()
                .contains("cmdstat_rename:calls=15,")
        );
        assert!(direct.run("TTL same:SET").integer() > 400);
        direct.run("PERSIST same:SET");
        each_key(&mut |_, _, key| {
            let digests = direct.run(&format!("DEBUG DIGEST-VALUE {key} expected:{key}"));
            assert_eq!(digests.items()[0], digests.items()[1], "{flavor:?} {key}");
        });
        assert_eq!(node.number("holdover_conflicts"), 5);
        assert!(direct.run("KEYS __holdover:staged:*").items().is_empty());
    }
}

#[test]
fn bulky_values_are_replayed_to_a_cluster_whose_slots_have_moved() {
    let mut cluster = Cluster::start(Flavor::Redis, 3, &[]);
    let holdover = Holdover::sidecar(BINARY, &cluster.url(), &["--upstream-timeout", "20000"]);
    let mut client = holdover.client();
    let owner = |cluster: &Cluster, key: &str| cluster.nodes[cluster.shard_of(key)].client();
    let kinds = [("SET", "STRLEN"), ("HSET", "HLEN"), ("RPUSH", "LLEN")];
    let mut keys = Vec::new();
    for (shard, (command, length)) in kinds.into_iter().enumerate() {
        for (fate, winner) in [("same", 'b'), ("changed", 'c')] {
            let key = cluster.key_on(shard, fate);
            make_bulky(&mut owner(&cluster, &key), command, &key, 'a');
            eventually("the value to be held", || {
                let hits = holdover.info("holdover_memory_hits");
                client.run(&format!("{length} {key}"));
                holdover.info("holdover_memory_hits") != hits
            });
            keys.push((key, command, winner));
        }
    }
    client.run("HOLDOVER DRILL 600");
    holdover.wait_for_mode("fallback");
    for (key, command, winner) in &keys {
        make_bulky(&mut client, command, key, 'b');
        if *winner == 'c' {
            make_bulky(&mut owner(&cluster, key), command, key, 'c');
        }
    }
    for (key, ..) in &keys[..2] {
        cluster.move_slot(cluster.slot_of(key), 1);
    }
    client.run("HOLDOVER DRILL 0");
    holdover.wait_for_recovery();
    for (key, command, winner) in &keys {
        let (mut direct, expected) = (owner(&cluster, key), format!("{{{key}}}:expected"));
        make_bulky(&mut direct, command, &expected, *winner);
        let digests = direct.run(&format!("DEBUG DIGEST-VALUE {key} {expected}"));
        assert_eq!(digests.items()[0], digests.items()[1], "{key}");
    }
    assert_eq!(holdover.info("holdover_conflicts"), "3");
    for node in &cluster.nodes[1..] {
        let mut direct = node.client();
        assert!(
            direct
                .run("INFO commandstats")
                .text()
                .contains("cmdstat_rename:")
        );
        eventually_eq(|| direct.run("KEYS __holdover:*staged*").items().len(), 0);
    }
}

#[test]
fn a_user_who_may_not_rename_still_has_bulky_values_replayed() {
    let (redis, mut node) = start(Flavor::Redis, &[]);
    node.cut();
    make_bulky(&mut node.client, "RPUSH", "list", 'a');
    redis.client().run("ACL SETUSER default -rename");
    node.heal();
    assert_eq!(redis.client().run("LLEN list"), 1500);
}

#[test]
fn a_batch_that_meets_large_values_stops_early_and_records_them_all() {
    let (redis, mut node) = start(Flavor::Redis, &[]);
    let mut direct = redis.client();
    direct.run("DEBUG POPULATE 60 key 60000");
    node.cut();
    let writes = (0..1000).chain(0..60).enumerate().map(|(done, number)| {
        format!(
            "SET {}:{number} ours",
            if done < 1000 { "new" } else { "key" }
        )
    });
    node.client
        .run_all(&writes.chain(["RPUSH log once".into()]).collect::<Vec<_>>());
    node.heal();
    assert_eq!(direct.run("MGET new:999 key:0 key:59").texts(), ["ours"; 3]);
    assert_eq!(
        (
            direct.run("LLEN log").integer(),
            node.number("holdover_conflicts")
        ),
        (1, 60)
    );
    assert!(
        !node
            .run("HOLDOVER CONFLICTS 0")
            .text()
            .contains(r#"truncated":true"#)
    );
    let marker = direct.run("KEYS __holdover:marker:*");
    eventually_eq(|| direct.call(&["HLEN", marker.texts()[0]]), 2);
}
