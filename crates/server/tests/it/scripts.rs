//! Scripts through the real binary.

use holdover_testkit::{Holdover, eventually};

use crate::BINARY;

fn one_thread(extra: &[&str]) -> Holdover {
    Holdover::start(
        BINARY,
        &[&["--threads", "1", "--busy-reply-threshold", "10"], extra].concat(),
    )
}

#[test]
fn an_endless_script_can_be_killed_on_one_thread() {
    let holdover = one_thread(&[]);
    let (mut caller, mut other) = (holdover.client(), holdover.client());
    assert!(other.run("SCRIPT KILL").is_error("NOTBUSY"));
    caller.send(&["EVAL", "while true do redis.call('get', 'k') end", "0"]);
    caller.send(&["ECHO", "next"]);
    eventually("others get BUSY", || other.run("GET k").is_error("BUSY"));
    assert_eq!(holdover.client().run("SCRIPT KILL"), "OK");
    assert!(caller.receive().is_error("ERR Script killed by user"));
    assert_eq!(caller.receive(), "next");
    assert_eq!(other.run("SET k v"), "OK");
}

#[test]
fn a_slow_script_writes_once_and_durably() {
    let mut holdover = one_thread(&[]);
    let spin = "local start = os.clock() while os.clock() - start < 0.05 do end";
    let (early, late) = (
        format!("local n = redis.call('incr', 'n') {spin} return n"),
        format!("{spin} return redis.call('incr', 'n')"),
    );
    assert_eq!(holdover.client().call(&["EVAL", &early, "0"]), 1);
    assert_eq!(holdover.client().call(&["EVAL", &late, "0"]), 2);
    holdover.kill();
    holdover.restart();
    assert_eq!(holdover.client().run("GET n"), "2");
}

#[test]
fn an_endless_script_that_wrote_is_stopped_at_the_time_limit() {
    let holdover = one_thread(&["--script-time-limit", "100"]);
    let reply =
        holdover
            .client()
            .call(&["EVAL", "redis.call('set', 'k', 'v') while true do end", "0"]);
    assert!(
        reply.is_error("ERR Script stopped for running longer"),
        "{reply:?}"
    );
    assert_eq!(holdover.client().run("GET k"), "v");
}

#[test]
fn a_shutdown_stops_an_endless_script() {
    let mut holdover = one_thread(&[]);
    let (mut caller, mut other) = (holdover.client(), holdover.client());
    caller.send(&["EVAL", "while true do end", "0"]);
    eventually("others get BUSY", || other.run("PING").is_error("BUSY"));
    assert!(holdover.terminate().success());
}

#[test]
fn no_key_expires_inside_a_script() {
    let holdover = Holdover::start(BINARY, &[]);
    let script = "redis.call('set', 'k', 'v', 'px', 20)
        local start = os.clock() while os.clock() - start < 0.05 do end
        return redis.call('exists', 'k')";
    let mut client = holdover.client();
    assert_eq!(client.call(&["EVAL", script, "0"]), 1);
    eventually("the key expires afterwards", || client.run("EXISTS k") == 0);
}

#[test]
fn a_script_can_select_publish_and_read_the_time() {
    let holdover = Holdover::start(BINARY, &[]);
    let (mut client, mut subscriber) = (holdover.client(), holdover.client());
    subscriber.run("SUBSCRIBE news");
    let script = "redis.call('select', 1) redis.call('set', 'k', #redis.call('time')) return redis.call('publish', 'news', 'hi')";
    assert_eq!(client.call(&["EVAL", script, "0"]), 1);
    assert_eq!(subscriber.receive().texts(), ["message", "news", "hi"]);
    assert!(client.run("GET k").is_null());
    assert_eq!(client.run_all(&["SELECT 1", "GET k"])[1], "2");
}

#[test]
fn a_script_can_count_subscribers_and_measure_keys() {
    let holdover = Holdover::start(BINARY, &[]);
    let (mut client, mut subscriber) = (holdover.client(), holdover.client());
    subscriber.run("SUBSCRIBE news");
    client.run("SET k v");
    for line in [
        "PUBSUB NUMSUB news other",
        "PUBSUB CHANNELS n*",
        "MEMORY USAGE k",
    ] {
        let call = ["EVAL_RO", "return redis.call(unpack(ARGV))", "0"];
        let reply = client.call(&Vec::from_iter(call.into_iter().chain(line.split(' '))));
        assert!(reply.as_error().is_none(), "{reply:?}");
        assert_eq!(reply, client.run(line));
    }
}
