//! Commands on keys of any type.

mod database;
pub mod dump;
pub mod expiry;
mod object;
mod transfer;

use crate::{Class, Command, Context, Error, Event, Keys};

pub const COMMANDS: &[Command] = &[
    Command::new("del", -2, Keys::ALL, Class::Write, del)
        .frees()
        .replaces(),
    Command::new("unlink", -2, Keys::ALL, Class::Write, del)
        .frees()
        .replaces(),
    Command::new("exists", -2, Keys::ALL, Class::Read, exists),
    Command::new("touch", -2, Keys::ALL, Class::Read, touch),
    Command::new("type", 2, Keys::FIRST, Class::Read, kind),
    Command::new(
        "object",
        -2,
        Keys::Range {
            first: 2,
            last: 2,
            step: 1,
        },
        Class::Read,
        object::object,
    ),
    Command::new(
        "rename",
        3,
        Keys::FIRST_TWO,
        Class::Decision,
        transfer::rename,
    )
    .frees(),
    Command::new(
        "renamenx",
        3,
        Keys::FIRST_TWO,
        Class::Decision,
        transfer::renamenx,
    )
    .frees(),
    Command::new("copy", -3, Keys::FIRST_TWO, Class::Decision, transfer::copy),
    Command::new("move", 3, Keys::FIRST, Class::Decision, transfer::move_key).frees(),
    Command::new("keys", 2, Keys::None, Class::WholeKeyspace, database::keys),
    Command::new("scan", -2, Keys::None, Class::WholeKeyspace, database::scan),
    Command::new(
        "randomkey",
        1,
        Keys::None,
        Class::WholeKeyspace,
        database::randomkey,
    ),
    Command::new(
        "dbsize",
        1,
        Keys::None,
        Class::WholeKeyspace,
        database::dbsize,
    ),
    Command::new(
        "flushdb",
        -1,
        Keys::None,
        Class::WholeKeyspace,
        database::flushdb,
    )
    .writes()
    .frees(),
    Command::new(
        "flushall",
        -1,
        Keys::None,
        Class::WholeKeyspace,
        database::flushall,
    )
    .writes()
    .frees(),
    Command::new(
        "swapdb",
        3,
        Keys::None,
        Class::WholeKeyspace,
        database::swapdb,
    )
    .writes()
    .frees(),
];

/// Deletes a key, records that as `DEL`, and says whether it was there.
pub fn delete(ctx: &mut Context, key: &[u8]) -> bool {
    let existed = ctx.view.remove(key);
    if existed {
        ctx.changed(key, Event::DELETED);
        ctx.propagate(&[b"DEL", key]);
    }
    existed
}

fn count_keys(
    ctx: &mut Context,
    args: &[&[u8]],
    counts: impl Fn(&mut Context, &[u8]) -> bool,
) -> Result<(), Error> {
    if args.len() > 2 {
        ctx.view.prefetch(args[1..].iter().copied());
    }
    let count = args[1..].iter().filter(|key| counts(ctx, key)).count();
    ctx.reply.count(count);
    Ok(())
}

fn del(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    count_keys(ctx, args, delete)
}

fn exists(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    count_keys(ctx, args, |ctx, key| ctx.view.peek(key).is_some())
}

fn touch(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    count_keys(ctx, args, |ctx, key| ctx.view.get(key).is_some())
}

fn kind(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    ctx.reply.simple(
        ctx.view
            .peek(args[1])
            .map_or("none", |item| item.kind().name()),
    );
    Ok(())
}
