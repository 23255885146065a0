//! A sorted set in one buffer: each member followed by its score, in order.

use std::ops::Range;

use super::Scored;
use crate::value::element::{Element, Encoded};
use crate::value::packed::{self, Packed};

/// Whole scores below this are stored as themselves, and so take few bytes.
const WHOLE_LIMIT: u64 = 1 << 50;
/// Any other is stored as the distance of its bits from this NaN, which is never that short.
const NAN_BITS: i64 = 0x7ff8 << 48;

#[inline]
fn encode(score: f64) -> Encoded<'static> {
    let whole = score as i64;
    let is_whole = whole as f64 == score && whole.unsigned_abs() < WHOLE_LIMIT;
    Encoded::integer(if is_whole {
        whole
    } else {
        (score.to_bits() as i64).wrapping_sub(NAN_BITS)
    })
}

#[inline]
fn decode(stored: i64) -> f64 {
    if stored.unsigned_abs() < WHOLE_LIMIT {
        stored as f64
    } else {
        f64::from_bits(stored.wrapping_add(NAN_BITS) as u64)
    }
}

#[derive(Clone, Default)]
pub(super) struct Small(Packed);

impl Small {
    /// A set of distinct `members`, which come in order.
    pub fn of(members: &[Scored]) -> Self {
        let elements = members
            .iter()
            .flat_map(|(member, score)| [Encoded::text(member), encode(*score)]);
        let mut packed = Packed::default();
        packed.extend(&elements.collect::<Vec<_>>());
        Self(packed)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.0.len() / 2
    }

    pub fn heap_bytes(&self) -> usize {
        self.0.heap_bytes()
    }

    /// A member's rank and score.
    #[inline]
    pub fn find(&self, member: &[u8]) -> Option<(usize, f64)> {
        let (index, mut rest) = self.0.find(&Encoded::text(member), 2)?;
        Some((index / 2, decode(rest.next_integer()?)))
    }

    /// The scores in order, with no member decoded.
    #[inline]
    pub fn scores(&self) -> impl Iterator<Item = f64> {
        let mut elements = self.0.iter();
        std::iter::from_fn(move || {
            elements.pass(1);
            elements.next_integer().map(decode)
        })
    }

    /// The members in order, with no score decoded.
    #[inline]
    pub fn members(&self) -> impl Iterator<Item = Element<'_>> {
        self.0.iter().step_by(2)
    }

    /// The ranks that follow the leading `keys` that are below a range, up to the first above it.
    #[inline]
    pub fn ranks_between<'a, K>(
        &'a self,
        keys: impl Iterator<Item = K>,
        key_of: impl Fn(Scored<'a>) -> K,
        is_below: impl Fn(&K) -> bool,
        is_above: impl Fn(&K) -> bool,
    ) -> Range<usize> {
        // Many ranges are open at the top, and then the walk can end where they start.
        if Pairs(self.0.iter())
            .next_back()
            .is_none_or(|last| !is_above(&key_of(last)))
        {
            return keys.take_while(is_below).count()..self.len();
        }
        let mut ranks = 0..0;
        for key in keys.take_while(|key| !is_above(key)) {
            ranks.start += usize::from(ranks.is_empty() && is_below(&key));
            ranks.end += 1;
        }
        ranks
    }

    #[inline]
    pub fn range(&self, ranks: Range<usize>) -> Pairs<'_> {
        Pairs(self.0.range(2 * ranks.start..2 * ranks.end))
    }

    /// Adds a member that is not there.
    pub fn insert(&mut self, member: &[u8], score: f64) {
        // From the end, since scores tend to grow. Members are decoded only to break ties.
        let mut lower = self.0.iter();
        let mut index = lower.len();
        while let Some(other) = lower.next_integer_back().map(decode) {
            if other < score
                || (other == score
                    && lower
                        .clone()
                        .next_back()
                        .is_some_and(|other| *other < *member))
            {
                break;
            }
            lower.pass_back(1);
            index = lower.len();
        }
        self.0
            .replace(index, 0, &[Encoded::text(member), encode(score)]);
    }

    /// Gives the member at `rank` another score.
    pub fn rescore(&mut self, rank: usize, member: &[u8], score: f64) {
        let mut around = self.range(rank.saturating_sub(1)..self.len().min(rank + 2));
        if (rank == 0 || around.next().is_some_and(|(_, lower)| lower < score))
            && around.nth(1).is_none_or(|(_, higher)| score < higher)
        {
            self.0.replace(2 * rank + 1, 1, &[encode(score)]);
        } else {
            self.remove_range(rank..rank + 1);
            self.insert(member, score);
        }
    }

    pub fn remove_range(&mut self, ranks: Range<usize>) {
        self.0.remove(2 * ranks.start, 2 * ranks.len());
    }
}

#[derive(Clone)]
pub(super) struct Pairs<'a>(packed::Iter<'a>);

impl<'a> Iterator for Pairs<'a> {
    type Item = Scored<'a>;

    #[inline]
    fn next(&mut self) -> Option<Scored<'a>> {
        Some((self.0.next()?, decode(self.0.next_integer()?)))
    }

    #[inline]
    fn nth(&mut self, skipped: usize) -> Option<Scored<'a>> {
        self.0.pass(skipped.saturating_mul(2));
        self.next()
    }
}

impl<'a> DoubleEndedIterator for Pairs<'a> {
    #[inline]
    fn next_back(&mut self) -> Option<Scored<'a>> {
        let score = decode(self.0.next_integer_back()?);
        Some((self.0.next_back()?, score))
    }
}
