//! A node's figures in Prometheus's text format.

use std::fmt::Display;

use holdover_engine::{Mode, Settings, Stats};

/// The exposition so far. No label holds anything that a client wrote.
#[derive(Default)]
struct Metrics(String);

const GAUGE: &str = "gauge";
const COUNTER: &str = "counter";
/// For counts that keep the name they have in `INFO`, which a counter's `_total` would change.
const UNTYPED: &str = "untyped";

impl Metrics {
    /// Adds a metric. Each sample has what follows the name: a suffix, labels or nothing.
    fn family<S: Display, V: Display>(
        &mut self,
        kind: &str,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (S, V)>,
    ) {
        self.0 += &format!("# HELP holdover_{name} {help}.\n# TYPE holdover_{name} {kind}\n");
        self.0.extend(
            samples
                .into_iter()
                .map(|(suffix, value)| format!("holdover_{name}{suffix} {value}\n")),
        );
    }

    fn one(&mut self, kind: &str, name: &str, help: &str, value: impl Display) {
        self.family(kind, name, help, [("", value)]);
    }
}

fn label(name: &str, value: impl Display) -> String {
    format!("{{{name}=\"{value}\"}}")
}

fn seconds(millis: u64) -> f64 {
    millis as f64 / 1e3
}

/// Reads by the tier that answered them. Without an upstream, all that hit are from memory.
pub fn hits_by_tier(stats: &Stats) -> [(&'static str, u64); 3] {
    let sidecar = &stats.sidecar;
    let memory = if stats.mode == Mode::Standalone {
        stats.hits
    } else {
        sidecar.memory_hits
    };
    [
        ("memory", memory),
        ("disk", sidecar.disk_hits),
        ("upstream", sidecar.upstream_reads),
    ]
}

pub fn render(stats: &Stats, settings: &Settings) -> String {
    let mut metrics = Metrics::default();
    outages(&mut metrics, stats, settings);
    traffic(&mut metrics, stats);
    data(&mut metrics, stats);
    metrics.0
}

#[rustfmt::skip]
fn outages(out: &mut Metrics, stats: &Stats, settings: &Settings) {
    let sidecar = &stats.sidecar;
    let modes = [Mode::Standalone, Mode::Normal, Mode::Fallback, Mode::Recovering];
    out.family(GAUGE, "mode", "1 for the present mode", modes.map(|mode| (label("mode", mode), u8::from(mode == stats.mode))));
    out.one(GAUGE, "drill", "1 while an outage is being rehearsed", u8::from(sidecar.drill_left_ms > 0));
    out.one(GAUGE, "pending", "Writes that await replay", sidecar.pending);
    out.one(GAUGE, "pending_bytes", "Size of the writes that await replay", sidecar.pending_bytes);
    out.one(GAUGE, "pending_limit_bytes", "Size past which writes are refused in fallback", settings.max_journal);
    out.one(GAUGE, "pending_age_seconds", "Age of the oldest write that awaits replay", seconds(sidecar.oldest_pending_age_ms));
    out.one(COUNTER, "replayed_total", "Writes replayed", sidecar.replayed);
    out.one(UNTYPED, "conflicts", "Conflicts recorded by replay", sidecar.conflicts);
    out.one(UNTYPED, "refused", "Commands refused in fallback", sidecar.refused);
    out.one(GAUGE, "mirror_ready", "1 when all mirrored keys are held", u8::from(sidecar.mirror_ready));
}

#[rustfmt::skip]
fn traffic(out: &mut Metrics, stats: &Stats) {
    out.family(GAUGE, "build_info", "Always 1", [(label("version", env!("CARGO_PKG_VERSION")), 1)]);
    out.one(GAUGE, "uptime_seconds", "Time since start-up", stats.uptime_seconds);
    out.one(GAUGE, "clients", "Connected clients", stats.clients.connected);
    out.one(GAUGE, "blocked_clients", "Clients in a blocking command", stats.clients.blocked);
    out.one(COUNTER, "commands_total", "Commands received", stats.traffic.commands);
    let hits = hits_by_tier(stats).map(|(tier, count)| (label("tier", tier), count));
    out.family(COUNTER, "hits_total", "Reads by the tier that answered", hits);
    out.one(COUNTER, "misses_total", "Reads on this node that found no key", stats.misses);

    let latency = &stats.latency;
    let bucket = |bound: &dyn Display, count: u64| (format!("_bucket{}", label("le", bound)), count as f64);
    let buckets = latency.cumulative().map(|(bound, count)| bucket(&bound.as_secs_f64(), count));
    let totals = [
        bucket(&"+Inf", latency.count),
        ("_sum".into(), latency.total_nanos as f64 / 1e9),
        ("_count".into(), latency.count as f64),
    ];
    out.family("histogram", "command_duration_seconds", "Time on this node of a sample of commands", buckets.chain(totals));
}

#[rustfmt::skip]
fn data(out: &mut Metrics, stats: &Stats) {
    out.one(GAUGE, "keys", "Live keys", stats.keys);
    out.one(COUNTER, "expired_keys_total", "Keys removed at their deadline", stats.expired_keys);
    out.one(COUNTER, "expired_fields_total", "Hash fields removed at their deadline", stats.expired_fields);
    out.one(COUNTER, "evicted_keys_total", "Keys dropped for want of memory", stats.evicted_keys);
    out.one(GAUGE, "sweep_lateness_seconds", "How overdue the last sweep found a key", seconds(stats.sweep_lateness_ms));
    out.one(GAUGE, "memory_used_bytes", "Memory of keys, values and indexes", stats.used_memory);
    out.family(GAUGE, "memory_resident_bytes", "Resident memory of the process", stats.resident_memory.map(|bytes| ("", bytes)));
    out.family(GAUGE, "memory_limit_bytes", "The maxmemory setting, if there is one", stats.max_memory.map(|bytes| ("", bytes)));
    out.one(GAUGE, "disk_bytes", "Size of journals and snapshots", stats.disk_bytes);
}
