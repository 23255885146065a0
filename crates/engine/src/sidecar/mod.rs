//! The engine in front of an upstream.
//!
//! A read of a held key is answered in `session` with no shared lock. Any other request becomes a
//! `job::Job`, which `routing` sends over the `link`, runs here by the rules of `outage`,
//! puts off, or refuses. `copies` keeps what is held coherent with the upstream.

mod copies;
mod forecast;
mod gates;
mod handling;
mod job;
mod link;
mod lua;
mod mailbox;
mod modes;
mod orphans;
mod outage;
mod policies;
mod requests;
mod routing;
mod session;
mod state;
mod translate;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::task::Waker;

use holdover_keyspace::{Keyspace, Millis};
use holdover_storage::Journal;
use parking_lot::Mutex;

pub(crate) use self::handling::Handling;
pub use self::link::{ConnectionId, Link, LinkAction};
pub use self::outage::{Conflict, Loser, Reason, SidecarError};
pub(crate) use self::session::Relay;
use self::{
    copies::Touches, gates::Gates, modes::Modes, outage::ConflictLog, policies::KeyPolicies,
    state::State,
};
use crate::operator::ModeChange;
use crate::operator::readiness::Readiness;
use crate::persistence::Persistence;
use crate::stats::SidecarStats;
use crate::{Engine, Mode, Settings};

/// What a node with an upstream has on top of a standalone one.
pub struct Sidecar {
    state: Mutex<State>,
    gates: Gates,
    policies: KeyPolicies,
    journal: Journal,
    conflicts: Mutex<ConflictLog>,
    modes: Mutex<Modes>,
    touches: Touches,
    readiness: Readiness,
    memory_hits: AtomicU64,
    /// There is something to send, and the link's driver has not been told.
    has_work_for_link: AtomicBool,
    link_waker: Mutex<Option<Waker>>,
    link_sender: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

impl Sidecar {
    pub(crate) fn open(
        settings: &Settings,
        persistence: &Persistence,
        keyspace: &Keyspace,
    ) -> Result<Self, SidecarError> {
        let folder = persistence.folder().ok_or(SidecarError::NoFolder)?;
        if settings.notify_keyspace_events.is_on() {
            return Err(SidecarError::Notifications);
        }
        let now = keyspace.clock().now();
        let (backlog, journal) = outage::Backlog::open(folder, settings)?;
        persistence.look_after(journal.clone());
        keyspace.pin_own_keys();
        let policies = KeyPolicies::new(&settings.policies);
        keyspace.spare_matching(policies.mirror_globs());
        Ok(Self {
            state: Mutex::new(State::new(settings, backlog, now)),
            gates: Gates::default(),
            policies,
            journal,
            conflicts: Mutex::new(ConflictLog::open(folder)?),
            modes: Mutex::default(),
            touches: Touches::default(),
            readiness: Readiness::default(),
            memory_hits: AtomicU64::new(0),
            has_work_for_link: AtomicBool::new(false),
            link_waker: Mutex::default(),
            link_sender: OnceLock::new(),
        })
    }

    #[inline]
    fn take_work_for_link(&self) -> bool {
        self.has_work_for_link.load(Ordering::Relaxed)
            && self.has_work_for_link.swap(false, Ordering::AcqRel)
    }

    /// Has the link's driver send what is queued, with whatever others queue until it runs.
    #[inline]
    fn wake_link(&self) {
        if self.take_work_for_link()
            && let Some(waker) = &*self.link_waker.lock()
        {
            waker.wake_by_ref();
        }
    }

    /// Sends what a turn of the loop has queued, in one piece.
    #[inline]
    pub(crate) fn flush_link(&self) {
        match self.link_sender.get() {
            Some(send) if self.take_work_for_link() => send(),
            Some(_) => {}
            None => self.wake_link(),
        }
    }

    /// The present mode.
    pub fn mode(&self) -> Mode {
        self.modes.lock().present()
    }

    /// The latest changes of mode, oldest first.
    pub fn mode_changes(&self) -> Vec<ModeChange> {
        self.modes.lock().changes().cloned().collect()
    }

    /// The first change whose number is above `seen`. If there is none, `waker` is woken at the next.
    pub fn mode_change_after(&self, seen: u64, waker: &Waker) -> Option<ModeChange> {
        self.modes.lock().change_after(seen, waker)
    }

    /// The samples of traffic behind `holdover readiness`.
    pub fn readiness(&self) -> &Readiness {
        &self.readiness
    }

    /// Up to `most` conflicts from `cursor` on (0 at first), and the cursor of the rest.
    pub fn conflicts(
        &self,
        cursor: u64,
        most: usize,
        now: Millis,
    ) -> holdover_storage::Result<(Vec<Conflict>, Option<u64>)> {
        self.conflicts.lock().read(cursor, most, now)
    }
}

impl Engine {
    /// What concerns the upstream, if there is one.
    #[inline]
    pub fn sidecar(&self) -> Option<&Sidecar> {
        self.sidecar.as_deref()
    }

    #[inline]
    fn as_sidecar(&self) -> &Sidecar {
        self.sidecar()
            .expect("only a node with an upstream comes here")
    }

    pub(crate) fn sidecar_stats(&self) -> SidecarStats {
        let Some(sidecar) = self.sidecar() else {
            return SidecarStats::default();
        };
        let conflicts = sidecar.conflicts.lock().count();
        self.turn(|turn| {
            let (state, backlog) = (&*turn.state, &turn.state.backlog);
            SidecarStats {
                upstream: Some(state.upstream.clone()),
                pending: backlog.writes(),
                pending_bytes: backlog.bytes(),
                oldest_pending_age_ms: backlog
                    .oldest_time()
                    .map_or(0, |time| (turn.now - time).max(0) as u64),
                replayed: state.counts.replayed,
                conflicts,
                refused: state.counts.refused,
                mirror_ready: turn.is_mirror_ready(),
                memory_hits: sidecar.memory_hits.load(Ordering::Relaxed),
                disk_hits: state.counts.disk_reads,
                upstream_reads: state.counts.upstream_reads,
                drill_left_ms: (state.drill_until - turn.now).max(0) as u64,
            }
        })
    }
}
