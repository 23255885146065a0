//! Conversations among three clients, which must go byte for byte as they do with a real Redis.
//!
//! A line is a client's letter and what it sends. `{a}` stands for client a's id.

use holdover_testkit::{Client, Flavor, Redis};

use crate::support::{Caller, Rig, encode_lines};

const LETTERS: [&str; 3] = ["a", "b", "c"];

fn with_ids(line: &str, ids: &[i64; 3]) -> String {
    let named = LETTERS.iter().zip(ids);
    named.fold(line.into(), |line, (letter, id)| {
        line.replace(&format!("{{{letter}}}"), &id.to_string())
    })
}

fn compare_in(protocols: &[u8], script: &str) {
    for protocol in protocols {
        let (rig, redis) = (Rig::new(&[]), Redis::start(Flavor::Redis, &[]));
        let mut ours: [Caller; 3] = LETTERS.map(|_| rig.caller());
        let mut theirs: [Client; 3] = LETTERS.map(|_| redis.client());
        let mut bystander = redis.client();
        let hello = format!("HELLO {protocol}");
        let our_ids = ours
            .each_mut()
            .map(|caller| caller.run(&hello).get("id").unwrap().integer());
        let their_ids = theirs
            .each_mut()
            .map(|client| client.run(&hello).get("id").unwrap().integer());
        let lines = script
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty());
        // The last pings bring out anything that only Redis sent.
        for line in lines.chain(["a PING last", "b PING last", "c PING last"]) {
            let (letter, commands) = line.split_once(' ').unwrap();
            let sender = LETTERS.iter().position(|known| *known == letter).unwrap();
            ours[sender].send(&with_ids(commands, &our_ids));
            theirs[sender].send_raw(&encode_lines(&with_ids(commands, &their_ids)));
            // Redis has read the line once it answers a later one, even if the line blocks.
            bystander.try_call(&["PING"]).unwrap();
            while ours.iter_mut().any(Caller::poll) {}
            for ((caller, client), letter) in ours.iter_mut().zip(&mut theirs).zip(LETTERS) {
                for frame in caller.take_raw() {
                    let show = |frame: &[u8]| frame.escape_ascii().to_string();
                    assert_eq!(
                        show(&frame),
                        show(&client.receive_raw()),
                        "to {letter} after `{line}`, RESP{protocol}"
                    );
                }
            }
        }
    }
}

fn compare(script: &str) {
    compare_in(&[2, 3], script);
}

#[test]
fn the_handshake_and_its_errors() {
    compare(
        r#"
        a HELLO 4; HELLO x; HELLO 3 foo; HELLO 2 AUTH a; HELLO 2 SETNAME "a b"
        a HELLO 2 AUTH a b; AUTH x; AUTH default x; AUTH a b c; AUTH
        a CLIENT SETINFO lib-name redis-py; CLIENT SETINFO LIB-VER 8.0; CLIENT SETINFO foo a; CLIENT SETINFO lib-name "a b"
        a CLIENT MAINT_NOTIFICATIONS on; CLIENT; CLIENT ID x; CLIENT GETNAME; CLIENT SETNAME "a\n"
        a CLIENT SETNAME web; CLIENT GETNAME; CLIENT SETNAME ""; CLIENT GETNAME; CLIENT NO-EVICT on; CLIENT NO-EVICT x
        a nosuch; NoSuch a "b\r\nc"; GET; GET a b; PING; PING x; PING a b; ECHO hi; ECHO; TIME x
        a SELECT x; SELECT 16; SELECT -1; SELECT 99999999999999; SELECT 3; SET k v; SELECT 0; GET k; SELECT 3; GET k
        a CLIENT SETNAME n; MULTI; RESET; GET k; CLIENT GETNAME; EXEC
        b CLUSTER INFO; READONLY; FUNCTION LIST; FUNCTION FLUSH; FUNCTION FLUSH x; SHUTDOWN ABORT; SHUTDOWN SAVE NOSAVE
        b MEMORY USAGE none; MEMORY USAGE k x; MEMORY USAGE k SAMPLES -1; MEMORY USAGE; SLOWLOG GET -2; SLOWLOG RESET; INFO nosuch
        "#,
    );
}

