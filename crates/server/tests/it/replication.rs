//! Replication to and from real Redis and Valkey, and between holdovers.

use std::process::Command;

use holdover_testkit::differential::dump;
use holdover_testkit::generate::{Args, FAMILIES, Rng};
use holdover_testkit::{
    Client, Direction, Flavor, Holdover, Proxy, Redis, Server, Value, eventually, eventually_eq,
};

use crate::{BINARY, refusal};

const FLAVORS: [Flavor; 2] = [Flavor::Redis, Flavor::Valkey];

fn redis(flavor: Flavor, args: &[&str]) -> Redis {
    Redis::start(
        flavor,
        &[&["--repl-diskless-sync-delay", "0", "--hz", "500"], args].concat(),
    )
}

fn holdover(args: &[&str]) -> Holdover {
    Holdover::start(BINARY, args)
}

fn point_at(replica: &Server, port: u16) {
    assert_eq!(
        replica.client().run(&format!("REPLICAOF 127.0.0.1 {port}")),
        "OK"
    );
}

fn follow(replica: &Server, port: u16) {
    point_at(replica, port);
    eventually_eq(|| replica.info("master_link_status"), "up");
}

/// Random commands of every family, in two databases, some of them in transactions.
fn write_at_random(primary: &Server, seed: u64, count: usize) {
    let (rng, mut client) = (&mut Rng::with_seed(seed), primary.client());
    for _ in 0..count / 10 {
        let family = &FAMILIES[rng.usize(..FAMILIES.len())];
        let mut batch: Vec<_> = (0..10)
            .map(|_| family.command(family.form(rng), rng))
            .collect();
        batch.retain(|args| !args[0].starts_with(b"FLUSH") || rng.u8(..20) == 0);
        // Inside a transaction nothing waits.
        let may_wait = |args: &Args| {
            [&b"BL"[..], b"BR", b"BZ", b"XREAD"]
                .iter()
                .any(|start| args[0].starts_with(start))
        };
        if rng.u8(..4) == 0 || batch.iter().any(may_wait) {
            batch.insert(0, vec![b"MULTI".to_vec()]);
            batch.push(vec![b"EXEC".to_vec()]);
        }
        batch.insert(0, vec![b"SELECT".to_vec(), vec![rng.u8(b'0'..=b'1')]]);
        client.pipeline(&batch);
    }
}

/// The last write goes through the stream after all the others.
#[track_caller]
fn catch_up(primary: &Server, replica: &Server) {
    let round = primary.client().run("INCR round").integer().to_string();
    eventually(&format!("round {round} to arrive"), || {
        replica.client().run("GET round") == &*round
    });
}

#[track_caller]
fn assert_in_step(primary: &Server, replica: &Server) {
    catch_up(primary, replica);
    // Again and again, since a key may be due at this very moment.
    eventually_eq(
        || {
            let (wanted, got) = (dump(&mut primary.client()), dump(&mut replica.client()));
            let differing = wanted
                .keys()
                .chain(got.keys())
                .find(|place| wanted.get(place) != got.get(place));
            differing.map(|place| {
                format!(
                    "{place:?}: {:?} became {:?}",
                    wanted.get(place),
                    got.get(place)
                )
            })
        },
        None::<String>,
    );
}

/// Copies data that exists, follows writes, and resumes after a cut without a second snapshot.
fn replicate(primary: &Server, replica: &Server) {
    let proxy = Proxy::start(primary.port());
    replica.client().run("SET stale 1");
    write_at_random(primary, 1, 600);
    primary.client().run_all(&[
        "HSET fields a 1 b 2",
        "HPEXPIREAT fields 7000000000000 FIELDS 1 a",
    ]);
    follow(replica, proxy.port());
    assert_in_step(primary, replica);
    let deadlines = replica.client().run("HPEXPIRETIME fields FIELDS 2 a b");
    assert_eq!(
        deadlines.items(),
        [Value::Integer(7_000_000_000_000), Value::Integer(-1)]
    );

    write_at_random(primary, 2, 2500);
    primary.client().run_all(&[
        "DEL log",
        "XADD log MAXLEN ~ 1 LIMIT 5 * a 1",
        "XTRIM log MINID ~ 9999999999999 LIMIT 5",
    ]);
    assert_in_step(primary, replica);
    proxy.cut();
    write_at_random(primary, 3, 200);
    proxy.heal();
    assert_in_step(primary, replica);
    assert_eq!(
        [primary.info("sync_full"), primary.info("sync_partial_ok")],
        ["1", "1"]
    );
    assert_eq!(primary.client().run_all(&["SET last 1", "WAIT 1 0"])[1], 1);
    assert!(replica.client().run("SET k v").is_error("READONLY"));
}

