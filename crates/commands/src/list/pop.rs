//! Taking elements from the ends of lists, at once or after waiting.

use holdover_keyspace::Kind;
use holdover_keyspace::value::End::{self, Left, Right};
use holdover_keyspace::value::{Element, List};
use holdover_resp::Reply;
use smallvec::SmallVec;

use super::{push_all, words};
use crate::collection::MultiPop;
use crate::{Block, Context, Error, Event, NullShape, args};

fn parse_end(arg: &[u8]) -> Result<End, Error> {
    [Left, Right]
        .into_iter()
        .find(|end| args::is(arg, words(*end).side))
        .ok_or(Error::Syntax)
}

fn wait(ctx: &mut Context, timeout_ms: Option<u64>, null: NullShape) {
    ctx.block(Block {
        timeout_ms,
        wants: Kind::List,
        retry_with: None,
        null,
    });
}

/// Pops up to `count` elements into the reply, after what `header` writes given their number.
/// Gives that number, unless the key is missing.
#[inline]
fn take(
    ctx: &mut Context,
    key: &[u8],
    end: End,
    count: usize,
    header: impl FnOnce(&mut Reply, usize),
) -> Result<Option<usize>, Error> {
    let db = ctx.view.db();
    let Some(mut list) = ctx.view.edit::<List>(key)? else {
        return Ok(None);
    };
    let (len, count) = (list.len(), count.min(list.len()));
    header(ctx.reply, count);
    let mut answer = |element: Element| {
        ctx.reply.bulk(&element);
        // The upstream's list may have changed, so its end may be another element.
        ctx.effects.intend(
            db,
            &[b"LREM", key, words(end).first_match.as_bytes(), &element],
        );
    };
    match end {
        _ if count == 1 => list.peek(end).into_iter().for_each(&mut answer),
        Left => list.range(0..count).for_each(answer),
        Right => list.range(len - count..len).rev().for_each(answer),
    }
    list.discard(end, count);
    drop(list);
    if count > 0 {
        ctx.changed(key, Event::list(words(end).pop));
    }
    Ok(Some(count))
}

pub fn pop(ctx: &mut Context, args: &[&[u8]], end: End) -> Result<(), Error> {
    let (taken, null) = match args[2..] {
        [] => (take(ctx, args[1], end, 1, |_, _| ())?, NullShape::Bulk),
        [count] => (
            take(ctx, args[1], end, args::count(count)?, Reply::array)?,
            NullShape::Array,
        ),
        _ => return Err(Error::Arity),
    };
    if taken.is_none() {
        null.write(ctx.reply);
    }
    Ok(())
}

/// Pops from the first key that exists, and tells whether one did. With no count, one element
/// follows the key in the reply; with a count, an array does.
fn take_from_first(
    ctx: &mut Context,
    keys: &[&[u8]],
    end: End,
    count: Option<usize>,
) -> Result<bool, Error> {
    for key in keys {
        let header = |reply: &mut Reply, taken| {
            reply.array(2);
            reply.bulk(key);
            if count.is_some() {
                reply.array(taken);
            }
        };
        if let Some(taken) = take(ctx, key, end, count.unwrap_or(1), header)? {
            let command = [words(end).pop.as_bytes(), key, &Element::from(taken as i64)];
            ctx.propagate(&command[..if count.is_some() { 3 } else { 2 }]);
            return Ok(true);
        }
    }
    Ok(false)
}

pub fn blocking_pop(ctx: &mut Context, args: &[&[u8]], end: End) -> Result<(), Error> {
    let last = args.len() - 1;
    let timeout = args::timeout_seconds(args[last], ctx.view.now())?;
    if !take_from_first(ctx, &args[1..last], end, None)? {
        wait(ctx, timeout, NullShape::Array);
    }
    Ok(())
}

pub fn lmpop(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let MultiPop { keys, end, count } = MultiPop::parse(&args[1..], parse_end)?;
    if !take_from_first(ctx, keys, end, Some(count))? {
        ctx.reply.null_array();
    }
    Ok(())
}

pub fn blmpop(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let MultiPop { keys, end, count } = MultiPop::parse(&args[2..], parse_end)?;
    let timeout = args::timeout_seconds(args[1], ctx.view.now())?;
    if !take_from_first(ctx, keys, end, Some(count))? {
        wait(ctx, timeout, NullShape::Array);
    }
    Ok(())
}

pub fn lmove(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    shift(ctx, args, parse_end(args[3])?, parse_end(args[4])?, None)
}

pub fn blmove(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    shift(
        ctx,
        args,
        parse_end(args[3])?,
        parse_end(args[4])?,
        Some(args[5]),
    )
}

pub fn rpoplpush(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    shift(ctx, args, Right, Left, None)
}

pub fn brpoplpush(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    shift(ctx, args, Right, Left, Some(args[3]))
}

/// Moves one element from the first key to the second. With a timeout it waits for one.
fn shift(
    ctx: &mut Context,
    args: &[&[u8]],
    from: End,
    to: End,
    timeout: Option<&[u8]>,
) -> Result<(), Error> {
    let (source, target) = (args[1], args[2]);
    let timeout = timeout
        .map(|arg| args::timeout_seconds(arg, ctx.view.now()))
        .transpose()?;
    let Some(element) = ctx
        .view
        .read::<List>(source)?
        .and_then(|list| list.peek(from))
    else {
        match timeout {
            Some(timeout) => wait(ctx, timeout, NullShape::Bulk),
            None => ctx.reply.null(),
        }
        return Ok(());
    };
    let element = SmallVec::<[u8; 256]>::from_slice(&element);
    // Pushing first loses nothing if the target has another type, and never empties a rotated list.
    push_all(ctx, target, to, &[&element])?;
    take(ctx, source, from, 1, |_, _| ())?;
    ctx.intend(&[words(to).push.as_bytes(), target, &element]);
    ctx.propagate(&[
        b"LMOVE",
        source,
        target,
        words(from).side.as_bytes(),
        words(to).side.as_bytes(),
    ]);
    Ok(())
}
