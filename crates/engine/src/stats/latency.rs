//! A histogram of sampled command times.

use std::time::Duration;

use serde::Serialize;

const BUCKETS: usize = 21;

/// How long sampled commands took on this node, without the time spent waiting for an upstream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Latency {
    /// Entry `n` counts the samples up to 2ⁿ microseconds that no earlier entry counts.
    pub buckets: [u64; BUCKETS],
    /// All samples, those past the last bucket too.
    pub count: u64,
    /// Their sum.
    pub total_nanos: u64,
}

impl Latency {
    pub(crate) fn add(&mut self, took: Duration) {
        let nanos = took.as_nanos() as u64;
        let bucket = nanos.div_ceil(1000).next_power_of_two().ilog2();
        if let Some(count) = self.buckets.get_mut(bucket as usize) {
            *count += 1;
        }
        self.count += 1;
        self.total_nanos = self.total_nanos.wrapping_add(nanos);
    }

    /// Each bucket's upper bound, with the number of samples at or below it.
    pub fn cumulative(&self) -> impl Iterator<Item = (Duration, u64)> {
        (0..BUCKETS).map(|n| {
            (
                Duration::from_micros(1 << n),
                self.buckets[..=n].iter().sum(),
            )
        })
    }

    /// The bound below which `share` of the samples lie, if there are any and a bucket holds it.
    pub fn quantile(&self, share: f64) -> Option<Duration> {
        let wanted = (self.count as f64 * share).max(1.0);
        let mut buckets = self.cumulative();
        buckets
            .find(|(_, count)| *count as f64 >= wanted)
            .map(|(bound, _)| bound)
    }
}
