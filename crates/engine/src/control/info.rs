//! `INFO`.

use std::{
    cell::LazyCell,
    fmt::{Display, Write},
};

use holdover_commands::{Error, args::is};
use holdover_resp::Reply;
use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeVal,
};

use super::REDIS_VERSION;
use crate::{
    Engine, Session, Stats,
    audience::Topic,
    catalog::{Action, Entry, entry},
};

pub(crate) const COMMANDS: &[Entry] = &[entry("info", -1, Action::Unlocked(info))];

/// The text of `INFO`, as it is written.
pub(crate) struct Report<'e> {
    pub engine: &'e Engine,
    text: String,
    /// Gathered only if a section asks, since that locks the stripes.
    stats: &'e dyn Fn() -> &'e Stats,
}

impl<'e> Report<'e> {
    pub fn field(&mut self, name: impl Display, value: impl Display) {
        _ = write!(self.text, "{name}:{value}\r\n");
    }

    pub fn stats(&self) -> &'e Stats {
        (self.stats)()
    }

    fn size(&mut self, name: &str, bytes: usize) {
        self.field(name, bytes);
        let human = match bytes.checked_ilog(1024).map_or(0, |power| power.min(4)) {
            0 => format!("{bytes}B"),
            power => format!(
                "{:.2}{}",
                bytes as f64 / 1024_f64.powi(power as i32),
                ["K", "M", "G", "T"][power as usize - 1]
            ),
        };
        self.field(format_args!("{name}_human"), human);
    }
}

