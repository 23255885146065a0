use holdover_storage::{DataFolder, Error, FakeDisk, Journal};

use crate::{Records, SMALL_SEGMENTS, fill, open, open_in};

fn closed_journal(count: usize) -> (FakeDisk, DataFolder, Vec<String>, Records) {
    let disk = FakeDisk::new();
    let folder = DataFolder::in_memory(disk.clone());
    let (journal, _) = open_in(&folder).unwrap();
    let records = fill(&journal, count);
    journal.close().unwrap();
    let names = folder.list().unwrap();
    (disk, folder, names, records)
}

#[test]
fn a_torn_last_record_is_dropped() {
    for cut in 1..=Journal::RECORD_OVERHEAD + 4 * 37 {
        let (disk, _, names, records) = closed_journal(5);
        let bytes = disk.read(&names[0]).unwrap();
        disk.write(&names[0], &bytes[..bytes.len() - cut]);
        assert_eq!(open(&disk).unwrap().1, records[..4], "cut {cut}");
    }
}

#[test]
fn any_flipped_byte_stops_the_opening_and_salvage_loses_one_record_at_most() {
    let length = {
        let (disk, _, names, _) = closed_journal(24);
        disk.read(&names[0]).unwrap().len()
    };
    for offset in (0..length).filter(|offset| *offset < 200 || offset % 13 == 0) {
        let (disk, folder, names, records) = closed_journal(24);
        let mut bytes = disk.read(&names[0]).unwrap();
        bytes[offset] ^= 1 << (offset % 8);
        disk.write(&names[0], &bytes);

        let error = open(&disk).unwrap_err();
        let Error::Damaged { damage, .. } = &error else {
            panic!("{error}")
        };
        assert!(
            (damage.offset..damage.offset + damage.bytes).contains(&(offset as u64)),
            "{offset}: {error}"
        );
        assert!(
            error.to_string().contains(&names[0]) && error.to_string().contains("holdover check")
        );
        assert_eq!(
            Journal::check(&folder, "test", None).unwrap().damage,
            std::slice::from_ref(damage)
        );
        assert_eq!(disk.read(&names[0]).unwrap(), bytes);

        Journal::salvage(&folder, "test", None).unwrap();
        assert_eq!(disk.read(&format!("{}.damaged", names[0])).unwrap(), bytes);
        let (_, found) = open(&disk).unwrap();
        assert_eq!(found.len(), records.len() - usize::from(offset >= 32));
        assert!(found.iter().all(|record| records.contains(record)));
    }
}

#[test]
fn a_flipped_byte_in_unsynced_records_is_damage_too() {
    let disk = FakeDisk::new();
    let folder = DataFolder::in_memory(disk.clone());
    fill(&open_in(&folder).unwrap().0, 5);
    let name = &folder.list().unwrap()[0];
    let mut bytes = disk.read(name).unwrap();
    bytes[70] ^= 4;
    disk.write(name, &bytes);
    assert!(matches!(open(&disk), Err(Error::Damaged { .. })));
}

#[test]
fn zeroed_or_truncated_synced_records_are_not_taken_for_a_crash() {
    let harms: [fn(&mut Vec<u8>); 3] = [
        |bytes| bytes[512..1024].fill(0),
        |bytes| bytes[..512].fill(0),
        |bytes| bytes.truncate(600),
    ];
    for harm in harms {
        let (disk, folder, names, _) = closed_journal(12);
        let mut bytes = disk.read(&names[0]).unwrap();
        harm(&mut bytes);
        disk.write(&names[0], &bytes);
        assert!(matches!(open(&disk), Err(Error::Damaged { .. })));
        Journal::salvage(&folder, "test", None).unwrap();
        assert!(!open(&disk).unwrap().1.is_empty());
    }
}

#[test]
fn a_missing_segment_is_reported_and_bridged() {
    for missing in 0..4 {
        let (_, folder, names, records) = closed_journal(55);
        assert_eq!(names.len(), 4);
        folder.remove(&names[missing]).unwrap();
        let reopen = || Journal::open_from(&folder, "test", SMALL_SEGMENTS, Some(0), |_, _| Ok(()));
        assert!(matches!(reopen(), Err(Error::Damaged { .. })), "{missing}");

        let report = Journal::salvage(&folder, "test", Some(0)).unwrap();
        let journal = reopen().unwrap();
        let (mut reader, mut count) = (journal.reader(0), 0);
        while let Some(entry) = reader.read().unwrap() {
            assert!(records.contains(&(entry.position, entry.bytes.to_vec())));
            count += 1;
        }
        assert!(count == report.records && count > 30);
        assert!(journal.end() > records[54].0);
    }
}

#[test]
fn one_salvage_mends_an_emptied_segment() {
    for emptied in 0..4 {
        let (disk, folder, names, records) = closed_journal(55);
        disk.write(&names[emptied], b"");
        assert!(matches!(open(&disk), Err(Error::Damaged { .. })));
        Journal::salvage(&folder, "test", None).unwrap();
        let (_, found) = open(&disk).unwrap();
        assert!(found.len() > 30 && found.iter().all(|record| records.contains(record)));
    }
}

#[test]
fn salvage_names_a_stray_file_and_changes_nothing() {
    let (disk, folder, names, records) = closed_journal(12);
    let stray = "test-0000000000000001.journal";
    disk.write(stray, b"");
    let error = Journal::salvage(&folder, "test", None).unwrap_err();
    assert!(error.to_string().contains(stray), "{error}");
    folder.remove(stray).unwrap();
    assert_eq!(folder.list().unwrap(), names);
    assert_eq!(open(&disk).unwrap().1, records);
}
