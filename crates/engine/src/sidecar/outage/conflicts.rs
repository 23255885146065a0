//! The record of writes that lost at replay, and of upstream values that replay overwrote unseen.

use holdover_keyspace::Millis;
use holdover_resp::Frame;
use holdover_storage::{DataFolder, Journal, Options, Position};
use serde::{Deserialize, Serialize};

use super::batch::edit_commands;
use super::image::Words;
use super::record::{Act, Change, Image, decode, encode};
use crate::sidecar::state::Turn;

const MOST_BYTES: u64 = 32 << 20;
const MOST_VALUE_BYTES: usize = 64 << 10;
/// Expired values are hidden at once, and leave the disk this soon.
const SCRUB_PERIOD: Millis = 60_000;

/// Whose value is the one that is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Loser {
    /// A write made through this node was not applied.
    ThisNode,
    /// Replay replaced or deleted a value that this node had not seen.
    Upstream,
}

/// Why a conflict was recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    /// Another client changed the key meanwhile.
    Changed,
    /// Another client or node deleted it.
    Deleted,
    /// Another node wrote it later.
    Superseded,
    /// It was set on the false belief that it was missing.
    Existed,
    /// It had expired and has a new value, which a delete must not take.
    Reused,
    /// The string or hash that was edited is gone.
    Missing,
    /// Another write of the same transaction lost.
    Transaction,
    /// The edit may already have been applied, so it was not sent again.
    InDoubt,
    /// The upstream answered with an error.
    Rejected,
    /// Replay overwrote or deleted the upstream's value.
    Overwritten,
}

/// One entry of the conflict record. Bytes that are not UTF-8 are written as `\xNN`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conflict {
    /// Counts from 1 over the life of the data folder.
    pub number: u64,
    /// When it was recorded, in milliseconds since the Unix epoch.
    pub at: Millis,
    /// The key's database.
    pub db: usize,
    /// The key.
    pub key: String,
    /// Why.
    pub reason: Reason,
    /// The upstream's error, if it gave one.
    pub error: Option<String>,
    /// Who lost.
    pub loser: Loser,
    /// The losing value, if it is a string.
    pub value: Option<String>,
    /// Otherwise, commands that would make the losing value or edit.
    pub commands: Vec<Vec<String>>,
    /// Only the first part of the value was kept, or none of it.
    pub is_truncated: bool,
    /// The losing value's deadline, after which it is no longer kept.
    pub deadline: Option<Millis>,
}

fn as_text(bytes: &[u8]) -> String {
    bytes
        .utf8_chunks()
        .map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii()))
        .collect()
}

impl Conflict {
    fn keep_text(&mut self, text: &[u8]) {
        self.value = Some(as_text(&text[..text.len().min(MOST_VALUE_BYTES)]));
        self.is_truncated |= text.len() > MOST_VALUE_BYTES;
    }

    fn keep_commands(&mut self, commands: Vec<Words>) {
        let mut room = MOST_VALUE_BYTES;
        for command in commands {
            let fits = |word: &&Vec<u8>| {
                room.checked_sub(word.len() + 1)
                    .inspect(|&rest| room = rest)
                    .is_some()
            };
            let kept: Vec<_> = command
                .iter()
                .take_while(fits)
                .map(|word| as_text(word))
                .collect();
            self.is_truncated |= kept.len() < command.len();
            self.commands.push(kept);
            if self.is_truncated {
                break;
            }
        }
    }

    fn has_value(&self) -> bool {
        self.value.is_some() || !self.commands.is_empty()
    }

    fn drop_expired_value(&mut self, now: Millis) {
        if self.deadline.is_some_and(|deadline| deadline < now) {
            (self.value, self.commands) = (None, Vec::new());
        }
    }
}

