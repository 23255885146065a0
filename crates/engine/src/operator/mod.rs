//! What an operator asks of a node.

pub(crate) mod command;
pub mod readiness;

use holdover_keyspace::Millis;
use serde::{Deserialize, Serialize};

use self::readiness::Report;
use crate::sidecar::Conflict;
use crate::{Engine, Mode, Stats};

/// The start of a mode.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ModeChange {
    /// Rises by one with each change.
    pub number: u64,
    /// The mode that began.
    pub mode: Mode,
    /// When it began.
    pub at: Millis,
    /// Why, in words that hold no credentials.
    pub cause: String,
}

/// What `holdover status` and the status page show.
#[derive(Clone, Debug, Serialize)]
pub struct Status {
    /// holdover's version.
    pub version: &'static str,
    /// The time on the node's clock.
    pub now: Millis,
    /// Its figures.
    #[serde(flatten)]
    pub stats: Stats,
    /// Its latest modes, the present one last.
    pub modes: Vec<ModeChange>,
}

/// One answer to `HOLDOVER CONFLICTS`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConflictPage {
    /// The time on the node's clock.
    pub now: Millis,
    /// The oldest first.
    pub conflicts: Vec<Conflict>,
    /// What to ask for next, if there are more.
    pub cursor: Option<u64>,
}

impl Engine {
    /// Its figures and its recent history. This locks every stripe for a moment.
    pub fn status(&self) -> Status {
        let (stats, modes) = (self.stats(), self.mode_history());
        Status {
            version: env!("CARGO_PKG_VERSION"),
            now: self.now(),
            stats,
            modes,
        }
    }

    /// Its latest modes, the present one last.
    pub fn mode_history(&self) -> Vec<ModeChange> {
        if let Some(sidecar) = self.sidecar() {
            return sidecar.mode_changes();
        }
        vec![ModeChange {
            number: 0,
            mode: Mode::Standalone,
            at: self.meters.started_at,
            cause: "started".into(),
        }]
    }

    /// How its recent traffic would fare in an outage; `None` without an upstream.
    pub fn readiness(&self) -> Option<Report> {
        Some(self.sidecar()?.readiness().report(self.now()))
    }
}
