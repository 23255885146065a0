//! A counted B-tree: a sequence with insertion, removal and search by rank in O(log n).
//!
//! The tree knows no order of its own. Its owner keeps it sorted, and searches it with a predicate.

use std::ops::Range;

/// The most items in a leaf, and the most children of a branch.
const WIDTH: usize = 64;
/// Leaves grow by this many items, so that a half-full leaf costs half the memory.
const LEAF_STEP: usize = 8;

/// A member's score, and where the member is kept.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub(super) struct Item {
    pub score: f64,
    pub position: u32,
}

/// What a branch knows of one child without visiting it.
#[derive(Clone, Copy)]
struct Summary {
    first: Item,
    count: u32,
}

#[derive(Clone)]
enum Node {
    Leaf(Vec<Item>),
    Branch(Vec<Summary>, Vec<Node>),
}

#[derive(Clone)]
pub(super) struct Tree {
    root: Node,
}

impl Default for Tree {
    fn default() -> Self {
        Self {
            root: Node::Leaf(Vec::new()),
        }
    }
}

impl Tree {
    /// Memory for one item, with its share of spare room and of the branches.
    pub const BYTES_PER_ITEM: usize = size_of::<Item>() + 4;

    /// A tree of `items`, in their order.
    pub fn of(items: &[Item]) -> Self {
        const FILL: usize = WIDTH * 7 / 8;
        let mut level: Vec<Node> = items
            .chunks(FILL)
            .map(|leaf| Node::Leaf(leaf.to_vec()))
            .collect();
        while level.len() > 1 {
            let mut nodes = level.into_iter();
            level = Vec::new();
            while nodes.len() > 0 {
                let children: Vec<Node> = nodes.by_ref().take(FILL).collect();
                level.push(Node::Branch(
                    children.iter().map(Node::summary).collect(),
                    children,
                ));
            }
        }
        level.pop().map_or_else(Self::default, |root| Self { root })
    }

    /// Appends all items to `out`, in order.
    pub fn copy_to(&self, out: &mut Vec<Item>) {
        self.root.copy_to(out);
    }

    /// The number of leading items for which `is_before` holds.
    #[inline]
    pub fn partition_point(&self, is_before: impl Fn(Item) -> bool) -> usize {
        let (mut node, mut rank) = (&self.root, 0);
        loop {
            match node {
                Node::Leaf(items) => return rank + items.partition_point(|item| is_before(*item)),
                Node::Branch(summaries, children) => {
                    let child = summaries[1..].partition_point(|summary| is_before(summary.first));
                    rank += total(&summaries[..child]) as usize;
                    node = &children[child];
                }
            }
        }
    }

    /// The leaf that holds `rank`, and the position in it.
    pub fn leaf_at(&self, mut rank: usize) -> (&[Item], usize) {
        let mut node = &self.root;
        loop {
            match node {
                Node::Leaf(items) => return (items, rank),
                Node::Branch(summaries, children) => node = &children[locate(summaries, &mut rank)],
            }
        }
    }

    pub fn insert(&mut self, rank: usize, item: Item) {
        if let Some(right) = self.root.insert(rank, item) {
            let left = std::mem::replace(&mut self.root, Node::Leaf(Vec::new()));
            self.root = Node::Branch(vec![left.summary(), right.summary()], vec![left, right]);
        }
    }

    /// Removes the items at `ranks`, handing each to `removed`.
    pub fn remove(&mut self, ranks: Range<usize>, mut removed: impl FnMut(Item)) {
        let mut left = ranks.len();
        while left > 0 {
            left -= self
                .root
                .remove_from_one_leaf(ranks.start, left, &mut removed);
            while let Node::Branch(_, children) = &mut self.root
                && children.len() <= 1
            {
                self.root = children.pop().unwrap_or(Node::Leaf(Vec::new()));
            }
        }
    }

    /// Lets `change` say anew where each member is kept.
    pub fn relocate_all(&mut self, change: &impl Fn(u32) -> u32) {
        self.root.relocate_all(change);
    }

    /// Notes that the member at `rank` is now kept at `position`.
    pub fn relocate(&mut self, mut rank: usize, position: u32) {
        let mut node = &mut self.root;
        loop {
            match node {
                Node::Leaf(items) => return items[rank].position = position,
                Node::Branch(summaries, children) => {
                    let child = locate(summaries, &mut rank);
                    if rank == 0 {
                        summaries[child].first.position = position;
                    }
                    node = &mut children[child];
                }
            }
        }
    }
}

fn total(summaries: &[Summary]) -> u32 {
    summaries.iter().map(|summary| summary.count).sum()
}

