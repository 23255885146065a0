//! A log of entries with growing IDs.

mod block;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use self::block::Block;
pub use self::block::StreamEntry;
use super::boxed::Boxed;

/// An entry's ID: a time in milliseconds, and a number within it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamId {
    /// The part before the dash.
    pub ms: u64,
    /// The part after the dash.
    pub seq: u64,
}

impl StreamId {
    /// `0-0`, which no entry has.
    pub const MIN: Self = Self { ms: 0, seq: 0 };
    /// The greatest ID.
    pub const MAX: Self = Self {
        ms: u64::MAX,
        seq: u64::MAX,
    };

    /// The next greater ID.
    pub fn next(self) -> Option<Self> {
        let (seq, carry) = self.seq.overflowing_add(1);
        Some(Self {
            ms: self.ms.checked_add(carry.into())?,
            seq,
        })
    }

    /// The next smaller ID.
    pub fn previous(self) -> Option<Self> {
        let (seq, borrow) = self.seq.overflowing_sub(1);
        Some(Self {
            ms: self.ms.checked_sub(borrow.into())?,
            seq,
        })
    }
}

/// Which entries a trim keeps.
#[derive(Clone, Copy, Debug)]
pub enum Trim {
    /// This many of the newest.
    MaxLen(usize),
    /// Those from this ID on.
    MinId(StreamId),
}

/// A stream.
#[derive(Clone, Default)]
pub struct Stream(Boxed<Log>);

#[derive(Default)]
struct Log {
    /// None is empty.
    blocks: VecDeque<Block>,
    /// What the blocks own.
    owned_bytes: usize,
    len: usize,
    last_id: StreamId,
    entries_added: u64,
    max_deleted_id: StreamId,
}

impl Clone for Log {
    fn clone(&self) -> Self {
        // The copies have no spare room, so they are counted anew.
        let blocks = self.blocks.clone();
        Self {
            owned_bytes: blocks.iter().map(Block::heap_bytes).sum(),
            blocks,
            ..*self
        }
    }
}

