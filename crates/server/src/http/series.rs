//! The last minutes of a node's figures, so that the page has charts as soon as it is opened.

use std::collections::VecDeque;
use std::time::Duration;

use holdover_engine::{Engine, Stats};
use holdover_keyspace::Millis;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::time;

use super::metrics::hits_by_tier;

const STEP: Duration = Duration::from_secs(1);
const KEPT_POINTS: usize = 300;

#[derive(Default)]
pub struct Series(Mutex<VecDeque<Point>>);

/// One step. Counts of events are those of that step alone.
#[derive(Clone, Serialize)]
pub struct Point {
    at: Millis,
    commands: u64,
    memory_hits: u64,
    disk_hits: u64,
    upstream_reads: u64,
    refused: u64,
    conflicts: u64,
    pending: u64,
    /// Writes replayed since none were pending.
    replayed: u64,
    median_micros: u128,
    p99_micros: u128,
    sweep_lateness_ms: u64,
    used_memory: usize,
    disk_bytes: u64,
}

impl Series {
    pub fn points(&self) -> VecDeque<Point> {
        self.0.lock().clone()
    }

    pub async fn follow(&self, engine: &Engine) {
        let mut before = engine.stats();
        loop {
            time::sleep(STEP).await;
            let stats = engine.stats();
            let mut points = self.0.lock();
            let replayed = points
                .back()
                .filter(|last| last.pending > 0)
                .map_or(0, |last| last.replayed);
            points.push_back(Point::between(&before, &stats, engine.now(), replayed));
            if points.len() > KEPT_POINTS {
                points.pop_front();
            }
            before = stats;
        }
    }
}

impl Point {
    fn between(before: &Stats, now: &Stats, at: Millis, replayed_before: u64) -> Self {
        // CONFIG RESETSTAT takes counts back to zero.
        let rise = |count: &dyn Fn(&Stats) -> u64| count(now).saturating_sub(count(before));
        let mut latency = now.latency;
        latency.buckets =
            std::array::from_fn(|bucket| rise(&|stats| stats.latency.buckets[bucket]));
        latency.count = latency.buckets.iter().sum();
        let micros = |share| latency.quantile(share).unwrap_or_default().as_micros();
        let [memory_hits, disk_hits, upstream_reads] =
            [0, 1, 2].map(|tier| rise(&|stats| hits_by_tier(stats)[tier].1));
        Self {
            at,
            commands: rise(&|stats| stats.traffic.commands),
            memory_hits,
            disk_hits,
            upstream_reads,
            refused: rise(&|stats| stats.sidecar.refused),
            conflicts: rise(&|stats| stats.sidecar.conflicts),
            pending: now.sidecar.pending,
            replayed: replayed_before + rise(&|stats| stats.sidecar.replayed),
            median_micros: micros(0.5),
            p99_micros: micros(0.99),
            sweep_lateness_ms: now.sweep_lateness_ms,
            used_memory: now.used_memory,
            disk_bytes: now.disk_bytes,
        }
    }
}
