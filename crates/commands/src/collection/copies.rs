//! Elements that must outlive the lookup of their key.

use smallvec::SmallVec;

/// A sequence of byte strings in one buffer. A few short ones need no allocation.
#[derive(Default)]
pub struct Copies {
    bytes: SmallVec<[u8; 128]>,
    ends: SmallVec<[usize; 4]>,
}

impl Copies {
    /// Adds a copy of `element`.
    #[inline]
    pub fn push(&mut self, element: &[u8]) {
        self.bytes.extend_from_slice(element);
        self.ends.push(self.bytes.len());
    }

    /// The copies, in order.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        let mut start = 0;
        self.ends
            .iter()
            .map(move |&end| &self.bytes[std::mem::replace(&mut start, end)..end])
    }

    /// Hands `record` the commands that are `name`, `key` and, among them, all the copies.
    pub fn in_commands(&self, name: &[u8], key: &[u8], mut record: impl FnMut(&[&[u8]])) {
        let mut elements = self.iter();
        while elements.len() > 0 {
            let mut command = SmallVec::<[&[u8]; 8]>::from_slice(&[name, key]);
            command.extend(elements.by_ref().take(super::MAX_RECORDED_ELEMENTS));
            record(&command);
        }
    }
}

impl<T: AsRef<[u8]>> FromIterator<T> for Copies {
    fn from_iter<I: IntoIterator<Item = T>>(elements: I) -> Self {
        let mut copies = Self::default();
        for element in elements {
            copies.push(element.as_ref());
        }
        copies
    }
}
