//! What sessions promise, on the real clock and across the server's threads.

use std::time::{SystemTime, UNIX_EPOCH};

use holdover_testkit::{Client, Holdover, Value, eventually, eventually_eq};

use crate::BINARY;

fn start(args: &[&str]) -> Holdover {
    Holdover::start(BINARY, &[&["--threads", "2"], args].concat())
}

fn now_ms() -> i64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_millis() as i64
}

fn outlive(deadline: i64) {
    eventually("the deadline to pass", || now_ms() > deadline);
}

#[test]
fn an_overflowing_ttl_is_refused_and_leaves_the_key_alone() {
    let server = start(&[]);
    let replies =
        server
            .client()
            .run_all(&["SET k v", "EXPIRE k 18446744073709561", "GET k", "TTL k"]);
    assert_eq!(
        replies[1].as_error(),
        Some("ERR invalid expire time in 'expire' command")
    );
    assert_eq!((replies[2].text(), replies[3].integer()), ("v", -1));
}

#[test]
fn listings_do_not_show_expired_keys_that_still_await_the_sweep() {
    let server = start(&[]);
    let mut client = server.client();
    // The pause keeps the sweep away.
    client.run_all(&[
        "MULTI",
        "SET text v PX 30",
        "HSET hash f v",
        "PEXPIRE hash 30",
        "CLIENT PAUSE 60000 WRITE",
        "EXEC",
    ]);
    outlive(now_ms() + 30);
    assert_eq!(
        client.call_raw(&["SCAN", "0", "COUNT", "1000"]),
        b"*2\r\n$1\r\n0\r\n*0\r\n"
    );
    assert!(client.run("KEYS *").items().is_empty());
    assert!(client.run("RANDOMKEY").is_null());
    assert_eq!(client.run("DBSIZE"), 0);
}

#[test]
fn unread_keys_among_many_each_give_one_expired_event() {
    let server = start(&[
        "--notify-keyspace-events",
        "Ex",
        "--appendonly",
        "no",
        "--save",
        "",
    ]);
    let (mut writer, mut listener) = (server.client(), server.client());
    listener.run("SUBSCRIBE __keyevent@0__:expired");
    let lasting: Vec<_> = (0..100_000)
        .map(|n| format!("SET long:{n} v EX 3600"))
        .collect();
    writer.run_all(&lasting);
    let before = now_ms();
    writer.run_all(
        &(0..1000)
            .map(|n| format!("SET {n} v PX 100"))
            .collect::<Vec<_>>(),
    );
    let mut next_key = || {
        let event = listener.receive();
        assert!(now_ms() > before + 100);
        event.items()[2].text().parse().unwrap()
    };
    let mut keys: Vec<u32> = (0..1000).map(|_| next_key()).collect();
    keys.sort_unstable();
    assert_eq!(keys, (0..1000).collect::<Vec<_>>());
    assert_eq!(listener.run("PING").texts(), ["pong", ""]);
    assert_eq!(writer.info("expired_keys"), "1000");
}

#[test]
fn the_handshake_survives_errors_and_each_protocol_gets_its_own_shapes() {
    let server = start(&[]);
    let (mut old, mut new) = (server.client(), server.client().resp3());
    let replies = new.run_all(&[
        "HELLO 4",
        "CLIENT SETINFO lib-name test",
        "CLIENT MAINT_NOTIFICATIONS on",
        "nosuch",
        "HSET h f v",
    ]);
    assert!(replies[0].is_error("NOPROTO") && replies[1] == "OK");
    assert!(
        replies[2].is_error("ERR unknown subcommand") && replies[3].is_error("ERR unknown command")
    );
    for _ in 0..2 {
        assert_eq!(
            old.call_raw(&["HGETALL", "h"]),
            b"*2\r\n$1\r\nf\r\n$1\r\nv\r\n"
        );
        assert_eq!(
            new.call_raw(&["HGETALL", "h"]),
            b"%1\r\n$1\r\nf\r\n$1\r\nv\r\n"
        );
    }
}

#[test]
fn waiters_on_different_threads_are_served_in_order() {
    let server = start(&[]);
    let mut pusher = server.client();
    let mut block = |count: usize| {
        let mut waiter = server.client();
        waiter.send(&["BLPOP", "jobs", "0"]);
        eventually_eq(|| pusher.info("blocked_clients"), count.to_string());
        waiter
    };
    let mut waiters: Vec<Client> = (1..=6).map(&mut block).collect();
    assert_eq!(pusher.run("RPUSH jobs 0 1 2 3 4 5 6"), 7);
    for (job, waiter) in waiters.iter_mut().enumerate() {
        assert_eq!(waiter.receive().texts(), ["jobs", &job.to_string()]);
    }
    assert_eq!(pusher.run("LLEN jobs"), 1);
}

#[test]
fn a_ping_is_answered_after_the_invalidation_of_an_acknowledged_write() {
    let server = start(&[]);
    let (mut reader, mut writer) = (server.client().resp3(), server.client());
    for mode in ["CLIENT TRACKING on", "CLIENT TRACKING on BCAST"] {
        reader.run_all(&["CLIENT TRACKING off", mode]);
        for _ in 0..200 {
            reader.run("GET n");
            writer.run("INCR n");
            reader.send(&["PING"]);
            assert!(matches!(reader.receive(), Value::Push(_)));
            assert_eq!(reader.receive(), "PONG");
        }
    }
}

#[test]
fn a_subscriber_that_never_reads_is_disconnected() {
    let server = start(&["--client-output-buffer-limit", "pubsub 1mb 0 0"]);
    let (mut deaf, mut publisher) = (server.client(), server.client());
    deaf.run("SUBSCRIBE news");
    let message = "x".repeat(500_000);
    eventually("the subscriber to be dropped", || {
        publisher.call(&["PUBLISH", "news", &message]) == 0
    });
    assert!(server.log().contains("client-output-buffer-limit"));
}

#[test]
fn scripts_publish_select_and_wake_waiters_and_are_refused_what_clients_are() {
    let server = start(&[]);
    let [mut client, mut listener, mut waiter] = [(); 3].map(|()| server.client());
    listener.run("SUBSCRIBE news");
    waiter.run("SELECT 1");
    waiter.send(&["BLPOP", "jobs", "0"]);
    eventually_eq(|| client.info("blocked_clients"), "1");
    let mut eval = |script: &str| client.call(&["EVAL", script, "0"]);
    assert_eq!(
        eval(
            "redis.call('SELECT', 1) redis.call('RPUSH', 'jobs', 'one') return redis.call('PUBLISH', 'news', 'hi')"
        ),
        1
    );
    assert_eq!(listener.receive().texts(), ["message", "news", "hi"]);
    assert_eq!(waiter.receive().texts(), ["jobs", "one"]);
    assert!(
        eval("return redis.call('MULTI')")
            .is_error("ERR This Redis command is not allowed from script")
    );
    assert!(
        eval("return redis.call('INFO', 'server')")
            .text()
            .contains("redis_version:")
    );

    waiter.run_all(&["SET k v", "CONFIG SET maxmemory 1"]);
    assert!(eval("return redis.call('GET', 'k')").is_null());
    assert!(eval("return redis.call('SET', 'k', 'v')").is_error("OOM"));
}
