use holdover_engine::persistence::{Verdict, check};
use holdover_storage::{DataFolder, FakeDisk, Journal, Options};
use holdover_testkit::generate::{FAMILIES, Rng};

use super::{Node, START};

#[test]
fn a_restart_renews_no_ttl_and_judges_none_too_early() {
    for compacts in [false, true] {
        let mut node = Node::new(&[]);
        node.run_all(&[
            "SET n 1 PX 600",
            "SET b v EX 100",
            "SET k v PX 600",
            "HSETEX h PX 600 FIELDS 2 f 1 g 1",
        ]);
        if compacts {
            node.compact();
        }
        node.run_all(&[
            "INCR n",
            "SET b w KEEPTTL",
            "PERSIST k",
            "HPERSIST h FIELDS 1 f",
            "HINCRBY h g 1",
        ]);
        for wait in [800, 0] {
            node.restart(wait, &[]);
            assert!(node.run("GET n").is_null());
            assert_eq!(
                (node.run("GET b"), node.run("PEXPIRETIME b").integer()),
                (node.run("ECHO w"), START + 100_000)
            );
            assert_eq!(node.run("GET k"), "v");
            assert_eq!(node.run("HKEYS h").texts(), ["f"]);
            node.compact();
        }
    }
}

#[test]
fn a_key_that_expired_and_was_made_again_does_not_inherit_from_the_old_one() {
    let mut node = Node::new(&[]);
    node.run_all(&[
        "RPUSH read old",
        "PEXPIRE read 10",
        "RPUSH loaded old",
        "PEXPIRE loaded 50",
    ]);
    node.clock.advance(20);
    node.run("RPUSH read new");
    node.restart(100, &[]);
    node.run("RPUSH loaded new");
    node.restart(0, &[]);
    for key in ["read", "loaded"] {
        assert_eq!(node.run(&format!("LRANGE {key} 0 -1")).texts(), ["new"]);
    }
}

#[test]
fn the_work_of_every_command_survives_restarts_and_compactions() {
    let (mut node, mut random) = (Node::new(&[]), Rng::with_seed(1));
    for round in 0..40 {
        for _ in 0..150 {
            let family = &FAMILIES[random.usize(..FAMILIES.len())];
            let form = family.form(&mut random);
            let may_wait = ["BL", "BR", "BZ", "XREAD"]
                .iter()
                .any(|start| form.name().starts_with(start));
            if !may_wait {
                node.try_call(&family.command(form, &mut random)).unwrap();
            }
            node.clock.advance(random.i64(0..3));
        }
        if round % 3 == 0 {
            node.compact();
        }
        let before = node.data();
        node.restart(0, &[]);
        assert_eq!(node.data(), before, "round {round}");
    }
}

#[test]
fn restored_keys_keep_their_deadlines() {
    let mut node = Node::new(&["maxmemory-policy allkeys-lru"]);
    node.run_all(&["HSET h stays 1", "HSETEX h PX 100 FIELDS 1 goes 1"]);
    let payload = node.run("DUMP h").as_bytes().unwrap().to_vec();
    node.clock.advance(200);
    let mut restore = |words: &str| {
        let mut args: Vec<&[u8]> = words.split(' ').map(str::as_bytes).collect();
        args.insert(3, &payload);
        node.try_call(&args).unwrap()
    };
    assert_eq!(restore("RESTORE copy 1000 IDLETIME 77"), "OK");
    assert!(restore("RESTORE copy 0").is_error("BUSYKEY"));
    assert!(restore("RESTORE other 9223372036854775807").is_error("ERR invalid expire time"));
    assert_eq!(restore("RESTORE h 5 REPLACE ABSTTL"), "OK");
    assert_eq!(node.run("OBJECT IDLETIME copy"), 77);
    node.restart(300, &[]);
    assert_eq!(node.run("KEYS *").texts(), ["copy"]);
    assert_eq!(node.run("HKEYS copy").texts(), ["stays"]);
    assert_eq!(node.run("PTTL copy"), 700);
}

