//! A short sequence of elements in one allocation.

use std::ops::Range;

use super::element::{self, Element, Encoded};
use super::thin::ThinBytes;

/// The count as a `u16`, the free bytes before the first entry as a `u16`, and the size of the
/// entries as a `u32`.
const HEADER: usize = 8;

/// Up to 65,535 elements in one buffer. Changes at either end move nothing, as a rule.
///
/// Elements are addressed by byte offset: 0 is the first, and [`size`](Self::size) is the end.
#[derive(Clone, Default)]
pub struct Packed(Option<ThinBytes>);

#[derive(Clone, Copy, Default)]
struct Header {
    len: usize,
    gap: usize,
    size: usize,
}

impl Header {
    #[inline]
    fn read(buffer: &[u8]) -> Self {
        let word = u64::from_le_bytes(*buffer.first_chunk().expect("a header"));
        Self {
            len: usize::from(word as u16),
            gap: usize::from((word >> 16) as u16),
            size: (word >> 32) as usize,
        }
    }

    #[inline]
    fn to_bytes(self) -> [u8; HEADER] {
        let len = u16::try_from(self.len).expect("at most 65,535 packed elements");
        (u64::from(len) | (self.gap as u64) << 16 | (self.size as u64) << 32).to_le_bytes()
    }
}

impl Packed {
    #[inline]
    fn header(&self) -> Header {
        self.0.as_deref().map(Header::read).unwrap_or_default()
    }

    #[inline]
    fn entries(&self) -> &[u8] {
        self.0.as_deref().map_or(&[], |buffer| {
            let header = Header::read(buffer);
            &buffer[HEADER + header.gap..][..header.size]
        })
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.header().len
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes that the elements take, which is the offset after the last one.
    #[inline]
    pub fn size(&self) -> usize {
        self.header().size
    }

    /// The bytes that can be added without a new allocation.
    #[inline]
    pub fn spare(&self) -> usize {
        self.0
            .as_ref()
            .map_or(0, |buffer| buffer.len() - HEADER - self.size())
    }

    /// The memory that it takes from the allocator.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.0.as_ref().map_or(0, ThinBytes::heap_bytes)
    }

    /// The elements, from either end.
    #[inline]
    pub fn iter(&self) -> Iter<'_> {
        Iter(self.entries())
    }

    /// The elements within a range of offsets.
    #[inline]
    pub fn between(&self, offsets: Range<usize>) -> Iter<'_> {
        Iter(&self.entries()[offsets])
    }

    #[inline]
    fn entry(&self, offset: usize) -> &[u8] {
        let rest = &self.entries()[offset..];
        &rest[..element::first_size(rest)]
    }

    /// The element at an offset.
    #[inline]
    pub fn get(&self, offset: usize) -> Element<'_> {
        element::decode(self.entry(offset))
    }

    /// The element at an offset, if it is an integer.
    #[inline]
    pub fn integer(&self, offset: usize) -> Option<i64> {
        element::decode_integer(self.entry(offset))
    }

    /// The offset `count` elements after `offset`.
    #[inline]
    pub fn after(&self, offset: usize, count: usize) -> usize {
        let entries = self.entries();
        (0..count).fold(offset, |at, _| at + element::first_size(&entries[at..]))
    }

    /// The offset `count` elements before `offset`.
    #[inline]
    pub fn before(&self, offset: usize, count: usize) -> usize {
        let entries = self.entries();
        (0..count).fold(offset, |at, _| at - element::last_size(&entries[..at]))
    }

    /// The offset of the element with this index, or the end for `len()`.
    #[inline]
    pub fn offset_of(&self, index: usize) -> usize {
        let Header { len, size, .. } = self.header();
        if index <= len / 2 {
            self.after(0, index)
        } else {
            self.before(size, len - index)
        }
    }

    /// The offset of the first match among every `stride`th element, starting with the first.
    #[inline]
    pub fn find(&self, wanted: &Encoded, stride: usize) -> Option<usize> {
        let entries = self.entries();
        let mut rest = entries;
        while !rest.is_empty() {
            let (entry, after) = rest.split_at(element::first_size(rest));
            if wanted.matches(entry) {
                return Some(entries.len() - rest.len());
            }
            rest = (1..stride).fold(after, |rest, _| &rest[element::first_size(rest)..]);
        }
        None
    }

    /// Adds elements at the end.
    #[inline]
    pub fn extend(&mut self, added: &[Encoded]) {
        self.replace(self.size(), 0, added);
    }

    /// Removes `count` elements at an offset.
    #[inline]
    pub fn remove(&mut self, offset: usize, count: usize) {
        self.replace(offset, count, &[]);
    }

    /// Puts `added` in the place of the `count` elements at an offset.
    pub fn replace(&mut self, offset: usize, count: usize, added: &[Encoded]) {
        let removed = offset..self.after(offset, count);
        let len = self.len() - count + added.len();
        let mut hole = self.resize(removed, added.iter().map(Encoded::size).sum(), len);
        for encoded in added {
            let (entry, rest) = hole.split_at_mut(encoded.size());
            encoded.write(entry);
            hole = rest;
        }
    }

    /// Moves the elements from `index` on into a new buffer.
    pub fn split_off(&mut self, index: usize) -> Self {
        let offset = self.offset_of(index);
        let moved = &self.entries()[offset..];
        let mut tail = Self::default();
        tail.resize(0..0, moved.len(), self.len() - index)
            .copy_from_slice(moved);
        self.resize(offset..self.size(), 0, index);
        tail
    }

    /// Copies the elements of `other` to the end.
    pub fn append(&mut self, other: &Self) {
        let end = self.size();
        self.resize(end..end, other.size(), self.len() + other.len())
            .copy_from_slice(other.entries());
    }

    /// Turns the bytes in `removed` into a hole of `hole` bytes, for the caller to fill so that
    /// there are `len` elements.
    fn resize(&mut self, removed: Range<usize>, hole: usize, len: usize) -> &mut [u8] {
        let old = self.header();
        let size = old.size - removed.len() + hole;
        if size == 0 {
            self.0 = None;
            return &mut [];
        }
        let room = old.size + self.spare();
        if size > room || (size < old.size && size + 64 < room / 2) {
            self.reallocate(size, &removed);
        }
        let buffer = self.0.as_mut().expect("room for the entries");
        let (head, space) = buffer.split_at_mut(HEADER);
        let kept = Header::read(head);
        // After a reallocation the removed bytes are already gone.
        let tail = kept.gap + kept.size - (old.size - removed.end)..kept.gap + kept.size;
        let front = kept.gap..kept.gap + removed.start;
        let slack = (space.len() - size).min(usize::from(u16::MAX));
        let gap = if front.len() < tail.len() {
            tail.start
                .checked_sub(front.len() + hole)
                .map_or(slack, |gap| gap.min(slack))
        } else if kept.gap <= slack {
            kept.gap
        } else {
            0
        };
        let tail_start = gap + front.len() + hole;
        let mut moves = [(front, gap), (tail, tail_start)];
        if gap > kept.gap {
            moves.reverse();
        }
        for (from, to) in moves {
            if from.start != to && !from.is_empty() {
                space.copy_within(from, to);
            }
        }
        head.copy_from_slice(&Header { len, gap, size }.to_bytes());
        &mut space[tail_start - hole..tail_start]
    }

    /// Moves all but the bytes in `removed` to an allocation with room for `size` bytes.
    fn reallocate(&mut self, size: usize, removed: &Range<usize>) {
        let entries = self.entries();
        let header = Header {
            len: 0,
            gap: 0,
            size: entries.len() - removed.len(),
        };
        let parts = [
            &header.to_bytes(),
            &entries[..removed.start],
            &entries[removed.end..],
        ];
        self.0 = Some(ThinBytes::padded(
            &parts,
            ThinBytes::roomy_len(HEADER + size),
        ));
    }
}

