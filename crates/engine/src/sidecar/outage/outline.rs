//! Reading one key's changes out of a record. A large record is read whole only once, or reading
//! back each key of an `MSET` would take time in proportion to all of them.

use std::collections::BTreeMap;
use std::ops::Range;

use holdover_storage::{Journal, Position};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::SidecarError;
use super::record::{decode_change, locate_changes};

/// A shorter record costs no more to read than a part of it.
const LEAST_OUTLINED_BYTES: usize = 8 << 10;

/// Where a change lies in its record.
struct Part {
    key_hash: u64,
    checksum: u64,
    range: Range<usize>,
}

/// The parts of each large record that has been read, by their keys' hashes and then in order.
#[derive(Default)]
pub(super) struct Outlines(BTreeMap<Position, Box<[Part]>>);

fn hash(db: usize, key: &[u8]) -> u64 {
    xxh3_64_with_seed(key, db as u64)
}

impl Outlines {
    /// A key's changes in the record at `position`, in order and still encoded.
    pub fn read(
        &mut self,
        journal: &Journal,
        position: Position,
        db: usize,
        key: &[u8],
    ) -> Result<Vec<Vec<u8>>, SidecarError> {
        let Some(parts) = self.0.get(&position) else {
            return self.read_whole(journal, position, db, key);
        };
        let (key_hash, mut found) = (hash(db, key), Vec::new());
        let parts = &parts[parts.partition_point(|part| part.key_hash < key_hash)..];
        for part in parts.iter().take_while(|part| part.key_hash == key_hash) {
            let bytes = journal.read_part(position, part.range.clone())?;
            if xxh3_64(&bytes) != part.checksum {
                // The journal's own check names the damage.
                return self.read_whole(journal, position, db, key);
            }
            if decode_change(&bytes)?.is_of(db, key) {
                found.push(bytes);
            }
        }
        Ok(found)
    }

    fn read_whole(
        &mut self,
        journal: &Journal,
        position: Position,
        db: usize,
        key: &[u8],
    ) -> Result<Vec<Vec<u8>>, SidecarError> {
        let mut record = Vec::new();
        journal.read_at(position, &mut record)?;
        let changes = locate_changes(&record)?;
        if record.len() >= LEAST_OUTLINED_BYTES && changes.len() > 1 {
            let parts = changes.iter().map(|(change, range)| Part {
                key_hash: hash(change.db.into(), &change.key),
                checksum: xxh3_64(&record[range.clone()]),
                range: range.clone(),
            });
            let mut parts: Box<[Part]> = parts.collect();
            parts.sort_by_key(|part| part.key_hash);
            self.0.insert(position, parts);
        }
        let own = changes.iter().filter(|(change, _)| change.is_of(db, key));
        Ok(own
            .map(|(_, range)| record[range.clone()].to_vec())
            .collect())
    }

    pub fn forget_before(&mut self, position: Position) {
        self.0 = self.0.split_off(&position);
    }
}