/// Each wrong one starts a line: Redis 8.8 drops its `WRONGPASS` when other replies are pending.
#[test]
fn passwords() {
    compare(
        "
        a CONFIG SET requirepass secret; GET k; RESET; GET k; PING; HELLO 3; MULTI; EXEC; nosuch; GET
        a AUTH secre
        a AUTH secretsecret
        a AUTH other secret
        a HELLO 3 AUTH default wrong; GET k; AUTH secret; GET k
        a AUTH wrong; GET k; RESET; AUTH default secret; CONFIG GET requirepass
        b GET k
        ",
    );
}

#[test]
fn config_command_and_client_errors() {
    compare(
        r#"
        a CONFIG SET a b; CONFIG SET maxmemory; CONFIG SET maxmemory 1 x; CONFIG SET maxmemory x; CONFIG nosuch
        a CONFIG SET maxmemory 0 maxmemory 0; CONFIG SET unixsocket /x; CONFIG GET nosuch; CONFIG GET databases
        a CONFIG SET MaxMemory 1GB maxmemory-policy allkeys-LRU; CONFIG GET maxmemory; CONFIG GET maxmemory-pol*
        a CONFIG SET timeout 500 maxclients x; CONFIG GET timeout; CONFIG RESETSTAT
        a CONFIG SET notify-keyspace-events KEAm; CONFIG GET notify-keyspace-events
        a CONFIG SET notify-keyspace-events Kg$ndxm; CONFIG GET notify-keyspace-events
        a COMMAND GETKEYS foo; COMMAND GETKEYS get; COMMAND GETKEYS ping a; COMMAND GETKEYS mset a 1 b 2
        a COMMAND GETKEYS zunionstore d 2 a b; COMMAND GETKEYS blpop a b 0; COMMAND INFO nosuch; COMMAND DOCS nosuch
        a COMMAND LIST x; COMMAND LIST FILTERBY PATTERN getran*; COMMAND LIST FILTERBY MODULE x
        a CLIENT LIST TYPE foo; CLIENT LIST ID x; CLIENT LIST foo; CLIENT LIST TYPE master; CLIENT KILL 127.0.0.1:1
        a CLIENT KILL ID x; CLIENT KILL ID 0; CLIENT KILL TYPE foo; CLIENT KILL USER foo; CLIENT KILL SKIPME x
        a CLIENT KILL MAXAGE x; CLIENT KILL MAXAGE 0; CLIENT KILL MAXAGE 1000; CLIENT KILL a b; CLIENT KILL ID {a}
        a CLIENT UNBLOCK x; CLIENT UNBLOCK 1 foo; CLIENT UNBLOCK {b}; CLIENT PAUSE x; CLIENT PAUSE -1; CLIENT PAUSE 1 x
        "#,
    );
}

#[test]
fn replies_can_be_switched_off() {
    compare(
        "
        a CLIENT REPLY x; CLIENT REPLY SKIP; INCR n; INCR n; CLIENT REPLY OFF; INCR n; nosuch; CLIENT REPLY SKIP; INCR n; INCR n
        a BLPOP list 0
        b RPUSH list x; LLEN list
        a CLIENT REPLY ON; GET n; CLIENT REPLY OFF; SUBSCRIBE news
        b PUBLISH news hello
        a RESET
        ",
    );
}

#[test]
fn transactions() {
    compare(
        "
        a EXEC; DISCARD; MULTI; MULTI; WATCH k; SET k v; INCR k; GET k; PING; EXEC; MULTI; EXEC
        a MULTI; SET k w; nosuch; GET k; EXEC; MULTI; SET k w; GET; EXEC; MULTI; SET k w; DISCARD; GET k
        a MULTI; EXEC x; EXEC; MULTI; SHUTDOWN; EXEC; MULTI; MONITOR; EXEC
        a MULTI; SELECT 1; SET k one; DBSIZE; SELECT 0; GET k; SELECT 1; EXEC; GET k; SELECT 0
        a MULTI; CONFIG GET timeout; GET k; INFO nosuch; CONFIG SET timeout x; ECHO between; CONFIG GET maxmemory; EXEC
        a MULTI; BLPOP none 0; BLMOVE none x LEFT LEFT 0; BZPOPMIN none 0; XREAD BLOCK 0 STREAMS none $; EXEC
        b SUBSCRIBE news
        a MULTI; PUBLISH news one; SET k v; PUBLISH news two; EXEC
        c MULTI; SUBSCRIBE news; EXEC
        ",
    );
}

