//! A counted B-tree: a sequence with insertion, removal and search by rank in O(log n).
//!
//! The tree knows no order of its own. Its owner keeps it sorted, and searches it with a predicate.
//! It also knows the leaf of each item and the parent of each node, so an item that is there is ranked
//! or removed with no search. Among equal scores, each step of a search is a few cache misses.

use std::hint::black_box;
use std::mem;
use std::ops::Range;

use crate::prefetch::prefetch;

/// The most items in a leaf, and the most children of a branch.
const WIDTH: usize = 64;
/// Nodes grow by this many items, so that a half-full one costs half the memory.
const STEP: usize = 8;

/// A member's score, and where the member is kept.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub(super) struct Item {
    pub score: f64,
    pub position: u32,
}

/// A child of a branch, and how many items are under it.
#[derive(Clone, Copy)]
struct Link {
    node: u32,
    count: u32,
}

#[derive(Clone, Default)]
struct Node {
    /// A leaf's items, or the first one under each child of a branch.
    items: Vec<Item>,
    /// Empty in a leaf.
    links: Vec<Link>,
    parent: Option<u32>,
}

/// A node, and an index in it.
type Place = (usize, usize);

#[derive(Clone)]
pub(super) struct Tree {
    nodes: Vec<Node>,
    root: usize,
    /// Nodes that are not in use.
    free: Vec<u32>,
    /// The leaf that has the item of each position.
    leaves: Vec<u32>,
}

impl Tree {
    /// Memory for one item, with its leaf's number and its share of spare room and of the branches.
    pub const BYTES_PER_ITEM: usize = size_of::<Item>() + 9;

    /// A tree of `items`, in their order. Their positions are `0..items.len()`.
    pub fn of(items: &[Item]) -> Self {
        const FILL: usize = WIDTH * 7 / 8;
        let mut tree = Self {
            nodes: Vec::new(),
            root: 0,
            free: Vec::new(),
            leaves: vec![0; items.len()],
        };
        let mut level: Vec<usize> = items
            .chunks(FILL)
            .map(|leaf| tree.add(leaf.to_vec(), Vec::new()))
            .collect();
        while level.len() > 1 {
            let groups = level.chunks(FILL);
            level = groups.map(|children| tree.add_over(children)).collect();
        }
        tree.root = level
            .pop()
            .unwrap_or_else(|| tree.add(Vec::new(), Vec::new()));
        tree
    }

    /// All items, in order.
    pub fn items(&self) -> Vec<Item> {
        let mut items = Vec::with_capacity(self.leaves.len());
        while items.len() < self.leaves.len() {
            items.extend_from_slice(self.leaf_at(items.len()).0);
        }
        items
    }

    /// The ranks that follow the leading items that are below a range, up to the first above it.
    #[inline]
    pub fn ranks_between(
        &self,
        is_below: impl Fn(Item) -> bool,
        is_above: impl Fn(Item) -> bool,
    ) -> Range<usize> {
        let (mut start, mut end) = (0, 0);
        let (leaf, index) = self.search(is_below, |passed| start += total(passed));
        start += index;
        // A short range needs no second search.
        let mut next = self.nodes[leaf].items[index..].iter().take(3);
        if let Some(len) = next.position(|item| is_above(*item)) {
            return start..start + len;
        }
        let (_, index) = self.search(|item| !is_above(item), |passed| end += total(passed));
        start..start.max(end + index)
    }

    /// The rank of the item with this position.
    pub fn rank_of(&self, position: usize) -> usize {
        let (mut node, mut rank) = self.place_of(position);
        while let Some((parent, index)) = self.place_in_parent(node) {
            rank += total(&self.nodes[parent].links[..index]);
            node = parent;
        }
        rank
    }

    /// The leaf that holds `rank`, and the index in it.
    pub fn leaf_at(&self, rank: usize) -> (&[Item], usize) {
        let (leaf, index) = self.place_at(rank);
        (&self.nodes[leaf].items, index)
    }

    /// Adds an item after those for which `is_before` holds. Its position is the next unused one, or
    /// one whose item was just removed.
    #[inline]
    pub fn insert(&mut self, item: Item, is_before: impl Fn(Item) -> bool) {
        let (leaf, index) = self.search(is_before, |_| {});
        insert_thriftily(&mut self.nodes[leaf].items, index, item);
        match self.leaves.get_mut(item.position as usize) {
            Some(known) => *known = leaf as u32,
            None => push_thriftily(&mut self.leaves, leaf as u32),
        }
        self.tell_ancestors(leaf, 1);
        self.split_if_full(leaf);
    }

