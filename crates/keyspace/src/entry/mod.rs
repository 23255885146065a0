//! A key, its value and its deadline in one allocation.
//!
//! ```text
//! narrow: Head (12 bytes)           key  payload
//! wide:   Head (12) + Sizes (20)    key  payload
//! ```
//! The payload is text, a `Value`, or the handle of a long text, which readers can share. An entry is narrow when its key and text are under 256 bytes
//! each and its deadline fits in 44 bits (until the year 2527).
#![allow(unsafe_code)]

mod editing;
mod notes;

use std::alloc::{self, Layout};
use std::mem;
use std::ptr::{self, NonNull};
use std::slice;

use crate::Millis;
use crate::item::Stored;
use crate::prefetch::{Address, prefetch};
use crate::shared::{LEAST_SHARED_BYTES, SharedText};
use crate::value::{List, Value};

const DEADLINE_BITS: u32 = 44;
const NARROW_NEVER: u64 = (1 << DEADLINE_BITS) - 1;
const WIDE_NEVER: Millis = Millis::MIN;
const ALIGN: usize = 8;
/// The capacity of an entry that holds a [`SharedText`], at the next aligned place after the key.
const SHARED: u32 = u32::MAX;
const _: () =
    assert!(align_of::<SharedText>() <= ALIGN && size_of::<SharedText>().is_multiple_of(ALIGN));
const _: () = assert!(align_of::<Value>() == 1);

// The layout flags are fixed for the life of an allocation.
const WIDE: u8 = 1;
const OBJECT: u8 = 1 << 1;
const PLACEHOLDER: u8 = 1 << 2;
const LAYOUT_FLAGS: u8 = WIDE | OBJECT | PLACEHOLDER;

#[repr(C, packed(4))]
#[derive(Clone, Copy)]
struct Head {
    /// The narrow deadline, and above it 20 bits of usage.
    word: u64,
    flags: u8,
    mark: u8,
    key_len: u8,
    text_len: u8,
}

#[repr(C, packed(4))]
#[derive(Clone, Copy)]
struct Sizes {
    key_len: u32,
    deadline: Millis,
    text_len: u32,
    capacity: u32,
}

const NARROW_BODY: usize = size_of::<Head>();
const WIDE_BODY: usize = NARROW_BODY + size_of::<Sizes>();

