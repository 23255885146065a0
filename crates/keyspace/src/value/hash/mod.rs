//! Fields with values, each with a deadline of its own if wanted.

mod large;

use std::iter;

use self::large::Large;
use super::boxed::Boxed;
use super::element::{Element, Encoded};
use super::packed::{self, Packed};
use super::records;
use crate::Millis;

/// Redis's limits for the packed form, so that `OBJECT ENCODING` agrees.
const MAX_PACKED_FIELDS: usize = 512;
const MAX_PACKED_TEXT: usize = 64;

/// A hash. It never looks at the time: the keyspace removes the fields that are due.
#[derive(Clone, Default)]
pub struct Hash(Form);

#[derive(Clone)]
enum Form {
    /// Name and value, for each field.
    Plain(Packed),
    Timed(Boxed<Timed>),
    Large(Boxed<Large>),
}

#[derive(Clone)]
struct Timed {
    /// Name, value and deadline, for each field. An empty text stands for no deadline.
    entries: Packed,
    /// No field's deadline is earlier.
    soonest: Option<Millis>,
}

/// One field of a hash.
#[derive(Clone, Copy, Debug)]
pub struct Field<'a> {
    /// The field's name.
    pub name: Element<'a>,
    /// The field's value.
    pub value: Element<'a>,
    /// The last millisecond in which the field exists.
    pub deadline: Option<Millis>,
}

/// What a write does to a field's deadline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldTtl {
    /// The field keeps the deadline that it has.
    Keep,
    /// The field gets this deadline, or none.
    Set(Option<Millis>),
}

impl FieldTtl {
    #[inline]
    fn apply(self, old: Option<Millis>) -> Option<Millis> {
        match self {
            Self::Keep => old,
            Self::Set(new) => new,
        }
    }
}

/// Where a field is. It is valid until the hash next changes.
#[derive(Clone, Copy)]
pub struct FieldPlace(usize);

impl Default for Form {
    fn default() -> Self {
        Self::Plain(Packed::default())
    }
}