/// The child that holds `rank`, which becomes relative to it. The end belongs to the last child.
#[inline]
fn locate(summaries: &[Summary], rank: &mut usize) -> usize {
    let mut child = 0;
    while child + 1 < summaries.len() && *rank >= summaries[child].count as usize {
        *rank -= summaries[child].count as usize;
        child += 1;
    }
    child
}

impl Node {
    fn copy_to(&self, out: &mut Vec<Item>) {
        match self {
            Self::Leaf(items) => out.extend_from_slice(items),
            Self::Branch(_, children) => children.iter().for_each(|child| child.copy_to(out)),
        }
    }

    fn relocate_all(&mut self, change: &impl Fn(u32) -> u32) {
        match self {
            Self::Leaf(items) => items
                .iter_mut()
                .for_each(|item| item.position = change(item.position)),
            Self::Branch(summaries, children) => {
                for (summary, child) in summaries.iter_mut().zip(children) {
                    child.relocate_all(change);
                    summary.first = child.first();
                }
            }
        }
    }

    fn width(&self) -> usize {
        match self {
            Self::Leaf(items) => items.len(),
            Self::Branch(_, children) => children.len(),
        }
    }

    fn first(&self) -> Item {
        match self {
            Self::Leaf(items) => items[0],
            Self::Branch(summaries, _) => summaries[0].first,
        }
    }

    fn summary(&self) -> Summary {
        let count = match self {
            Self::Leaf(items) => items.len() as u32,
            Self::Branch(summaries, _) => total(summaries),
        };
        Summary {
            first: self.first(),
            count,
        }
    }

    /// Returns the node's upper half if it had to split.
    fn insert(&mut self, mut rank: usize, item: Item) -> Option<Node> {
        match self {
            Self::Leaf(items) => {
                if items.len() == items.capacity() {
                    items.reserve_exact(LEAF_STEP);
                }
                items.insert(rank, item);
            }
            Self::Branch(summaries, children) => {
                let child = locate(summaries, &mut rank);
                summaries[child].count += 1;
                if rank == 0 {
                    summaries[child].first = item;
                }
                let right = children[child].insert(rank, item)?;
                let summary = right.summary();
                summaries[child].count -= summary.count;
                summaries.insert(child + 1, summary);
                children.insert(child + 1, right);
            }
        }
        (self.width() >= WIDTH).then(|| self.split())
    }

    fn split(&mut self) -> Node {
        fn upper_half<T>(all: &mut Vec<T>) -> Vec<T> {
            let upper = all.split_off(all.len() / 2);
            // A new buffer, because allocators leave a block that shrinks by half where it is.
            let mut lower = Vec::with_capacity(all.len());
            lower.append(all);
            *all = lower;
            upper
        }
        match self {
            Self::Leaf(items) => Self::Leaf(upper_half(items)),
            Self::Branch(summaries, children) => {
                Self::Branch(upper_half(summaries), upper_half(children))
            }
        }
    }

    /// Removes up to `most` items from `rank` to the end of its leaf, and says how many.
    fn remove_from_one_leaf(
        &mut self,
        mut rank: usize,
        most: usize,
        removed: &mut impl FnMut(Item),
    ) -> usize {
        match self {
            Self::Leaf(items) => {
                let count = most.min(items.len() - rank);
                items.drain(rank..rank + count).for_each(removed);
                if items.capacity() > 2 * items.len() + LEAF_STEP {
                    items.shrink_to_fit();
                }
                count
            }
            Self::Branch(summaries, children) => {
                let child = locate(summaries, &mut rank);
                let count = children[child].remove_from_one_leaf(rank, most, removed);
                summaries[child].count -= count as u32;
                if summaries[child].count == 0 {
                    summaries.remove(child);
                    children.remove(child);
                    return count;
                }
                summaries[child].first = children[child].first();
                if children[child].width() < WIDTH / 4 && children.len() > 1 {
                    merge_if_room(summaries, children, child.max(1));
                }
                count
            }
        }
    }
}

/// Joins the child at `right` to the one before it, unless the result would soon split again.
fn merge_if_room(summaries: &mut Vec<Summary>, children: &mut Vec<Node>, right: usize) {
    if children[right - 1].width() + children[right].width() > WIDTH * 3 / 4 {
        return;
    }
    summaries[right - 1].count += summaries.remove(right).count;
    match (children.remove(right), &mut children[right - 1]) {
        (Node::Leaf(more), Node::Leaf(items)) => {
            items.reserve_exact(more.len());
            items.extend(more);
        }
        (Node::Branch(more_summaries, more_children), Node::Branch(summaries, children)) => {
            summaries.extend(more_summaries);
            children.extend(more_children);
        }
        _ => unreachable!("all leaves are at one depth"),
    }
}
