//! The node's mode, which follows from those of its shards.

use std::collections::VecDeque;
use std::task::Waker;

use holdover_keyspace::Millis;

use super::gates::Outage;
use super::link::Phase;
use super::state::Turn;
use crate::Mode;
use crate::operator::ModeChange;

const KEPT_CHANGES: usize = 256;

#[derive(Default)]
pub(super) struct Modes {
    changes: VecDeque<ModeChange>,
    watchers: Vec<Waker>,
}

impl Modes {
    /// Until the first attempt to connect has ended, the node is on its way to normal mode.
    pub fn present(&self) -> Mode {
        self.changes
            .back()
            .map_or(Mode::Recovering, |change| change.mode)
    }

    pub fn changes(&self) -> impl Iterator<Item = &ModeChange> {
        self.changes.iter()
    }

    pub fn change_after(&mut self, seen: u64, waker: &Waker) -> Option<ModeChange> {
        let change = self
            .changes
            .iter()
            .find(|change| change.number > seen)
            .cloned();
        if change.is_none() && !self.watchers.iter().any(|watcher| watcher.will_wake(waker)) {
            self.watchers.push(waker.clone());
        }
        change
    }

    /// Returns the mode before, if there was one, and those who wait to hear of this one.
    fn enter(&mut self, mode: Mode, at: Millis, cause: &str) -> (Option<Mode>, Vec<Waker>) {
        let (number, before) = self
            .changes
            .back()
            .map_or((1, None), |last| (last.number + 1, Some(last.mode)));
        if before == Some(mode) {
            return (before, Vec::new());
        }
        if self.changes.len() == KEPT_CHANGES {
            self.changes.pop_front();
        }
        self.changes.push_back(ModeChange {
            number,
            mode,
            at,
            cause: cause.to_owned(),
        });
        (before, std::mem::take(&mut self.watchers))
    }
}

impl Turn<'_> {
    /// Puts a shard in a phase, and draws the consequences for the whole node.
    pub fn set_phase(&mut self, index: usize, phase: Phase, cause: &str) {
        let shard = &mut self.state.shards[index];
        let is_trusted = phase == Phase::Normal && shard.rights.may_track;
        self.sidecar
            .gates
            .set_trusted_mark(index, is_trusted.then(|| shard.epoch.trusted()));
        let ended_at = self.now - self.state.epochs.staleness(shard.epoch, self.now);
        let outage = (phase == Phase::Down).then(|| Outage {
            epoch: shard.epoch,
            serves_until: ended_at.saturating_add(self.state.max_stale),
        });
        self.sidecar.gates.set_outage(index, outage);
        self.state.to_wake.append(&mut shard.barrier_waiters);
        (shard.phase, shard.barrier_sent_at) = (phase, None);
        self.state.route_version += 1;
        match phase {
            Phase::Recovering => self.state.replay.start_over(self.now),
            Phase::Normal => self.state.recheck.start_over(),
            _ => {}
        }
        self.update_mode(cause);
        self.announce_change();
    }

    pub fn update_mode(&mut self, cause: &str) {
        let has = |phase| {
            self.state
                .shards
                .iter()
                .any(|shard| shard.slots > 0 && shard.phase == phase)
        };
        if has(Phase::Starting) && !has(Phase::Down) {
            return;
        }
        let mode = match () {
            () if has(Phase::Down) => Mode::Fallback,
            () if has(Phase::Recovering) => Mode::Recovering,
            () => Mode::Normal,
        };
        self.sidecar.gates.set_started();
        let (before, watchers) = self.sidecar.modes.lock().enter(mode, self.now, cause);
        watchers.into_iter().for_each(Waker::wake);
        if before == Some(mode) {
            return;
        }
        let pending = self.state.backlog.writes();
        if mode == Mode::Fallback {
            tracing::warn!(pending, "mode is now fallback: {cause}");
        } else {
            tracing::info!(pending, "mode is now {mode}: {cause}");
        }
        if before == Some(Mode::Normal) {
            self.state.cut_at = self.now;
        }
    }
}
