//! Unions, intersections and differences.

use std::collections::HashSet;

use foldhash::fast::RandomState;
use holdover_keyspace::value::{Element, Set};

use crate::args::{self, Cursor};
use crate::{Context, Error, Event, collection};

#[derive(Clone, Copy)]
pub enum Operation {
    Union,
    Intersection,
    Difference,
}

type Seen<'a> = HashSet<Element<'a>, RandomState>;

impl Operation {
    /// Visits each member of the result once. A missing key is an empty set.
    fn visit(self, sets: Vec<Option<&Set>>, mut visit: impl FnMut(&[u8])) {
        match self {
            Self::Intersection => intersection(sets).for_each(|member| visit(&member)),
            Self::Union => {
                let mut sets: Vec<_> = sets.into_iter().flatten().collect();
                sets.sort_by_key(|set| set.len());
                // The largest set has an index already; only the others' members need a new one.
                let Some(largest) = sets.pop() else { return };
                largest.iter().for_each(|member| visit(&member));
                let mut seen = Seen::default();
                let others = sets.iter().flat_map(|set| set.iter());
                others
                    .filter(|member| {
                        !largest.contains(member) && (sets.len() == 1 || seen.insert(*member))
                    })
                    .for_each(|member| visit(&member));
            }
            Self::Difference => {
                let Some(first) = sets[0] else { return };
                // Asking every set about every member would be quadratic, so small ones are pooled.
                let is_pooled = |set: &&Set| sets.len() > 3 && set.len() < first.len();
                let (pooled, asked): (Vec<_>, Vec<_>) =
                    sets[1..].iter().flatten().copied().partition(is_pooled);
                let pool: Seen = pooled.into_iter().flat_map(Set::iter).collect();
                first
                    .iter()
                    .filter(|member| {
                        !pool.contains(member) && !asked.iter().any(|set| set.contains(member))
                    })
                    .for_each(|member| visit(&member));
            }
        }
    }
}

fn intersection(mut sets: Vec<Option<&Set>>) -> impl Iterator<Item = Element<'_>> {
    sets.sort_by_key(|set| set.map(Set::len));
    let smallest = sets[0].into_iter().flat_map(Set::iter);
    smallest.filter(move |member| sets[1..].iter().flatten().all(|set| set.contains(member)))
}

pub fn answer(ctx: &mut Context, args: &[&[u8]], operation: Operation) -> Result<(), Error> {
    let (mark, mut count) = (ctx.reply.mark(), 0);
    operation.visit(ctx.view.read_many(&args[1..])?, |member| {
        ctx.reply.bulk(member);
        count += 1;
    });
    ctx.reply.insert_set(mark, count);
    Ok(())
}

pub fn store(ctx: &mut Context, args: &[&[u8]], operation: Operation) -> Result<(), Error> {
    let mut result = Set::default();
    operation.visit(ctx.view.read_many(&args[2..])?, |member| {
        result.insert(member);
    });
    let event = match operation {
        Operation::Union => "sunionstore",
        Operation::Intersection => "sinterstore",
        Operation::Difference => "sdiffstore",
    };
    collection::store(ctx, args[1], result, Event::set(event));
    Ok(())
}

pub fn sintercard(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let parts = args[2..].split_at_checked(collection::key_count(args[1])?);
    let (keys, options) = parts.ok_or(Error::new(
        "ERR Number of keys can't be greater than number of args",
    ))?;
    let (mut options, mut limit) = (Cursor::new(options), 0);
    while options.keyword("limit") {
        limit =
            args::at_least(options.value()?, 0).ok_or(Error::new("ERR LIMIT can't be negative"))?;
    }
    options.finish()?;
    let limit = if limit == 0 { usize::MAX } else { limit };
    ctx.reply
        .count(intersection(ctx.view.read_many(keys)?).take(limit).count());
    Ok(())
}
