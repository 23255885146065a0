//! Values in the forms that replay needs: stored whole, as commands, and as digests.

use holdover_commands::script::Sha;
use holdover_keyspace::{Content, Millis, Stored, Value};
use holdover_resp::format_double;

use super::record::{Image, Seen};

/// Lua can pass about 8,000 arguments to one call.
pub(super) const MOST_ARGUMENTS: usize = 4_000;
/// Past this length a collection is compared by its length alone. The script has the same figure.
const MOST_DIGESTED: usize = 10_000;

pub(super) type Words = Vec<Vec<u8>>;

impl Image<'_> {
    pub fn of(content: Content) -> Image<'static> {
        match content {
            Content::Text(text) => Image::Text(text.to_vec().into()),
            Content::Value(_) => Image::Dump(holdover_rdb::dump(content).into()),
        }
    }

    pub fn to_stored(&self) -> Option<Stored> {
        match self {
            Self::Text(text) => Some(Stored::Text(text.to_vec().into())),
            Self::Dump(payload) => holdover_rdb::restore(payload).ok(),
        }
    }

    /// Commands that build the value where there is none. `RESTORE` would need rights that managed
    /// services withhold. Fields' deadlines are moved by `clock_offset`, and those past `now` left out.
    pub fn commands(&self, key: &[u8], now: Millis, clock_offset: Millis) -> Vec<Words> {
        let command = |name: &str, rest: &[&[u8]]| -> Words {
            [name.as_bytes(), key]
                .iter()
                .chain(rest)
                .map(|word| word.to_vec())
                .collect()
        };
        let in_pieces = |name: &str, words: Words| -> Vec<Words> {
            words
                .chunks(MOST_ARGUMENTS)
                .map(|piece| [&command(name, &[]), piece].concat())
                .collect()
        };
        match self.to_stored() {
            None => Vec::new(),
            Some(Stored::Text(text)) => vec![command("SET", &[&text])],
            Some(Stored::Value(Value::List(list))) => in_pieces(
                "RPUSH",
                list.iter().map(|element| element.to_vec()).collect(),
            ),
            Some(Stored::Value(Value::Set(set))) => {
                in_pieces("SADD", set.iter().map(|member| member.to_vec()).collect())
            }
            Some(Stored::Value(Value::SortedSet(set))) => in_pieces(
                "ZADD",
                set.iter()
                    .flat_map(|(member, score)| {
                        [format_double(score).as_ref().to_vec(), member.to_vec()]
                    })
                    .collect(),
            ),
            Some(Stored::Value(Value::Hash(mut hash))) => {
                hash.expire(now, &mut Vec::new());
                let mut commands = in_pieces(
                    "HSET",
                    hash.iter()
                        .flat_map(|field| [field.name.to_vec(), field.value.to_vec()])
                        .collect(),
                );
                commands.extend(hash.iter().filter_map(|field| {
                    let deadline = field.deadline?.saturating_add(clock_offset).to_string();
                    Some(command(
                        "HPEXPIREAT",
                        &[deadline.as_bytes(), b"FIELDS", b"1", &field.name],
                    ))
                }));
                commands
            }
            Some(Stored::Value(Value::Stream(stream))) => {
                let id_text = |id: holdover_keyspace::value::StreamId| {
                    format!("{}-{}", id.ms, id.seq).into_bytes()
                };
                let add = stream.iter().map(|entry| {
                    let fields = entry
                        .fields()
                        .flat_map(|(name, value)| [name.to_vec(), value.to_vec()]);
                    command("XADD", &[&id_text(entry.id)])
                        .into_iter()
                        .chain(fields)
                        .collect()
                });
                // An entry that is trimmed at once is the only way to make an empty stream.
                let create = stream
                    .is_empty()
                    .then(|| command("XADD", &[b"MAXLEN", b"0", b"0-1", b"", b""]));
                create
                    .into_iter()
                    .chain(add)
                    .chain([command("XSETID", &[&id_text(stream.last_id())])])
                    .collect()
            }
        }
    }
}

/// The first 48 bits of a SHA-1, which a Lua number holds exactly.
fn short_sha(parts: &[&[u8]]) -> u64 {
    let digest = sha1_smol::Sha1::from(parts.concat()).digest().bytes();
    digest[..6]
        .iter()
        .fold(0, |number, &byte| number << 8 | u64::from(byte))
}

impl Seen<'_> {
    /// What lets the replay script tell whether the upstream still has this value. A collection's
    /// digest is a sum over its elements, so their order in memory does not matter.
    pub fn of(content: Content) -> Seen<'static> {
        let value = match content {
            Content::Text(text) if text.len() <= 40 => {
                return Seen::ShortText(text.to_vec().into());
            }
            Content::Text(text) => {
                let digest = String::from_utf8_lossy(Sha::of(text).as_bytes())
                    .into_owned()
                    .into();
                return Seen::Digest {
                    digest,
                    elements: 1,
                    holds_until: None,
                };
            }
            Content::Value(value) => value,
        };
        let numbered = |number: usize, first: &[u8], second: &[u8]| {
            short_sha(&[format!("{number}:").as_bytes(), first, second])
        };
        let parts: Vec<u64> = match value {
            _ if value.len() > MOST_DIGESTED => Vec::new(),
            Value::Hash(hash) => hash
                .iter()
                .map(|field| numbered(field.name.len(), &field.name, &field.value))
                .collect(),
            Value::List(list) => list
                .iter()
                .enumerate()
                .map(|(index, element)| numbered(index + 1, &element, b""))
                .collect(),
            Value::Set(set) => set.iter().map(|member| short_sha(&[&member])).collect(),
            Value::SortedSet(set) => set
                .iter()
                .map(|(member, score)| short_sha(&[&member, &(score + 0.0).to_le_bytes()]))
                .collect(),
            Value::Stream(_) => Vec::new(),
        };
        let sum = parts.iter().fold(0, |sum, part| (sum + part) % (1 << 48));
        Seen::Digest {
            digest: format!("{}:{}:{sum}", value.kind().name(), value.len()).into(),
            elements: parts.len() as u32,
            holds_until: value.next_field_deadline(),
        }
    }
}
