//! Changing a string where it lies.

use std::ptr;

use super::{ALIGN, Entry, OBJECT, PLACEHOLDER};
use crate::shared::suits;

impl Entry {
    /// Sets the length of a text that is not shared, if the allocation suits it. New bytes are the caller's to write.
    #[inline(always)]
    fn try_set_len(&mut self, len: usize) -> bool {
        if self.has(OBJECT | PLACEHOLDER) {
            return false;
        }
        let (_, key_end, old_len) = self.extent();
        if let Some(sizes) = self.sizes_mut() {
            let suits = suits(sizes.capacity as usize, old_len, len);
            if suits {
                sizes.text_len = len as u32;
            }
            return suits;
        }
        // The length of a narrow entry also gives the layout that it is freed with.
        let suits =
            len < 256 && (key_end + len).div_ceil(ALIGN) == (key_end + old_len).div_ceil(ALIGN);
        if suits {
            self.head_mut().text_len = len as u8;
        }
        suits
    }

    /// Replaces a string in place, if the allocation suits the new one.
    #[inline(always)]
    pub fn try_overwrite(&mut self, text: &[u8]) -> bool {
        if let Some(shared) = self.shared_text_mut() {
            let suits = shared.try_resize(text.len());
            if suits {
                self.text_mut().copy_from_slice(text);
            }
            return suits;
        }
        let suits = self.try_set_len(text.len());
        if suits {
            // SAFETY: `try_set_len` found room for this length after the key.
            unsafe {
                ptr::copy_nonoverlapping(text.as_ptr(), self.at(self.extent().1), text.len())
            };
        }
        suits
    }

    /// Cuts a string, or extends it with zeros, if the allocation suits the new length.
    pub fn try_resize(&mut self, len: usize) -> bool {
        if let Some(shared) = self.shared_text_mut() {
            return shared.try_resize(len);
        }
        let (_, start, old_len) = self.extent();
        let suits = self.try_set_len(len);
        if suits && len > old_len {
            // SAFETY: `try_set_len` found room for this length after the key.
            unsafe { self.at(start + old_len).write_bytes(0, len - old_len) };
        }
        suits
    }
}
