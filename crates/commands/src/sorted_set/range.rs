//! Commands on a range of ranks, scores or members. Each range becomes one of ranks.

use std::cmp::Ordering;
use std::ops::Range;

use holdover_keyspace::value::{Element, SortedSet};

use super::{Listing, is_hexadecimal};
use crate::args::{Cursor, float, index_range, integer};
use crate::collection::store;
use crate::{Context, Error, Event};

/// What the ends of a range are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum By {
    Rank,
    Score,
    Member,
}

/// One end of a range of scores or members.
#[derive(Clone, Copy)]
enum Bound<T> {
    Lowest,
    Included(T),
    Excluded(T),
    Highest,
}

impl<T: PartialOrd + Copy> Bound<T> {
    /// Whether `value` is out of the range, on the `side` where this bound is.
    #[inline]
    fn shuts_out(self, value: T, side: Ordering) -> bool {
        match self {
            Self::Included(bound) => value.partial_cmp(&bound) == Some(side),
            Self::Excluded(bound) => value.partial_cmp(&bound) != Some(side.reverse()),
            Self::Lowest => side == Ordering::Greater,
            Self::Highest => side == Ordering::Less,
        }
    }
}

fn score_bound(arg: &[u8]) -> Result<Bound<f64>, Error> {
    // Redis reads these with a bare `strtod`, which forgives more than it does for scores.
    let forgiven = |text: &[u8]| match text.trim_ascii_start() {
        _ if text.is_empty() => Some(0.0),
        text => str::from_utf8(text)
            .ok()?
            .parse()
            .ok()
            .filter(|score: &f64| !score.is_nan()),
    };
    let number = |text| float(text).ok().or_else(|| forgiven(text));
    match arg {
        [b'(', text @ ..] => number(text).map(Bound::Excluded),
        text => number(text).map(Bound::Included),
    }
    .ok_or_else(|| Error::new("ERR min or max is not a float"))
}

fn member_bound(arg: &[u8]) -> Result<Bound<&[u8]>, Error> {
    match arg {
        b"-" => Ok(Bound::Lowest),
        b"+" => Ok(Bound::Highest),
        [b'[', member @ ..] => Ok(Bound::Included(member)),
        [b'(', member @ ..] => Ok(Bound::Excluded(member)),
        _ => Err(Error::new("ERR min or max not valid string range item")),
    }
}

enum Span<'a> {
    Ranks(i64, i64),
    Scores(Bound<f64>, Bound<f64>),
    Members(Bound<&'a [u8]>, Bound<&'a [u8]>),
}

impl<'a> Span<'a> {
    fn parse(by: By, min: &'a [u8], max: &'a [u8]) -> Result<Self, Error> {
        Ok(match by {
            By::Rank => Self::Ranks(integer(min)?, integer(max)?),
            By::Score => Self::Scores(score_bound(min)?, score_bound(max)?),
            By::Member => Self::Members(member_bound(min)?, member_bound(max)?),
        })
    }

    fn ranks(&self, set: &SortedSet) -> Range<usize> {
        use Ordering::{Greater, Less};
        match *self {
            Self::Ranks(start, stop) => index_range(start, stop, set.len()),
            Self::Scores(min, max) => set.ranks_by_score(
                |score| min.shuts_out(score, Less),
                |score| max.shuts_out(score, Greater),
            ),
            Self::Members(min, max) => set.ranks_by_member(
                |member| min.shuts_out(member, Less),
                |member| max.shuts_out(member, Greater),
            ),
        }
    }
}

/// The arguments that name `ranks`. Effects use them where a replica could read a range otherwise:
/// a range of members is undefined if the scores differ.
fn ends(ranks: &Range<usize>) -> [Element<'static>; 2] {
    let (start, stop) = if ranks.is_empty() {
        (1, 0)
    } else {
        (ranks.start, ranks.end - 1)
    };
    [start, stop].map(|rank| Element::from(rank as i64))
}

pub(super) fn count(ctx: &mut Context, args: &[&[u8]], by: By) -> Result<(), Error> {
    let span = Span::parse(by, args[2], args[3])?;
    ctx.reply.count(
        ctx.view
            .read::<SortedSet>(args[1])?
            .map_or(0, |set| span.ranks(set).len()),
    );
    Ok(())
}

pub(super) fn remove(ctx: &mut Context, args: &[&[u8]], by: By) -> Result<(), Error> {
    let span = Span::parse(by, args[2], args[3])?;
    let removed = ctx
        .view
        .edit::<SortedSet>(args[1])?
        .map_or(0..0, |mut set| {
            let ranks = span.ranks(&set);
            if !ranks.is_empty() {
                set.remove_range(ranks.clone());
            }
            ranks
        });
    if !removed.is_empty() {
        let event = match by {
            By::Rank => "zremrangebyrank",
            By::Score => "zremrangebyscore",
            By::Member => "zremrangebylex",
        };
        ctx.changed(args[1], Event::sorted_set(event));
        if by == By::Member || args[2..].iter().any(|bound| is_hexadecimal(bound)) {
            let [start, stop] = ends(&removed);
            ctx.propagate(&[b"ZREMRANGEBYRANK", args[1], &start, &stop]);
        }
    }
    ctx.reply.count(removed.len());
    Ok(())
}

