//! The bytes of a job.

use std::ops::Deref;
use std::sync::Arc;

use holdover_keyspace::{LEAST_SHARED_BYTES, SharedText, View};

/// One request or several, as well-formed RESP arrays. Steps that borrow a clone let their job move.
#[derive(Clone)]
pub(super) enum Requests {
    Short(Arc<[u8]>),
    /// The socket writes from these very bytes, and a key may keep them.
    Long(SharedText),
}

impl Requests {
    /// `input` is the buffer that `bytes` came in, if that may be kept.
    #[inline]
    pub fn new(bytes: &[u8], input: Option<&Arc<Vec<u8>>>) -> Self {
        if bytes.len() < LEAST_SHARED_BYTES {
            return Self::Short(bytes.into());
        }
        let kept = input.and_then(|input| SharedText::within(input, bytes));
        Self::Long(kept.unwrap_or_else(|| bytes.to_vec().into()))
    }

    /// The buffer that a key may keep.
    #[inline]
    pub fn buffer(&self) -> Option<&Arc<Vec<u8>>> {
        match self {
            Self::Short(_) => None,
            Self::Long(bytes) => Some(bytes.buffer()),
        }
    }

    /// Lets a write on `view` store a long string without copying it.
    #[inline]
    pub fn offer_to(&self, view: &mut View) {
        if let Some(buffer) = self.buffer() {
            view.offer(buffer.clone());
        }
    }
}

impl Deref for Requests {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Short(bytes) => bytes,
            Self::Long(bytes) => bytes,
        }
    }
}
