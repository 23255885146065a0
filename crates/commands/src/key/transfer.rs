//! Giving a value another name or database.

use holdover_keyspace::{Millis, Stored};

use crate::args::{Cursor, database};
use crate::{Context, Error, Event};

const SAME_KEY: Error = Error::Other(std::borrow::Cow::Borrowed(
    "ERR source and destination objects are the same",
));

/// Runs `job` with another database selected.
fn in_database<R>(ctx: &mut Context, db: usize, job: impl FnOnce(&mut Context) -> R) -> R {
    let home = ctx.view.db();
    ctx.view.select(db);
    let result = job(ctx);
    ctx.view.select(home);
    result
}

fn put(ctx: &mut Context, db: usize, key: &[u8], (stored, deadline): (Stored, Option<Millis>)) {
    in_database(ctx, db, |ctx| {
        // As in Redis, a key that is overwritten counts as new.
        ctx.view.remove(key);
        ctx.view.insert(key, stored, deadline)
    });
}

fn announce(ctx: &mut Context, db: usize, key: &[u8], event: &'static str) {
    in_database(ctx, db, |ctx| ctx.changed(key, Event::generic(event)));
}

/// Moves the value under `from` to `to` in `db`, and says whether there was one.
fn relocate(
    ctx: &mut Context,
    from: &[u8],
    db: usize,
    to: &[u8],
    events: [&'static str; 2],
) -> bool {
    let Some(value) = ctx.view.take(from) else {
        return false;
    };
    put(ctx, db, to, value);
    ctx.changed(from, Event::generic(events[0]));
    announce(ctx, db, to, events[1]);
    true
}

/// Says whether the value moved.
fn rename_unless(ctx: &mut Context, args: &[&[u8]], spares_target: bool) -> Result<bool, Error> {
    let (from, to) = (args[1], args[2]);
    if !ctx.view.contains(from) {
        return Err(Error::NoSuchKey);
    }
    let stays = from == to || (spares_target && ctx.view.contains(to));
    Ok(!stays && relocate(ctx, from, ctx.view.db(), to, ["rename_from", "rename_to"]))
}

pub fn rename(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    rename_unless(ctx, args, false)?;
    ctx.reply.ok();
    Ok(())
}

pub fn renamenx(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let moved = rename_unless(ctx, args, true)?;
    ctx.reply.integer(moved.into());
    Ok(())
}

pub fn move_key(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let (key, db) = (args[1], database(args[2])?);
    if db == ctx.view.db() {
        return Err(SAME_KEY);
    }
    let is_taken = in_database(ctx, db, |ctx| ctx.view.contains(key));
    let moved = !is_taken && relocate(ctx, key, db, key, ["move_from", "move_to"]);
    ctx.reply.integer(moved.into());
    Ok(())
}

pub fn copy(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let (from, to) = (args[1], args[2]);
    let (mut db, mut replaces) = (ctx.view.db(), false);
    let mut options = Cursor::new(&args[3..]);
    loop {
        if options.keyword("replace") {
            replaces = true;
        } else if options.keyword("db") {
            db = database(options.value()?)?;
        } else {
            break options.finish()?;
        }
    }
    if db == ctx.view.db() && from == to {
        return Err(SAME_KEY);
    }
    let is_taken = !replaces && in_database(ctx, db, |ctx| ctx.view.contains(to));
    let value = ctx
        .view
        .get(from)
        .filter(|_| !is_taken)
        .map(|item| (item.to_stored(), item.deadline()));
    ctx.reply.integer(value.is_some().into());
    if let Some(value) = value {
        put(ctx, db, to, value);
        announce(ctx, db, to, "copy_to");
    }
    Ok(())
}
