//! Commands on hashes.

mod expiry;
mod options;

use holdover_keyspace::value::{Element, FieldTtl, Hash};
use holdover_resp::{Reply, parse_integer};

use crate::args::{self, Scanned};
use crate::long_double::LongDouble;
use crate::{Class, Command, Context, Error, Event, Keys, collection};

pub use self::expiry::COMMANDS as EXPIRY_COMMANDS;

pub const COMMANDS: &[Command] = &[
    Command::new("hdel", -3, Keys::FIRST, Class::Write, hdel).frees(),
    Command::new("hexists", 3, Keys::FIRST, Class::Read, hexists),
    Command::new("hget", 3, Keys::FIRST, Class::Read, hget),
    Command::new(
        "hgetall",
        2,
        Keys::FIRST,
        Class::Read,
        list_fields::<true, true>,
    ),
    Command::new("hincrby", 4, Keys::FIRST, Class::Decision, hincrby),
    Command::new(
        "hincrbyfloat",
        4,
        Keys::FIRST,
        Class::Decision,
        hincrbyfloat,
    ),
    Command::new(
        "hkeys",
        2,
        Keys::FIRST,
        Class::Read,
        list_fields::<true, false>,
    ),
    Command::new("hlen", 2, Keys::FIRST, Class::Read, hlen),
    Command::new("hmget", -3, Keys::FIRST, Class::Read, hmget),
    Command::new("hmset", -4, Keys::FIRST, Class::Write, hmset),
    Command::new("hrandfield", -2, Keys::FIRST, Class::Read, hrandfield),
    Command::new("hscan", -3, Keys::FIRST, Class::Read, hscan),
    Command::new("hset", -4, Keys::FIRST, Class::Write, hset),
    Command::new("hsetnx", 4, Keys::FIRST, Class::Decision, hsetnx),
    Command::new("hstrlen", 3, Keys::FIRST, Class::Read, hstrlen),
    Command::new(
        "hvals",
        2,
        Keys::FIRST,
        Class::Read,
        list_fields::<false, true>,
    ),
];

const SET: Event = Event::hash("hset");
const REMOVED: Event = Event::hash("hdel");

fn hset(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let added = set_fields(ctx, args[1], &args[2..], FieldTtl::Set(None))?;
    ctx.reply.count(added);
    Ok(())
}

fn hmset(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    set_fields(ctx, args[1], &args[2..], FieldTtl::Set(None))?;
    ctx.reply.ok();
    Ok(())
}

/// Sets names to values, and counts the new fields.
fn set_fields(
    ctx: &mut Context,
    key: &[u8],
    pairs: &[&[u8]],
    ttl: FieldTtl,
) -> Result<usize, Error> {
    let (pairs, []) = pairs.as_chunks() else {
        return Err(Error::Arity);
    };
    let mut hash = ctx.view.edit_or_create::<Hash>(key)?;
    let added = pairs
        .iter()
        .filter(|[name, value]| hash.set(name, value, ttl))
        .count();
    drop(hash);
    ctx.changed(key, SET);
    Ok(added)
}

fn hsetnx(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let mut hash = ctx.view.edit_or_create::<Hash>(args[1])?;
    let is_new = hash.find(args[2]).is_none() && hash.insert(args[2], args[3]);
    drop(hash);
    if is_new {
        ctx.changed(args[1], SET);
    }
    ctx.reply.count(is_new.into());
    Ok(())
}

fn hdel(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let hash = ctx.view.edit::<Hash>(args[1])?;
    let removed = hash.map_or(0, |mut hash| {
        args[2..].iter().filter(|name| hash.remove(name)).count()
    });
    if removed > 0 {
        ctx.changed(args[1], REMOVED);
    }
    ctx.reply.count(removed);
    Ok(())
}

#[inline]
fn value_of<'a>(hash: Option<&'a Hash>, name: &[u8]) -> Option<Element<'a>> {
    hash?.get(name)
}

fn hget(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    ctx.reply
        .bulk_or_null(value_of(ctx.view.read(args[1])?, args[2]).as_deref());
    Ok(())
}

fn hmget(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    write_values(ctx.reply, ctx.view.read(args[1])?, &args[2..]);
    Ok(())
}

fn write_values(reply: &mut Reply, hash: Option<&Hash>, names: &[&[u8]]) {
    reply.array(names.len());
    for name in names {
        reply.bulk_or_null(value_of(hash, name).as_deref());
    }
}

fn hexists(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let exists = ctx
        .view
        .read::<Hash>(args[1])?
        .is_some_and(|hash| hash.find(args[2]).is_some());
    ctx.reply.count(exists.into());
    Ok(())
}

