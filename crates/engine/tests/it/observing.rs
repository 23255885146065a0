//! What operators and client libraries read: INFO, CLIENT LIST, COMMAND, SLOWLOG and MONITOR.

use holdover_engine::{NeedsSession, settings::Login};
use holdover_resp::Reply;

use crate::support::{Rig, settings};

#[test]
fn info_has_what_client_libraries_read_and_counts_traffic() {
    let rig = Rig::new(&[]);
    let mut caller = rig.caller();
    let hello = caller.run("HELLO");
    assert_eq!(*hello.get("server").unwrap(), "redis");
    assert_eq!(
        hello.get("version").unwrap().text(),
        caller.info("redis_version")
    );
    rig.caller()
        .talk("SET k v; CONFIG RESETSTAT; GET k; GET none; GET none; nosuch; INCR k");
    let expected = [
        ("loading", "0"),
        ("role", "master"),
        ("maxmemory_policy", "noeviction"),
        ("holdover_mode", "standalone"),
        ("holdover_pending", "0"),
        ("connected_clients", "1"),
        ("keyspace_misses", "2"),
        ("total_error_replies", "2"),
        ("db0", "keys=1,expires=0,avg_ttl=0"),
    ];
    for (field, value) in expected {
        assert_eq!(caller.info(field), value, "{field}");
    }
    assert_eq!(
        caller
            .run("INFO CLUSTER keyspace")
            .text()
            .matches("# ")
            .count(),
        2
    );
    assert_eq!(caller.talk("TIME"), "*2 $10 1700000000 $1 0");
    assert!(caller.run("MEMORY USAGE k").integer() > 2);
}

#[test]
fn rates_and_latencies_are_sampled() {
    let rig = Rig::new(&[]);
    let mut caller = rig.caller();
    rig.maintain();
    caller.talk(&["GET k"; 1270].join("; "));
    rig.clock.advance(2000);
    rig.maintain();
    let stats = rig.engine.stats();
    assert_eq!(
        (
            stats.traffic.commands,
            stats.commands_per_second,
            stats.latency.count
        ),
        (1270, 635, 10)
    );
}

#[test]
fn client_list_describes_each_connection() {
    let rig = Rig::new(&[]);
    let [mut worker, mut listener, mut operator] = [(); 3].map(|()| rig.caller());
    worker
        .talk("CLIENT SETNAME bull:jobs; CLIENT SETINFO lib-name ioredis; SELECT 2; BLPOP jobs 0");
    listener.talk("HELLO 3; PSUBSCRIBE a*");
    rig.clock.advance(5000);
    let list = operator.run("CLIENT LIST");
    let expected: [&[&str]; 3] = [
        &[
            "id=1",
            "addr=127.0.0.1:5000",
            "name=bull:jobs",
            "flags=b",
            "db=2",
            "cmd=blpop",
            "idle=5",
            "lib-name=ioredis",
        ],
        &["id=2", "flags=P", "psub=1", "resp=3"],
        &[
            "id=3",
            "flags=N",
            "age=5",
            "idle=0",
            "cmd=client|list",
            "user=default",
        ],
    ];
    assert_eq!(list.text().lines().count(), 3);
    for (line, fields) in list.text().lines().zip(expected) {
        assert!(
            fields
                .iter()
                .all(|field| line.split(' ').any(|word| word == *field)),
            "{line}"
        );
    }
    assert_eq!(operator.run("CLIENT KILL TYPE pubsub"), 1);
    assert!(listener.session.is_killed() && !worker.session.is_killed());
    assert_eq!(operator.run("CLIENT KILL ID 3 SKIPME no"), 1);
    assert!(operator.session.is_closing() && !operator.session.is_killed());
}

#[test]
fn command_describes_every_declaration() {
    let mut caller = Rig::new(&[]).caller();
    let count = caller.run("COMMAND COUNT").integer() as usize;
    assert!(count > holdover_commands::all().count());
    assert_eq!(caller.run("COMMAND").items().len(), count);
    assert_eq!(caller.run("COMMAND LIST").items().len(), count);
    assert_eq!(caller.run("COMMAND DOCS").items().len(), 2 * count);
    assert!(
        caller
            .talk("COMMAND INFO MSET")
            .starts_with("*1 *10 $4 mset :-3 *2 +write +denyoom :1 :-1 :2")
    );
}

