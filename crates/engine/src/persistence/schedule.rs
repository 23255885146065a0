//! Decides when to compact and when to save, and remembers how that went. It does no I/O.

use std::task::Waker;

use holdover_keyspace::Millis;
use holdover_rdb::Dialect;

use crate::settings::{SavePoint, Settings};

/// After this long without a write, compacting costs nobody anything, so the size floor is lowered.
const IDLE_MILLIS: Millis = 5_000;
const LOW_FLOOR_BYTES: u64 = 64 << 10;
const CRAMPED_BYTES: f64 = (64 << 20) as f64;
const CRAMPED_PERCENTAGE: usize = 50;
/// The wait after a failure, which doubles with each further one, six times at most.
const RETRY_MILLIS: Millis = 5_000;

/// Work that writes a whole snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Job {
    /// Replaces the journal so far by a snapshot.
    Compact,
    /// Writes the RDB file.
    Save,
}

impl Job {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Compact => "compaction",
            Self::Save => "saving the RDB file",
        }
    }
}

/// The state of the node at one moment.
pub(super) struct Usage {
    pub now: Millis,
    pub writes: u64,
    pub memory_bytes: u64,
    pub free_bytes: Option<u64>,
    pub journal_bytes: Option<u64>,
}

/// How one kind of job has gone.
#[derive(Clone, Copy, Default)]
pub(super) struct History {
    pub is_wanted: bool,
    pub successes: u64,
    /// Since the last success.
    pub failures: u32,
    pub last_millis: Option<Millis>,
    pub succeeded_at: Millis,
    /// The count of writes that the last success covers.
    pub writes: u64,
    retry_at: Millis,
}

pub(super) struct Schedule {
    settings: Settings,
    pub waker: Option<Waker>,
    /// The job that runs in the background.
    pub running: Option<Job>,
    pub compactions: History,
    pub saves: History,
    pub snapshot_bytes: u64,
    /// The memory of the data that the snapshot holds.
    snapshot_memory_bytes: u64,
    /// The count of writes, and when it was first seen.
    last_write: (u64, Millis),
}

impl Schedule {
    pub fn new(settings: &Settings, now: Millis) -> Self {
        let history = History {
            succeeded_at: now,
            ..History::default()
        };
        Self {
            settings: settings.clone(),
            waker: None,
            running: None,
            compactions: history,
            saves: history,
            snapshot_bytes: 0,
            snapshot_memory_bytes: 0,
            last_write: (0, now),
        }
    }

    pub fn configure(&mut self, settings: &Settings) {
        self.settings = settings.clone();
    }

    pub fn rdb_file(&self) -> (String, Dialect) {
        (self.settings.dbfilename.clone(), self.settings.rdb_dialect)
    }

    fn history(&mut self, job: Job) -> &mut History {
        match job {
            Job::Compact => &mut self.compactions,
            Job::Save => &mut self.saves,
        }
    }

    /// Whether the job runs, or is the next to.
    pub fn is_active(&self, job: Job) -> bool {
        self.running.or(self.first_wanted()) == Some(job)
    }

    fn first_wanted(&self) -> Option<Job> {
        self.saves
            .is_wanted
            .then_some(Job::Save)
            .or(self.compactions.is_wanted.then_some(Job::Compact))
    }

    pub fn request(&mut self, job: Job) {
        self.history(job).is_wanted = true;
        self.waker.iter().for_each(Waker::wake_by_ref);
    }

    /// Picks the job that is due, and counts it as running.
    pub fn start_next(&mut self, usage: &Usage) -> Option<Job> {
        if usage.writes != self.last_write.0 {
            self.last_write = (usage.writes, usage.now);
        }
        let is_due = |job: &Job| match job {
            Job::Save => usage.now >= self.saves.retry_at && self.has_reached_a_save_point(usage),
            Job::Compact => {
                usage.now >= self.compactions.retry_at && self.has_outgrown_the_data(usage)
            }
        };
        let job = self
            .first_wanted()
            .or([Job::Save, Job::Compact].into_iter().find(is_due))?;
        self.history(job).is_wanted = false;
        self.running = Some(job);
        Some(job)
    }

    fn has_reached_a_save_point(&self, usage: &Usage) -> bool {
        let (millis, writes) = (
            usage.now - self.saves.succeeded_at,
            usage.writes - self.saves.writes,
        );
        let is_reached = |point: &SavePoint| {
            millis > Millis::from(point.seconds) * 1000 && writes >= point.writes.into()
        };
        self.settings.save_points().iter().any(is_reached)
    }

    /// The files are measured against the live data, not against the last snapshot, so that what
    /// has expired or was deleted leaves the disk even if nothing more is written.
    fn has_outgrown_the_data(&self, usage: &Usage) -> bool {
        let (Some(journal_bytes), percentage @ 1..) =
            (usage.journal_bytes, self.settings.compaction_percentage)
        else {
            return false;
        };
        // Numbers can take more room in a file than in memory.
        let expansion =
            self.snapshot_bytes as f64 / self.snapshot_memory_bytes.max(LOW_FLOOR_BYTES) as f64;
        let live_bytes = usage.memory_bytes as f64 * expansion.max(1.0);
        let is_idle = usage.now - self.last_write.1 >= IDLE_MILLIS;
        // A snapshot needs room too, so on a small disk it must come early.
        let is_cramped = usage
            .free_bytes
            .is_some_and(|free| (free as f64) < 2.0 * live_bytes + CRAMPED_BYTES);
        let floor = (self.settings.compaction_min_size as u64).min(if is_idle || is_cramped {
            LOW_FLOOR_BYTES
        } else {
            u64::MAX
        });
        let percentage = percentage.min(if is_cramped {
            CRAMPED_PERCENTAGE
        } else {
            usize::MAX
        });
        let disk_bytes = self.snapshot_bytes + journal_bytes;
        journal_bytes > 0
            && disk_bytes > floor
            && disk_bytes as f64 > live_bytes * (1.0 + percentage as f64 / 100.0)
    }

    pub fn note_snapshot(&mut self, bytes: u64, memory_bytes: u64) {
        (self.snapshot_bytes, self.snapshot_memory_bytes) = (bytes, memory_bytes);
    }

    /// Notes the end of a job, which wrote a file of `bytes` or failed.
    pub fn finish(&mut self, job: Job, before: &Usage, after: &Usage, bytes: Option<u64>) {
        let history = self.history(job);
        history.last_millis = Some(after.now - before.now);
        let Some(bytes) = bytes else {
            history.retry_at = after.now + (RETRY_MILLIS << history.failures.min(6));
            history.failures += 1;
            return;
        };
        history.successes += 1;
        (history.failures, history.retry_at) = (0, 0);
        (history.succeeded_at, history.writes) = (after.now, before.writes);
        if job == Job::Compact {
            self.note_snapshot(bytes, before.memory_bytes.max(after.memory_bytes));
        }
    }
}
