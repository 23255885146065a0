//! The real binary on a real disk.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use holdover_testkit::differential::dump;
use holdover_testkit::generate::Rng;
use holdover_testkit::{Client, Flavor, Holdover, Redis, Server, eventually, eventually_eq};

use crate::BINARY;

const FILL: &str = include_str!("../../../rdb/tests/samples/fill.lua");

/// Appends to a list and counts, in transactions, until the server dies. Returns the last count acknowledged.
fn write_until_killed(mut client: Client, name: usize, mut count: i64) -> i64 {
    let (list, counter, filler) = (
        format!("list:{name}"),
        format!("count:{name}"),
        "x".repeat(2000),
    );
    loop {
        let next = (count + 1).to_string();
        let commands: [&[&str]; 5] = [
            &["MULTI"],
            &["RPUSH", &list, &next],
            &["SET", &next[next.len() - 1..], &filler],
            &["INCR", &counter],
            &["EXEC"],
        ];
        let Ok(replies) = commands
            .iter()
            .map(|args| client.try_call(args))
            .collect::<Result<Vec<_>, _>>()
        else {
            return count;
        };
        count += 1;
        assert_eq!(replies[4].items()[2], count);
    }
}

#[test]
fn kill_9_under_load_and_compaction_loses_and_doubles_nothing() {
    let mut server = Holdover::start(
        BINARY,
        &["--threads", "2", "--auto-aof-rewrite-min-size", "1"],
    );
    let (mut random, mut counts) = (Rng::with_seed(1), [0; 3]);
    for round in 0..12 {
        let mut control = server.client();
        control.call(&[
            "CONFIG",
            "SET",
            "appendfsync",
            ["everysec", "always", "no"][round % 3],
        ]);
        let acknowledged = std::thread::scope(|scope| {
            let writers = [0, 1, 2].map(|name| {
                let (client, count) = (server.client(), counts[name]);
                scope.spawn(move || write_until_killed(client, name, count))
            });
            eventually("a write", || {
                control.info("rdb_changes_since_last_save") != "0"
            });
            for _ in 0..random.usize(1..20) {
                control.run("BGREWRITEAOF");
                std::thread::sleep(Duration::from_micros(random.u64(..10_000)));
            }
            server.kill();
            writers.map(|writer| writer.join().unwrap())
        });
        server.restart();
        let mut client = server.client();
        for (name, acknowledged) in acknowledged.into_iter().enumerate() {
            counts[name] = client.run(&format!("INCRBY count:{name} 0")).integer();
            assert!(
                (acknowledged..=acknowledged + 1).contains(&counts[name]),
                "round {round}"
            );
            let expected: Vec<_> = (1..=counts[name]).map(|count| count.to_string()).collect();
            assert!(
                client.run(&format!("LRANGE list:{name} 0 -1")).texts() == expected,
                "round {round}"
            );
        }
    }
}

fn copy_folder(from: &Path, to: &Path) {
    assert!(
        Command::new("cp")
            .arg("-R")
            .arg(from.join("."))
            .arg(to)
            .status()
            .unwrap()
            .success()
    );
}

#[test]
fn data_moves_in_from_each_kind_of_file_and_out_again() {
    let cases = [
        (Flavor::Redis, "redis", ["--appendonly", "no"]),
        (Flavor::Valkey, "valkey", ["--appendonly", "no"]),
        (Flavor::Redis, "redis", ["--aof-timestamp-enabled", "yes"]),
        (Flavor::Valkey, "valkey", ["--aof-timestamp-enabled", "yes"]),
        (Flavor::Redis, "redis", ["--aof-use-rdb-preamble", "no"]),
    ];
    for (flavor, dialect, flags) in cases {
        let has_log = flags[0] != "--appendonly";
        let mut peer = Redis::start(flavor, &flags);
        let mut client = peer.client();
        assert!(
            client
                .call(&["EVAL", FILL, "0", "field deadlines"])
                .is_null()
        );
        client.run(if has_log {
            "CONFIG SET appendonly yes"
        } else {
            "PING"
        });
        eventually_eq(
            || peer.info("aof_rewrite_in_progress") + &peer.info("aof_rewrite_scheduled"),
            "00",
        );
        client.run_all(&[
            "SET later v EX 1000",
            "SPOP set:int16",
            "XADD stream:wide MAXLEN 3 * f v",
            "INCRBYFLOAT float 1.5",
        ]);
        client.run_all(&[
            "MULTI",
            "HEXPIRE hash:small 1000 FIELDS 1 13",
            "LPOP list:small",
            "SELECT 2",
            "SADD s m",
            "EXEC",
        ]);
        let digest = client.run("DEBUG DIGEST");
        client.run(if has_log { "PING" } else { "SAVE" });
        peer.terminate();

        let mut server = Holdover::prepare(BINARY, &["--rdb-dialect", dialect]);
        copy_folder(&peer.folder(), &server.folder());
        server.restart();
        server.restart();
        assert_eq!(server.client().run("SAVE"), "OK");
        fs::copy(
            server.folder().join("dump.rdb"),
            peer.folder().join("dump.rdb"),
        )
        .unwrap();
        peer.restart();
        assert_eq!(
            peer.client().run("DEBUG DIGEST"),
            digest,
            "{dialect} {flags:?}"
        );
    }
}

