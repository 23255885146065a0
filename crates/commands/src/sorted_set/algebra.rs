//! Unions, intersections and differences. Plain sets take part with every score at 1.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use holdover_keyspace::value::{Element, Scored, Set, SortedSet, Value};
use holdover_keyspace::{Content, View};

use super::{Listing, is_hexadecimal, propagate_scores};
use crate::args::{Cursor, at_least, float, integer};
use crate::{Context, Error, Event, collection};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operation {
    Union,
    Intersection,
    Difference,
}

/// What becomes of the result, which decides the options that are allowed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Show,
    Store,
    Count,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Aggregate {
    Sum,
    Min,
    Max,
    /// The sum of the weights of the sources that have the member.
    Count,
}

fn zero_if_nan(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

impl Aggregate {
    fn weigh(self, score: f64, weight: f64) -> f64 {
        if self == Self::Count {
            weight
        } else {
            score * weight
        }
    }

    fn combine(self, so_far: f64, score: f64) -> f64 {
        match self {
            Self::Sum | Self::Count => zero_if_nan(so_far + score),
            Self::Min if score < so_far => score,
            Self::Max if score > so_far => score,
            Self::Min | Self::Max => so_far,
        }
    }
}

#[derive(Clone, Copy)]
enum Members<'a> {
    Missing,
    Plain(&'a Set),
    Sorted(&'a SortedSet),
}

struct Source<'a> {
    members: Members<'a>,
    weight: f64,
}

impl<'a> Source<'a> {
    fn len(&self) -> usize {
        match self.members {
            Members::Missing => 0,
            Members::Plain(set) => set.len(),
            Members::Sorted(set) => set.len(),
        }
    }

    fn score(&self, member: &[u8]) -> Option<f64> {
        match self.members {
            Members::Missing => None,
            Members::Plain(set) => set.contains(member).then_some(1.0),
            Members::Sorted(set) => set.score(member),
        }
    }

    fn iter(&self) -> impl Iterator<Item = Scored<'a>> + use<'a> {
        let (plain, sorted) = match self.members {
            Members::Missing => (None, None),
            Members::Plain(set) => (Some(set.iter().map(|member| (member, 1.0))), None),
            Members::Sorted(set) => (None, Some(set.iter())),
        };
        plain
            .into_iter()
            .flatten()
            .chain(sorted.into_iter().flatten())
    }
}

/// Distinct members with their scores so far.
struct Tally<'a> {
    members: Vec<Scored<'a>>,
    positions: HashTable<u32>,
    hasher: RandomState,
}

impl<'a> Tally<'a> {
    fn of(sources: &[Source<'a>], aggregate: Aggregate) -> Self {
        // Room for all of a few sources, but not for many that may well overlap.
        let lens = sources.iter().map(Source::len);
        let expected = lens.clone().sum::<usize>().min(3 * lens.max().unwrap_or(0));
        let (members, positions) = (
            Vec::with_capacity(expected),
            HashTable::with_capacity(expected),
        );
        let mut tally = Self {
            members,
            positions,
            hasher: RandomState::default(),
        };
        for source in sources {
            source.iter().for_each(|(member, score)| {
                tally.add(
                    member,
                    zero_if_nan(aggregate.weigh(score, source.weight)),
                    aggregate,
                );
            });
        }
        tally
    }

    fn add(&mut self, member: Element<'a>, score: f64, aggregate: Aggregate) {
        let (members, hash) = (&mut self.members, |member: &[u8]| {
            self.hasher.hash_one(member)
        });
        match self.positions.entry(
            hash(&member),
            |at| *members[*at as usize].0 == *member,
            |at| hash(&members[*at as usize].0),
        ) {
            Entry::Occupied(at) => {
                let so_far = &mut members[*at.get() as usize].1;
                *so_far = aggregate.combine(*so_far, score)
            }
            Entry::Vacant(vacancy) => {
                vacancy.insert(members.len() as u32);
                members.push((member, score));
            }
        }
    }

    fn contains(&self, member: &[u8]) -> bool {
        self.positions
            .find(self.hasher.hash_one(member), |at| {
                *self.members[*at as usize].0 == *member
            })
            .is_some()
    }
}

struct Request<'a> {
    sources: Vec<Source<'a>>,
    aggregate: Aggregate,
    with_scores: bool,
    limit: usize,
    /// Valkey and older versions of Redis can run it too.
    is_portable: bool,
}

