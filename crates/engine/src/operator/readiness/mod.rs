//! Would this node's recent traffic survive an outage?

mod prefix;
mod report;
mod tally;

use std::cell::Cell;

use holdover_keyspace::Millis;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use self::prefix::Globs;
pub use self::report::{Advice, Prefix, Report, Traffic};
use self::tally::{Counts, Tally};

/// A report covers the period under way and the one before it.
const PERIOD_MS: Millis = 15 * 60 * 1000;
/// A thread samples this many requests each second, then as many again of twice the traffic, and
/// so on: all of a trickle, and about 1,600 of a million.
const SAMPLES_PER_DOUBLING: u64 = 128;

/// What fallback would do with a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It would be answered or journaled.
    Answered,
    /// It reads a key that is not held.
    Missed,
    /// It decides something, and its key is not `local`.
    Decision,
    /// Its key is `strict`.
    Strict,
    /// It needs the whole keyspace.
    WholeKeyspace,
    /// holdover only forwards it.
    Unsupported,
}

/// Samples of recent traffic.
#[derive(Default)]
pub struct Readiness(Mutex<Periods>);

#[derive(Default)]
struct Periods {
    current: Option<(Millis, Tally)>,
    previous: Option<(Millis, Tally)>,
}

impl Periods {
    fn advance(&mut self, now: Millis) {
        if let Some(ended) = self.current.take_if(|(start, _)| now - *start >= PERIOD_MS) {
            self.previous = Some(ended);
        }
        self.previous
            .take_if(|(start, _)| now - *start >= 2 * PERIOD_MS);
    }
}

/// A request that was chosen, and stands for those that were not.
pub struct Sample<'a> {
    readiness: &'a Readiness,
    now: Millis,
    weight: u64,
}

#[derive(Clone, Copy)]
struct Pace {
    /// When the count of samples starts anew.
    until: Millis,
    samples: u64,
    /// How many requests to pass over before the next sample.
    skip: u64,
}

thread_local! {
    static PACE: Cell<Pace> = const { Cell::new(Pace { until: 0, samples: 0, skip: 0 }) };
}

impl Readiness {
    /// Call it for each request; it chooses some. Passing one over touches nothing shared.
    #[inline]
    pub fn sample(&self, now: Millis) -> Option<Sample<'_>> {
        let pace = PACE.get();
        if pace.skip > 0 && now < pace.until {
            PACE.set(Pace {
                skip: pace.skip - 1,
                ..pace
            });
            return None;
        }
        Some(self.choose(now, pace))
    }

    #[cold]
    fn choose(&self, now: Millis, mut pace: Pace) -> Sample<'_> {
        if !(pace.until - 1000..pace.until).contains(&now) {
            pace = Pace {
                until: now + 1000,
                samples: 0,
                skip: 0,
            };
        }
        let weight = 1 << (pace.samples / SAMPLES_PER_DOUBLING).min(20);
        // The gap is random so that it cannot fall in step with a client's repeating commands.
        PACE.set(Pace {
            samples: pace.samples + 1,
            skip: fastrand::u64(..2 * weight - 1),
            ..pace
        });
        Sample {
            readiness: self,
            now,
            weight,
        }
    }

    /// The traffic of the last 15 to 30 minutes.
    pub fn report(&self, now: Millis) -> Report {
        let (mut tally, mut since) = (Tally::default(), now);
        let mut periods = self.0.lock();
        periods.advance(now);
        for (start, period) in periods.previous.iter().chain(&periods.current) {
            tally.add(period);
            since = since.min(*start);
        }
        drop(periods);
        Report::new(tally, (now - since).unsigned_abs().div_ceil(1000))
    }
}

impl Sample<'_> {
    /// Counts the request. `key` is empty if it names none.
    pub fn record(self, key: &[u8], command: &'static str, verdict: Verdict) {
        let globs = if key.is_empty() {
            Globs::default()
        } else {
            Globs::of(key)
        };
        let counts = Counts::one(verdict, command, self.weight);
        let mut periods = self.readiness.0.lock();
        periods.advance(self.now);
        let (_, tally) = periods
            .current
            .get_or_insert_with(|| (self.now, Tally::default()));
        tally.record(globs, &counts);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn observe(readiness: &Readiness, now: Millis, key: &str, verdict: Verdict) -> bool {
        readiness
            .sample(now)
            .map(|sample| sample.record(key.as_bytes(), "incr", verdict))
            .is_some()
    }

    fn flags(report: &Report) -> Vec<String> {
        report
            .prefixes
            .iter()
            .flat_map(|row| &row.advice)
            .filter_map(|advice| advice.flag.clone())
            .collect()
    }

    #[test]
    fn light_traffic_is_counted_exactly_and_then_forgotten() {
        let readiness = Readiness::default();
        for user in 0..20 {
            observe(
                &readiness,
                0,
                &format!("ratelimit:user:{user}"),
                Verdict::Decision,
            );
            observe(
                &readiness,
                0,
                &format!("ratelimit:ip:{user}"),
                Verdict::Decision,
            );
            observe(
                &readiness,
                0,
                &format!("shop:login:{user}"),
                Verdict::Missed,
            );
            observe(
                &readiness,
                0,
                &format!("shop:page:{user}"),
                Verdict::Answered,
            );
        }
        let report = readiness.report(PERIOD_MS + 1);
        assert_eq!(
            (report.traffic.commands, report.answered_share),
            (80, Some(0.25))
        );
        assert_eq!(
            flags(&report),
            ["--local 'ratelimit:*'", "--mirror 'shop:login:*'"]
        );
        assert_eq!(readiness.report(2 * PERIOD_MS).traffic.commands, 0);
    }

    #[test]
    fn heavy_traffic_is_estimated_from_few_samples() {
        fastrand::seed(1);
        let readiness = Readiness::default();
        let turns = [("a:1", Verdict::Answered), ("b:1", Verdict::Decision)]
            .into_iter()
            .cycle();
        let requests = turns.zip(0..1_000_000);
        let samples = requests
            .filter(|((key, verdict), n)| observe(&readiness, n / 1000, key, *verdict))
            .count();
        let report = readiness.report(1000);
        assert!(samples < 2000);
        assert!((900_000..1_100_000).contains(&report.traffic.commands));
        assert!(
            report
                .answered_share
                .is_some_and(|share| (0.4..0.6).contains(&share))
        );
    }

    #[test]
    fn endless_prefixes_push_out_no_busy_one() {
        let readiness = Readiness::default();
        let mut rng = fastrand::Rng::with_seed(1);
        for now in 0..5000 {
            let name: String = (0..8).map(|_| rng.char('g'..='z')).collect();
            observe(
                &readiness,
                now * 100,
                &format!("{name}:1"),
                Verdict::Answered,
            );
            observe(
                &readiness,
                now * 100,
                &format!("lock:{name}:1"),
                Verdict::Decision,
            );
        }
        let report = readiness.report(500_000);
        assert!(report.prefixes.len() <= 128);
        assert_eq!(
            (flags(&report), report.traffic.commands),
            (vec!["--local 'lock:*'".into()], 10_000)
        );
    }
}
