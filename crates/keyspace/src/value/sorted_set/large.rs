//! A sorted set with two indexes: a table by member, and a counted tree by score.

use std::ops::Range;

use smallvec::SmallVec;

use super::Scored;
use super::tree::{Item, Tree};
use crate::value::table::{Record, Table, Vacancy};
use crate::value::thin::ThinBytes;

#[derive(Clone)]
pub(super) struct Member {
    pub name: ThinBytes,
    pub score: f64,
}

impl Record for Member {
    #[inline]
    fn key(&self) -> &[u8] {
        &self.name
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        self.name.heap_bytes()
    }
}

#[derive(Clone, Default)]
pub(super) struct Large {
    table: Table<Member>,
    /// Refers to members by their position in the table.
    tree: Tree,
}

impl Large {
    #[inline]
    pub fn len(&self) -> usize {
        self.members().len()
    }

    pub fn heap_bytes(&self) -> usize {
        self.table.heap_bytes() + size_of::<Tree>() + self.len() * Tree::BYTES_PER_ITEM
    }

    #[inline]
    fn name(&self, item: Item) -> &[u8] {
        &self.members()[item.position as usize].name
    }

    /// A member's position and score.
    #[inline]
    pub fn find(&self, member: &[u8]) -> Result<(usize, f64), Vacancy> {
        self.table
            .find(member)
            .map(|position| (position, self.members()[position].score))
    }

    /// The rank that the member at `position` has, or will have once it is in the tree.
    pub fn rank_at(&self, position: usize) -> usize {
        let Member { name, score } = &self.members()[position];
        // Other members are read only to break ties, since each is a cache miss.
        self.tree.partition_point(|item| {
            let is_tied = item.score == *score && item.position as usize != position;
            if is_tied {
                self.name(item) < &**name
            } else {
                item.score < *score
            }
        })
    }

    #[inline]
    pub fn count_scores(&self, is_counted: impl Fn(f64) -> bool) -> usize {
        self.tree.partition_point(|item| is_counted(item.score))
    }

    pub fn count_members(&self, is_counted: impl Fn(&[u8]) -> bool) -> usize {
        self.tree
            .partition_point(|item| is_counted(self.name(item)))
    }

    pub fn range(&self, ranks: Range<usize>) -> Walk<'_> {
        Walk {
            set: self,
            ranks,
            front: &[],
            back: &[],
        }
    }

    pub fn members(&self) -> &[Member] {
        self.table.records()
    }

    pub fn scan(&self, cursor: u64, count: usize) -> (&[Member], u64) {
        let (positions, cursor) = self.table.scan(cursor, count);
        (&self.members()[positions], cursor)
    }

    /// Adds the member that `find` missed.
    pub fn insert(&mut self, vacancy: Vacancy, member: &[u8], score: f64) {
        let position = self.table.insert(
            vacancy,
            Member {
                name: ThinBytes::concat(&[member]),
                score,
            },
        );
        self.link(position, score);
    }

    pub fn rescore(&mut self, position: usize, score: f64) {
        self.unlink(position);
        self.table.update(position, |member| member.score = score);
        self.link(position, score);
    }

    pub fn remove_at(&mut self, position: usize) {
        self.unlink(position);
        self.discard(position);
    }

    pub fn remove_range(&mut self, ranks: Range<usize>) {
        let mut positions = SmallVec::<[u32; 16]>::with_capacity(ranks.len());
        self.tree
            .remove(ranks, |item| positions.push(item.position));
        // From the top down, so that the member which fills each hole is one that stays.
        positions.sort_unstable();
        positions
            .into_iter()
            .rev()
            .for_each(|position| self.discard(position as usize));
    }

    fn link(&mut self, position: usize, score: f64) {
        self.tree.insert(
            self.rank_at(position),
            Item {
                score,
                position: position as u32,
            },
        );
    }

    fn unlink(&mut self, position: usize) {
        let rank = self.rank_at(position);
        self.tree.remove(rank..rank + 1, drop);
    }

    /// Removes from the table a member that has left the tree.
    fn discard(&mut self, position: usize) {
        let last = self.len() - 1;
        if position != last {
            self.tree.relocate(self.rank_at(last), position as u32);
        }
        self.table.remove_at(position);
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
