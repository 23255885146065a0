//! The writes that await replay: their journal, and how far replay has come.

use foldhash::HashMap;
use holdover_keyspace::Millis;
use holdover_storage::{DataFolder, Journal, Options, Position};

use super::SidecarError;
use super::node_file::NodeFile;
use super::outline::Outlines;
use super::pending::{Pending, PendingKeys};
use super::record::{Act, Change, Lane, Record, Seen, Writes, decode, encode_to};
use crate::Settings;

#[derive(Clone, Copy, Default)]
pub(super) struct Progress {
    pub sent: u64,
    pub applied: u64,
}

pub(in crate::sidecar) struct Backlog {
    journal: Journal,
    most_bytes: u64,
    node: [u8; 6],
    has_run_before: bool,
    next_sequence: u64,
    last_identity: u64,
    pub keys: PendingKeys,
    pub(super) outlines: Outlines,
    lanes: HashMap<Lane, Progress>,
    writes: u64,
    /// Every write before this position has been applied.
    pub(super) replay_from: Position,
    pub(super) oldest_time: Millis,
    /// The most that any [`Seen::Earlier`] lies behind its own record.
    farthest_reach: u64,
}

/// For start-up, when it is not yet known whether the upstream is a cluster.
fn is_applied(lanes: &HashMap<Lane, Progress>, db: u8, key: &[u8], sequence: u64) -> bool {
    [false, true].into_iter().any(|is_cluster| {
        let progress = lanes.get(&Lane::of(is_cluster, db.into(), key));
        progress.is_some_and(|progress| sequence <= progress.applied)
    })
}

impl Backlog {
    pub fn open(folder: &DataFolder, settings: &Settings) -> Result<(Self, Journal), SidecarError> {
        let stored = NodeFile::read(folder)?;
        let options = Options {
            segment_bytes: (settings.max_journal as u64 / 16).clamp(64 << 10, 64 << 20),
        };
        let mut progress = Vec::new();
        let journal = Journal::open(folder, "replay", options, |_, bytes| {
            match decode(bytes)? {
                Record::Writes(_) => {}
                Record::Sending(lanes) => progress.push((lanes, false)),
                Record::Applied(lanes) => progress.push((lanes, true)),
            }
            Ok(())
        })?;
        let mut backlog = Self {
            node: stored.as_ref().map_or_else(
                || std::array::from_fn(|_| fastrand::u8(..)),
                |stored| stored.id,
            ),
            has_run_before: stored.is_some(),
            next_sequence: stored
                .as_ref()
                .map_or(1, |stored| stored.next_start_sequence),
            last_identity: 0,
            keys: PendingKeys::default(),
            outlines: Outlines::default(),
            lanes: HashMap::default(),
            writes: 0,
            replay_from: journal.start(),
            oldest_time: 0,
            farthest_reach: 0,
            journal: journal.clone(),
            most_bytes: settings.max_journal as u64,
        };
        progress
            .iter()
            .for_each(|(lanes, is_applied)| backlog.advance(lanes, *is_applied));
        backlog.index_journal()?;
        let node_file = NodeFile::new(backlog.node, settings, backlog.next_sequence);
        if !settings.adopt_journal {
            node_file.check_upstream(stored.as_ref(), folder, backlog.writes)?;
        }
        node_file.write(folder, stored.as_ref())?;
        backlog.free_disk();
        Ok((backlog, journal))
    }

    /// Values are not loaded: each is read back when it is first needed.
    fn index_journal(&mut self) -> Result<(), SidecarError> {
        let mut reader = self.journal.reader(self.journal.start());
        while let Some(entry) = reader.read()? {
            let Record::Writes(writes) = decode(entry.bytes)? else {
                continue;
            };
            self.next_sequence = self.next_sequence.max(writes.sequence + 1);
            for change in &writes.changes {
                self.last_identity = change.before.identity;
                self.index(&writes, entry.position, change, true);
                self.writes -= u64::from(is_applied(
                    &self.lanes,
                    change.db,
                    &change.key,
                    writes.sequence,
                ));
            }
        }
        self.keys
            .retain(|pending, last| !is_applied(&self.lanes, pending.db, &pending.key, last));
        Ok(())
    }

    /// This node's name among the upstream's keys and clients.
    pub fn node(&self) -> String {
        self.node.iter().map(|byte| format!("{byte:02x}")).collect()
    }

    pub(super) fn node_bytes(&self) -> [u8; 6] {
        self.node
    }

    /// An earlier process may have left writes on their way to the upstream.
    pub fn has_run_before(&self) -> bool {
        self.has_run_before
    }

    /// Who the upstream was when the journal was last written.
    pub fn last_identity(&self) -> u64 {
        self.last_identity
    }

