//! The bits of an entry's head that eviction, captures and the tier above keep their notes in.

use super::{DEADLINE_BITS, Entry, LAYOUT_FLAGS, NARROW_NEVER};

const PARITY: u8 = 1 << 3;
const STANDING_SHIFT: u8 = 4;

impl Entry {
    /// Twenty bits that say when or how often the key was used.
    #[inline]
    pub fn usage(&self) -> u32 {
        (self.head().word >> DEADLINE_BITS) as u32
    }

    #[inline]
    pub fn set_usage(&mut self, usage: u32) {
        let head = self.head_mut();
        head.word = head.word & NARROW_NEVER | u64::from(usage) << DEADLINE_BITS;
    }

    /// Four bits that say where the key stands in the eviction queues.
    #[inline]
    pub fn standing(&self) -> u8 {
        self.head().flags >> STANDING_SHIFT
    }

    #[inline]
    pub fn set_standing(&mut self, standing: u8) {
        let head = self.head_mut();
        head.flags = head.flags & (LAYOUT_FLAGS | PARITY) | standing << STANDING_SHIFT;
    }

    /// Differs from its stripe's while a capture still lacks this entry.
    #[inline]
    pub fn parity(&self) -> bool {
        self.has(PARITY)
    }

    #[inline]
    pub fn set_parity(&mut self, parity: bool) {
        let head = self.head_mut();
        head.flags = head.flags & !PARITY | if parity { PARITY } else { 0 };
    }

    #[inline]
    pub fn mark(&self) -> u8 {
        self.head().mark
    }

    #[inline]
    pub fn set_mark(&mut self, mark: u8) {
        self.head_mut().mark = mark;
    }
}
