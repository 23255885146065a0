//! Who wins at replay. The rule numbers are those of docs/outages.md.

use holdover_testkit::{Flavor, Redis};

use super::{FLAVORS, Node, pause, start};

/// One value of each type, made in a way that replaces what was there.
const KINDS: [(&str, &str); 7] = [
    ("SET {k} {v}", "GET {k}"),
    ("SET {k} {v}{long}", "GETRANGE {k} 0 3"),
    ("HSET {k} f {v} g 1", "HGET {k} f"),
    ("RPUSH {k} {v} b", "LINDEX {k} 0"),
    ("SADD {k} {v}", "SRANDMEMBER {k}"),
    ("ZADD {k} -0 {v} 1.5 b inf c", "ZRANGE {k} 0 0"),
    ("XADD {k} 1-1 f {v}", "XLEN {k}"),
];

fn fill(template: &str, key: &str, value: &str) -> String {
    // A long text is compared by its digest only.
    template
        .replace("{k}", key)
        .replace("{v}", value)
        .replace("{long}", &"-".repeat(300))
}

fn replace(client: &mut holdover_testkit::Client, make: &str, key: &str, value: &str) {
    let replies = client.run_all(&[
        "MULTI",
        &format!("DEL {key}"),
        &fill(make, key, value),
        "EXEC",
    ]);
    assert!(replies[3].as_error().is_none(), "{replies:?}");
}

#[test]
fn a_set_of_any_type_applies_unless_the_held_key_was_changed() {
    for flavor in FLAVORS {
        let (redis, mut node) = start(flavor, &[]);
        let mut direct = redis.client();
        for (make, read) in KINDS {
            let conflicts = node.number("holdover_conflicts");
            for key in ["same", "changed", "deleted", "unseen"] {
                replace(&mut direct, make, key, "old!");
            }
            ["same", "changed", "deleted"]
                .iter()
                .for_each(|key| node.accept(&[&fill(read, key, "")]));
            node.run("GET sync");
            node.cut();
            replace(
                &mut direct,
                &make.replace("XADD {k} 1-1", "RPUSH {k}"),
                "changed",
                "them",
            );
            direct.run("DEL deleted");
            let theirs = direct.run("DUMP changed");
            for key in ["same", "changed", "deleted", "unseen"] {
                replace(&mut node.client, make, key, "ours");
            }
            let ours = node.run(&fill(read, "same", ""));
            node.heal();
            assert_eq!(direct.run(&fill(read, "same", "")), ours, "{make}");
            assert_eq!(direct.run(&fill(read, "unseen", "")), ours, "{make}");
            assert_eq!(
                (
                    direct.run("DUMP changed"),
                    direct.run("EXISTS deleted").integer()
                ),
                (theirs, 0),
                "{make}"
            );
            assert_eq!(node.number("holdover_conflicts"), conflicts + 3, "{make}");
            node.accept(&["FLUSHALL"]);
        }
    }
}

#[test]
fn a_set_applies_after_the_old_deadline_or_a_restart() {
    let (mut redis, mut node) = start(Flavor::Redis, &[]);
    node.accept(&["SET expires old PX 1200"]);
    node.cut();
    node.accept(&["SET expires new"]);
    pause(1201);
    node.heal();
    assert_eq!(redis.client().run("GET expires"), "new");
    node.accept(&["SET stale first", "SET lost old"]);
    redis.client().run_all(&["DEL lost", "SAVE"]);
    node.accept(&["SET stale second", "SET lost old"]);
    node.cut();
    node.accept(&["SET stale new", "SET lost new"]);
    redis.restart();
    node.heal();
    assert_eq!(
        redis.client().run("MGET stale lost").texts(),
        ["new", "new"]
    );
}

#[test]
fn between_nodes_the_later_set_and_any_delete_win_in_either_order() {
    for flavor in FLAVORS {
        let redis = Redis::start(flavor, &[]);
        let mut nodes = [Node::start(&redis, &[]), Node::start(&redis, &[])];
        for first in [0, 1] {
            redis
                .client()
                .run_all(&["FLUSHALL", "MSET held old doomed old live old"]);
            nodes
                .iter_mut()
                .for_each(|node| node.accept(&["GET held", "GET doomed"]));
            nodes.iter().for_each(Node::cut);
            nodes[0].accept(&["SET held earlier", "SET new earlier", "DEL doomed"]);
            pause(5);
            nodes[1].accept(&["SET held later", "SET new later", "SET doomed later"]);
            nodes[first].heal();
            nodes[first].accept(&["SET live recovered"]);
            nodes[1 - first].accept(&["SET live cut-off"]);
            nodes[1 - first].heal();
            let values = redis.client().run("MGET held new live doomed");
            assert!(
                values.items()[..3] == ["later", "later", "recovered"]
                    && values.items()[3].is_null(),
                "{flavor:?} {first}: {values:?}"
            );
        }
    }
}

