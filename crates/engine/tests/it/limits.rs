//! Clients that ask for too much or read too little.

use holdover_engine::{Peer, Refusal};

use crate::support::{Caller, Rig};

#[test]
fn a_subscriber_that_never_reads_is_closed_and_others_miss_nothing() {
    let rig = Rig::new(&["client-output-buffer-limit pubsub 64kb 0 0"]);
    let [mut deaf, mut keen, mut publisher] = [(); 3].map(|()| rig.caller());
    deaf.run("SUBSCRIBE news");
    keen.run("SUBSCRIBE news");
    let publish = format!("PUBLISH news {}", "x".repeat(1000));
    for _ in 0..500 {
        publisher.run(&publish);
        deaf.session.handle_wake();
        assert_eq!(keen.take().len(), 1);
    }
    assert!(deaf.session.is_killed() && !keen.session.is_killed());
}

#[test]
fn the_soft_output_limit_is_tolerated_for_its_seconds() {
    let rig = Rig::new(&[]);
    let (mut deaf, mut publisher) = (rig.caller(), rig.caller());
    deaf.run("SUBSCRIBE news");
    publisher.talk("CONFIG SET client-output-buffer-limit \"pubsub 0 10 5\"; PUBLISH news x");
    for is_killed in [false, true] {
        rig.clock.advance(5000);
        publisher.run("PUBLISH news x");
        assert_eq!(deaf.session.is_killed(), is_killed);
    }
}

#[test]
fn a_pipeline_of_large_replies_waits_for_its_reader() {
    let rig = Rig::new(&[]);
    let mut caller = rig.caller();
    caller.run("SETRANGE big 99999 x");
    caller.send(&["GET big"; 100].join("; "));
    assert!(!caller.session.wants_input());
    assert_eq!(rig.engine.stats().hits, 3);
    assert_eq!(caller.take().len(), 100);
}

#[test]
fn a_transaction_whose_replies_pass_the_limit_still_runs_whole() {
    let rig = Rig::new(&["client-output-buffer-limit normal 150kb 0 0"]);
    let mut caller = rig.caller();
    caller.run("SETRANGE big 99999 x");
    caller.send("MULTI; GET big; INFO; GET big; CONFIG GET port; GET big; SET last v; EXEC");
    assert!(caller.session.is_killed());
    assert_eq!(rig.caller().run("GET last"), "v");
}

#[test]
fn a_full_tracking_table_invalidates_what_it_forgets() {
    let rig = Rig::new(&["tracking-table-max-keys 10"]);
    let mut reader = rig.caller().resp3();
    reader.run("CLIENT TRACKING on NOLOOP");
    let reads: Vec<_> = (0..100).map(|n| format!("GET k{n}")).collect();
    assert_eq!(
        reader.talk(&reads.join("; ")).matches("invalidate").count(),
        90
    );
    assert_eq!(reader.info("tracking_total_keys"), "10");
    reader.run("RESET");
    assert_eq!(reader.info("tracking_total_keys"), "0");
    let prefixes: String = (0..1025).map(|n| format!(" PREFIX {n}:")).collect();
    assert!(
        reader
            .run(&format!("CLIENT TRACKING on BCAST{prefixes}"))
            .is_error("ERR a client may track at most")
    );
}

#[test]
fn swapping_databases_and_losing_the_redirect_are_announced() {
    let rig = Rig::new(&[]);
    let (mut reader, target, mut writer) = (rig.caller().resp3(), rig.caller(), rig.caller());
    reader.run("CLIENT TRACKING on");
    writer.run("SWAPDB 0 1");
    assert_eq!(reader.take_text(), ">2 $10 invalidate _");
    reader.talk("CLIENT TRACKING on REDIRECT 2; GET k");
    drop(target);
    writer.run("SET k v");
    assert_eq!(reader.take_text(), ">2 $21 tracking-redir-broken :2");
}

#[test]
fn eviction_keeps_memory_near_the_limit_and_is_announced() {
    for policy in ["allkeys-lru", "allkeys-s3fifo", "volatile-ttl"] {
        let rig = Rig::new(&[
            "maxmemory 1mb",
            &format!("maxmemory-policy {policy}"),
            "notify-keyspace-events Ee",
        ]);
        let (mut writer, mut listener) = (rig.caller(), rig.caller());
        listener.run("SUBSCRIBE __keyevent@0__:evicted");
        let value = "v".repeat(1000);
        for n in 0..3000 {
            assert_eq!(writer.run(&format!("SET k{n} {value} EX 100")), "OK");
        }
        let stats = rig.engine.stats();
        assert!(
            (900 << 10..1040 << 10).contains(&stats.used_memory),
            "{policy}: {stats:?}"
        );
        assert_eq!(stats.keys + stats.evicted_keys as usize, 3000);
        assert_eq!(listener.take().len() as u64, stats.evicted_keys);

        writer.run("CONFIG SET maxmemory 500kb");
        rig.maintain();
        assert!(rig.engine.stats().used_memory < 520 << 10);
    }
}

