//! Normal mode: what is held, and how fresh it is.

use std::time::Duration;

use holdover_testkit::{Direction, Flavor, Value, eventually, eventually_eq};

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
fn a_copy_does_not_outlive_the_upstreams_deadline() {
    let (redis, mut node) = start(Flavor::Redis, &["--relaxed", "*"]);
    let mut direct = redis.client();
    direct.run_all(&[
        "DEBUG SET-ACTIVE-EXPIRE 0",
        "SET k v PX 1500",
        "HSET h stays 1 goes 2",
        "HPEXPIRE h 1500 FIELDS 1 goes",
    ]);
    assert_eq!(
        (node.run("GET k").text(), node.run("HLEN h").integer()),
        ("v", 2)
    );
    assert!(node.run("PTTL k").integer() <= 1500);
    node.cut();
    pause(1501);
    assert!(node.run("GET k").is_null());
    assert_eq!(node.run("HKEYS h").texts(), ["stays"]);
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

/// Each of these is applied to the copy, and its own invalidation passed over. If the upstream sent
/// none, the next one would be passed over in its place.
#[test]
fn a_write_applied_to_a_copy_leaves_it_tracked() {
    let large = format!("SET k {}", "x".repeat(5000));
    let cases = [
        (
            "SET k 1",
            "GET k",
            "SET k theirs",
            &[
                "APPEND k x",
                "SETBIT k 1 1",
                "SETBIT k 1 1",
                "EXPIRE k 99",
                "PEXPIRE k 9 GT",
                "PERSIST k",
                "PERSIST k",
                &large,
            ][..],
        ),
        (
            "SET k 1",
            "GET k",
            "INCR k",
            &[
                "INCR k",
                "DECRBY k 2",
                "SET k 5",
                "SET k 5 EX 99",
                "SET k 6 NX",
                "SET k 7 XX GET KEEPTTL",
                "SETEX k 99 8",
                "PSETEX k 99000 9",
            ],
        ),
        (
            "HSET k a 1",
            "HGETALL k",
            "HINCRBY k theirs 1",
            &[
                "HSET k a 1",
                "HMSET k b 2",
                "HSETNX k b 3",
                "HDEL k x",
                "HDEL k b",
                "HINCRBY k a 0",
            ],
        ),
        (
            "SADD k a",
            "SCARD k",
            "SADD k theirs{}",
            &["SADD k a", "SADD k b", "SREM k x", "SREM k b"],
        ),
        (
            "ZADD k 1 a",
            "ZRANGE k 0 -1 WITHSCORES",
            "ZINCRBY k 1 theirs",
            &[
                "ZADD k 1 a",
                "ZADD k 2 a",
                "ZADD k NX 3 a",
                "ZINCRBY k 0 a",
                "ZREM k x",
                "ZREM k a",
            ],
        ),
        (
            "RPUSH k a",
            "LRANGE k 0 -1",
            "RPUSH k theirs",
            &["LPUSH k b", "RPUSH k c", "LPOP k", "RPOP k 0", "RPOP k 1"],
        ),
    ];
    for flavor in FLAVORS {
        let (redis, mut node) = start(flavor, &[]);
        let mut direct = redis.client();
        for (create, read, theirs, writes) in cases {
            direct.run_all(&["DEL k", create]);
            for (index, write) in writes.iter().enumerate() {
                node.accept(&[read, read, write]);
                direct.run(&theirs.replace("{}", &index.to_string()));
                assert_eq!(node.run(read), direct.run(read), "{flavor:?} {write}");
                node.accept(&[read, write]);
                let hits = node.number("holdover_memory_hits");
                assert_eq!(node.run(read), direct.run(read), "{flavor:?} {write}");
                assert_eq!(
                    node.number("holdover_memory_hits"),
                    hits + 1,
                    "{flavor:?} {write}"
                );
            }
        }
    }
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
fn a_held_hash_has_each_protocols_shape() {
    let (_redis, mut node) = start(Flavor::Redis, &[]);
    let mut modern = node.holdover.client().resp3();
    node.run("HSET h f v");
    for _ in 0..2 {
        assert_eq!(
            node.client.call_raw(&["HGETALL", "h"]),
            b"*2\r\n$1\r\nf\r\n$1\r\nv\r\n"
        );
        assert_eq!(
            modern.call_raw(&["HGETALL", "h"]),
            b"%1\r\n$1\r\nf\r\n$1\r\nv\r\n"
        );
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
fn keys_served_from_memory_are_touched_upstream() {
    let (redis, mut node) = start(Flavor::Redis, &["--relaxed", "*"]);
    node.accept(&["SET k v", "GET k"]);
    eventually("a touch", || {
        redis
            .client()
            .run("INFO commandstats")
            .text()
            .contains("cmdstat_touch")
    });
}

#[test]
fn large_values_and_unknown_commands_pass_through() {
    let (_redis, mut node) = start(Flavor::Redis, &[]);
    let large = "x".repeat(2 << 20);
    assert_eq!(node.client.call(&["SET", "large", &large]), "OK");
    assert_eq!(node.run("GET large"), &*large);
    assert_eq!(
        (
            node.run("PFADD p a b").integer(),
            node.run("PFCOUNT p").integer()
        ),
        (1, 2)
    );
    assert!(node.run("NONSENSE a").is_error("ERR unknown command"));
    node.cut();
    assert!(node.run("GET large").is_null());
    node.assert_refused("PFADD p c", "only it can run 'pfadd'");
    assert!(node.run("NONSENSE a").is_error("ERR unknown command"));
}

#[test]
fn a_large_value_that_keeps_changing_is_not_fetched_at_each_change() {
    let (redis, mut node) = start(Flavor::Redis, &[]);
    let fields: String = (0..9000).map(|field| format!(" f{field} 1")).collect();
    node.accept(&[&format!("HSET h{fields}")]);
    node.client.run_all(&["HINCRBYFLOAT h f0 1"; 400]);
    let fetches = redis.info("cmdstat_dump");
    assert!(
        fetches["calls=".len()..]
            .split(',')
            .next()
            .unwrap()
            .parse::<u32>()
            .unwrap()
            < 40,
        "{fetches}"
    );
    eventually("the hash to be held again", || {
        node.run("INFO keyspace").text().contains("keys=1")
    });
    node.cut();
    assert_eq!(node.run("HGET h f0"), "401");
}

#[test]
fn a_commands_own_error_is_no_outage() {
    let (_redis, mut node) = start(Flavor::Redis, &[]);
    assert!(
        node.client
            .call(&[
                "EVAL",
                "return redis.error_reply('LOADING not really')",
                "0"
            ])
            .is_error("LOADING not")
    );
    assert!(node.run("INCR a b").is_error("ERR") && node.run("GET missing").is_null());
    assert!(!node.holdover.log().contains("fallback"));
}

#[test]
fn watching_and_blocking_behave_as_upstream() {
    let (redis, mut node) = start(Flavor::Redis, &[]);
    let (mut direct, mut other) = (redis.client(), node.holdover.client());
    node.accept(&["SET k 1", "WATCH k", "GET k"]);
    direct.run("SET k 2");
    assert_eq!(
        node.client.run_all(&["MULTI", "SET k 3", "EXEC"])[2],
        Value::NullArray
    );
    assert_eq!(
        node.client
            .run_all(&["WATCH k", "GET k", "MULTI", "INCR k", "EXEC", "GET k"])[5],
        "3"
    );
    node.accept(&["WATCH k"]);
    node.cut();
    node.heal();
    assert_eq!(
        node.client.run_all(&["MULTI", "SET k 4", "EXEC"])[2],
        Value::NullArray
    );

    assert_eq!(node.run("BLPOP queue 0.05"), Value::NullArray);
    node.client.send_raw(b"BLPOP queue 0\r\nSET after 1\r\n");
    eventually_eq(|| direct.info("blocked_clients"), "1");
    assert!(other.run("GET after").is_null());
    other.run("RPUSH queue job");
    assert_eq!(node.client.receive().texts(), ["queue", "job"]);
    assert_eq!(node.client.receive(), "OK");
    other.send(&["BLPOP", "queue", "0"]);
    eventually_eq(|| direct.info("blocked_clients"), "1");
    drop(other);
    eventually_eq(|| direct.info("blocked_clients"), "0");
}

#[test]
fn subscriptions_go_upstream_and_are_renewed() {
    let (redis, mut node) = start(Flavor::Redis, &[]);
    let mut listener = node.holdover.client();
    assert_eq!(listener.run("SUBSCRIBE news").items()[2], 1);
    assert_eq!(node.run("PUBLISH news one"), 1);
    assert_eq!(listener.receive().texts(), ["message", "news", "one"]);
    node.cut();
    assert_eq!(listener.run("PSUBSCRIBE late*").items()[2], 2);
    node.assert_refused("PUBLISH news lost", "--local");
    node.heal();
    eventually_eq(|| redis.client().run("PUBLISH later two"), 1);
    assert_eq!(
        listener.receive().texts(),
        ["pmessage", "late*", "later", "two"]
    );
    assert_eq!(listener.run("UNSUBSCRIBE news").items()[2], 1);
    assert_eq!(node.run("PUBLISH news three"), 0);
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
fn a_command_that_the_upstream_lacks_is_not_queued() {
    let (redis, mut node) = start(Flavor::Redis, &[]);
    let lines = [
        "SET k 1",
        "MULTI",
        "PFADD p a",
        "NONSENSE a",
        "INCR k",
        "EXEC",
        "MULTI",
        "PFADD p a",
        "EXEC",
        "GET k",
    ];
    let expected = redis.client().run_all(&lines);
    assert!(expected[3].is_error("ERR unknown command"));
    redis.client().run("DEL p");
    assert_eq!(node.client.run_all(&lines), expected);
    node.cut();
    assert_eq!(node.client.run_all(&lines[..6]), expected[..6]);
}

#[test]
fn a_read_behind_its_own_write_is_not_reported_as_a_miss() {
    let (_redis, mut node) = start(Flavor::Redis, &[]);
    node.client
        .run_all(&["SET a 1", "GET a", "MULTI", "SET b 1", "GET b", "EXEC"]);
    assert!(!node.run("HOLDOVER READINESS").text().contains("--mirror"));
    node.run("GET c");
    assert!(node.run("HOLDOVER READINESS").text().contains("--mirror"));
}

#[test]
fn a_copy_keeps_the_sign_of_a_zero_score() {
    let (redis, mut node) = start(Flavor::Redis, &[]);
    let mut direct = redis.client();
    direct.run_all(&[
        "CONFIG SET zset-max-listpack-entries 0",
        "ZADD loaded -0 a",
        "ZADD edited 1 a",
    ]);
    node.accept(&[
        "ZCARD edited",
        "ZCARD edited",
        "ZADD edited -0 b",
        "ZADD edited -0 a",
    ]);
    for read in [
        "ZRANGE loaded 0 -1 WITHSCORES",
        "ZRANGE edited 0 -1 WITHSCORES",
    ] {
        assert_eq!(direct.run(read).texts()[1], "-0");
        for _ in 0..3 {
            assert_eq!(node.run(read), direct.run(read));
        }
    }
    assert!(node.number("holdover_memory_hits") >= 3);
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

#[test]
fn a_key_that_may_not_be_read_can_still_be_written() {
    let redis = holdover_testkit::Redis::start(Flavor::Redis, &[]);
    let mut direct = redis.client();
    direct.run("ACL SETUSER app on >secret +@all ~__holdover:* %W~log:*");
    let url = format!("redis://app:secret@{}", redis.address());
    let flags = ["--upstream-timeout", "20000", "--requirepass", "own"];
    let holdover = holdover_testkit::Holdover::sidecar(crate::BINARY, &url, &flags);
    let (mut client, long) = (holdover.client(), "x".repeat(5000));
    assert_eq!(client.call(&["SET", "log:1", &long]), "OK");
    assert_eq!(direct.run("GET log:1"), &*long);
    assert!(client.call(&["SET", "other", &long]).is_error("NOPERM"));
}

#[test]
fn long_values_in_a_pipeline_arrive_whole_and_are_held() {
    let (mut redis, mut node) = start(Flavor::Redis, &[]);
    let lengths = [10, 600, 9_000, 40_000, 1_000_000, 20].repeat(8);
    let values: Vec<_> = lengths
        .iter()
        .enumerate()
        .map(|(at, &length)| format!("{at:03};").repeat(length / 4))
        .collect();
    // Enough to fill the socket, so that the link's thread has to finish the writing.
    redis.freeze();
    for (at, value) in values.iter().enumerate().take(30) {
        node.client.send(&["SET", &format!("k{at}"), value]);
    }
    redis.thaw();
    for (at, value) in values.iter().enumerate().skip(30) {
        node.client.send(&["SET", &format!("k{at}"), value]);
    }
    values
        .iter()
        .for_each(|_| assert_eq!(node.client.receive(), "OK"));
    node.run("GET sync");
    node.cut();
    for (at, value) in values.iter().enumerate() {
        for client in [&mut redis.client(), &mut node.client] {
            assert!(client.run(&format!("GET k{at}")) == value.as_str(), "k{at}");
        }
    }
}