    pub fn writes(&self) -> u64 {
        self.writes
    }

    pub fn bytes(&self) -> u64 {
        if self.writes == 0 {
            0
        } else {
            self.journal.end() - self.replay_from
        }
    }

    /// Whether the journal would pass `max-journal` with so much more.
    #[inline]
    pub fn is_full(&self, more_bytes: usize) -> bool {
        self.journal.disk_bytes() + more_bytes as u64 > self.most_bytes
    }

    pub fn oldest_time(&self) -> Option<Millis> {
        (self.writes > 0).then_some(self.oldest_time)
    }

    #[inline]
    pub fn is_pending(&self, db: usize, key: &[u8]) -> bool {
        self.writes > 0 && self.keys.find(db, key).is_some()
    }

    /// Where the next record will lie.
    pub(super) fn next_position(&self) -> Position {
        self.journal.end()
    }

    /// Journals changes that have been made here.
    pub(super) fn append(
        &mut self,
        changes: Vec<Change>,
        time: Millis,
        cut_at: Millis,
        was_in_flight: bool,
    ) {
        let record = Record::Writes(Writes {
            sequence: self.next_sequence,
            time,
            cut_at,
            was_in_flight,
            changes,
        });
        self.next_sequence += 1;
        let position = self.journal.append_with(|bytes| encode_to(bytes, &record));
        if let Record::Writes(writes) = &record {
            writes
                .changes
                .iter()
                .for_each(|change| self.index(writes, position, change, false));
        }
    }

    fn index(&mut self, writes: &Writes, position: Position, change: &Change, is_shelved: bool) {
        if self.writes == 0 {
            (self.replay_from, self.oldest_time) = (position, writes.time);
        }
        self.writes += 1;
        if let Seen::Earlier { record, .. } = change.before.seen {
            self.farthest_reach = self.farthest_reach.max(position.saturating_sub(record));
        }
        // That says nothing of what the key is now.
        if !matches!(change.act, Act::Withdraw) {
            self.keys.note(writes, position, change, is_shelved);
        }
    }

    /// The deadline that a change is replayed with: the last one that its life was given. A key that
    /// was set for a second and then made to last is thus not dropped as expired.
    pub(super) fn final_deadline(&self, sequence: u64, change: &Change) -> Option<Millis> {
        let pending = self.keys.find(change.db.into(), &change.key);
        pending
            .and_then(|pending| pending.final_deadline(sequence))
            .unwrap_or(change.deadline)
    }

    pub(super) fn progress(&self, lane: Lane) -> Progress {
        self.lanes.get(&lane).copied().unwrap_or_default()
    }

    fn advance(&mut self, lanes: &[(Lane, u64)], is_applied: bool) {
        for &(lane, sequence) in lanes {
            let progress = self.lanes.entry(lane).or_default();
            progress.sent = progress.sent.max(sequence);
            // That matters only if the node file was lost.
            self.next_sequence = self.next_sequence.max(sequence + 1);
            if is_applied {
                progress.applied = progress.applied.max(sequence);
            }
        }
    }

    pub(super) fn note_sending(&mut self, lanes: Vec<(Lane, u64)>) {
        self.advance(&lanes, false);
        self.write_note(&Record::Sending(lanes));
    }

    pub(super) fn note_applied(&mut self, lanes: Vec<(Lane, u64)>) {
        self.advance(&lanes, true);
        self.write_note(&Record::Applied(lanes));
    }

    /// Replay goes on if the disk is full, since only replay can free it; the marker upstream still
    /// prevents repeats.
    fn write_note(&self, note: &Record) {
        self.journal.append_with(|bytes| encode_to(bytes, note));
        if let Err(error) = self.journal.commit() {
            tracing::debug!("the progress of replay is not on disk yet: {error}");
        }
    }

    /// Books an applied change. Returns the key's entry if nothing of it is pending any more.
    pub(super) fn settle(&mut self, sequence: u64, change: &Change) -> Option<Box<Pending>> {
        self.writes -= 1;
        self.keys.settle(change.db.into(), &change.key, sequence)
    }

    /// Removes the segments that neither replay nor a value on disk needs.
    pub fn free_disk(&mut self) {
        let result = if self.writes == 0 {
            (self.keys, self.lanes, self.farthest_reach) = Default::default();
            self.journal
                .roll()
                .and_then(|()| self.journal.discard_before(self.journal.end()))
        } else {
            let compared = self.replay_from.saturating_sub(self.farthest_reach);
            let needed = self.keys.first_needed_record().unwrap_or(compared);
            self.journal.discard_before(needed.min(compared))
        };
        self.outlines.forget_before(self.journal.start());
        if let Err(error) = result {
            tracing::warn!("replayed writes could not be removed from the disk: {error}");
        }
    }
}
