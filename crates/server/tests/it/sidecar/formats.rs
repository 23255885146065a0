//! A data folder that an earlier build wrote still opens and replays.

use std::fs;
use std::path::Path;

use holdover_testkit::{Flavor, Holdover, Redis};

use crate::BINARY;

/// The sample has one conflict, and a write of each kind that awaits replay.
#[test]
fn a_folder_of_format_version_1_is_replayed() {
    let redis = Redis::start(Flavor::Redis, &[]);
    let mut holdover = Holdover::prepare(
        BINARY,
        &["--upstream", &redis.url(), "--adopt-journal", "yes"],
    );
    fs::create_dir_all(holdover.folder()).unwrap();
    for file in
        fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/sidecar-1")).unwrap()
    {
        let file = file.unwrap();
        fs::copy(file.path(), holdover.folder().join(file.file_name())).unwrap();
    }
    let mut direct = redis.client();
    direct.run("SET deleted old");
    holdover.restart();
    holdover.wait_for_recovery();
    assert_eq!(
        (
            direct.run("GET text").text(),
            direct.run("PEXPIRETIME text").integer()
        ),
        ("new", 4_102_444_800_000)
    );
    assert_eq!(
        (
            direct.run("HLEN hash").integer(),
            direct.run("EXISTS deleted").integer()
        ),
        (2, 0)
    );
    assert_eq!(direct.run("LRANGE list 0 -1").texts(), ["a", "b", "c"]);
    assert_eq!(direct.run("GET twice"), &*"b".repeat(300));
    let conflicts = holdover.client().run("HOLDOVER CONFLICTS 0");
    assert!(
        conflicts.text().contains(r#""key":"lost""#)
            && conflicts.text().contains(r#""value":"ours""#),
        "{conflicts:?}"
    );
}