fn hstrlen(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    ctx.reply
        .count(value_of(ctx.view.read(args[1])?, args[2]).map_or(0, |value| value.len()));
    Ok(())
}

fn hlen(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    ctx.reply
        .count(ctx.view.read(args[1])?.map_or(0, Hash::len));
    Ok(())
}

fn list_fields<const NAMES: bool, const VALUES: bool>(
    ctx: &mut Context,
    args: &[&[u8]],
) -> Result<(), Error> {
    let hash = ctx.view.read::<Hash>(args[1])?;
    let header = if NAMES && VALUES {
        Reply::map
    } else {
        Reply::array
    };
    header(ctx.reply, hash.map_or(0, Hash::len));
    let Some(hash) = hash else {
        return Ok(());
    };
    for field in hash.iter() {
        if NAMES {
            ctx.reply.bulk(&field.name);
        }
        if VALUES {
            ctx.reply.bulk(&field.value);
        }
    }
    Ok(())
}

fn hincrby(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let step = args::integer(args[3])?;
    let mut sum = step;
    update(ctx, args[1], args[2], |old| {
        if let Some(old) = old {
            let old = parse_integer(old).ok_or(Error::new("ERR hash value is not an integer"))?;
            sum = old.checked_add(step).ok_or(Error::Overflow)?;
        }
        Ok(Element::from(sum))
    })?;
    ctx.changed(args[1], Event::hash("hincrby"));
    ctx.reply.integer(sum);
    Ok(())
}

fn hincrbyfloat(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let (key, name) = (args[1], args[2]);
    let step = LongDouble::parse(args[3]).ok_or(Error::NotFloat)?;
    if !step.is_finite() {
        return Err(Error::new("ERR value is NaN or Infinity"));
    }
    let (sum, deadline) = update(ctx, key, name, |old| {
        let old = old.map_or(Some(LongDouble::ZERO), LongDouble::parse);
        Ok(old
            .ok_or(Error::new("ERR hash value is not a float"))?
            .checked_add(step)?
            .to_text())
    })?;
    ctx.changed(key, Event::hash("hincrbyfloat"));
    // A replica may round differently, so it gets the result.
    ctx.propagate(&[b"HSET", key, name, sum.as_bytes()]);
    if let Some(deadline) = deadline {
        ctx.propagate(&[
            b"HPEXPIREAT",
            key,
            &Element::from(deadline),
            b"FIELDS",
            b"1",
            name,
        ]);
    }
    ctx.reply.bulk(sum.as_bytes());
    Ok(())
}

/// Sets a field to what `change` makes of its value. Gives that, and the deadline that it keeps.
fn update<T: AsRef<[u8]>>(
    ctx: &mut Context,
    key: &[u8],
    name: &[u8],
    change: impl FnOnce(Option<&[u8]>) -> Result<T, Error>,
) -> Result<(T, Option<i64>), Error> {
    let mut hash = ctx.view.edit_or_create::<Hash>(key)?;
    let Some(place) = hash.find(name) else {
        let value = change(None)?;
        hash.insert(name, value.as_ref());
        return Ok((value, None));
    };
    let field = hash.at(place);
    let (value, deadline) = (change(Some(&field.value))?, field.deadline);
    hash.set_at(place, Some(value.as_ref()), FieldTtl::Keep);
    Ok((value, deadline))
}

fn hrandfield(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    if args.len() == 2 {
        let field = ctx
            .view
            .read::<Hash>(args[1])?
            .and_then(|hash| hash.iter().nth(fastrand::usize(..hash.len())));
        ctx.reply
            .bulk_or_null(field.as_ref().map(|field| &*field.name));
        return Ok(());
    }
    let picks = collection::pick_pairs(&args[2..], "withvalues")?;
    let fields = ctx
        .view
        .read::<Hash>(args[1])?
        .map(|hash| (hash.iter(), hash.len()));
    picks.write(
        ctx.reply,
        fields,
        |reply, field| reply.bulk(&field.name),
        |reply, field| reply.bulk(&field.value),
    )
}

fn hscan(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    collection::scan(
        ctx,
        args,
        Scanned::Fields,
        |hash: &Hash, cursor, options, reply| {
            let (fields, cursor) = hash.scan(cursor, options.count);
            let mut count = 0;
            for field in fields.filter(|field| options.matches(&field.name)) {
                reply.bulk(&field.name);
                count += 1;
                if !options.no_values {
                    reply.bulk(&field.value);
                    count += 1;
                }
            }
            (count, cursor)
        },
    )
}
