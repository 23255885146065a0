//! A long list, as a queue of packed chunks.

use std::collections::VecDeque;

use super::{End, discard_from, remove_from};
use crate::value::element::Encoded;
use crate::value::packed::Packed;

/// With its headers, a chunk of this size takes 8 KiB. Only a single element can be larger.
pub(super) const MAX_CHUNK_BYTES: usize = 8192 - 13;
/// Chunks stay under about this many elements, which keeps walks in them short.
const FULL_CHUNK_LEN: usize = 256;

#[derive(Clone)]
struct Chunk {
    /// The index of its first element, from an origin that is the same for all chunks. A change
    /// at either end of the list therefore renumbers no other chunk.
    first: i64,
    entries: Packed,
}

/// At least one chunk. None is empty, unless it is the only one.
#[derive(Clone)]
pub(super) struct Chunks {
    queue: VecDeque<Chunk>,
    len: usize,
    owned_bytes: usize,
}

/// A chunk stops growing at 7 KiB, or a half or a quarter of that, and so on. These sizes fill the
/// allocator's 64 KiB pages, where one of 8 KiB loses an eighth to the page's header.
#[inline]
fn may_grow(entries: &Packed) -> bool {
    let bytes = entries.heap_bytes();
    !bytes.is_multiple_of(7) || (entries.len() < FULL_CHUNK_LEN / 2 && bytes < 7 << 10)
}

#[inline]
fn has_room(entries: &Packed, size: usize) -> bool {
    entries.is_empty()
        || (entries.size() + size <= MAX_CHUNK_BYTES
            && (size <= entries.spare() || may_grow(entries)))
}

impl Chunks {
    pub(super) fn new(entries: Packed) -> Self {
        Self {
            len: entries.len(),
            owned_bytes: entries.heap_bytes(),
            queue: [Chunk { first: 0, entries }].into(),
        }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.queue.capacity() * size_of::<Chunk>() + self.owned_bytes
    }

    #[inline]
    pub(super) fn get(&self, number: usize) -> &Packed {
        &self.queue[number].entries
    }

    /// The number of the chunk with this index, and the index within it.
    #[inline]
    pub(super) fn locate(&self, index: usize) -> (usize, usize) {
        let wanted = self.queue[0].first + index as i64;
        let last = self.queue.len() - 1;
        let number = if index == 0 {
            0
        } else if self.queue[last].first <= wanted {
            last
        } else {
            self.queue.partition_point(|chunk| chunk.first <= wanted) - 1
        };
        (number, (wanted - self.queue[number].first) as usize)
    }

    /// The only chunk, if it is at most half full.
    #[inline]
    pub(super) fn take_if_small(&mut self) -> Option<Packed> {
        let is_small = self.queue.len() == 1 && self.get(0).size() <= MAX_CHUNK_BYTES / 2;
        is_small.then(|| std::mem::take(&mut self.queue[0].entries))
    }

    pub(super) fn insert(&mut self, index: usize, encoded: Encoded) {
        let (mut number, mut index) = self.locate(index);
        if !has_room(self.get(number), encoded.size()) {
            (number, index) = self.make_room(number, index, encoded.size());
        }
        self.edit(number, |entries| entries.replace(index, 0, &[encoded]));
        if number < self.queue.len() / 2 {
            self.queue
                .range_mut(..=number)
                .for_each(|chunk| chunk.first -= 1);
        } else {
            self.queue
                .range_mut(number + 1..)
                .for_each(|chunk| chunk.first += 1);
        }
    }

    /// Finds or makes a chunk that can take `size` bytes at an index of a full chunk.
    fn make_room(&mut self, mut number: usize, index: usize, size: usize) -> (usize, usize) {
        if index > 0 {
            if index < self.get(number).len() {
                let tail = self.edit(number, |entries| entries.split_off(index));
                self.add_chunk(number + 1, tail);
            }
            number += 1;
        }
        // The place is now just before chunk `number`.
        if number > 0 && has_room(self.get(number - 1), size) {
            return (number - 1, self.get(number - 1).len());
        }
        if number == self.queue.len() || !has_room(self.get(number), size) {
            self.add_chunk(number, Packed::default());
        }
        (number, 0)
    }