/// The elements of a [`Packed`].
#[derive(Clone, Default)]
pub struct Iter<'a>(pub(super) &'a [u8]);

impl<'a> Iter<'a> {
    #[inline]
    fn next_entry(&mut self) -> Option<&'a [u8]> {
        (!self.0.is_empty()).then(|| self.0.split_off(..element::first_size(self.0)))?
    }

    #[inline]
    fn next_entry_back(&mut self) -> Option<&'a [u8]> {
        (!self.0.is_empty()).then(|| {
            self.0
                .split_off(self.0.len() - element::last_size(self.0)..)
        })?
    }

    /// Steps over the next element, and gives it if it is an integer.
    #[inline]
    pub fn next_integer(&mut self) -> Option<i64> {
        element::decode_integer(self.next_entry()?)
    }

    /// Steps over the next element, if there is one.
    #[inline]
    pub fn skip_one(&mut self) -> Option<()> {
        self.next_entry().map(drop)
    }

    /// Steps back over the last element, if there is one.
    #[inline]
    pub fn skip_one_back(&mut self) {
        self.next_entry_back();
    }

    /// The bytes that the remaining elements take.
    #[inline]
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// Steps back over the last element, and gives it if it is an integer.
    #[inline]
    pub fn next_integer_back(&mut self) -> Option<i64> {
        element::decode_integer(self.next_entry_back()?)
    }

    /// For each element, from either end, whether it equals `wanted`. Nothing is decoded.
    #[inline]
    pub fn matches(self, wanted: Encoded<'a>) -> impl DoubleEndedIterator<Item = bool> {
        Entries(self).map(move |entry| wanted.matches(entry))
    }
}

impl<'a> Iterator for Iter<'a> {
    type Item = Element<'a>;

    #[inline]
    fn next(&mut self) -> Option<Element<'a>> {
        self.next_entry().map(element::decode)
    }

    #[inline]
    fn nth(&mut self, skipped: usize) -> Option<Element<'a>> {
        for _ in 0..skipped {
            self.next_entry()?;
        }
        self.next()
    }
}

impl<'a> DoubleEndedIterator for Iter<'a> {
    #[inline]
    fn next_back(&mut self) -> Option<Element<'a>> {
        self.next_entry_back().map(element::decode)
    }
}

struct Entries<'a>(Iter<'a>);

impl<'a> Iterator for Entries<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        self.0.next_entry()
    }
}

impl<'a> DoubleEndedIterator for Entries<'a> {
    #[inline]
    fn next_back(&mut self) -> Option<&'a [u8]> {
        self.0.next_entry_back()
    }
}
