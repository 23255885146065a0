use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::Node;

fn fill(node: &mut Node, keys: std::ops::Range<usize>, options: &str) {
    keys.for_each(|number| {
        assert_eq!(
            node.run(&format!("SET key:{number} {}{options}", "x".repeat(1000))),
            "OK"
        )
    });
}

#[test]
fn writes_during_compactions_are_kept_exactly_once() {
    let mut node = Node::new(&[]);
    fill(&mut node, 0..600, "");
    let (engine, is_done) = (node.engine.clone(), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let compactor = scope.spawn(|| {
            while !is_done.load(Relaxed) {
                std::thread::park_timeout(engine.persistence().snapshot_step(engine.keyspace()));
            }
        });
        let mut number = 0;
        while node.info("aof_rewrites").parse::<u32>().unwrap() < 5 {
            node.run("BGREWRITEAOF");
            compactor.thread().unpark();
            number += 1;
            node.run(&format!("APPEND key:{} {number}", number * 7 % 600));
            node.run(&format!(
                "RENAMENX key:{} key:{}",
                number * 11 % 700,
                number * 13 % 700
            ));
        }
        is_done.store(true, Relaxed);
    });
    let data = node.data();
    node.restart(0, &[]);
    assert!(node.data() == data);
}

#[test]
fn disk_use_stays_within_a_multiple_of_the_data() {
    let mut node = Node::new(&["auto-aof-rewrite-min-size 100kb"]);
    for _ in 0..30 {
        fill(&mut node, 0..100, "");
        node.work();
        assert!(node.engine.stats().disk_bytes <= 4 * node.engine.keyspace().used_bytes() as u64);
    }
    assert!((3..15).contains(&node.info("aof_rewrites").parse::<u32>().unwrap()));
}

#[test]
fn a_small_disk_is_compacted_before_it_fills() {
    let mut node = Node::new(&[]);
    node.disk.set_capacity(Some(1 << 20));
    for _ in 0..30 {
        fill(&mut node, 0..100, "");
        node.work();
    }
    assert_eq!(node.info("aof_last_write_status"), "ok");
}

#[test]
fn expired_data_leaves_the_disk_unread() {
    let mut node = Node::new(&[]);
    fill(&mut node, 0..1000, " PX 100");
    fill(&mut node, 1000..1002, "");
    node.compact();
    assert!(node.disk.used_bytes() > 1_000_000);
    for wait in [200, 6000] {
        node.clock.advance(wait);
        node.work();
    }
    assert!(
        node.disk.used_bytes() < 50_000,
        "{}",
        node.disk.used_bytes()
    );
    node.restart(0, &[]);
    assert_eq!(node.run("DBSIZE"), 2);
}

#[test]
fn background_jobs_take_turns() {
    let mut node = Node::new(&["dbfilename backup.rdb"]);
    assert_eq!(node.run("BGSAVE"), "Background saving started");
    assert!(
        node.run("BGSAVE").is_error("ERR Background save already")
            && node.run("SAVE").is_error("ERR Background save")
    );
    assert_eq!(
        node.run("BGREWRITEAOF"),
        "Background append only file rewriting scheduled"
    );
    let fields = [
        "rdb_bgsave_in_progress",
        "aof_rewrite_scheduled",
        "rdb_saves",
        "aof_rewrites",
    ];
    assert_eq!(fields.map(|field| node.info(field)), ["1", "1", "0", "0"]);
    node.work();
    assert_eq!(fields.map(|field| node.info(field)), ["0", "0", "1", "1"]);
    assert!(
        node.disk
            .read("backup.rdb")
            .unwrap()
            .starts_with(b"REDIS0009")
    );
}
