//! The work that writes a whole snapshot: compacting and saving.

use std::task::Waker;
use std::time::Duration;

use holdover_keyspace::{Keyspace, Stripes};
use holdover_rdb::{Dialect, Writer};
use holdover_storage::{Journal, Position};

use super::courtesy::Courtesy;
use super::error::{DiskError, Result};
use super::schedule::{Job, Usage};
use super::snapshot::{Capture, trailer};
use super::{Persistence, SNAPSHOT};

const CHECK_INTERVAL: Duration = Duration::from_millis(100);

impl Persistence {
    /// Is woken when a command asks for a snapshot.
    pub fn set_snapshot_waker(&self, waker: Waker) {
        self.schedule.lock().waker = Some(waker);
    }

    /// Runs a compaction or a save, if one is due, and says how long to wait before the next call.
    pub fn snapshot_step(&self, keyspace: &Keyspace) -> Duration {
        if self.own_folder().is_err() {
            return Duration::MAX;
        }
        let usage = self.usage(keyspace);
        let Some(job) = self.schedule.lock().start_next(&usage) else {
            return CHECK_INTERVAL;
        };
        match self.run(job, keyspace) {
            Ok(()) | Err(DiskError::Stopping) => {}
            Err(error) => {
                tracing::error!(%error, "{} failed; the files on disk are as they were", job.name())
            }
        }
        self.schedule.lock().running = None;
        Duration::ZERO
    }

    fn usage(&self, keyspace: &Keyspace) -> Usage {
        Usage {
            now: keyspace.clock().now(),
            writes: self.writes(),
            memory_bytes: keyspace.used_bytes() as u64,
            free_bytes: self
                .own_folder()
                .ok()
                .and_then(|folder| folder.free_bytes().ok()),
            journal_bytes: self.own_journal().map(Journal::disk_bytes),
        }
    }

    /// Does a job on this thread, which holds no stripe, once any other snapshot has ended.
    pub(super) fn run(&self, job: Job, keyspace: &Keyspace) -> Result<()> {
        let _turn = self.capture.lock();
        self.check_not_stopping()?;
        let before = self.usage(keyspace);
        let outcome = match (job, self.own_journal()) {
            (Job::Compact, Some(journal)) => self.compact(journal, keyspace),
            _ => self.save(keyspace),
        };
        let after = self.usage(keyspace);
        if let Ok(bytes) = outcome {
            tracing::info!(
                bytes,
                milliseconds = after.now - before.now,
                "{} finished",
                job.name()
            );
        }
        self.schedule
            .lock()
            .finish(job, &before, &after, outcome.as_ref().ok().copied());
        outcome.map(drop)
    }

    /// Until the new snapshot has its name, the old one and the whole journal hold the same data.
    fn compact(&self, journal: &Journal, keyspace: &Keyspace) -> Result<u64> {
        journal.roll()?;
        let view = keyspace.lock(Stripes::ALL, 0);
        let position = journal.end();
        let capture = Capture::begin(view, Writer::new(Dialect::Redis));
        let bytes = capture.save(self.own_folder()?, SNAPSHOT, &trailer(position), || {
            self.check_not_stopping()
        })?;
        self.discard_journal_before(position);
        Ok(bytes)
    }

    pub(super) fn discard_journal_before(&self, position: Position) {
        let Some(journal) = self.own_journal() else {
            return;
        };
        let mut courtesy = Courtesy::new();
        journal.uncache_old_segments(|| courtesy.give_way());
        if let Err(error) = journal.discard_before(position) {
            tracing::warn!(%error, "the old part of the journal stays until the next compaction");
        }
    }

    fn save(&self, keyspace: &Keyspace) -> Result<u64> {
        let (name, dialect) = self.schedule.lock().rdb_file();
        let capture = Capture::begin(keyspace.lock(Stripes::ALL, 0), Writer::new(dialect));
        capture.save(self.own_folder()?, &name, &[], || self.check_not_stopping())
    }
}
