//! A box that can lie at any address, so that a value follows its key with no padding.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

/// Like `Box<T>`, but the pointer needs no alignment. What it points to is aligned as usual.
#[repr(C, packed)]
pub(super) struct Boxed<T>(NonNull<T>);

// SAFETY: it owns its `T`, as a `Box<T>` does.
unsafe impl<T: Send> Send for Boxed<T> {}
// SAFETY: a shared reference gives only `&T`.
unsafe impl<T: Sync> Sync for Boxed<T> {}

impl<T> Boxed<T> {
    pub(super) fn new(inner: T) -> Self {
        Self(Box::leak(Box::new(inner)).into())
    }
}

impl<T> Deref for Boxed<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the pointer came from a `Box`, which lives as long as `self`.
        unsafe { { self.0 }.as_ref() }
    }
}

impl<T> DerefMut for Boxed<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as in `deref`, and `self` is borrowed exclusively.
        unsafe { { self.0 }.as_mut() }
    }
}

impl<T: Clone> Clone for Boxed<T> {
    fn clone(&self) -> Self {
        Self::new(T::clone(self))
    }
}

impl<T: Default> Default for Boxed<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> Drop for Boxed<T> {
    fn drop(&mut self) {
        // SAFETY: the pointer came from a `Box`, and this is its last use.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}
