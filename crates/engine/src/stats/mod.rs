//! The figures behind `INFO`, `/metrics` and the library's statistics.

mod latency;
mod slowlog;
mod tally;

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use holdover_keyspace::{DATABASES, Millis, Stripes};
pub use latency::Latency;
use parking_lot::Mutex;
use serde::Serialize;
use slowlog::SlowLog;
pub use tally::Tally;

use crate::{Engine, Mode};

/// A node's figures at one moment. Counts run from its start or from `CONFIG RESETSTAT`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Stats {
    pub mode: Mode,
    pub uptime_seconds: u64,
    pub clients: ClientCounts,
    pub traffic: Tally,
    /// Over about the last second.
    pub commands_per_second: u64,
    /// Keys in all databases, with any that have expired and await the sweep.
    pub keys: usize,
    /// The databases that have keys.
    pub databases: Vec<DatabaseSize>,
    /// Reads of this node's keyspace that found their key.
    pub hits: u64,
    /// Those that did not.
    pub misses: u64,
    pub expired_keys: u64,
    pub expired_fields: u64,
    pub evicted_keys: u64,
    /// How overdue the most overdue key was when the sweep last looked.
    pub sweep_lateness_ms: u64,
    /// The worst that this has been.
    pub max_sweep_lateness_ms: u64,
    /// Bytes of keys, values, tables and indexes.
    pub used_memory: usize,
    pub peak_memory: usize,
    /// The process's resident set, if the program around the engine reports it.
    pub resident_memory: Option<usize>,
    pub max_memory: Option<usize>,
    /// Bytes of journals and snapshots.
    pub disk_bytes: u64,
    /// One command in 127 is sampled.
    pub latency: Latency,
    /// All zero without an upstream.
    pub sidecar: SidecarStats,
}

/// How many clients are in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct ClientCounts {
    pub connected: usize,
    pub blocked: usize,
    pub subscribed: usize,
    pub watching: usize,
    pub tracking: usize,
}

/// The keys of one database. Telling the expired ones apart would stall clients when many are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct DatabaseSize {
    pub db: usize,
    pub keys: usize,
    /// Those with a deadline.
    pub expiring: usize,
}

/// The figures of a node that has an upstream.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SidecarStats {
    /// Its URL, without credentials.
    pub upstream: Option<String>,
    /// Writes that await replay.
    pub pending: u64,
    pub pending_bytes: u64,
    pub oldest_pending_age_ms: u64,
    pub replayed: u64,
    pub conflicts: u64,
    /// Commands refused in fallback.
    pub refused: u64,
    pub mirror_ready: bool,
    /// Reads by the tier that answered them.
    pub memory_hits: u64,
    pub disk_hits: u64,
    pub upstream_reads: u64,
    /// What is left of a rehearsed outage.
    pub drill_left_ms: u64,
}

/// The command count at one time, and the rate up to then.
#[derive(Default)]
struct Rate {
    at: Millis,
    commands: u64,
    per_second: u64,
}

/// What the engine measures apart from sessions and stripes.
#[derive(Default)]
pub(crate) struct Meters {
    pub started_at: Millis,
    /// Differs at each start.
    pub run_id: String,
    pub latency: Mutex<Latency>,
    pub slowlog: SlowLog,
    /// The traffic before `CONFIG RESETSTAT`.
    baseline: Mutex<Tally>,
    rate: Mutex<Rate>,
    sweep_lateness_ms: AtomicU64,
    max_sweep_lateness_ms: AtomicU64,
    peak_memory: AtomicUsize,
    resident_memory: AtomicUsize,
}

/// Forty random hex digits, as Redis's run and replication ids are.
pub(crate) fn random_id() -> String {
    std::iter::repeat_with(|| fastrand::digit(16))
        .take(40)
        .collect()
}

impl Meters {
    pub fn new(now: Millis) -> Self {
        Self {
            started_at: now,
            run_id: random_id(),
            ..Self::default()
        }
    }