impl Stream {
    /// The number of entries.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.len
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Redis's name for the way that it is stored.
    pub fn encoding(&self) -> &'static str {
        "stream"
    }

    /// The memory that it owns.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        size_of::<Log>() + self.0.blocks.capacity() * size_of::<Block>() + self.0.owned_bytes
    }

    /// The ID of the oldest entry.
    pub fn first_id(&self) -> Option<StreamId> {
        self.iter().next().map(|entry| entry.id)
    }

    /// The ID that new entries must exceed, even if its entry is gone.
    #[inline]
    pub fn last_id(&self) -> StreamId {
        self.0.last_id
    }

    /// How many entries were ever added.
    pub fn entries_added(&self) -> u64 {
        self.0.entries_added
    }

    /// The greatest ID that [`remove`](Self::remove) took.
    pub fn max_deleted_id(&self) -> StreamId {
        self.0.max_deleted_id
    }

    /// Sets what the stream remembers of entries that are gone. `last_id` is raised to the newest
    /// entry's ID if it is below.
    pub fn set_history(&mut self, last_id: StreamId, entries_added: u64, max_deleted_id: StreamId) {
        let newest = self
            .iter()
            .next_back()
            .map_or(StreamId::MIN, |entry| entry.id);
        if let Some(block) = self.0.blocks.back_mut() {
            block.last_id = newest;
        }
        self.0.last_id = last_id.max(newest);
        self.0.entries_added = entries_added;
        self.0.max_deleted_id = max_deleted_id;
    }

    /// All entries, oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = StreamEntry<'_>> {
        self.range(StreamId::MIN..=StreamId::MAX)
    }

    /// The entries with these IDs, oldest first.
    #[inline]
    pub fn range(
        &self,
        ids: RangeInclusive<StreamId>,
    ) -> impl DoubleEndedIterator<Item = StreamEntry<'_>> {
        let (start, end) = ids.into_inner();
        let after_last = self.0.blocks.len().min(self.block_of(end) + 1);
        self.0
            .blocks
            .range(self.block_of(start).min(after_last)..after_last)
            .flat_map(move |block| {
                let after_last = block.partition_point(|id| id <= end);
                block.entries(block.partition_point(|id| id < start).min(after_last)..after_last)
            })
    }

    /// The block that would hold `id`, or the number of blocks if it is past them all.
    #[inline]
    fn block_of(&self, id: StreamId) -> usize {
        self.0.blocks.partition_point(|block| block.last_id < id)
    }

    /// Adds an entry, given as names and values in turn. Tells whether it could: `id` must be
    /// greater than [`last_id`](Self::last_id), and there must be one whole field or more.
    pub fn append(&mut self, id: StreamId, fields: &[&[u8]]) -> bool {
        let log = &mut *self.0;
        if id <= log.last_id || fields.is_empty() || !fields.len().is_multiple_of(2) {
            return false;
        }
        if !log
            .blocks
            .back()
            .is_some_and(|block| block.has_room_for(fields))
        {
            log.change_newest(Block::seal);
            if log.blocks.capacity() == 0 {
                log.blocks.reserve_exact(1);
            }
            let block = Block::starting_at(id, log.blocks.back());
            log.owned_bytes += block.heap_bytes();
            log.blocks.push_back(block);
        }
        log.change_newest(|block| block.append(id, fields));
        log.len += 1;
        log.last_id = id;
        log.entries_added = log.entries_added.saturating_add(1);
        true
    }

    /// Removes an entry, and tells whether it was there.
    pub fn remove(&mut self, id: StreamId) -> bool {
        let at = self.block_of(id);
        let Some(block) = self.0.blocks.get_mut(at) else {
            return false;
        };
        let found =
            block.partition_point(|other| other < id)..block.partition_point(|other| other <= id);
        if found.is_empty() {
            return false;
        }
        block.remove(found);
        if block.len() == 0 {
            self.0.remove_block(at);
        }
        self.0.len -= 1;
        self.0.max_deleted_id = self.0.max_deleted_id.max(id);
        true
    }

    /// Removes the oldest entries, and says how many.
    pub fn trim(&mut self, trim: Trim) -> usize {
        let in_whole_blocks = self.trim_whole_blocks(trim, usize::MAX);
        let log = &mut *self.0;
        let Some(oldest) = log.blocks.front_mut() else {
            return in_whole_blocks;
        };
        let count = match trim {
            Trim::MaxLen(most) => log.len.saturating_sub(most),
            Trim::MinId(least) => oldest.partition_point(|id| id < least),
        };
        oldest.remove(0..count);
        if oldest.len() == 0 {
            log.remove_block(0);
        }
        log.len -= count;
        in_whole_blocks + count
    }

    /// Trims only whole blocks, of `limit` entries in all at most, and says how many entries went.
    pub fn trim_whole_blocks(&mut self, trim: Trim, limit: usize) -> usize {
        let (log, mut removed) = (&mut *self.0, 0);
        while let Some(oldest) = log.blocks.front() {
            let is_due = match trim {
                Trim::MaxLen(most) => log.len - oldest.len() >= most,
                Trim::MinId(least) => oldest.last_id < least,
            };
            if !is_due || removed + oldest.len() > limit {
                break;
            }
            removed += oldest.len();
            log.len -= oldest.len();
            log.remove_block(0);
        }
        removed
    }
}

impl Log {
    #[inline]
    fn change_newest(&mut self, change: impl FnOnce(&mut Block)) {
        if let Some(block) = self.blocks.back_mut() {
            self.owned_bytes -= block.heap_bytes();
            change(block);
            self.owned_bytes += block.heap_bytes();
        }
    }

    fn remove_block(&mut self, at: usize) {
        self.owned_bytes -= self.blocks.remove(at).map_or(0, |block| block.heap_bytes());
        if self.blocks.len() < self.blocks.capacity() / 4 {
            self.blocks.shrink_to(2 * self.blocks.len());
        }
    }
}