#[test]
fn holdover_follows_redis() {
    replicate(&redis(Flavor::Redis, &[]), &holdover(&[]));
}

#[test]
fn holdover_follows_valkey_that_saves_to_disk_first() {
    replicate(
        &redis(Flavor::Valkey, &["--repl-diskless-sync", "no"]),
        &holdover(&["--appendonly", "no"]),
    );
}

#[test]
fn redis_follows_holdover() {
    replicate(
        &holdover(&[]),
        &redis(Flavor::Redis, &["--propagation-error-behavior", "panic"]),
    );
}

#[test]
fn valkey_follows_holdover() {
    replicate(
        &holdover(&[]),
        &redis(Flavor::Valkey, &["--propagation-error-behavior", "panic"]),
    );
}

#[test]
fn holdover_follows_holdover() {
    replicate(&holdover(&[]), &holdover(&[]));
}

#[test]
fn a_move_to_holdover_and_back_needs_one_snapshot() {
    let (old, new, chained) = (
        redis(Flavor::Redis, &["--repl-ping-replica-period", "3600"]),
        holdover(&[]),
        holdover(&[]),
    );
    follow(&new, old.port());
    old.client().run_all(&["SELECT 1", "SET a 1", "WAIT 1 0"]);
    // The stream is in database 1 when this snapshot is taken, and does not say so again.
    follow(&chained, new.port());
    old.client().run_all(&["SELECT 1", "SET b 1"]);
    assert_in_step(&old, &chained);

    assert_eq!(new.client().run("REPLICAOF NO ONE"), "OK");
    write_at_random(&new, 4, 200);
    follow(&old, new.port());
    assert_in_step(&new, &old);
    assert_in_step(&new, &chained);
    assert_eq!(
        [new.info("sync_full"), new.info("sync_partial_ok")],
        ["1", "2"]
    );
    let role = new.client().run("ROLE");
    assert_eq!(
        (role.items()[0].text(), role.items()[2].items().len()),
        ("master", 2)
    );
}

#[test]
fn a_former_primary_loses_what_only_it_had() {
    let (first, second) = (holdover(&[]), holdover(&[]));
    follow(&second, first.port());
    catch_up(&first, &second);
    second.client().run("REPLICAOF NO ONE");
    first.client().run("SET late 1");
    follow(&first, second.port());
    assert_in_step(&second, &first);
    assert!(first.client().run("GET late").is_null());
}

#[test]
fn a_replica_hides_an_expired_key_until_its_primary_decides() {
    let (primary, replica) = (redis(Flavor::Redis, &[]), holdover(&[]));
    let proxy = Proxy::start(primary.port());
    follow(&replica, proxy.port());
    let set_up = [
        "SET k v PX 1500",
        "HSET h f v",
        "HPEXPIRE h 1500 FIELDS 1 f",
        "WAIT 1 0",
    ];
    // A busy machine may take longer than the keys live.
    eventually("the deadlines to be lifted in time", || {
        proxy.heal();
        let mut client = primary.client();
        client.run_all(&set_up);
        proxy.hold(Direction::ToClient);
        let lifted = client.run_all(&["PERSIST k", "HPERSIST h FIELDS 1 f"]);
        lifted[0] == 1 && lifted[1].items()[0] == 1
    });
    eventually("both to be hidden", || {
        let seen = replica.client().run_all(&["GET k", "HGET h f", "DBSIZE"]);
        seen[0].is_null() && seen[1].is_null() && seen[2] == 0
    });
    proxy.heal();
    catch_up(&primary, &replica);
    let seen = replica.client().run_all(&["GET k", "HGET h f"]);
    assert_eq!([seen[0].text(), seen[1].text()], ["v", "v"]);
    assert_eq!(primary.info("sync_full"), "1");
}

#[test]
fn a_primary_sends_the_delete_of_a_key_that_nobody_reads() {
    let (primary, replica) = (holdover(&[]), redis(Flavor::Redis, &[]));
    follow(&replica, primary.port());
    primary.client().run("SET k v PX 20");
    catch_up(&primary, &replica);
    eventually_eq(|| replica.client().run("DBSIZE"), 1);
}