/// The two ways in which a hash is read.
enum Layout<'a> {
    /// The entries, and how many make a field.
    Packed(&'a Packed, usize),
    Large(&'a Large),
}

impl Hash {
    #[inline]
    fn layout(&self) -> Layout<'_> {
        match &self.0 {
            Form::Plain(entries) => Layout::Packed(entries, 2),
            Form::Timed(timed) => Layout::Packed(&timed.entries, 3),
            Form::Large(large) => Layout::Large(large),
        }
    }

    /// The number of fields.
    #[inline]
    pub fn len(&self) -> usize {
        match self.layout() {
            Layout::Packed(entries, stride) => entries.len() / stride,
            Layout::Large(large) => large.table.len(),
        }
    }

    /// Whether there are no fields.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Redis's name for the way that it is stored.
    pub fn encoding(&self) -> &'static str {
        match self.0 {
            Form::Plain(_) => "listpack",
            Form::Timed(_) => "listpackex",
            Form::Large(_) => "hashtable",
        }
    }

    /// The memory that it owns.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        match &self.0 {
            Form::Plain(entries) => entries.heap_bytes(),
            Form::Timed(timed) => size_of::<Timed>() + timed.entries.heap_bytes(),
            Form::Large(large) => large.heap_bytes(),
        }
    }

    /// Finds a field, so that it can be read and then changed with one search.
    #[inline]
    pub fn find(&self, name: &[u8]) -> Option<FieldPlace> {
        match self.layout() {
            Layout::Packed(entries, stride) => entries
                .find(&Encoded::text(name), stride)
                .map(|(index, _)| index),
            Layout::Large(large) => large.table.find(name).ok(),
        }
        .map(FieldPlace)
    }

    /// The field at a place.
    #[inline]
    pub fn at(&self, place: FieldPlace) -> Field<'_> {
        match self.layout() {
            Layout::Packed(entries, stride) => {
                next_field(&mut entries.starting_at(place.0), stride).expect("a field's place")
            }
            Layout::Large(large) => large::field(large.table.get(place.0)),
        }
    }

    /// The field with this name.
    #[inline]
    pub fn field(&self, name: &[u8]) -> Option<Field<'_>> {
        self.find(name).map(|place| self.at(place))
    }

    /// The value of a field.
    #[inline]
    pub fn get(&self, name: &[u8]) -> Option<Element<'_>> {
        self.field(name).map(|field| field.value)
    }

    /// The fields. `nth` takes one step in a large hash.
    pub fn iter(&self) -> Fields<'_> {
        Fields(match self.layout() {
            Layout::Packed(entries, stride) => Walk::Packed(entries.iter(), stride),
            Layout::Large(large) => Walk::Large(large.table.iter()),
        })
    }

    /// One step of a scan from cursor 0 back to 0, which gives every field that stays throughout.
    pub fn scan(&self, cursor: u64, count: usize) -> (Fields<'_>, u64) {
        let Form::Large(large) = &self.0 else {
            return (self.iter(), 0);
        };
        let (records, cursor) = large.table.scan(cursor, count);
        (Fields(Walk::Large(records)), cursor)
    }

    /// Sets a field, with no deadline, and tells whether it is new.
    #[inline]
    pub fn insert(&mut self, name: &[u8], value: &[u8]) -> bool {
        self.set(name, value, FieldTtl::Set(None))
    }

    /// Sets a field, and tells whether it is new.
    pub fn set(&mut self, name: &[u8], value: &[u8], ttl: FieldTtl) -> bool {
        if let Form::Large(large) = &mut self.0 {
            return large.set(name, value, ttl);
        }
        if let Some(place) = self.find(name) {
            self.set_at(place, Some(value), ttl);
            return false;
        }
        if self.len() == MAX_PACKED_FIELDS || name.len().max(value.len()) > MAX_PACKED_TEXT {
            return self.enlarge().set(name, value, ttl);
        }
        let deadline = ttl.apply(None);
        let (entries, stride) = self.packed_for(deadline);
        entries.extend(
            &[
                Encoded::text(name),
                Encoded::text(value),
                encode_deadline(deadline),
            ][..stride],
        );
        true
    }

    /// Changes the field at a place. A value of `None` stays as it is.
    pub fn set_at(&mut self, mut place: FieldPlace, value: Option<&[u8]>, ttl: FieldTtl) {
        if let Form::Large(large) = &mut self.0 {
            return large.set_at(place.0, value, ttl);
        }
        if let Some(value) = value.filter(|value| value.len() > MAX_PACKED_TEXT) {
            let name = self.at(place).name.to_vec();
            self.enlarge().set(&name, value, ttl);
            return;
        }
        let deadline = ttl.apply(None);
        if let (Form::Plain(_), Some(_)) = (&self.0, deadline) {
            place.0 = place.0 / 2 * 3;
        }
        let (entries, stride) = self.packed_for(deadline);
        if stride == 3 && ttl != FieldTtl::Keep {
            entries.replace(place.0 + 2, 1, &[encode_deadline(deadline)]);
        }
        if let Some(value) = value {
            entries.replace(place.0 + 1, 1, &[Encoded::text(value)]);
        }
    }

    /// Removes a field, and tells whether it was there.
    pub fn remove(&mut self, name: &[u8]) -> bool {
        match &mut self.0 {
            Form::Large(large) => large.remove(name),
            _ => self.find(name).map(|place| self.remove_at(place)).is_some(),
        }
    }

    /// Removes the field at a place.
    pub fn remove_at(&mut self, place: FieldPlace) {
        match &mut self.0 {
            Form::Plain(entries) => entries.remove(place.0, 2),
            Form::Timed(timed) => timed.entries.remove(place.0, 3),
            Form::Large(large) => large.remove_at(place.0),
        }
    }

    /// A time that no field's deadline is before, or `None` if no field has one.
    #[inline]
    pub fn next_deadline(&self) -> Option<Millis> {
        match &self.0 {
            Form::Plain(_) => None,
            Form::Timed(timed) => timed.soonest,
            Form::Large(large) => large.next_deadline(),
        }
    }

    /// Removes the fields whose deadline is before `now`, and makes `next_deadline` exact.
    pub fn expire(&mut self, now: Millis, gone: &mut Vec<Box<[u8]>>) {
        match &mut self.0 {
            Form::Plain(_) => {}
            Form::Timed(timed) => timed.expire(now, gone),
            Form::Large(large) => large.expire(now, gone),
        }
    }

    /// The packed entries and their stride, in a form that can hold `deadline`.
    fn packed_for(&mut self, deadline: Option<Millis>) -> (&mut Packed, usize) {
        if let (Form::Plain(_), Some(_)) = (&self.0, deadline) {
            let mut entries = Packed::default();
            for Field { name, value, .. } in self.iter() {
                entries.extend(&[
                    Encoded::text(&name),
                    Encoded::text(&value),
                    encode_deadline(None),
                ]);
            }
            self.0 = Form::Timed(Boxed::new(Timed {
                entries,
                soonest: None,
            }));
        }
        match &mut self.0 {
            Form::Plain(entries) => (entries, 2),
            Form::Timed(timed) => {
                timed.soonest = iter::chain(timed.soonest, deadline).min();
                (&mut timed.entries, 3)
            }
            Form::Large(_) => unreachable!("callers handle the large form first"),
        }
    }

    fn enlarge(&mut self) -> &mut Large {
        let mut large = Boxed::<Large>::default();
        for field in self.iter() {
            large.set(&field.name, &field.value, FieldTtl::Set(field.deadline));
        }
        self.0 = Form::Large(large);
        let Form::Large(large) = &mut self.0 else {
            unreachable!("just set")
        };
        large
    }
}

