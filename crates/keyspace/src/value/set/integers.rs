//! A small set of integers: sorted, and all as wide as the widest needs.

use std::cmp::Ordering;

use crate::value::element::signed;
use crate::value::thin::ThinBytes;

/// The width as a `u8` and the count as a `u16`.
const HEADER: usize = 3;

#[derive(Clone, Default)]
pub(super) struct Integers(Option<ThinBytes>);

fn width_of(integer: i64) -> usize {
    match integer ^ (integer >> 63) {
        0..0x8000 => 2,
        0x8000..0x8000_0000 => 4,
        _ => 8,
    }
}

impl Integers {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.0.as_deref().map_or(0, |buffer| {
            usize::from(u16::from_le_bytes([buffer[1], buffer[2]]))
        })
    }

    #[inline]
    fn width(&self) -> usize {
        self.0.as_deref().map_or(2, |buffer| usize::from(buffer[0]))
    }

    #[inline]
    fn slots(&self) -> &[u8] {
        self.0
            .as_deref()
            .map_or(&[], |buffer| &buffer[HEADER..][..self.len() * self.width()])
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.0.as_ref().map_or(0, ThinBytes::heap_bytes)
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> i64 {
        signed(&self.slots()[index * self.width()..][..self.width()])
    }

    /// The index of an integer, or the index that it would get.
    #[inline]
    pub(super) fn search(&self, wanted: i64) -> Result<usize, usize> {
        fn search<const WIDTH: usize>(
            slots: &[u8],
            order: impl Fn([u8; WIDTH]) -> Ordering,
        ) -> Result<usize, usize> {
            slots.as_chunks().0.binary_search_by(|&slot| order(slot))
        }
        match self.width() {
            2 => search(self.slots(), |slot| {
                i64::from(i16::from_le_bytes(slot)).cmp(&wanted)
            }),
            4 => search(self.slots(), |slot| {
                i64::from(i32::from_le_bytes(slot)).cmp(&wanted)
            }),
            _ => search(self.slots(), |slot| i64::from_le_bytes(slot).cmp(&wanted)),
        }
    }

    /// Adds an integer at the index that `search` gave.
    pub(super) fn insert(&mut self, index: usize, integer: i64) {
        let (len, width) = (self.len(), self.width().max(width_of(integer)));
        let size = HEADER + (len + 1) * width;
        if width > self.width() || self.0.as_ref().is_none_or(|buffer| buffer.len() < size) {
            self.reallocate(width, size);
        }
        let slots = &mut self.set_len(len + 1)[index * width..];
        slots.copy_within(..(len - index) * width, width);
        slots[..width].copy_from_slice(&integer.to_le_bytes()[..width]);
    }

    pub(super) fn remove(&mut self, index: usize) {
        let (len, width) = (self.len(), self.width());
        let slots = self.set_len(len - 1);
        slots.copy_within((index + 1) * width..len * width, index * width);
        if len * width + 64 < slots.len() / 2 {
            self.reallocate(width, HEADER + len * width);
        }
    }

    /// Stores the count, and gives all the room for slots.
    fn set_len(&mut self, len: usize) -> &mut [u8] {
        let (header, slots) = self.0.as_mut().expect("an allocation").split_at_mut(HEADER);
        header[1..].copy_from_slice(&(len as u16).to_le_bytes());
        slots
    }

    fn reallocate(&mut self, width: usize, size: usize) {
        let header = [&[width as u8][..], &(self.len() as u16).to_le_bytes()];
        let mut buffer = ThinBytes::padded(&header, ThinBytes::roomy_len(size));
        for (slot, old) in buffer[HEADER..]
            .chunks_mut(width)
            .zip(self.slots().chunks(self.width()))
        {
            slot.copy_from_slice(&signed(old).to_le_bytes()[..width]);
        }
        self.0 = Some(buffer);
    }
}
