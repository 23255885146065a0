//! Distinct members in no promised order.

mod integers;

use std::ops::Range;

use self::integers::Integers;
use super::boxed::Boxed;
use super::element::{Element, Encoded, canonical_integer};
use super::packed::{self, Packed};
use super::records;
use super::table::Table;

/// Redis's limits for the small forms, so that `OBJECT ENCODING` agrees.
const MAX_INTEGERS: usize = 512;
const MAX_PACKED_MEMBERS: usize = 128;
const MAX_PACKED_TEXT: usize = 64;

/// A set.
#[derive(Clone)]
pub struct Set(Form);

#[derive(Clone)]
enum Form {
    Integers(Integers),
    Packed(Packed),
    Large(Boxed<Table>),
}

impl Default for Set {
    fn default() -> Self {
        Self(Form::Integers(Integers::default()))
    }
}

impl Set {
    /// A set of `members`, which all differ. A large one keeps their order.
    pub fn of_distinct(members: &[Element]) -> Self {
        if members.len() <= MAX_INTEGERS {
            return members.iter().collect();
        }
        let mut table = Table::with_capacity(members.len());
        for member in members {
            table.push(member, [&[]; 2]);
        }
        Self(Form::Large(Boxed::new(table)))
    }

    /// The number of members.
    #[inline]
    pub fn len(&self) -> usize {
        match &self.0 {
            Form::Integers(integers) => integers.len(),
            Form::Packed(entries) => entries.len(),
            Form::Large(table) => table.len(),
        }
    }

    /// Whether there are no members.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Redis's name for the way that it is stored.
    pub fn encoding(&self) -> &'static str {
        match self.0 {
            Form::Integers(_) => "intset",
            Form::Packed(_) => "listpack",
            Form::Large(_) => "hashtable",
        }
    }

    /// The memory that it owns.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        match &self.0 {
            Form::Integers(integers) => integers.heap_bytes(),
            Form::Packed(entries) => entries.heap_bytes(),
            Form::Large(table) => table.heap_bytes(),
        }
    }

    /// Whether this is a member.
    #[inline]
    pub fn contains(&self, member: &[u8]) -> bool {
        match &self.0 {
            Form::Integers(integers) => {
                canonical_integer(member).is_some_and(|wanted| integers.search(wanted).is_ok())
            }
            Form::Packed(entries) => entries.find(&Encoded::text(member), 1).is_some(),
            Form::Large(table) => table.find(member).is_ok(),
        }
    }

    /// Whether each of the first `N` of these is a member. In a large set it is much quicker than
    /// asking for one after another.
    #[inline]
    pub fn contains_each<const N: usize>(&self, members: &[Element]) -> [bool; N] {
        match &self.0 {
            Form::Large(table) => table.contains_each(members),
            _ => std::array::from_fn(|index| {
                members
                    .get(index)
                    .is_some_and(|member| self.contains(member))
            }),
        }
    }

    /// The members. `nth` takes one step in a large set.
    pub fn iter(&self) -> Members<'_> {
        Members(match &self.0 {
            Form::Integers(integers) => Walk::Integers(integers, 0..integers.len()),
            Form::Packed(entries) => Walk::Packed(entries.iter()),
            Form::Large(table) => Walk::Large(table.iter()),
        })
    }

    /// One step of a scan from cursor 0 back to 0, which gives every member that stays throughout.
    pub fn scan(&self, cursor: u64, count: usize) -> (Members<'_>, u64) {
        let Form::Large(table) = &self.0 else {
            return (self.iter(), 0);
        };
        let (records, cursor) = table.scan(cursor, count);
        (Members(Walk::Large(records)), cursor)
    }

    /// Adds a member, and tells whether it is new.
    pub fn insert(&mut self, member: &[u8]) -> bool {
        let fits_packed = |len| len < MAX_PACKED_MEMBERS && member.len() <= MAX_PACKED_TEXT;
        match &mut self.0 {
            Form::Integers(integers) => {
                match canonical_integer(member).map(|new| (new, integers.search(new))) {
                    Some((_, Ok(_))) => return false,
                    Some((new, Err(index))) if integers.len() < MAX_INTEGERS => {
                        integers.insert(index, new)
                    }
                    None if fits_packed(integers.len()) => {
                        let mut entries = Packed::default();
                        for index in 0..integers.len() {
                            entries.extend(&[Encoded::integer(integers.get(index))]);
                        }
                        entries.extend(&[Encoded::text(member)]);
                        self.0 = Form::Packed(entries);
                    }
                    _ => self.enlarge_with(member),
                }
            }
            Form::Packed(entries) => {
                let encoded = Encoded::text(member);
                if entries.find(&encoded, 1).is_some() {
                    return false;
                } else if fits_packed(entries.len()) {
                    entries.extend(&[encoded]);
                } else {
                    self.enlarge_with(member);
                }
            }
            Form::Large(table) => {
                let Err(vacancy) = table.find(member) else {
                    return false;
                };
                table.insert(vacancy, member, [&[]; 2]);
            }
        }
        true
    }

    /// Removes a member, and tells whether it was there.
    pub fn remove(&mut self, member: &[u8]) -> bool {
        match &mut self.0 {
            Form::Integers(integers) => {
                let index =
                    canonical_integer(member).and_then(|wanted| integers.search(wanted).ok());
                index.map(|index| integers.remove(index)).is_some()
            }
            Form::Packed(entries) => {
                let found = entries.find(&Encoded::text(member), 1);
                let index = found.map(|(index, _)| index);
                index.map(|index| entries.remove(index, 1)).is_some()
            }
            Form::Large(table) => table.remove(member),
        }
    }

    /// Shows the member with an index below `len()` to `take`, and removes it.
    pub fn remove_at<T>(&mut self, index: usize, take: impl FnOnce(&[u8]) -> T) -> T {
        let taken = take(&self.iter().nth(index).expect("an index below the length"));
        match &mut self.0 {
            Form::Integers(integers) => integers.remove(index),
            Form::Packed(entries) => entries.remove(index, 1),
            Form::Large(table) => table.remove_at(index),
        }
        taken
    }

    fn enlarge_with(&mut self, member: &[u8]) {
        let mut large = Self(Form::Large(Boxed::default()));
        for member in self.iter().chain([member.into()]) {
            large.insert(&member);
        }
        *self = large;
    }
}

impl<T: AsRef<[u8]>> FromIterator<T> for Set {
    fn from_iter<I: IntoIterator<Item = T>>(members: I) -> Self {
        let mut set = Self::default();
        for member in members {
            set.insert(member.as_ref());
        }
        set
    }
}

/// The members of a [`Set`].
#[derive(Clone)]
pub struct Members<'a>(Walk<'a>);

#[derive(Clone)]
enum Walk<'a> {
    Integers(&'a Integers, Range<usize>),
    Packed(packed::Iter<'a>),
    Large(records::Iter<'a>),
}

impl<'a> Iterator for Members<'a> {
    type Item = Element<'a>;

    #[inline]
    fn next(&mut self) -> Option<Element<'a>> {
        self.nth(0)
    }

    #[inline]
    fn nth(&mut self, skipped: usize) -> Option<Element<'a>> {
        match &mut self.0 {
            Walk::Integers(integers, indexes) => {
                indexes.nth(skipped).map(|index| integers.get(index).into())
            }
            Walk::Packed(entries) => entries.nth(skipped),
            Walk::Large(records) => records.nth(skipped).map(|record| record.key.into()),
        }
    }
}
