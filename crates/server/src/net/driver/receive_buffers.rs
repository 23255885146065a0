//! Buffers that the kernel fills for whichever socket has data, so idle sockets hold none.
#![allow(unsafe_code)]

use std::alloc::{Layout, alloc_zeroed};
use std::io;
use std::sync::atomic::{AtomicU16, Ordering};

use io_uring::types::BufRingEntry;
use io_uring::{IoUring, cqueue};

/// The group that a receive names to use these buffers.
pub const GROUP: u16 = 0;
/// How many there can be; a power of two.
pub const COUNT: u16 = 256;
/// The kernel uses all that are offered in turn, so each costs memory even under a light load.
const FIRST_COUNT: u16 = 16;
/// Not a power of two, so that the buffers' first lines do not compete for the same cache sets.
const BYTES: usize = (16 << 10) + 192;

#[repr(C, align(65536))]
struct Area {
    /// The kernel wants this on a page boundary, whatever the size of a page.
    ring: [BufRingEntry; COUNT as usize],
    buffers: [[u8; BYTES]; COUNT as usize],
}

/// The area is never freed, since a closed ring lets go of it only some time later. There is one
/// for each thread, for the life of the process.
pub struct ReceiveBuffers {
    area: *mut Area,
    tail: u16,
    /// How many buffers have ever been offered. The rest are untouched.
    in_use: u16,
}

impl ReceiveBuffers {
    /// Offers the first buffers to `ring`.
    pub fn register(ring: &IoUring) -> io::Result<Self> {
        // SAFETY: the layout is not empty.
        let area = unsafe { alloc_zeroed(Layout::new::<Area>()) }.cast::<Area>();
        if area.is_null() {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        // SAFETY: the area starts with COUNT aligned entries, and is never freed.
        unsafe {
            ring.submitter()
                .register_buf_ring_with_flags(area as u64, COUNT, GROUP, 0)
        }?;
        let mut buffers = Self {
            area,
            tail: 0,
            in_use: 0,
        };
        (0..FIRST_COUNT).for_each(|_| buffers.grow());
        Ok(buffers)
    }

    /// The bytes that a receive on this ring completed with, if any.
    pub fn bytes(&self, completion: &cqueue::Entry) -> Option<&[u8]> {
        let id = cqueue::buffer_select(completion.flags())?;
        let len = usize::try_from(completion.result())
            .ok()
            .filter(|len| *len > 0)?;
        // SAFETY: the area is initialised, and the kernel leaves a buffer alone from its
        // completion until `release`, which cannot be called while this borrow lasts.
        let buffer = unsafe { &(*self.area).buffers[usize::from(id)] };
        Some(&buffer[..len])
    }

    /// Offers the completion's buffer again, if it has one, or one more if it found none.
    pub fn release(&mut self, completion: cqueue::Entry) {
        if let Some(id) = cqueue::buffer_select(completion.flags()) {
            self.offer(id);
        } else if completion.result() == -libc::ENOBUFS {
            self.grow();
        }
    }

    fn grow(&mut self) {
        if self.in_use < COUNT {
            self.offer(self.in_use);
            self.in_use += 1;
        }
    }

    fn offer(&mut self, id: u16) {
        let place = usize::from(self.tail % COUNT);
        self.tail = self.tail.wrapping_add(1);
        // SAFETY: at most COUNT buffers are on offer, so the kernel is done with this entry. It
        // reads the ring only within this thread's system calls, and the tail lies in the ring.
        unsafe {
            let entry = &mut (*self.area).ring[place];
            entry.set_addr(&raw mut (*self.area).buffers[usize::from(id)] as u64);
            entry.set_len(BYTES as u32);
            entry.set_bid(id);
            let tail = BufRingEntry::tail(self.area.cast()).cast_mut();
            AtomicU16::from_ptr(tail).store(self.tail, Ordering::Release);
        }
    }
}
