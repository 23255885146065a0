//! Commands on sets.

mod algebra;

use holdover_keyspace::value::Set;
use holdover_resp::Reply;

use self::algebra::Operation::{Difference, Intersection, Union};
use self::algebra::{answer, sintercard, store};
use crate::args::{self, Scanned};
use crate::collection::{self, Copies};
use crate::{Class, Command, Context, Error, Event, Keys};

pub const COMMANDS: &[Command] = &[
    Command::new("sadd", -3, Keys::FIRST, Class::Write, sadd),
    Command::new("scard", 2, Keys::FIRST, Class::Read, scard),
    Command::new("sdiff", -2, Keys::ALL, Class::Read, |ctx, args| {
        answer(ctx, args, Difference)
    }),
    Command::new("sdiffstore", -3, Keys::ALL, Class::Decision, |ctx, args| {
        store(ctx, args, Difference)
    }),
    Command::new("sinter", -2, Keys::ALL, Class::Read, |ctx, args| {
        answer(ctx, args, Intersection)
    }),
    Command::new(
        "sintercard",
        -3,
        Keys::Find(|args| Keys::after_count(args, 1)),
        Class::Read,
        sintercard,
    ),
    Command::new(
        "sinterstore",
        -3,
        Keys::ALL,
        Class::Decision,
        |ctx, args| store(ctx, args, Intersection),
    ),
    Command::new("sismember", 3, Keys::FIRST, Class::Read, sismember),
    Command::new("smembers", 2, Keys::FIRST, Class::Read, smembers),
    Command::new("smismember", -3, Keys::FIRST, Class::Read, smismember),
    Command::new("smove", 4, Keys::FIRST_TWO, Class::Decision, smove).frees(),
    Command::new("spop", -2, Keys::FIRST, Class::Decision, spop).frees(),
    Command::new("srandmember", -2, Keys::FIRST, Class::Read, srandmember),
    Command::new("srem", -3, Keys::FIRST, Class::Write, srem).frees(),
    Command::new("sscan", -3, Keys::FIRST, Class::Read, sscan),
    Command::new("sunion", -2, Keys::ALL, Class::Read, |ctx, args| {
        answer(ctx, args, Union)
    }),
    Command::new(
        "sunionstore",
        -3,
        Keys::ALL,
        Class::Decision,
        |ctx, args| store(ctx, args, Union),
    ),
];

fn sadd(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let added = add(ctx, args[1], &args[2..])?;
    ctx.reply.count(added);
    Ok(())
}

fn add(ctx: &mut Context, key: &[u8], members: &[&[u8]]) -> Result<usize, Error> {
    let mut set = ctx.view.edit_or_create::<Set>(key)?;
    let added = members.iter().filter(|member| set.insert(member)).count();
    drop(set);
    if added > 0 {
        ctx.changed(key, Event::set("sadd"));
    }
    Ok(added)
}

fn srem(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let removed = remove(ctx, args[1], &args[2..])?;
    ctx.reply.count(removed);
    Ok(())
}

fn remove(ctx: &mut Context, key: &[u8], members: &[&[u8]]) -> Result<usize, Error> {
    let set = ctx.view.edit::<Set>(key)?;
    let removed = set.map_or(0, |mut set| {
        members.iter().filter(|member| set.remove(member)).count()
    });
    if removed > 0 {
        ctx.changed(key, Event::set("srem"));
    }
    Ok(removed)
}

fn smove(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let (source, target, member) = (args[1], args[2], args[3]);
    let is_member = ctx
        .view
        .read::<Set>(source)?
        .map(|set| set.contains(member));
    if is_member.is_some() {
        ctx.view.read::<Set>(target)?;
    }
    if is_member == Some(true) && source != target {
        remove(ctx, source, &[member])?;
        add(ctx, target, &[member])?;
        ctx.intend(&[b"SREM", source, member]);
        ctx.intend(&[b"SADD", target, member]);
    }
    ctx.reply.count((is_member == Some(true)).into());
    Ok(())
}

fn scard(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    ctx.reply.count(ctx.view.read(args[1])?.map_or(0, Set::len));
    Ok(())
}

fn sismember(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let set = ctx.view.read::<Set>(args[1])?;
    for member in &args[2..] {
        ctx.reply
            .count(set.is_some_and(|set| set.contains(member)).into());
    }
    Ok(())
}

fn smismember(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    ctx.reply.array(args.len() - 2);
    sismember(ctx, args)
}

fn smembers(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let set = ctx.view.read::<Set>(args[1])?;
    ctx.reply.set(set.map_or(0, Set::len));
    if let Some(set) = set {
        set.iter().for_each(|member| ctx.reply.bulk(&member));
    }
    Ok(())
}

/// The optional count that follows the key.
fn optional<T>(args: &[&[u8]], parse: fn(&[u8]) -> Result<T, Error>) -> Result<Option<T>, Error> {
    match args[2..] {
        [] => Ok(None),
        [count] => parse(count).map(Some),
        _ => Err(Error::Syntax),
    }
}

fn spop(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let count = optional(args, args::count)?;
    let mut set = ctx.view.edit::<Set>(args[1])?;
    let taken = count
        .unwrap_or(1)
        .min(set.as_ref().map_or(0, |set| set.len()));
    match count {
        Some(_) => ctx.reply.set(taken),
        None if taken == 0 => ctx.reply.null(),
        None => {}
    }
    let mut popped = Copies::default();
    if let Some(set) = &mut set {
        pop(set, taken, &mut popped);
    }
    drop(set);
    popped.iter().for_each(|member| ctx.reply.bulk(member));
    if taken > 0 {
        ctx.changed(args[1], Event::set("spop"));
    }
    popped.in_commands(b"SREM", args[1], |command| {
        ctx.propagate(command);
        ctx.intend(command);
    });
    Ok(())
}

/// Moves `count` random members, at most all, to `popped`.
fn pop(set: &mut Set, mut count: usize, popped: &mut Copies) {
    const LEAST_REBUILT: usize = 512;
    let len = set.len();
    if count < LEAST_REBUILT.max(len / 3) {
        for left in (len - count + 1..=len).rev() {
            set.remove_at(fastrand::usize(..left), |member| popped.push(member));
        }
        return;
    }
    // Copying those that stay is less work than removing so many.
    let mut kept = Vec::with_capacity(len - count);
    for (index, member) in set.iter().enumerate() {
        if fastrand::usize(..len - index) < count {
            count -= 1;
            popped.push(&member);
        } else {
            kept.push(member);
        }
    }
    *set = Set::of_distinct(&kept);
}

fn srandmember(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let count = optional(args, collection::signed_count)?;
    match (ctx.view.read::<Set>(args[1])?, count) {
        (Some(set), Some(count)) => {
            collection::pick(
                ctx.reply,
                (set.iter(), set.len()),
                count,
                Reply::array,
                |reply, member| reply.bulk(&member),
            )?;
        }
        (Some(set), None) => ctx
            .reply
            .bulk_or_null(set.iter().nth(fastrand::usize(..set.len())).as_deref()),
        (None, Some(_)) => ctx.reply.array(0),
        (None, None) => ctx.reply.null(),
    }
    Ok(())
}

fn sscan(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    collection::scan(
        ctx,
        args,
        Scanned::Members,
        |set: &Set, cursor, options, reply| {
            let (members, cursor) = set.scan(cursor, options.count);
            (
                members
                    .filter(|member| options.matches(member))
                    .inspect(|member| reply.bulk(member))
                    .count(),
                cursor,
            )
        },
    )
}
