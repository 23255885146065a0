//! What lets replay tell whether the upstream still has a value. `digests.lua` takes the same digests.

use holdover_commands::script::Sha;
use holdover_keyspace::{Content, Stored, Value};
use sha1::{Digest as _, Sha1};

use super::record::{Image, Seen};
use crate::sidecar::copies::is_holdable;

/// About how many microseconds the script may spend on one value.
pub(super) const MOST_SCRIPTED_WEIGHT: usize = 1_000;
const BYTES_PER_MICROSECOND: usize = 256;
pub(super) const LONGEST_SCRIPTED_TEXT: usize = MOST_SCRIPTED_WEIGHT * BYTES_PER_MICROSECOND;
/// Up to this length a text is its own digest, which Redis can compare as it sets the key.
pub(super) const LONGEST_SHORT_TEXT: usize = 256;

/// About how many microseconds the script takes over so many bytes.
pub(super) fn text_weight(bytes: usize) -> usize {
    bytes.div_ceil(BYTES_PER_MICROSECOND)
}

/// The first 48 bits of a SHA-1, which a Lua number holds exactly.
fn short_sha(parts: &[&[u8]]) -> u64 {
    let mut sha = Sha1::new();
    parts.iter().for_each(|part| sha.update(part));
    sha.finalize()[..6]
        .iter()
        .fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// A sum over the elements, so that their order in memory does not matter. A stream has none, nor has a
/// collection that is too large to hold.
fn sum_of(value: &Value) -> Option<u64> {
    let numbered = |number: usize, first: &[u8], second: &[u8]| {
        short_sha(&[
            itoa::Buffer::new().format(number).as_bytes(),
            b":",
            first,
            second,
        ])
    };
    let sum: u64 = match value {
        _ if !is_holdable(Content::Value(value)) => return None,
        Value::Hash(hash) => hash
            .iter()
            .map(|field| numbered(field.name.len(), &field.name, &field.value))
            .sum(),
        Value::List(list) => (1..)
            .zip(list.iter())
            .map(|(number, element)| numbered(number, &element, b""))
            .sum(),
        Value::Set(set) => set.iter().map(|member| short_sha(&[&member])).sum(),
        Value::SortedSet(set) => set
            .iter()
            .map(|(member, score)| short_sha(&[&member, &(score + 0.0).to_le_bytes()]))
            .sum(),
        Value::Stream(_) => return None,
    };
    Some(sum % (1 << 48))
}

impl Image<'_> {
    pub fn seen(&self) -> Option<Seen<'static>> {
        match self {
            Self::Text(text) => Some(Seen::digest_of(Content::Text(text))),
            Self::Dump(_) => match self.to_stored()? {
                Stored::Value(value) => Some(Seen::digest_of(Content::Value(&value))),
                Stored::Text(_) => None,
            },
        }
    }
}

impl Seen<'_> {
    pub fn of(content: Content) -> Seen<'static> {
        match content {
            Content::Text(text) if text.len() <= LONGEST_SHORT_TEXT => {
                Seen::ShortText(text.to_vec().into())
            }
            _ => Self::digest_of(content),
        }
    }

    pub fn digest_of(content: Content) -> Seen<'static> {
        let (digest, weight, holds_until) = match content {
            // Only this node takes the sum of a bulky text, so it can be a quick one.
            Content::Text(text) if text.len() > LONGEST_SCRIPTED_TEXT => {
                let digest = format!("string:{}:{}", text.len(), xxhash_rust::xxh3::xxh3_64(text));
                (digest, text_weight(text.len()), None)
            }
            Content::Text(text) => (Sha::of(text).to_string(), text_weight(text.len()), None),
            Content::Value(value) => {
                let (head, sum) = (
                    format!("{}:{}:", value.kind().name(), value.len()),
                    sum_of(value),
                );
                let weight = sum.map_or(0, |_| 3 * value.len() + text_weight(value.heap_bytes()));
                (
                    sum.map_or(head.clone(), |sum| format!("{head}{sum}")),
                    weight,
                    value.next_field_deadline(),
                )
            }
        };
        Seen::Digest {
            digest: digest.into(),
            weight: weight as u32,
            holds_until,
        }
    }

    /// Whether it is the SHA-1 of a text.
    pub fn is_sha(&self) -> bool {
        !self.digest().is_empty() && !self.digest().contains(':')
    }

    fn digest(&self) -> &str {
        if let Self::Digest { digest, .. } = self {
            digest
        } else {
            ""
        }
    }

    /// The digest for the script, which compares a bulky value by its type and length only.
    pub fn scripted_digest(&self) -> &str {
        let digest = self.digest();
        match (self, digest.rfind(':')) {
            (Self::Digest { weight, .. }, Some(end)) if *weight as usize > MOST_SCRIPTED_WEIGHT => {
                &digest[..=end]
            }
            _ => digest,
        }
    }

    /// The length of a bulky text.
    pub fn text_length(&self) -> Option<usize> {
        self.digest()
            .strip_prefix("string:")?
            .split(':')
            .next()?
            .parse()
            .ok()
    }

    /// As in `scripted_digest`, one without a sum fits any that has its type and length.
    pub fn has_same_digest(&self, other: &Seen) -> bool {
        let digest = self.digest();
        !digest.is_empty() && (digest == other.digest() || digest == other.scripted_digest())
    }

    /// The same, but for a value that the upstream is known not to have.
    pub fn that_nothing_fits(&self) -> Seen<'static> {
        Seen::Digest {
            digest: "".into(),
            weight: 0,
            holds_until: if let Self::Digest { holds_until, .. } = self {
                *holds_until
            } else {
                None
            },
        }
    }
}
