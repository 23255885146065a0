//! What happened to a key, as keyspace notifications name it.

/// A change to a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    /// The class that subscribers select it by.
    pub class: EventClass,
    /// Such as `"lpush"`.
    pub name: &'static str,
}

/// A class of events. Its value is its letter in `notify-keyspace-events`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum EventClass {
    Generic = b'g',
    String = b'$',
    List = b'l',
    Set = b's',
    Hash = b'h',
    SortedSet = b'z',
    Stream = b't',
    Expired = b'x',
    Evicted = b'e',
    New = b'n',
}

impl Event {
    /// The key's deadline passed.
    pub const EXPIRED: Self = Self::new(EventClass::Expired, "expired");
    /// The key was dropped for want of memory.
    pub const EVICTED: Self = Self::new(EventClass::Evicted, "evicted");
    /// The key came into being.
    pub const NEW: Self = Self::new(EventClass::New, "new");
    /// The key was deleted.
    pub const DELETED: Self = Self::generic("del");

    const fn new(class: EventClass, name: &'static str) -> Self {
        Self { class, name }
    }

    /// An event for keys of any type.
    pub const fn generic(name: &'static str) -> Self {
        Self::new(EventClass::Generic, name)
    }

    /// An event for strings.
    pub const fn string(name: &'static str) -> Self {
        Self::new(EventClass::String, name)
    }

    /// An event for lists.
    pub const fn list(name: &'static str) -> Self {
        Self::new(EventClass::List, name)
    }

    /// An event for sets.
    pub const fn set(name: &'static str) -> Self {
        Self::new(EventClass::Set, name)
    }

    /// An event for hashes.
    pub const fn hash(name: &'static str) -> Self {
        Self::new(EventClass::Hash, name)
    }

    /// An event for sorted sets.
    pub const fn sorted_set(name: &'static str) -> Self {
        Self::new(EventClass::SortedSet, name)
    }

    /// An event for streams.
    pub const fn stream(name: &'static str) -> Self {
        Self::new(EventClass::Stream, name)
    }
}
