//! Files and payloads go to real servers and back. `DEBUG DIGEST` says whether the data is the same.

use std::fs;

use holdover_keyspace::Stripes;
use holdover_rdb::{Dialect, dump_as, restore};
use holdover_testkit::{Client, Flavor, Redis, Value};

use crate::{SAMPLES, load, save};

const PEERS: [(Flavor, Dialect); 2] = [
    (Flavor::Redis, Dialect::Redis),
    (Flavor::Valkey, Dialect::Valkey),
];

fn fill(client: &mut Client, has_field_deadlines: bool) {
    client.run("FLUSHALL");
    let args = [
        "EVAL",
        include_str!("../samples/fill.lua"),
        "0",
        "field deadlines",
    ];
    assert!(
        client
            .call(&args[..3 + usize::from(has_field_deadlines)])
            .is_null()
    );
}

/// The digest leaves out the exact deadlines and a stream's last id.
fn fingerprint(client: &mut Client) -> Vec<Value> {
    let mut facts = client.run_all(&[
        "DEBUG DIGEST",
        "PEXPIRETIME string:expiring",
        "HPEXPIRETIME hash:small FIELDS 2 12 13",
        "HPEXPIRETIME hash:large FIELDS 3 field1 field2 field3",
        "XREVRANGE stream:long + -",
        "XREVRANGE stream:wide + -",
    ]);
    facts.extend(
        client
            .run("XINFO STREAM stream:empty")
            .get("last-generated-id")
            .cloned(),
    );
    facts
}

fn make_it_load(server: &Redis, file: &[u8]) {
    fs::write(server.folder().join("dump.rdb"), file).unwrap();
    assert_eq!(server.client().run("DEBUG RELOAD NOSAVE"), "OK");
}

fn saved_by(server: &Redis) -> Vec<u8> {
    assert_eq!(server.client().run("SAVE"), "OK");
    fs::read(server.folder().join("dump.rdb")).unwrap()
}

#[test]
fn every_sample_comes_out_as_a_file_that_both_servers_load() {
    for (flavor, dialect) in PEERS {
        let server = Redis::start(flavor, &["--sanitize-dump-payload", "yes"]);
        let mut client = server.client();
        for (index, (sample, has_field_deadlines)) in SAMPLES.into_iter().enumerate() {
            fill(&mut client, has_field_deadlines);
            let expected = fingerprint(&mut client);
            for is_exact in [true, false] {
                let once = save(&load(sample).unwrap(), dialect, is_exact);
                make_it_load(&server, &save(&load(&once).unwrap(), dialect, is_exact));
                assert!(
                    fingerprint(&mut client) == expected,
                    "sample {index} in {dialect:?}"
                );
            }
        }
    }
}

#[test]
fn the_version_is_the_oldest_that_holds_the_data() {
    let header = |sample: usize, dialect| {
        let keyspace = load(SAMPLES[sample].0).unwrap();
        let newest = if dialect == Dialect::Redis {
            b"REDIS0014"
        } else {
            b"VALKEY080"
        };
        assert!(save(&keyspace, dialect, true).starts_with(newest));
        keyspace.lock(Stripes::ALL, 0).remove(b"stream:wide");
        save(&keyspace, dialect, true)[..9].to_vec()
    };
    for dialect in [Dialect::Redis, Dialect::Valkey] {
        assert_eq!(header(0, dialect), b"REDIS0009");
        assert_eq!(header(1, dialect), b"REDIS0010");
    }
    assert_eq!(header(3, Dialect::Redis), b"REDIS0012");
    assert_eq!(header(3, Dialect::Valkey), b"VALKEY080");
}

#[test]
fn payloads_go_both_ways() {
    for (flavor, dialect) in PEERS {
        let server = Redis::start(flavor, &["--sanitize-dump-payload", "yes"]);
        let mut client = server.client();
        fill(&mut client, true);
        let history = |client: &mut Client| {
            let info = client.run("XINFO STREAM stream:long");
            [
                "entries-added",
                "max-deleted-entry-id",
                "recorded-first-entry-id",
            ]
            .map(|name| info.get(name).cloned())
        };
        let expected = (fingerprint(&mut client), history(&mut client));
        for key in client
            .run("KEYS *")
            .items()
            .iter()
            .map(|key| key.as_bytes().unwrap())
        {
            let value = restore(client.call(&[b"DUMP", key]).as_bytes().unwrap()).unwrap();
            let deadline = client
                .call(&[b"PEXPIRETIME", key])
                .integer()
                .max(0)
                .to_string();
            let payload = dump_as(value.content(), dialect);
            assert_eq!(
                client.call(&[
                    b"RESTORE",
                    key,
                    deadline.as_bytes(),
                    &payload,
                    b"REPLACE",
                    b"ABSTTL"
                ]),
                "OK"
            );
        }
        assert!((fingerprint(&mut client), history(&mut client)) == expected);
    }
}

#[test]
fn a_large_file_loads_into_tables_sized_beforehand() {
    let server = Redis::start(Flavor::Redis, &["--rdbchecksum", "no"]);
    server.client().run_all(&[
        "DEBUG POPULATE 120000",
        "DEBUG QUICKLIST-PACKED-THRESHOLD 1",
        "RPUSH plain one two",
    ]);
    let digest = server.client().run("DEBUG DIGEST");
    let keyspace = load(&saved_by(&server)).unwrap();
    assert_eq!(
        keyspace
            .lock(Stripes::ALL, 0)
            .text(b"key:777")
            .unwrap()
            .unwrap(),
        b"value:777"
    );
    make_it_load(&server, &save(&keyspace, Dialect::Redis, true));
    assert_eq!(server.client().run("DEBUG DIGEST"), digest);
}

#[test]
fn what_cannot_be_held_stops_the_load_by_name() {
    let server = Redis::start(Flavor::Redis, &["--databases", "20"]);
    let function = "#!lua name=lib\nredis.register_function('f',function()end)";
    let cases: [(&[&[&str]], &[&str]); 5] = [
        (
            &[&["XGROUP", "CREATE", "jobs", "g", "$", "MKSTREAM"]],
            &["consumer groups", "\"jobs\""],
        ),
        (
            &[&["XADD", "jobs", "IDMP", "p", "i", "*", "f", "v"]],
            &["idempotent", "\"jobs\""],
        ),
        (&[&["ARSET", "cells", "0", "v"]], &["array", "\"cells\""]),
        (
            &[&["SELECT", "16"], &["SET", "far", "v"]],
            &["database 16", "\"far\""],
        ),
        (&[&["FUNCTION", "LOAD", function]], &["FUNCTION FLUSH"]),
    ];
    for (commands, words) in cases {
        let mut client = server.client();
        client.run("FLUSHALL");
        assert!(
            client
                .pipeline(commands)
                .iter()
                .all(|reply| reply.as_error().is_none())
        );
        let message = load(&saved_by(&server)).err().unwrap().to_string();
        assert!(words.iter().all(|word| message.contains(word)), "{message}");
    }
}
