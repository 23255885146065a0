//! A sidecar's own clients that cache what they read.

use holdover_testkit::{Client, Flavor, Value, eventually};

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
