//! A snapshot of one instant, taken without `fork` while writes go on.
//!
//! Beginning flips each stripe's parity, so every entry then present differs from it. Such an entry
//! is encoded when the walk reaches it or just before it first changes, whichever comes first.
//! One that is much quicker to copy than to encode is copied then, and encoded without the lock.

use std::sync::atomic::Ordering::Relaxed;

use crate::entry::Entry;
use crate::hash::KeyHasher;
use crate::item::Item;
use crate::stripe::{Database, Stripe};
use crate::value::Kind;
use crate::{Keyspace, View};

/// Appends one key to a snapshot. Keys come in any order, databases mixed.
pub type Encoder = fn(&mut Vec<u8>, usize, &Item);

const STEP_ENTRIES: usize = 128;
const KEPT_BYTES: usize = 64 << 10;
/// A collection of this length takes about a millisecond to encode.
const COPIED_LEN: usize = 10_000;

/// How far the walk has come through a database.
#[derive(Default)]
pub(crate) struct Progress {
    /// The database's number when the capture began.
    db: usize,
    next_place: Option<u64>,
}

impl Progress {
    pub fn is_unfinished(&self) -> bool {
        self.next_place.is_some()
    }
}

pub(crate) struct Capture {
    encoder: Encoder,
    encoded: Vec<u8>,
    copies: Vec<Postponed>,
    /// Databases that were flushed before the walk had finished them.
    retired: Vec<Database>,
}

/// A copy of an entry, to be encoded once no lock is held.
struct Postponed {
    encoder: Encoder,
    db: usize,
    entry: Entry,
}

/// Hashes, sets and lists encode about as fast as they copy.
fn is_quicker_to_copy(entry: &Entry) -> bool {
    entry.value().is_some_and(|value| {
        value.len() >= COPIED_LEN && matches!(value.kind(), Kind::SortedSet | Kind::Stream)
    })
}

impl Capture {
    #[cold]
    pub fn record(&mut self, progress: &Progress, entry: &Entry) {
        let (encoder, db) = (self.encoder, progress.db);
        if is_quicker_to_copy(entry) {
            let entry = entry.copy_until(entry.deadline());
            self.copies.push(Postponed { encoder, db, entry });
        } else if !entry.is_placeholder() {
            encoder(&mut self.encoded, db, &Item::new(entry, Default::default()));
        }
    }

    pub fn retire(&mut self, database: Database) {
        self.retired.push(database);
    }

    fn walk(&mut self, database: &mut Database, parity: bool, hasher: &KeyHasher) {
        let Some(from) = database.progress.next_place else {
            return;
        };
        let mut slots = Vec::new();
        database.progress.next_place =
            database
                .table
                .scan(from, STEP_ENTRIES, hasher, |slot, _| slots.push(slot));
        for slot in slots {
            let entry = database.table.entry_mut(slot);
            if entry.parity() != parity {
                entry.set_parity(parity);
                self.record(&database.progress, entry);
            }
        }
    }
}

impl Stripe {
    /// Walks a little further. Returns a retired database that is no longer needed.
    fn capture_step(
        &mut self,
        out: &mut Vec<u8>,
        copies: &mut Vec<Postponed>,
        hasher: &KeyHasher,
    ) -> Option<Database> {
        let mut capture = self.capture.take()?;
        let mut spent = None;
        let mut is_finished = false;
        if let Some(mut database) = capture.retired.pop() {
            capture.walk(&mut database, self.parity, hasher);
            if database.progress.is_unfinished() {
                capture.retire(database)
            } else {
                spent = Some(database)
            }
        } else if let Some(database) = self
            .databases
            .iter_mut()
            .find(|database| database.progress.is_unfinished())
        {
            capture.walk(database, self.parity, hasher);
        } else {
            is_finished = true;
        }
        // A large collection is handed over, not copied.
        if out.is_empty() && capture.encoded.capacity() > KEPT_BYTES {
            *out = std::mem::take(&mut capture.encoded);
        }
        out.append(&mut capture.encoded);
        copies.append(&mut capture.copies);
        self.capture = Some(capture).filter(|_| !is_finished);
        spent
    }
}

impl View<'_> {
    /// Starts a snapshot of this instant; the view must hold all stripes. False if one is running.
    /// A capture must be stepped to its end, also when its output is no longer wanted.
    pub fn begin_capture(&mut self, encoder: Encoder) -> bool {
        if self.all_stripes().any(|stripe| stripe.capture.is_some()) {
            return false;
        }
        for stripe in self.all_stripes() {
            stripe.parity = !stripe.parity;
            stripe.capture = Some(Capture {
                encoder,
                encoded: Vec::new(),
                copies: Vec::new(),
                retired: Vec::new(),
            });
            for (db, database) in stripe.databases.iter_mut().enumerate() {
                database.progress = Progress {
                    db,
                    next_place: (database.table.len() > 0).then_some(0),
                };
            }
        }
        true
    }
}

impl Keyspace {
    /// Appends the next part of the running snapshot to `out`. False once there was no more.
    /// Each call takes one stripe briefly, in turn, so that what writers encoded does not pile up.
    pub fn capture_step(&self, out: &mut Vec<u8>) -> bool {
        let shards = self.shards();
        (0..shards.len()).any(|_| {
            let turn = self.capture_turn.0.fetch_add(1, Relaxed);
            let mut stripe = shards[turn % shards.len()].stripe.lock();
            let is_running = stripe.capture.is_some();
            let mut copies = Vec::new();
            let spent = stripe.capture_step(out, &mut copies, self.hasher());
            drop(stripe);
            drop(spent);
            for Postponed { encoder, db, entry } in copies {
                encoder(out, db, &Item::new(&entry, Default::default()));
            }
            is_running
        })
    }
}
