//! Past `maxmemory`, values that await replay stay in the journal only, and are rebuilt from it.

use holdover_commands::{Context, Effects};
use holdover_keyspace::{Expiry, Millis, View};
use holdover_resp::Reply;
use holdover_storage::Position;

use super::SidecarError;
use super::record::{Act, Change, Record, decode};
use crate::sidecar::state::Turn;

/// A value that was read back stays for a second, and longer if it took many records, so that
/// reading it back again and again cannot take most of the time.
const LEAST_STAY: Millis = 1_000;
const RECORDS_PER_MILLISECOND_OF_STAY: usize = 20;
const MOST_PASSED_OVER: usize = 16;

fn changes_to<'a>(
    record: &'a [u8],
    db: usize,
    key: &'a [u8],
) -> Result<impl Iterator<Item = Change<'a>>, SidecarError> {
    let changes = if let Record::Writes(writes) = decode(record)? {
        writes.changes
    } else {
        Vec::new()
    };
    Ok(changes
        .into_iter()
        .filter(move |change| usize::from(change.db) == db && *change.key == *key))
}

impl Turn<'_> {
    /// Frees pending values, oldest first, while memory is past its limit. The caller holds no stripe.
    pub(in crate::sidecar) fn shelve_pending(&mut self) {
        let mut passed_over = 0;
        while passed_over < MOST_PASSED_OVER
            && self.engine.keyspace.is_over_limit()
            && let Some((db, key, stays_until)) = self.state.backlog.resident.pop_front()
        {
            // A mirror is listed from memory.
            let is_mirrored = self.sidecar.policies.is_mirrored(&key) && self.is_mirror_ready();
            if stays_until > self.now || is_mirrored {
                self.state
                    .backlog
                    .resident
                    .push_back((db, key, stays_until));
                passed_over += 1;
            } else if let Some(pending) = self.state.backlog.find_mut(db, &key) {
                pending.is_shelved = true;
                self.lock_key(db, &key).forget(&key);
            }
        }
    }

    /// Brings a key's value back into the view, if it is on the shelf.
    pub(super) fn unshelve(&mut self, view: &mut View, key: &[u8]) -> Result<(), SidecarError> {
        let db = view.db();
        let Some(last) = self
            .state
            .backlog
            .find(db, key)
            .filter(|pending| pending.is_shelved)
            .map(|pending| pending.last_record)
        else {
            return Ok(());
        };
        let records = self.read_chain(db, key, last)?;
        // As at start-up, deadlines are judged only once all the records are applied.
        view.set_expiry(Expiry::Suspend);
        let applied = records.iter().rev().try_for_each(|record| {
            changes_to(record, db, key)
                .map(|changes| changes.for_each(|change| self.redo(view, &change)))
        });
        view.set_expiry(Expiry::Remove);
        applied?;
        let backlog = &mut self.state.backlog;
        backlog
            .find_mut(db, key)
            .into_iter()
            .for_each(|pending| pending.is_shelved = false);
        backlog.resident.push_back((
            db,
            key.into(),
            self.now + LEAST_STAY + (records.len() / RECORDS_PER_MILLISECOND_OF_STAY) as Millis,
        ));
        self.state.counts.disk_reads += 1;
        Ok(())
    }

    /// The records that make up a key's value, newest first.
    fn read_chain(
        &self,
        db: usize,
        key: &[u8],
        last: Position,
    ) -> Result<Vec<Vec<u8>>, SidecarError> {
        let (mut records, mut next) = (Vec::new(), Some(last));
        while let Some(position) = next {
            let mut record = Vec::new();
            self.sidecar.journal.read_at(position, &mut record)?;
            let earliest = changes_to(&record, db, key)?
                .map(|change| change.builds_on)
                .min();
            next = earliest.flatten().filter(|&earlier| earlier < position);
            records.push(record);
        }
        Ok(records)
    }

    fn redo(&mut self, view: &mut View, change: &Change) {
        let key = &change.key[..];
        let image = if let Act::Set(image) | Act::Refill(image) = &change.act {
            Some(image)
        } else {
            change.before.base.as_ref()
        };
        if let Some(value) = image.and_then(|image| image.to_stored()) {
            view.insert(key, value, None);
        } else if change.builds_on.is_none() {
            view.forget(key);
        }
        if let Act::Edit(commands) = &change.act {
            for effect in Effects::decode(commands).flatten() {
                if let Some(command) = holdover_commands::find(effect.args[0]) {
                    Context::new(
                        view,
                        &mut Reply::default(),
                        &mut Effects::default(),
                        &mut self.state.quiet_host,
                    )
                    .run(command, &effect.args);
                }
            }
        }
        view.set_deadline(key, change.deadline);
    }
}