    pub fn note_sweep_lateness(&self, millis: Millis) {
        let millis = millis.max(0) as u64;
        self.sweep_lateness_ms.store(millis, Relaxed);
        self.max_sweep_lateness_ms.fetch_max(millis, Relaxed);
    }

    fn note_memory(&self, used: usize) -> usize {
        self.peak_memory.fetch_max(used, Relaxed).max(used)
    }
}

impl Engine {
    /// Its figures now. This locks every stripe for a moment.
    pub fn stats(&self) -> Stats {
        let mut clients = ClientCounts {
            tracking: self.tracking.size().0,
            ..ClientCounts::default()
        };
        let traffic = self.clients.survey(|profile| {
            clients.connected += usize::from(!profile.is_replica);
            clients.blocked += usize::from(profile.activity.is_blocked);
            clients.subscribed += usize::from(profile.activity.is_subscriber());
            clients.watching += usize::from(profile.activity.watched > 0);
        });
        let (meters, counters, used_memory) = (
            &self.meters,
            self.keyspace.counters(),
            self.keyspace.used_bytes(),
        );
        let databases = self.database_sizes();
        let traffic = traffic - *meters.baseline.lock();
        let commands_per_second = meters.rate.lock().per_second;
        let latency = *meters.latency.lock();
        Stats {
            mode: self.mode(),
            uptime_seconds: self.uptime_seconds(),
            clients,
            traffic,
            commands_per_second,
            keys: databases.iter().map(|database| database.keys).sum(),
            databases,
            hits: counters.hits,
            misses: counters.misses,
            expired_keys: counters.expired,
            expired_fields: counters.expired_fields,
            evicted_keys: counters.evicted,
            sweep_lateness_ms: meters.sweep_lateness_ms.load(Relaxed),
            max_sweep_lateness_ms: meters.max_sweep_lateness_ms.load(Relaxed),
            used_memory,
            peak_memory: meters.note_memory(used_memory),
            resident_memory: Some(meters.resident_memory.load(Relaxed)).filter(|bytes| *bytes > 0),
            max_memory: self.keyspace.limit(),
            disk_bytes: self.persistence.disk_bytes(),
            latency,
            sidecar: self.sidecar_stats(),
        }
    }

    /// Tells it the size of the process's resident set, for its figures.
    pub fn report_resident(&self, bytes: usize) {
        self.meters.resident_memory.store(bytes, Relaxed);
    }

    pub(crate) fn uptime_seconds(&self) -> u64 {
        (self.now() - self.meters.started_at).max(0) as u64 / 1000
    }

    fn database_sizes(&self) -> Vec<DatabaseSize> {
        let mut view = self.keyspace.lock(Stripes::ALL, 0);
        let in_use = view.databases_in_use();
        let sizes = (0..DATABASES).filter(|db| in_use & 1 << db != 0).map(|db| {
            view.select(db);
            let (keys, expiring) = view.entry_counts();
            DatabaseSize { db, keys, expiring }
        });
        sizes.filter(|size| size.keys > 0).collect()
    }

    /// Takes the samples that rates and peaks come from.
    pub(crate) fn sample_rates(&self) {
        self.meters.note_memory(self.keyspace.used_bytes());
        let (now, mut rate) = (self.now(), self.meters.rate.lock());
        let elapsed_ms = now.abs_diff(rate.at);
        if elapsed_ms >= 1000 {
            let commands = self.clients.survey(|_| ()).commands;
            let per_second = commands.saturating_sub(rate.commands) * 1000 / elapsed_ms;
            *rate = Rate {
                at: now,
                commands,
                per_second,
            };
        }
    }

    pub(crate) fn reset_stats(&self) {
        self.keyspace.reset_counters();
        *self.meters.baseline.lock() = self.clients.survey(|_| ());
        *self.meters.latency.lock() = Latency::default();
        self.meters.max_sweep_lateness_ms.store(0, Relaxed);
        self.meters.peak_memory.store(0, Relaxed);
    }
}