#[test]
fn what_cannot_be_held_stops_the_following() {
    let (primary, replica) = (redis(Flavor::Redis, &[]), holdover(&[]));
    follow(&replica, primary.port());
    let stopped_over = |words: &str| {
        eventually("the stop", || {
            replica.client().run("ROLE").items()[3] == "none"
        });
        assert!(
            replica.info("master_link_stopped").contains(words),
            "{}",
            replica.log()
        );
        assert!(replica.log().contains(words));
        assert_eq!(replica.info("master_link_status"), "down");
        assert_eq!(replica.client().run("KEYS *").texts(), ["before"]);
    };
    primary.client().run_all(&[
        "FUNCTION FLUSH",
        "SET before 1",
        "MULTI",
        "XADD jobs * a 1",
        "XGROUP CREATE jobs workers 0",
        "EXEC",
        "SET after 1",
    ]);
    stopped_over("XGROUP");
    point_at(&replica, primary.port());
    stopped_over("key \"jobs\"");

    primary.client().run("XGROUP DESTROY jobs workers");
    follow(&replica, primary.port());
    assert_in_step(&primary, &replica);
}

#[test]
fn rare_writes_are_followed_or_named() {
    let (primary, replica) = (redis(Flavor::Redis, &[]), holdover(&[]));
    follow(&replica, primary.port());
    let mut client = primary.client();
    let replies = client.run_all(&[
        "XADD s 1-1 a 1",
        "XADD s 1-2 a 2",
        "XADD s DELREF MINID ~ 1 LIMIT 0 1-3 a 3",
        "XDELEX s ACKED IDS 2 1-1 9-9",
        "XTRIM s MAXLEN 1 ACKED",
        "GEOADD places NX CH 13.4 38.1 a",
        "DUMP s",
    ]);
    assert!(
        replies.iter().all(|reply| reply.as_error().is_none()),
        "{replies:?}"
    );
    let payload = replies[6].as_bytes().unwrap();
    assert_eq!(
        client.call(&[&b"RESTORE-ASKING"[..], b"moved", b"0", payload]),
        "OK"
    );
    assert_in_step(&primary, &replica);

    for (write, words) in [
        ("XADD new IDMP producer 1 * a 1", "IDMP"),
        (
            "GEOSEARCHSTORE new places FROMMEMBER a BYRADIUS 1 km",
            "GEOSEARCHSTORE",
        ),
        ("ARSET new 0 a", "ARSET"),
    ] {
        client.run(write);
        eventually(words, || replica.log().contains(words));
        assert!(replica.info("master_link_stopped").contains(words));
        assert_eq!(replica.client().run("EXISTS new"), 0);
        client.run("DEL new");
        follow(&replica, primary.port());
    }
}

#[test]
fn a_replica_logs_in_and_keeps_its_data_through_a_kill() {
    let mut primary = redis(Flavor::Redis, &["--requirepass", "open-sesame"]);
    let mut replica = holdover(&["--replicaof", &format!("127.0.0.1 {}", primary.port())]);
    for (complaint, next_password) in [
        ("set masterauth", "wrong-guess"),
        ("rejected masterauth", "open-sesame"),
    ] {
        eventually(complaint, || replica.log().contains(complaint));
        replica
            .client()
            .call(&["CONFIG", "SET", "masterauth", next_password]);
    }
    write_at_random(&primary, 5, 200);
    catch_up(&primary, &replica);
    write_at_random(&primary, 6, 200);
    assert_eq!(primary.client().run_all(&["SET last 1", "WAIT 1 0"])[1], 1);
    assert_in_step(&primary, &replica);
    let wanted = dump(&mut primary.client());
    primary.kill();
    replica.restart();
    assert_eq!(dump(&mut replica.client()), wanted);
    assert_eq!(replica.info("role"), "slave");
    assert!(!replica.log().contains("sesame") && !replica.log().contains("guess"));
    assert!(replica.terminate().success());
}

#[test]
fn a_primary_that_turns_the_replica_away_is_quoted() {
    let (primary, replica) = (redis(Flavor::Redis, &[]), holdover(&[]));
    let mut client = primary.client();
    client.run("CONFIG SET maxclients 1");
    point_at(&replica, primary.port());
    eventually("the cause", || {
        replica.log().contains("max number of clients")
    });
}

#[test]
fn a_payload_without_a_checksum_is_restored_as_on_the_primary() {
    let (primary, replica) = (redis(Flavor::Redis, &[]), holdover(&[]));
    follow(&replica, primary.port());
    let mut client = primary.client();
    let dumped = &client.run_all(&["SET k v", "DUMP k"])[1];
    let mut payload = dumped.as_bytes().unwrap().to_vec();
    *payload.last_chunk_mut().unwrap() = [0; 8];
    assert_eq!(
        client.call(&[&b"RESTORE"[..], b"copy", b"0", &payload]),
        "OK"
    );
    assert_in_step(&primary, &replica);
}

