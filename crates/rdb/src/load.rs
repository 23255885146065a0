//! Fills a keyspace from a file.

use std::ops::Range;

use holdover_keyspace::{DATABASES, Expiry, Millis, Stored, Ttl, View};

use crate::{Decoded, Entry, Error, Reader};

/// Strings are inserted this many at a time, so that their cache misses overlap.
const BATCH_KEYS: usize = 32;
/// A longer string is not worth copying into a batch.
const BATCHED_TEXT_BYTES: usize = 1 << 10;
/// No key takes less of a file, which bounds how far an announced count is believed.
const LEAST_KEY_BYTES: u64 = 4;

#[derive(Default)]
struct Batch {
    bytes: Vec<u8>,
    strings: Vec<(Range<usize>, Range<usize>, Option<Millis>)>,
}

impl Batch {
    #[inline]
    fn keep(&mut self, bytes: &[u8]) -> Range<usize> {
        self.bytes.extend_from_slice(bytes);
        self.bytes.len() - bytes.len()..self.bytes.len()
    }

    fn insert_all(&mut self, view: &mut View) {
        view.prefetch(
            self.strings
                .iter()
                .map(|(key, ..)| &self.bytes[key.clone()]),
        );
        for (key, text, deadline) in self.strings.drain(..) {
            view.set_text(
                &self.bytes[key],
                &self.bytes[text],
                deadline.map_or(Ttl::Never, Ttl::Until),
            );
        }
        self.bytes.clear();
        view.notices();
    }
}

impl Reader<'_> {
    /// Adds every key to a view that holds all stripes, and counts them.
    ///
    /// No deadline is judged, since a journal or a primary may yet extend it. `file_bytes` lets the
    /// tables be sized beforehand; give zero if it is not known. After an error, part of the keys is in.
    pub fn load_into(&mut self, view: &mut View, file_bytes: u64) -> Result<u64, Error> {
        let (db_before, expiry_before) = (view.db(), view.expiry());
        view.set_expiry(Expiry::Suspend);
        let (mut batch, mut count, mut selected) = (Batch::default(), 0, None);
        let (mut believable, mut is_sized) = (file_bytes / LEAST_KEY_BYTES, [false; DATABASES]);
        let outcome = self.for_each(
            |Entry {
                 db,
                 key,
                 deadline,
                 value,
                 db_keys,
             }| {
                if selected.replace(db) != Some(db) {
                    batch.insert_all(view);
                    view.select(db);
                    if !std::mem::replace(&mut is_sized[db], true) {
                        view.reserve(db_keys.min(believable) as usize);
                        believable = believable.saturating_sub(db_keys);
                    }
                }
                match value {
                    Decoded::Text(text) if text.len() <= BATCHED_TEXT_BYTES => {
                        let string = (batch.keep(key), batch.keep(text), deadline);
                        batch.strings.push(string);
                    }
                    Decoded::Text(text) => {
                        _ = view.set_text(key, text, deadline.map_or(Ttl::Never, Ttl::Until))
                    }
                    Decoded::Value(value) if value.is_spent() => return,
                    Decoded::Value(value) => _ = view.insert(key, Stored::Value(value), deadline),
                }
                count += 1;
                if count % BATCH_KEYS as u64 == 0 {
                    batch.insert_all(view);
                }
            },
        );
        batch.insert_all(view);
        view.select(db_before);
        view.set_expiry(expiry_before);
        outcome.map(|()| count)
    }
}
