//! Past `maxmemory`, values that await replay stay in the journal only, and are rebuilt from it.

use holdover_commands::{Context, Effects};
use holdover_keyspace::{Expiry, Millis, View};
use holdover_resp::Reply;
use holdover_storage::Position;

use super::SidecarError;
use super::pending::Latest;
use super::record::{Act, Change, Record, Seen, decode, decode_change};
use crate::sidecar::state::Turn;

/// A value that was read back stays for a second, and longer if it took many changes, so that
/// reading it back again and again cannot take most of the time.
const LEAST_STAY: Millis = 1_000;
const CHANGES_PER_MILLISECOND_OF_STAY: usize = 20;
const MOST_PASSED_OVER: usize = 16;

impl Turn<'_> {
    /// Frees pending values, oldest first, while memory is past its limit. The caller holds no stripe.
    pub(in crate::sidecar) fn shelve_pending(&mut self) {
        let mut passed_over = 0;
        while passed_over < MOST_PASSED_OVER
            && self.engine.keyspace.is_over_limit()
            && let Some(resident) = self.state.backlog.keys.resident.pop_front()
        {
            // A mirror is listed from memory.
            let keeps_mirror = self.sidecar.policies.has_mirror() && self.is_mirror_ready();
            let keys = &mut self.state.backlog.keys;
            let Some(pending) = keys.find_resident(resident) else {
                continue;
            };
            if resident.stays_until > self.now
                || (keeps_mirror && self.sidecar.policies.is_mirrored(&pending.key))
            {
                keys.resident.push_back(resident);
                passed_over += 1;
            } else {
                pending.is_shelved = true;
                let (db, key) = (pending.db.into(), pending.key.clone());
                self.lock_key(db, &key).forget(&key);
            }
        }
    }

    /// A key's latest pending write. If its value is on the shelf, that is brought into the view.
    #[inline]
    pub(super) fn take_up(
        &mut self,
        view: &mut View,
        key: &[u8],
    ) -> Result<Option<Latest>, SidecarError> {
        let Some(pending) = self.state.backlog.keys.find(view.db(), key) else {
            return Ok(None);
        };
        let latest = pending.latest;
        if pending.is_shelved {
            self.unshelve(view, key, latest.record)?;
        }
        Ok(Some(latest))
    }

    #[cold]
    fn unshelve(
        &mut self,
        view: &mut View,
        key: &[u8],
        last: Position,
    ) -> Result<(), SidecarError> {
        let db = view.db();
        let changes = self.read_chain(db, key, last)?;
        // As at start-up, deadlines are judged only once all the changes are applied.
        view.set_expiry(Expiry::Suspend);
        let applied = changes
            .iter()
            .rev()
            .try_for_each(|bytes| decode_change(bytes).map(|change| self.redo(view, &change)));
        view.set_expiry(Expiry::Remove);
        applied?;
        let stay = LEAST_STAY + (changes.len() / CHANGES_PER_MILLISECOND_OF_STAY) as Millis;
        self.state.backlog.keys.move_in(db, key, self.now + stay);
        self.state.counts.disk_reads += 1;
        Ok(())
    }

    /// Replaces a [`Seen::Earlier`] by the digest that it stands for. If that record is lost, the
    /// change is applied, and what it overwrites is recorded.
    pub(super) fn recall_seen(&self, change: &mut Change) {
        let Seen::Earlier {
            record: position, ..
        } = change.before.seen
        else {
            return;
        };
        let mut record = Vec::new();
        let read = self.sidecar.journal.read_at(position, &mut record).ok();
        let earlier = read.and_then(|()| match decode(&record) {
            Ok(Record::Writes(mut writes)) => writes.changes.pop(),
            _ => None,
        });
        let seen = earlier.and_then(|earlier| match earlier.act {
            Act::Set(image) => image.seen(),
            _ => None,
        });
        change.before.seen = seen.unwrap_or(Seen::Nothing);
    }

    /// The encoded changes that make up a key's value, newest first.
    fn read_chain(
        &mut self,
        db: usize,
        key: &[u8],
        last: Position,
    ) -> Result<Vec<Vec<u8>>, SidecarError> {
        let outlines = &mut self.state.backlog.outlines;
        let (mut chain, mut next) = (Vec::new(), Some(last));
        while let Some(position) = next {
            let changes = outlines.read(&self.sidecar.journal, position, db, key)?;
            let mut earliest = Some(position);
            for bytes in changes.into_iter().rev() {
                earliest = earliest.min(decode_change(&bytes)?.builds_on);
                chain.push(bytes);
            }
            next = earliest.filter(|&earlier| earlier < position);
        }
        Ok(chain)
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
