//! Reading members by name, by chance or in a scan.

use holdover_keyspace::value::SortedSet;
use holdover_resp::format_double;

use super::write_score;
use crate::args::{Scanned, is};
use crate::collection::{pick_pairs, scan};
use crate::{Context, Error, NullShape};

pub(super) fn zcard(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    ctx.reply.count(
        ctx.view
            .read::<SortedSet>(args[1])?
            .map_or(0, SortedSet::len),
    );
    Ok(())
}

pub(super) fn zscore(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    write_score(
        ctx.reply,
        ctx.view
            .read::<SortedSet>(args[1])?
            .and_then(|set| set.score(args[2])),
    );
    Ok(())
}

pub(super) fn zmscore(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let set = ctx.view.read::<SortedSet>(args[1])?;
    ctx.reply.array(args.len() - 2);
    for member in &args[2..] {
        write_score(ctx.reply, set.and_then(|set| set.score(member)));
    }
    Ok(())
}

pub(super) fn rank(ctx: &mut Context, args: &[&[u8]], from_highest: bool) -> Result<(), Error> {
    let (with_score, null) = match args[3..] {
        [] => (false, NullShape::Bulk),
        [option] if is(option, "withscore") => (true, NullShape::Array),
        [_] => return Err(Error::Syntax),
        _ => return Err(Error::Arity),
    };
    let set = ctx.view.read::<SortedSet>(args[1])?;
    let Some((len, (rank, score))) = set.and_then(|set| Some((set.len(), set.rank(args[2])?)))
    else {
        null.write(ctx.reply);
        return Ok(());
    };
    let rank = if from_highest { len - 1 - rank } else { rank };
    if with_score {
        ctx.reply.array(2);
        ctx.reply.count(rank);
        ctx.reply.double(score);
    } else {
        ctx.reply.count(rank);
    }
    Ok(())
}

pub(super) fn zrandmember(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let picks = (args.len() > 2)
        .then(|| pick_pairs(&args[2..], "withscores"))
        .transpose()?;
    let members = ctx
        .view
        .read::<SortedSet>(args[1])?
        .map(|set| (set.unordered(), set.len()));
    let Some(picks) = picks else {
        let pick = members.and_then(|(mut members, len)| members.nth(fastrand::usize(..len)));
        ctx.reply
            .bulk_or_null(pick.as_ref().map(|(member, _)| &member[..]));
        return Ok(());
    };
    picks.write(
        ctx.reply,
        members,
        |reply, (member, _)| reply.bulk(member),
        |reply, (_, score)| reply.double(*score),
    )
}

pub(super) fn zscan(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    scan(
        ctx,
        args,
        Scanned::Members,
        |set: &SortedSet, cursor, options, reply| {
            let ((members, cursor), mut written) = (set.scan(cursor, options.count), 0);
            for (member, score) in members.filter(|(member, _)| options.matches(member)) {
                reply.bulk(&member);
                reply.bulk(&format_double(score));
                written += 2;
            }
            (written, cursor)
        },
    )
}
