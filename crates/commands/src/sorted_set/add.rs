//! Adding and removing members by name.

use holdover_keyspace::value::SortedSet;
use smallvec::SmallVec;

use super::{is_hexadecimal, propagate_scores, write_score};
use crate::args::{Cursor, float};
use crate::{Class, Context, Error, Event};

#[derive(Clone, Copy, Default)]
struct Options {
    nx: bool,
    xx: bool,
    gt: bool,
    lt: bool,
    ch: bool,
    incr: bool,
}

impl Options {
    /// The options, and the scores and members that follow them.
    #[inline]
    fn parse<'a, 'b>(args: &'a [&'b [u8]]) -> (Self, &'a [&'b [u8]]) {
        let (mut options, mut args) = (Self::default(), Cursor::new(&args[2..]));
        while args
            .rest()
            .first()
            .and_then(|arg| arg.first())
            .is_some_and(u8::is_ascii_alphabetic)
        {
            let Self {
                nx,
                xx,
                gt,
                lt,
                ch,
                incr,
            } = &mut options;
            let flags = [
                ("nx", nx),
                ("xx", xx),
                ("gt", gt),
                ("lt", lt),
                ("ch", ch),
                ("incr", incr),
            ];
            let Some((_, flag)) = flags.into_iter().find(|(name, _)| args.keyword(name)) else {
                break;
            };
            *flag = true;
        }
        (options, args.rest())
    }

    fn check(self, pairs: usize) -> Result<(), Error> {
        Err(Error::new(if self.nx && self.xx {
            "ERR XX and NX options at the same time are not compatible"
        } else if u8::from(self.nx) + u8::from(self.gt) + u8::from(self.lt) > 1 {
            "ERR GT, LT, and/or NX options at the same time are not compatible"
        } else if self.incr && pairs > 1 {
            "ERR INCR option supports a single increment-element pair"
        } else {
            return Ok(());
        }))
    }

    /// A member's new score, unless an option forbids the change. It may be NaN.
    #[inline]
    fn new_score(self, old: Option<f64>, given: f64) -> Option<f64> {
        let Some(old) = old else {
            return (!self.xx).then_some(given);
        };
        let new = if self.incr { old + given } else { given };
        let is_forbidden = self.nx || (self.gt && new <= old) || (self.lt && new >= old);
        (!is_forbidden).then_some(new)
    }
}

pub(super) fn class(args: &[&[u8]]) -> Class {
    let (
        Options {
            nx,
            xx,
            gt,
            lt,
            incr,
            ..
        },
        _,
    ) = Options::parse(args);
    if nx || xx || gt || lt || incr {
        Class::Decision
    } else {
        Class::Write
    }
}

pub(super) fn zadd(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let (options, rest) = Options::parse(args);
    add(ctx, args[1], options, rest)
}

pub(super) fn zincrby(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let (options, rest) = Options::parse(args);
    add(
        ctx,
        args[1],
        Options {
            incr: true,
            ..options
        },
        rest,
    )
}

fn add(ctx: &mut Context, key: &[u8], options: Options, rest: &[&[u8]]) -> Result<(), Error> {
    let (pairs @ [_, ..], []) = rest.as_chunks::<2>() else {
        return Err(Error::Syntax);
    };
    options.check(pairs.len())?;
    let mut scores = SmallVec::<[f64; 8]>::new();
    for [score, _] in pairs {
        scores.push(float(score)?);
    }

    let mut editing = ctx.view.edit_or_create::<SortedSet>(key)?;
    let set = &mut *editing;
    let (mut added, mut updated, mut new) = (0, 0, None);
    for ([_, member], given) in pairs.iter().zip(scores) {
        let old = set.update(member, |old| {
            new = options.new_score(old, given);
            new.filter(|new| !new.is_nan())
        });
        match (old, new) {
            (_, Some(new)) if new.is_nan() => {
                return Err(Error::new("ERR resulting score is not a number (NaN)"));
            }
            (None, Some(_)) => added += 1,
            (Some(old), Some(new)) if old != new => updated += 1,
            _ => {}
        }
    }
    let is_respelled = added + updated > 0 && pairs.iter().any(|[score, _]| is_hexadecimal(score));
    let outcome = is_respelled.then(|| {
        let mut outcome = SortedSet::default();
        for [_, member] in pairs {
            outcome.update(member, |_| set.score(member));
        }
        outcome
    });
    drop(editing);
    if let Some(outcome) = outcome {
        propagate_scores(ctx, key, &outcome);
    }

    if added + updated > 0 {
        ctx.changed(
            key,
            Event::sorted_set(if options.incr { "zincr" } else { "zadd" }),
        );
    }
    if options.incr {
        write_score(ctx.reply, new);
    } else {
        ctx.reply
            .count(if options.ch { added + updated } else { added });
    }
    Ok(())
}

pub(super) fn zrem(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let set = ctx.view.edit::<SortedSet>(args[1])?;
    let removed = set.map_or(0, |mut set| {
        args[2..].iter().filter(|member| set.remove(member)).count()
    });
    if removed > 0 {
        ctx.changed(args[1], Event::sorted_set("zrem"));
    }
    ctx.reply.count(removed);
    Ok(())
}
