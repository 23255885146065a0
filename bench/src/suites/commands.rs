//! Every family of commands, on small and large values.

use super::families::{self, Case, Family};
use super::standard::DEPTH;
use super::{Suite, memory};
use crate::bench::{Bench, attempt, medians};
use crate::contender::Setup;
use crate::load::{CONNECTIONS, Sample, Workload};
use crate::report::{Row, Target, Unit};

pub const SUITE: Suite = Suite::new(
    "commands",
    "Other commands",
    run,
    "Worst ratio first. Requests at depth 16 for each second of the server's CPU time, in rounds of \
     40 ms; commands joined by + alternate, so that the data keeps its size. Items have 16 bytes. \
     Commands that walk a whole large value have two connections. Memory is the resident growth \
     for each key, in one round, against Redis.",
);

const ROUND_SECONDS: f64 = 0.04;

fn run(bench: &mut Bench) -> Vec<Row> {
    let families = families::all().into_iter();
    let mut rows: Vec<_> = families
        .filter_map(|family| attempt(|| measure(bench, family)))
        .flatten()
        .collect();
    rows.sort_by(|a, b| {
        a.ratio()
            .partial_cmp(&b.ratio())
            .expect("ratios are finite")
    });
    rows
}

fn measure(bench: &Bench, family: Family) -> Vec<Row> {
    let label = |name: &str| format!("{name}, {}", family.description);
    let cases: Vec<&Case> = family
        .cases
        .iter()
        .filter(|case| bench.wants(&label(&case.name)))
        .collect();
    if cases.is_empty() && !bench.wants(&label("Memory")) {
        return Vec::new();
    }
    let workload = |case: &Case| Workload {
        steps: case.steps.clone(),
        keys: 0..bench.scaled(family.keys),
        items_a_key: family.items_a_key,
        connections: if case.is_heavy { 2 } else { CONNECTIONS },
    };
    let row = |name: &str, unit, figures| Row::new(label(name), unit, Target::Ratio(1.0), figures);

    let contenders = bench.start(Setup::Plain);
    let bytes = memory::fill_and_weigh(bench, &contenders, &workload(&family.fill));
    let mut rows = vec![row("Memory", Unit::Bytes, bytes).against("Redis")];
    for case in cases {
        if let Some(script) = case.script {
            for contender in &contenders {
                contender.server.client().call(&["SCRIPT", "LOAD", script]);
            }
        }
        let results = bench.race(&contenders, &workload(case), DEPTH, ROUND_SECONDS);
        let rates = medians(&contenders, &results, Sample::per_cpu_second);
        rows.push(row(&case.name, Unit::PerSecond, rates));
    }
    rows
}
