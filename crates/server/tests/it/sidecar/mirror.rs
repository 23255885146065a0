//! `--mirror`: every matching key is held, so a miss is a true miss.

use holdover_testkit::{Flavor, Redis, eventually, eventually_eq};

use super::{FLAVORS, Node};

fn wait_until_ready(node: &Node) {
    eventually_eq(|| node.holdover.info("holdover_mirror_ready"), "1");
}

/// Cuts the node off once it shows `key`. The mirror's connection is not the one that reads use.
fn cut_once_mirrored(node: &mut Node, key: &str) {
    eventually("the mirror to catch up", || {
        wait_until_ready(node);
        super::pause(50);
        node.cut();
        let has_key = node.client.call(&["EXISTS", key]) == 1;
        if !has_key {
            node.heal();
        }
        has_key
    });
}

#[test]
fn unread_keys_are_loaded_kept_current_and_loaded_again_after_a_gap() {
    for flavor in FLAVORS {
        let redis = Redis::start(flavor, &[]);
        let mut direct = redis.client();
        direct.run_all(&[
            "DEBUG POPULATE 1500 login",
            "DEBUG POPULATE 1500 other",
            "HSET flag:x on 1",
            "SELECT 3",
            "SET login:far v",
            "SELECT 0",
        ]);
        let mut node = Node::start(&redis, &["--mirror", "login:*", "--mirror", "flag:?"]);
        wait_until_ready(&node);
        direct.run_all(&[
            "DEL login:1",
            "SET login:2 changed EX 100",
            "SADD login:new a",
        ]);
        cut_once_mirrored(&mut node, "login:new");
        assert_eq!(
            (
                node.run("GET login:2").text(),
                node.run("HGET flag:x on").text()
            ),
            ("changed", "1")
        );
        assert_eq!(node.run("EXISTS login:1 other:1"), 0);
        assert_eq!(node.run("KEYS login:*").items().len(), 1500);
        assert_eq!(
            node.run("SCAN 0 MATCH login:n* COUNT 9999").items()[1].texts(),
            ["login:new"]
        );
        node.assert_refused("KEYS *", "--mirror");
        assert_eq!(
            node.client
                .run_all(&["SELECT 3", "GET login:far", "SELECT 0"])[1],
            "v"
        );

        direct.run_all(&["DEL login:3", "SET login:gap v"]);
        node.heal();
        cut_once_mirrored(&mut node, "login:gap");
        assert!(node.run("GET login:3").is_null());
    }
}

#[test]
fn a_mirror_that_does_not_fit_says_so_and_one_that_fits_is_never_evicted() {
    let redis = Redis::start(Flavor::Redis, &[]);
    redis
        .client()
        .run_all(&["DEBUG POPULATE 300 big 100000", "DEBUG POPULATE 100 small"]);
    let mut node = Node::start(&redis, &["--mirror", "big:*", "--maxmemory", "12mb"]);
    eventually("the error", || {
        node.holdover.log().contains("the mirror does not fit")
    });
    assert_eq!(
        (
            node.number("holdover_mirror_ready"),
            node.run("STRLEN big:7").integer()
        ),
        (0, 100_000)
    );

    let mut node = Node::start(&redis, &["--mirror", "small:*", "--maxmemory", "12mb"]);
    wait_until_ready(&node);
    (0..900).for_each(|index| drop(node.run(&format!("GET big:{}", index / 3))));
    node.cut();
    assert!(node.number("evicted_keys") > 0);
    assert_eq!(node.run("KEYS small:*").items().len(), 100);
}