type Section = (&'static str, fn(&mut Report));

const SECTIONS: &[Section] = &[
    ("Server", server),
    ("Clients", clients),
    ("Memory", memory),
    ("Persistence", crate::persistence::commands::info),
    ("Stats", stats),
    ("Replication", crate::replication::info),
    ("CPU", cpu),
    ("Holdover", holdover),
    ("Cluster", |report| report.field("cluster_enabled", 0)),
    ("Keyspace", keyspace),
];

fn info(session: &mut Session, args: &[&[u8]]) -> Result<(), Error> {
    session.publish_activity();
    write_sections(&session.engine, &mut session.reply, &args[1..], SECTIONS);
    Ok(())
}

/// A script holds the stripes that most sections need.
pub(crate) fn from_script(engine: &Engine, reply: &mut Reply, args: &[&[u8]]) -> Result<(), Error> {
    if !args[1..].iter().all(|name| is(name, "server")) {
        return Err(Error::new(
            "ERR scripts can read only the server section of INFO",
        ));
    }
    write_sections(engine, reply, &[], &SECTIONS[..1]);
    Ok(())
}

fn write_sections(engine: &Engine, reply: &mut Reply, wanted: &[&[u8]], sections: &[Section]) {
    let is_wanted = |title: &str| {
        wanted.is_empty()
            || wanted.iter().any(|name| {
                [title, "all", "default", "everything"]
                    .iter()
                    .any(|word| is(name, word))
            })
    };
    let stats = LazyCell::new(|| engine.stats());
    let mut report = Report {
        engine,
        text: String::new(),
        stats: &|| &*stats,
    };
    for (title, write) in sections.iter().filter(|(title, _)| is_wanted(title)) {
        let gap = if report.text.is_empty() { "" } else { "\r\n" };
        _ = write!(report.text, "{gap}# {title}\r\n");
        write(&mut report);
    }
    reply.verbatim(report.text.as_bytes());
}

fn server(report: &mut Report) {
    let (engine, uptime) = (report.engine, report.engine.uptime_seconds());
    report.field("redis_version", REDIS_VERSION);
    report.field("holdover_version", env!("CARGO_PKG_VERSION"));
    report.field("redis_mode", "standalone");
    report.field(
        "os",
        format_args!("{} {}", std::env::consts::OS, std::env::consts::ARCH),
    );
    report.field("arch_bits", usize::BITS);
    report.field("process_id", std::process::id());
    report.field("run_id", &engine.meters.run_id);
    report.field("tcp_port", engine.settings().tcp_port().unwrap_or(0));
    report.field("server_time_usec", engine.clock.now_micros());
    report.field("uptime_in_seconds", uptime);
    report.field("uptime_in_days", uptime / 86_400);
}

fn clients(report: &mut Report) {
    let clients = report.stats().clients;
    report.field("connected_clients", clients.connected);
    report.field("maxclients", report.engine.settings().maxclients);
    report.field("blocked_clients", clients.blocked);
    report.field("tracking_clients", clients.tracking);
    report.field("pubsub_clients", clients.subscribed);
    report.field("watching_clients", clients.watching);
}

fn memory(report: &mut Report) {
    let stats = report.stats();
    report.size("used_memory", stats.used_memory);
    report.size("used_memory_peak", stats.peak_memory);
    if let Some(resident) = stats.resident_memory {
        report.size("used_memory_rss", resident);
        let ratio = resident as f64 / stats.used_memory.max(1) as f64;
        report.field("mem_fragmentation_ratio", format_args!("{ratio:.2}"));
    }
    report.size("maxmemory", stats.max_memory.unwrap_or(0));
    report.field("maxmemory_policy", report.engine.keyspace.policy().name());
}

fn stats(report: &mut Report) {
    let (stats, engine) = (report.stats(), report.engine);
    report.field("total_connections_received", stats.traffic.connections);
    report.field("total_commands_processed", stats.traffic.commands);
    report.field("instantaneous_ops_per_sec", stats.commands_per_second);
    report.field("total_net_input_bytes", stats.traffic.bytes_in);
    report.field("total_net_output_bytes", stats.traffic.bytes_out);
    report.field("rejected_connections", stats.traffic.rejected_connections);
    report.field("expired_subkeys", stats.expired_fields);
    report.field("expired_keys", stats.expired_keys);
    report.field("sweep_lateness_ms", stats.sweep_lateness_ms);
    report.field("max_sweep_lateness_ms", stats.max_sweep_lateness_ms);
    report.field("evicted_keys", stats.evicted_keys);
    report.field("keyspace_hits", stats.hits);
    report.field("keyspace_misses", stats.misses);
    report.field("pubsub_channels", engine.pubsub.name_count(Topic::Channel));
    report.field("pubsub_patterns", engine.pubsub.name_count(Topic::Pattern));
    report.field(
        "pubsubshard_channels",
        engine.pubsub.name_count(Topic::Shard),
    );
    report.field("tracking_total_keys", engine.tracking.size().1);
    report.field("total_error_replies", stats.traffic.errors);
    for (name, share) in [("p50", 0.5), ("p99", 0.99), ("p999", 0.999)] {
        if let Some(bound) = stats.latency.quantile(share) {
            report.field(
                format_args!("sampled_latency_{name}_usec"),
                bound.as_micros(),
            );
        }
    }
}

fn cpu(report: &mut Report) {
    let seconds = |time: TimeVal| format!("{}.{:06}", time.tv_sec(), time.tv_usec());
    if let Ok(usage) = getrusage(UsageWho::RUSAGE_SELF) {
        report.field("used_cpu_sys", seconds(usage.system_time()));
        report.field("used_cpu_user", seconds(usage.user_time()));
    }
}

fn holdover(report: &mut Report) {
    let stats = report.stats();
    let sidecar = &stats.sidecar;
    report.field("holdover_mode", stats.mode);
    report.field(
        "holdover_upstream",
        sidecar.upstream.as_deref().unwrap_or_default(),
    );
    report.field("holdover_pending", sidecar.pending);
    report.field("holdover_pending_bytes", sidecar.pending_bytes);
    report.field(
        "holdover_oldest_pending_age_ms",
        sidecar.oldest_pending_age_ms,
    );
    report.field("holdover_replayed", sidecar.replayed);
    report.field("holdover_conflicts", sidecar.conflicts);
    report.field("holdover_refused", sidecar.refused);
    report.field("holdover_mirror_ready", u8::from(sidecar.mirror_ready));
    report.field("holdover_memory_hits", sidecar.memory_hits);
    report.field("holdover_disk_hits", sidecar.disk_hits);
    report.field("holdover_upstream_reads", sidecar.upstream_reads);
    report.field("holdover_drill_left_ms", sidecar.drill_left_ms);
    report.field("holdover_disk_bytes", stats.disk_bytes);
}

/// Redis estimates `avg_ttl` by sampling, and gives 0 until it has; parsers expect the field.
fn keyspace(report: &mut Report) {
    for size in &report.stats().databases {
        let counts = format_args!("keys={},expires={},avg_ttl=0", size.keys, size.expiring);
        report.field(format_args!("db{}", size.db), counts);
    }
}