#[test]
fn a_delete_does_not_let_the_set_after_it_past_another_nodes_later_write() {
    let redis = Redis::start(Flavor::Redis, &[]);
    let mut nodes = [Node::start(&redis, &[]), Node::start(&redis, &[])];
    nodes.iter().for_each(Node::cut);
    nodes[0].accept(&["DEL set deleted", "SET set earlier", "SET deleted earlier"]);
    pause(5);
    nodes[1].accept(&["SET set later", "DEL deleted"]);
    nodes.iter().rev().for_each(Node::heal);
    assert_eq!(redis.client().run("EXISTS set deleted").integer(), 0);
}

#[test]
fn a_delete_wins_except_over_the_next_holder_of_a_lock() {
    let (redis, mut node) = start(Flavor::Redis, &[]);
    node.accept(&["SET login old", "SET lock mine PX 1200"]);
    node.cut();
    node.accept(&["DEL login lock"]);
    pause(1201);
    redis.client().run("MSET login changed lock theirs");
    node.crash();
    node.proxy.heal();
    while node.holdover.info("holdover_mode") != "normal" {
        assert!(node.run("GET login").is_null());
    }
    assert_eq!(redis.client().run("EXISTS login"), 0);
    assert_eq!(
        (
            node.run("GET lock").text(),
            node.number("holdover_conflicts")
        ),
        ("theirs", 2)
    );
}

#[test]
fn edits_apply_on_top_of_other_clients_edits() {
    for flavor in FLAVORS {
        let (redis, mut node) = start(flavor, &["--local", "*"]);
        let mut direct = redis.client();
        node.accept(&[
            "HSET h a 1",
            "SET n 1",
            "RPUSH q a b",
            "LLEN q",
            "SADD s a",
            "EXPIRE s 500",
            "SCARD s",
            "SET longer v EX 100",
            "SET shorter v EX 100",
            "SET alone v EX 100",
        ]);
        node.cut();
        direct.run_all(&[
            "HSET h b 2",
            "INCRBY n 10",
            "LPUSH q first",
            "DEL s",
            "EXPIRE longer 900",
            "EXPIRE shorter 200",
        ]);
        node.accept(&[
            "HSET h c 3",
            "INCR n",
            "LPOP q",
            "SADD s b",
            "EXPIRE longer 500",
            "EXPIRE shorter 500",
            "EXPIRE alone 50",
            "XADD x * f v",
        ]);
        let long: Vec<_> = ["RPUSH".to_owned(), "long".to_owned()]
            .into_iter()
            .chain((0..9000).map(|n| n.to_string()))
            .collect();
        assert_eq!(node.client.call(&long), 9000);
        node.heal();
        assert_eq!(
            (direct.run("HLEN h").integer(), direct.run("GET n").text()),
            (3, "12")
        );
        assert_eq!(
            (
                direct.run("LRANGE q 0 -1").texts(),
                direct.run("SMEMBERS s").texts()
            ),
            (vec!["first", "b"], vec!["b"])
        );
        assert_eq!(
            (
                direct.run("LINDEX long -1").text(),
                direct.run("XLEN x").integer()
            ),
            ("8999", 1)
        );
        for (key, most) in [("s", 500), ("longer", 900), ("shorter", 500), ("alone", 50)] {
            assert!(
                (most - 40..=most).contains(&direct.call(&["TTL", key]).integer()),
                "{key}"
            );
        }
        assert_eq!(node.number("holdover_conflicts"), 0);
    }
}

#[test]
fn a_fields_deadline_that_passes_before_replay_takes_only_what_it_should() {
    for flavor in FLAVORS {
        let (redis, mut node) = start(flavor, &["--local", "*"]);
        node.accept(&[
            "HSET h stays 1",
            "HSET replaced a 1 b 2",
            "HPEXPIRE replaced 1500 FIELDS 1 a",
        ]);
        node.cut();
        node.accept(&[
            "HSET h extended 1 counted 1",
            "HPEXPIRE h 1500 FIELDS 2 extended counted",
        ]);
        node.accept(&[
            "HINCRBY h counted 1",
            "HINCRBY h extended 1",
            "HEXPIRE h 500 FIELDS 1 extended",
        ]);
        node.accept(&[
            "HSET lone f 1",
            "HPEXPIRE lone 1500 FIELDS 1 f",
            "HPERSIST lone FIELDS 1 f",
            "SET replaced text",
        ]);
        pause(1501);
        node.heal();
        let mut direct = redis.client();
        assert_eq!(
            (
                direct.run("HLEN h").integer(),
                direct.run("HGET h extended").text()
            ),
            (2, "2")
        );
        assert!(direct.run("HTTL h FIELDS 1 extended").items()[0].integer() > 400);
        assert_eq!(
            (
                direct.run("HGET lone f").text(),
                direct.run("GET replaced").text()
            ),
            ("1", "text")
        );
    }
}

