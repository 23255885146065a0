//! What a lookup shows of a live key.

use crate::entry::Entry;
use crate::eviction::UsageClock;
use crate::value::{Collection, Kind, Value};
use crate::{Millis, SharedText};

/// The key holds another type than the command works on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WrongType;

/// A borrowed value.
#[derive(Clone, Copy)]
pub enum Content<'a> {
    /// A string.
    Text(&'a [u8]),
    /// A collection.
    Value(&'a Value),
}

/// An owned value.
#[derive(Clone)]
pub enum Stored {
    /// A string.
    Text(SharedText),
    /// A collection.
    Value(Value),
}

impl Stored {
    /// The value, borrowed.
    pub fn content(&self) -> Content<'_> {
        match self {
            Self::Text(text) => Content::Text(text),
            Self::Value(value) => Content::Value(value),
        }
    }
}

/// A live key.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    entry: &'a Entry,
    clock: UsageClock,
}

impl<'a> Item<'a> {
    #[inline]
    pub(crate) fn new(entry: &'a Entry, clock: UsageClock) -> Self {
        Self { entry, clock }
    }

    /// Its name.
    #[inline]
    pub fn key(&self) -> &'a [u8] {
        self.entry.key()
    }

    /// The last millisecond in which it lives.
    #[inline]
    pub fn deadline(&self) -> Option<Millis> {
        self.entry.deadline()
    }

    /// Its type.
    #[inline]
    pub fn kind(&self) -> Kind {
        self.entry.value().map_or(Kind::String, Value::kind)
    }

    /// Its value.
    #[inline]
    pub fn content(&self) -> Content<'a> {
        self.entry
            .value()
            .map_or_else(|| Content::Text(self.entry.text()), Content::Value)
    }

    /// Its value as a string.
    #[inline]
    pub fn text(&self) -> Result<&'a [u8], WrongType> {
        if self.entry.value().is_some() {
            Err(WrongType)
        } else {
            Ok(self.entry.text())
        }
    }

    /// Its value, if that is a string long enough to be shared: about 8 KiB.
    #[inline]
    pub fn shared_text(&self) -> Option<&'a SharedText> {
        self.entry.shared_text()
    }

    /// Its value as a collection of one type.
    #[inline]
    pub fn collection<T: Collection>(&self) -> Result<&'a T, WrongType> {
        self.entry.value().and_then(T::of).ok_or(WrongType)
    }

    /// A copy of its value.
    pub fn to_stored(&self) -> Stored {
        match self.content() {
            Content::Text(_) => Stored::Text(self.entry.to_shared_text()),
            Content::Value(value) => Stored::Value(value.clone()),
        }
    }

    /// Seconds since it was last used. Meaningful unless the policy counts frequency.
    pub fn idle_seconds(&self) -> u64 {
        self.clock.idle_seconds(self.entry.usage())
    }

    /// Redis's logarithmic count of its uses. Meaningful when the policy counts frequency.
    pub fn frequency(&self) -> u8 {
        self.clock.frequency(self.entry.usage())
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.entry.bytes()
    }
}
