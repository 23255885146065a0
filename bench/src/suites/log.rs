//! The standalone server with its log on.

use holdover_testkit::Server;

use super::standard::{self, DEPTH};
use super::{Suite, time_until};
use crate::bench::{Bench, medians, take_turns};
use crate::contender::Setup;
use crate::load::Sample;
use crate::machine::Cores;
use crate::report::{Row, Target, Unit, count};

pub const WRITES: Suite = Suite::new(
    "log",
    "Writes with the log on",
    writes,
    "`appendonly yes` on all sides. holdover compacts its log as it normally would; the peers' \
     automatic rewrites are off, which favours them.",
);

pub const RESTART: Suite = Suite::new(
    "restart",
    "Restart",
    restart,
    "From starting the process, on one core, until it serves. Each server compacted its log \
     before it was killed, and the files are in the page cache.",
);

fn writes(bench: &mut Bench) -> Vec<Row> {
    let (set, mut rows) = (standard::set(bench), Vec::new());
    let row = |measure: &str, ratio, figures| {
        Row::new(measure, Unit::PerSecond, Target::Ratio(ratio), figures)
    };

    let measure = "SET, `appendfsync everysec`, depth 16, by CPU time";
    if bench.wants(measure) {
        let contenders = standard::servers(bench, Setup::Logged("everysec"));
        let results = bench.race(&contenders, &set, DEPTH, 0.5);
        rows.push(row(
            measure,
            2.5,
            medians(&contenders, &results, Sample::per_cpu_second),
        ));
    }
    let measure = "SET, `appendfsync always`, no pipeline";
    if bench.wants(measure) {
        let contenders = bench.start(Setup::Logged("always"));
        let results = bench.race(&contenders, &set, 1, 0.5);
        let by_cpu = medians(&contenders, &results, Sample::per_cpu_second);
        rows.push(row(&format!("{measure}, by CPU time"), 1.0, by_cpu));
        let by_clock = medians(&contenders, &results, Sample::per_second);
        rows.push(row(&format!("{measure}, on the clock"), 1.0, by_clock));
    }
    rows
}

fn restart(bench: &mut Bench) -> Vec<Row> {
    let keys = bench.scaled(5_000_000);
    let mut contenders = bench.start(Setup::Logged("everysec"));
    bench.fill(&contenders, &standard::set(bench).over(0..keys));
    bench.pin(&contenders, Cores::All);
    std::thread::scope(|scope| {
        for contender in &contenders {
            scope.spawn(|| compact(&contender.server));
        }
    });
    contenders
        .iter_mut()
        .for_each(|contender| contender.server.kill());

    let results = take_turns(bench.long_rounds(), contenders.len(), |index| {
        let server = &mut contenders[index].server;
        server.launch(&[]);
        bench.machine.pin(server.id(), Cores::Server);
        let took = time_until("the server to load its data", || server.is_ready());
        assert_eq!(server.client().run("DBSIZE"), i64::from(keys));
        server.kill();
        took
    });
    let figures = medians(&contenders, &results, |took| took.as_nanos() as f64);
    let measure = format!("Restart with {} keys", count(keys));
    vec![Row::new(
        measure,
        Unit::Nanoseconds,
        Target::Ratio(1.5),
        figures,
    )]
}

/// Has a server rewrite its log, and returns when it has.
pub fn compact(server: &Server) {
    let mut client = server.client();
    time_until("a rewrite to start", || {
        client.run("BGREWRITEAOF").as_error().is_none()
    });
    time_until("the rewrite to end", || {
        let fields = ["aof_rewrite_scheduled", "aof_rewrite_in_progress"];
        let info = client.run("INFO persistence");
        !fields
            .iter()
            .any(|field| info.text().contains(&format!("{field}:1")))
    });
}
