use holdover_engine::Clock;
use holdover_storage::FakeDisk;
use holdover_testkit::encode;

use super::{Node, START};

const SINGLE_FILE: &str = "appendonly.aof";

fn rdb_of(lines: &[&str]) -> Vec<u8> {
    let mut node = Node::new(&[]);
    node.run_all(lines);
    node.run_all(&["SAVE"]);
    node.disk.read("dump.rdb").unwrap()
}

fn log_of(lines: &[&str]) -> Vec<u8> {
    let mut log = Vec::new();
    lines
        .iter()
        .for_each(|line| encode(&mut log, &line.split(' ').collect::<Vec<_>>()));
    log
}

fn disk_with(files: &[(&str, &[u8])]) -> FakeDisk {
    let disk = FakeDisk::new();
    files
        .iter()
        .for_each(|(name, bytes)| disk.write(name, bytes));
    disk
}

#[test]
fn an_rdb_file_is_imported_once_and_only_into_a_folder_that_was_never_written() {
    let mut node = Node::new(&[]);
    let file = rdb_of(&["SET stays 1", "SET deleted 1", "SET expires 1 PX 50"]);
    node.disk.write("dump.rdb", &file);
    node.restart(100, &[]);
    assert_eq!(node.run("DEL deleted expires"), 1);
    node.restart(0, &[]);
    assert_eq!(node.run("KEYS *").texts(), ["stays"]);
    assert_eq!(node.disk.read("dump.rdb").unwrap(), file);
}

#[test]
fn an_append_only_file_wins_over_the_rdb_file_and_its_unfinished_end_is_dropped() {
    let whole = [
        rdb_of(&["RPUSH list a"]),
        b"#TS:1700000000\r\n".to_vec(),
        log_of(&["SELECT 0", "RPUSH list b"]),
    ]
    .concat();
    let last = log_of(&["MULTI", "RPUSH list c", "RPUSH list d", "EXEC"]);
    let stale = rdb_of(&["RPUSH list stale"]);
    for length in (0..last.len()).step_by(5).chain([last.len()]) {
        let disk = disk_with(&[
            (SINGLE_FILE, &[&whole, &last[..length]].concat()),
            ("dump.rdb", &stale),
        ]);
        let mut node = Node::on(&disk, &[]);
        node.restart(0, &[]);
        assert_eq!(
            node.run("LLEN list"),
            if length == last.len() { 4 } else { 2 }
        );
    }
}

#[test]
fn what_cannot_be_imported_stops_the_start_and_says_why() {
    let cases: [(&str, Vec<u8>, &str); 6] = [
        ("dump.rdb", b"not a dump".to_vec(), "not an RDB file"),
        (
            "dump.rdb",
            rdb_of(&["SET k v"])[..40].to_vec(),
            "ends too early",
        ),
        (
            SINGLE_FILE,
            log_of(&["SET k v", "PFADD visitors a"]),
            "no command PFADD. To convert it",
        ),
        (
            SINGLE_FILE,
            log_of(&["SET k v", "LPUSH k v"]),
            "lpush gave WRONGTYPE",
        ),
        (SINGLE_FILE, log_of(&["SELECT 16"]), "no database 16"),
        ("appendonlydir", Vec::new(), "no appendonly.aof.manifest"),
    ];
    for (name, bytes, words) in cases {
        let disk = disk_with(&[(name, &bytes)]);
        let message = Node::open(&disk, &Clock::manual(START), &[])
            .err()
            .unwrap()
            .to_string();
        assert!(
            message.contains(name) && message.contains(words),
            "{message}"
        );
        assert_eq!(disk.used_bytes(), bytes.len() as u64);
    }
}
