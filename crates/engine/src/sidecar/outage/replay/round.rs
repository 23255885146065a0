//! The writes that go upstream together, and how they are picked from the journal.

use std::collections::{BTreeMap, VecDeque};

use holdover_keyspace::Millis;
use holdover_storage::{Position, Reader};

use super::bulky::Prepared;
use crate::sidecar::copies::Epoch;
use crate::sidecar::link::{Connection, Expect};
use crate::sidecar::outage::SidecarError;
use crate::sidecar::outage::record::{Act, Change, Lane, Record, Seen, Writes, decode, encode};
use crate::sidecar::state::Turn;

/// A call of its own costs the upstream as much as several writes.
const CALL_WEIGHT: usize = 20;
/// How many records one round passes over, for shards that are still down.
const MOST_READ: usize = 50_000;

/// What a round is at, or waits for.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(super) enum Stage {
    #[default]
    Read,
    /// The upstream creates markers, takes bulky values and shows those that it has.
    Preparing,
    /// The disk takes the writes, and the note that they are about to be sent.
    Announcing,
    /// The upstream runs the batches.
    Applying,
    /// The disk takes the conflicts. Until then only the markers have them for sure.
    Recording,
}

/// What a reply will answer.
#[derive(Clone, Copy)]
pub(super) enum Call {
    Open,
    Stage,
    Look(Place),
    Apply,
}

/// A change's record in the round, and its index there.
pub(super) type Place = (usize, usize);

/// A round's changes in one lane.
pub(super) struct Part {
    pub shard: usize,
    pub epoch: Epoch,
    pub changes: Vec<Place>,
    pub has_edits: bool,
    /// How far the lane had been sent when this part was read.
    pub sent_before: u64,
    /// The last sequence number of the round before, if that was under way when this one was sent.
    pub after: u64,
    pub calls: VecDeque<Call>,
    /// How many of the changes the upstream has applied.
    pub applied: usize,
    /// How far the marker had come, if it holds conflicts and none of a later write.
    pub spent_conflicts: Option<u64>,
}

impl Part {
    /// Notes what the request just written to `link` is for.
    pub fn expect(&mut self, link: &mut Connection, lane: Lane, call: Call) {
        link.expected.push_back(Expect::Replay(lane));
        self.calls.push_back(call);
    }
}

/// Records as the journal has them, each with its sequence number.
#[derive(Default)]
pub(super) struct Records(Vec<(u64, Vec<u8>)>);

impl Records {
    pub fn sequence(&self, (record, _): Place) -> u64 {
        self.0[record].0
    }

