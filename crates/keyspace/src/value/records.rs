//! Keys with payloads, at the positions `0..len`.
//!
//! Short records share an allocation, sixteen to a page: one each would lose about a third of the
//! memory to pointers and to the allocator's rounding.

use std::ops::Range;

use super::thin::ThinBytes;

const PAGE_LEN: usize = 16;
/// A longer record gets an allocation of its own, so that no change moves many bytes.
const MAX_JOINED_SIZE: usize = 160;
/// Where each record of a joined page ends, as a `u16`.
const ENDS_SIZE: usize = 2 * PAGE_LEN;
/// A record's first byte is its key's length, or this to say that the next four bytes hold it.
const LONG_KEY: u8 = u8::MAX;

/// A key, and what its owner keeps with it.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub key: &'a [u8],
    pub payload: &'a [u8],
}

/// A slot that is not in use holds no bytes.
#[derive(Clone)]
enum Page {
    /// The ends, then the records, then spare room.
    Joined(ThinBytes),
    Apart(Box<[Option<ThinBytes>; PAGE_LEN]>),
}

#[inline]
fn start_of(page: &[u8], slot: usize) -> usize {
    let end_before = |slot: usize| u16::from_le_bytes([page[2 * slot], page[2 * slot + 1]]);
    ENDS_SIZE + usize::from(slot.checked_sub(1).map_or(0, end_before))
}

#[inline]
fn size_of_parts(parts: &[&[u8]]) -> usize {
    parts.iter().map(|part| part.len()).sum()
}

#[inline]
fn write_parts(mut hole: &mut [u8], parts: &[&[u8]]) {
    for part in parts {
        hole.split_off_mut(..part.len())
            .expect("room for the parts")
            .copy_from_slice(part);
    }
}

impl Page {
    /// An empty page, with room for records like its first.
    fn expecting(size: usize) -> Self {
        if size > MAX_JOINED_SIZE {
            return Self::Apart(Box::default());
        }
        Self::Joined(ThinBytes::padded(
            &[],
            ThinBytes::roomy_len(ENDS_SIZE + size * PAGE_LEN),
        ))
    }

    #[inline(always)]
    fn get(&self, slot: usize) -> &[u8] {
        match self {
            Self::Joined(page) => &page[start_of(page, slot)..start_of(page, slot + 1)],
            Self::Apart(slots) => slots[slot].as_deref().unwrap_or_default(),
        }
    }

    #[inline]
    fn get_mut(&mut self, slot: usize) -> &mut [u8] {
        match self {
            Self::Joined(page) => {
                let bytes = start_of(page, slot)..start_of(page, slot + 1);
                &mut page[bytes]
            }
            Self::Apart(slots) => slots[slot].as_deref_mut().unwrap_or_default(),
        }
    }

    /// The memory of the page, without that of records which have their own.
    fn own_bytes(&self) -> usize {
        match self {
            Self::Joined(page) => page.heap_bytes(),
            Self::Apart(slots) => size_of_val(&**slots),
        }
    }
}

/// Puts `parts` in the place of some bytes of the record in a slot of a joined page.
fn splice_joined(page: &mut ThinBytes, slot: usize, replaced: Range<usize>, parts: &[&[u8]]) {
    let (start, old_size) = (start_of(page, slot), start_of(page, PAGE_LEN));
    let hole = start + replaced.start..start + replaced.start + size_of_parts(parts);
    let size = old_size - replaced.len() + hole.len();
    if size > page.len() {
        *page = ThinBytes::padded(&[&page[..old_size]], ThinBytes::roomy_len(size));
    }
    page.copy_within(start + replaced.end..old_size, hole.end);
    write_parts(&mut page[hole], parts);
    let growth = size.wrapping_sub(old_size) as u16;
    for end in &mut page[..ENDS_SIZE].as_chunks_mut().0[slot..] {
        *end = u16::from_le_bytes(*end).wrapping_add(growth).to_le_bytes();
    }
    let is_full = start_of(page, PAGE_LEN - 1) < size;
    if is_full && ThinBytes::roomy_len(size + size / 16) < page.len() {
        *page = ThinBytes::padded(&[&page[..size]], ThinBytes::roomy_len(size));
    }
}

#[derive(Clone, Default)]
pub struct Records {
    pages: Vec<Page>,
    len: usize,
    /// What the pages own.
    owned_bytes: usize,
}

impl Records {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn heap_bytes(&self) -> usize {
        self.pages.capacity() * size_of::<Page>() + self.owned_bytes
    }

    #[inline]
    fn bytes(&self, position: usize) -> &[u8] {
        self.pages[position / PAGE_LEN].get(position % PAGE_LEN)
    }

