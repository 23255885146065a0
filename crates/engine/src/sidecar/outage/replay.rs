//! Sending the backlog upstream, one round at a time.
//!
//! A pass reads the journal from the first write that may be unapplied. A round takes the next few
//! hundred writes for the shards that are recovering, and makes one script call for each lane.

use std::collections::{BTreeMap, BTreeSet};

use holdover_keyspace::Millis;
use holdover_resp::Frame;
use holdover_storage::Reader;

use super::SidecarError;
use super::batch::{Batch, weight};
use super::record::{Act, Lane, Record, Writes, decode};
use crate::settings::Fsync;
use crate::sidecar::link::{Expect, Phase};
use crate::sidecar::state::Turn;

/// About how many microseconds of the upstream's time a round may take.
const ROUND_WEIGHT: usize = 1_500;
/// How many records one step passes over, for shards that are still down.
const MOST_READ: usize = 50_000;
const RETRY_DELAY: Millis = 100;

struct Part {
    shard: usize,
    /// Each change's record in the round, and its index there.
    changes: Vec<(usize, usize)>,
    has_edits: bool,
    last_sequence: u64,
}

#[derive(Default)]
struct Round {
    records: Vec<Vec<u8>>,
    parts: BTreeMap<Lane, Part>,
    calls_in_flight: usize,
    /// The calls in flight only create markers.
    is_opening: bool,
    has_failed: bool,
    applied: Vec<(Lane, u64)>,
    /// The markers that hold conflicts, values included.
    with_conflicts: Vec<(Lane, usize)>,
    is_last: bool,
}

#[derive(Default)]
pub(in crate::sidecar) struct Replay {
    reader: Option<Reader>,
    /// This pass has left out writes for shards that are not recovering.
    has_skipped: bool,
    round: Option<Round>,
    /// The lanes whose marker is known to exist.
    opened: BTreeSet<Lane>,
    moved_at: Millis,
    paused_until: Millis,
    /// How many more writes may be journaled before the next round ends.
    credit: usize,
    hides_keys: bool,
    last_error: Vec<u8>,
}

impl Replay {
    /// A shard has begun to recover, so writes that were left out may go now.
    pub fn start_over(&mut self, now: Millis) {
        (self.reader, self.moved_at, self.paused_until) = (None, now, 0);
        self.opened.clear();
    }

    /// A call's connection is gone.
    pub fn lose_call(&mut self) {
        if let Some(round) = &mut self.round {
            round.calls_in_flight -= 1;
            round.has_failed = true;
        }
    }

    pub fn is_stalled(&self, now: Millis, timeout: Millis) -> bool {
        now - self.moved_at >= timeout
    }

    /// Writers get half of what replay gets, so it ends however hard they push.
    pub fn take_credit(&mut self) -> bool {
        self.credit
            .checked_sub(1)
            .inspect(|&rest| self.credit = rest)
            .is_some()
    }

    /// A user who may not write one of a batch's keys could not run the batch if it named them.
    pub(super) fn declares_keys(&self) -> bool {
        !self.hides_keys
    }
}

fn writes_of(record: &[u8]) -> Option<Writes<'_>> {
    if let Ok(Record::Writes(writes)) = decode(record) {
        Some(writes)
    } else {
        None
    }
}

/// Calls `visit` for each change of a part, with how many more of its record follow.
fn each_change(records: &[Vec<u8>], part: &Part, mut visit: impl FnMut(&Writes, usize, usize)) {
    for changes in part.changes.chunk_by(|a, b| a.0 == b.0) {
        if let Some(writes) = writes_of(&records[changes[0].0]) {
            changes
                .iter()
                .enumerate()
                .for_each(|(done, &(_, index))| visit(&writes, index, changes.len() - 1 - done));
        }
    }
}

