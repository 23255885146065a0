//! The collection types. Small ones are packed in one buffer; large ones are indexed.

mod boxed;
mod element;
mod hash;
mod list;
pub mod packed;
mod records;
mod set;
mod sorted_set;
mod stream;
mod table;
#[cfg(test)]
mod tests;
mod thin;

pub use element::{Element, Encoded};
pub use hash::{Field, FieldPlace, FieldTtl, Fields, Hash};
pub use list::{End, List};
pub use set::{Members, Set};
pub use sorted_set::{Ranked, Scored, SortedSet, Unordered};
pub use stream::{Stream, StreamEntry, StreamId, Trim};
pub use thin::allocation_size;

use crate::Millis;

/// The type of a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// A string of bytes.
    String,
    /// Fields with values.
    Hash,
    /// A sequence.
    List,
    /// Distinct members.
    Set,
    /// Distinct members, ordered by score.
    SortedSet,
    /// A log of entries.
    Stream,
}

impl Kind {
    /// The word that `TYPE` answers with.
    pub const fn name(self) -> &'static str {
        match self {
            Self::String => "string",
            Self::Hash => "hash",
            Self::List => "list",
            Self::Set => "set",
            Self::SortedSet => "zset",
            Self::Stream => "stream",
        }
    }
}

/// A type that a [`Value`] can hold.
pub trait Collection: Default + Into<Value> {
    /// The kind of a key that holds this type.
    const KIND: Kind;
    /// The collection in a value, if it has this type.
    fn of(value: &Value) -> Option<&Self>;
    /// The collection in a value, to be changed, if it has this type.
    fn of_mut(value: &mut Value) -> Option<&mut Self>;
}

/// Declares [`Value`] over types that each have `len`, `encoding` and `heap_bytes`.
macro_rules! collections {
    ($($name:ident),+) => {
        /// The value of any key that is not a string.
        #[derive(Clone)]
        pub enum Value {
            $(#[doc = concat!("A [`", stringify!($name), "`](struct@", stringify!($name), ").")] $name($name),)+
        }

        impl Value {
            /// The type of the value.
            #[inline]
            pub fn kind(&self) -> Kind {
                match self { $(Self::$name(_) => Kind::$name,)+ }
            }

            /// The number of fields, elements, members or entries.
            #[inline]
            pub fn len(&self) -> usize {
                match self { $(Self::$name(inner) => inner.len(),)+ }
            }

            /// The word that `OBJECT ENCODING` answers with.
            pub fn encoding(&self) -> &'static str {
                match self { $(Self::$name(inner) => inner.encoding(),)+ }
            }

            /// The memory that the value owns. It takes constant time.
            #[inline]
            pub fn heap_bytes(&self) -> usize {
                match self { $(Self::$name(inner) => inner.heap_bytes(),)+ }
            }
        }

        $(impl From<$name> for Value {
            fn from(inner: $name) -> Self {
                Self::$name(inner)
            }
        }

        impl Collection for $name {
            const KIND: Kind = Kind::$name;

            #[inline]
            fn of(value: &Value) -> Option<&Self> {
                if let Value::$name(inner) = value { Some(inner) } else { None }
            }

            #[inline]
            fn of_mut(value: &mut Value) -> Option<&mut Self> {
                if let Value::$name(inner) = value { Some(inner) } else { None }
            }
        })+
    };
}

collections!(Hash, List, Set, SortedSet, Stream);

// Two tags and a pointer, with no padding.
const _: () = assert!(size_of::<Value>() <= 10);

impl Value {
    /// Whether it holds nothing.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether its key must go: only a stream exists while it is empty.
    #[inline]
    pub fn is_spent(&self) -> bool {
        self.is_empty() && self.kind() != Kind::Stream
    }

    /// A time that no hash field's deadline is before. `expire_fields` makes it exact.
    #[inline]
    pub fn next_field_deadline(&self) -> Option<Millis> {
        Hash::of(self)?.next_deadline()
    }

    /// Removes the hash fields whose deadline is before `now`, and adds their names to `gone`.
    pub fn expire_fields(&mut self, now: Millis, gone: &mut Vec<Box<[u8]>>) {
        if let Self::Hash(hash) = self {
            hash.expire(now, gone);
        }
    }
}
