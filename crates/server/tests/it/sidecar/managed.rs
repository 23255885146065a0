//! Upstreams as managed services give them: behind Sentinel, or over TLS with a restricted user.

use holdover_testkit::{
    Certificates, Flavor, Holdover, Redis, Sentinel, eventually, eventually_eq,
};

use super::FLAVORS;
use crate::BINARY;

#[test]
fn a_sentinel_failover_is_followed_and_loses_no_outage_write() {
    let mut group = Sentinel::start(Flavor::Redis, &[]);
    let holdover = Holdover::sidecar(BINARY, &group.url(), &["--upstream-timeout", "20000"]);
    let mut client = holdover.client();
    assert_eq!(client.run_all(&["SET held old", "WAIT 1 0"])[1], 1);
    assert!(!holdover.log().contains("fallback"));
    let old = group.primary_index();
    group.primary().kill();
    holdover.wait_for_mode("fallback");
    assert_eq!(client.run("GET held"), "old");
    client.run_all(&["SET held new", "RPUSH log a b"]);
    holdover.wait_for_recovery();
    let mut promoted = group.nodes[1 - old].client();
    assert_eq!(
        (
            promoted.run("GET held").text(),
            promoted.run("LLEN log").integer()
        ),
        ("new", 2)
    );
}

#[test]
fn a_primary_that_is_demoted_alive_is_left() {
    let mut group = Sentinel::start(Flavor::Valkey, &[]);
    let holdover = Holdover::sidecar(
        BINARY,
        &group.url(),
        &["--relaxed", "*", "--upstream-timeout", "20000"],
    );
    let mut client = holdover.client();
    client.run_all(&["SET k old", "WAIT 1 0"]);
    group.fail_over();
    let mut promoted = group.primary().client();
    promoted.run("SET k new");
    eventually_eq(|| client.run("GET k"), "new");
    holdover.wait_for_recovery();
    client.run("SET k newer");
    eventually_eq(|| promoted.run("GET k"), "newer");
}

#[test]
fn a_restricted_user_over_tls_rides_out_a_restart_and_a_freeze() {
    let certificates = Certificates::generate();
    for flavor in FLAVORS {
        let user = [
            "--user",
            "app",
            "on",
            ">secret",
            "~app:*",
            "+@all",
            "-@dangerous",
            "%R~fixed:*",
        ];
        let (mut redis, port) = certificates.start_redis(flavor, &user);
        let url = format!("rediss://app:secret@localhost:{}", port.number());
        let files = [
            "--upstream-ca-file",
            &certificates.ca,
            "--upstream-cert-file",
            &certificates.client_cert,
            "--upstream-key-file",
            &certificates.client_key,
        ];
        let own = [
            "--upstream",
            &url,
            "--upstream-prefix",
            "app:holdover:",
            "--requirepass",
            "local",
            "--upstream-timeout",
            "2000",
        ];
        let holdover = Holdover::start(BINARY, &[&files[..], &own].concat());
        holdover.wait_for_recovery();
        let mut client = holdover.client();
        client.run("HSET app:cart a 1");
        assert!(client.run("SET fixed:k v").is_error("NOPERM"));
        redis.kill();
        holdover.wait_for_mode("fallback");
        client.run_all(&["HSET app:cart b 2", "SET fixed:k v", "SET app:k v"]);
        redis.restart();
        holdover.wait_for_recovery();
        assert_eq!(
            (
                redis.client().run("HLEN app:cart").integer(),
                redis.client().run("GET app:k").text()
            ),
            (2, "v")
        );
        assert_eq!(holdover.info("holdover_conflicts"), "1");

        redis.freeze();
        client.call(&["SET", "app:k", &"x".repeat(100_000)]);
        client.run("SET app:k newer");
        redis.thaw();
        holdover.wait_for_recovery();
        assert_eq!(redis.client().run("GET app:k"), "newer");
        assert!(
            !holdover.log().contains("could not be replayed"),
            "{}",
            holdover.log()
        );
    }
}

#[test]
fn missing_rights_show_before_an_outage_and_break_no_transaction() {
    let redis = Redis::start(
        Flavor::Redis,
        &[
            "--user", "app", "on", ">secret", "~app:*", "+@all", "-multi", "-select",
        ],
    );
    let url = format!("redis://app:secret@{}", redis.address());
    let holdover = Holdover::sidecar(BINARY, &url, &["--requirepass", "local"]);
    eventually("the warning", || holdover.log().contains("upstream-prefix"));
    let mut client = holdover.client();
    assert!(client.run_all(&["MULTI", "SET app:k v", "EXEC"])[2].is_error("EXECABORT"));
    assert!(
        client.run_all(&["SELECT 1", "SET app:k v"])[1]
            .as_error()
            .is_some()
    );
    assert_eq!(redis.client().run("DBSIZE"), 0);
    assert_eq!(
        client.run_all(&["SELECT 0", "HSET app:h a 1", "HSET app:h b 2", "HLEN app:h"])[3],
        2
    );
}

#[test]
fn a_replica_is_not_written_to_even_if_it_would_allow_it() {
    let primary = Redis::start(Flavor::Redis, &[]);
    let replica = Redis::replica_of(&primary, Flavor::Redis, &["--replica-read-only", "no"]);
    let holdover = Holdover::start(BINARY, &["--upstream", &replica.url()]);
    eventually("the cause", || holdover.log().contains("is a replica"));
    assert_eq!(holdover.client().run("SET k v"), "OK");
    assert!(replica.client().run("GET k").is_null());
    replica.client().run("REPLICAOF NO ONE");
    eventually_eq(|| replica.client().run("GET k"), "v");
}
