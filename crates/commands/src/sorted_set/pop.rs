//! Taking the lowest or highest members, at once or after waiting.

use holdover_keyspace::Kind;
use holdover_keyspace::value::{Element, Scored, SortedSet};
use holdover_resp::Reply;

use super::Listing;
use crate::args::{self, is};
use crate::collection::MultiPop;
use crate::{Block, Context, Error, Event, NullShape};

#[derive(Clone, Copy)]
pub(super) enum End {
    Min,
    Max,
}

impl End {
    fn parse(arg: &[u8]) -> Result<Self, Error> {
        [("min", Self::Min), ("max", Self::Max)]
            .into_iter()
            .find(|(name, _)| is(arg, name))
            .map(|(_, end)| end)
            .ok_or(Error::Syntax)
    }

    /// The name of both the command and the event.
    fn name(self) -> &'static str {
        match self {
            Self::Min => "zpopmin",
            Self::Max => "zpopmax",
        }
    }
}

/// Pops up to `count` members into the reply, after what `header` writes given their number.
/// Tells whether the key exists.
fn take(
    ctx: &mut Context,
    key: &[u8],
    (end, count): (End, usize),
    listing: Listing,
    header: impl FnOnce(&mut Reply, usize),
) -> Result<bool, Error> {
    let db = ctx.view.db();
    let Some(mut set) = ctx.view.edit::<SortedSet>(key)? else {
        return Ok(false);
    };
    let (len, count) = (set.len(), count.min(set.len()));
    header(ctx.reply, count);
    if count == 0 {
        return Ok(true);
    }
    let answer = |(member, score): Scored| {
        listing.write_one(ctx.reply, &member, score);
        // The upstream's set may have changed, so its end may be another member.
        ctx.effects.intend(db, &[b"ZREM", key, &member]);
    };
    let ranks = match end {
        End::Min => 0..count,
        End::Max => len - count..len,
    };
    match end {
        End::Min => set.range(ranks.clone()).for_each(answer),
        End::Max => set.range(ranks.clone()).rev().for_each(answer),
    }
    set.remove_range(ranks);
    drop(set);
    ctx.changed(key, Event::sorted_set(end.name()));
    ctx.propagate(&[end.name().as_bytes(), key, &Element::from(count as i64)]);
    Ok(true)
}

pub(super) fn zpop(ctx: &mut Context, args: &[&[u8]], end: End) -> Result<(), Error> {
    let (count, listing) = match args[2..] {
        [] => (1, Listing::Flat),
        [count] => (args::count(count)?, Listing::of(true, ctx.reply)),
        _ => return Err(Error::Syntax),
    };
    if !take(ctx, args[1], (end, count), listing, |reply, taken| {
        listing.write_header(reply, taken)
    })? {
        ctx.reply.array(0);
    }
    Ok(())
}

/// Pops from the first key that exists, and tells whether one did. With no count, one member and
/// its score follow the key in the reply; with a count, an array of pairs does.
fn take_from_first(
    ctx: &mut Context,
    keys: &[&[u8]],
    end: End,
    count: Option<usize>,
) -> Result<bool, Error> {
    let (listing, width) = if count.is_some() {
        (Listing::Pairs, 2)
    } else {
        (Listing::Flat, 3)
    };
    for key in keys {
        let header = |reply: &mut Reply, taken| {
            reply.array(width);
            reply.bulk(key);
            if listing == Listing::Pairs {
                listing.write_header(reply, taken);
            }
        };
        if take(ctx, key, (end, count.unwrap_or(1)), listing, header)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn take_or_wait(
    ctx: &mut Context,
    keys: &[&[u8]],
    end: End,
    count: Option<usize>,
    timeout: &[u8],
) -> Result<(), Error> {
    let timeout_ms = args::timeout_seconds(timeout, ctx.view.now())?;
    if !take_from_first(ctx, keys, end, count)? {
        ctx.block(Block {
            timeout_ms,
            wants: Kind::SortedSet,
            retry_with: None,
            null: NullShape::Array,
        });
    }
    Ok(())
}

pub(super) fn bzpop(ctx: &mut Context, args: &[&[u8]], end: End) -> Result<(), Error> {
    take_or_wait(
        ctx,
        &args[1..args.len() - 1],
        end,
        None,
        args[args.len() - 1],
    )
}

pub(super) fn bzmpop(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let pop = MultiPop::parse(&args[2..], End::parse)?;
    take_or_wait(ctx, pop.keys, pop.end, Some(pop.count), args[1])
}

pub(super) fn zmpop(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let pop = MultiPop::parse(&args[1..], End::parse)?;
    if !take_from_first(ctx, pop.keys, pop.end, Some(pop.count))? {
        ctx.reply.null_array();
    }
    Ok(())
}
