//! What a key costs in memory.

use super::Suite;
use crate::bench::{Bench, take_turns};
use crate::contender::{Contender, Setup};
use crate::load::{Workload, value};
use crate::machine::resident_bytes;
use crate::report::{Figure, Row, Target, Unit, count};

pub const SUITE: Suite = Suite::new(
    "memory",
    "Memory",
    run,
    "The growth of a new server's resident memory, divided by its keys. Keys have 20 bytes, values \
     32, and each has a TTL.",
);

fn run(bench: &mut Bench) -> Vec<Row> {
    let keys = bench.scaled(2_000_000);
    let request = format!("SET session:0000# {} EX 3600", value('#', 32));
    let workload = Workload::simple(&request, "+OK", 0..keys);
    let mut figures = Vec::new();
    let rounds = take_turns(bench.long_rounds(), 1, |_| {
        figures = fill_and_weigh(bench, &bench.start(Setup::Plain), &workload);
        figures.clone()
    });
    for (index, figure) in figures.iter_mut().enumerate() {
        figure.value = rounds[0].median(|round| round[index].value);
    }
    let measure = format!("Bytes a key, {} keys", count(keys));
    vec![Row::new(
        measure,
        Unit::Bytes,
        Target::AtMost(85.0),
        figures,
    )]
}

/// Sends `workload` to empty servers, and gives the resident bytes that each took for a key.
pub fn fill_and_weigh(bench: &Bench, contenders: &[Contender], workload: &Workload) -> Vec<Figure> {
    let weigh = |contender: &Contender| resident_bytes(contender.server.id());
    let empty: Vec<_> = contenders.iter().map(weigh).collect();
    let are_full = bench.fill(contenders, workload);
    let figures =
        contenders
            .iter()
            .zip(empty)
            .zip(are_full)
            .map(|((contender, empty), is_full)| {
                let growth = if is_full {
                    weigh(contender) - empty
                } else {
                    f64::NAN
                };
                contender.figure(growth / workload.keys.len() as f64)
            });
    figures.collect()
}
