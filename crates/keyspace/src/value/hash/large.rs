//! A hash that has outgrown its packed form.

use std::collections::BTreeSet;

use super::{Field, FieldTtl};
use crate::Millis;
use crate::value::table::{Record, Table};
use crate::value::thin::ThinBytes;

/// What one entry of the deadline tree takes, on average.
const DEADLINE_BYTES: usize = 28;
const HAS_DEADLINE: u8 = 0x80;
/// A name length that says the real one is in the next four bytes.
const LONG_NAME: u8 = 0x7f;

/// A byte with the name's length and a flag, the name, the value, and the deadline if flagged.
#[derive(Clone)]
pub(super) struct FieldRecord(ThinBytes);

impl FieldRecord {
    fn new(name: &[u8], value: &[u8], deadline: Option<Millis>) -> Self {
        let short_len = name.len().min(usize::from(LONG_NAME)) as u8;
        let long_len = (name.len() as u32).to_le_bytes();
        let long_len = if short_len == LONG_NAME {
            &long_len[..]
        } else {
            &[]
        };
        let flag = if deadline.is_some() { HAS_DEADLINE } else { 0 };
        let deadline = deadline.map(Millis::to_le_bytes);
        let deadline = deadline.as_ref().map_or(&[][..], |bytes| bytes);
        Self(ThinBytes::concat(&[
            &[short_len | flag],
            long_len,
            name,
            value,
            deadline,
        ]))
    }

    /// The name, and all that follows it.
    #[inline]
    fn split_name(&self) -> (&[u8], &[u8]) {
        let bytes = &*self.0;
        match bytes[0] & LONG_NAME {
            LONG_NAME => {
                let (len, rest) = bytes[1..]
                    .split_first_chunk()
                    .expect("a long name's length");
                rest.split_at(u32::from_le_bytes(*len) as usize)
            }
            len => bytes[1..].split_at(usize::from(len)),
        }
    }

    #[inline]
    fn deadline(&self) -> Option<Millis> {
        let bytes = self
            .0
            .last_chunk()
            .filter(|_| self.0[0] & HAS_DEADLINE != 0)?;
        Some(Millis::from_le_bytes(*bytes))
    }

    #[inline]
    fn value(&self) -> &[u8] {
        let rest = self.split_name().1;
        &rest[..rest.len() - self.deadline().map_or(0, |_| size_of::<Millis>())]
    }

    #[inline]
    pub(super) fn field(&self) -> Field<'_> {
        Field {
            name: self.key().into(),
            value: self.value().into(),
            deadline: self.deadline(),
        }
    }

    /// Overwrites in place what keeps its size. A value of `None` stays as it is.
    fn set(&mut self, value: Option<&[u8]>, deadline: Option<Millis>) {
        let old_len = self.value().len();
        if deadline.is_some() != self.deadline().is_some()
            || value.is_some_and(|value| value.len() != old_len)
        {
            *self = Self::new(self.key(), value.unwrap_or(self.value()), deadline);
            return;
        }
        let start = self.0.len() - self.split_name().1.len();
        let (old_value, old_deadline) = self.0[start..].split_at_mut(old_len);
        if let Some(value) = value {
            old_value.copy_from_slice(value);
        }
        if let Some(deadline) = deadline {
            old_deadline.copy_from_slice(&deadline.to_le_bytes());
        }
    }
}

impl Record for FieldRecord {
    #[inline]
    fn key(&self) -> &[u8] {
        self.split_name().0
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        self.0.heap_bytes()
    }
}

#[derive(Clone, Default)]
pub(super) struct Large {
    pub(super) table: Table<FieldRecord>,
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
                let position = self
                    .table
                    .insert(vacancy, FieldRecord::new(name, value, deadline));
                self.move_deadline(position, None, deadline);
                true
            }
        }
    }

    pub(super) fn set_at(&mut self, position: usize, value: Option<&[u8]>, ttl: FieldTtl) {
        let old = self.table.records()[position].deadline();
        let new = ttl.apply(old);
        self.table.update(position, |record| record.set(value, new));
        self.move_deadline(position, old, new);
    }

    pub(super) fn remove(&mut self, name: &[u8]) -> bool {
        self.table
            .remove(name)
            .map(|(position, record)| self.forget(position, &record))
            .is_some()
    }

    pub(super) fn remove_at(&mut self, position: usize) -> FieldRecord {
        let record = self.table.remove_at(position);
        self.forget(position, &record);
        record
    }

    pub(super) fn expire(&mut self, now: Millis, gone: &mut Vec<Box<[u8]>>) {
        while let Some(&(_, position)) = self
            .deadlines
            .first()
            .filter(|(deadline, _)| *deadline < now)
        {
            gone.push(self.remove_at(position as usize).key().into());
        }
    }

    /// Drops the deadline of a removed record, and follows the record that took its position.
    fn forget(&mut self, position: usize, removed: &FieldRecord) {
        if self.deadlines.is_empty() {
            return;
        }
        self.move_deadline(position, removed.deadline(), None);
        let moved = self
            .table
            .records()
            .get(position)
            .and_then(FieldRecord::deadline);
        self.move_deadline(self.table.records().len(), moved, None);
        self.move_deadline(position, None, moved);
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
