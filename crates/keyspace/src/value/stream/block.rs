//! A run of stream entries in one buffer.
//!
//! An entry is a row of elements, each a tag and its body: its milliseconds after the block's first ID, its sequence
//! number, its number of fields, then names and values in turn. An entry with the same names as the
//! block's first gives 0 fields, and only its values.

use std::ops::Range;

use super::StreamId;
use crate::value::element::{Element, Encoded, Piece};
use crate::value::thin::allocation_size;

/// Redis's limits, so that an approximate trim goes about as far.
const MAX_ENTRIES: usize = 100;
const MAX_BYTES: usize = 4096;

#[derive(Clone)]
pub(super) struct Block {
    first_ms: u64,
    /// The last ID that was appended, even if that entry was removed since.
    pub last_id: StreamId,
    appended: usize,
    bytes: Vec<u8>,
    /// Where each live entry starts. The bytes of removed ones stay until the block goes.
    starts: Vec<u16>,
}

/// One entry of a stream.
#[derive(Clone)]
pub struct StreamEntry<'a> {
    /// Its ID.
    pub id: StreamId,
    block: &'a Block,
    /// From the number of fields on.
    body: Row<'a>,
}

impl<'a> StreamEntry<'a> {
    /// Its names with their values.
    #[inline]
    pub fn fields(&self) -> impl ExactSizeIterator<Item = (Element<'a>, Element<'a>)> + use<'a> {
        let mut body = self.body.clone();
        let (count, mut shared) = match body.integer() {
            0 => self
                .block
                .names()
                .map(|(count, names)| (count, Some(names)))
                .unwrap_or_default(),
            count => (count as usize, None),
        };
        (0..count).map(move |_| {
            let name = match &mut shared {
                Some(names) => names.name(),
                None => body.next().map(Piece::element),
            };
            name.zip(body.next().map(Piece::element))
                .expect("a whole entry")
        })
    }
}

/// Elements from some point of a block on.
#[derive(Clone)]
struct Row<'a>(&'a [u8]);

impl<'a> Row<'a> {
    #[inline]
    fn next(&mut self) -> Option<Piece<'a>> {
        Some(Piece::first(*self.0.split_off_first()?, &mut self.0))
    }

    #[inline]
    fn integer(&mut self) -> u64 {
        self.next().and_then(Piece::integer).expect("a whole entry") as u64
    }

    /// Steps over a field, and gives its name.
    #[inline]
    fn name(&mut self) -> Option<Element<'a>> {
        let name = self.next()?;
        self.next();
        Some(name.element())
    }
}

impl Block {
    /// An empty block for entries from `id` on, with room for as much as `previous` took.
    pub fn starting_at(id: StreamId, previous: Option<&Self>) -> Self {
        let (bytes, entries) = previous.map_or((0, 0), |block| {
            (
                allocation_size(block.bytes.len().min(MAX_BYTES)),
                block.appended,
            )
        });
        Self {
            first_ms: id.ms,
            last_id: id,
            appended: 0,
            bytes: Vec::with_capacity(bytes),
            starts: Vec::with_capacity(entries),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.starts.len()
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        allocation_size(self.bytes.capacity()) + allocation_size(2 * self.starts.capacity())
    }

    #[inline]
    pub fn has_room_for(&self, fields: &[&[u8]]) -> bool {
        self.appended < MAX_ENTRIES
            && self.bytes.len() + fields.iter().map(|text| text.len()).sum::<usize>() < MAX_BYTES
    }

    /// The first entry's number of fields, and those fields.
    #[inline]
    fn names(&self) -> Option<(usize, Row<'_>)> {
        let mut first = Row(&self.bytes);
        first.next()?;
        first.next()?;
        Some((first.integer() as usize, first))
    }

    /// Adds an entry to a block that is new or has room for it.
    pub fn append(&mut self, id: StreamId, fields: &[&[u8]]) {
        let shares_names = self.names().is_some_and(|(count, mut names)| {
            let is_next = |name: &&[u8]| names.name().is_some_and(|first| *first == **name);
            2 * count == fields.len() && fields.iter().step_by(2).all(is_next)
        });
        let count = if shares_names {
            0
        } else {
            fields.len() as u64 / 2
        };
        let header =
            [id.ms - self.first_ms, id.seq, count].map(|number| Encoded::integer(number as i64));
        let skipped = usize::from(shares_names);
        let texts = fields
            .iter()
            .skip(skipped)
            .step_by(1 + skipped)
            .map(|text| Encoded::text(text));
        let elements = header.into_iter().chain(texts);

        let at = self.bytes.len();
        let end = at
            + elements
                .clone()
                .map(|element| element.size())
                .sum::<usize>();
        if end > self.bytes.capacity() {
            self.bytes
                .reserve_exact(allocation_size(end.max(MAX_BYTES.min(at + at / 2))) - at);
        }
        self.bytes.resize(end, 0);
        self.starts.push(at as u16);
        let mut room = &mut self.bytes[at..];
        for element in elements {
            element.write(room.split_off_first_mut().expect("room for it"), &mut room);
        }
        self.appended += 1;
        self.last_id = id;
    }

    /// Gives back the spare room of a block that takes no more entries.
    pub fn seal(&mut self) {
        // New buffers, because allocators leave a block that shrinks a little where it is.
        if allocation_size(self.bytes.len()) < self.bytes.capacity() {
            self.bytes = self.bytes.clone();
        }
        if self.starts.len() < self.starts.capacity() {
            self.starts = self.starts.clone();
        }
    }

    #[inline]
    fn entry_at(&self, start: u16) -> StreamEntry<'_> {
        let mut body = Row(&self.bytes[usize::from(start)..]);
        let id = StreamId {
            ms: self.first_ms + body.integer(),
            seq: body.integer(),
        };
        StreamEntry {
            id,
            block: self,
            body,
        }
    }

    #[inline]
    pub fn entries(
        &self,
        indexes: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = StreamEntry<'_>> {
        self.starts[indexes]
            .iter()
            .map(|start| self.entry_at(*start))
    }

    /// The number of leading entries for which `is_before` holds.
    #[inline]
    pub fn partition_point(&self, is_before: impl Fn(StreamId) -> bool) -> usize {
        if is_before(self.last_id) {
            self.len()
        } else if !is_before(StreamId {
            ms: self.first_ms,
            seq: 0,
        }) {
            0
        } else {
            self.starts
                .partition_point(|start| is_before(self.entry_at(*start).id))
        }
    }

    pub fn remove(&mut self, indexes: Range<usize>) {
        self.starts.drain(indexes);
    }
}