pub(in crate::sidecar) struct ConflictLog {
    journal: Journal,
    count: u64,
    /// The earliest deadline of a value on disk.
    next_expiry: Millis,
    scrubbed_at: Millis,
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
                next_expiry = conflict
                    .deadline
                    .filter(|_| conflict.has_value())
                    .map_or(next_expiry, |deadline| deadline.min(next_expiry));
                Ok(())
            },
        )?;
        Ok(Self {
            journal,
            count,
            next_expiry,
            scrubbed_at: 0,
        })
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    fn write(&mut self, mut conflict: Conflict, now: Millis) {
        conflict.drop_expired_value(now);
        self.next_expiry = self.next_expiry.min(
            conflict
                .deadline
                .filter(|_| conflict.has_value())
                .unwrap_or(Millis::MAX),
        );
        self.journal.append_unchecked(&[&encode(&conflict)]);
    }

    /// Hands what was written to the operating system or the disk, and drops the oldest past the limit.
    pub(super) fn commit(&mut self, syncs: bool) -> holdover_storage::Result<()> {
        if self.journal.disk_bytes() > MOST_BYTES {
            self.journal
                .discard_before(self.journal.end() - MOST_BYTES * 15 / 16)?;
        }
        if syncs {
            self.journal.sync()
        } else {
            self.journal.commit()
        }
    }

    /// The cursor is the last number seen, which holds across a rewrite. After a crash in a rewrite
    /// some entries are there twice, and those are passed over too.
    pub fn read(
        &self,
        mut cursor: u64,
        most: usize,
        now: Millis,
    ) -> holdover_storage::Result<(Vec<Conflict>, Option<u64>)> {
        let (mut reader, mut conflicts) = (self.journal.reader(self.journal.start()), Vec::new());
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
        let has_more = conflicts.len() == most && cursor < self.count;
        Ok((conflicts, has_more.then_some(cursor)))
    }

    /// Syncs, and writes the record anew if it holds values that have expired.
    pub fn tidy(&mut self, now: Millis) -> holdover_storage::Result<()> {
        if self.next_expiry >= now || now - self.scrubbed_at < SCRUB_PERIOD {
            return self.journal.sync();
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

impl Turn<'_> {
    /// Takes what the replay script says of a change, from its reason on.
    pub(super) fn record_conflict(
        &mut self,
        sequence: u64,
        change: &Change,
        shard: usize,
        outcome: &[Frame],
    ) {
        let bytes = |at: usize| {
            outcome
                .get(at)
                .and_then(Frame::as_bytes)
                .unwrap_or_default()
        };
        let words = String::from_utf8_lossy(bytes(0));
        let (name, error) = words
            .split_once(' ')
            .map_or((&words[..], None), |(name, error)| {
                (name, Some(error.to_owned()))
            });
        let reason = Reason::deserialize(serde::de::value::StrDeserializer::<
            serde::de::value::Error,
        >::new(name))
        .unwrap_or(Reason::Rejected);
        let mut log = self.sidecar.conflicts.lock();
        log.count += 1;
        let mut conflict = Conflict {
            number: log.count,
            at: self.now,
            db: change.db.into(),
            key: as_text(&change.key),
            reason,
            error,
            loser: if reason == Reason::Overwritten {
                Loser::Upstream
            } else {
                Loser::ThisNode
            },
            value: None,
            commands: Vec::new(),
            is_truncated: false,
            deadline: self.state.backlog.final_deadline(sequence, change),
        };
        let command = |name: &str, rest: Option<Millis>| {
            vec![
                [name.into(), change.key.to_vec()]
                    .into_iter()
                    .chain(rest.map(|time| time.to_string().into()))
                    .collect(),
            ]
        };
        match &change.act {
            _ if reason == Reason::Overwritten => {
                let number = |at: usize| {
                    outcome
                        .get(at)
                        .and_then(Frame::as_integer)
                        .filter(|&number| number >= 0)
                };
                conflict.is_truncated = number(3) != Some(bytes(2).len() as i64);
                conflict.deadline = number(4)
                    .map(|deadline| deadline.saturating_sub(self.state.shards[shard].clock_offset));
                if bytes(1) == b"string" {
                    conflict.keep_text(bytes(2));
                } else {
                    conflict.keep_commands(Image::Dump(bytes(2).into()).commands(
                        &change.key,
                        self.now,
                        0,
                    ));
                }
            }
            Act::Set(Image::Text(text)) | Act::Refill(Image::Text(text)) => {
                conflict.keep_text(text)
            }
            Act::Set(image) | Act::Refill(image) => {
                conflict.keep_commands(image.commands(&change.key, self.now, 0))
            }
            Act::Edit(commands) => conflict.keep_commands(edit_commands(commands, Millis::MIN, 0)),
            Act::Delete => conflict.keep_commands(command("DEL", None)),
            Act::Deadline => conflict.keep_commands(command(
                if change.deadline.is_some() {
                    "PEXPIREAT"
                } else {
                    "PERSIST"
                },
                change.deadline,
            )),
        }
        if let Some(pending) = self.state.backlog.find_mut(change.db.into(), &change.key) {
            pending.has_lost |= conflict.loser == Loser::ThisNode;
        }
        log.write(conflict, self.now);
    }
}
