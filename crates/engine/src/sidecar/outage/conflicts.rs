//! A write that lost at replay, or an upstream value that replay overwrote unseen.

use holdover_keyspace::Millis;
use holdover_resp::Frame;
use serde::de::value::{self, StrDeserializer};
use serde::{Deserialize, Serialize};

use super::image::{Words, edit_commands};
use super::record::{Act, Change, Image};

/// How much of a value is kept.
pub(super) const MOST_VALUE_BYTES: usize = 64 << 10;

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
    /// From what the replay script says of a change, from its reason on. It has no number yet.
    pub(super) fn of(
        change: &Change,
        deadline: Option<Millis>,
        outcome: &[Frame],
        now: Millis,
        clock_offset: Millis,
    ) -> Self {
        let bytes = |at: usize| {
            outcome
                .get(at)
                .and_then(Frame::as_bytes)
                .unwrap_or_default()
        };
        let number = |at: usize| {
            outcome
                .get(at)
                .and_then(Frame::as_integer)
                .filter(|&number| number >= 0)
        };
        let words = String::from_utf8_lossy(bytes(0));
        let (name, error) = words
            .split_once(' ')
            .map_or((&words[..], None), |(name, error)| (name, Some(error)));
        let reason = Reason::deserialize(StrDeserializer::<value::Error>::new(name))
            .unwrap_or(Reason::Rejected);
        let mut conflict = Self {
            number: 0,
            at: now,
            db: change.db.into(),
            key: as_text(&change.key),
            reason,
            error: error.map(str::to_owned),
            loser: Loser::ThisNode,
            value: None,
            commands: Vec::new(),
            is_truncated: false,
            deadline,
        };
        if reason == Reason::Overwritten {
            conflict.loser = Loser::Upstream;
            conflict.is_truncated = number(3) != Some(bytes(2).len() as i64);
            conflict.deadline = number(4).map(|deadline| deadline.saturating_sub(clock_offset));
            let image = if bytes(1) == b"string" {
                Image::Text
            } else {
                Image::Dump
            };
            conflict.keep_image(&change.key, &image(bytes(2).into()));
        } else {
            conflict.keep_change(change);
        }
        conflict
    }

    fn keep_change(&mut self, change: &Change) {
        let mut command: Words = vec![Vec::new(), change.key.to_vec()];
        command[0] = match (&change.act, change.deadline) {
            (Act::Set(image) | Act::Refill(image), _) => {
                return self.keep_image(&change.key, image);
            }
            (Act::Edit(commands), _) => {
                return self.keep_commands(edit_commands(commands, Millis::MIN, 0));
            }
            (Act::Delete | Act::Withdraw, _) => "DEL".into(),
            (Act::Deadline, None) => "PERSIST".into(),
            (Act::Deadline, Some(deadline)) => {
                command.push(deadline.to_string().into());
                "PEXPIREAT".into()
            }
        };
        self.keep_commands(vec![command]);
    }

    fn keep_image(&mut self, key: &[u8], image: &Image) {
        match image {
            Image::Text(text) => self.keep_text(text),
            Image::Dump(_) => self.keep_commands(image.commands(key, self.at, 0)),
        }
    }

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

    /// When its value must go.
    pub(super) fn value_expiry(&self) -> Millis {
        let has_value = self.value.is_some() || !self.commands.is_empty();
        self.deadline.filter(|_| has_value).unwrap_or(Millis::MAX)
    }

    pub(super) fn drop_expired_value(&mut self, now: Millis) {
        if self.deadline.is_some_and(|deadline| deadline < now) {
            (self.value, self.commands) = (None, Vec::new());
        }
    }
}
