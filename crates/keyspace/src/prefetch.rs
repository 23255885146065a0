//! A hint that memory will be read soon.
#![allow(unsafe_code)]

#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is only a hint; it never faults, whatever the address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch is only a hint; it never faults, whatever the address.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}

/// Memory that a lookup will read. It stays harmless after the memory is freed.
#[derive(Clone, Copy)]
pub(crate) struct Address(usize);

impl Address {
    #[inline]
    pub fn of<T>(pointer: *const T) -> Self {
        Self(pointer.addr())
    }

    #[inline]
    pub fn fetch_bucket(self) {
        self.fetch_at(0);
    }

    /// Reaches far enough to cover a short value.
    #[inline]
    pub fn fetch_entry(self) {
        self.fetch_at(0);
        self.fetch_at(63);
        self.fetch_at(95);
    }

    #[inline]
    fn fetch_at(self, offset: usize) {
        prefetch(std::ptr::without_provenance::<u8>(
            self.0.wrapping_add(offset),
        ));
    }
}