    fn add_chunk(&mut self, number: usize, entries: Packed) {
        let first = match number.checked_sub(1) {
            Some(before) => self.queue[before].first + self.get(before).len() as i64,
            None => self.queue[0].first,
        };
        self.len += entries.len();
        self.owned_bytes += entries.heap_bytes();
        self.queue.insert(number, Chunk { first, entries });
    }

    pub(super) fn set(&mut self, index: usize, encoded: Encoded) {
        let (number, inner) = self.locate(index);
        self.edit(number, |entries| entries.replace(inner, 1, &[encoded]));
        // An element that overfills its chunk gets one of its own.
        if self.get(number).size() > MAX_CHUNK_BYTES {
            for cut in [inner + 1, inner] {
                if (1..self.get(number).len()).contains(&cut) {
                    let tail = self.edit(number, |entries| entries.split_off(cut));
                    self.add_chunk(number + 1, tail);
                }
            }
        }
    }

    pub(super) fn discard(&mut self, end: End, mut count: usize) {
        while count > 0 {
            let number = if end == End::Left {
                0
            } else {
                self.queue.len() - 1
            };
            let taken = count.min(self.get(number).len());
            count -= taken;
            if taken == self.get(number).len() && self.queue.len() > 1 {
                self.drop_chunk(number);
                continue;
            }
            self.edit(number, |entries| discard_from(entries, end, taken));
            if end == End::Left {
                self.queue[0].first += taken as i64;
            }
            break;
        }
    }

    pub(super) fn remove(&mut self, wanted: Encoded, from: End, limit: usize) -> usize {
        let count = self.queue.len();
        let nth = |step| {
            if from == End::Left {
                step
            } else {
                count - 1 - step
            }
        };
        let (mut removed, mut visited) = (0, 0);
        while removed < limit && visited < count {
            removed += self.edit(nth(visited), |entries| {
                remove_from(entries, wanted, from, limit - removed)
            });
            visited += 1;
        }
        if removed > 0 {
            self.compact(from, count.min(visited + 1));
        }
        removed
    }

    /// Joins sparse neighbours among the `count` chunks at one end, and renumbers those chunks.
    fn compact(&mut self, end: End, count: usize) {
        let start = if end == End::Left {
            0
        } else {
            self.queue.len() - count
        };
        let mut kept: Vec<Packed> = Vec::new();
        for Chunk { entries, .. } in self.queue.drain(start..start + count) {
            self.owned_bytes -= entries.heap_bytes();
            match kept.last_mut() {
                Some(last) if last.is_empty() => *last = entries,
                Some(_) if entries.is_empty() => {}
                Some(last)
                    if last.size() + entries.size() <= MAX_CHUNK_BYTES
                        && last.len() + entries.len() <= FULL_CHUNK_LEN =>
                {
                    last.append(entries.iter());
                }
                _ => kept.push(entries),
            }
        }
        kept.retain(|entries| !entries.is_empty());
        self.owned_bytes += kept.iter().map(Packed::heap_bytes).sum::<usize>();
        if end == End::Left {
            for entries in kept.into_iter().rev() {
                let first = self.queue.front().map_or(0, |next| next.first) - entries.len() as i64;
                self.queue.push_front(Chunk { first, entries });
            }
        } else {
            for entries in kept {
                let first = self
                    .queue
                    .back()
                    .map_or(0, |last| last.first + last.entries.len() as i64);
                self.queue.push_back(Chunk { first, entries });
            }
        }
        if self.queue.is_empty() {
            *self = Self::new(Packed::default());
        }
    }

    fn drop_chunk(&mut self, number: usize) {
        self.edit(number, std::mem::take);
        self.queue.remove(number);
        if self.queue.len() + 4 < self.queue.capacity() / 4 {
            self.queue.shrink_to(self.queue.len() * 2);
        }
    }

    /// Changes a chunk and keeps the totals right. Renumbering is left to the caller.
    #[inline]
    fn edit<T>(&mut self, number: usize, change: impl FnOnce(&mut Packed) -> T) -> T {
        let entries = &mut self.queue[number].entries;
        let (old_len, old_bytes) = (entries.len(), entries.heap_bytes());
        let result = change(entries);
        self.len = self.len - old_len + entries.len();
        self.owned_bytes = self.owned_bytes - old_bytes + entries.heap_bytes();
        result
    }
}
