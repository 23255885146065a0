//! A short sequence of elements in one allocation.
//!
//! ```text
//! header  gap  bodies  spare room  tags
//! ```
//! With the tags in a row of their own, one byte an element is enough to walk both ways, and passing
//! over elements does not read them.

use std::ops::Range;

use super::element::{Element, Encoded, Piece};
use super::thin::ThinBytes;

/// A buffer shorter than this has a header of three bytes.
const SHORT_BUFFER: usize = 256;
const SHORT_HEADER: usize = 3;
/// Two `u16`s and a `u32`.
const LONG_HEADER: usize = 8;

/// Up to 65,535 elements in one buffer. Changes at either end move only the tags, as a rule.
#[derive(Clone, Default)]
pub struct Packed(Option<ThinBytes>);

#[derive(Clone, Copy, Default)]
struct Header {
    len: usize,
    /// The free bytes before the first body.
    gap: usize,
    /// The bytes of all bodies.
    size: usize,
}

impl Header {
    /// A buffer's header, and the space after it.
    #[inline]
    fn read(buffer: &[u8]) -> (Self, &[u8]) {
        if buffer.len() < SHORT_BUFFER {
            let (header, space) = buffer.split_first_chunk().expect("a header");
            let [len, gap, size] = header.map(usize::from);
            return (Self { len, gap, size }, space);
        }
        let (header, space) = buffer.split_first_chunk().expect("a header");
        let word = u64::from_le_bytes(*header);
        let (len, gap) = (usize::from(word as u16), usize::from((word >> 16) as u16));
        let size = (word >> 32) as usize;
        (Self { len, gap, size }, space)
    }

    /// Starts a buffer with this header, and gives the space after it.
    #[inline]
    fn write(self, buffer: &mut [u8]) -> &mut [u8] {
        if buffer.len() < SHORT_BUFFER {
            let (header, space) = buffer.split_first_chunk_mut().expect("a header");
            *header = [self.len as u8, self.gap as u8, self.size as u8];
            return space;
        }
        let len = u16::try_from(self.len).expect("at most 65,535 packed elements");
        let (header, space) = buffer.split_first_chunk_mut().expect("a header");
        *header =
            (u64::from(len) | (self.gap as u64) << 16 | (self.size as u64) << 32).to_le_bytes();
        space
    }
}

impl Packed {
    #[inline]
    fn parts(&self) -> (Header, &[u8]) {
        self.0.as_deref().map(Header::read).unwrap_or_default()
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.parts().0.len
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// The bytes that the elements take.
    #[inline]
    pub fn size(&self) -> usize {
        let (header, _) = self.parts();
        header.len + header.size
    }

    /// The bytes that can be added without a new allocation.
    #[inline]
    pub fn spare(&self) -> usize {
        self.parts().1.len() - self.size()
    }

    /// The memory that it takes from the allocator.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.0.as_ref().map_or(0, ThinBytes::heap_bytes)
    }

