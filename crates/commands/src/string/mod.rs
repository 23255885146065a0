//! String commands.

mod condition;
mod counter;
mod lcs;
mod options;
pub(crate) mod range;
mod set;

use holdover_keyspace::Content;

use crate::args::Cursor;
use crate::key::{self, expiry};
use crate::{Class, Command, Context, Error, Keys};
use condition::Condition;
use options::{Accepts, Lifetime, Options};

const PAIRS: Keys = Keys::Range {
    first: 1,
    last: -1,
    step: 2,
};

pub const COMMANDS: &[Command] = &[
    Command::new("get", 2, Keys::FIRST, Class::Read, get),
    Command::new("mget", -2, Keys::ALL, Class::Read, mget),
    Command::new("strlen", 2, Keys::FIRST, Class::Read, strlen),
    Command::new("digest", 2, Keys::FIRST, Class::Read, digest),
    Command::new("getrange", 4, Keys::FIRST, Class::Read, range::getrange),
    Command::new("substr", 4, Keys::FIRST, Class::Read, range::getrange),
    Command::new("lcs", -3, Keys::FIRST_TWO, Class::Read, lcs::lcs),
    Command::new("set", -3, Keys::FIRST, set::SET_CLASS, set::set).replaces(),
    Command::new("setex", 4, Keys::FIRST, Class::Write, set::setex).replaces(),
    Command::new("psetex", 4, Keys::FIRST, Class::Write, set::psetex).replaces(),
    Command::new("setnx", 3, Keys::FIRST, Class::Decision, set::msetnx),
    Command::new("getset", 3, Keys::FIRST, Class::Decision, set::getset),
    Command::new("mset", -3, PAIRS, Class::Write, set::mset).replaces(),
    Command::new("msetnx", -3, PAIRS, Class::Decision, set::msetnx),
    Command::new(
        "msetex",
        -4,
        set::MSETEX_KEYS,
        set::MSETEX_CLASS,
        set::msetex,
    )
    .replaces(),
    Command::new("getex", -2, Keys::FIRST, GETEX_CLASS, getex).frees(),
    Command::new("getdel", 2, Keys::FIRST, Class::Decision, getdel).frees(),
    Command::new("delex", -2, Keys::FIRST, DELEX_CLASS, delex).frees(),
    Command::new("append", 3, Keys::FIRST, Class::Write, range::append),
    Command::new("setrange", 4, Keys::FIRST, Class::Write, range::setrange),
    Command::new("incr", 2, Keys::FIRST, Class::Decision, counter::incr),
    Command::new("decr", 2, Keys::FIRST, Class::Decision, counter::decr),
    Command::new("incrby", 3, Keys::FIRST, Class::Decision, counter::incrby),
    Command::new("decrby", 3, Keys::FIRST, Class::Decision, counter::decrby),
    Command::new(
        "incrbyfloat",
        3,
        Keys::FIRST,
        Class::Decision,
        counter::incrbyfloat,
    ),
    Command::new("increx", -2, Keys::FIRST, Class::Decision, counter::increx),
];

const GETEX_CLASS: Class = Class::ByArguments(
    |args| {
        if args.len() == 2 {
            Class::Read
        } else {
            Class::Write
        }
    },
    "Write; Read without an option",
);

const DELEX_CLASS: Class = Class::ByArguments(
    |args| {
        if args.len() == 2 {
            Class::Write
        } else {
            Class::Decision
        }
    },
    "Decision; Write without a condition",
);

fn get(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    reply_with_text(ctx, args[1]).map(drop)
}

/// Replies with the string or with null, and says whether there was one.
#[inline(always)]
fn reply_with_text(ctx: &mut Context, key: &[u8]) -> Result<bool, Error> {
    let Some(item) = ctx.view.get(key) else {
        ctx.reply.null();
        return Ok(false);
    };
    match item.shared_text() {
        Some(text) => ctx.reply.shared_bulk(text),
        None => ctx.reply.bulk(item.text()?),
    }
    Ok(true)
}

fn mget(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    ctx.view.prefetch(args[1..].iter().copied());
    ctx.reply.array(args.len() - 1);
    for key in &args[1..] {
        if reply_with_text(ctx, key).is_err() {
            ctx.reply.null();
        }
    }
    Ok(())
}

fn strlen(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    ctx.reply
        .count(ctx.view.text(args[1])?.map_or(0, <[u8]>::len));
    Ok(())
}

fn digest(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let digest = ctx.view.text(args[1])?.map(condition::digest);
    ctx.reply
        .bulk_or_null(digest.as_ref().map(|digest| &digest[..]));
    Ok(())
}

fn getex(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let key = args[1];
    let options = Options::parse(Cursor::new(&args[2..]), Accepts::GetEx)?;
    if !reply_with_text(ctx, key)? {
        return Ok(());
    }
    match options.lifetime {
        Some(Lifetime::Timed(timing, time)) => {
            expiry::expire_at(ctx, key, timing.positive_deadline(time, ctx.view.now())?);
        }
        Some(Lifetime::Persist) => {
            expiry::remove_deadline(ctx, key);
        }
        Some(Lifetime::Keep) | None => {}
    }
    Ok(())
}

fn getdel(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    if reply_with_text(ctx, args[1])? {
        key::delete(ctx, args[1]);
    }
    Ok(())
}

fn delex(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let goes = match *args {
        [_, _] => true,
        [_, key, option, operand] => match ctx.view.get(key).as_ref().map(|item| item.content()) {
            None => false,
            Some(Content::Value(_)) => {
                return Err(Error::new(
                    "ERR Key should be of string type if conditions are specified",
                ));
            }
            Some(Content::Text(text)) => Condition::named(option, operand)
                .ok_or(Error::new(
                    "ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE",
                ))?
                .holds_for(Some(text))?,
        },
        _ => return Err(Error::Arity),
    };
    let deleted = goes && key::delete(ctx, args[1]);
    ctx.reply.integer(deleted.into());
    Ok(())
}
