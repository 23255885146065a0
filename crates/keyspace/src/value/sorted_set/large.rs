//! A sorted set with two indexes: a table by member, and a counted tree by score.

use std::ops::Range;

use smallvec::SmallVec;

use super::Scored;
use super::tree::{Item, Tree};
use crate::value::records::{self, Record};
use crate::value::table::{Table, Vacancy};

/// A member's payload is its score.
#[inline]
pub(super) fn score_of(record: Record) -> f64 {
    f64::from_le_bytes(*record.payload.first_chunk().expect("a score"))
}

#[derive(Clone)]
pub(super) struct Large {
    table: Table,
    /// Refers to members by their position in the table.
    tree: Tree,
}

impl Large {
    /// A set of about `len` distinct `members`, which come in order.
    pub fn of<'a>(members: impl Iterator<Item = Scored<'a>>, len: usize) -> Self {
        let (mut table, mut items) = (Table::with_capacity(len), Vec::with_capacity(len));
        for (member, score) in members {
            let position = table.push(&member, [&score.to_le_bytes(), &[]]) as u32;
            items.push(Item { score, position });
        }
        Self {
            table,
            tree: Tree::of(&items),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn heap_bytes(&self) -> usize {
        self.table.heap_bytes() + size_of::<Tree>() + self.len() * Tree::BYTES_PER_ITEM
    }

    #[inline]
    fn name(&self, item: Item) -> &[u8] {
        self.table.get(item.position as usize).key
    }

    /// A member's position and score.
    #[inline]
    pub fn find(&self, member: &[u8]) -> Result<(usize, f64), Vacancy> {
        self.table
            .find(member)
            .map(|position| (position, score_of(self.table.get(position))))
    }

    /// The rank of the member at `position`.
    pub fn rank_at(&self, position: usize) -> usize {
        self.tree.rank_of(position)
    }

    #[inline]
    pub fn ranks_by_score(
        &self,
        is_below: impl Fn(f64) -> bool,
        is_above: impl Fn(f64) -> bool,
    ) -> Range<usize> {
        self.tree
            .ranks_between(|item| is_below(item.score), |item| is_above(item.score))
    }

    pub fn ranks_by_member(
        &self,
        is_below: impl Fn(&[u8]) -> bool,
        is_above: impl Fn(&[u8]) -> bool,
    ) -> Range<usize> {
        self.tree.ranks_between(
            |item| is_below(self.name(item)),
            |item| is_above(self.name(item)),
        )
    }

    pub fn range(&self, ranks: Range<usize>) -> Walk<'_> {
        Walk {
            set: self,
            ranks,
            front: &[],
            back: &[],
        }
    }

    pub fn members(&self) -> records::Iter<'_> {
        self.table.iter()
    }

    pub fn scan(&self, cursor: u64, count: usize) -> (records::Iter<'_>, u64) {
        self.table.scan(cursor, count)
    }

    /// Adds the member that `find` missed.
    pub fn insert(&mut self, vacancy: Vacancy, member: &[u8], score: f64) {
        let position = self
            .table
            .insert(vacancy, member, [&score.to_le_bytes(), &[]]);
        self.link(position, score);
    }

    pub fn rescore(&mut self, position: usize, score: f64) {
        self.tree.remove(position);
        self.table
            .splice_payload(position, 0..size_of::<f64>(), &score.to_le_bytes());
        self.link(position, score);
    }

    pub fn remove_at(&mut self, position: usize) {
        self.tree.remove(position);
        self.discard(&[position as u32]);
    }

    pub fn remove_range(&mut self, ranks: Range<usize>) {
        if ranks.len() > self.len() / 3 {
            return self.rebuild_without(ranks);
        }
        let mut positions = SmallVec::<[u32; 16]>::with_capacity(ranks.len());
        self.tree
            .remove_range(ranks, |item| positions.push(item.position));
        positions.sort_unstable();
        self.discard(&positions);
    }

    /// Copying the members that stay is less work than removing many. They keep their order in the
    /// table, so none moves up past a scan.
    fn rebuild_without(&mut self, ranks: Range<usize>) {
        let mut items = self.tree.items();
        items.drain(ranks);
        let mut by_position: Vec<&mut Item> = items.iter_mut().collect();
        by_position.sort_unstable_by_key(|item| item.position);
        let mut table = Table::with_capacity(by_position.len());
        for item in by_position {
            let record = self.table.get(item.position as usize);
            item.position = table.push(record.key, [record.payload, &[]]) as u32;
        }
        *self = Self {
            table,
            tree: Tree::of(&items),
        };
    }

    fn link(&mut self, position: usize, score: f64) {
        let name = |position| self.table.get(position).key;
        let member = name(position);
        // Other members are read only to break ties, since each is a cache miss.
        let is_before = |item: Item| {
            if item.score == score {
                name(item.position as usize) < member
            } else {
                item.score < score
            }
        };
        let position = position as u32;
        self.tree.insert(Item { score, position }, is_before);
    }

    /// Removes from the table the members at these rising positions, which have left the tree.
    fn discard(&mut self, positions: &[u32]) {
        // From the top down, so that the member which fills each hole is one that stays.
        for &position in positions.iter().rev() {
            self.tree.close_hole(position as usize);
        }
        self.table.remove_each(positions);
        self.tree.shrink();
    }
}

/// Members by rank. It goes down from the root once for each leaf.
#[derive(Clone)]
pub(super) struct Walk<'a> {
    set: &'a Large,
    ranks: Range<usize>,
    /// What is left of the leaves at either end.
    front: &'a [Item],
    back: &'a [Item],
}

impl<'a> Iterator for Walk<'a> {
    type Item = Scored<'a>;

    #[inline]
    fn next(&mut self) -> Option<Scored<'a>> {
        let rank = self.ranks.next()?;
        if self.front.is_empty() {
            let (leaf, at) = self.set.tree.leaf_at(rank);
            self.front = &leaf[at..];
        }
        self.front
            .split_off_first()
            .map(|item| (self.set.name(*item).into(), item.score))
    }
}

impl<'a> DoubleEndedIterator for Walk<'a> {
    #[inline]
    fn next_back(&mut self) -> Option<Scored<'a>> {
        let rank = self.ranks.next_back()?;
        if self.back.is_empty() {
            let (leaf, at) = self.set.tree.leaf_at(rank);
            self.back = &leaf[..=at];
        }
        self.back
            .split_off_last()
            .map(|item| (self.set.name(*item).into(), item.score))
    }
}
