//! Putting `refill` keys back into an upstream that has restarted.

use holdover_keyspace::OWN;

use super::record::{Act, Before, Change, Image, Seen};
use crate::sidecar::copies::Epoch;
use crate::sidecar::state::Turn;

impl Turn<'_> {
    /// Journals the copies that were read from another server than `identity`. As pending keys they
    /// are read here until they are back, so no client finds them missing meanwhile.
    pub(in crate::sidecar) fn journal_refills(&mut self, shard: usize, identity: u64) {
        if !self.sidecar.policies.has_refill() {
            return;
        }
        let copies = self.list_copies(|key, holding| {
            let epoch = Epoch::of_mark(holding.mark);
            let is_from_before =
                self.state.epochs.identity(epoch) != identity && !self.is_too_stale(epoch);
            holding.note.is_none()
                && is_from_before
                && self.sidecar.policies.is_refilled(key)
                && self.sidecar.gates.shard_of(key) == shard
        });
        for (done, (db, key)) in copies.iter().enumerate() {
            let mut view = self.lock_key(*db, key);
            let Some(item) = view.peek(key) else { continue };
            if self.check_journal(item.bytes()).is_err() {
                return tracing::error!(
                    "{} keys are not refilled, since the journal or the disk is full",
                    copies.len() - done
                );
            }
            let change = Change {
                db: *db as u8,
                key: key[..].into(),
                act: Act::Refill(Image::of(item.content())),
                deadline: item.deadline(),
                before: Before {
                    seen: Seen::Nothing,
                    deadline: None,
                    identity,
                    base: None,
                },
                is_whole: true,
                builds_on: None,
                starts_life: true,
            };
            self.state
                .backlog
                .append(vec![change], self.now, self.state.cut_at, false);
            view.set_mark(key, OWN);
        }
    }
}
