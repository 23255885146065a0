//! Values and edits in the forms that replay needs: stored whole, and as commands.

use holdover_commands::{Effects, args};
use holdover_keyspace::{Content, Millis, Stored, Value};
use holdover_resp::{format_double, parse_integer};

use super::record::Image;

/// Lua can pass about 8,000 arguments to one call, and this many take the upstream under a millisecond.
const MOST_ARGUMENTS: usize = 1_000;

pub(super) type Words = Vec<Vec<u8>>;

impl<'a> Image<'a> {
    pub fn of(content: Content<'a>) -> Self {
        match content {
            Content::Text(text) => Self::Text(text.into()),
            Content::Value(_) => Self::Dump(holdover_rdb::dump(content).into()),
        }
    }

    pub fn into_owned(self) -> Image<'static> {
        match self {
            Self::Text(text) => Image::Text(text.into_owned().into()),
            Self::Dump(payload) => Image::Dump(payload.into_owned().into()),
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

/// An edit as commands that Lua can pass on, with fields' deadlines by the upstream's clock.
pub(super) fn edit_commands(encoded: &[u8], now: Millis, clock_offset: Millis) -> Vec<Words> {
    let mut commands = Vec::new();
    for effect in Effects::decode(encoded).flatten() {
        let Some(command) = super::fields::resolve(&effect.args, now) else {
            continue;
        };
        let mut words: Words = command.iter().map(|word| word.to_vec()).collect();
        let is = |name| args::is(command[0], name);
        let time_at = match () {
            () if is("hpexpireat") => Some(2),
            () if is("hsetex") => command
                .iter()
                .take(4)
                .skip(2)
                .position(|word| args::is(word, "pxat"))
                .map(|at| at + 3),
            () => None,
        };
        if let Some(word) = time_at.and_then(|at| words.get_mut(at))
            && let Some(time) = parse_integer(word)
        {
            *word = time.saturating_add(clock_offset).to_string().into_bytes();
        }
        let is_variadic = [
            "rpush", "lpush", "sadd", "srem", "zadd", "zrem", "hset", "hmset", "hdel", "xdel",
        ]
        .into_iter()
        .any(is);
        if is_variadic && words.len() > MOST_ARGUMENTS {
            let is_flag = |word: &&Vec<u8>| {
                is("zadd")
                    && ["nx", "xx", "gt", "lt", "ch"]
                        .iter()
                        .any(|flag| args::is(word, flag))
            };
            let (head, rest) = words.split_at(2 + words[2..].iter().take_while(is_flag).count());
            commands.extend(
                rest.chunks(MOST_ARGUMENTS)
                    .map(|piece| [head, piece].concat()),
            );
        } else {
            commands.push(words);
        }
    }
    commands
}