#[test]
fn expired_keys_make_room_before_a_write_is_refused() {
    let rig = Rig::new(&["maxmemory 200kb"]);
    let mut caller = rig.caller();
    assert!(
        caller
            .talk("SETRANGE big 300000 x; PEXPIRE big 10; SET k v")
            .contains("-OOM")
    );
    rig.clock.advance(11);
    assert_eq!(caller.run("SET k v"), "OK");
}

#[test]
fn connections_past_maxclients_or_from_afar_are_refused() {
    let rig = Rig::new(&["maxclients 2"]);
    let connect = |peer| Caller::from_peer(&rig.engine, peer).err();
    let near = Peer {
        is_loopback: true,
        ..Peer::default()
    };
    let mut first = rig.caller();
    assert_eq!(connect(Peer::default()), Some(Refusal::ProtectedMode));
    first.run("CONFIG SET requirepass secret");
    assert_eq!(connect(Peer::default()), None);
    let second = rig.caller();
    assert_eq!(connect(near.clone()), Some(Refusal::TooManyClients));
    assert_eq!(connect(Peer::in_process()), None);
    drop(second);
    assert_eq!(connect(near), None);
    assert_eq!(first.info("rejected_connections"), "2");
}

#[test]
fn malformed_input_and_http_end_the_connection_without_running_what_follows() {
    let rig = Rig::new(&[]);
    for input in [
        "*1\r\n$x\r\n",
        "POST / HTTP/1.1\r\n",
        "GET / HTTP/1.1\r\nHost: localhost\r\n",
        "QUIT\r\n",
    ] {
        let mut caller = rig.caller();
        caller
            .session
            .handle_input(format!("INCR before\r\n{input}INCR after\r\n").as_bytes());
        assert!(caller.session.is_closing(), "{input}");
    }
    assert_eq!(rig.caller().talk("MGET before after"), "*2 $1 4 $-1");
}

#[test]
fn no_arguments_make_a_command_panic_or_leave_half_a_reply() {
    #[rustfmt::skip]
    const WORDS: &[&str] = &[
        "k", "0", "1", "2", "3", "-1", "9223372036854775807", "-9223372036854775808", "\"\"", "*", "on", "off", "yes",
        "id", "list", "kill", "get", "set", "info", "docs", "getkeys", "usage", "help", "tracking", "bcast", "prefix",
        "redirect", "unblock", "pause", "reply", "skip", "setname", "auth", "type", "numsub", "maxmemory", "timeout",
    ];
    let own = [
        "client", "command", "config", "hello", "info", "memory", "pubsub", "slowlog", "select",
        "auth", "watch",
    ];
    let bare = [
        "multi",
        "exec",
        "reset",
        "subscribe k",
        "unsubscribe",
        "monitor",
        "get k",
        "rpush k 1",
        "blpop k 1",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..150 {
        let rig = Rig::new(&[]);
        let mut callers = [rig.caller(), rig.caller()];
        for _ in 0..100 {
            let mut line = vec![random.choice(own).unwrap()];
            line.extend((0..random.usize(..5)).map(|_| WORDS[random.usize(..WORDS.len())]));
            let line = if random.u8(..4) == 0 {
                random.choice(bare).unwrap().into()
            } else {
                line.join(" ")
            };
            callers[random.usize(..2)].talk(&line);
            rig.clock.advance(100);
        }
        drop(callers);
        assert_eq!(rig.engine.stats().clients, Default::default());
    }
}

#[test]
fn a_glob_past_a_limit_is_refused_wherever_one_is_taken() {
    let rig = Rig::new(&[]);
    let mut caller = rig.caller();
    caller.talk("HSET h f v; SADD s m; ZADD z 1 m");
    for command in [
        "KEYS",
        "SCAN 0 MATCH",
        "HSCAN h 0 MATCH",
        "SSCAN s 0 MATCH",
        "ZSCAN z 0 MATCH",
        "PSUBSCRIBE fine*",
        "PUBSUB CHANNELS",
        "PUBSUB SHARDCHANNELS",
        "CONFIG GET",
        "COMMAND LIST FILTERBY PATTERN",
    ] {
        let reply = caller.run(&format!("{command} *{}*", "?".repeat(129)));
        assert!(reply.is_error("ERR the parts of a pattern"), "{command}");
    }
    assert_eq!(caller.run("PUBSUB NUMPAT"), 0);
}