#[test]
fn without_the_journal_data_is_saved_at_save_points_and_at_shutdown() {
    let settings = ["appendonly no", "save 60 2"];
    let mut node = Node::new(&settings);
    node.run("SET a 1");
    node.clock.advance(61_000);
    node.work();
    assert!(node.files().is_empty());
    node.run("SET b 1");
    node.work();
    assert_eq!(node.run("LASTSAVE"), START / 1000 + 61);
    node.run("SET lost 1");
    assert_eq!(node.info("rdb_changes_since_last_save"), "1");
    for (saves, keys) in [(Some(false), 2), (None, 3)] {
        node.run("SET c 1");
        node.engine
            .persistence()
            .close(node.engine.keyspace(), saves)
            .unwrap();
        node.restart(0, &settings);
        assert_eq!(node.run("DBSIZE"), keys);
    }
    assert!(node.run("BGREWRITEAOF").is_error("ERR there is no journal"));
}

#[test]
fn a_folder_that_changes_roles_loses_nothing() {
    let disk = FakeDisk::new();
    let replay = Journal::open(
        &DataFolder::in_memory(disk.clone()),
        "replay",
        Options::default(),
        |_, _| Ok(()),
    )
    .unwrap();
    replay.append(&[b"a write that awaits replay"]).unwrap();
    replay.close().unwrap();
    let replay_file = || disk.read("replay-0000000000000000.journal").unwrap();
    let before = replay_file();
    let mut node = Node::on(&disk, &[]);
    node.run("SET k v");
    node.compact();
    assert_eq!(replay_file(), before);

    let mut node = Node::new(&[]);
    node.run("SET k v");
    node.restart(0, &["upstream redis://127.0.0.1:1"]);
    assert_eq!(node.engine.keyspace().used_bytes(), 0);
    node.engine
        .persistence()
        .close(node.engine.keyspace(), Some(true))
        .unwrap();
    node.restart(0, &[]);
    assert_eq!(node.run("GET k"), "v");
}

#[test]
fn damage_stops_the_start_and_salvage_keeps_the_rest() {
    for (file, share, keys) in [(0, 2, 199..=199), (1, 2, 140..=200), (1, 1, 200..=200)] {
        let mut node = Node::new(&[]);
        for number in 0..200 {
            node.run(&format!("SET key:{number} value"));
            if number == 99 {
                node.compact();
            }
        }
        node.engine
            .persistence()
            .close(node.engine.keyspace(), None)
            .unwrap();
        let (name, folder) = (&node.files()[file], node.engine.folder().unwrap());
        let mut bytes = node.disk.read(name).unwrap();
        let offset = bytes.len() / share - 1;
        bytes[offset] ^= 0x40;
        node.disk.write(name, &bytes);

        let message = Node::open(&node.disk, &node.clock, &[])
            .err()
            .unwrap()
            .to_string();
        assert!(
            [name, "offset", "holdover check"]
                .iter()
                .all(|word| message.contains(word)),
            "{message}"
        );
        for (salvage, verdict) in [(false, Verdict::Damaged), (true, Verdict::Salvaged)] {
            assert_eq!(
                check(folder, salvage)
                    .unwrap()
                    .iter()
                    .filter(|finding| finding.verdict == verdict)
                    .count(),
                1
            );
        }
        assert!(
            check(folder, false)
                .unwrap()
                .iter()
                .all(|finding| finding.verdict == Verdict::Sound)
        );
        assert_eq!(node.disk.read(&format!("{name}.damaged")).unwrap(), bytes);
        node.restart(0, &[]);
        assert!(keys.contains(&node.run("DBSIZE").integer()));
    }
}

/// Later versions must go on reading the files that this one writes.
#[test]
fn the_sample_folder_loads() {
    let disk = FakeDisk::new();
    disk.write(
        "data.snapshot",
        include_bytes!("../../samples/data.snapshot"),
    );
    disk.write(
        "data-0000000000000047.journal",
        include_bytes!("../../samples/data-0000000000000047.journal"),
    );
    let mut node = Node::on(&disk, &[]);
    assert_eq!(
        (node.run("GET text"), node.run("PEXPIRETIME text").integer()),
        (node.run("ECHO ab"), 4_102_444_800_000)
    );
    assert_eq!(node.run("LRANGE list 0 -1").texts(), ["1", "2"]);
    node.run("SELECT 3");
    assert_eq!(node.run("HGET hash f"), "v");
}