/// What follows the key.
pub(crate) enum Payload<'a> {
    Text(&'a [u8]),
    /// Text with room to grow to this capacity.
    GrowingText(&'a [u8], usize),
    /// Text that is copied only if it is short.
    SharedText(SharedText),
    Value(Value),
    /// No value that commands can see, only a note for the tier above.
    Placeholder(&'a [u8]),
}

pub(crate) struct Entry(NonNull<Head>);

// SAFETY: an entry owns its allocation alone, like a `Box`, and `Value` is `Send`.
unsafe impl Send for Entry where Value: Send {}

fn narrow_deadline(deadline: Option<Millis>) -> Option<u64> {
    match deadline {
        None => Some(NARROW_NEVER),
        Some(time) => u64::try_from(time).ok().filter(|&time| time < NARROW_NEVER),
    }
}

fn layout(size: usize) -> Layout {
    Layout::from_size_align(size.next_multiple_of(ALIGN), ALIGN).expect("sizes fit in 32 bits")
}

fn wide_len(len: usize) -> u32 {
    u32::try_from(len).expect("callers refuse keys and strings past 512 MiB")
}

/// An allocation's size, rounded as allocators round: four sizes to a doubling.
#[inline(always)]
fn rounded(size: usize) -> usize {
    let step = (1usize << size.ilog2() >> 2).clamp(16, 4096);
    (size + step - 1) & !(step - 1)
}

impl Entry {
    #[inline]
    pub fn new(key: &[u8], payload: Payload, deadline: Option<Millis>) -> Self {
        let (form, text, capacity) = match &payload {
            Payload::Text(text) => (0, *text, text.len()),
            Payload::GrowingText(text, capacity) => (WIDE, *text, text.len().max(*capacity)),
            Payload::SharedText(text) => (0, &text[..], text.len()),
            Payload::Value(_) => (OBJECT, &[][..], size_of::<Value>()),
            Payload::Placeholder(note) => (PLACEHOLDER, *note, note.len()),
        };
        if capacity >= LEAST_SHARED_BYTES && form != PLACEHOLDER {
            let text = match payload {
                Payload::SharedText(text) => text,
                _ => SharedText::copy_of(text, capacity),
            };
            return Self::sharing(key, text, deadline);
        }
        // SAFETY: the payload is written at once, and fits `capacity`. A `Value` needs no alignment.
        unsafe {
            let (entry, start) = Self::allocate(key, form, text.len(), capacity, deadline);
            ptr::copy_nonoverlapping(text.as_ptr(), start, text.len());
            if let Payload::Value(value) = payload {
                start.cast::<Value>().write(value);
            }
            entry
        }
    }

    #[inline(never)]
    fn sharing(key: &[u8], text: SharedText, deadline: Option<Millis>) -> Self {
        // SAFETY: rounding the allocation up to `ALIGN` makes room for the handle at an aligned
        // place, and it is written there at once.
        unsafe {
            let (mut entry, _) = Self::allocate(key, WIDE, 0, size_of::<SharedText>(), deadline);
            entry.sizes_mut().expect("a wide entry").capacity = SHARED;
            entry.shared_pointer().expect("just marked").write(text);
            entry
        }
    }

    /// An entry with `capacity` bytes for its payload, and where they start.
    ///
    /// # Safety
    /// The caller must write the payload that `form` and `text_len` promise before any other use.
    #[inline(always)]
    unsafe fn allocate(
        key: &[u8],
        form: u8,
        text_len: usize,
        capacity: usize,
        deadline: Option<Millis>,
    ) -> (Self, *mut u8) {
        let narrow =
            narrow_deadline(deadline).filter(|_| form != WIDE && (key.len() | capacity) < 256);
        let head = Head {
            word: narrow.unwrap_or(0),
            flags: form | if narrow.is_some() { 0 } else { WIDE },
            mark: 0,
            key_len: key.len() as u8,
            text_len: text_len as u8,
        };
        let sizes = narrow.is_none().then(|| Sizes {
            key_len: wide_len(key.len()),
            deadline: deadline.unwrap_or(WIDE_NEVER),
            text_len: wide_len(text_len),
            capacity: wide_len(capacity),
        });
        let body = if narrow.is_some() {
            NARROW_BODY
        } else {
            WIDE_BODY
        };
        let key_end = body + key.len();
        let layout = layout(key_end + capacity);
        // SAFETY: the size is not zero, and it covers the head, the sizes of a wide entry and the key.
        unsafe {
            let Some(start) = NonNull::new(alloc::alloc(layout)) else {
                alloc::handle_alloc_error(layout)
            };
            start.cast().write(head);
            if let Some(sizes) = sizes {
                start.add(NARROW_BODY).cast().write(sizes);
            }
            ptr::copy_nonoverlapping(key.as_ptr(), start.add(body).as_ptr(), key.len());
            (Self(start.cast()), start.add(key_end).as_ptr())
        }
    }

    #[inline]
    fn head(&self) -> &Head {
        // SAFETY: `new` wrote the head, and the allocation lives as long as `self`.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    fn head_mut(&mut self) -> &mut Head {
        // SAFETY: as in `head`, and `&mut self` makes the access exclusive.
        unsafe { self.0.as_mut() }
    }

    #[inline]
    fn at(&self, offset: usize) -> *mut u8 {
        self.0.as_ptr().cast::<u8>().wrapping_add(offset)
    }

    #[inline]
    fn has(&self, flags: u8) -> bool {
        self.head().flags & flags != 0
    }

    #[inline]
    fn sizes(&self) -> Option<&Sizes> {
        // SAFETY: `new` wrote the sizes of a wide entry there.
        self.has(WIDE)
            .then(|| unsafe { &*self.at(NARROW_BODY).cast() })
    }

    #[inline]
    fn sizes_mut(&mut self) -> Option<&mut Sizes> {
        // SAFETY: as in `sizes`, and `&mut self` makes the access exclusive.
        self.has(WIDE)
            .then(|| unsafe { &mut *self.at(NARROW_BODY).cast() })
    }

    /// Where the key starts and ends, and the length of the text after it.
    #[inline(always)]
    fn extent(&self) -> (usize, usize, usize) {
        match self.sizes() {
            None => (
                NARROW_BODY,
                NARROW_BODY + self.head().key_len as usize,
                self.head().text_len.into(),
            ),
            Some(sizes) => (
                WIDE_BODY,
                WIDE_BODY + sizes.key_len as usize,
                sizes.text_len as usize,
            ),
        }
    }

    #[inline(always)]
    fn layout(&self) -> Layout {
        let (_, key_end, text_len) = self.extent();
        let capacity = match self.sizes().map(|sizes| sizes.capacity) {
            Some(SHARED) => size_of::<SharedText>(),
            Some(capacity) => capacity as usize,
            None if self.has(OBJECT) => size_of::<Value>(),
            None => text_len,
        };
        layout(key_end + capacity)
    }

    #[inline(always)]
    pub fn key(&self) -> &[u8] {
        let (start, end, _) = self.extent();
        // SAFETY: `new` copied the key there.
        unsafe { slice::from_raw_parts(self.at(start), end - start) }
    }

    /// Most keys are compared in two overlapping halves, with no call to `memcmp`.
    #[inline(always)]
    pub fn has_key(&self, key: &[u8]) -> bool {
        #[inline(always)]
        fn ends_match<const N: usize>(a: &[u8], b: &[u8]) -> bool {
            a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
        }
        if self.has(WIDE) {
            // This keeps the narrow path short; a wide entry has more to do anyway.
            std::hint::cold_path();
            return self.key() == key;
        }
        let own = self.key();
        own.len() == key.len()
            && match key.len() {
                8..=16 => ends_match::<8>(own, key),
                17..=32 => ends_match::<16>(own, key),
                _ => own == key,
            }
    }

    /// The text of a string, or a placeholder's note; empty for a collection.
    #[inline(always)]
    pub fn text(&self) -> &[u8] {
        if let Some(text) = self.shared_text() {
            return text;
        }
        let (_, start, len) = self.extent();
        // SAFETY: the first `len` bytes of the payload are always initialised.
        unsafe { slice::from_raw_parts(self.at(start), len) }
    }

    /// The text of a string that `try_resize` has just made this entry's alone.
    pub fn text_mut(&mut self) -> &mut [u8] {
        if self.shared_text().is_some() {
            return self
                .shared_text_mut()
                .and_then(SharedText::get_mut)
                .expect("no clone");
        }
        let (_, start, len) = self.extent();
        // SAFETY: as in `text`, and `&mut self` makes the access exclusive.
        unsafe { slice::from_raw_parts_mut(self.at(start), len) }
    }

    #[inline(always)]
    fn shared_pointer(&self) -> Option<*mut SharedText> {
        let is_shared = self.sizes().is_some_and(|sizes| sizes.capacity == SHARED);
        is_shared.then(|| self.at(self.extent().1.next_multiple_of(ALIGN)).cast())
    }

    /// The handle of a long text.
    #[inline(always)]
    pub fn shared_text(&self) -> Option<&SharedText> {
        // SAFETY: `sharing` wrote a handle there.
        self.shared_pointer().map(|text| unsafe { &*text })
    }

    #[inline(always)]
    pub fn shared_text_mut(&mut self) -> Option<&mut SharedText> {
        // SAFETY: as in `shared_text`, and `&mut self` makes the access exclusive.
        self.shared_pointer().map(|text| unsafe { &mut *text })
    }

    #[inline]
    fn value_pointer(&self) -> Option<*mut Value> {
        self.has(OBJECT).then(|| self.at(self.extent().1).cast())
    }

    #[inline]
    pub fn value(&self) -> Option<&Value> {
        // SAFETY: `new` wrote a `Value` there.
        self.value_pointer().map(|value| unsafe { &*value })
    }

    #[inline]
    pub fn value_mut(&mut self) -> Option<&mut Value> {
        // SAFETY: as in `value`, and `&mut self` makes the access exclusive.
        self.value_pointer().map(|value| unsafe { &mut *value })
    }

    /// Its value. A collection or a long text is moved, not copied.
    pub fn into_stored(mut self) -> Stored {
        if let Some(value) = self.value_mut() {
            return Stored::Value(mem::replace(value, List::default().into()));
        }
        Stored::Text(self.to_shared_text())
    }

    /// Its text, which is copied only if it is short.
    pub fn to_shared_text(&self) -> SharedText {
        self.shared_text()
            .cloned()
            .unwrap_or_else(|| self.text().to_vec().into())
    }

    #[inline]
    pub fn is_placeholder(&self) -> bool {
        self.has(PLACEHOLDER)
    }

    /// The text of a narrow string that has this mark and is live. Asking so spares the accessors their checks.
    #[inline(always)]
    pub fn short_text(&self, mark: u8, now: Millis) -> Option<&[u8]> {
        let is_live = || (self.head().word & NARROW_NEVER) as Millis >= now;
        (!self.has(LAYOUT_FLAGS) && self.mark() == mark && is_live()).then(|| self.text())
    }

    #[inline(always)]
    pub fn deadline(&self) -> Option<Millis> {
        match self.sizes() {
            None => Some(self.head().word & NARROW_NEVER)
                .filter(|&time| time != NARROW_NEVER)
                .map(|time| time as Millis),
            Some(sizes) => Some(sizes.deadline).filter(|&time| time != WIDE_NEVER),
        }
    }

    /// False if a narrow entry has no room for this deadline.
    #[inline]
    pub fn try_set_deadline(&mut self, deadline: Option<Millis>) -> bool {
        if let Some(sizes) = self.sizes_mut() {
            sizes.deadline = deadline.map_or(WIDE_NEVER, |time| time.max(WIDE_NEVER + 1));
            return true;
        }
        let Some(bits) = narrow_deadline(deadline) else {
            return false;
        };
        let head = self.head_mut();
        head.word = head.word & !NARROW_NEVER | bits;
        true
    }

    /// A copy with another deadline.
    pub fn copy_until(&self, deadline: Option<Millis>) -> Self {
        let payload = match self.value() {
            Some(value) => Payload::Value(value.clone()),
            None if self.is_placeholder() => Payload::Placeholder(self.text()),
            None => Payload::Text(self.text()),
        };
        let mut copy = Self::new(self.key(), payload, deadline);
        copy.set_mark(self.mark());
        copy
    }

    /// The last millisecond in which the key and all its fields are sure to be live.
    #[inline(always)]
    pub fn due(&self) -> Millis {
        let own = self.deadline().unwrap_or(Millis::MAX);
        self.value()
            .and_then(Value::next_field_deadline)
            .map_or(own, |field| field.min(own))
    }

    /// The address and size of the allocation that holds its text, or else its key.
    #[inline]
    pub fn main_allocation(&self) -> (usize, usize) {
        let own = || (self.at(0).addr(), self.layout().size());
        let (address, size) = self.shared_text().map_or_else(own, SharedText::allocation);
        (address, rounded(size))
    }

    /// The memory that the entry takes, with a long text or a collection's elements.
    #[inline(always)]
    pub fn bytes(&self) -> usize {
        const HANDLE_BYTES: usize = 48;
        let outside = match (self.value(), self.shared_text()) {
            (Some(value), _) => value.heap_bytes(),
            (_, Some(text)) => HANDLE_BYTES + rounded(text.allocation().1),
            _ => 0,
        };
        rounded(self.layout().size()) + outside
    }

    /// Fetches the head and the bytes after it without waiting for them.
    #[inline]
    pub fn prefetch(&self) {
        prefetch(self.at(0));
        prefetch(self.at(63));
    }

    #[inline]
    pub fn address(&self) -> Address {
        Address::of(self.at(0))
    }
}

impl Drop for Entry {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the payload is dropped once, and the layout is the one that it was allocated with.
        unsafe {
            if let Some(value) = self.value_pointer() {
                value.drop_in_place();
            } else if let Some(text) = self.shared_pointer() {
                text.drop_in_place();
            }
            alloc::dealloc(self.at(0), self.layout());
        }
    }
}
