//! A standalone node's data on disk: a snapshot, and the journal of the effects that came after it.
//!
//! With `appendonly no` there is no journal, and the data lives in the RDB file, as in Redis.
//! `docs/storage.md` has the layouts and the order of steps that makes a crash harmless.

mod append_only;
mod check;
pub(crate) mod commands;
mod courtesy;
mod error;
mod jobs;
mod load;
mod replay;
mod schedule;
mod snapshot;
mod transfer;

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use holdover_keyspace::Keyspace;
use holdover_storage::{DataFolder, Journal};
use parking_lot::Mutex;

pub use self::check::{Finding, Verdict, check};
pub use self::error::DiskError;
use self::error::Result;
use self::schedule::{Job, Schedule};
use crate::settings::{Fsync, Settings};

const JOURNAL: &str = "data";
const SNAPSHOT: &str = "data.snapshot";
/// Where a sidecar notes who it is.
pub(crate) const NODE_FILE: &str = "node";
/// Half the second that `everysec` promises, which leaves the other half to the disk.
const SYNC_INTERVAL: Duration = Duration::from_millis(500);

/// What a node keeps on disk, and the work that this takes. Drivers call [`sync_step`](Self::sync_step)
/// and [`snapshot_step`](Self::snapshot_step), each from a thread of its own.
pub struct Persistence {
    folder: Option<DataFolder>,
    /// Whether the keyspace is this node's own, and not a copy of an upstream's.
    is_standalone: bool,
    /// The journal of effects or, with an upstream, of the writes that await replay.
    journal: OnceLock<Journal>,
    syncs_always: AtomicBool,
    syncs_never: AtomicBool,
    has_save_points: AtomicBool,
    is_failing: AtomicBool,
    is_stopping: AtomicBool,
    /// Counts writes where there is no journal to count them.
    unjournaled_writes: AtomicU64,
    /// Held by the one capture that a keyspace can run at a time.
    capture: Mutex<()>,
    schedule: Mutex<Schedule>,
}

impl Persistence {
    /// Loads the folder's data into an empty keyspace. Deadlines are judged only afterwards.
    pub(crate) fn open(
        folder: Option<DataFolder>,
        settings: &Settings,
        keyspace: &Keyspace,
    ) -> Result<Self> {
        let mut persistence = Self {
            folder,
            is_standalone: settings.upstream.is_none(),
            journal: OnceLock::new(),
            syncs_always: false.into(),
            syncs_never: false.into(),
            has_save_points: false.into(),
            is_failing: false.into(),
            is_stopping: false.into(),
            unjournaled_writes: 0.into(),
            capture: Mutex::default(),
            schedule: Mutex::new(Schedule::new(settings, keyspace.clock().now())),
        };
        persistence.configure(settings);
        persistence.load(settings, keyspace)?;
        Ok(persistence)
    }

    /// Takes over the settings that can change while running.
    pub(crate) fn configure(&self, settings: &Settings) {
        self.syncs_always
            .store(settings.appendfsync == Fsync::Always, Relaxed);
        self.syncs_never
            .store(settings.appendfsync == Fsync::Never, Relaxed);
        self.has_save_points.store(
            self.own_folder().is_ok() && !settings.save_points().is_empty(),
            Relaxed,
        );
        if let Some(journal) = self.journal.get() {
            journal.set_syncs_often(settings.appendfsync == Fsync::Always);
        }
        self.schedule.lock().configure(settings);
    }

    /// Commits, syncs and closes this journal from now on, as `appendfsync` says.
    pub(crate) fn look_after(&self, journal: Journal) {
        journal.set_syncs_often(self.syncs_always.load(Relaxed));
        assert!(
            self.journal.set(journal).is_ok(),
            "a node has one journal of writes"
        );
    }

    /// The folder, if it holds this node's own data.
    fn own_folder(&self) -> Result<&DataFolder> {
        self.folder
            .as_ref()
            .filter(|_| self.is_standalone)
            .ok_or(DiskError::NoFolder)
    }

    #[inline]
    fn own_journal(&self) -> Option<&Journal> {
        self.journal.get().filter(|_| self.is_standalone)
    }

    /// Whether [`record`](Self::record) must be called.
    pub(crate) fn wants_effects(&self) -> bool {
        self.own_journal().is_some() || self.has_save_points.load(Relaxed)
    }