#[test]
fn features_that_need_an_upstream_say_so() {
    let mut caller = Rig::new(&[]).caller();
    for line in [
        "XGROUP CREATE s g $",
        "GEOADD k 1 2 m",
        "PFADD k a",
        "FCALL f 0",
        "FUNCTION LOAD x",
        "ACL LIST",
    ] {
        assert!(
            caller
                .run(line)
                .as_error()
                .unwrap()
                .contains("needs an upstream"),
            "{line}"
        );
    }
}

#[test]
fn monitor_and_slowlog_show_commands_but_no_credentials() {
    let rig = Rig::new(&["slowlog-log-slower-than 0", "slowlog-max-len 9"]);
    let (mut monitor, mut caller) = (rig.caller(), rig.caller());
    assert_eq!(monitor.run("MONITOR"), "OK");
    caller.talk(r#"SET k "a\"\n\xff"; MULTI; GET k; EXEC"#);
    let shown: Vec<_> = monitor
        .take()
        .iter()
        .map(|line| line.text().to_owned())
        .collect();
    let lines = [
        r#""SET" "k" "a\"\n\xff""#,
        r#""MULTI""#,
        r#""GET" "k""#,
        r#""EXEC""#,
    ];
    assert_eq!(
        shown,
        lines.map(|line| format!("1700000000.000000 [0 127.0.0.1:5000] {line}"))
    );

    caller.talk("CONFIG SET requirepass hunter2 masterauth hunter2; AUTH hunter2; HELLO 2 AUTH default hunter2");
    caller.talk("MULTI; AUTH default hunter2; EXEC");
    caller.talk(&format!("MGET {}{}", "k".repeat(200), " k".repeat(40)));
    let (shown, log) = (monitor.take_text(), caller.talk("SLOWLOG GET -1"));
    for text in [&shown, &log] {
        assert!(
            text.contains("(redacted)") && !text.contains("hunter2"),
            "{text}"
        );
    }
    assert!(
        log.contains("k... (72 more bytes)") && log.contains("... (11 more arguments)"),
        "{log}"
    );
    assert_eq!(caller.run("SLOWLOG LEN"), 9);
}

#[test]
fn the_upstreams_credentials_guard_the_node_and_are_never_shown() {
    let mut settings = settings(&["upstream redis://app:hunter2@127.0.0.1:1/0?password=hunter2"]);
    settings.upstream_login = Some(Login {
        user: Some("app".into()),
        password: "hunter2".into(),
    });
    assert!(!format!("{settings:?}").contains("hunter2"));
    let mut caller = Rig::with(settings).caller();
    for line in ["GET k", "PFADD k a", "INFO"] {
        assert!(caller.run(line).is_error("NOAUTH"), "{line}");
    }
    for line in [
        "AUTH hunter2",
        "AUTH other hunter2",
        "AUTH app hunter",
        "AUTH app \"\"",
    ] {
        assert!(caller.run(line).is_error("WRONGPASS"), "{line}");
    }
    assert_eq!(caller.run("AUTH app hunter2"), "OK");
    let shown = caller.talk("CONFIG GET *; INFO; CLIENT LIST");
    assert!(
        shown.contains("redis://127.0.0.1:1/0") && !shown.contains("hunter2"),
        "{shown}"
    );
}

#[test]
fn calls_without_a_session_are_seen_by_sessions() {
    let rig = Rig::new(&[]);
    let (engine, mut reader) = (&rig.engine, rig.caller().resp3());
    reader.talk("CLIENT TRACKING on; GET k; RPUSH list x");
    engine.write_text(0, b"k", b"v", Some(10)).unwrap();
    assert_eq!(reader.talk("PTTL k"), ">2 $10 invalidate *1 $1 k :10");
    let read = |key: &[u8]| engine.read_text(0, key, |text, _| text.to_vec());
    rig.clock.advance(10);
    assert_eq!(read(b"k"), Ok(Some(b"v".to_vec())));
    rig.clock.advance(1);
    assert_eq!(read(b"k"), Err(NeedsSession));
    assert_eq!(rig.caller().talk("EXISTS k"), ":0");
    assert_eq!(read(b"k"), Ok(None));
    assert_eq!(reader.take_text(), ">2 $10 invalidate *1 $1 k");

    assert_eq!(read(b"list"), Err(NeedsSession));
    assert_eq!(
        engine.write_text(0, b"k", b"v", Some(i64::MAX)),
        Err(NeedsSession)
    );
    assert_eq!(engine.write_text(0, b"k", b"v", Some(0)), Err(NeedsSession));
    assert_eq!(
        engine.execute(0, &[b"MULTI"], &mut Reply::default()),
        Err(NeedsSession)
    );
}
