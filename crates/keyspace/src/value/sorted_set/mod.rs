//! Distinct members, ordered by score and then by their bytes. A score is never NaN.

mod large;
mod small;
#[cfg(test)]
mod tests;
mod tree;

use std::ops::Range;

use self::large::Large;
use self::small::Small;
use super::boxed::Boxed;
use super::element::Element;

/// Redis's limits for the small form, so that `OBJECT ENCODING` agrees.
const MAX_SMALL_MEMBERS: usize = 128;
const MAX_SMALL_TEXT: usize = 64;

/// A member with its score.
pub type Scored<'a> = (Element<'a>, f64);

/// A sorted set. A member's rank is the number of members before it.
#[derive(Clone)]
pub struct SortedSet(Form);

#[derive(Clone)]
enum Form {
    Small(Small),
    Large(Boxed<Large>),
}

impl Default for SortedSet {
    fn default() -> Self {
        Self(Form::Small(Small::default()))
    }
}

impl SortedSet {
    /// The number of members.
    #[inline]
    pub fn len(&self) -> usize {
        match &self.0 {
            Form::Small(small) => small.len(),
            Form::Large(large) => large.len(),
        }
    }

    /// Whether there are no members.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Redis's name for the matching form. Ours is a B-tree where Redis has a skip list.
    pub fn encoding(&self) -> &'static str {
        match self.0 {
            Form::Small(_) => "listpack",
            Form::Large(_) => "skiplist",
        }
    }

    /// The memory that it owns.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        match &self.0 {
            Form::Small(small) => small.heap_bytes(),
            Form::Large(large) => large.heap_bytes(),
        }
    }

    /// A member's score.
    #[inline]
    pub fn score(&self, member: &[u8]) -> Option<f64> {
        match &self.0 {
            Form::Small(small) => small.find(member),
            Form::Large(large) => large.find(member).ok(),
        }
        .map(|(_, score)| score)
    }

    /// A member's rank and score.
    pub fn rank(&self, member: &[u8]) -> Option<(usize, f64)> {
        match &self.0 {
            Form::Small(small) => small.find(member),
            Form::Large(large) => large
                .find(member)
                .ok()
                .map(|(at, score)| (large.rank_at(at), score)),
        }
    }

    /// The ranks of the members whose score is neither below nor above a range.
    #[inline]
    pub fn ranks_by_score(
        &self,
        is_below: impl Fn(f64) -> bool,
        is_above: impl Fn(f64) -> bool,
    ) -> Range<usize> {
        match &self.0 {
            Form::Small(small) => small.ranks_between(
                small.scores(),
                |(_, score)| score,
                |score| is_below(*score),
                |score| is_above(*score),
            ),
            Form::Large(large) => large.ranks_by_score(is_below, is_above),
        }
    }

    /// The ranks of the members that are neither below nor above a range, if all scores are equal.
    pub fn ranks_by_member(
        &self,
        is_below: impl Fn(&[u8]) -> bool,
        is_above: impl Fn(&[u8]) -> bool,
    ) -> Range<usize> {
        match &self.0 {
            Form::Small(small) => small.ranks_between(
                small.members(),
                |(member, _)| member,
                |member| is_below(member),
                |member| is_above(member),
            ),
            Form::Large(large) => large.ranks_by_member(is_below, is_above),
        }
    }

    /// All members, in order.
    #[inline]
    pub fn iter(&self) -> Ranked<'_> {
        self.range(0..self.len())
    }

    /// The members at `ranks`, which must lie within `0..len()`.
    #[inline]
    pub fn range(&self, ranks: Range<usize>) -> Ranked<'_> {
        Ranked(match &self.0 {
            Form::Small(small) => Walk::Small(small.range(ranks)),
            Form::Large(large) => Walk::Large(large.range(ranks)),
        })
    }

    /// One step of a scan from cursor 0 back to 0, which gives every member that stays throughout.
    pub fn scan(&self, cursor: u64, count: usize) -> (Unordered<'_>, u64) {
        let Form::Large(large) = &self.0 else {
            return (self.unordered(), 0);
        };
        let (members, cursor) = large.scan(cursor, count);
        (Unordered(Stored::Large(members)), cursor)
    }

    /// All members, in no promised order. `nth` takes one step in a large set.
    pub fn unordered(&self) -> Unordered<'_> {
        Unordered(match &self.0 {
            Form::Small(small) => Stored::Small(small.range(0..small.len())),
            Form::Large(large) => Stored::Large(large.members()),
        })
    }

    /// Sets a member's score, and gives the old one.
    pub fn insert(&mut self, member: &[u8], score: f64) -> Option<f64> {
        self.update(member, |_| Some(score))
    }

    /// As `insert`, but a score of -0 keeps its sign, which the small form drops as Redis's does.
    pub fn insert_exactly(&mut self, member: &[u8], score: f64) -> Option<f64> {
        if score.to_bits() == (-0.0f64).to_bits()
            && matches!(self.0, Form::Small(_))
            && self.score(member).is_none()
        {
            self.enlarge_with(member, score);
            return None;
        }
        self.insert(member, score)
    }

    /// Sets a member's score to what `decide` makes of the old one, if anything. Gives the old one.
    #[inline]
    pub fn update(
        &mut self,
        member: &[u8],
        decide: impl FnOnce(Option<f64>) -> Option<f64>,
    ) -> Option<f64> {
        let change = |old: Option<f64>| decide(old).filter(|new| Some(*new) != old);
        match &mut self.0 {
            Form::Small(small) => {
                let found = small.find(member);
                let old = found.map(|(_, score)| score);
                match (found, change(old)) {
                    (_, None) => {}
                    (Some((at, _)), Some(score)) => small.rescore(at, member, score),
                    (None, Some(score))
                        if small.len() < MAX_SMALL_MEMBERS && member.len() <= MAX_SMALL_TEXT =>
                    {
                        small.insert(member, score)
                    }
                    (None, Some(score)) => self.enlarge_with(member, score),
                }
                old
            }
            Form::Large(large) => {
                let found = large.find(member);
                let old = found.as_ref().ok().map(|(_, score)| *score);
                match (found, change(old)) {
                    (_, None) => {}
                    (Ok((at, _)), Some(score)) => large.rescore(at, score),
                    (Err(vacancy), Some(score)) => large.insert(vacancy, member, score),
                }
                old
            }
        }
    }

    /// A set of `len` distinct `members`, which come in order.
    pub fn from_ordered<'a>(members: impl Iterator<Item = Scored<'a>> + Clone, len: usize) -> Self {
        Self(
            if len <= MAX_SMALL_MEMBERS
                && members
                    .clone()
                    .all(|(member, _)| member.len() <= MAX_SMALL_TEXT)
            {
                Form::Small(Small::of(&members.collect::<Vec<_>>()))
            } else {
                Form::Large(Boxed::new(Large::of(members, len)))
            },
        )
    }

    #[cold]
    fn enlarge_with(&mut self, member: &[u8], score: f64) {
        self.0 = Form::Large(Boxed::new(Large::of(self.iter(), self.len() + 1)));
        self.insert(member, score);
    }

    /// Removes a member, and tells whether it was there.
    pub fn remove(&mut self, member: &[u8]) -> bool {
        match &mut self.0 {
            Form::Small(small) => small
                .find(member)
                .map(|(rank, _)| small.remove_range(rank..rank + 1))
                .is_some(),
            Form::Large(large) => large
                .find(member)
                .map(|(at, _)| large.remove_at(at))
                .is_ok(),
        }
    }

    /// Removes the members at `ranks`, which must lie within `0..len()`.
    pub fn remove_range(&mut self, ranks: Range<usize>) {
        let len = self.len();
        match &mut self.0 {
            Form::Small(small) => small.remove_range(ranks),
            Form::Large(large) if ranks.len() < len => large.remove_range(ranks),
            Form::Large(_) => *self = Self::default(),
        }
    }
}

