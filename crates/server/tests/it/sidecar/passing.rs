//! Normal mode: commands that are only passed on behave as they do upstream.

use holdover_testkit::{Flavor, Value, eventually_eq};

use super::start;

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