#[test]
fn an_edited_record_is_restored_whole_only_after_a_restart() {
    let (mut redis, mut node) = start(Flavor::Redis, &["--refill", "kept:*"]);
    node.accept(&[
        "HSET deleted a 1",
        "HSET kept:lapsed a 1",
        "PEXPIRE kept:lapsed 1200",
        "SET lapsed v PX 1200",
    ]);
    node.cut();
    node.accept(&[
        "HSET deleted b 2",
        "HSET kept:lapsed b 2",
        "EXPIRE kept:lapsed 100",
        "EXPIRE lapsed 100",
    ]);
    redis.client().run("DEL deleted");
    pause(1201);
    node.heal();
    assert_eq!(
        (
            node.run("EXISTS deleted lapsed").integer(),
            node.run("HLEN kept:lapsed").integer()
        ),
        (0, 2)
    );

    node.accept(&[
        "HSET cart a 1",
        "SET login v EX 50",
        "SET copy v",
        "SET kept:copy v EX 100",
        "SET kept:deleted v",
    ]);
    node.cut();
    node.accept(&[
        "HSET cart b 2",
        "HSET cart c 3",
        "EXPIRE login 500",
        "DEL kept:deleted",
    ]);
    redis.restart();
    node.heal();
    let mut direct = redis.client();
    assert_eq!(
        (
            direct.run("HLEN cart").integer(),
            direct.run("EXISTS copy kept:deleted").integer()
        ),
        (3, 0)
    );
    assert!(
        direct.run("TTL login").integer() > 400
            && (50..=100).contains(&direct.run("TTL kept:copy").integer())
    );
}

#[test]
fn false_beliefs_expired_writes_and_rejected_writes() {
    let (redis, mut node) = start(Flavor::Redis, &[]);
    let mut direct = redis.client();
    direct.run("MSET believed real expired older text v");
    node.cut();
    assert!(node.run("GET believed").is_null() && node.run("GET new").is_null());
    node.accept(&[
        "SET believed false",
        "SET new v",
        "SET expired v PX 20",
        "RPUSH brief a",
        "PEXPIRE brief 200",
        "HSET text f v",
        "SET after v",
    ]);
    pause(201);
    direct.run("CONFIG RESETSTAT");
    node.heal();
    assert_eq!(
        direct.run("MGET believed new text after").texts(),
        ["real", "v", "v", "v"]
    );
    assert_eq!(direct.run("EXISTS expired brief"), 0);
    assert!(!direct.run("INFO commandstats").text().contains("rpush"));
    assert_eq!(node.number("holdover_conflicts"), 3);
}

#[test]
fn a_transaction_loses_whole_but_its_deletes_apply() {
    let (redis, mut node) = start(Flavor::Redis, &[]);
    node.accept(&["MSET a old b old c old"]);
    node.cut();
    node.client.run_all(&[
        "MULTI",
        "SET a ours",
        "SET b ours",
        "DEL c",
        "RPUSH log entry",
        "EXEC",
    ]);
    redis.client().run("SET b theirs");
    node.heal();
    assert_eq!(node.run("MGET a b").texts(), ["old", "theirs"]);
    assert_eq!(
        (
            node.run("EXISTS c log").integer(),
            node.number("holdover_conflicts")
        ),
        (0, 3)
    );
}

#[test]
fn a_node_that_missed_a_delete_does_not_refill_the_key() {
    for (first, keeps_data) in [(0, false), (1, false), (1, true)] {
        let mut redis = Redis::start(Flavor::Redis, &[]);
        let mut nodes = [(); 2].map(|()| Node::start(&redis, &["--refill", "*"]));
        nodes[1].accept(&[
            "MSET kept v out v retaken v",
            "HSET hash f v",
            "EXISTS kept out retaken",
            "GET sync",
        ]);
        nodes[1].cut();
        nodes[0].accept(&["DEL out retaken", "UNLINK hash"]);
        nodes[0].cut();
        if keeps_data {
            redis.client().run("SAVE");
        }
        redis.restart();
        let mut direct = redis.client();
        nodes[first].heal();
        let is_back_for_now = first == 1 && !keeps_data;
        assert_eq!(
            direct.run("EXISTS out hash"),
            2 * i64::from(is_back_for_now)
        );
        direct.run("SET retaken new");
        nodes[1 - first].heal();
        assert_eq!(direct.run("EXISTS out hash"), 0, "{first}");
        assert_eq!(direct.run("MGET kept retaken").texts(), ["v", "new"]);
    }
}
