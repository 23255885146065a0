//! Booking what the upstream says of a round.

use std::collections::BTreeMap;

use holdover_resp::Frame;

use super::round::{Call, Part, Round};
use crate::sidecar::link::Expect;
use crate::sidecar::outage::conflicts::{Conflict, Loser};
use crate::sidecar::outage::record::{Act, Change, Lane, Writes};
use crate::sidecar::state::Turn;

impl Turn<'_> {
    pub(in crate::sidecar) fn take_replay_outcome(&mut self, lane: Lane, reply: &Frame) {
        let Some((at, call)) = self.state.replay.take_call(lane) else {
            return;
        };
        match reply {
            Frame::Error(error)
                if !(matches!(call, Call::Look(_)) && error.starts_with(b"WRONGTYPE")) =>
            {
                self.take_replay_error(at, error);
            }
            _ => match call {
                Call::Open => drop(self.state.replay.opened.insert(lane)),
                Call::Stage => self.state.replay.moved_at = self.now,
                Call::Look(place) => self.state.replay.rounds[at].take_look(place, reply),
                Call::Apply => {
                    let rounds = &mut self.state.replay.rounds;
                    let mut round = std::mem::take(&mut rounds[at]);
                    self.take_applied(&mut round, lane, reply);
                    self.state.replay.rounds[at] = round;
                }
            },
        }
        self.advance_replay();
    }

    fn take_replay_error(&mut self, at: usize, error: &[u8]) {
        let replay = &mut self.state.replay;
        (replay.rounds[at].has_error, replay.reader) = (true, None);
        // Within a script, a missing right is an `ERR`.
        replay.is_restricted |= error.starts_with(b"NOPERM")
            || (replay.rounds[at].is_bulky && error.starts_with(b"ERR"));
        match self.redirection(error) {
            Some(redirection) => self.note_redirection(redirection),
            None if error.starts_with(b"NOSCRIPT") => {}
            None => self.state.replay.note_error(error),
        }
    }

    /// Takes the script's reply: how far it came, and the conflicts that the marker holds.
    fn take_applied(&mut self, round: &mut Round, lane: Lane, reply: &Frame) {
        let number = |frame: &Frame, at: usize| {
            frame
                .items()
                .get(at)
                .and_then(Frame::as_integer)
                .unwrap_or(0) as u64
        };
        let Some(part) = round.parts.get_mut(&lane) else {
            return;
        };
        // A lane's writes are booked in order, so after a gap these too are sent again.
        let (reached, booked) = (number(reply, 0), self.state.backlog.progress(lane).applied);
        if booked.max(self.state.replay.rounds[0].applied_in(lane)) < part.after {
            return;
        }
        part.applied = part
            .changes
            .partition_point(|&place| round.records.sequence(place) <= reached);
        let replay = &mut self.state.replay;
        if part.applied > 0 {
            replay.pace.adjust(part.applied, part.changes.len());
            replay.moved_at = self.now;
        }
        // What the script has left is read again.
        replay.reader.take_if(|_| part.applied < part.changes.len());
        let applied = &part.changes[..part.applied];
        let mut outcomes: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for conflict in reply.items().get(1).map_or(&[][..], Frame::items) {
            let place = (number(conflict, 0), number(conflict, 1) as usize);
            outcomes
                .entry(place)
                .or_default()
                .push(conflict.items().get(2..).unwrap_or_default());
        }
        let last = applied.last().map(|&place| round.records.sequence(place));
        let has_all = outcomes
            .last_key_value()
            .is_some_and(|(&(sequence, _), _)| Some(sequence) <= last);
        part.spent_conflicts = has_all.then_some(reached);
        // The script goes by its own clock, which may have been in the next period.
        self.state
            .note_stamping(lane, self.now + self.state.shards[part.shard].clock_offset);
        if outcomes.is_empty() && !self.sidecar.policies.has_refill() {
            return;
        }
        round.records.each(applied, |writes, (_, index), _| {
            let change = &writes.changes[index];
            for outcome in outcomes
                .remove(&(writes.sequence, index))
                .unwrap_or_default()
            {
                self.record_conflict(writes, change, part.shard, outcome);
                round.has_new_conflicts = true;
            }
            if matches!(change.act, Act::Delete) {
                self.remember_delete(part.shard, change.db.into(), &change.key);
            }
        });
    }

    /// Makes all of a lane's writes lose, since the upstream does not have its database.
    pub(super) fn reject_part(&mut self, round: &mut Round, lane: Lane) {
        let Some(part) = round.parts.get_mut(&lane) else {
            return;
        };
        let outcome = [Frame::Bulk(b"rejected ERR DB index is out of range")];
        round.records.each(&part.changes, |writes, (_, index), _| {
            self.record_conflict(writes, &writes.changes[index], part.shard, &outcome);
        });
        (part.applied, round.has_new_conflicts) = (part.changes.len(), true);
        self.state.replay.moved_at = self.now;
    }

    fn record_conflict(
        &mut self,
        writes: &Writes,
        change: &Change,
        shard: usize,
        outcome: &[Frame],
    ) {
        let deadline = self.state.backlog.final_deadline(writes.sequence, change);
        let clock_offset = self.state.shards[shard].clock_offset;
        let conflict = Conflict::of(change, deadline, outcome, self.now, clock_offset);
        if let Some(pending) = self
            .state
            .backlog
            .keys
            .find_mut(change.db.into(), &change.key)
        {
            pending.has_lost |= conflict.loser == Loser::ThisNode;
        }
        self.sidecar.conflicts.lock().add(conflict, self.now);
    }

    /// Lets go of a round's applied writes, whose conflicts are on the disk.
    pub(super) fn settle_round(&mut self, round: &Round) {
        let applied = round.sequences(Round::applied_in);
        if !applied.is_empty() {
            self.state.backlog.note_applied(applied);
        }
        for (&lane, part) in &round.parts {
            round
                .records
                .each(&part.changes[..part.applied], |writes, (_, index), _| {
                    self.settle_change(writes.sequence, &writes.changes[index], part);
                });
            self.state.counts.replayed += part.applied as u64;
            if let Some(reached) = part
                .spent_conflicts
                .filter(|_| self.is_recovering(part.shard))
            {
                let (marker, field) = (self.marker_key(lane), format!("conflicts:{reached}"));
                let link = self.link(part.shard);
                link.select(lane.db());
                link.send(
                    &[b"HDEL", marker.as_bytes(), field.as_bytes()],
                    Expect::Nothing,
                );
            }
        }
    }

    /// Once a key has nothing pending, its value is a copy like any other from before the link.
    fn settle_change(&mut self, sequence: u64, change: &Change, part: &Part) {
        let Some(pending) = self.state.backlog.settle(sequence, change) else {
            return;
        };
        let key = &change.key[..];
        if !pending.is_shelved {
            let mut view = self.lock_key(change.db.into(), key);
            if pending.latest.is_whole && !pending.has_lost {
                view.set_mark(key, part.epoch.unchecked());
            } else {
                view.forget(key);
            }
        }
        self.want_mirrored(part.shard, key);
        self.engine.tracking.invalidate(key, None);
    }
}