impl Turn<'_> {
    /// Whether some shard is up and its replay does not move.
    #[inline]
    pub(in crate::sidecar) fn is_replay_stalled(&self) -> bool {
        self.state
            .shards
            .iter()
            .any(|shard| shard.phase == Phase::Recovering)
            && self.state.replay.is_stalled(self.now, self.state.timeout)
    }

    pub(in crate::sidecar) fn advance_replay(&mut self) {
        if let Some(round) = self
            .state
            .replay
            .round
            .take_if(|round| round.calls_in_flight == 0)
        {
            self.end_round(round);
        }
        let replay = &self.state.replay;
        if replay.round.is_some()
            || self.now < replay.paused_until
            || !self
                .state
                .shards
                .iter()
                .any(|shard| shard.phase == Phase::Recovering)
        {
            return;
        }
        match self.read_round() {
            Ok(round) if !round.parts.is_empty() => self.send_round(round),
            Ok(round) if round.is_last => self.end_recovery(),
            Ok(_) => self.state.replay.moved_at = self.now,
            Err(error) => {
                self.note_replay_error(error.to_string().as_bytes());
                (self.state.replay.reader, self.state.replay.paused_until) =
                    (None, self.now + RETRY_DELAY);
            }
        }
    }

    fn read_round(&mut self) -> Result<Round, SidecarError> {
        let (state, gates) = (&mut *self.state, &self.sidecar.gates);
        let (replay, backlog) = (&mut state.replay, &mut state.backlog);
        let reader = replay.reader.get_or_insert_with(|| {
            replay.has_skipped = false;
            self.sidecar.journal.reader(backlog.replay_from)
        });
        let (mut round, mut total_weight) = (
            Round {
                is_last: backlog.writes() == 0,
                ..Round::default()
            },
            0,
        );
        for _ in 0..MOST_READ {
            if total_weight >= ROUND_WEIGHT || round.is_last {
                break;
            }
            let Some(entry) = reader.read()? else {
                round.is_last = true;
                break;
            };
            let Record::Writes(writes) = decode(entry.bytes)? else {
                continue;
            };
            let mut is_wanted = false;
            for (index, change) in writes.changes.iter().enumerate() {
                let lane = Lane::of(gates.is_cluster(), change.db.into(), &change.key);
                if writes.sequence <= backlog.progress(lane).applied {
                    continue;
                }
                if round.parts.is_empty() && !replay.has_skipped {
                    (backlog.replay_from, backlog.oldest_time) = (entry.position, writes.time);
                }
                let shard = gates.shard_of(&change.key);
                if state.shards[shard].phase != Phase::Recovering {
                    replay.has_skipped = true;
                    continue;
                }
                let part = round.parts.entry(lane).or_insert(Part {
                    shard,
                    changes: Vec::new(),
                    has_edits: false,
                    last_sequence: 0,
                });
                // A call of its own costs the upstream as much as several writes.
                total_weight += weight(change) + if part.changes.is_empty() { 12 } else { 0 };
                part.changes.push((round.records.len(), index));
                part.has_edits |= matches!(change.act, Act::Edit(_));
                (part.last_sequence, is_wanted) = (writes.sequence, true);
            }
            if is_wanted {
                round.records.push(entry.bytes.to_vec());
            }
        }
        Ok(round)
    }

    /// An edit is sent only once its marker exists, so that a missing marker means a lost one.
    fn send_round(&mut self, mut round: Round) {
        let refused: Vec<_> = round
            .parts
            .iter()
            .filter(|(lane, part)| !self.state.shards[part.shard].rights.may_select(lane.db()))
            .map(|(&lane, _)| lane)
            .collect();
        for lane in refused {
            self.settle_part(
                &mut round,
                lane,
                &[],
                Some("rejected ERR DB index is out of range"),
            );
        }
        let must_open = |turn: &Self, lane: &Lane, part: &Part| {
            part.has_edits && !turn.state.replay.opened.contains(lane)
        };
        round.is_opening = round
            .parts
            .iter()
            .any(|(lane, part)| must_open(self, lane, part));
        for (&lane, part) in &round.parts {
            let mut batch = Batch::new(lane, part.shard);
            if !round.is_opening {
                each_change(&round.records, part, |writes, index, followers| {
                    batch.add(self, writes, index, followers)
                });
            } else if !must_open(self, &lane, part) {
                continue;
            }
            // Before opening, all that was ever sent is in doubt; a marker that exists overrides this.
            self.send_batch(batch, self.state.backlog.progress(lane).sent);
            round.calls_in_flight += 1;
        }
        if !round.is_opening {
            self.state.backlog.note_progress(
                round
                    .parts
                    .iter()
                    .map(|(&lane, part)| (lane, part.last_sequence))
                    .collect(),
                false,
            );
            // Under `appendfsync always`, not even a power cut hides that edits were sent.
            if round.parts.values().any(|part| part.has_edits) {
                _ = self.engine.persistence.commit();
            }
        }
        self.state.replay.round = Some(round);
    }

    pub(in crate::sidecar) fn take_replay_outcome(&mut self, lane: Lane, reply: &Frame) {
        let Some(mut round) = self.state.replay.round.take() else {
            return;
        };
        round.calls_in_flight -= 1;
        match reply {
            Frame::Error(error) => {
                round.has_failed = true;
                self.state.replay.hides_keys |= error.starts_with(b"NOPERM");
                match self.redirection(error) {
                    Some(redirection) => self.note_redirection(redirection),
                    None if error.starts_with(b"NOSCRIPT") => {}
                    None => self.note_replay_error(error),
                }
            }
            _ if round.is_opening => drop(self.state.replay.opened.insert(lane)),
            _ => self.settle_part(&mut round, lane, reply.items(), None),
        }
        let is_answered = round.calls_in_flight == 0 && !round.has_failed;
        self.state.replay.round = Some(round);
        if is_answered {
            self.advance_replay();
        }
    }

    fn note_replay_error(&mut self, error: &[u8]) {
        if self.state.replay.last_error != error {
            self.state.replay.last_error = error.to_vec();
            tracing::error!(
                "replay is held up, and keeps trying: {}",
                String::from_utf8_lossy(error)
            );
        }
    }

    /// Books a lane's applied writes. `common_reason` makes them all lose.
    fn settle_part(
        &mut self,
        round: &mut Round,
        lane: Lane,
        conflicts: &[Frame],
        common_reason: Option<&str>,
    ) {
        let Some(part) = round.parts.remove(&lane) else {
            return;
        };
        let place = |conflict: &Frame| {
            Some((
                conflict.items().first()?.as_integer()? as u64,
                conflict.items().get(1)?.as_integer()? as usize,
            ))
        };
        let mut by_place: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for conflict in conflicts {
            by_place
                .entry(place(conflict))
                .or_default()
                .push(conflict.items().get(2..).unwrap_or_default());
        }
        let common = common_reason.map(|reason| [Frame::Bulk(reason.as_bytes())]);
        each_change(&round.records, &part, |writes, index, _| {
            let outcomes = by_place
                .remove(&Some((writes.sequence, index)))
                .unwrap_or_default();
            for outcome in outcomes
                .into_iter()
                .chain(common.as_ref().map(|common| &common[..]))
            {
                self.record_conflict(writes.sequence, &writes.changes[index], part.shard, outcome);
            }
            self.settle_change(writes.sequence, &writes.changes[index], part.shard);
        });
        round.applied.push((lane, part.last_sequence));
        round
            .with_conflicts
            .extend((!conflicts.is_empty()).then_some((lane, part.shard)));
        self.state.counts.replayed += part.changes.len() as u64;
        self.state.replay.moved_at = self.now;
    }

    /// Once a key has nothing pending, its value is a copy like any other from before the link.
    fn settle_change(&mut self, sequence: u64, change: &super::record::Change, shard: usize) {
        let Some(pending) = self.state.backlog.settle(sequence, change) else {
            return;
        };
        let key = &change.key[..];
        if !pending.is_shelved {
            let mut view = self.lock_key(change.db.into(), key);
            if pending.is_whole && !pending.has_lost {
                view.set_mark(key, self.state.shards[shard].epoch.unchecked());
            } else {
                view.forget(key);
            }
        }
        self.want_mirrored(shard, key);
        self.engine.tracking.invalidate(key, None);
    }

    fn end_round(&mut self, round: Round) {
        if !round.applied.is_empty() {
            let syncs = self.engine.settings().appendfsync == Fsync::Always;
            if let Err(error) = self.sidecar.conflicts.lock().commit(syncs) {
                tracing::error!("conflicts could not be written to disk: {error}");
            }
            self.state
                .backlog
                .note_progress(round.applied.clone(), true);
        }
        let is_still_up =
            |turn: &Self, shard: usize| turn.state.shards[shard].phase == Phase::Recovering;
        for &(lane, shard) in &round.with_conflicts {
            if is_still_up(self, shard) {
                let marker = self.marker_key(lane);
                let link = self.link(shard);
                link.select(lane.db());
                link.send(&[b"HDEL", marker.as_bytes(), b"conflicts"], Expect::Nothing);
            }
        }
        let replay = &mut self.state.replay;
        if round.has_failed || (round.is_opening && replay.reader.is_none()) {
            replay.reader = None;
            replay.paused_until = if round.has_failed && replay.moved_at != self.now {
                self.now + RETRY_DELAY
            } else {
                0
            };
        } else if round.is_opening {
            if round
                .parts
                .values()
                .all(|part| is_still_up(self, part.shard))
            {
                return self.send_round(Round {
                    applied: Vec::new(),
                    ..round
                });
            }
            self.state.replay.reader = None;
        } else {
            replay.credit = if round.is_last {
                0
            } else {
                round.records.len() / 2
            };
        }
        self.announce_change();
    }

    fn end_recovery(&mut self) {
        self.state.replay = Replay {
            moved_at: self.now,
            ..Replay::default()
        };
        self.state.live_stamps.extend(self.now);
        // Clients may have cached keys that were read here, which the upstream does not track.
        self.engine.tracking.invalidate_all();
        if self.state.backlog.writes() == 0 {
            self.state.backlog.free_disk();
        }
        for index in 0..self.state.shards.len() {
            if self.state.shards[index].phase == Phase::Recovering {
                self.set_phase(index, Phase::Normal, "every write has been replayed");
            }
        }
    }
}