#[test]
fn turning_the_journal_off_leaves_a_file_that_redis_loads() {
    let mut server = Holdover::start(BINARY, &[]);
    server.client().run("SET journaled 1");
    server.restart_with(&["--appendonly", "no"]);
    let mut redis = Redis::prepare(Flavor::Redis, &[]);
    copy_folder(&server.folder(), &redis.folder());
    redis.restart();
    assert_eq!(redis.client().run("GET journaled"), "1");

    server.client().run("SET saved-at-shutdown 1");
    assert!(server.terminate().success());
    server.restart();
    assert_eq!(server.client().run("DBSIZE"), 2);
}

fn check(server: &Server, flags: &[&str]) -> (bool, String) {
    let output = Command::new(BINARY)
        .args(["check", "--dir"])
        .arg(server.folder())
        .args(flags)
        .output()
        .unwrap();
    (
        output.status.success(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

#[test]
fn check_finds_damage_and_salvages_the_rest() {
    let mut server = Holdover::start(BINARY, &[]);
    server
        .client()
        .run_all(&["SET before 1", "SET damaged 1", "SET after 1"]);
    assert!(matches!(check(&server, &[]), (false, text) if text.contains("in use")));
    server.kill();
    assert!(matches!(check(&server, &[]), (true, text) if text.contains("3 records")));

    let name = "data-0000000000000000.journal";
    let mut bytes = fs::read(server.folder().join(name)).unwrap();
    let offset = bytes
        .windows(7)
        .position(|word| word == b"damaged")
        .unwrap();
    bytes[offset] = b'D';
    fs::write(server.folder().join(name), bytes).unwrap();
    server.launch(&[]);
    assert!(!server.wait_for_exit().success());
    assert!(
        [name, "offset 59", "--salvage"]
            .iter()
            .all(|word| server.log().contains(word)),
        "{}",
        server.log()
    );
    assert!(matches!(check(&server, &[]), (false, text) if text.contains("DAMAGED")));
    assert!(
        matches!(check(&server, &["--salvage"]), (true, text) if text.contains(".journal.damaged"))
    );
    server.restart();
    assert_eq!(server.client().run("EXISTS before damaged after"), 2);
}

#[test]
fn a_sidecar_whose_node_file_is_damaged_replays_after_a_salvage() {
    let mut redis = Redis::start(Flavor::Redis, &[]);
    redis.kill();
    let mut sidecar = Holdover::start(BINARY, &["--upstream", &redis.url()]);
    assert_eq!(sidecar.client().run("RPUSH list once"), 1);
    sidecar.kill();
    fs::write(sidecar.folder().join("node"), "garbage").unwrap();
    redis.restart();
    for advice in ["--salvage", "--adopt-journal"] {
        sidecar.launch(&[]);
        assert!(!sidecar.wait_for_exit().success() && sidecar.log().contains(advice));
        assert!(check(&sidecar, &["--salvage"]).0);
    }
    sidecar.restart_with(&["--adopt-journal", "yes"]);
    sidecar.wait_for_recovery();
    assert_eq!(redis.client().run("LRANGE list 0 -1").texts(), ["once"]);
}

#[test]
fn a_journal_that_cannot_grow_refuses_writes_and_keeps_what_it_acknowledged() {
    let mut server = Server::new("sh", |port, folder| {
        let script = "ulimit -f 400 && exec \"$@\"";
        ["-c", script, "sh", BINARY, "--port", port, "--dir", folder]
            .map(String::from)
            .into()
    });
    server.restart();
    let (mut client, element) = (server.client(), "x".repeat(1000));
    let mut push = || client.call(&["RPUSH", "list", &element]);
    let accepted = (0..10_000)
        .take_while(|_| push().as_error().is_none())
        .count() as i64;
    assert!(accepted > 100 && push().is_error("MISCONF"));
    assert_eq!(client.run("LLEN list"), accepted);
    server.restart();
    assert_eq!(server.client().run("LLEN list"), accepted);
}

#[test]
fn long_collections_that_change_during_compaction_are_saved_as_they_were() {
    let mut server = Holdover::start(BINARY, &[]);
    let mut client = server.client();
    let fill =
        "for i = 1, 12000 do redis.call('ZADD', 'z', i, i) redis.call('XADD', 's', i, 'a', i) end";
    client.run("SELECT 1");
    assert!(client.call(&["EVAL", fill, "0"]).is_null());
    client.run_all(&["EXPIRE z 1000", "BGREWRITEAOF"]);
    // The journal repeats these on top of the snapshot, so one that the snapshot has too counts twice.
    eventually("the compaction", || {
        client.run_all(&["ZINCRBY z 1 1", "XADD s * a 1"]);
        client.info("aof_rewrites") != "0" && client.info("aof_rewrite_in_progress") == "0"
    });
    let before = dump(&mut server.client());
    server.restart();
    assert!(dump(&mut server.client()) == before);
}
