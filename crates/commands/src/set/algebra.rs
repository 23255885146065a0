//! Unions, intersections and differences.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::ptr;

use foldhash::fast::RandomState;
use holdover_keyspace::value::{Element, Set};
use smallvec::SmallVec;

use crate::args::{self, Cursor};
use crate::{Context, Error, Event, collection};

#[derive(Clone, Copy)]
pub enum Operation {
    Union,
    Intersection,
    Difference,
}

type Seen<'a> = HashSet<Element<'a>, RandomState>;

/// How many members are looked up together.
const BATCH_LEN: usize = 16;

impl Operation {
    /// Visits each member of the result once. A missing key is an empty set.
    fn visit<'a>(self, sets: Vec<Option<&'a Set>>, mut visit: impl FnMut(Element<'a>)) {
        let mut seen = Seen::default();
        match self {
            Self::Intersection => intersect(sets, |members| {
                members.iter().copied().for_each(&mut visit);
                ControlFlow::Continue(())
            }),
            Self::Union => {
                let mut sets = distinct_by_len(sets);
                // The largest set has an index already; only the others' members need a new one.
                let Some(largest) = sets.pop() else { return };
                largest.iter().for_each(&mut visit);
                let others = sets.iter().flat_map(|set| set.iter());
                subtract(others, &[largest], |member| {
                    if sets.len() == 1 || seen.insert(member) {
                        visit(member);
                    }
                });
            }
            Self::Difference => {
                let Some(first) = sets[0] else { return };
                if sets[1..].iter().flatten().any(|set| ptr::eq(*set, first)) {
                    return;
                }
                // Asking every set about every member would be quadratic, so small ones are pooled.
                let is_pooled = |set: &&Set| sets.len() > 3 && set.len() < first.len();
                let (pooled, asked): (Vec<_>, Vec<_>) =
                    sets[1..].iter().flatten().copied().partition(is_pooled);
                seen.extend(pooled.into_iter().flat_map(Set::iter));
                subtract(first.iter(), &asked, |member| {
                    if !seen.contains(&member) {
                        visit(member);
                    }
                });
            }
        }
    }
}

/// The sets that exist, smallest first. A key that is named twice in a row counts once.
fn distinct_by_len(sets: Vec<Option<&Set>>) -> Vec<&Set> {
    let mut sets: Vec<_> = sets.into_iter().flatten().collect();
    sets.sort_by_key(|set| set.len());
    sets.dedup_by_key(|set| ptr::from_ref(*set));
    sets
}

/// Visits, some at a time, those of `members` that are in all of `sets`, or those that are in none.
fn sift<'a>(
    mut members: impl Iterator<Item = Element<'a>>,
    sets: &[&Set],
    is_in: bool,
    mut visit: impl FnMut(&[Element<'a>]) -> ControlFlow<()>,
) {
    let mut batch = SmallVec::<[Element; BATCH_LEN]>::new();
    loop {
        batch.clear();
        batch.extend(members.by_ref().take(BATCH_LEN));
        if batch.is_empty() {
            return;
        }
        for set in sets {
            let mut answers = set.contains_each::<BATCH_LEN>(&batch).into_iter();
            batch.retain(|_| answers.next() == Some(is_in));
            if batch.is_empty() {
                break;
            }
        }
        if visit(&batch).is_break() {
            return;
        }
    }
}

fn subtract<'a>(
    members: impl Iterator<Item = Element<'a>>,
    sets: &[&Set],
    mut visit: impl FnMut(Element<'a>),
) {
    sift(members, sets, false, |members| {
        members.iter().copied().for_each(&mut visit);
        ControlFlow::Continue(())
    });
}

fn intersect<'a>(sets: Vec<Option<&'a Set>>, visit: impl FnMut(&[Element<'a>]) -> ControlFlow<()>) {
    if sets.iter().all(Option::is_some) {
        let sets = distinct_by_len(sets);
        sift(sets[0].iter(), &sets[1..], true, visit);
    }
}

pub fn answer(ctx: &mut Context, args: &[&[u8]], operation: Operation) -> Result<(), Error> {
    let (mark, mut count) = (ctx.reply.mark(), 0);
    operation.visit(ctx.view.read_many(&args[1..])?, |member| {
        ctx.reply.bulk(&member);
        count += 1;
    });
    ctx.reply.insert_set(mark, count);
    Ok(())
}

pub fn store(ctx: &mut Context, args: &[&[u8]], operation: Operation) -> Result<(), Error> {
    let mut members = Vec::new();
    operation.visit(ctx.view.read_many(&args[2..])?, |member| {
        members.push(member)
    });
    let result = Set::of_distinct(&members);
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
    let mut count = 0;
    intersect(ctx.view.read_many(keys)?, |members| {
        count += members.len();
        if count < limit {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    });
    ctx.reply.count(count.min(limit));
    Ok(())
}
