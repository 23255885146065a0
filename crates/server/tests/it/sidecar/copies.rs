//! Normal mode: what is held, and that a copy is true to its original.

use holdover_testkit::{Flavor, eventually};

use super::{FLAVORS, pause, start};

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
                "SETRANGE k 0 1",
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
            "SET k 1",
            "GET k",
            "INCRBYFLOAT k 1",
            &["INCRBYFLOAT k 0.1", "INCRBYFLOAT k 0"],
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
                "HINCRBYFLOAT k a 0",
                "HINCRBYFLOAT k c 0.1",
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

#[test]
fn a_new_hash_is_held_with_no_fetch_and_an_old_one_before_its_edit_is_answered() {
    for flavor in FLAVORS {
        let (redis, mut node) = start(flavor, &[]);
        let mut direct = redis.client();
        direct.run_all(&["HSET old a 1", "HSET shared a 1", "CONFIG RESETSTAT"]);
        node.client
            .run_all(&["HSET new a 1", "EXPIRE new 99", "HINCRBY new a 1"]);
        node.accept(&["HSET changed a 1", "HDEL missing a"]);
        direct.run_all(&["HSET changed a 2", "HSET missing a 3"]);
        assert_eq!(node.run("HGET new a"), "2");
        assert!(!direct.run("INFO commandstats").text().contains("evalsha"));
        assert_eq!(node.run("HGET changed a"), "2");
        assert_eq!(node.run("HGET missing a"), "3");
        for round in 1..4 {
            assert_eq!(node.run("HINCRBY shared a 1"), 2 * round);
            assert_eq!(direct.run("HINCRBY shared a 1"), 2 * round + 1);
        }
        assert_eq!(node.run("HGET shared a"), "7");
        assert_eq!(
            node.client.run_all(&["HSET old b 2", "HSET old c 3"]),
            [1, 1]
        );
        node.accept(&["HSET old d 4"]);
        direct.run("HSET last a 1");
        node.accept(&["HSET last b 2"]);
        node.cut();
        assert_eq!(node.run("HKEYS last").texts(), ["a", "b"]);
        assert_eq!(node.run("HLEN old"), 4);
        assert!((1..=99).contains(&node.run("TTL new").integer()));
    }
}

#[test]
fn a_scripts_keys_are_held_whatever_their_type_and_strings_with_no_second_script() {
    let (redis, mut node) = start(Flavor::Redis, &[]);
    let mut direct = redis.client();
    let script = "return redis.call(ARGV[1], KEYS[1], unpack(ARGV, 2))";
    let mut run = |key: &str, command: &[&str]| {
        let reply = node
            .client
            .call(&[&["EVAL", script, "1", key], command].concat());
        assert!(reply.as_error().is_none(), "{reply:?}");
        // Each answer follows what was sent before it, so the second follows any late fetch.
        node.accept(&["TIME", "TIME"]);
    };
    run("first", &["INCR"]);
    direct.run("CONFIG RESETSTAT");
    run("first", &["INCR"]);
    run("second", &["SET", "v", "EX", "99"]);
    assert!(!direct.run("INFO commandstats").text().contains("evalsha"));
    run("hash", &["HSET", "a", "1"]);
    run("third", &["INCR"]);
    node.cut();
    let reads = ["GET first", "GET second", "HGET hash a", "GET third"];
    assert_eq!(node.client.run_all(&reads), ["2", "v", "1", "1"]);
    assert!((1..=99).contains(&node.run("TTL second").integer()));
}

#[test]
fn a_sum_that_is_applied_to_a_field_keeps_its_deadline() {
    for flavor in FLAVORS {
        let (redis, mut node) = start(flavor, &[]);
        let mut direct = redis.client();
        direct.run_all(&["HSET h a 1 b 1", "HEXPIRE h 99 FIELDS 2 a b"]);
        node.accept(&["HLEN h", "HINCRBY h a 1", "HINCRBYFLOAT h b 0.5"]);
        for client in [&mut direct, &mut node.client] {
            let ttls = client.run("HTTL h FIELDS 2 a b");
            assert!(ttls.items().iter().all(|ttl| ttl.integer() > 0), "{ttls:?}");
        }
    }
}
