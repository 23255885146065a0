//! A sidecar's own clients that cache what they read.

use holdover_testkit::{Client, Cluster, Flavor, Holdover, Value, eventually};

use super::{Node, start};

fn tracking_client(node: &Node) -> Client {
    let mut client = node.holdover.client().resp3();
    assert_eq!(client.run("CLIENT TRACKING ON"), "OK");
    client
}

/// Whether an invalidation comes before the answer to a `PING`.
fn is_invalidated(client: &mut Client) -> bool {
    client.send(&["PING"]);
    let pushes = std::iter::repeat_with(|| client.receive()).take_while(|reply| *reply != "PONG");
    pushes.filter(|push| matches!(push, Value::Push(_))).count() > 0
}

#[test]
fn reads_that_are_only_passed_on_are_tracked() {
    let (redis, node) = start(Flavor::Redis, &["--strict", "watched"]);
    let (mut client, mut direct) = (tracking_client(&node), redis.client());
    direct.run_all(&["GEOADD places 1 1 a", "PFADD b x"]);
    for (read, write) in [
        ("GEOHASH places a", "GEOADD places 2 2 a"),
        ("PFCOUNT a b", "PFADD b y"),
    ] {
        assert!(client.run(read).as_error().is_none());
        assert!(!is_invalidated(&mut client));
        direct.run(write);
        assert!(is_invalidated(&mut client), "{read}");
    }

    client.run_all(&["WATCH other", "GET watched"]);
    direct.run("SET watched new");
    assert!(is_invalidated(&mut client));
}

#[test]
fn what_was_read_during_replay_does_not_stay_cached() {
    let (redis, mut node) = start(Flavor::Valkey, &[]);
    node.cut();
    node.accept(&["SET k ours"]);
    let mut direct = redis.client();
    direct.run("CONFIG SET maxmemory 1");
    node.proxy.heal();
    node.holdover.wait_for_mode("recovering");
    let mut client = tracking_client(&node);
    assert_eq!(client.run("GET k"), "ours");
    direct.run("CONFIG SET maxmemory 0");
    node.holdover.wait_for_recovery();
    direct.run("SET k theirs");
    eventually("the invalidation", || is_invalidated(&mut client));
}

#[test]
fn a_blocking_read_is_tracked_in_either_mode() {
    let (redis, mut node) = start(Flavor::Redis, &[]);
    let mut client = tracking_client(&node);
    node.accept(&["XADD log 1-1 a 1"]);
    let read = |client: &mut Client| {
        assert!(
            client
                .run("XREAD BLOCK 0 STREAMS log 0")
                .get("log")
                .is_some()
        );
    };
    read(&mut client);
    redis.client().run("XADD log 2-1 a 1");
    assert!(is_invalidated(&mut client));

    // A wait holds back no other key's invalidation.
    client.run("GET other");
    client.send(&["BLPOP", "jobs", "0"]);
    redis.client().run("SET other 1");
    assert!(matches!(client.receive(), Value::Push(_)));

    node.cut();
    node.accept(&["DEL log", "XADD log 3-1 a 1"]);
    let mut client = tracking_client(&node);
    read(&mut client);
    node.accept(&["XADD log 4-1 a 1"]);
    assert!(is_invalidated(&mut client));
}

#[test]
fn in_fallback_what_a_transaction_reads_and_then_changes_is_invalidated_after_it() {
    let (_redis, node) = start(Flavor::Redis, &["--local", "*"]);
    node.cut();
    for opening in ["PING", "WATCH other"] {
        let mut client = tracking_client(&node);
        client.run_all(&[opening, "MULTI", "GET k", "INCR k"]);
        client.send(&["EXEC"]);
        while matches!(client.receive(), Value::Push(_)) {}
        assert!(is_invalidated(&mut client), "{opening}");
    }
}

#[test]
fn no_invalidation_overtakes_a_read_that_spans_shards() {
    let mut cluster = Cluster::start(Flavor::Valkey, 2, &[]);
    let holdover = Holdover::sidecar(
        crate::BINARY,
        &cluster.url(),
        &["--upstream-timeout", "20000"],
    );
    let [quick, slow] = [0, 1].map(|shard| cluster.key_on(shard, "k"));
    let mut client = holdover.client().resp3();
    client.run("CLIENT TRACKING ON");
    cluster.nodes[1].freeze();
    client.send(&["MGET", &quick, &slow]);
    eventually("the first part's answer", || {
        holdover.info("tracking_total_keys") == "1"
    });
    cluster.run(&format!("SET {quick} new"));
    assert_eq!(holdover.client().run(&format!("GET {quick}")), "new");
    cluster.nodes[1].thaw();
    assert_eq!(client.receive().items(), [Value::Null, Value::Null]);
    assert!(is_invalidated(&mut client));
}

#[test]
fn options_that_a_sidecar_cannot_honour_are_refused() {
    let (_redis, mut node) = start(Flavor::Redis, &[]);
    for option in ["BCAST", "NOLOOP"] {
        let line = format!("CLIENT TRACKING ON {option}");
        let refusal = format!("ERR {option} is not available with an upstream");
        assert!(node.run(&line).is_error(&refusal));
        let replies = node.client.run_all(&["MULTI", &line, "EXEC"]);
        assert!(replies[2].items()[0].is_error(&refusal), "{replies:?}");
        assert_eq!(node.run("CLIENT GETREDIR"), -1);
    }
}
