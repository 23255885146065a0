//! Serving while the upstream is away, and replaying afterwards.
//!
//! A job that may run here ([`judge`]) is run by [`execute`], and [`recorder`] turns what it [`found`]
//! and did into a [`record`] in the [`backlog`]. [`replay`] sends the records to a script that applies the
//! recovery rules, and what loses goes to the [`conflict_log`].

mod backlog;
mod conflict_log;
mod conflicts;
mod digest;
mod execute;
mod fields;
mod found;
mod image;
mod judge;
mod node_file;
mod outline;
mod pending;
mod record;
mod recorder;
mod refill;
mod replay;
mod shelf;
mod stamps;

pub(super) use self::backlog::Backlog;
pub(super) use self::conflict_log::ConflictLog;
pub use self::conflicts::{Conflict, Loser, Reason};
pub(super) use self::execute::Origin;
pub(super) use self::judge::Refusal;
pub(super) use self::record::Lane;
pub(super) use self::refill::Refills;
pub(super) use self::replay::Replay;
pub(super) use self::stamps::LiveStamps;

/// Why a node with an upstream could not start.
#[derive(Debug, thiserror::Error)]
pub enum SidecarError {
    /// It was given no folder.
    #[error("an upstream needs a data folder, for the writes that await replay")]
    NoFolder,
    /// `notify-keyspace-events` was set.
    #[error(
        "with an upstream, keyspace notifications come from there: set notify-keyspace-events on the upstream"
    )]
    Notifications,
    /// The journal was written for another upstream.
    #[error(
        "{folder} holds {writes} writes that await replay to {theirs}, not to {ours}; \
         start with that upstream, or send them to this one with --adopt-journal yes"
    )]
    OtherUpstream {
        /// The data folder.
        folder: String,
        /// How many writes it holds.
        writes: u64,
        /// The upstream that they were made for.
        theirs: String,
        /// The upstream in the settings.
        ours: String,
    },
    /// A file has a format that this version does not know.
    #[error("the data folder cannot be read: {0}")]
    Format(#[from] record::FormatError),
    /// The disk failed.
    #[error(transparent)]
    Storage(#[from] holdover_storage::Error),
}
