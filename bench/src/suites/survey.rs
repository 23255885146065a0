//! The method that the tables of commands share: many rows, each measured as long as it needs.

use std::ops::Range;
use std::time::Duration;

use super::families::{self, Case, Family, Size};
use super::standard::DEPTH;
use crate::bench::{Bench, attempt, medians, take_turns};
use crate::contender::Contender;
use crate::load::{CONNECTIONS, Load, Sample, Workload};
use crate::report::{Figure, Row, Target, Unit};

/// How many rounds a row gets at first, and their seconds.
const FIRST_LOOK: (usize, f64) = (3, 0.02);
/// Ratios that such short rounds cannot tell from 1.0. The row is measured anew, at length.
const CLOSE: Range<f64> = 0.7..1.15;
const CLOSE_ROUND_SECONDS: f64 = 0.08;
const UNEVEN_ROUND_SECONDS: f64 = 0.25;

/// The most bytes that the requests in flight may handle between them.
const BYTES_IN_FLIGHT: usize = 16 << 20;

/// Who sends the requests of a row.
#[derive(Clone, Copy, PartialEq)]
enum Clients {
    /// One, which waits for each reply.
    One,
    /// Fifty with full pipelines, or as many as large requests leave room for.
    Many,
}

/// One row to measure.
pub struct Trial<'a> {
    pub label: String,
    pub case: &'a Case,
    pub workload: Workload,
    pub depth: usize,
    /// Its rounds must be long, since short ones differ severalfold.
    pub is_uneven: bool,
}

/// The rows of these families. One that fails does not stop the others.
pub fn each_family(
    families: impl IntoIterator<Item = Family>,
    measure: impl Fn(&mut Family) -> Vec<Row>,
) -> Vec<Row> {
    let families = families.into_iter();
    let rows = families.filter_map(|mut family| attempt(|| measure(&mut family)));
    rows.flatten().collect()
}

/// As [`each_family`], at fewer sizes and with a tenth of the keys, which a sidecar with default
/// settings can hold.
pub fn fewer_families(measure: impl Fn(&Family) -> Vec<Row>) -> Vec<Row> {
    each_family(families::all(), |family| {
        family.keys = family.keys.div_ceil(10);
        if family.size == Size::Small {
            Vec::new()
        } else {
            measure(family)
        }
    })
}

impl Family {
    /// `case` on all of this family's keys and items.
    pub fn workload(&self, bench: &Bench, case: &Case) -> Workload {
        Workload {
            steps: case.steps.clone(),
            keys: 0..bench.scaled(self.keys).max(self.keys.min(2)),
            items_a_key: self.items_a_key,
            connections: 1,
        }
    }

    /// The trials of the family's own read or write: with many clients, and at the extreme sizes
    /// with one as well.
    pub fn trials<'a>(
        &self,
        bench: &Bench,
        cases: impl IntoIterator<Item = &'a Case>,
        suffix: &str,
    ) -> Vec<Trial<'a>> {
        let clients: &[_] = match self.size {
            Size::Tiny | Size::Huge => &[Clients::Many, Clients::One],
            _ => &[Clients::Many],
        };
        self.trials_with(bench, cases, clients, suffix)
    }

    /// The trials of its other cases.
    pub fn other_trials(&self, bench: &Bench) -> Vec<Trial<'_>> {
        self.trials_with(bench, &self.others, &[Clients::Many], "")
    }

    /// A trial for each of `cases` with each of `clients`, as far as `--only` lets them through.
    fn trials_with<'a>(
        &self,
        bench: &Bench,
        cases: impl IntoIterator<Item = &'a Case>,
        clients: &[Clients],
        suffix: &str,
    ) -> Vec<Trial<'a>> {
        let trial = |case: &'a Case, clients| {
            let (in_flight, who) = match clients {
                Clients::One => (1, ", one client"),
                Clients::Many => ((BYTES_IN_FLIGHT / case.bytes).max(1), ""),
            };
            let connections = in_flight.min(CONNECTIONS);
            Trial {
                label: format!("{}, {}{suffix}{who}", case.name, self.description),
                case,
                workload: Workload {
                    connections,
                    ..self.workload(bench, case)
                },
                depth: (in_flight / connections).min(DEPTH),
                is_uneven: false,
            }
        };
        let cases = cases.into_iter();
        cases
            .flat_map(|case| clients.iter().map(move |&clients| trial(case, clients)))
            .filter(|trial| bench.wants(&trial.label))
            .collect()
    }
}

impl Trial<'_> {
    /// The row of the rates that `measure` finds in a number of rounds of some length.
    pub fn row(
        &self,
        bench: &Bench,
        mut measure: impl FnMut(usize, Duration) -> Vec<Figure>,
    ) -> Row {
        let mut row = |rounds, seconds| {
            let figures = measure(rounds, bench.round_length(seconds));
            Row::new(&self.label, Unit::PerSecond, Target::Ratio(1.0), figures)
        };
        if self.is_uneven {
            return row(bench.rounds(), UNEVEN_ROUND_SECONDS);
        }
        let first = row(FIRST_LOOK.0, FIRST_LOOK.1);
        if first.ratio().is_some_and(|ratio| CLOSE.contains(&ratio)) {
            return row(bench.rounds(), CLOSE_ROUND_SECONDS);
        }
        first
    }

    /// The row of these servers' requests for each second of their CPU time.
    pub fn race<'a>(
        &self,
        bench: &Bench,
        contenders: impl IntoIterator<Item = &'a Contender>,
    ) -> Row {
        let contenders: Vec<_> = contenders.into_iter().collect();
        let mut loads: Vec<_> = contenders.iter().map(|_| None).collect();
        self.row(bench, |rounds, length| {
            let results = take_turns(rounds, contenders.len(), |index| {
                let server = &contenders[index].server;
                let warm = || {
                    if let Some(script) = self.case.script {
                        server.client().call(&["SCRIPT", "LOAD", script]);
                    }
                    Load::warmed(server, &self.workload, self.depth)
                };
                loads[index].get_or_insert_with(warm).measure(length)
            });
            medians(contenders.iter().copied(), &results, Sample::per_cpu_second)
        })
    }
}
