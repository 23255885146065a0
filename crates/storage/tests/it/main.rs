mod crashes;
mod damage;
mod folder;
mod journal;

use holdover_storage::{DataFolder, FakeDisk, Journal, Options, Position, Result};

type Records = Vec<(Position, Vec<u8>)>;

const SMALL_SEGMENTS: Options = Options {
    segment_bytes: 3000,
};

fn open_in(folder: &DataFolder) -> Result<(Journal, Records)> {
    let mut records = Vec::new();
    let journal = Journal::open(folder, "test", SMALL_SEGMENTS, |position, bytes| {
        records.push((position, bytes.to_vec()));
        Ok(())
    })?;
    Ok((journal, records))
}

fn open(disk: &FakeDisk) -> Result<(Journal, Records)> {
    open_in(&DataFolder::in_memory(disk.clone()))
}

/// Appends and commits `count` records of mixed sizes.
fn fill(journal: &Journal, count: usize) -> Records {
    let append = |number: usize| {
        let bytes = vec![number as u8 | 1; number * 37 % 400];
        let position = journal.append(&[&bytes]).unwrap();
        journal.commit().unwrap();
        (position, bytes)
    };
    (0..count).map(append).collect()
}
