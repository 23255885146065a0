//! The slowest requests while a server is busy with something else.

use super::replay::Outage;
use super::standard::{self, DEPTH};
use super::{Suite, log};
use crate::bench::{Bench, medians, take_turns};
use crate::contender::Setup;
use crate::load::{Load, latency_during};
use crate::machine::{Cores, run_when_idle};
use crate::report::{Row, Target, Unit};

pub const SUITE: Suite = Suite::new(
    "latency",
    "Latency during background work",
    run,
    "One client sends about 10,000 `SET`s a second without waiting for replies. Each server has one \
     core, which its background work shares. In every row the peers' figure is theirs while they \
     rewrite their log. For growth, a second client adds a million keys to an empty server at depth 16.",
);

const QUANTILE: f64 = 0.999;

fn run(bench: &mut Bench) -> Vec<Row> {
    let contenders = standard::servers(bench, Setup::Logged("everysec"));
    let (probe, rounds) = (standard::set(bench), bench.long_rounds());
    let results = take_turns(rounds, contenders.len(), |index| {
        let server = &contenders[index].server;
        latency_during(server, &probe, || log::compact(server))
            .0
            .quantile(QUANTILE)
    });
    let compaction = medians(&contenders, &results, |&latency| latency);
    drop(contenders);

    let growth = take_turns(rounds, 1, |_| {
        let empty = bench.start(Setup::Logged("everysec"));
        let server = &empty[0].server;
        let grow = || Load::new(server, &probe, 1, DEPTH).sweep();
        latency_during(server, &probe, grow).0.quantile(QUANTILE)
    });
    let replay = take_turns(rounds, 1, |_| {
        let mut outage = Outage::begin(bench);
        outage.bring_back(bench, Cores::Load);
        // Redis shares the probe's core, and must not hold the probe up.
        run_when_idle(outage.redis.id());
        latency_during(&outage.sidecar.server, &probe, || outage.finish())
            .0
            .quantile(QUANTILE)
    });

    let cases = [
        ("compaction", &results[0]),
        ("table growth", &growth[0]),
        ("replay", &replay[0]),
    ];
    let rows = cases.map(|(work, ours)| {
        let mut figures = compaction.clone();
        figures[0].value = ours.median(|&latency| latency);
        Row::new(
            format!("p99.9 latency during {work}"),
            Unit::Nanoseconds,
            Target::Ratio(1.0),
            figures,
        )
    });
    rows.into()
}
