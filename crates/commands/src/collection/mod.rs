//! What the commands of several collection types share.

mod copies;
mod pick;

use holdover_keyspace::Stored;
use holdover_keyspace::value::{Collection, Value};
use holdover_resp::Reply;

pub use self::copies::Copies;
pub use self::pick::{pick, pick_pairs};
use crate::args::{self, Cursor, ScanOptions, Scanned};
use crate::{Context, Error, Event};

/// The most elements in one recorded command, since Lua's `unpack` takes only a few thousand.
pub const MAX_RECORDED_ELEMENTS: usize = 1024;

/// An integer that can be negated.
pub fn signed_count(arg: &[u8]) -> Result<i64, Error> {
    match args::integer(arg)? {
        i64::MIN => Err(Error::new(
            "ERR value is out of range, value must between -9223372036854775807 and 9223372036854775807",
        )),
        count => Ok(count),
    }
}

/// The count of keys that follow it.
pub fn key_count(arg: &[u8]) -> Result<usize, Error> {
    args::at_least(arg, 1).ok_or(Error::new("ERR numkeys should be greater than 0"))
}

/// Replaces a key with the result of a `*STORE` command, and replies with its length.
pub fn store(ctx: &mut Context, key: &[u8], value: impl Into<Value>, event: Event) {
    let value = value.into();
    ctx.reply.count(value.len());
    if !value.is_empty() {
        ctx.view.insert(key, Stored::Value(value), None);
        ctx.changed(key, event);
    } else if ctx.view.remove(key) {
        ctx.changed(key, Event::DELETED);
    }
}

/// Runs `HSCAN` or one of its kin. `step` writes the matches, and gives their count and the cursor.
pub fn scan<T: Collection>(
    ctx: &mut Context,
    args: &[&[u8]],
    scanned: Scanned,
    step: impl FnOnce(&T, u64, &ScanOptions, &mut Reply) -> (usize, u64),
) -> Result<(), Error> {
    let cursor = args::scan_cursor(args[2])?;
    let collection = ctx.view.read::<T>(args[1])?;
    let start = ctx.reply.len();
    let (count, cursor) = match collection {
        Some(collection) => step(
            collection,
            cursor,
            &ScanOptions::parse(&args[3..], scanned)?,
            ctx.reply,
        ),
        None => (0, 0),
    };
    args::finish_scan(ctx.reply, start, cursor, count);
    Ok(())
}

/// The arguments of `LMPOP` and its kin: `numkeys key.. end [COUNT count]`.
pub struct MultiPop<'a, E> {
    /// The keys, of which the first that exists is popped.
    pub keys: &'a [&'a [u8]],
    /// Where to pop.
    pub end: E,
    /// How many to pop at most.
    pub count: usize,
}

impl<'a, E> MultiPop<'a, E> {
    /// Reads the arguments from `numkeys` on.
    pub fn parse(
        args: &'a [&'a [u8]],
        parse_end: fn(&[u8]) -> Result<E, Error>,
    ) -> Result<Self, Error> {
        let (keys, options) = args[1..]
            .split_at_checked(key_count(args[0])?)
            .ok_or(Error::Syntax)?;
        let mut options = Cursor::new(options);
        let end = parse_end(options.value()?)?;
        let mut count = 1;
        if options.keyword("count") {
            count = args::at_least(options.value()?, 1)
                .ok_or(Error::new("ERR count should be greater than 0"))?;
        }
        options.finish()?;
        Ok(Self { keys, end, count })
    }
}
