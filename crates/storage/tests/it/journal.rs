use holdover_storage::{DataFolder, Error, FakeDisk, Journal};

use crate::{SMALL_SEGMENTS, fill, open, open_in};

#[test]
fn records_read_back_before_and_after_a_commit() {
    let (journal, _) = open(&FakeDisk::new()).unwrap();
    let mut reader = journal.reader(0);
    let mut records = fill(&journal, 50);
    records.push((
        journal.append(&[b"still ", b"in memory"]).unwrap(),
        b"still in memory".to_vec(),
    ));
    let mut bytes = Vec::new();
    for (position, expected) in &records {
        let entry = reader.read().unwrap().unwrap();
        assert_eq!((entry.position, entry.bytes), (*position, &expected[..]));
        journal.read_at(*position, &mut bytes).unwrap();
        assert_eq!(&bytes, expected);
    }
    assert_eq!(reader.read().unwrap(), None);
    journal.append(&[b"later"]).unwrap();
    assert_eq!(reader.read().unwrap().unwrap().next, journal.end());
}

#[test]
fn positions_keep_growing_after_all_is_discarded() {
    let disk = FakeDisk::new();
    let (journal, _) = open(&disk).unwrap();
    fill(&journal, 50);
    journal.roll().unwrap();
    journal.discard_before(journal.end()).unwrap();
    assert_eq!(journal.disk_bytes(), 0);
    assert!(matches!(
        journal.read_at(0, &mut Vec::new()),
        Err(Error::NoRecord(0))
    ));
    disk.crash(0);
    let (reopened, records) = open(&disk).unwrap();
    assert_eq!((reopened.end(), records.len()), (journal.end(), 0));
}

#[test]
fn a_full_disk_refuses_beforehand_and_recovers() {
    let disk = FakeDisk::new();
    disk.set_capacity(Some(60_000));
    let (journal, _) = open(&disk).unwrap();
    let mut accepted = 0;
    let refusal = loop {
        match journal.append(&[&[1; 100]]) {
            Ok(_) => accepted += 1,
            Err(error) => break error,
        }
        journal.commit().unwrap();
    };
    assert!(
        refusal.is_full() && accepted > 300,
        "{refusal} after {accepted}"
    );
    journal.read_at(0, &mut Vec::new()).unwrap();
    disk.kill();
    let (journal, records) = open(&disk).unwrap();
    assert_eq!(records.len(), accepted);
    assert!(journal.append(&[&[1; 100]]).is_err());
    journal.roll().unwrap();
    journal.discard_before(journal.end()).unwrap();
    journal.append(&[&[1; 100]]).unwrap();
}

#[test]
fn a_failed_write_is_tried_again_but_a_failed_sync_is_final() {
    let disk = FakeDisk::new();
    let (journal, _) = open(&disk).unwrap();
    journal.append(&[&[1; 2000]]).unwrap();
    disk.fail_after(Some(0));
    assert!(journal.commit().is_err() && journal.check_writable(0).is_err());
    disk.fail_after(None);
    journal.append(&[b"second"]).unwrap();
    journal.commit().unwrap();

    disk.fail_after(Some(0));
    assert!(journal.sync().is_err());
    disk.fail_after(None);
    assert!(matches!(
        journal.append(&[b"third"]),
        Err(Error::Stopped(_))
    ));
    journal.read_at(0, &mut Vec::new()).unwrap();
    assert_eq!(open(&disk).unwrap().1.len(), 2);
}

#[test]
fn opening_from_a_position_skips_what_is_before_it() {
    let folder = DataFolder::in_memory(FakeDisk::new());
    let records = fill(&open_in(&folder).unwrap().0, 50);
    for (from, expected) in [(records[30].0, 20), (1 << 16, 0)] {
        let mut count = 0;
        let journal = Journal::open_from(&folder, "test", SMALL_SEGMENTS, Some(from), |_, _| {
            count += 1;
            Ok(())
        });
        assert!(journal.unwrap().end() >= from && count == expected);
    }
}

#[test]
fn threads_share_commits_on_a_real_disk() {
    let directory = tempfile::tempdir().unwrap();
    let folder = DataFolder::open(directory.path()).unwrap();
    let (journal, _) = open_in(&folder).unwrap();
    let mut written: Vec<_> = std::thread::scope(|scope| {
        let work = || {
            let records = fill(&journal, 100);
            journal.sync().unwrap();
            records
        };
        let threads: Vec<_> = (0..4).map(|_| scope.spawn(work)).collect();
        threads
            .into_iter()
            .flat_map(|thread| thread.join().unwrap())
            .collect()
    });
    written.sort();
    assert!(open_in(&folder).unwrap().1 == written);
}
