//! Every family of commands through the server, on values of every size.

use super::families::{self, Family, Size};
use super::survey::each_family;
use super::{Suite, memory};
use crate::bench::Bench;
use crate::contender::Setup;
use crate::report::{Row, Target, Unit};

pub const SUITE: Suite = Suite::new(
    "commands",
    "Every family: the server",
    |bench| {
        let all = families::all()
            .into_iter()
            .chain(families::with_equal_scores());
        each_family(all, |family| measure(bench, family))
    },
    "Strings of 8 bytes to 1 MB, and collections of 3 to a million items of 16 bytes. In this table \
     and those after it, 50 connections send at depth 16, or as many as keep 16 MB in flight; \"one \
     client\" waits for each reply. Commands joined by + alternate, so that the data keeps its size. \
     A row has three rounds of 20 ms; if that puts it between 0.7× and 1.15×, five of 80 ms \
     replace them. Memory is the resident growth for each key, in one round, against Redis.",
);

fn measure(bench: &Bench, family: &Family) -> Vec<Row> {
    let main = [&family.read, &family.write];
    let mut trials = family.trials(bench, main, "");
    if !matches!(family.size, Size::Tiny | Size::Medium) {
        trials.extend(family.other_trials(bench));
    }
    let label = format!("Memory, {}", family.description);
    if trials.is_empty() && !bench.wants(&label) {
        return Vec::new();
    }
    let contenders = bench.start(Setup::Plain);
    let bytes = memory::fill_and_weigh(bench, &contenders, &family.workload(bench, &family.fill));
    let mut rows = vec![Row::new(label, Unit::Bytes, Target::Ratio(1.0), bytes).against("Redis")];
    rows.extend(trials.iter().map(|trial| trial.race(bench, &contenders)));
    rows
}