#[test]
fn wait_counts_the_replicas_that_have_the_write() {
    let (primary, mut replica) = (holdover(&[]), holdover(&[]));
    let mut client = primary.client();
    assert_eq!(client.run("WAIT 1 1"), 0);
    assert_eq!(primary.info("repl_backlog_active"), "0");
    follow(&replica, primary.port());
    assert_eq!(client.run("WAIT 1 0"), 1);
    replica.freeze();
    let replies = client.run_all(&["SET k v", "WAIT 1 20", "MULTI", "WAIT 1 0", "EXEC"]);
    assert_eq!(
        (replies[1].integer(), replies[4].items()[0].integer()),
        (0, 0)
    );
    client.send(&["WAIT", "1", "0"]);
    eventually_eq(|| primary.info("blocked_clients"), "1");
    replica.thaw();
    assert_eq!(client.receive(), 1);
    assert!(
        replica
            .client()
            .run("WAIT 1 0")
            .is_error("ERR WAIT cannot be used with replica")
    );
}

#[test]
fn clients_of_a_replica_hear_of_changes() {
    let (primary, replica) = (holdover(&[]), holdover(&[]));
    let [mut watcher, mut reader, mut subscriber]: [Client; 3] =
        std::array::from_fn(|_| replica.client());
    watcher.run_all(&["SET k old", "WATCH k"]);
    primary.client().run_all(&["SET k new", "XADD log 1-1 a 1"]);
    reader.send(&["XREAD", "BLOCK", "0", "STREAMS", "log", "0"]);
    subscriber.run("SUBSCRIBE news");
    follow(&replica, primary.port());
    assert_eq!(reader.receive().items().len(), 1);
    assert!(watcher.run_all(&["MULTI", "EXEC"])[1].is_null());

    reader.send(&["XREAD", "BLOCK", "0", "STREAMS", "log", "1-1"]);
    primary
        .client()
        .run_all(&["XADD log 2-1 a 1", "PUBLISH news hello"]);
    assert_eq!(reader.receive().items().len(), 1);
    assert_eq!(subscriber.receive().texts(), ["message", "news", "hello"]);
}

#[test]
fn a_replica_that_falls_too_far_behind_starts_again() {
    let primary = holdover(&[
        "--client-output-buffer-limit",
        "replica 3mb 0 0",
        "--appendonly",
        "no",
    ]);
    let mut replica = redis(Flavor::Redis, &[]);
    follow(&replica, primary.port());
    catch_up(&primary, &replica);
    replica.freeze();
    let (mut client, value, mut written) = (primary.client(), "x".repeat(500_000), 0);
    eventually("the replica to be dropped", || {
        written += 1;
        client.call(&["SET", &format!("big:{}", written % 12), &value]);
        client.info("connected_slaves") == "0"
    });
    replica.thaw();
    catch_up(&primary, &replica);
    assert_eq!(primary.info("sync_full"), "2");
    assert_eq!(replica.client().run("DBSIZE"), client.run("DBSIZE"));
}

#[test]
fn redis_cli_fetches_a_snapshot_that_both_servers_load() {
    let primary = holdover(&[]);
    primary
        .client()
        .run_all(&["SET k v EX 1000", "ZADD z 1 a", "XADD log * a 1"]);
    for flavor in FLAVORS {
        let mut server = Redis::prepare(flavor, &[]);
        let mut fetch = Command::new(Flavor::Redis.program().with_file_name("redis-cli"));
        fetch
            .args(["-p", &primary.port().to_string(), "--rdb"])
            .arg(server.folder().join("dump.rdb"));
        assert!(fetch.output().unwrap().status.success());
        server.restart();
        assert_eq!(dump(&mut server.client()), dump(&mut primary.client()));
    }
}

#[test]
fn replication_is_refused_with_an_upstream() {
    let upstream = redis(Flavor::Redis, &[]);
    let primary = format!("127.0.0.1 {}", upstream.port());
    assert!(
        refusal(&["--upstream", &upstream.url(), "--replicaof", &primary])
            .contains("with an upstream")
    );
    let sidecar = holdover(&["--upstream", &upstream.url()]);
    for reply in sidecar
        .client()
        .run_all(&[&format!("REPLICAOF {primary}"), "PSYNC ? -1", "SYNC"])
    {
        assert!(
            reply.is_error("ERR replication cannot be used with an upstream"),
            "{reply:?}"
        );
    }
}
