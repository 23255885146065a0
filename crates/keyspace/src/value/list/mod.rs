//! A sequence that is cheap to change at both ends.

mod chunks;

use std::mem;
use std::ops::Range;

use self::chunks::{Chunks, MAX_CHUNK_BYTES};
use super::boxed::Boxed;
use super::element::{Element, Encoded};
use super::packed::Packed;

/// One of the two ends of a list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// The head, where index 0 is.
    Left,
    /// The tail.
    Right,
}

/// A list. Reaching an index takes logarithmic time.
#[derive(Clone)]
pub struct List(Form);

#[derive(Clone)]
enum Form {
    Packed(Packed),
    Large(Boxed<Chunks>),
}

impl Default for List {
    fn default() -> Self {
        Self(Form::Packed(Packed::default()))
    }
}

impl List {
    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        match &self.0 {
            Form::Packed(entries) => entries.len(),
            Form::Large(chunks) => chunks.len(),
        }
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Redis's name for the way that it is stored.
    pub fn encoding(&self) -> &'static str {
        match self.0 {
            Form::Packed(_) => "listpack",
            Form::Large(_) => "quicklist",
        }
    }

    /// The memory that it owns.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        match &self.0 {
            Form::Packed(entries) => entries.heap_bytes(),
            Form::Large(chunks) => chunks.heap_bytes(),
        }
    }

    #[inline]
    fn chunk(&self, number: usize) -> &Packed {
        match &self.0 {
            Form::Packed(entries) => entries,
            Form::Large(chunks) => chunks.get(number),
        }
    }

    /// The number of the chunk with this index, and the index within it. `len()` gives the end.
    #[inline]
    fn locate(&self, index: usize) -> (usize, usize) {
        match &self.0 {
            Form::Packed(_) => (0, index),
            Form::Large(chunks) => chunks.locate(index),
        }
    }

    /// The element with this index.
    #[inline]
    pub fn get(&self, index: usize) -> Option<Element<'_>> {
        let (number, index) = (index < self.len()).then(|| self.locate(index))?;
        self.chunk(number).starting_at(index).next()
    }

    /// The element at one end.
    #[inline]
    pub fn peek(&self, end: End) -> Option<Element<'_>> {
        self.get(if end == End::Left {
            0
        } else {
            self.len().checked_sub(1)?
        })
    }

    /// The elements, from either end.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Element<'_>> {
        self.range(0..self.len())
    }

    /// The elements with these indexes, which must lie within the list.
    pub fn range(&self, indexes: Range<usize>) -> impl DoubleEndedIterator<Item = Element<'_>> {
        self.pieces(indexes).flatten()
    }

    /// For each element, from either end, whether it equals `wanted`.
    pub fn matches<'a>(&'a self, wanted: &'a [u8]) -> impl DoubleEndedIterator<Item = bool> {
        let wanted = Encoded::text(wanted);
        self.pieces(0..self.len())
            .flat_map(move |piece| piece.matches(wanted))
    }

    fn pieces(
        &self,
        indexes: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = super::packed::Iter<'_>> {
        let (first, start) = self.locate(indexes.start);
        let (last, end) = self.locate(indexes.end);
        (first..last + 1).map(move |number| {
            let chunk = self.chunk(number);
            let start = if number == first { start } else { 0 };
            chunk.range(start..if number == last { end } else { chunk.len() })
        })
    }

    /// Adds an element at one end.
    #[inline]
    pub fn push(&mut self, end: End, element: &[u8]) {
        self.insert(if end == End::Left { 0 } else { self.len() }, element);
    }

    /// Adds an element so that it has this index, which is at most `len()`.
    pub fn insert(&mut self, index: usize, element: &[u8]) {
        let encoded = Encoded::text(element);
        match self.with_room_for(encoded.size()) {
            Form::Packed(entries) => entries.replace(index, 0, &[encoded]),
            Form::Large(chunks) => chunks.insert(index, encoded),
        }
    }

    /// Replaces the element with an index below `len()`.
    pub fn set(&mut self, index: usize, element: &[u8]) {
        let encoded = Encoded::text(element);
        match self.with_room_for(encoded.size()) {
            Form::Packed(entries) => entries.replace(index, 1, &[encoded]),
            Form::Large(chunks) => chunks.set(index, encoded),
        }
        self.shrink();
    }

    /// Removes `count` elements, at most `len()`, from one end.
    pub fn discard(&mut self, end: End, count: usize) {
        match &mut self.0 {
            Form::Packed(entries) => discard_from(entries, end, count),
            Form::Large(chunks) => chunks.discard(end, count),
        }
        self.shrink();
    }

    /// Removes up to `limit` elements that equal `wanted`, nearest to `from` first, and counts them.
    pub fn remove(&mut self, wanted: &[u8], from: End, limit: usize) -> usize {
        let wanted = Encoded::text(wanted);
        let removed = match &mut self.0 {
            Form::Packed(entries) => remove_from(entries, wanted, from, limit),
            Form::Large(chunks) => chunks.remove(wanted, from, limit),
        };
        self.shrink();
        removed
    }

    #[inline]
    fn with_room_for(&mut self, size: usize) -> &mut Form {
        // Redis spends a byte more on each element, and `OBJECT ENCODING` should agree with it.
        if let Form::Packed(entries) = &mut self.0
            && entries.size() + entries.len() + size >= MAX_CHUNK_BYTES
        {
            self.0 = Form::Large(Boxed::new(Chunks::new(mem::take(entries))));
        }
        &mut self.0
    }

    /// Goes back to the packed form at half its limit, so that a list near the limit does not flap.
    #[inline]
    fn shrink(&mut self) {
        if let Form::Large(chunks) = &mut self.0
            && let Some(entries) = chunks.take_if_small()
        {
            self.0 = Form::Packed(entries);
        }
    }
}

impl<T: AsRef<[u8]>> FromIterator<T> for List {
    fn from_iter<I: IntoIterator<Item = T>>(elements: I) -> Self {
        let mut list = Self::default();
        for element in elements {
            list.push(End::Right, element.as_ref());
        }
        list
    }
}

#[inline]
fn discard_from(entries: &mut Packed, end: End, count: usize) {
    let index = if end == End::Left {
        0
    } else {
        entries.len() - count
    };
    entries.remove(index, count);
}

fn remove_from(entries: &mut Packed, wanted: Encoded, from: End, limit: usize) -> usize {
    let mut unseen = 0..entries.len();
    for removed in 0..limit {
        let matches = || entries.range(unseen.clone()).matches(wanted);
        let index = match from {
            End::Left => matches()
                .position(|is_match| is_match)
                .map(|skipped| unseen.start + skipped),
            End::Right => matches()
                .rev()
                .position(|is_match| is_match)
                .map(|skipped| unseen.end - skipped - 1),
        };
        let Some(index) = index else {
            return removed;
        };
        entries.remove(index, 1);
        unseen = if from == End::Left {
            index..entries.len()
        } else {
            0..index
        };
    }
    limit
}
