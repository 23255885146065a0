//! Sending the backlog upstream, in rounds.
//!
//! A pass reads the journal from the first write that may be unapplied. A [`round`] takes the next few
//! hundred writes for the shards that are recovering, and goes through the [`Stage`]s. It makes one
//! script call, a [`batch`], for each lane, and [`outcome`] books the replies.

mod batch;
mod bulky;
mod outcome;
mod pace;
mod round;

use std::collections::{BTreeSet, VecDeque};

use holdover_keyspace::Millis;
use holdover_storage::Reader;

use self::pace::Pace;
use self::round::{Call, Round, Stage};
use super::record::Lane;
use crate::sidecar::link::Phase;
use crate::sidecar::state::Turn;

const RETRY_DELAY: Millis = 100;

#[derive(Default)]
pub(in crate::sidecar) struct Replay {
    /// `None` once the pass has ended. The next begins when no round is left.
    reader: Option<Reader>,
    /// This pass has left out writes for shards that are not recovering.
    has_skipped: bool,
    /// At most two, so that the upstream applies one while this node books the last and reads the next.
    rounds: VecDeque<Round>,
    pace: Pace,
    /// The lanes whose marker is known to exist.
    opened: BTreeSet<Lane>,
    moved_at: Millis,
    paused_until: Millis,
    /// How many more writes may be journaled before the next round ends.
    credit: usize,
    /// The upstream has denied something. A batch then goes without its keys and preparations, so that
    /// only the writes at fault are rejected.
    is_restricted: bool,
    last_error: Vec<u8>,
}

impl Replay {
    /// A shard has begun to recover, so writes that were left out may go now.
    pub fn start_over(&mut self, now: Millis) {
        (self.reader, self.moved_at, self.paused_until) = (None, now, 0);
        self.opened.clear();
    }

    /// A call's connection is gone.
    pub fn lose_call(&mut self, lane: Lane) {
        self.take_call(lane);
        self.reader = None;
    }

    /// The oldest call of a lane that awaits its reply, and its round's place.
    fn take_call(&mut self, lane: Lane) -> Option<(usize, Call)> {
        self.rounds
            .iter_mut()
            .enumerate()
            .find_map(|(at, round)| Some((at, round.take_call(lane)?)))
    }

    pub fn is_stalled(&self, now: Millis, timeout: Millis) -> bool {
        now - self.moved_at >= timeout
    }

    /// About how much may be on its way to the upstream.
    pub fn bytes_under_way(&self) -> usize {
        self.rounds.iter().map(Round::bytes).sum()
    }

    /// Writers get half of what replay gets, so it ends however hard they push.
    pub fn take_credit(&mut self) -> bool {
        let has_credit = self.credit > 0;
        self.credit -= usize::from(has_credit);
        has_credit
    }

    fn note_error(&mut self, error: &[u8]) {
        if self.last_error != error {
            self.last_error = error.to_vec();
            tracing::error!(
                "replay is held up, and keeps trying: {}",
                String::from_utf8_lossy(error)
            );
        }
    }
}

