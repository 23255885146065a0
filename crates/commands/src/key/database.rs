//! Commands on a whole database.

use holdover_keyspace::{Glob, Item};
use holdover_resp::parse_integer;

use crate::args::{self, ScanOptions, Scanned, is};
use crate::{Context, Error};

/// How many keys `KEYS` asks for in each step.
const KEYS_STEP: usize = 1 << 16;

/// Writes the keys of one scan step that `wanted` lets through, and returns the next cursor.
fn write_keys(
    ctx: &mut Context,
    cursor: u64,
    count: usize,
    written: &mut usize,
    wanted: impl Fn(&Item) -> bool,
) -> u64 {
    ctx.view.scan(cursor, count, |item| {
        if wanted(&item) {
            ctx.reply.bulk(item.key());
            *written += 1;
        }
    })
}

pub fn keys(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let pattern = Glob::new(args[1])?;
    let (mark, mut written, mut cursor) = (ctx.reply.mark(), 0, 0);
    loop {
        cursor = write_keys(ctx, cursor, KEYS_STEP, &mut written, |item| {
            pattern.matches(item.key())
        });
        if cursor == 0 {
            ctx.reply.insert_array(mark, written);
            return Ok(());
        }
    }
}

pub fn scan(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let cursor = args::scan_cursor(args[1])?;
    let options = ScanOptions::parse(&args[2..], Scanned::Keys)?;
    let (start, mut written) = (ctx.reply.len(), 0);
    let next = write_keys(ctx, cursor, options.count, &mut written, |item| {
        options.kind.is_none_or(|kind| is(kind, item.kind().name())) && options.matches(item.key())
    });
    args::finish_scan(ctx.reply, start, next, written);
    Ok(())
}

pub fn randomkey(ctx: &mut Context, _: &[&[u8]]) -> Result<(), Error> {
    ctx.reply.bulk_or_null(ctx.view.random_key().as_deref());
    Ok(())
}

pub fn dbsize(ctx: &mut Context, _: &[&[u8]]) -> Result<(), Error> {
    ctx.reply.count(ctx.view.len());
    Ok(())
}

pub fn flushdb(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    flush(ctx, args, Some(ctx.view.db()))
}

pub fn flushall(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    flush(ctx, args, None)
}

/// The keys go at once, and their memory in the background, whichever mode is asked for.
fn flush(ctx: &mut Context, args: &[&[u8]], db: Option<usize>) -> Result<(), Error> {
    if !args::is_flush_mode(&args[1..]) {
        return Err(Error::Syntax);
    }
    ctx.view.flush(db);
    ctx.changed_keyspace();
    ctx.host.flushed(db);
    ctx.reply.ok();
    Ok(())
}

pub fn swapdb(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    for (arg, place) in [(args[1], "first"), (args[2], "second")] {
        if parse_integer(arg).is_none_or(|db| i32::try_from(db).is_err()) {
            return Err(Error::new(format!("ERR invalid {place} DB index")));
        }
    }
    let (a, b) = (args::database(args[1])?, args::database(args[2])?);
    if a != b {
        ctx.view.swap(a, b);
        ctx.changed_keyspace();
        ctx.host.swapped(a, b);
    }
    ctx.reply.ok();
    Ok(())
}
