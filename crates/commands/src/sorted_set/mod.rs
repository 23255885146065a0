//! Sorted sets.

mod add;
mod algebra;
mod pop;
mod range;
mod read;

use holdover_keyspace::value::{Scored, SortedSet};
use holdover_resp::{Protocol, Reply, format_double};

use self::algebra::Operation::{Difference, Intersection, Union};
use self::pop::End::{Max, Min};
use self::range::{By, Query};
use crate::Class::{ByArguments, Decision, Read, Write};
use crate::{Class, Command, Context, KeyPositions, Keys};

const ZADD_CLASS: Class = ByArguments(
    add::class,
    "Decision with `NX`, `XX`, `GT`, `LT` or `INCR`, otherwise Write",
);
const BEFORE_TIMEOUT: Keys = Keys::Range {
    first: 1,
    last: -2,
    step: 1,
};
const COUNTED: Keys = Keys::Find(|args| Keys::after_count(args, 1));
const COUNTED_AFTER_TIMEOUT: Keys = Keys::Find(|args| Keys::after_count(args, 2));
const FIRST_AND_COUNTED: Keys =
    Keys::Find(|args| KeyPositions::from_iter([1].into_iter().chain(Keys::after_count(args, 2))));

#[rustfmt::skip]
pub const COMMANDS: &[Command] = &[
    Command::new("bzmpop", -5, COUNTED_AFTER_TIMEOUT, Decision, pop::bzmpop).frees().blocking(),
    Command::new("bzpopmax", -3, BEFORE_TIMEOUT, Decision, |ctx, args| pop::bzpop(ctx, args, Max)).frees().blocking(),
    Command::new("bzpopmin", -3, BEFORE_TIMEOUT, Decision, |ctx, args| pop::bzpop(ctx, args, Min)).frees().blocking(),
    Command::new("zadd", -4, Keys::FIRST, ZADD_CLASS, add::zadd),
    Command::new("zcard", 2, Keys::FIRST, Read, read::zcard),
    Command::new("zcount", 4, Keys::FIRST, Read, |ctx, args| range::count(ctx, args, By::Score)),
    Command::new("zdiff", -3, COUNTED, Read, |ctx, args| algebra::show(ctx, args, Difference)),
    Command::new("zdiffstore", -4, FIRST_AND_COUNTED, Decision, |ctx, args| algebra::store(ctx, args, Difference)),
    Command::new("zincrby", 4, Keys::FIRST, Decision, add::zincrby),
    Command::new("zinter", -3, COUNTED, Read, |ctx, args| algebra::show(ctx, args, Intersection)),
    Command::new("zintercard", -3, COUNTED, Read, algebra::zintercard),
    Command::new("zinterstore", -4, FIRST_AND_COUNTED, Decision, |ctx, args| algebra::store(ctx, args, Intersection)),
    Command::new("zlexcount", 4, Keys::FIRST, Read, |ctx, args| range::count(ctx, args, By::Member)),
    Command::new("zmpop", -4, COUNTED, Decision, pop::zmpop).frees(),
    Command::new("zmscore", -3, Keys::FIRST, Read, read::zmscore),
    Command::new("zpopmax", -2, Keys::FIRST, Decision, |ctx, args| pop::zpop(ctx, args, Max)).frees(),
    Command::new("zpopmin", -2, Keys::FIRST, Decision, |ctx, args| pop::zpop(ctx, args, Min)).frees(),
    Command::new("zrandmember", -2, Keys::FIRST, Read, read::zrandmember),
    Command::new("zrange", -4, Keys::FIRST, Read, |ctx, args| Query::OPEN.show(ctx, args)),
    Command::new("zrangebylex", -4, Keys::FIRST, Read, |ctx, args| Query::up(By::Member).show(ctx, args)),
    Command::new("zrangebyscore", -4, Keys::FIRST, Read, |ctx, args| Query::up(By::Score).show(ctx, args)),
    Command::new("zrangestore", -5, Keys::FIRST_TWO, Decision, range::zrangestore),
    Command::new("zrank", -3, Keys::FIRST, Read, |ctx, args| read::rank(ctx, args, false)),
    Command::new("zrem", -3, Keys::FIRST, Write, add::zrem).frees(),
    Command::new("zremrangebylex", 4, Keys::FIRST, Write, |ctx, args| range::remove(ctx, args, By::Member)).frees(),
    Command::new("zremrangebyrank", 4, Keys::FIRST, Write, |ctx, args| range::remove(ctx, args, By::Rank)).frees(),
    Command::new("zremrangebyscore", 4, Keys::FIRST, Write, |ctx, args| range::remove(ctx, args, By::Score)).frees(),
    Command::new("zrevrange", -4, Keys::FIRST, Read, |ctx, args| Query::down(By::Rank).show(ctx, args)),
    Command::new("zrevrangebylex", -4, Keys::FIRST, Read, |ctx, args| Query::down(By::Member).show(ctx, args)),
    Command::new("zrevrangebyscore", -4, Keys::FIRST, Read, |ctx, args| Query::down(By::Score).show(ctx, args)),
    Command::new("zrevrank", -3, Keys::FIRST, Read, |ctx, args| read::rank(ctx, args, true)),
    Command::new("zscan", -3, Keys::FIRST, Read, read::zscan),
    Command::new("zscore", 3, Keys::FIRST, Read, read::zscore),
    Command::new("zunion", -3, COUNTED, Read, |ctx, args| algebra::show(ctx, args, Union)),
    Command::new("zunionstore", -4, FIRST_AND_COUNTED, Decision, |ctx, args| algebra::store(ctx, args, Union)),
];

/// How a reply lists members.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Listing {
    Members,
    /// Each member followed by its score.
    Flat,
    /// Each member in an array with its score.
    Pairs,
}

impl Listing {
    /// The listing that the `WITHSCORES` option chooses.
    fn of(with_scores: bool, reply: &Reply) -> Self {
        match reply.protocol() {
            _ if !with_scores => Self::Members,
            Protocol::Resp2 => Self::Flat,
            Protocol::Resp3 => Self::Pairs,
        }
    }

    /// Writes an array of `members`, which number `len`.
    #[inline]
    fn write<'a>(self, reply: &mut Reply, len: usize, members: impl Iterator<Item = Scored<'a>>) {
        self.write_header(reply, len);
        members.for_each(|(member, score)| self.write_one(reply, &member, score));
    }

    fn write_header(self, reply: &mut Reply, len: usize) {
        reply.array(if self == Self::Flat { 2 * len } else { len });
    }

    #[inline]
    fn write_one(self, reply: &mut Reply, member: &[u8], score: f64) {
        if self == Self::Pairs {
            reply.array(2);
        }
        reply.bulk(member);
        if self != Self::Members {
            reply.double(score);
        }
    }
}

fn write_score(reply: &mut Reply, score: Option<f64>) {
    match score {
        Some(score) => reply.double(score),
        None => reply.null(),
    }
}

/// Whether a number is spelled so that Valkey, as a replica, would refuse it.
#[inline]
fn is_hexadecimal(number: &[u8]) -> bool {
    number.iter().any(|byte| byte.eq_ignore_ascii_case(&b'x'))
}

/// Records these scores, in place of a command that not every replica can run.
#[cold]
fn propagate_scores(ctx: &mut Context, key: &[u8], members: &SortedSet) {
    for (member, score) in members.iter() {
        ctx.propagate(&[b"ZADD", key, &format_double(score), &member]);
    }
}
