//! The disk dies at every write and sync in turn.

use holdover_storage::{DataFolder, FakeDisk, Position, Result};

use crate::{Records, open};

#[derive(Default)]
struct Promises {
    appended: Records,
    committed: Position,
    synced: Position,
    discarded: Position,
}

fn work(disk: &FakeDisk, seed: u64, promises: &mut Promises) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(seed);
    let (journal, _) = open(disk)?;
    journal.set_syncs_often(seed.is_multiple_of(2));
    for _ in 0..60 {
        match random.u8(..20) {
            0..11 => {
                let bytes = vec![random.u8(..3); random.usize(..1200)];
                promises.appended.push((journal.append(&[&bytes])?, bytes));
            }
            11..16 => {
                journal.commit()?;
                promises.committed = journal.end();
            }
            16 | 17 => {
                journal.sync()?;
                (promises.committed, promises.synced) = (journal.end(), journal.end());
            }
            18 => journal.roll()?,
            _ => {
                promises.discarded = promises.discarded.max(random.u64(..=journal.end()));
                journal.discard_before(promises.discarded)?;
            }
        }
    }
    journal.close()
}

/// The journal must hold an unbroken run of what was appended, up to `promised` at least.
fn verify(disk: &FakeDisk, promises: &mut Promises, promised: Position, case: &str) {
    let (journal, found) = open(disk).unwrap_or_else(|error| panic!("{case}: {error}"));
    assert!(
        journal.start() <= promises.discarded && journal.end() >= promised,
        "{case}: {journal:?}"
    );
    promises
        .appended
        .retain(|(position, _)| (journal.start()..journal.end()).contains(position));
    assert!(found == promises.appended, "{case}");
    (promises.committed, promises.synced) = (journal.end(), journal.end());
}

#[test]
fn nothing_promised_is_lost_wherever_the_disk_dies() {
    for seed in 0..6 {
        let whole = FakeDisk::new();
        work(&whole, seed, &mut Promises::default()).unwrap();
        for changes in 0..=whole.changes() {
            for fate in 0..4 {
                let (disk, mut promises) = (FakeDisk::new(), Promises::default());
                // The second life starts on whatever the first left.
                for life in 0..2 {
                    disk.fail_after(Some(changes));
                    drop(work(&disk, seed + life, &mut promises));
                    let promised = if fate == 0 {
                        disk.kill();
                        promises.committed
                    } else {
                        disk.crash(changes * 8 + fate * 2 + life);
                        promises.synced
                    };
                    verify(
                        &disk,
                        &mut promises,
                        promised,
                        &format!("seed {seed}, {changes} changes, fate {fate}"),
                    );
                }
            }
        }
    }
}

#[test]
fn a_small_file_is_old_or_new_after_a_crash() {
    for changes in 0..6 {
        for seed in 0..20 {
            let disk = FakeDisk::new();
            let folder = DataFolder::in_memory(disk.clone());
            folder.write_small("state", b"old").unwrap();
            disk.fail_after(Some(changes));
            let is_stored = folder.write_small("state", &[7; 2000]).is_ok();
            disk.crash(seed);
            let folder = DataFolder::in_memory(disk);
            let found = folder.read_small("state").unwrap().unwrap();
            assert!(found == [7; 2000] || (found == b"old" && !is_stored));
            assert_eq!(folder.list().unwrap(), ["state"]);
        }
    }
}