/// What the name of a `ZRANGE`-like command settles. Options may settle the rest.
pub(super) struct Query {
    by: Option<By>,
    is_reversed: Option<bool>,
}

/// A query with its arguments read.
struct Selection<'a> {
    span: Span<'a>,
    is_reversed: bool,
    /// `LIMIT`, counted in the direction of the reply.
    offset: usize,
    count: usize,
    with_scores: bool,
}

impl Query {
    pub const OPEN: Self = Self {
        by: None,
        is_reversed: None,
    };

    pub const fn up(by: By) -> Self {
        Self {
            by: Some(by),
            is_reversed: Some(false),
        }
    }

    pub const fn down(by: By) -> Self {
        Self {
            by: Some(by),
            is_reversed: Some(true),
        }
    }

    /// Reads the arguments after the source key.
    fn parse<'a>(
        mut self,
        args: &[&'a [u8]],
        may_show_scores: bool,
    ) -> Result<Selection<'a>, Error> {
        let (mut options, mut limit, mut with_scores) = (Cursor::new(&args[2..]), (0, -1), false);
        while !options.is_empty() {
            if may_show_scores && options.keyword("withscores") {
                with_scores = true;
            } else if options.rest().len() > 2 && options.keyword("limit") {
                limit = (options.integer()?, options.integer()?);
            } else if self.is_reversed.is_none() && options.keyword("rev") {
                self.is_reversed = Some(true);
            } else if self.by.is_none() && options.keyword("bylex") {
                self.by = Some(By::Member);
            } else if self.by.is_none() && options.keyword("byscore") {
                self.by = Some(By::Score);
            } else {
                return Err(Error::Syntax);
            }
        }
        let (by, is_reversed) = (self.by.unwrap_or(By::Rank), self.is_reversed == Some(true));
        if by == By::Rank && limit.1 != -1 {
            return Err(Error::new(
                "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX",
            ));
        }
        if by == By::Member && with_scores {
            return Err(Error::new(
                "ERR syntax error, WITHSCORES not supported in combination with BYLEX",
            ));
        }
        let (min, max) = if is_reversed && by != By::Rank {
            (args[1], args[0])
        } else {
            (args[0], args[1])
        };
        // A negative offset leaves nothing, and a negative count takes everything.
        let [offset, count] =
            [limit.0, limit.1].map(|number| usize::try_from(number).unwrap_or(usize::MAX));
        Ok(Selection {
            span: Span::parse(by, min, max)?,
            is_reversed,
            offset,
            count,
            with_scores,
        })
    }

    pub fn show(self, ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
        let selection = self.parse(&args[2..], true)?;
        let Some(set) = ctx.view.read::<SortedSet>(args[1])? else {
            ctx.reply.array(0);
            return Ok(());
        };
        let (ranks, listing) = (
            selection.ranks(set),
            Listing::of(selection.with_scores, ctx.reply),
        );
        if selection.is_reversed {
            listing.write(ctx.reply, ranks.len(), set.range(ranks).rev());
        } else {
            listing.write(ctx.reply, ranks.len(), set.range(ranks));
        }
        Ok(())
    }
}

impl Selection<'_> {
    fn ranks(&self, set: &SortedSet) -> Range<usize> {
        let all = self.span.ranks(set);
        let (within, chosen) = if let Span::Ranks(..) = self.span {
            (0..set.len(), all)
        } else {
            let start = self.offset.min(all.len());
            let chosen = start..start + self.count.min(all.len() - start);
            (all, chosen)
        };
        if self.is_reversed {
            within.end - chosen.end..within.end - chosen.start
        } else {
            within.start + chosen.start..within.start + chosen.end
        }
    }
}

pub(super) fn zrangestore(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let selection = Query::OPEN.parse(&args[3..], false)?;
    let source = ctx.view.read::<SortedSet>(args[2])?;
    let ranks = source.map_or(0..0, |set| selection.ranks(set));
    let [start, stop] = ends(&ranks);
    let result = source
        .map(|set| SortedSet::from_ordered(set.range(ranks.clone()), ranks.len()))
        .unwrap_or_default();
    let is_change = !result.is_empty() || ctx.view.contains(args[1]);
    store(ctx, args[1], result, Event::sorted_set("zrangestore"));
    if is_change {
        ctx.propagate(&[b"ZRANGESTORE", args[1], args[2], &start, &stop]);
    }
    Ok(())
}
