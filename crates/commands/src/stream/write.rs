//! Commands that change streams.

use holdover_keyspace::Expiry;
use holdover_keyspace::value::{Stream, StreamId, Trim};
use smallvec::{SmallVec, smallvec};

use super::id::{self, Wanted};
use crate::args::{Cursor, at_least, is};
use crate::{Class, Context, Error, Event};

/// The most entries that an approximate trim removes, unless `LIMIT` says otherwise.
const DEFAULT_TRIM_LIMIT: usize = 10_000;

/// These differ only in what they do to consumer groups, and a stream here has none.
fn is_reference_option(option: &[u8]) -> bool {
    ["keepref", "delref", "acked"]
        .iter()
        .any(|name| is(option, name))
}

/// The options that `XADD` and `XTRIM` share.
#[derive(Default)]
struct Trimming {
    trim: Option<Trim>,
    is_approximate: bool,
    limit: Option<usize>,
    has_reference_option: bool,
}

impl Trimming {
    /// Reads one option, if `args` starts with one.
    fn read_option(&mut self, args: &mut Cursor) -> Result<bool, Error> {
        let not_negative = |number: i64, name| {
            usize::try_from(number)
                .map_err(|_| Error::new(format!("ERR The {name} argument must be >= 0.")))
        };
        let mut rest = args.clone();
        let Some(option) = rest.next() else {
            return Ok(false);
        };
        if (is(option, "maxlen") || is(option, "minid")) && !rest.is_empty() {
            if self.trim.is_some() {
                return Err(Error::new(
                    "ERR syntax error, MAXLEN and MINID options at the same time are not compatible",
                ));
            }
            if let [sign @ (b"~" | b"="), _, ..] = rest.rest() {
                self.is_approximate = *sign == b"~";
                rest.next();
            }
            self.trim = Some(match is(option, "maxlen") {
                true => Trim::MaxLen(not_negative(rest.integer()?, "MAXLEN")?),
                false => Trim::MinId(id::parse(rest.value()?)?),
            });
        } else if is(option, "limit") && !rest.is_empty() {
            self.limit = Some(not_negative(rest.integer()?, "LIMIT")?);
        } else if !self.has_reference_option && is_reference_option(option) {
            self.has_reference_option = true;
        } else {
            return Ok(false);
        }
        *args = rest;
        Ok(true)
    }

    /// `obeys` lets through what a Redis primary sends: it turns `~` into `=` and leaves `LIMIT`.
    fn check(&self, is_required: bool, obeys: bool) -> Result<(), Error> {
        let fault = match (self.trim, self.limit) {
            (None, Some(1..)) => "LIMIT cannot be used without specifying a trimming strategy",
            (None, _) if is_required => "XTRIM must be called with a trimming strategy",
            (_, Some(_)) if !self.is_approximate && !obeys => {
                "LIMIT cannot be used without the special ~ option"
            }
            _ => return Ok(()),
        };
        Err(Error::new(format!("ERR syntax error, {fault}")))
    }

    /// Returns how many entries went.
    fn apply(&self, stream: &mut Stream) -> usize {
        match (self.trim, self.limit.unwrap_or(DEFAULT_TRIM_LIMIT)) {
            (None, _) => 0,
            (Some(trim), _) if !self.is_approximate => stream.trim(trim),
            (Some(trim), 0) => stream.trim_whole_blocks(trim, usize::MAX),
            (Some(trim), limit) => stream.trim_whole_blocks(trim, limit),
        }
    }
}

/// Whether the command comes from a primary or from a file.
fn is_replaying(ctx: &Context) -> bool {
    ctx.view.expiry() == Expiry::Suspend
}

struct Addition<'a, 'b> {
    trimming: Trimming,
    may_create: bool,
    wanted: Wanted,
    fields: &'a [&'b [u8]],
}

