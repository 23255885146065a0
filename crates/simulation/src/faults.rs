//! What befalls whole machines. What befalls single packets is in [`crate::network`].

use std::time::Duration;

use crate::network::Direction;
use crate::plan::TIMEOUT;
use crate::upstream::Served;
use crate::world::World;
use crate::{one_in, pick};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Connections are reset, and new ones refused.
    Cut,
    /// Nothing passes, in one direction or both, and then all that waited does.
    Silence,
    Drill,
    Freeze,
    Kill,
    PowerCut,
    UpstreamRestart,
    /// It restarts with old data, or none.
    UpstreamLoss,
    MarkerEviction,
}

impl Fault {
    pub const ALL: [Self; 9] = [
        Self::Cut,
        Self::Silence,
        Self::Drill,
        Self::Freeze,
        Self::Kill,
        Self::PowerCut,
        Self::UpstreamRestart,
        Self::UpstreamLoss,
        Self::MarkerEviction,
    ];
}

impl World<'_> {
    pub fn inflict(&mut self, fault: Fault) {
        let (now, span) = (self.history.now, fastrand::i64(1..3 * TIMEOUT));
        let (until, one) = (now + span, fastrand::usize(..self.nodes.len()));
        let some = if one_in(2) {
            one..one + 1
        } else {
            0..self.nodes.len()
        };
        self.history
            .note(|| format!("FAULT {fault:?} until {until}, for n{one} or nodes {some:?}"));
        self.faults_until = self.faults_until.max(until);
        match fault {
            Fault::Cut => {
                for node in some {
                    self.network
                        .cut(node, now, until + fastrand::i64(0..TIMEOUT));
                }
            }
            Fault::Silence => {
                let directions = pick(&[
                    &[Direction::Up][..],
                    &[Direction::Down],
                    &[Direction::Up, Direction::Down],
                ]);
                for route in &mut self.network.routes[some] {
                    directions
                        .iter()
                        .for_each(|&direction| route.silent_until[direction as usize] = until);
                }
            }
            Fault::Drill => {
                _ = self.nodes[one]
                    .engine()
                    .map(|engine| engine.drill(Duration::from_millis(span as u64)))
            }
            Fault::Freeze => self.nodes[one].rests_until = until,
            Fault::Kill | Fault::PowerCut => {
                self.nodes[one].kill(fault == Fault::PowerCut, &mut self.network, self.history);
                self.nodes[one].rests_until = now + span / 4;
            }
            Fault::UpstreamRestart => {
                self.upstream.save();
                self.restart_upstream(until);
            }
            Fault::UpstreamLoss => {
                if one_in(2) {
                    self.upstream.forget_saved();
                }
                self.history.excuse_what_reached_the_upstream();
                self.note_marker_loss();
                self.restart_upstream(until);
            }
            Fault::MarkerEviction => {
                self.upstream.evict_markers();
                self.note_marker_loss();
            }
        }
    }

    fn note_marker_loss(&mut self) {
        let moment = self.history.moment();
        self.history.marker_losses.push(moment);
    }

    fn restart_upstream(&mut self, until: i64) {
        // If its whole machine died, the nodes hear of that only when it is back.
        let noticed_at = pick(&[self.history.now, until]);
        for at in 0..self.network.wires.len() {
            if matches!(self.network.wires[at].served, Served::Open(_)) {
                self.network.hang_up(at, noticed_at);
            }
        }
        self.direct = None;
        self.upstream.down_until = until;
        self.upstream.restart(self.history);
    }
}
