//! Lua's allocator, which enforces the memory limit.

#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::null_mut;

/// Enough for every Lua object.
const ALIGNMENT: usize = 8;

/// What Lua has allocated, and may allocate.
pub struct Memory {
    used: Cell<usize>,
    ceiling: Cell<usize>,
    /// Only while Lua code runs, since a refusal raises an error.
    is_enforced: Cell<bool>,
}

impl Memory {
    pub fn new() -> Self {
        Self {
            used: Cell::new(0),
            ceiling: Cell::new(usize::MAX),
            is_enforced: Cell::new(false),
        }
    }

    pub fn used(&self) -> usize {
        self.used.get()
    }

    pub fn left(&self) -> usize {
        self.ceiling.get().saturating_sub(self.used.get())
    }

    pub fn set_ceiling(&self, bytes: usize) {
        self.ceiling.set(bytes);
    }

    pub fn enforce(&self, on: bool) {
        self.is_enforced.set(on);
    }

    /// Lua's `lua_Alloc`.
    ///
    /// # Safety
    /// `block` must be null with an `old_size` of zero, or have come from here with that size.
    #[inline]
    pub unsafe fn reallocate(
        &self,
        block: *mut c_void,
        old_size: usize,
        size: usize,
    ) -> *mut c_void {
        if self.is_enforced.get() && size.saturating_sub(old_size) > self.left() {
            return null_mut();
        }
        let (Ok(old), Ok(new)) = (
            Layout::from_size_align(old_size, ALIGNMENT),
            Layout::from_size_align(size, ALIGNMENT),
        ) else {
            return null_mut();
        };
        // SAFETY: `block` has the layout `old`, and no call is for zero bytes.
        let moved = unsafe {
            match (block.is_null(), size) {
                (true, 0) => null_mut(),
                (true, _) => alloc::alloc(new),
                (false, 0) => {
                    alloc::dealloc(block.cast(), old);
                    null_mut()
                }
                (false, _) => alloc::realloc(block.cast(), old, size),
            }
        };
        if size == 0 || !moved.is_null() {
            self.used.set(self.used.get() - old_size + size);
        } else if !self.is_enforced.get() {
            alloc::handle_alloc_error(new);
        }
        moved.cast()
    }
}
