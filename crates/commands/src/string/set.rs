//! `SET` and its kin.

use holdover_keyspace::Ttl;

use super::options::{Accepts, Options};
use super::reply_with_text;
use crate::args::{self, Cursor, Timing};
use crate::{Class, Context, Error, Event, KeyPositions, Keys, key};

const SET: Event = Event::string("set");
const EXPIRE: Event = Event::generic("expire");

pub const SET_CLASS: Class = Class::ByArguments(
    |args| class_of(Options::parse(Cursor::new(&args[3..]), Accepts::Set)),
    "Write; Decision with a condition or `GET`",
);

pub const MSETEX_CLASS: Class = Class::ByArguments(
    |args| {
        class_of(
            split_msetex(args).and_then(|(_, options)| Options::parse(options, Accepts::MSetEx)),
        )
    },
    "Write; Decision with `NX` or `XX`",
);

pub const MSETEX_KEYS: Keys = Keys::Find(|args| match split_msetex(args) {
    Ok((pairs, _)) => (0..pairs.len()).map(|pair| 2 + 2 * pair).collect(),
    Err(_) => KeyPositions::new(),
});

/// Bad options count as a plain write, so that the caller sees their error and not a refusal.
fn class_of(options: Result<Options, Error>) -> Class {
    let decides = options.is_ok_and(|options| {
        options.must_exist.is_some() || options.condition.is_some() || options.returns_old
    });
    if decides {
        Class::Decision
    } else {
        Class::Write
    }
}

/// Writes a string, and records it with an absolute deadline.
#[inline(always)]
pub fn store(ctx: &mut Context, key: &[u8], text: &[u8], ttl: Ttl, event: Event) {
    let expire = matches!(ttl, Ttl::Until(_)).then_some(EXPIRE);
    store_announcing(ctx, key, text, ttl, [Some(event), expire]);
}

#[inline(always)]
fn store_announcing(
    ctx: &mut Context,
    key: &[u8],
    text: &[u8],
    ttl: Ttl,
    events: [Option<Event>; 2],
) {
    if matches!(ttl, Ttl::Until(deadline) if ctx.view.has_passed(deadline)) {
        key::delete(ctx, key);
        return;
    }
    ctx.view.set_text(key, text, ttl);
    for event in events.into_iter().flatten() {
        ctx.changed(key, event);
    }
    if !ctx.effects.is_recording() {
        return;
    }
    match ttl {
        Ttl::Never => ctx.propagate(&[b"SET", key, text]),
        Ttl::Keep => ctx.propagate(&[b"SET", key, text, b"KEEPTTL"]),
        Ttl::Until(deadline) => {
            ctx.propagate(&[
                b"SET",
                key,
                text,
                b"PXAT",
                itoa::Buffer::new().format(deadline).as_bytes(),
            ]);
        }
    }
}

pub fn set(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let (key, text) = (args[1], args[2]);
    let options = Options::parse(Cursor::new(&args[3..]), Accepts::Set)?;
    let ttl = options.ttl(ctx.view)?;
    if options.returns_old {
        reply_with_text(ctx, key)?;
    }
    let holds = options.allow(ctx.view, key)?;
    if holds {
        store(ctx, key, text, ttl, SET);
    }
    match (options.returns_old, holds) {
        (true, _) => {}
        (false, true) => ctx.reply.ok(),
        (false, false) => ctx.reply.null(),
    }
    Ok(())
}

pub fn setex(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    set_timed(ctx, args, Timing::Ex)
}

pub fn psetex(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    set_timed(ctx, args, Timing::Px)
}

fn set_timed(ctx: &mut Context, args: &[&[u8]], timing: Timing) -> Result<(), Error> {
    let deadline = timing.positive_deadline(args[2], ctx.view.now())?;
    store(ctx, args[1], args[3], Ttl::Until(deadline), SET);
    ctx.reply.ok();
    Ok(())
}

pub fn getset(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    reply_with_text(ctx, args[1])?;
    store(ctx, args[1], args[2], Ttl::Never, SET);
    Ok(())
}

type Pairs<'a> = &'a [[&'a [u8]; 2]];

fn pairs<'a>(args: &'a [&'a [u8]]) -> Result<Pairs<'a>, Error> {
    match args[1..].as_chunks() {
        (pairs, []) => Ok(pairs),
        _ => Err(Error::Arity),
    }
}

/// Writes every pair if the condition holds for every key, and says whether it did.
fn store_all(ctx: &mut Context, pairs: Pairs, options: &Options) -> Result<bool, Error> {
    let ttl = options.ttl(ctx.view)?;
    if pairs.len() > 1 {
        ctx.view.prefetch(pairs.iter().map(|[key, _]| *key));
    }
    for [key, _] in pairs {
        if !options.allow(ctx.view, key)? {
            return Ok(false);
        }
    }
    // Redis gives these two events in the other order than for `SET`.
    let events = [matches!(ttl, Ttl::Until(_)).then_some(EXPIRE), Some(SET)];
    for [key, text] in pairs {
        store_announcing(ctx, key, text, ttl, events);
    }
    Ok(true)
}

pub fn mset(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    store_all(ctx, pairs(args)?, &Options::default())?;
    ctx.reply.ok();
    Ok(())
}

pub fn msetnx(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let options = Options {
        must_exist: Some(false),
        ..Options::default()
    };
    let stored = store_all(ctx, pairs(args)?, &options)?;
    ctx.reply.integer(stored.into());
    Ok(())
}

fn split_msetex<'a>(args: &'a [&'a [u8]]) -> Result<(Pairs<'a>, Cursor<'a, 'a>), Error> {
    let count = args.get(1).and_then(|count| args::at_least(count, 1));
    let count = count
        .filter(|count| i32::try_from(*count).is_ok())
        .ok_or(Error::new("ERR invalid numkeys value"))?;
    let (pairs, options) = args[2..]
        .split_at_checked(2 * count)
        .ok_or(Error::new("ERR wrong number of key-value pairs"))?;
    Ok((pairs.as_chunks().0, Cursor::new(options)))
}

pub fn msetex(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let (pairs, options) = split_msetex(args)?;
    let options = Options::parse(options, Accepts::MSetEx)?;
    let stored = store_all(ctx, pairs, &options)?;
    ctx.reply.integer(stored.into());
    Ok(())
}