    /// The elements, from either end.
    #[inline]
    pub fn iter(&self) -> Iter<'_> {
        let (Header { len, gap, size }, space) = self.parts();
        Iter {
            tags: &space[space.len() - len..],
            bodies: &space[gap..][..size],
        }
    }

    /// The elements with these indexes.
    #[inline]
    pub fn range(&self, indexes: Range<usize>) -> Iter<'_> {
        let (_, rest) = self.iter().split_at(indexes.start);
        rest.split_at(indexes.len()).0
    }

    /// The elements from an index on.
    #[inline]
    pub fn starting_at(&self, index: usize) -> Iter<'_> {
        self.iter().split_at(index).1
    }

    /// The index of the first match among every `stride`th element, starting with the first, and
    /// the elements after it.
    #[inline]
    pub fn find(&self, wanted: &Encoded, stride: usize) -> Option<(usize, Iter<'_>)> {
        let mut rest = self.iter();
        let len = rest.len();
        while !wanted.matches(rest.next_piece()?) {
            rest.pass(stride - 1);
        }
        Some((len - rest.len() - 1, rest))
    }

    /// Adds elements at the end.
    #[inline]
    pub fn extend(&mut self, added: &[Encoded]) {
        self.replace(self.len(), 0, added);
    }

    /// Removes `count` elements at an index.
    #[inline]
    pub fn remove(&mut self, index: usize, count: usize) {
        self.resize(index..index + count, 0, 0);
    }

    /// Puts `added` in the place of the `count` elements at an index.
    pub fn replace(&mut self, index: usize, count: usize, added: &[Encoded]) {
        let size = added.iter().map(Encoded::body_size).sum();
        let (tags, mut bodies) = self.resize(index..index + count, added.len(), size);
        for (tag, encoded) in tags.iter_mut().zip(added) {
            encoded.write(tag, &mut bodies);
        }
    }

    /// Moves the elements from `index` on into a new buffer.
    pub fn split_off(&mut self, index: usize) -> Self {
        let mut tail = Self::default();
        tail.append(self.starting_at(index));
        self.remove(index, tail.len());
        tail
    }

    /// Copies elements to the end.
    pub fn append(&mut self, added: Iter) {
        let (tags, bodies) = self.resize(self.len()..self.len(), added.len(), added.bodies.len());
        tags.copy_from_slice(added.tags);
        bodies.copy_from_slice(added.bodies);
    }

    /// Turns the `removed` elements into holes for `count` tags and `hole` bytes of bodies, which
    /// the caller fills.
    fn resize(
        &mut self,
        removed: Range<usize>,
        count: usize,
        hole: usize,
    ) -> (&mut [u8], &mut [u8]) {
        let (front, rest) = self.iter().split_at(removed.start);
        let (_, tail) = rest.split_at(removed.len());
        let (front_size, tail_size) = (front.bodies.len(), tail.bodies.len());
        let (len, size) = (
            front.len() + count + tail.len(),
            front_size + hole + tail_size,
        );
        if len == 0 {
            self.0 = None;
            return (&mut [], &mut []);
        }
        let (mut old, space) = self.parts();
        let (mut room, used) = (space.len(), len + size);
        if used > room || (used < self.size() && used + 64 < room / 2) {
            self.0 = Some(joined(front, tail, used));
            (old, room) = (self.parts().0, self.parts().1.len());
        }
        let old_tail = old.gap + old.size - tail_size;
        let slack = (room - used).min(usize::from(u16::MAX));
        // The shorter side moves, if there is room on that side.
        let gap = if front_size < tail_size {
            let staying = old_tail.checked_sub(front_size + hole);
            staying.map_or(slack, |gap| gap.min(slack))
        } else if old.gap <= slack {
            old.gap
        } else {
            0
        };
        let buffer = self.0.as_mut().expect("room for the elements");
        let space = Header { len, gap, size }.write(buffer);
        let runs = [
            (old.gap, gap, front_size),
            (old_tail, gap + size - tail_size, tail_size),
            (room - old.len, room - len, removed.start),
        ];
        shift(space, runs);
        let (bodies, tags) = space.split_at_mut(space.len() - len);
        (
            &mut tags[removed.start..][..count],
            &mut bodies[gap + front_size..][..hole],
        )
    }
}

/// A new buffer with the elements of `front` and `tail`, and room for `size` bytes in all.
fn joined(front: Iter, tail: Iter, size: usize) -> ThinBytes {
    let mut len = ThinBytes::roomy_len(SHORT_HEADER + size);
    let mut header = &[0; SHORT_HEADER][..];
    if len >= SHORT_BUFFER {
        (len, header) = (ThinBytes::roomy_len(LONG_HEADER + size), &[0; LONG_HEADER]);
    }
    let mut buffer = ThinBytes::padded(&[header, front.bodies, tail.bodies], len);
    buffer[len - tail.len() - front.len()..][..front.len()].copy_from_slice(front.tags);
    buffer[len - tail.len()..].copy_from_slice(tail.tags);
    let header = Header {
        len: front.len() + tail.len(),
        gap: 0,
        size: front.bodies.len() + tail.bodies.len(),
    };
    header.write(&mut buffer);
    buffer
}

