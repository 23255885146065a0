//! What hangs on the clock: expiry, timeouts and pauses.

use holdover_engine::Peer;
use holdover_testkit::Value;

use crate::support::{Caller, Rig, START};

#[test]
fn a_watched_key_that_expires_aborts_and_one_already_expired_does_not() {
    let rig = Rig::new(&[]);
    let mut caller = rig.caller();
    caller.talk("SET k v PX 10; HSET h a 1 b 2; HPEXPIRE h 30 FIELDS 1 a; WATCH k");
    rig.clock.advance(10);
    assert_eq!(caller.talk("MULTI; EXEC; WATCH k"), "+OK *0 +OK");
    rig.clock.advance(1);
    assert_eq!(caller.talk("MULTI; EXEC; SET k v PX 5"), "+OK *-1 +OK");
    rig.clock.advance(6);
    assert_eq!(
        caller.talk("WATCH k; MULTI; EXEC; WATCH h"),
        "+OK +OK *0 +OK"
    );
    rig.clock.advance(20);
    assert_eq!(caller.talk("MULTI; EXEC"), "+OK *-1");
}

#[test]
fn each_unread_key_gives_one_expired_event_in_the_millisecond_after_its_deadline() {
    let rig = Rig::new(&["notify-keyspace-events Ex"]);
    let (mut writer, mut listener) = (rig.caller(), rig.caller());
    for n in 0..100_000 {
        rig.engine
            .write_text(0, format!("long:{n}").as_bytes(), b"v", Some(3_600_000))
            .unwrap();
    }
    for n in 0..1000 {
        writer.run(&format!("SET short:{n} v PX {}", 10 + n % 2));
    }
    listener.run("SUBSCRIBE __keyevent@0__:expired");
    rig.clock.advance(10);
    assert_eq!(rig.engine.maintain().as_millis(), 1);
    assert_eq!(listener.take(), Vec::<Value>::new());
    for parity in 0..2 {
        rig.clock.advance(1);
        rig.maintain();
        let events = listener.take();
        let mut numbers: Vec<u32> = events
            .iter()
            .map(|event| event.items()[2].text()[6..].parse().unwrap())
            .collect();
        numbers.sort_unstable();
        assert_eq!(numbers, (parity..1000).step_by(2).collect::<Vec<_>>());
    }
    assert_eq!(writer.info("expired_keys"), "1000");
    assert_eq!(writer.info("max_sweep_lateness_ms"), "0");
    assert_eq!(writer.info("db0"), "keys=100000,expires=100000,avg_ttl=0");
}

#[test]
fn a_late_sweep_is_reported() {
    let rig = Rig::new(&[]);
    rig.caller().run("SET k v PX 10");
    rig.clock.advance(511);
    rig.maintain();
    assert_eq!(rig.engine.stats().max_sweep_lateness_ms, 500);
}

#[test]
fn expiry_invalidates_even_when_the_noloop_reader_itself_finds_it() {
    let rig = Rig::new(&[]);
    let mut reader = rig.caller().resp3();
    reader.talk("CLIENT TRACKING on NOLOOP; SET a v PX 10; SET b v PX 10; MGET a b");
    rig.clock.advance(11);
    assert_eq!(reader.talk("DEL a"), ":0 >2 $10 invalidate *1 $1 a");
    rig.maintain();
    assert_eq!(reader.take_text(), ">2 $10 invalidate *1 $1 b");
}

#[test]
fn a_wait_times_out_and_fruitless_turns_do_not_extend_it() {
    let rig = Rig::new(&[]);
    let (mut waiter, mut pusher) = (rig.caller(), rig.caller());
    assert_eq!(waiter.talk("BLPOP list 0.5; PING"), "");
    assert!(waiter.session.is_blocked());
    assert_eq!(pusher.info("blocked_clients"), "1");
    pusher.run("RPUSH list x");
    rig.clock.advance(500);
    assert_eq!(pusher.run("LPOP list"), "x");
    assert_eq!(waiter.take_text(), "");
    assert_eq!(waiter.session.wake_at(), Some(START + 501));
    rig.clock.advance(1);
    assert_eq!(waiter.take_text(), "*-1 +PONG");
    assert_eq!(pusher.talk("RPUSH list y; LLEN list"), ":1 :1");
}

#[test]
fn idle_clients_are_closed_unless_they_wait_for_something() {
    let rig = Rig::new(&[]);
    let library = Caller::from_peer(&rig.engine, Peer::in_process()).unwrap();
    let mut callers = [
        rig.caller(),
        rig.caller(),
        rig.caller(),
        rig.caller(),
        library,
    ];
    callers[1].talk("SUBSCRIBE news");
    callers[2].talk("BLPOP list 0");
    rig.clock.advance(9_000);
    callers[3].run("CONFIG SET timeout 10");
    rig.clock.advance(1_000);
    let killed = callers.map(|mut caller| {
        caller.poll();
        caller.session.is_killed()
    });
    assert_eq!(killed, [true, false, false, false, false]);
}

#[test]
fn a_pause_holds_writes_and_expiry_until_it_ends_or_is_lifted() {
    let rig = Rig::new(&[]);
    let (mut operator, mut caller) = (rig.caller(), rig.caller());
    operator.talk("SET short v PX 1; CLIENT PAUSE 100 WRITE");
    assert_eq!(caller.talk("GET k; SET k v; GET k"), "$-1");
    rig.clock.advance(99);
    rig.maintain();
    assert_eq!(
        (caller.take_text().as_str(), rig.engine.stats().expired_keys),
        ("", 0)
    );
    assert!(caller.session.owes_replies());
    rig.clock.advance(1);
    assert_eq!(caller.take_text(), "+OK $1 v");

    caller.talk("MULTI; DEL k");
    operator.run("CLIENT PAUSE 100000 WRITE");
    assert_eq!(caller.talk("EXEC"), "");
    operator.run("CLIENT UNPAUSE");
    assert_eq!(caller.take_text(), "*1 :1");

    operator.run("CLIENT PAUSE 10");
    assert_eq!(caller.talk("PING"), "");
    rig.clock.advance(10);
    assert_eq!(caller.take_text(), "+PONG");
}