    /// Removes the item with this position.
    pub fn remove(&mut self, position: usize) {
        self.remove_from(self.place_of(position), 1, drop);
    }

    /// Removes the items at `ranks`, handing each to `removed`.
    pub fn remove_range(&mut self, ranks: Range<usize>, mut removed: impl FnMut(Item)) {
        let mut left = ranks.len();
        while left > 0 {
            left -= self.remove_from(self.place_at(ranks.start), left, &mut removed);
        }
    }

    /// Gives the position of an item that was removed to the item with the last position.
    pub fn close_hole(&mut self, position: usize) {
        let last = self.leaves.len() - 1;
        if position != last {
            let (leaf, index) = self.place_of(last);
            self.nodes[leaf].items[index].position = position as u32;
            if index == 0 {
                self.tell_ancestors(leaf, 0);
            }
        }
        self.leaves.swap_remove(position);
        // Removals tend to come in runs, and these are the leaves of those that fill the next holes.
        if let Some(&[later, _, soon, _]) = self.leaves.last_chunk() {
            prefetch(&self.nodes[later as usize]);
            prefetch_all(&self.nodes[soon as usize].items);
        }
    }

    /// Gives back the memory of a tree that was once much larger. No position may be a hole.
    #[inline]
    pub fn shrink(&mut self) {
        if self.leaves.len() + WIDTH < self.leaves.capacity() / 4 {
            *self = Self::of(&self.items());
        }
    }

    /// The place after the items for which `is_before` holds. `pass` is shown the children left behind.
    #[inline]
    fn search(&self, is_before: impl Fn(Item) -> bool, mut pass: impl FnMut(&[Link])) -> Place {
        let mut node = self.root;
        loop {
            let Node { items, links, .. } = &self.nodes[node];
            if links.is_empty() {
                return (node, count_before(items, &is_before));
            }
            let child = count_before(&items[1..], &is_before);
            pass(&links[..child]);
            node = links[child].node as usize;
        }
    }

    fn place_at(&self, mut rank: usize) -> Place {
        let mut node = self.root;
        while let [others @ .., last] = &self.nodes[node].links[..] {
            let holder = others.iter().find(|link| {
                let beyond = rank.checked_sub(link.count as usize);
                rank = beyond.unwrap_or(rank);
                beyond.is_none()
            });
            node = holder.unwrap_or(last).node as usize;
        }
        (node, rank)
    }

    #[inline]
    fn place_of(&self, position: usize) -> Place {
        let leaf = self.leaves[position] as usize;
        let mut items = self.nodes[leaf].items.iter();
        let index = items.position(|item| item.position as usize == position);
        (leaf, index.expect("an item is in its leaf"))
    }

    #[inline]
    fn place_in_parent(&self, node: usize) -> Option<Place> {
        let parent = self.nodes[node].parent? as usize;
        let mut links = self.nodes[parent].links.iter();
        let index = links.position(|link| link.node as usize == node);
        Some((parent, index.expect("a node is in its parent")))
    }

    /// Tells the branches above a node how many items it has gained, and which is now its first.
    fn tell_ancestors(&mut self, mut node: usize, gain: i32) {
        while let Some((parent, index)) = self.place_in_parent(node) {
            let first = self.nodes[node].items[0];
            let Node { items, links, .. } = &mut self.nodes[parent];
            items[index] = first;
            links[index].count = links[index].count.wrapping_add_signed(gain);
            node = parent;
        }
    }

    /// A new node, with no parent yet.
    fn add(&mut self, items: Vec<Item>, links: Vec<Link>) -> usize {
        let node = self
            .free
            .pop()
            .map_or(self.nodes.len(), |node| node as usize);
        if node == self.nodes.len() {
            push_thriftily(&mut self.nodes, Node::default());
        }
        self.adopt(node, &items, &links);
        self.nodes[node] = Node {
            items,
            links,
            parent: None,
        };
        node
    }

    /// A new branch with these children.
    fn add_over(&mut self, children: &[usize]) -> usize {
        let (items, links) = children.iter().map(|&child| self.summary(child)).unzip();
        self.add(items, links)
    }

    /// What a parent knows of this node.
    fn summary(&self, node: usize) -> (Item, Link) {
        let Node { items, links, .. } = &self.nodes[node];
        let (node, count) = (node as u32, total(links).max(items.len()) as u32);
        (items[0], Link { node, count })
    }

    /// Notes that a leaf's items, or a branch's children, are now in `node`.
    fn adopt(&mut self, node: usize, items: &[Item], links: &[Link]) {
        for link in links {
            self.nodes[link.node as usize].parent = Some(node as u32);
        }
        for item in items.iter().filter(|_| links.is_empty()) {
            self.leaves[item.position as usize] = node as u32;
        }
    }

