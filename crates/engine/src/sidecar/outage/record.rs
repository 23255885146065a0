//! What the replay journal holds. Each record is a version byte and a postcard encoding of
//! [`Record`], so the order of fields and variants is part of the format.

use std::borrow::Cow;
use std::ops::Range;

use holdover_keyspace::Millis;
use holdover_storage::Position;
use postcard::ser_flavors::Size;
use serde::{Deserialize, Serialize};

use crate::sidecar::link::slot_of;

const VERSION: u8 = 1;

/// A record cannot be decoded.
#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    /// It was written by a later holdover.
    #[error("a record has format version {0}, which only a newer holdover reads")]
    Version(u8),
    /// It passed its checksum but makes no sense.
    #[error("a record is malformed: {0}")]
    Malformed(#[from] postcard::Error),
}

pub(super) fn encode_to(bytes: &mut Vec<u8>, value: &impl Serialize) {
    bytes.push(VERSION);
    postcard::to_io(value, bytes).expect("a vector takes any length");
}

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_to(&mut bytes, value);
    bytes
}

pub(super) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, FormatError> {
    match bytes.split_first() {
        Some((&VERSION, rest)) => Ok(postcard::from_bytes(rest)?),
        other => Err(FormatError::Version(
            other.map_or(0, |(version, _)| *version),
        )),
    }
}

/// A record's changes, each with the bytes that it takes. They are the record's end.
pub(super) fn locate_changes(
    record: &[u8],
) -> Result<Vec<(Change<'_>, Range<usize>)>, FormatError> {
    let Record::Writes(writes) = decode(record)? else {
        return Ok(Vec::new());
    };
    let (mut located, mut end) = (Vec::new(), record.len());
    for change in writes.changes.into_iter().rev() {
        let start = end - postcard::serialize_with_flavor::<_, _, usize>(&change, Size::default())?;
        located.push((change, start..end));
        end = start;
    }
    located.reverse();
    Ok(located)
}

/// Decodes the bytes that [`locate_changes`] has found.
pub(super) fn decode_change(bytes: &[u8]) -> Result<Change<'_>, FormatError> {
    Ok(postcard::from_bytes(bytes)?)
}

/// The keys that one script call can reach, and that one marker therefore covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(in crate::sidecar) enum Lane {
    Database(u8),
    Slot(u16),
}

impl Lane {
    pub fn of(is_cluster: bool, db: usize, key: &[u8]) -> Self {
        if is_cluster && db == 0 {
            Self::Slot(slot_of(key))
        } else {
            Self::Database(db as u8)
        }
    }

    pub fn db(self) -> usize {
        if let Self::Database(db) = self {
            db.into()
        } else {
            0
        }
    }

    pub fn slot(self) -> Option<u16> {
        if let Self::Slot(slot) = self {
            Some(slot)
        } else {
            None
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) enum Record<'a> {
    #[serde(borrow)]
    Writes(Writes<'a>),
    /// Each lane's writes up to a sequence number, edits among them, are about to be sent.
    Sending(Vec<(Lane, u64)>),
    /// The upstream has acknowledged them.
    Applied(Vec<(Lane, u64)>),
}

/// What one command, transaction or script did.
#[derive(Serialize, Deserialize)]
pub(super) struct Writes<'a> {
    pub sequence: u64,
    pub time: Millis,
    /// When this node stopped hearing of other nodes' writes. For a withdrawal, when it had deleted the key.
    pub cut_at: Millis,
    /// The command had also been sent upstream, where it may have run late, with its TTL counted from then.
    pub was_in_flight: bool,
    #[serde(borrow)]
    pub changes: Vec<Change<'a>>,
}

/// One write to one key.
#[derive(Serialize, Deserialize)]
pub(super) struct Change<'a> {
    pub db: u8,
    #[serde(borrow, with = "serde_bytes")]
    pub key: Cow<'a, [u8]>,
    #[serde(borrow)]
    pub act: Act<'a>,
    /// The key's deadline afterwards.
    pub deadline: Option<Millis>,
    #[serde(borrow)]
    pub before: Before<'a>,
    /// This node knows all of the key afterwards, not just what it added.
    pub is_whole: bool,
    /// The record that this change builds on, for rebuilding the value here.
    pub builds_on: Option<Position>,
    /// The key is new, or replaced: no earlier deadline applies to it.
    pub starts_life: bool,
}

impl Change<'_> {
    #[inline]
    pub fn is_of(&self, db: usize, key: &[u8]) -> bool {
        usize::from(self.db) == db && *self.key == *key
    }
}

#[derive(Serialize, Deserialize)]
pub(super) enum Act<'a> {
    #[serde(borrow)]
    Set(Image<'a>),
    /// A set that applies only where the upstream has lost the key.
    #[serde(borrow)]
    Refill(Image<'a>),
    Delete,
    /// Commands, in the encoding of effects.
    Edit(#[serde(borrow, with = "serde_bytes")] Cow<'a, [u8]>),
    Deadline,
    /// A delete from before a restart, which applies only to another node's refill of an older copy.
    Withdraw,
}

/// What this node knew of the key before the change.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Before<'a> {
    #[serde(borrow)]
    pub seen: Seen<'a>,
    pub deadline: Option<Millis>,
    /// Who the upstream was when this node learnt that; 0 if it had never been reached.
    pub identity: u64,
    /// The held value, at its first edit.
    #[serde(borrow)]
    pub base: Option<Image<'a>>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Seen<'a> {
    Nothing,
    /// It was not held, and a client was told that it is missing.
    Guessed,
    Absent,
    ShortText(#[serde(borrow, with = "serde_bytes")] Cow<'a, [u8]>),
    /// A digest that the replay script can take too.
    Digest {
        #[serde(borrow)]
        digest: Cow<'a, str>,
        /// About how many microseconds the script would need for it.
        weight: u32,
        /// Once a field of the hash has expired, the digest proves nothing.
        holds_until: Option<Millis>,
    },
    /// A string or hash, which makes sense only whole. It is being edited.
    WholeRecord,
    /// Another collection, which is being edited.
    Collection,
    /// A long text that this node had set, with the only change of the record at this position.
    /// Replay takes the digest, so that a client need not wait for it.
    Earlier {
        record: Position,
        length: u32,
    },
}

/// A whole value.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Image<'a> {
    Text(#[serde(borrow, with = "serde_bytes")] Cow<'a, [u8]>),
    /// A collection, as `DUMP` gives it.
    Dump(#[serde(borrow, with = "serde_bytes")] Cow<'a, [u8]>),
}