    /// Refuses a write of about `bytes` that the disk could not take.
    #[inline]
    pub(crate) fn check_writable(&self, bytes: usize) -> Result<(), holdover_commands::Error> {
        match self
            .own_journal()
            .map(|journal| journal.check_writable(bytes))
        {
            Some(Err(error)) => Err(self.refusal(&error)),
            _ => Ok(()),
        }
    }

    #[cold]
    fn refusal(&self, error: &holdover_storage::Error) -> holdover_commands::Error {
        self.note_failure(error);
        holdover_commands::Error::new(format!(
            "MISCONF holdover refuses writes, since it could not keep them: {error}"
        ))
    }

    #[cold]
    fn note_failure(&self, error: &holdover_storage::Error) {
        if !self.is_failing.swap(true, Relaxed) {
            tracing::error!(%error, "the journal cannot be written; writes are refused and reads go on");
        }
    }

    /// Takes the effects of one command, transaction or script, whose stripes are still held.
    #[inline]
    pub(crate) fn record(&self, effects: &[u8]) {
        match self.own_journal() {
            Some(journal) => _ = journal.append_unchecked(&[effects]),
            None if self.has_save_points.load(Relaxed) => self.count_unjournaled_write(),
            None => {}
        }
    }

    fn count_unjournaled_write(&self) {
        self.unjournaled_writes.fetch_add(1, Relaxed);
    }

    /// The size of the snapshot and the journal.
    pub(crate) fn disk_bytes(&self) -> u64 {
        self.schedule.lock().snapshot_bytes + self.journal.get().map_or(0, Journal::disk_bytes)
    }

    pub(crate) fn folder(&self) -> Option<&DataFolder> {
        self.folder.as_ref()
    }

    /// How many writes were recorded since the start.
    fn writes(&self) -> u64 {
        self.own_journal()
            .map_or(self.unjournaled_writes.load(Relaxed), Journal::appended)
    }

    /// Keeps the writes of many clients from piling up until their loop commits. The caller holds no lock.
    #[inline]
    pub(crate) fn relieve_journal(&self) {
        if let Some(journal) = self.journal.get() {
            journal.commit_if_piled_up();
        }
    }

    /// Whether a commit would now wait for the disk.
    #[inline]
    pub fn commit_must_sync(&self) -> bool {
        self.syncs_always.load(Relaxed)
            && self
                .journal
                .get()
                .is_some_and(|journal| journal.synced() < journal.end())
    }

    /// Makes all that was recorded as safe as `appendfsync` demands before a reply.
    #[inline]
    pub(crate) fn commit(&self) -> Result<(), holdover_storage::Error> {
        self.flush(self.syncs_always.load(Relaxed))
    }

    #[inline]
    fn flush(&self, syncs: bool) -> Result<(), holdover_storage::Error> {
        let Some(journal) = self.journal.get() else {
            return Ok(());
        };
        if syncs {
            journal.sync()
        } else {
            journal.commit()
        }
        .inspect_err(|error| self.note_failure(error))
    }

    /// Syncs the journal, and says how long after this call began the next is due.
    pub fn sync_step(&self) -> Duration {
        // More than a write needs, so that a disk at its brim does not seem to come and go.
        let has_room = |journal: &Journal| journal.check_writable(1 << 20).is_ok();
        if self.flush(!self.syncs_never.load(Relaxed)).is_ok()
            && self.is_failing.load(Relaxed)
            && self.journal.get().is_some_and(has_room)
        {
            self.is_failing.store(false, Relaxed);
            tracing::info!("the journal can be written again");
        }
        SYNC_INTERVAL
    }

    /// Abandons a running snapshot, so that the thread in [`snapshot_step`](Self::snapshot_step) can end.
    pub fn interrupt(&self) {
        self.is_stopping.store(true, Relaxed);
    }

    /// Puts all data on the disk and frees the folder. The drivers must have stopped. `saves` is
    /// what `SHUTDOWN` said about the RDB file.
    pub fn close(&self, keyspace: &Keyspace, saves: Option<bool>) -> Result<()> {
        self.is_stopping.store(false, Relaxed);
        let closed = self.journal.get().map_or(Ok(()), Journal::close);
        let must_save =
            self.own_folder().is_ok() && saves.unwrap_or(self.has_save_points.load(Relaxed));
        let saved = if must_save {
            self.run(Job::Save, keyspace)
        } else {
            Ok(())
        };
        // From here on, a handle that outlives the node cannot write to the folder.
        self.interrupt();
        let _no_capture = self.capture.lock();
        self.folder.as_ref().map_or(Ok(()), DataFolder::unlock)?;
        saved.and(Ok(closed?))
    }
}