#[test]
fn watching() {
    compare(
        "
        a WATCH k; MULTI; SET k mine; EXEC; WATCH k other
        b SET k theirs
        a MULTI; SET k mine; EXEC; GET k; MULTI; GET k; EXEC; WATCH k; SET k own; MULTI; EXEC; WATCH k
        b SET k v NX; GET k; DEL none; SELECT 1; SET k v; FLUSHDB; SELECT 0
        a MULTI; EXEC; WATCH k
        b EXPIRE k 1000
        a UNWATCH; MULTI; EXEC; WATCH none
        b FLUSHALL; SWAPDB 0 1
        a MULTI; EXEC; SET k v; WATCH k
        b FLUSHDB
        a MULTI; EXEC; WATCH k
        b SET k v; DEL k
        a MULTI; EXEC; WATCH k
        b SELECT 1; SET k v; SWAPDB 0 1; SET k w
        a MULTI; EXEC; WATCH k
        b SWAPDB 0 1
        a MULTI; EXEC; WATCH k; SELECT 2; MULTI; DISCARD
        b FLUSHALL
        a MULTI; EXEC
        ",
    );
}

#[test]
fn blocking_commands() {
    compare(
        "
        a BLPOP x y 0; PING after
        b BRPOP y 0
        c RPUSH y 1 2 3; LRANGE y 0 -1; DEL y
        a BLPOP y y 0
        c MULTI; RPUSH y 1; DEL y; EXEC; SET y text; DEL y; SADD y member; DEL y; RPUSH y 2; EXISTS y
        a BLMOVE first second LEFT RIGHT 0
        b BRPOPLPUSH second third 0
        c RPUSH first job
        c EXISTS first second; LRANGE third 0 -1; SET text v
        a BLMOVE first text LEFT RIGHT 0
        b BLMPOP 0 2 none first LEFT COUNT 5
        c RPUSH first 1 2; LLEN first
        a BZPOPMIN z 0
        b BLPOP z 0
        c ZADD z 1 one 2 two; MULTI; ZCARD z; EXEC; RENAME third z; EXISTS z
        a XREAD BLOCK 0 STREAMS s $
        b XREAD BLOCK 0 STREAMS s 5-0
        c XADD s 1-0 f v
        c XADD s 6-0 f v
        a BLPOP swapped 0
        c SELECT 1; RPUSH swapped here; SWAPDB 0 1
        a BLPOP none 0
        b BLMOVE none x LEFT LEFT 0
        c CLIENT UNBLOCK {a} ERROR; CLIENT UNBLOCK {b}
        ",
    );
}

#[test]
fn publish_and_subscribe() {
    compare(
        "
        a UNSUBSCRIBE; PUNSUBSCRIBE; SUNSUBSCRIBE; SUBSCRIBE news news sport; PSUBSCRIBE n*; SSUBSCRIBE news
        a GET k; CLIENT GETNAME; PING; PING x; PING a b; PUBLISH sport own
        b PSUBSCRIBE n*
        c PUBLISH news hello; SPUBLISH news shard; PUBLISH none x; PUBLISH other x; SPUBLISH other x
        c PUBSUB CHANNELS n*; PUBSUB NUMSUB news none; PUBSUB NUMPAT; PUBSUB SHARDCHANNELS; PUBSUB SHARDNUMSUB news
        c PUBSUB CHANNELS a b; PUBSUB NUMSUB; PUBSUB nosuch
        a UNSUBSCRIBE sport none; UNSUBSCRIBE; PUNSUBSCRIBE n*; GET k; SUNSUBSCRIBE; GET k
        b RESET
        c PUBLISH news gone; PUBSUB NUMPAT; PUBSUB CHANNELS
        ",
    );
}

