//! Commands that read streams.

use holdover_keyspace::Kind;
use holdover_keyspace::value::{Stream, StreamEntry, StreamId};
use holdover_resp::{Protocol, Reply};
use smallvec::SmallVec;

use super::id;
use crate::args::{Cursor, is, timeout_millis};
use crate::{Block, Context, Error, KeyPositions, NullShape};

pub(super) fn xlen(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    ctx.reply
        .count(ctx.view.read::<Stream>(args[1])?.map_or(0, Stream::len));
    Ok(())
}

fn write_entries<'a>(reply: &mut Reply, entries: impl Iterator<Item = StreamEntry<'a>>) {
    let (mark, mut count) = (reply.mark(), 0);
    entries.for_each(|entry| {
        let fields = entry.fields();
        reply.array(2);
        id::Text::of(entry.id).write(reply);
        reply.array(fields.len() * 2);
        for (name, value) in fields {
            reply.bulk(&name);
            reply.bulk(&value);
        }
        count += 1;
    });
    reply.insert_array(mark, count);
}

pub(super) fn xrange(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    range(ctx, args, false)
}

pub(super) fn xrevrange(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    range(ctx, args, true)
}

fn range(ctx: &mut Context, args: &[&[u8]], reversed: bool) -> Result<(), Error> {
    let (start, end) = if reversed {
        (args[3], args[2])
    } else {
        (args[2], args[3])
    };
    let (start, end) = (id::start(start)?, id::end(end)?);
    let (mut options, mut count) = (Cursor::new(&args[4..]), usize::MAX);
    while options.keyword("count") {
        count = options.integer()?.max(0) as usize;
    }
    options.finish()?;
    match ctx.view.read::<Stream>(args[1])? {
        None => ctx.reply.array(0),
        Some(_) if count == 0 => ctx.reply.null_array(),
        Some(stream) if reversed => {
            write_entries(ctx.reply, stream.range(start..=end).rev().take(count))
        }
        Some(stream) => write_entries(ctx.reply, stream.range(start..=end).take(count)),
    }
    Ok(())
}

pub(super) fn xread_keys(args: &[&[u8]]) -> KeyPositions {
    let mut at = 1;
    while args.get(at).is_some_and(|option| !is(option, "streams")) {
        at += 2;
    }
    (at + 1..at + 1 + args.len().saturating_sub(at + 1) / 2).collect()
}

struct ReadOptions {
    count: usize,
    /// `BLOCK` with its timeout.
    block: Option<Option<u64>>,
    /// How many streams are named, at the end of the arguments.
    streams: usize,
}

impl ReadOptions {
    fn parse(args: &[&[u8]], now: i64) -> Result<Self, Error> {
        let (mut args, mut count, mut block) = (Cursor::new(&args[1..]), usize::MAX, None);
        while !args.keyword("streams") {
            if args.keyword("block") {
                block = Some(timeout_millis(args.value()?, now)?);
            } else if args.keyword("count") {
                count = usize::try_from(args.integer()?)
                    .ok()
                    .filter(|count| *count > 0)
                    .unwrap_or(usize::MAX);
            } else {
                let option = args.value()?;
                let mut for_groups = [("GROUP", 2), ("NOACK", 0), ("CLAIM", 1)].into_iter();
                let known = for_groups
                    .find(|(name, values)| is(option, name) && args.rest().len() >= *values);
                let (name, _) = known.ok_or(Error::Syntax)?;
                return Err(Error::new(format!(
                    "ERR The {name} option is only supported by XREADGROUP. You called XREAD instead."
                )));
            }
        }
        match args.rest().len() {
            0 => Err(Error::Syntax),
            rest if rest.is_multiple_of(2) => Ok(Self {
                count,
                block,
                streams: rest / 2,
            }),
            _ => Err(Error::new(
                "ERR Unbalanced 'xread' list of streams: for each stream key an ID, '+', or '$' must be specified.",
            )),
        }
    }
}

/// The ID that a reader has already seen.
fn last_seen(arg: &[u8], stream: Option<&Stream>) -> Result<StreamId, Error> {
    match arg {
        b"$" => Ok(stream.map_or(StreamId::MIN, Stream::last_id)),
        b"+" => Ok(stream
            .and_then(|stream| stream.iter().next_back()?.id.previous())
            .unwrap_or(StreamId::MIN)),
        b">" => Err(Error::new(
            "ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> <consumer> option.",
        )),
        _ => id::parse(arg),
    }
}

pub(super) fn xread(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let options = ReadOptions::parse(args, ctx.view.now())?;
    let (head, ids) = args.split_at(args.len() - options.streams);
    let keys = &head[head.len() - options.streams..];
    let is_map = ctx.reply.protocol() == Protocol::Resp3;
    let (mark, mut answered) = (ctx.reply.mark(), 0);
    let mut seen_ids = SmallVec::<[StreamId; 4]>::new();
    for (key, arg) in keys.iter().zip(ids) {
        let stream = ctx.view.read::<Stream>(key)?;
        let seen = last_seen(arg, stream)?;
        seen_ids.push(seen);
        let Some((stream, start)) = stream.zip(seen.next()) else {
            continue;
        };
        let mut entries = stream
            .range(start..=StreamId::MAX)
            .take(options.count)
            .peekable();
        if entries.peek().is_some() {
            if !is_map {
                ctx.reply.array(2);
            }
            ctx.reply.bulk(key);
            write_entries(ctx.reply, entries);
            answered += 1;
        }
    }
    match (answered, options.block) {
        (0, None) => ctx.reply.null_array(),
        (0, Some(timeout_ms)) => {
            let fixed = |(arg, seen): (&&[u8], StreamId)| match *arg {
                b"$" => id::Text::of(seen).as_bytes().to_vec(),
                other => other.to_vec(),
            };
            let retry = head
                .iter()
                .map(|arg| arg.to_vec())
                .chain(ids.iter().zip(seen_ids).map(fixed));
            ctx.block(Block {
                timeout_ms,
                wants: Kind::Stream,
                retry_with: Some(retry.collect()),
                null: NullShape::Array,
            });
        }
        _ if is_map => ctx.reply.insert_map(mark, answered),
        _ => ctx.reply.insert_array(mark, answered),
    }
    Ok(())
}
