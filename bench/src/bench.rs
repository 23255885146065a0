//! The method that all tables share: pinned servers, turns, and medians.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::contender::{self, Contender, Setup};
use crate::load::{self, Load, Sample, Workload};
use crate::machine::{Cores, Machine};
use crate::options::Options;
use crate::report::Figure;

static FAILURES: AtomicUsize = AtomicUsize::new(0);

/// Runs one measurement, and counts it as failed if it panics.
pub fn attempt<T>(measure: impl FnOnce() -> T) -> Option<T> {
    let outcome = catch_unwind(AssertUnwindSafe(measure)).ok();
    FAILURES.fetch_add(outcome.is_none().into(), Ordering::Relaxed);
    outcome
}

/// How many attempts have failed.
pub fn failures() -> usize {
    FAILURES.load(Ordering::Relaxed)
}

/// What one contender gave in each round; nothing if it failed in any.
pub struct Rounds<T>(Vec<T>);

impl<T> Rounds<T> {
    /// The median of one quantity, or NaN after a failure.
    pub fn median(&self, quantity: impl Fn(&T) -> f64) -> f64 {
        let mut values: Vec<_> = self.0.iter().map(quantity).collect();
        values.sort_by(f64::total_cmp);
        values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
    }
}

/// Has `contenders` take turns, a different one going first in each round.
pub fn take_turns<T>(
    rounds: usize,
    contenders: usize,
    mut measure: impl FnMut(usize) -> T,
) -> Vec<Rounds<T>> {
    let mut results: Vec<_> = (0..contenders).map(|_| Rounds(Vec::new())).collect();
    for round in 0..rounds {
        for index in (0..contenders).map(|turn| (turn + round) % contenders) {
            let Rounds(so_far) = &mut results[index];
            if so_far.len() == round {
                match attempt(|| measure(index)) {
                    Some(result) => so_far.push(result),
                    None => so_far.clear(),
                }
            }
        }
    }
    results
}

/// Each contender's median of one quantity.
pub fn medians<'a, T>(
    contenders: impl IntoIterator<Item = &'a Contender>,
    results: &[Rounds<T>],
    quantity: impl Fn(&T) -> f64,
) -> Vec<Figure> {
    let pairs = contenders.into_iter().zip(results);
    pairs
        .map(|(contender, rounds)| contender.figure(rounds.median(&quantity)))
        .collect()
}

/// One run of the benchmark.
pub struct Bench {
    pub options: Options,
    pub machine: Machine,
    /// Plain servers that hold the standard keys, kept for the next table that wants them.
    pub spare: Option<Vec<Contender>>,
}

impl Bench {
    /// Moves this process to the load's core.
    pub fn new(options: Options) -> Result<Self, String> {
        let machine = Machine::detect()?;
        machine.pin(std::process::id(), Cores::Load);
        Ok(Self {
            options,
            machine,
            spare: None,
        })
    }

    /// `count` at this run's scale.
    pub fn scaled(&self, count: u32) -> u32 {
        (f64::from(count) * self.options.scale).ceil() as u32
    }

    /// How many rounds a short measurement gets.
    pub fn rounds(&self) -> usize {
        if self.options.is_quick { 3 } else { 5 }
    }

    /// How many rounds a measurement gets that loads its keys anew each time.
    pub fn long_rounds(&self) -> usize {
        if self.options.is_quick || self.options.scale != 1.0 {
            1
        } else {
            5
        }
    }

    /// The length of a round that normally lasts `seconds`.
    pub fn round_length(&self, seconds: f64) -> Duration {
        let normal = if self.options.is_quick {
            seconds / 2.0
        } else {
            seconds
        };
        Duration::from_secs_f64(self.options.round_seconds.unwrap_or(normal))
    }

    /// Whether `--only` lets this row through.
    pub fn wants(&self, measure: &str) -> bool {
        let only = &self.options.only;
        only.is_empty() || only.iter().any(|text| measure.contains(text))
    }

    /// Starts holdover and its peers, empty.
    pub fn start(&self, setup: Setup) -> Vec<Contender> {
        let contenders = contender::start_all(&self.options, setup);
        self.pin(&contenders, Cores::Server);
        contenders
    }

    pub fn pin(&self, contenders: &[Contender], cores: Cores) {
        contenders
            .iter()
            .for_each(|contender| self.machine.pin(contender.server.id(), cores));
    }

    /// Sends the whole of `workload` to all contenders at once, on all cores, and says which of
    /// them took it.
    pub fn fill(&self, contenders: &[Contender], workload: &Workload) -> Vec<bool> {
        self.pin(contenders, Cores::All);
        let outcomes = std::thread::scope(|scope| {
            let fill = |server| scope.spawn(move || attempt(|| load::fill(server, workload)));
            let fills: Vec<_> = contenders
                .iter()
                .map(|contender| fill(&contender.server))
                .collect();
            fills
                .into_iter()
                .map(|fill| matches!(fill.join(), Ok(Some(_))))
                .collect()
        });
        self.pin(contenders, Cores::Server);
        outcomes
    }

    /// Has the contenders take turns under `workload`, for rounds of about `seconds`.
    pub fn race<'a>(
        &self,
        contenders: impl IntoIterator<Item = &'a Contender>,
        workload: &Workload,
        depth: usize,
        seconds: f64,
    ) -> Vec<Rounds<Sample>> {
        let contenders: Vec<_> = contenders.into_iter().collect();
        let length = self.round_length(seconds);
        let mut loads: Vec<_> = contenders.iter().map(|_| None).collect();
        take_turns(self.rounds(), contenders.len(), |index| {
            let warm = || Load::warmed(&contenders[index].server, workload, depth);
            loads[index].get_or_insert_with(warm).measure(length)
        })
    }
}
