//! GET and SET on the standalone server.

use super::Suite;
use super::standard::{self, ROUND_SECONDS};
use crate::bench::{Bench, medians};
use crate::contender::Setup;
use crate::load::{Sample, Workload};
use crate::machine::Cores;
use crate::report::{Row, Target, Unit};

pub const ONE_THREAD: Suite = Suite::new(
    "getset",
    "GET and SET",
    one_thread,
    "Requests for each second of the server's CPU time. Each `SET` carries `EX`.",
);

pub const TWO_THREADS: Suite = Suite::new(
    "threads",
    "GET and SET on two threads",
    two_threads,
    "`--threads 2` beside `--io-threads 2`, on two cores. A machine with no third core runs the \
     load on one of them, which caps the rates on the clock and is hard on I/O threads that spin.",
);

fn one_thread(bench: &mut Bench) -> Vec<Row> {
    let contenders = standard::servers(bench, Setup::Plain);
    let mut rows = Vec::new();
    for (depth, target) in [(1, 1.1), (16, 1.8), (64, 2.6)] {
        for (measure, workload) in workloads(bench, depth) {
            let results = bench.race(&contenders, &workload, depth, ROUND_SECONDS);
            let figures = medians(&contenders, &results, Sample::per_cpu_second);
            rows.push(Row::new(
                measure,
                Unit::PerSecond,
                Target::Ratio(target),
                figures,
            ));
        }
    }
    bench.spare = Some(contenders);
    rows
}

fn two_threads(bench: &mut Bench) -> Vec<Row> {
    let contenders = standard::servers(bench, Setup::TwoThreads);
    bench.pin(&contenders, Cores::TwoServers);
    let mut rows = Vec::new();
    for depth in [1, 16] {
        for (measure, workload) in workloads(bench, depth) {
            let results = bench.race(&contenders, &workload, depth, ROUND_SECONDS);
            let row = |time, rate: fn(&Sample) -> f64| {
                let figures = medians(&contenders, &results, rate);
                Row::new(
                    format!("{measure}, {time}"),
                    Unit::PerSecond,
                    Target::None,
                    figures,
                )
            };
            rows.push(row("by CPU time", Sample::per_cpu_second));
            rows.push(row("on the clock", Sample::per_second));
        }
    }
    rows
}

fn workloads(bench: &Bench, depth: usize) -> impl Iterator<Item = (String, Workload)> {
    let pipeline = if depth == 1 {
        "no pipeline".into()
    } else {
        format!("depth {depth}")
    };
    [("GET", standard::get(bench)), ("SET", standard::set(bench))]
        .map(|(command, workload)| (format!("{command}, {pipeline}"), workload))
        .into_iter()
        .filter(|(measure, _)| bench.wants(measure))
}
