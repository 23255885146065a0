//! The disk dies, or fills, at every write and sync in turn.

use holdover_engine::Clock;
use holdover_rdb::Dialect;
use holdover_storage::FakeDisk;

use super::{Data, Node, START};

/// Each step is atomic, and most do harm if they are applied twice.
const STEPS: &[&[&str]] = &[
    &["RPUSH list a"],
    &["MULTI", "INCR left", "DECR right", "EXEC"],
    &["BGREWRITEAOF"],
    &["APPEND text x"],
    &["SETRANGE wide 3000 x"],
    &["SAVE"],
    &["MULTI", "RPUSH list b", "DEL text", "EXEC"],
    &["BGREWRITEAOF"],
    &["SWAPDB 0 1"],
    &["BGREWRITEAOF"],
    &["INCR left"],
];

fn take_step(node: &mut Node, step: &[&str]) -> bool {
    let is_acknowledged = step.iter().all(|line| {
        node.try_run(line)
            .is_some_and(|reply| reply.as_error().is_none())
    });
    node.engine
        .persistence()
        .snapshot_step(node.engine.keyspace());
    is_acknowledged
}

/// Runs `life` on a copy of the disk that `prepare` makes, failing at each change in turn, and shows
/// `verify` its result and what a start then finds: after `kill -9` (false), and after power cuts.
fn at_every_change<T>(
    prepare: impl Fn() -> FakeDisk,
    life: impl Fn(&FakeDisk) -> T,
    verify: impl Fn(T, bool, &FakeDisk),
) {
    let whole = prepare();
    let before = whole.changes();
    life(&whole);
    for changes in 0..=whole.changes() - before {
        for fate in 0..5 {
            let disk = prepare();
            disk.fail_after(Some(changes));
            let outcome = life(&disk);
            if fate == 0 {
                disk.kill()
            } else {
                disk.crash(changes * 5 + fate)
            }
            verify(outcome, fate > 0, &disk);
        }
    }
}

fn try_open(disk: &FakeDisk, settings: &[&str]) -> Option<Node> {
    Node::open(disk, &Clock::manual(START), settings).ok()
}

#[test]
fn a_crash_leaves_the_data_of_some_moment_after_the_last_promise() {
    let mut model = Node::new(&[]);
    let mut moments = vec![Data::new()];
    moments.extend(STEPS.iter().map(|step| {
        assert!(take_step(&mut model, step));
        model.data()
    }));
    for (setting, survives_power_cuts) in [("appendfsync always", true), ("appendfsync no", false)]
    {
        let life = |disk: &FakeDisk| {
            try_open(disk, &[setting]).map_or(0, |mut node| {
                STEPS
                    .iter()
                    .take_while(|step| take_step(&mut node, step))
                    .count()
            })
        };
        at_every_change(FakeDisk::new, life, |acknowledged, was_power_cut, disk| {
            let promised = if was_power_cut && !survives_power_cuts {
                0
            } else {
                acknowledged
            };
            let mut node = Node::on(disk, &[]);
            assert!(
                moments[promised..=STEPS.len().min(acknowledged + 1)].contains(&node.data()),
                "{setting}, {acknowledged}"
            );
            node.run("RPUSH after it");
            let data = node.data();
            node.restart(0, &[]);
            assert_eq!(node.data(), data);
        });
    }
}

fn disk_after(settings: &[&str], lines: &[&str]) -> FakeDisk {
    let mut node = Node::new(settings);
    node.run_all(lines);
    node.work();
    node.disk.kill();
    node.disk
}

#[test]
fn a_crash_while_the_journal_is_turned_on_or_off_loses_nothing() {
    let (on, off) = (&["appendonly yes"], &["appendonly no"]);
    let cases: [(&[&str], &[&str], &[&str]); 2] = [
        (on, &["RPUSH list a", "SAVE", "RPUSH list b"], off),
        (off, &["RPUSH list a b", "SAVE"], on),
    ];
    for (first, lines, second) in cases {
        for third in [on, off] {
            at_every_change(
                || disk_after(first, lines),
                |disk| drop(try_open(disk, second)),
                |(), _, disk| {
                    assert_eq!(
                        Node::on(disk, third).run("LRANGE list 0 -1").texts(),
                        ["a", "b"]
                    );
                },
            );
        }
    }
}

#[test]
fn a_primarys_data_replaces_the_old_whole_or_not_at_all() {
    let (mut primary, mut file) = (Node::new(&[]), Vec::new());
    primary.run("SET new 1");
    let sink = |bytes: &[u8]| std::io::Write::write_all(&mut file, bytes);
    primary
        .engine
        .persistence()
        .stream_snapshot(primary.engine.keyspace(), Dialect::Redis, |_, _| (), sink)
        .unwrap();
    let replace = |node: &Node, mut file: &[u8], may_swap| {
        node.engine
            .persistence()
            .replace_data(node.engine.keyspace(), &mut file, || may_swap, |_, _| ())
            .ok()
    };

    let prepare = || disk_after(&[], &["SET old 1"]);
    let life = |disk: &FakeDisk| {
        try_open(disk, &[])
            .and_then(|node| replace(&node, &file, true))
            .is_some()
    };
    at_every_change(prepare, life, |is_replaced, _, disk| {
        let keys = Node::on(disk, &[]).run("KEYS *");
        assert!(keys.texts() == ["new"] || (keys.texts() == ["old"] && !is_replaced));
    });

    let mut node = Node::on(&prepare(), &[]);
    assert_eq!(
        (
            replace(&node, &file[..file.len() - 1], true),
            replace(&node, &file, false)
        ),
        (None, Some(false))
    );
    assert_eq!(node.run("KEYS *").texts(), ["old"]);
    assert_eq!(replace(&node, &file, true), Some(true));
    node.run("INCR new");
    node.restart(0, &[]);
    assert_eq!(
        (node.run("DBSIZE").integer(), node.run("INCR new").integer()),
        (1, 3)
    );
}

#[test]
fn a_full_disk_refuses_writes_before_they_change_anything() {
    let mut node = Node::new(&[]);
    node.run("SET brief v PX 10");
    node.disk.set_capacity(Some(100_000));
    let push = format!("RPUSH list {}", "x".repeat(500));
    let accepted = (0..)
        .take_while(|_| node.run(&push).as_error().is_none())
        .count() as i64;
    assert!(accepted > 100 && node.run(&push).is_error("MISCONF"));
    node.clock.advance(20);
    assert!(node.run("GET brief").is_null() && node.run("SAVE").is_error("ERR cannot write"));
    node.compact();
    assert_eq!(
        [
            node.info("aof_last_write_status"),
            node.info("aof_last_bgrewrite_status")
        ],
        ["err"; 2]
    );
    assert_eq!(node.run("LLEN list"), accepted);

    node.restart(0, &[]);
    assert_eq!(node.run("LLEN list"), accepted);
    node.disk.set_capacity(None);
    assert_eq!(node.run(&push), accepted + 1);
}

#[test]
fn after_a_failed_sync_writes_are_refused_and_reads_go_on() {
    let mut node = Node::new(&[]);
    node.run("SET k v");
    node.disk.fail_after(Some(0));
    node.work();
    node.disk.fail_after(None);
    node.work();
    assert!(node.run("SET k w").is_error("MISCONF"));
    assert_eq!(node.run("GET k"), "v");
    assert_eq!(node.run("SAVE"), "OK");
}