    /// Calls `visit` for each of some changes, with how many more of its record follow.
    pub fn each(&self, places: &[Place], mut visit: impl FnMut(&Writes, Place, usize)) {
        for places in places.chunk_by(|a, b| a.0 == b.0) {
            if let Ok(Record::Writes(writes)) = decode(&self.0[places[0].0].1) {
                for (done, &place) in places.iter().enumerate() {
                    visit(&writes, place, places.len() - 1 - done);
                }
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Round {
    pub stage: Stage,
    pub records: Records,
    pub parts: BTreeMap<Lane, Part>,
    /// Where and when the first write was made, if all before it in the journal are in earlier rounds.
    pub start: Option<(Position, Millis)>,
    pub end: Position,
    /// Nothing follows it in the journal.
    pub is_last: bool,
    /// It is one record, with values that need preparing.
    pub is_bulky: bool,
    pub prepared: BTreeMap<Place, Prepared>,
    pub awaited_calls: usize,
    pub awaits_sync: bool,
    pub has_error: bool,
    pub has_new_conflicts: bool,
}

impl Round {
    pub fn is_waiting(&self) -> bool {
        self.awaits_sync || self.awaited_calls > 0
    }

    pub fn is_sent(&self) -> bool {
        self.stage >= Stage::Applying
    }

    pub fn has_edits(&self) -> bool {
        self.parts.values().any(|part| part.has_edits)
    }

    pub fn bytes(&self) -> usize {
        self.records.0.iter().map(|(_, bytes)| bytes.len()).sum()
    }

    pub fn take_call(&mut self, lane: Lane) -> Option<Call> {
        let call = self.parts.get_mut(&lane)?.calls.pop_front()?;
        self.awaited_calls -= 1;
        Some(call)
    }

    /// The sequence number of the last of a lane's first so many changes, or 0.
    fn sequence_in(&self, lane: Lane, count: fn(&Part) -> usize) -> u64 {
        let last = self
            .parts
            .get(&lane)
            .and_then(|part| part.changes[..count(part)].last());
        last.map_or(0, |&place| self.records.sequence(place))
    }

    pub fn last_in(&self, lane: Lane) -> u64 {
        self.sequence_in(lane, |part| part.changes.len())
    }

    pub fn applied_in(&self, lane: Lane) -> u64 {
        self.sequence_in(lane, |part| part.applied)
    }

    /// The lanes for which `sequence_in` gives one.
    pub fn sequences(&self, sequence_in: fn(&Self, Lane) -> u64) -> Vec<(Lane, u64)> {
        let all = self
            .parts
            .keys()
            .map(|&lane| (lane, sequence_in(self, lane)));
        all.filter(|&(_, sequence)| sequence > 0).collect()
    }

    pub fn applied_records(&self) -> usize {
        let changes: usize = self.parts.values().map(|part| part.applied).sum();
        changes.min(self.records.0.len())
    }
}

impl Turn<'_> {
    /// Reads on in the present pass, or begins one.
    pub(super) fn read_round(&mut self) -> Result<Round, SidecarError> {
        let mut reader = self.state.replay.reader.take().unwrap_or_else(|| {
            self.state.replay.has_skipped = false;
            self.sidecar.journal.reader(self.state.backlog.replay_from)
        });
        let round = self.read_from(&mut reader)?;
        self.state.replay.reader = Some(reader);
        Ok(round)
    }

    fn read_from(&mut self, reader: &mut Reader) -> Result<Round, SidecarError> {
        let mut round = Round {
            is_last: self.state.backlog.writes() == 0,
            ..Round::default()
        };
        let mut weight = 0;
        for _ in 0..MOST_READ {
            if weight >= self.state.replay.pace.round_weight() || round.is_bulky || round.is_last {
                break;
            }
            let Some(entry) = reader.read()? else {
                round.is_last = true;
                break;
            };
            let Record::Writes(writes) = decode(entry.bytes)? else {
                continue;
            };
            let is_bulky = writes.changes.iter().any(|change| self.is_bulky(change));
            if is_bulky && !round.parts.is_empty() {
                // What the upstream has under its keys can be told only once these writes are applied.
                *reader = self.sidecar.journal.reader(entry.position);
                break;
            }
            let added = self.add_changes(&mut round, &writes, entry.position);
            if added > 0 {
                let sequence = writes.sequence;
                let bytes = self
                    .recall_all(writes)
                    .unwrap_or_else(|| entry.bytes.to_vec());
                round.records.0.push((sequence, bytes));
                (round.end, round.is_bulky, weight) = (entry.next, is_bulky, weight + added);
            }
        }
        Ok(round)
    }

    /// The record with digests in place of what refers to earlier records, if anything does.
    fn recall_all(&self, mut writes: Writes) -> Option<Vec<u8>> {
        let refers = |change: &Change| matches!(change.before.seen, Seen::Earlier { .. });
        writes.changes.iter().any(refers).then(|| {
            writes
                .changes
                .iter_mut()
                .for_each(|change| self.recall_seen(change));
            encode(&Record::Writes(writes))
        })
    }

    /// Adds those of a record's changes that are to go now, and returns their weight.
    fn add_changes(&mut self, round: &mut Round, writes: &Writes, position: Position) -> usize {
        let (gates, mut weight) = (&self.sidecar.gates, 0);
        for (index, change) in writes.changes.iter().enumerate() {
            let lane = Lane::of(gates.is_cluster(), change.db.into(), &change.key);
            let (progress, shard) = (
                self.state.backlog.progress(lane),
                gates.shard_of(&change.key),
            );
            if writes.sequence <= progress.applied {
                continue;
            }
            if round.parts.is_empty() && !self.state.replay.has_skipped {
                round.start = Some((position, writes.time));
            }
            if !self.is_recovering(shard) {
                self.state.replay.has_skipped = true;
                continue;
            }
            let part = round.parts.entry(lane).or_insert_with(|| {
                weight += CALL_WEIGHT;
                Part {
                    shard,
                    epoch: self.state.shards[shard].epoch,
                    changes: Vec::new(),
                    has_edits: false,
                    sent_before: progress.sent,
                    after: 0,
                    calls: VecDeque::new(),
                    applied: 0,
                    spent_conflicts: None,
                }
            });
            weight += self.weight(change);
            part.changes.push((round.records.0.len(), index));
            part.has_edits |= matches!(change.act, Act::Edit(_));
        }
        weight
    }
}
