//! A hash that has outgrown its packed form.

use std::collections::BTreeSet;

use super::{Field, FieldTtl};
use crate::Millis;
use crate::value::records::Record;
use crate::value::table::Table;

/// What one entry of the deadline tree takes, on average.
const DEADLINE_BYTES: usize = 28;
const TIMED_TRAILER_LEN: usize = size_of::<Millis>() + 1;

/// What follows the value in a record's payload: a 0, or the deadline and a 1.
struct Trailer([u8; TIMED_TRAILER_LEN]);

impl Trailer {
    #[inline]
    fn new(deadline: Option<Millis>) -> Self {
        let mut bytes = [deadline.is_some().into(); TIMED_TRAILER_LEN];
        bytes[..size_of::<Millis>()].copy_from_slice(&deadline.unwrap_or(0).to_le_bytes());
        Self(bytes)
    }

    #[inline]
    fn bytes(&self) -> &[u8] {
        if self.0.last() == Some(&0) {
            &[0]
        } else {
            &self.0
        }
    }
}

/// The value and the deadline in a payload.
#[inline]
fn split(payload: &[u8]) -> (&[u8], Option<Millis>) {
    match payload.split_last_chunk::<TIMED_TRAILER_LEN>() {
        Some((value, [deadline @ .., 1])) => (value, Some(Millis::from_le_bytes(*deadline))),
        _ => (&payload[..payload.len() - 1], None),
    }
}

#[inline]
pub(super) fn field(record: Record<'_>) -> Field<'_> {
    let (value, deadline) = split(record.payload);
    Field {
        name: record.key.into(),
        value: value.into(),
        deadline,
    }
}

#[derive(Clone, Default)]
pub(super) struct Large {
    pub(super) table: Table,
    /// The positions of the fields that have a deadline, soonest first.
    deadlines: BTreeSet<(Millis, u32)>,
}

impl Large {
    pub(super) fn heap_bytes(&self) -> usize {
        self.table.heap_bytes()
            + size_of_val(&self.deadlines)
            + self.deadlines.len() * DEADLINE_BYTES
    }

    pub(super) fn next_deadline(&self) -> Option<Millis> {
        self.deadlines.first().map(|&(deadline, _)| deadline)
    }

    /// Sets a field, and tells whether it is new.
    pub(super) fn set(&mut self, name: &[u8], value: &[u8], ttl: FieldTtl) -> bool {
        match self.table.find(name) {
            Ok(position) => {
                self.set_at(position, Some(value), ttl);
                false
            }
            Err(vacancy) => {
                let deadline = ttl.apply(None);
                let position =
                    self.table
                        .insert(vacancy, name, [value, Trailer::new(deadline).bytes()]);
                self.move_deadline(position, None, deadline);
                true
            }
        }
    }

    pub(super) fn set_at(&mut self, position: usize, value: Option<&[u8]>, ttl: FieldTtl) {
        let payload = self.table.get(position).payload;
        let (old_value, old) = split(payload);
        let (trailer, new) = (old_value.len()..payload.len(), ttl.apply(old));
        if new != old {
            self.table
                .splice_payload(position, trailer.clone(), Trailer::new(new).bytes());
            self.move_deadline(position, old, new);
        }
        if let Some(value) = value {
            self.table.splice_payload(position, 0..trailer.start, value);
        }
    }

    pub(super) fn remove(&mut self, name: &[u8]) -> bool {
        if self.deadlines.is_empty() {
            return self.table.remove(name);
        }
        self.table
            .find(name)
            .map(|position| self.remove_at(position))
            .is_ok()
    }

    pub(super) fn remove_at(&mut self, position: usize) {
        let last = self.table.len() - 1;
        let [removed, moved] = [position, last].map(|at| split(self.table.get(at).payload).1);
        self.move_deadline(position, removed, None);
        if position != last {
            self.move_deadline(last, moved, None);
            self.move_deadline(position, None, moved);
        }
        self.table.remove_at(position);
    }

    pub(super) fn expire(&mut self, now: Millis, gone: &mut Vec<Box<[u8]>>) {
        while let Some(&(_, position)) = self
            .deadlines
            .first()
            .filter(|(deadline, _)| *deadline < now)
        {
            gone.push(self.table.get(position as usize).key.into());
            self.remove_at(position as usize);
        }
    }

    #[inline]
    fn move_deadline(&mut self, position: usize, old: Option<Millis>, new: Option<Millis>) {
        if let Some(old) = old {
            self.deadlines.remove(&(old, position as u32));
        }
        if let Some(new) = new {
            self.deadlines.insert((new, position as u32));
        }
    }
}
