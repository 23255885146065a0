//! Values, each in the oldest layout that holds it.

use holdover_keyspace::value::{Hash, Value};
use holdover_keyspace::{Content, Millis};

use crate::format::{Dialect, layout, version};
use crate::stream;

#[inline]
pub(crate) fn length(out: &mut Vec<u8>, length: u64) {
    match length {
        0..0x40 => out.push(length as u8),
        0x40..0x4000 => out.extend_from_slice(&(0x4000 | length as u16).to_be_bytes()),
        0x4000..0x1_0000_0000 => out.extend_from_slice(&(0x80 << 32 | length).to_be_bytes()[3..]),
        _ => {
            out.push(0x81);
            out.extend_from_slice(&length.to_be_bytes());
        }
    }
}

#[inline]
pub(crate) fn string(out: &mut Vec<u8>, bytes: &[u8]) {
    length(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// Writes the layout's byte, the key if there is one, and the value. Returns the version that this needs.
#[inline]
pub(crate) fn content(
    out: &mut Vec<u8>,
    key: Option<&[u8]>,
    content: Content,
    dialect: Dialect,
) -> u16 {
    let start = out.len();
    out.push(layout::STRING);
    if let Some(key) = key {
        string(out, key);
    }
    let mut needs_newest = false;
    match content {
        Content::Text(text) => string(out, text),
        Content::Value(value) => (out[start], needs_newest) = collection(out, value, dialect),
    }
    match out[start] {
        _ if needs_newest && dialect == Dialect::Valkey => version::VALKEY,
        _ if needs_newest => version::NEWEST_REDIS,
        layout::STREAM_2 => version::STREAM_HISTORY,
        layout::TIMED_HASH => version::FIELD_DEADLINES,
        layout::VALKEY_TIMED_HASH => version::VALKEY,
        _ => version::BASE,
    }
}

/// Returns the layout that it chose, and whether only the newest servers can read it.
fn collection(out: &mut Vec<u8>, value: &Value, dialect: Dialect) -> (u8, bool) {
    let kind = match value {
        Value::List(list) => {
            length(out, list.len() as u64);
            list.iter().for_each(|element| string(out, &element));
            layout::LIST
        }
        Value::Set(set) => {
            length(out, set.len() as u64);
            set.iter().for_each(|member| string(out, &member));
            layout::SET
        }
        Value::SortedSet(set) => {
            length(out, set.len() as u64);
            // From the highest, as Redis does: its skiplist then inserts each at the head.
            for (member, score) in set.iter().rev() {
                string(out, &member);
                out.extend_from_slice(&score.to_le_bytes());
            }
            layout::ZSET
        }
        Value::Hash(fields) => hash(out, fields, dialect),
        Value::Stream(entries) => return stream::encode(out, entries),
    };
    (kind, false)
}

fn hash(out: &mut Vec<u8>, hash: &Hash, dialect: Dialect) -> u8 {
    let earliest: Option<Millis> = hash
        .next_deadline()
        .and_then(|_| hash.iter().filter_map(|field| field.deadline).min());
    let kind = match (earliest, dialect) {
        (None, _) => layout::HASH,
        (Some(_), Dialect::Valkey) => layout::VALKEY_TIMED_HASH,
        (Some(earliest), Dialect::Redis) => {
            out.extend_from_slice(&earliest.to_le_bytes());
            layout::TIMED_HASH
        }
    };
    length(out, hash.len() as u64);
    for field in hash.iter() {
        if kind == layout::TIMED_HASH {
            length(
                out,
                field
                    .deadline
                    .zip(earliest)
                    .map_or(0, |(time, earliest)| time.abs_diff(earliest) + 1),
            );
        }
        string(out, &field.name);
        string(out, &field.value);
        if kind == layout::VALKEY_TIMED_HASH {
            out.extend_from_slice(&field.deadline.unwrap_or(-1).to_le_bytes());
        }
    }
    kind
}