/// Moves runs of bytes that keep their order. Each has its old start, its new one and its length.
#[inline]
fn shift(space: &mut [u8], runs: [(usize, usize, usize); 3]) {
    // In this order none lands on one that has yet to move.
    let downward = runs.iter().filter(|(from, to, _)| to < from);
    let upward = runs.iter().rev().filter(|(from, to, _)| to > from);
    for &(from, to, len) in downward.chain(upward).filter(|(.., len)| *len > 0) {
        space.copy_within(from..from + len, to);
    }
}

/// The elements of a [`Packed`].
#[derive(Clone, Default)]
pub struct Iter<'a> {
    tags: &'a [u8],
    bodies: &'a [u8],
}

impl<'a> Iter<'a> {
    #[inline(always)]
    fn next_piece(&mut self) -> Option<Piece<'a>> {
        Some(Piece::first(
            *self.tags.split_off_first()?,
            &mut self.bodies,
        ))
    }

    #[inline(always)]
    fn next_piece_back(&mut self) -> Option<Piece<'a>> {
        Some(Piece::last(*self.tags.split_off_last()?, &mut self.bodies))
    }

    /// The first `count` elements, and the others. It walks from the nearer end.
    #[inline]
    fn split_at(self, count: usize) -> (Self, Self) {
        let mut rest = self.clone();
        let size = if count <= self.len() / 2 {
            rest.pass(count);
            self.bodies.len() - rest.bodies.len()
        } else {
            rest.pass_back(self.len() - count);
            rest.bodies.len()
        };
        let (tags, bodies) = (self.tags.split_at(count), self.bodies.split_at(size));
        let of = |tags, bodies| Self { tags, bodies };
        (of(tags.0, bodies.0), of(tags.1, bodies.1))
    }

    /// Steps over up to `count` elements.
    #[inline]
    pub fn pass(&mut self, count: usize) {
        for _ in 0..count.min(self.len()) {
            self.next_piece();
        }
    }

    /// Steps back over up to `count` elements.
    #[inline]
    pub fn pass_back(&mut self, count: usize) {
        for _ in 0..count.min(self.len()) {
            self.next_piece_back();
        }
    }

    /// Steps over the next element, and gives it if it is an integer.
    #[inline]
    pub fn next_integer(&mut self) -> Option<i64> {
        self.next_piece()?.integer()
    }

    /// Steps back over the last element, and gives it if it is an integer.
    #[inline]
    pub fn next_integer_back(&mut self) -> Option<i64> {
        self.next_piece_back()?.integer()
    }

    /// For each element, from either end, whether it equals `wanted`. Nothing is decoded.
    #[inline]
    pub fn matches(self, wanted: Encoded<'a>) -> impl DoubleEndedIterator<Item = bool> {
        Pieces(self).map(move |piece| wanted.matches(piece))
    }
}

impl<'a> Iterator for Iter<'a> {
    type Item = Element<'a>;

    #[inline]
    fn next(&mut self) -> Option<Element<'a>> {
        self.next_piece().map(Piece::element)
    }

    #[inline]
    fn nth(&mut self, skipped: usize) -> Option<Element<'a>> {
        self.pass(skipped);
        self.next()
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.tags.len(), Some(self.tags.len()))
    }
}

impl ExactSizeIterator for Iter<'_> {}

impl<'a> DoubleEndedIterator for Iter<'a> {
    #[inline]
    fn next_back(&mut self) -> Option<Element<'a>> {
        self.next_piece_back().map(Piece::element)
    }
}

struct Pieces<'a>(Iter<'a>);

impl<'a> Iterator for Pieces<'a> {
    type Item = Piece<'a>;

    #[inline]
    fn next(&mut self) -> Option<Piece<'a>> {
        self.0.next_piece()
    }
}

impl<'a> DoubleEndedIterator for Pieces<'a> {
    #[inline]
    fn next_back(&mut self) -> Option<Piece<'a>> {
        self.0.next_piece_back()
    }
}
