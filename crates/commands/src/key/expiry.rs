//! Setting and reading the deadlines of keys.

use holdover_keyspace::Millis;

use super::delete;
use crate::args::{Timing, integer, is};
use crate::{Class, Command, Context, Error, Event, Keys};

pub const COMMANDS: &[Command] = &[
    Command::new("expire", -3, Keys::FIRST, CLASS, |ctx, args| {
        expire(ctx, args, Timing::Ex)
    })
    .frees(),
    Command::new("pexpire", -3, Keys::FIRST, CLASS, |ctx, args| {
        expire(ctx, args, Timing::Px)
    })
    .frees(),
    Command::new("expireat", -3, Keys::FIRST, CLASS, |ctx, args| {
        expire(ctx, args, Timing::ExAt)
    })
    .frees(),
    Command::new("pexpireat", -3, Keys::FIRST, CLASS, |ctx, args| {
        expire(ctx, args, Timing::PxAt)
    })
    .frees(),
    Command::new("persist", 2, Keys::FIRST, Class::Write, persist).frees(),
    Command::new("ttl", 2, Keys::FIRST, Class::Read, |ctx, args| {
        ttl(ctx, args, Timing::Ex)
    }),
    Command::new("pttl", 2, Keys::FIRST, Class::Read, |ctx, args| {
        ttl(ctx, args, Timing::Px)
    }),
    Command::new("expiretime", 2, Keys::FIRST, Class::Read, |ctx, args| {
        ttl(ctx, args, Timing::ExAt)
    }),
    Command::new("pexpiretime", 2, Keys::FIRST, Class::Read, |ctx, args| {
        ttl(ctx, args, Timing::PxAt)
    }),
];

const CLASS: Class = Class::ByArguments(
    |args| {
        if args.len() == 3 {
            Class::Write
        } else {
            Class::Decision
        }
    },
    "Write; Decision with `NX`, `XX`, `GT` or `LT`",
);

/// Gives a key a deadline, or deletes it if that has passed. Says whether the key was there.
pub fn expire_at(ctx: &mut Context, key: &[u8], deadline: Millis) -> bool {
    if ctx.view.has_passed(deadline) {
        return delete(ctx, key);
    }
    let exists = ctx.view.set_deadline(key, Some(deadline));
    if exists {
        ctx.changed(key, Event::generic("expire"));
        ctx.propagate(&[
            b"PEXPIREAT",
            key,
            itoa::Buffer::new().format(deadline).as_bytes(),
        ]);
    }
    exists
}

/// Takes a key's deadline away, and says whether it had one.
pub fn remove_deadline(ctx: &mut Context, key: &[u8]) -> bool {
    let had_one = ctx
        .view
        .get(key)
        .is_some_and(|item| item.deadline().is_some());
    if had_one {
        ctx.view.set_deadline(key, None);
        ctx.changed(key, Event::generic("persist"));
        ctx.propagate(&[b"PERSIST", key]);
    }
    had_one
}

/// `NX`, `XX`, `GT` and `LT`.
#[derive(Default)]
struct Conditions {
    has_none: bool,
    has_one: bool,
    is_later: bool,
    is_earlier: bool,
}

impl Conditions {
    fn parse(options: &[&[u8]]) -> Result<Self, Error> {
        let mut wanted = Self::default();
        for option in options {
            *match option {
                _ if is(option, "nx") => &mut wanted.has_none,
                _ if is(option, "xx") => &mut wanted.has_one,
                _ if is(option, "gt") => &mut wanted.is_later,
                _ if is(option, "lt") => &mut wanted.is_earlier,
                _ => {
                    return Err(Error::new(format!(
                        "ERR Unsupported option {}",
                        Error::quote(option)
                    )));
                }
            } = true;
        }
        if wanted.has_none && (wanted.has_one || wanted.is_later || wanted.is_earlier) {
            return Err(Error::new(
                "ERR NX and XX, GT or LT options at the same time are not compatible",
            ));
        }
        if wanted.is_later && wanted.is_earlier {
            return Err(Error::new(
                "ERR GT and LT options at the same time are not compatible",
            ));
        }
        Ok(wanted)
    }

    /// No deadline counts as later than any.
    fn allow(&self, old: Option<Millis>, new: Millis) -> bool {
        match old {
            None => !self.has_one && !self.is_later,
            Some(old) => {
                !self.has_none && (!self.is_later || new > old) && (!self.is_earlier || new < old)
            }
        }
    }
}

fn expire(ctx: &mut Context, args: &[&[u8]], timing: Timing) -> Result<(), Error> {
    let (key, options) = (args[1], &args[3..]);
    let conditions = Conditions::parse(options)?;
    let deadline = timing.deadline(integer(args[2])?, ctx.view.now())?;
    let is_allowed = options.is_empty()
        || ctx
            .view
            .get(key)
            .is_some_and(|item| conditions.allow(item.deadline(), deadline));
    let is_done = is_allowed && expire_at(ctx, key, deadline);
    ctx.reply.integer(is_done.into());
    Ok(())
}

fn persist(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let had_one = remove_deadline(ctx, args[1]);
    ctx.reply.integer(had_one.into());
    Ok(())
}

fn ttl(ctx: &mut Context, args: &[&[u8]], timing: Timing) -> Result<(), Error> {
    let nearest_second = |millis: Millis| millis / 1000 + i64::from(millis % 1000 >= 500);
    let answer = match ctx.view.peek(args[1]).map(|item| item.deadline()) {
        None => -2,
        Some(None) => -1,
        Some(Some(deadline)) => {
            let left = deadline.saturating_sub(ctx.view.now()).max(0);
            match timing {
                Timing::Ex => nearest_second(left),
                Timing::Px => left,
                Timing::ExAt => nearest_second(deadline),
                Timing::PxAt => deadline,
            }
        }
    };
    ctx.reply.integer(answer);
    Ok(())
}