/// Members of a [`SortedSet`] with their scores, in order, from either end.
#[derive(Clone)]
pub struct Ranked<'a>(Walk<'a>);

#[derive(Clone)]
enum Walk<'a> {
    Small(small::Pairs<'a>),
    Large(large::Walk<'a>),
}

impl<'a> Iterator for Ranked<'a> {
    type Item = Scored<'a>;

    #[inline]
    fn next(&mut self) -> Option<Scored<'a>> {
        match &mut self.0 {
            Walk::Small(pairs) => pairs.next(),
            Walk::Large(walk) => walk.next(),
        }
    }
}

impl<'a> DoubleEndedIterator for Ranked<'a> {
    #[inline]
    fn next_back(&mut self) -> Option<Scored<'a>> {
        match &mut self.0 {
            Walk::Small(pairs) => pairs.next_back(),
            Walk::Large(walk) => walk.next_back(),
        }
    }
}

/// Members of a [`SortedSet`] with their scores, as they lie in memory.
#[derive(Clone)]
pub struct Unordered<'a>(Stored<'a>);

#[derive(Clone)]
enum Stored<'a> {
    Small(small::Pairs<'a>),
    Large(super::records::Iter<'a>),
}

impl<'a> Iterator for Unordered<'a> {
    type Item = Scored<'a>;

    #[inline]
    fn next(&mut self) -> Option<Scored<'a>> {
        self.nth(0)
    }

    #[inline]
    fn nth(&mut self, skipped: usize) -> Option<Scored<'a>> {
        match &mut self.0 {
            Stored::Small(pairs) => pairs.nth(skipped),
            Stored::Large(members) => members
                .nth(skipped)
                .map(|record| (record.key.into(), large::score_of(record))),
        }
    }
}