#[test]
fn keyspace_notifications() {
    compare(
        "
        a PSUBSCRIBE __key*
        b SET quiet v; CONFIG SET notify-keyspace-events KEA; SET k v EX 100; RPUSH list 1; LPOP list; DEL k none
        b CONFIG SET notify-keyspace-events El; SET k v; SELECT 2; RPUSH list 1
        b CONFIG SET notify-keyspace-events Knm; GET none; SET fresh v; SET fresh w; GET fresh; MGET fresh none
        ",
    );
}

#[test]
fn tracking_options() {
    compare(
        "
        a CLIENT TRACKING x; CLIENT TRACKING on REDIRECT 999; CLIENT TRACKING on REDIRECT {b} REDIRECT {c}; CLIENT TRACKING on PREFIX a
        a CLIENT TRACKING on OPTIN OPTOUT; CLIENT TRACKING on BCAST OPTIN; CLIENT TRACKING on BCAST PREFIX a PREFIX ab
        a CLIENT CACHING yes; CLIENT TRACKINGINFO; CLIENT GETREDIR; CLIENT TRACKING on PREFIX
        a CLIENT TRACKING on BCAST PREFIX b; CLIENT TRACKING on BCAST PREFIX ba; CLIENT TRACKING on BCAST PREFIX a
        a CLIENT TRACKING on; CLIENT CACHING yes; CLIENT TRACKINGINFO; CLIENT TRACKING off
        a CLIENT TRACKING on OPTIN NOLOOP; CLIENT TRACKING on OPTOUT; CLIENT CACHING no; CLIENT CACHING x
        a CLIENT CACHING yes; CLIENT TRACKINGINFO; CLIENT GETREDIR; CLIENT TRACKING off; CLIENT TRACKING on BCAST; CLIENT TRACKINGINFO
        ",
    );
}

#[test]
fn invalidations_and_their_order() {
    compare(
        "
        a CLIENT TRACKING on; GET k; PTTL timed; GETEX untracked; MGET m n
        b SET k 1; SET k 2; SET timed v EX 100; SET untracked v; MSET m 1 n 2
        a GET k; SET k own; PING; MULTI; PTTL k; SET k v; PTTL k; EXEC; PING
        b SET k v NX; SELECT 1; SET k v; FLUSHDB; SELECT 0
        a CLIENT TRACKING on NOLOOP; GET k; SET k own; GET m
        b SET k other; SET m other
        a CLIENT TRACKING off; CLIENT TRACKING on OPTIN; GET k; CLIENT CACHING yes; GET m; GET n
        a CLIENT CACHING yes; MULTI; GET p; GET q; EXEC; GET r
        b MSET k 1 m 1 n 1 p 1 q 1 r 1
        a CLIENT TRACKING off; CLIENT TRACKING on OPTOUT; GET k; CLIENT CACHING no; GET m; GET n
        b MSET k 2 m 2 n 2
        a CLIENT TRACKING off; CLIENT TRACKING on BCAST PREFIX user: NOLOOP; SET user:1 own
        b SET user:2 v EX 100; SET other v
        b FLUSHALL
        ",
    );
}

#[test]
fn invalidations_can_be_redirected() {
    compare(
        "
        b SUBSCRIBE __redis__:invalidate
        a CLIENT TRACKING on REDIRECT {b}; GET k
        c SET k v
        c FLUSHALL
        ",
    );
}

#[test]
fn full_memory_refuses_growth_only() {
    compare_in(
        &[2],
        "
        a SET k v; RPUSH list 1 2; MULTI; SET queued v
        b CONFIG SET maxmemory 1; SET k w; GET k; LPOP list; EXPIRE k 100; MULTI; SET k w; EXEC
        a EXEC
        b DEL k; CONFIG SET maxmemory 0; SET k w
        ",
    );
}