impl<'a, 'b> Addition<'a, 'b> {
    fn parse(args: &'a [&'b [u8]], obeys: bool) -> Result<Self, Error> {
        let (mut args, mut trimming, mut may_create) =
            (Cursor::new(&args[2..]), Trimming::default(), true);
        let wanted = loop {
            if args.keyword("nomkstream") {
                may_create = false;
            } else if args.keyword("idmp") || args.keyword("idmpauto") {
                return Err(Error::new(
                    "ERR holdover does not support the IDMP and IDMPAUTO options of XADD",
                ));
            } else if !trimming.read_option(&mut args)? {
                break args.next().map_or(Ok(Wanted::Any), Wanted::parse)?;
            }
        };
        trimming.check(false, obeys)?;
        if args.is_empty() || !args.rest().len().is_multiple_of(2) {
            return Err(Error::Arity);
        }
        if wanted == Wanted::Exactly(StreamId::MIN) {
            return Err(Error::new(
                "ERR The ID specified in XADD must be greater than 0-0",
            ));
        }
        Ok(Self {
            trimming,
            may_create,
            wanted,
            fields: args.rest(),
        })
    }
}

pub(super) fn xadd_class(args: &[&[u8]]) -> Class {
    if Addition::parse(args, false).is_ok_and(|addition| !addition.may_create) {
        Class::Decision
    } else {
        Class::Write
    }
}

pub(super) fn xadd(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let (
        key,
        Addition {
            trimming,
            may_create,
            wanted,
            fields,
        },
    ) = (args[1], Addition::parse(args, is_replaying(ctx))?);
    if !may_create && ctx.view.read::<Stream>(key)?.is_none() {
        ctx.reply.null();
        return Ok(());
    }
    let now_ms = ctx.view.now().max(0) as u64;
    // A new stream accepts every ID that was not refused above, so no error leaves one behind.
    let mut stream = ctx.view.edit_or_create::<Stream>(key)?;
    let id = wanted.after(stream.last_id(), now_ms)?;
    stream.append(id, fields);
    let (trimmed, len) = (trimming.apply(&mut stream), stream.len());
    drop(stream);

    let id = id::Text::of(id);
    id.write(ctx.reply);
    ctx.changed(key, Event::stream("xadd"));
    if trimmed > 0 {
        ctx.changed(key, Event::stream("xtrim"));
    }
    if ctx.effects.is_recording() {
        let mut len_text = itoa::Buffer::new();
        let mut effect = SmallVec::<[&[u8]; 16]>::from_slice(&[b"XADD", key]);
        if trimmed > 0 {
            effect.extend_from_slice(&[b"MAXLEN", len_text.format(len).as_bytes()]);
        }
        effect.push(id.as_bytes());
        effect.extend_from_slice(fields);
        ctx.propagate(&effect);
    }
    Ok(())
}

pub(super) fn xtrim(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let (key, mut options, mut trimming) = (args[1], Cursor::new(&args[2..]), Trimming::default());
    while trimming.read_option(&mut options)? {}
    options.finish()?;
    trimming.check(true, is_replaying(ctx))?;
    let outcome = ctx
        .view
        .edit::<Stream>(key)?
        .map(|mut stream| (trimming.apply(&mut stream), stream.len()));
    let (trimmed, len) = outcome.unwrap_or_default();
    if trimmed > 0 {
        ctx.changed(key, Event::stream("xtrim"));
        // How far `~` goes depends on the layout in memory, so the effect gives the outcome.
        ctx.propagate(&[
            b"XTRIM",
            key,
            b"MAXLEN",
            itoa::Buffer::new().format(len).as_bytes(),
        ]);
    }
    ctx.reply.count(trimmed);
    Ok(())
}

