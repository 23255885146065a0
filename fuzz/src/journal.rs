//! The files of a journal, one after another.

use holdover_storage::{DataFolder, FakeDisk, Journal, Options, Position, Result};

const NAME: &str = "fuzz";
const OPTIONS: Options = Options { segment_bytes: 700 };
/// Before each file stand its first position and its length, in two bytes each.
const PREFIX_BYTES: usize = 4;

fn open(disk: &FakeDisk) -> Result<(Journal, Vec<(Position, Vec<u8>)>)> {
    let (folder, mut records) = (DataFolder::in_memory(disk.clone()), Vec::new());
    let journal = Journal::open(&folder, NAME, OPTIONS, |position, record| {
        holdover_commands::Effects::decode(record)
            .map_while(|effect| effect.ok())
            .count();
        records.push((position, record.to_vec()));
        Ok(())
    })?;
    Ok((journal, records))
}

/// A journal that opens, at once or after salvage, takes a record and keeps all that it had.
pub fn run(mut input: &[u8]) {
    let disk = FakeDisk::new();
    while let Some((&[a, b, c, d], rest)) = input.split_first_chunk::<PREFIX_BYTES>() {
        let (start, len) = (u16::from_le_bytes([a, b]), u16::from_le_bytes([c, d]));
        let (file, rest) = rest.split_at(rest.len().min(len.into()));
        disk.write(&format!("{NAME}-{start:016x}.journal"), file);
        input = rest;
    }
    let opened = open(&disk).or_else(|_| {
        Journal::salvage(&DataFolder::in_memory(disk.clone()), NAME, None)?;
        Ok::<_, holdover_storage::Error>(open(&disk).expect("a salvaged journal opens"))
    });
    let Ok((journal, mut records)) = opened else {
        return;
    };
    records.push((journal.append(&[b"new"]).unwrap(), b"new".into()));
    journal.close().unwrap();
    assert_eq!(open(&disk).unwrap().1, records);
}

pub fn seeds() -> Vec<Vec<u8>> {
    let seed = |count: usize| {
        let disk = FakeDisk::new();
        let (journal, _) = open(&disk).unwrap();
        for number in 0..count {
            let mut record = Vec::new();
            holdover_commands::Effects::encode(
                &mut record,
                0,
                &[b"SET", b"k", &vec![1; number * 9]],
            );
            journal.append(&[&record]).unwrap();
            journal.commit().unwrap();
        }
        journal.close().unwrap();
        let mut seed = Vec::new();
        for name in DataFolder::in_memory(disk.clone()).list().unwrap() {
            let (start, file) = (&name[NAME.len() + 1..][..16], disk.read(&name).unwrap());
            seed.extend(u16::from_str_radix(start, 16).unwrap().to_le_bytes());
            seed.extend(u16::try_from(file.len()).unwrap().to_le_bytes());
            seed.extend(file);
        }
        seed
    };
    [0, 1, 3, 12, 18].map(seed).into()
}
