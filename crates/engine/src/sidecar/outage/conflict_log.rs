//! The conflict record on disk.

use holdover_keyspace::Millis;
use holdover_storage::{DataFolder, Journal, Options, Position};
use parking_lot::Mutex;

use super::conflicts::Conflict;
use super::record::{decode, encode};

const MOST_BYTES: u64 = 32 << 20;
/// Expired values are hidden at once, and leave the disk this soon.
const SCRUB_PERIOD: Millis = 60_000;

pub(in crate::sidecar) struct ConflictLog {
    journal: Journal,
    count: u64,
    /// The earliest deadline of a value on disk.
    next_expiry: Millis,
    scrubbed_at: Millis,
    /// The cursor that the last page gave, and where the next page begins.
    bookmark: (u64, Position),
}

impl ConflictLog {
    pub fn open(folder: &DataFolder) -> holdover_storage::Result<Self> {
        let (mut count, mut next_expiry) = (0, Millis::MAX);
        let journal = Journal::open(
            folder,
            "conflicts",
            Options {
                segment_bytes: MOST_BYTES / 16,
            },
            |_, bytes| {
                let conflict: Conflict = decode(bytes)?;
                count = conflict.number.max(count);
                next_expiry = next_expiry.min(conflict.value_expiry());
                Ok(())
            },
        )?;
        Ok(Self {
            journal,
            count,
            next_expiry,
            scrubbed_at: 0,
            bookmark: (0, 0),
        })
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    fn write(&mut self, mut conflict: Conflict, now: Millis) {
        conflict.drop_expired_value(now);
        self.next_expiry = self.next_expiry.min(conflict.value_expiry());
        self.journal.append_unchecked(&[&encode(&conflict)]);
    }

    /// Numbers a conflict, and adds it.
    pub(super) fn add(&mut self, conflict: Conflict, now: Millis) {
        self.count += 1;
        self.write(
            Conflict {
                number: self.count,
                ..conflict
            },
            now,
        );
    }

    /// Puts what was added on the disk, and drops the oldest past the limit. Nobody waits for the log
    /// meanwhile.
    pub fn sync(log: &Mutex<Self>) -> holdover_storage::Result<()> {
        let journal = {
            let log = log.lock();
            if log.journal.disk_bytes() > MOST_BYTES {
                log.journal
                    .discard_before(log.journal.end() - MOST_BYTES * 15 / 16)?;
            }
            log.journal.clone()
        };
        journal.sync()
    }

    /// The cursor is the last number seen, which holds across a rewrite. After a crash in a rewrite
    /// some entries are there twice, and those are passed over too.
    pub fn read(
        &mut self,
        mut cursor: u64,
        most: usize,
        now: Millis,
    ) -> holdover_storage::Result<(Vec<Conflict>, Option<u64>)> {
        let from = if self.bookmark.0 == cursor {
            self.bookmark.1
        } else {
            0
        };
        let mut reader = self.journal.reader(from.max(self.journal.start()));
        let mut conflicts = Vec::new();
        while conflicts.len() < most
            && let Some(entry) = reader.read()?
        {
            let is_new = decode::<u64>(entry.bytes).is_ok_and(|number| number > cursor);
            if let Some(Ok(mut conflict)) = is_new.then(|| decode::<Conflict>(entry.bytes)) {
                conflict.drop_expired_value(now);
                cursor = conflict.number;
                conflicts.push(conflict);
            }
        }
        self.bookmark = (cursor, reader.position());
        let has_more = conflicts.len() == most && cursor < self.count;
        Ok((conflicts, has_more.then_some(cursor)))
    }

    /// Writes the record anew if it holds values that have expired.
    pub fn tidy(&mut self, now: Millis) -> holdover_storage::Result<()> {
        if self.next_expiry >= now || now - self.scrubbed_at < SCRUB_PERIOD {
            return Ok(());
        }
        let (conflicts, _) = self.read(0, usize::MAX, now)?;
        self.journal.roll()?;
        let rewritten_from: Position = self.journal.end();
        (self.next_expiry, self.scrubbed_at) = (Millis::MAX, now);
        conflicts
            .into_iter()
            .for_each(|conflict| self.write(conflict, now));
        self.journal.sync()?;
        self.journal.discard_before(rewritten_from)
    }

    pub fn close(&self) -> holdover_storage::Result<()> {
        self.journal.close()
    }
}