/// Says of each ID whether its entry was there. As in Redis, a missing key takes any text for an ID.
fn remove_entries(
    ctx: &mut Context,
    key: &[u8],
    ids: &[&[u8]],
) -> Result<SmallVec<[bool; 8]>, Error> {
    let Some(mut stream) = ctx.view.edit::<Stream>(key)? else {
        return Ok(smallvec![false; ids.len()]);
    };
    let ids: SmallVec<[StreamId; 8]> = ids
        .iter()
        .map(|arg| id::parse(arg))
        .collect::<Result<_, _>>()?;
    let removed: SmallVec<_> = ids.into_iter().map(|id| stream.remove(id)).collect();
    drop(stream);
    if removed.contains(&true) {
        ctx.changed(key, Event::stream("xdel"));
    }
    Ok(removed)
}

pub(super) fn xdel(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let removed = remove_entries(ctx, args[1], &args[2..])?;
    ctx.reply
        .count(removed.iter().filter(|was_there| **was_there).count());
    Ok(())
}

/// Reads `IDS count id..`, with at most one option before or after it.
fn listed_ids<'a>(mut args: &'a [&'a [u8]]) -> Result<&'a [&'a [u8]], Error> {
    let (mut ids, mut has_reference_option) = (None, false);
    loop {
        args = match args {
            [] => return ids.ok_or(Error::Syntax),
            [word, count, rest @ ..] if is(word, "ids") => {
                let count = at_least(count, 1)
                    .ok_or(Error::new("ERR Number of IDs must be a positive integer"))?;
                let (listed, rest) = rest.split_at_checked(count).ok_or(Error::new(
                    "ERR The `numids` parameter must match the number of arguments",
                ))?;
                ids = Some(listed);
                rest
            }
            [word, rest @ ..] if !has_reference_option && is_reference_option(word) => {
                has_reference_option = true;
                rest
            }
            _ => return Err(Error::Syntax),
        };
    }
}

pub(super) fn xdelex(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let key = args[1];
    // A wrong type is named before a wrong argument.
    ctx.view.read::<Stream>(key)?;
    let ids = listed_ids(&args[2..])?;
    let removed = remove_entries(ctx, key, ids)?;
    if removed.contains(&true) {
        // Valkey and Redis 7 can follow this.
        ctx.propagate(&[&[b"XDEL", key], ids].concat());
    }
    ctx.reply.array(removed.len());
    for was_there in removed {
        ctx.reply.integer(if was_there { 1 } else { -1 });
    }
    Ok(())
}

pub(super) fn xsetid(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let smaller_than = |what| {
        Err(Error::new(format!(
            "ERR The ID specified in XSETID is smaller than {what}"
        )))
    };
    let last_id = id::parse(args[2])?;
    let (mut options, mut entries_added, mut max_deleted_id) =
        (Cursor::new(&args[3..]), None, StreamId::MIN);
    while !options.is_empty() {
        if options.keyword("entriesadded") {
            let count = u64::try_from(options.integer()?);
            entries_added =
                Some(count.map_err(|_| Error::new("ERR entries_added must be positive"))?);
        } else if options.keyword("maxdeletedid") {
            max_deleted_id = id::parse(options.value()?)?;
            if last_id < max_deleted_id {
                return smaller_than("the provided max_deleted_entry_id");
            }
        } else {
            return Err(Error::Syntax);
        }
    }
    let mut stream = ctx.view.edit::<Stream>(args[1])?.ok_or(Error::NoSuchKey)?;
    if last_id < stream.max_deleted_id() {
        return smaller_than("current max_deleted_entry_id");
    }
    if stream
        .iter()
        .next_back()
        .is_some_and(|top| last_id < top.id)
    {
        return smaller_than("the target stream top item");
    }
    if entries_added.is_some_and(|count| count < stream.len() as u64) {
        return Err(Error::new(
            "ERR The entries_added specified in XSETID is smaller than the target stream length",
        ));
    }
    if max_deleted_id == StreamId::MIN {
        max_deleted_id = stream.max_deleted_id();
    }
    let entries_added = entries_added.unwrap_or(stream.entries_added());
    stream.set_history(last_id, entries_added, max_deleted_id);
    drop(stream);
    ctx.changed(args[1], Event::stream("xsetid"));
    ctx.reply.ok();
    Ok(())
}