impl Timed {
    fn expire(&mut self, now: Millis, gone: &mut Vec<Box<[u8]>>) {
        self.soonest = None;
        let (mut entries, mut due) = (self.entries.iter(), Vec::new());
        while let Some(Field { name, deadline, .. }) = next_field(&mut entries, 3) {
            if deadline.is_some_and(|deadline| deadline < now) {
                gone.push(Box::from(&*name));
                due.push(self.entries.len() - entries.len() - 3);
            } else {
                self.soonest = iter::chain(self.soonest, deadline).min();
            }
        }
        for index in due.into_iter().rev() {
            self.entries.remove(index, 3);
        }
    }
}

#[inline]
fn encode_deadline(deadline: Option<Millis>) -> Encoded<'static> {
    deadline.map_or(Encoded::text(b""), Encoded::integer)
}

#[inline]
fn next_field<'a>(entries: &mut packed::Iter<'a>, stride: usize) -> Option<Field<'a>> {
    let (name, value) = (entries.next()?, entries.next()?);
    Some(Field {
        name,
        value,
        deadline: if stride == 3 {
            entries.next_integer()
        } else {
            None
        },
    })
}

/// The fields of a [`Hash`](struct@Hash).
#[derive(Clone)]
pub struct Fields<'a>(Walk<'a>);

#[derive(Clone)]
enum Walk<'a> {
    Packed(packed::Iter<'a>, usize),
    Large(records::Iter<'a>),
}

impl<'a> Iterator for Fields<'a> {
    type Item = Field<'a>;

    #[inline]
    fn next(&mut self) -> Option<Field<'a>> {
        self.nth(0)
    }

    #[inline]
    fn nth(&mut self, skipped: usize) -> Option<Field<'a>> {
        match &mut self.0 {
            Walk::Packed(entries, stride) => {
                entries.pass(skipped.saturating_mul(*stride));
                next_field(entries, *stride)
            }
            Walk::Large(records) => records.nth(skipped).map(large::field),
        }
    }
}