impl<'a> Request<'a> {
    fn parse(
        view: &'a mut View,
        args: &[&[u8]],
        operation: Operation,
        used: Use,
    ) -> Result<Self, Error> {
        let (name, args) = (args[0], &args[if used == Use::Store { 2 } else { 1 }..]);
        let Ok(count @ 1..) = usize::try_from(integer(args[0])?) else {
            let name = Error::quote(name).to_lowercase();
            return Err(Error::new(format!(
                "ERR at least 1 input key is needed for '{name}' command"
            )));
        };
        let (keys, options) = args[1..].split_at_checked(count).ok_or(Error::Syntax)?;
        let sources = view.get_many(keys).into_iter().map(|item| {
            let members = match item.map(|item| item.content()) {
                None => Members::Missing,
                Some(Content::Value(Value::Set(set))) => Members::Plain(set),
                Some(Content::Value(Value::SortedSet(set))) => Members::Sorted(set),
                Some(_) => return Err(Error::WrongType),
            };
            Ok(Source {
                members,
                weight: 1.0,
            })
        });
        let sources = sources.collect::<Result<_, _>>()?;
        let mut request = Self {
            sources,
            aggregate: Aggregate::Sum,
            with_scores: false,
            limit: usize::MAX,
            is_portable: true,
        };

        let mut options = Cursor::new(options);
        let has_scoring = operation != Operation::Difference && used != Use::Count;
        while !options.is_empty() {
            if has_scoring && options.rest().len() > count && options.keyword("weights") {
                for (source, weight) in request.sources.iter_mut().zip(&mut options) {
                    request.is_portable &= !is_hexadecimal(weight);
                    source.weight =
                        float(weight).map_err(|_| Error::new("ERR weight value is not a float"))?;
                }
            } else if has_scoring && options.keyword("aggregate") {
                let names = [
                    ("sum", Aggregate::Sum),
                    ("min", Aggregate::Min),
                    ("max", Aggregate::Max),
                    ("count", Aggregate::Count),
                ];
                request.aggregate = names
                    .into_iter()
                    .find(|(name, _)| options.keyword(name))
                    .ok_or(Error::Syntax)?
                    .1;
                request.is_portable &= request.aggregate != Aggregate::Count;
            } else if used == Use::Show && options.keyword("withscores") {
                request.with_scores = true;
            } else if used == Use::Count && options.keyword("limit") {
                let limit = at_least(options.value()?, 0)
                    .ok_or_else(|| Error::new("ERR LIMIT can't be negative"))?;
                request.limit = if limit == 0 { usize::MAX } else { limit };
            } else {
                return Err(Error::Syntax);
            }
        }
        // Smallest first, as in Redis: it is quickest, and sums of doubles depend on the order.
        if operation != Operation::Difference {
            request.sources.sort_by_key(Source::len);
        }
        Ok(request)
    }

    fn intersection(&self) -> impl Iterator<Item = Scored<'a>> {
        let (aggregate, first, others) = (self.aggregate, &self.sources[0], &self.sources[1..]);
        first.iter().filter_map(move |(member, score)| {
            let score = others.iter().try_fold(
                zero_if_nan(aggregate.weigh(score, first.weight)),
                |so_far, other| {
                    Some(
                        aggregate
                            .combine(so_far, aggregate.weigh(other.score(&member)?, other.weight)),
                    )
                },
            );
            Some((member, score?))
        })
    }

    fn difference(&self) -> Vec<Scored<'a>> {
        let (first, others) = (&self.sources[0], &self.sources[1..]);
        if first.len().saturating_mul(others.len().saturating_sub(1))
            <= others.iter().map(Source::len).sum()
        {
            return first
                .iter()
                .filter(|(member, _)| others.iter().all(|other| other.score(member).is_none()))
                .collect();
        }
        let excluded = Tally::of(others, self.aggregate);
        first
            .iter()
            .filter(|(member, _)| !excluded.contains(member))
            .collect()
    }

    /// The result, in order.
    fn evaluate(&self, operation: Operation) -> Vec<Scored<'a>> {
        let mut members = match operation {
            Operation::Union => Tally::of(&self.sources, self.aggregate).members,
            Operation::Intersection => self.intersection().collect(),
            Operation::Difference => self.difference(),
        };
        // The stable sort is quick on the ordered runs that the sources leave.
        members.sort_by(|(a, a_score), (b, b_score)| {
            (a_score + 0.0)
                .total_cmp(&(b_score + 0.0))
                .then_with(|| a[..].cmp(b))
        });
        members
    }
}

pub(super) fn show(ctx: &mut Context, args: &[&[u8]], operation: Operation) -> Result<(), Error> {
    let request = Request::parse(ctx.view, args, operation, Use::Show)?;
    let members = request.evaluate(operation);
    Listing::of(request.with_scores, ctx.reply).write(
        ctx.reply,
        members.len(),
        members.into_iter(),
    );
    Ok(())
}

pub(super) fn store(ctx: &mut Context, args: &[&[u8]], operation: Operation) -> Result<(), Error> {
    let request = Request::parse(ctx.view, args, operation, Use::Store)?;
    let members = request.evaluate(operation);
    let result = SortedSet::from_ordered(members.iter().copied(), members.len());
    // The lookup comes first, so that an expiry of the destination is recorded first.
    if !request.is_portable
        && ctx.effects.is_recording()
        && (ctx.view.contains(args[1]) || !result.is_empty())
    {
        ctx.propagate(&[b"DEL", args[1]]);
        propagate_scores(ctx, args[1], &result);
    }
    let event = match operation {
        Operation::Union => "zunionstore",
        Operation::Intersection => "zinterstore",
        Operation::Difference => "zdiffstore",
    };
    collection::store(ctx, args[1], result, Event::sorted_set(event));
    Ok(())
}

pub(super) fn zintercard(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let request = Request::parse(ctx.view, args, Operation::Intersection, Use::Count)?;
    let is_in_all = |member: &Element| {
        request.sources[1..]
            .iter()
            .all(|other| other.score(member).is_some())
    };
    ctx.reply.count(match request.sources[0].members {
        Members::Missing => 0,
        Members::Plain(set) => set.iter().filter(is_in_all).take(request.limit).count(),
        Members::Sorted(set) => set
            .unordered()
            .map(|(member, _)| member)
            .filter(is_in_all)
            .take(request.limit)
            .count(),
    });
    Ok(())
}