impl Turn<'_> {
    fn is_recovering(&self, shard: usize) -> bool {
        self.state.shards[shard].phase == Phase::Recovering
    }

    fn is_any_recovering(&self) -> bool {
        (0..self.state.shards.len()).any(|shard| self.is_recovering(shard))
    }

    /// Whether some shard is up and its replay does not move.
    #[inline]
    pub(in crate::sidecar) fn is_replay_stalled(&self) -> bool {
        self.is_any_recovering() && self.state.replay.is_stalled(self.now, self.state.timeout)
    }

    /// The sync that the first round asked for is over. Replay goes on even if it failed, since only
    /// replay can free a full disk.
    pub(in crate::sidecar) fn take_sync(&mut self) {
        if let Some(round) = self.state.replay.rounds.front_mut() {
            round.awaits_sync = false;
        }
        self.advance_replay();
    }

    /// Does all that can be done without waiting for the upstream or the disk.
    pub(in crate::sidecar) fn advance_replay(&mut self) {
        loop {
            let rounds = &mut self.state.replay.rounds;
            if let Some(round) = rounds.pop_front_if(|round| !round.is_waiting()) {
                if let Some(round) = self.advance_round(round) {
                    self.state.replay.rounds.push_front(round);
                }
            } else if !(self.may_read_round() && self.begin_round()) {
                return;
            }
        }
    }

    fn may_read_round(&self) -> bool {
        let replay = &self.state.replay;
        match (replay.rounds.front(), replay.rounds.len()) {
            (None, _) => self.now >= replay.paused_until && self.is_any_recovering(),
            // In a cluster a lane may move to another connection, whose replies could overtake.
            (Some(first), 1) => {
                first.is_sent()
                    && !first.is_last
                    && self.may_go_on(first)
                    && !self.sidecar.gates.is_cluster()
            }
            _ => false,
        }
    }

    /// Whether nothing has failed, and no link has changed, since the round was read.
    fn may_go_on(&self, round: &Round) -> bool {
        self.state.replay.reader.is_some()
            && round
                .parts
                .values()
                .all(|part| self.is_recovering(part.shard))
    }

    /// False if there is nothing to send now.
    fn begin_round(&mut self) -> bool {
        match self.read_round() {
            Ok(mut round) if !round.parts.is_empty() => {
                let is_second = !self.state.replay.rounds.is_empty();
                if is_second && !round.is_bulky && !self.must_sync_first(&round) {
                    self.send_batches(&mut round);
                }
                self.state.replay.rounds.push_back(round);
                return true;
            }
            Ok(_) if !self.state.replay.rounds.is_empty() => {}
            Ok(round) if round.is_last => self.end_recovery(),
            Ok(_) => self.state.replay.moved_at = self.now,
            Err(error) => {
                let replay = &mut self.state.replay;
                replay.note_error(error.to_string().as_bytes());
                (replay.reader, replay.paused_until) = (None, self.now + RETRY_DELAY);
            }
        }
        false
    }

    /// Takes the first round to its next stage, unless it is over.
    fn advance_round(&mut self, mut round: Round) -> Option<Round> {
        if !round.is_sent() && !self.may_go_on(&round) {
            self.state.replay.reader = None;
            self.leave_round(&round);
            return None;
        }
        if let Some(start) = round
            .start
            .take()
            .filter(|_| self.state.replay.reader.is_some())
        {
            (
                self.state.backlog.replay_from,
                self.state.backlog.oldest_time,
            ) = start;
        }
        match round.stage {
            Stage::Read => {
                round.stage = Stage::Preparing;
                self.prepare_bulky(&mut round);
                self.open_markers(&mut round);
            }
            Stage::Preparing => {
                round.stage = Stage::Announcing;
                if round.has_edits() {
                    self.state
                        .backlog
                        .note_sending(round.sequences(Round::last_in));
                }
                round.awaits_sync = self.must_sync_first(&round);
            }
            Stage::Announcing => self.send_batches(&mut round),
            Stage::Applying => {
                round.stage = Stage::Recording;
                round.awaits_sync = round.has_new_conflicts;
            }
            Stage::Recording => {
                self.end_round(&round);
                return None;
            }
        }
        if round.awaits_sync {
            self.state.connections.request_sync();
        }
        Some(round)
    }

    /// After a power cut this node must still know that edits were sent, or it could send them twice.
    /// It must still have each write too, or it could not ask what that overwrote.
    fn must_sync_first(&self, round: &Round) -> bool {
        round.has_edits() || self.sidecar.journal.synced() < round.end
    }

    /// Clears up after a round, and waits a little if it met an error and got nowhere.
    fn leave_round(&mut self, round: &Round) {
        self.drop_staged(round);
        if round.has_error && round.applied_records() == 0 {
            self.state.replay.paused_until = self.now + RETRY_DELAY;
        }
    }

    fn end_round(&mut self, round: &Round) {
        self.settle_round(round);
        self.leave_round(round);
        self.state.replay.credit = if round.is_last {
            0
        } else {
            round.applied_records() / 2
        };
        self.announce_round();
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
            if self.is_recovering(index) {
                self.set_phase(index, Phase::Normal, "every write has been replayed");
            }
        }
    }
}