    #[inline]
    pub fn get(&self, position: usize) -> Record<'_> {
        let (key, payload) = match self.bytes(position) {
            [LONG_KEY, a, b, c, d, rest @ ..] => {
                rest.split_at(u32::from_le_bytes([*a, *b, *c, *d]) as usize)
            }
            bytes => bytes[1..].split_at(usize::from(bytes[0])),
        };
        Record { key, payload }
    }

    /// The records at these positions. `nth` takes one step.
    #[inline]
    pub fn range(&self, positions: Range<usize>) -> Iter<'_> {
        Iter {
            records: self,
            positions,
        }
    }

    /// Adds a record at the end. Its payload comes in two parts.
    pub fn push(&mut self, key: &[u8], [first, second]: [&[u8]; 2]) {
        let (short_len, long_len) = (
            key.len().min(usize::from(LONG_KEY)) as u8,
            (key.len() as u32).to_le_bytes(),
        );
        let parts = [
            &[short_len][..],
            if short_len == LONG_KEY {
                &long_len[..]
            } else {
                &[]
            },
            key,
            first,
            second,
        ];
        if self.len.is_multiple_of(PAGE_LEN) {
            if self.pages.len() == self.pages.capacity() {
                self.pages.reserve_exact(self.pages.len() / 2 + 1);
            }
            let page = Page::expecting(size_of_parts(&parts));
            self.owned_bytes += page.own_bytes();
            self.pages.push(page);
        }
        self.splice(self.len, 0..0, &parts);
        self.len += 1;
    }

    /// Puts `new` in the place of some bytes of a record's payload.
    #[inline]
    pub fn splice_payload(&mut self, position: usize, replaced: Range<usize>, new: &[u8]) {
        let start = self.bytes(position).len() - self.get(position).payload.len();
        self.splice(
            position,
            start + replaced.start..start + replaced.end,
            &[new],
        );
    }

    /// Removes a record. The last one takes its position.
    pub fn swap_remove(&mut self, position: usize) {
        let last = self.len - 1;
        let size = self.bytes(last).len();
        if position == last {
            self.splice(last, 0..size, &[]);
        } else if size > MAX_JOINED_SIZE {
            let moved = self.put_apart(last, None);
            self.put_apart(position, moved);
        } else {
            let moved = &mut [0; MAX_JOINED_SIZE][..size];
            moved.copy_from_slice(self.bytes(last));
            self.splice(last, 0..size, &[]);
            self.splice(position, 0..self.bytes(position).len(), &[moved]);
        }
        self.len = last;
        if let Some(emptied) = self.pages.pop_if(|_| last.is_multiple_of(PAGE_LEN)) {
            self.owned_bytes -= emptied.own_bytes();
            if self.pages.len() < self.pages.capacity() / 4 {
                self.pages.shrink_to(self.pages.len() * 2);
            }
        }
    }

    /// Puts at most five `parts` in the place of some bytes of a record.
    #[inline]
    fn splice(&mut self, position: usize, replaced: Range<usize>, parts: &[&[u8]]) {
        let (page, slot) = (&mut self.pages[position / PAGE_LEN], position % PAGE_LEN);
        if size_of_parts(parts) == replaced.len() {
            return write_parts(&mut page.get_mut(slot)[replaced], parts);
        }
        let size = page.get(slot).len() - replaced.len() + size_of_parts(parts);
        if let (Page::Joined(joined), ..=MAX_JOINED_SIZE) = (&mut *page, size) {
            self.owned_bytes -= joined.heap_bytes();
            splice_joined(joined, slot, replaced, parts);
            self.owned_bytes += joined.heap_bytes();
            return;
        }
        let old = page.get(slot);
        let mut pieces = [
            &old[..replaced.start],
            &[],
            &[],
            &[],
            &[],
            &[],
            &old[replaced.end..],
        ];
        pieces[1..=parts.len()].copy_from_slice(parts);
        let record = (size > 0).then(|| ThinBytes::concat(&pieces));
        self.put_apart(position, record);
    }

    /// Exchanges a record for one with an allocation of its own.
    fn put_apart(&mut self, position: usize, record: Option<ThinBytes>) -> Option<ThinBytes> {
        let (page, slot) = (&mut self.pages[position / PAGE_LEN], position % PAGE_LEN);
        let owned = |record: &Option<ThinBytes>| record.as_ref().map_or(0, ThinBytes::heap_bytes);
        let Page::Apart(slots) = page else {
            let copy = |slot| {
                Some(page.get(slot))
                    .filter(|bytes| !bytes.is_empty())
                    .map(|bytes| ThinBytes::concat(&[bytes]))
            };
            let slots = Box::new(std::array::from_fn(copy));
            self.owned_bytes += size_of_val(&*slots) + slots.iter().map(owned).sum::<usize>();
            self.owned_bytes -= page.own_bytes();
            *page = Page::Apart(slots);
            return self.put_apart(position, record);
        };
        self.owned_bytes = self.owned_bytes + owned(&record) - owned(&slots[slot]);
        std::mem::replace(&mut slots[slot], record)
    }
}

#[derive(Clone)]
pub struct Iter<'a> {
    records: &'a Records,
    positions: Range<usize>,
}

impl<'a> Iterator for Iter<'a> {
    type Item = Record<'a>;

    #[inline]
    fn next(&mut self) -> Option<Record<'a>> {
        self.nth(0)
    }

    #[inline]
    fn nth(&mut self, skipped: usize) -> Option<Record<'a>> {
        self.positions
            .nth(skipped)
            .map(|position| self.records.get(position))
    }
}
