//! What is asked of mimalloc, and what is assumed of its pages.
#![allow(unsafe_code, unexpected_cfgs)]

use mimalloc::{Heap, sys};

// A sanitizer sees only the system's heap.
#[cfg(not(system_allocator))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Past this delay, whichever thread comes by would purge, and a gigabyte stalls it for over 10 ms.
/// [`purge`] is called long before.
const PURGE_DELAY_MS: std::ffi::c_long = 60_000;

/// Leaves purging to [`purge`], which may split huge pages.
pub fn configure() {
    mimalloc::option_set(sys::mi_option_purge_delay, PURGE_DELAY_MS);
    mimalloc::option_set(sys::mi_option_arena_purge_mult, 1);
    mimalloc::option_set(sys::mi_option_arena_purge_min_size, 64);
}

/// Gives up this thread's free pages. The allocator otherwise does so only while it is in use, and
/// a server is often idle after many keys have expired.
pub fn release_unused() {
    mimalloc::collect(false);
}

/// Returns the pages that threads have given up to the system.
pub fn purge() {
    mimalloc::collect(true);
}

/// The size of the aligned pages that hold allocations of this size. A wrong answer would only
/// make compaction move the wrong entries.
pub fn page_bytes(allocation_bytes: usize) -> usize {
    match allocation_bytes {
        ..=0x2800 => 64 << 10,
        0x2801..=0x1_4000 => 512 << 10,
        _ => 4 << 20,
    }
}

/// Runs `work` with this thread's allocations going to new pages, and not to gaps in old ones.
pub fn in_new_pages(work: impl FnOnce()) {
    /// Puts the thread's own heap back, also when `work` panics.
    struct Restore(*mut sys::mi_theap_t);

    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: this was the calling thread's default, which lives as long as the thread.
            unsafe { sys::mi_theap_set_default(self.0) };
        }
    }

    // Dropping it hands its pages, with their live blocks, to the main heap.
    let heap = Heap::new();
    // SAFETY: the heap outlives `_restore`, so it is the default only while it exists.
    let _restore =
        Restore(unsafe { sys::mi_theap_set_default(sys::mi_heap_get_theap(heap.as_ptr())) });
    work();
}
