//! A boxed byte slice behind a one-word pointer.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::slice;

/// A first byte that says the length is in the four bytes after it.
const LONG: u8 = u8::MAX;
const LONG_PREFIX: usize = 5;

/// What the allocator hands out for a request of `size` bytes: its size classes are 16 bytes
/// apart at first, then four to each doubling, then whole pages.
pub fn allocation_size(size: usize) -> usize {
    let step = match size {
        0..=8 => 8,
        9..=128 => 16,
        129..=0x2_0000 => 1 << ((size - 1).ilog2() - 2),
        _ => 4096,
    };
    (size + step - 1) & !(step - 1)
}

/// Like `Box<[u8]>` at half the size, since the length is stored before the bytes.
///
/// It holds less than 4 GiB, which is well above the largest request. Like
/// [`Boxed`](super::boxed::Boxed), it needs no alignment.
#[repr(C, packed)]
pub struct ThinBytes(NonNull<u8>);

// SAFETY: the allocation is owned, as a `Box<[u8]>`'s is.
unsafe impl Send for ThinBytes {}
// SAFETY: shared references only read.
unsafe impl Sync for ThinBytes {}

fn prefix_for(len: usize) -> usize {
    if len < usize::from(LONG) {
        1
    } else {
        LONG_PREFIX
    }
}

fn layout_for(len: usize) -> Layout {
    Layout::array::<u8>(prefix_for(len) + len).expect("a length that fits in memory")
}

impl ThinBytes {
    /// The parts, one after another.
    #[inline]
    pub fn concat(parts: &[&[u8]]) -> Self {
        Self::padded(parts, 0)
    }

    /// The parts, followed by as many zeros as make it `len` bytes long.
    #[inline]
    pub fn padded(parts: &[&[u8]], len: usize) -> Self {
        let filled: usize = parts.iter().map(|part| part.len()).sum();
        let len = len.max(filled);
        let stored = u32::try_from(len).expect("less than 4 GiB");
        let layout = layout_for(len);
        // SAFETY: the layout is never empty. The writes cover it exactly: the prefix, `filled`
        // bytes of parts, and `len - filled` zeros.
        unsafe {
            let Some(start) = NonNull::new(alloc::alloc(layout)) else {
                alloc::handle_alloc_error(layout)
            };
            if prefix_for(len) == 1 {
                start.write(stored as u8);
            } else {
                start.write(LONG);
                start.add(1).cast::<u32>().write_unaligned(stored);
            }
            let mut next = start.as_ptr().add(prefix_for(len));
            for part in parts {
                next.copy_from_nonoverlapping(part.as_ptr(), part.len());
                next = next.add(part.len());
            }
            next.write_bytes(0, len - filled);
            Self(start)
        }
    }

    /// The greatest length that costs no more memory than `len` does.
    pub fn roomy_len(len: usize) -> usize {
        let size = allocation_size(prefix_for(len) + len);
        (size - prefix_for(size - 1)).max(len)
    }

    /// The memory that it takes from the allocator.
    pub fn heap_bytes(&self) -> usize {
        allocation_size(prefix_for(self.len()) + self.len())
    }

    #[inline]
    fn raw_parts(&self) -> (*mut u8, usize) {
        let start = self.0.as_ptr();
        // SAFETY: `padded` wrote the prefix, which nothing changes afterwards.
        unsafe {
            match start.read() {
                LONG => {
                    let len = start.add(1).cast::<u32>().read_unaligned();
                    (start.add(LONG_PREFIX), len as usize)
                }
                len => (start.add(1), usize::from(len)),
            }
        }
    }
}

impl Deref for ThinBytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        let (bytes, len) = self.raw_parts();
        // SAFETY: `len` initialised bytes follow the prefix and live as long as `self`.
        unsafe { slice::from_raw_parts(bytes, len) }
    }
}

impl DerefMut for ThinBytes {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        let (bytes, len) = self.raw_parts();
        // SAFETY: as in `deref`, and `self` is borrowed exclusively.
        unsafe { slice::from_raw_parts_mut(bytes, len) }
    }
}

impl Clone for ThinBytes {
    fn clone(&self) -> Self {
        Self::concat(&[self])
    }
}

impl Drop for ThinBytes {
    fn drop(&mut self) {
        // SAFETY: `padded` allocated it with the layout for this length.
        unsafe { alloc::dealloc(self.0.as_ptr(), layout_for(self.len())) }
    }
}