    /// Takes a child out of its parent.
    fn release(&mut self, (parent, index): Place) -> Node {
        self.nodes[parent].items.remove(index);
        let node = self.nodes[parent].links.remove(index).node;
        self.free.push(node);
        mem::take(&mut self.nodes[node as usize])
    }

    fn split_if_full(&mut self, mut node: usize) {
        while self.nodes[node].items.len() >= WIDTH {
            let Node { items, links, .. } = &mut self.nodes[node];
            let (items, links) = (upper_half(items), upper_half(links));
            let right = self.add(items, links);
            let Some((parent, index)) = self.place_in_parent(node) else {
                self.root = self.add_over(&[node, right]);
                return;
            };
            let (first, link) = self.summary(right);
            self.nodes[right].parent = Some(parent as u32);
            let Node { items, links, .. } = &mut self.nodes[parent];
            links[index].count -= link.count;
            insert_thriftily(items, index + 1, first);
            insert_thriftily(links, index + 1, link);
            node = parent;
        }
    }

    /// Removes up to `most` items from a place to the end of its leaf, and says how many.
    fn remove_from(
        &mut self,
        (leaf, index): Place,
        most: usize,
        removed: impl FnMut(Item),
    ) -> usize {
        let items = &mut self.nodes[leaf].items;
        let count = most.min(items.len() - index);
        items.drain(index..index + count).for_each(removed);
        if items.capacity() > 2 * items.len() + STEP {
            items.shrink_to_fit();
        }
        let mut node = leaf;
        while self.nodes[node].items.is_empty()
            && let Some(place) = self.place_in_parent(node)
        {
            self.release(place);
            node = place.0;
        }
        self.tell_ancestors(node, -(count as i32));
        self.merge_if_thin(node);
        count
    }

    /// Joins a node to a neighbour, unless the result would soon split again, and so on upward.
    fn merge_if_thin(&mut self, mut node: usize) {
        while self.nodes[node].items.len() < WIDTH / 4
            && let Some((parent, index)) = self.place_in_parent(node)
        {
            let right = index.max(1);
            let width = |link: Link| self.nodes[link.node as usize].items.len();
            if let Some(&[into, from]) = self.nodes[parent].links.get(right - 1..=right)
                && width(into) + width(from) <= WIDTH * 3 / 4
            {
                let (gone, into) = (self.release((parent, right)), into.node as usize);
                self.nodes[parent].links[right - 1].count += from.count;
                self.adopt(into, &gone.items, &gone.links);
                self.nodes[into].items.reserve_exact(gone.items.len());
                self.nodes[into].items.extend(gone.items);
                self.nodes[into].links.extend(gone.links);
            }
            node = parent;
        }
        while let [only] = self.nodes[self.root].links[..] {
            self.nodes[self.root] = Node::default();
            self.free.push(self.root as u32);
            self.root = only.node as usize;
            self.nodes[self.root].parent = None;
        }
    }
}

/// As `partition_point`, but with a branch at each step. The processor then guesses the next step, and
/// half of the time its cache misses are already under way.
#[inline]
fn count_before(items: &[Item], is_before: impl Fn(Item) -> bool) -> usize {
    prefetch_all(items);
    let (mut start, mut end) = (0, items.len());
    while start < end {
        let middle = (start + end) / 2;
        if is_before(items[middle]) {
            // Or the compiler would do without the branch.
            black_box(());
            start = middle + 1;
        } else {
            end = middle;
        }
    }
    start
}

#[inline]
fn prefetch_all(items: &[Item]) {
    let one_a_line = items.iter().step_by(64 / size_of::<Item>());
    one_a_line.for_each(|item| prefetch(item));
}

#[inline]
fn total(links: &[Link]) -> usize {
    links.iter().map(|link| link.count).sum::<u32>() as usize
}

#[inline]
fn insert_thriftily<T>(all: &mut Vec<T>, index: usize, new: T) {
    if all.len() == all.capacity() {
        all.reserve_exact(STEP.max(all.len() / 8));
    }
    all.insert(index, new);
}

#[inline]
fn push_thriftily<T>(all: &mut Vec<T>, new: T) {
    insert_thriftily(all, all.len(), new);
}

fn upper_half<T>(all: &mut Vec<T>) -> Vec<T> {
    let upper = all.split_off(all.len() / 2);
    // A new buffer, because allocators leave a block that shrinks by half where it is.
    let mut lower = Vec::with_capacity(all.len());
    lower.append(all);
    *all = lower;
    upper
}
