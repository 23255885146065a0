//! A read and a write of every family through the library, as code for the `redis` crate sends them.

use std::time::{Duration, Instant};

use holdover_testkit::Flavor;
use redis::{ConnectionLike, Value};

use crate::bench::{Bench, take_turns};
use crate::contender::Contender;
use crate::load::{self, Workload};
use crate::machine::Cores;
use crate::report::{Figure, Role, Row};
use crate::suites::Suite;
use crate::suites::families::Family;
use crate::suites::survey::fewer_families;

pub const SUITE: Suite = Suite::new(
    "library-commands",
    "Every family: the library",
    |bench| fewer_families(|family| measure(bench, family)),
    "Requests for each second on the clock, from one thread: `redis_connection()` of an in-memory \
     cache, beside the `redis` crate's own connection to a Redis on the other core. Rows that do not \
     say \"one client\" use pipelines. No reply may be an error or nil.",
);

fn measure(bench: &Bench, family: &Family) -> Vec<Row> {
    let main = [&family.read, &family.write];
    let trials = family.trials(bench, main, "");
    if trials.is_empty() {
        return Vec::new();
    }
    let fill = family.workload(bench, &family.fill);
    let cache = holdover::Cache::builder().build().expect("a cache");
    let mut ours = cache.redis_connection();
    for first in (0..fill.len()).step_by(64) {
        send(&mut ours, &fill, first..fill.len().min(first + 64));
    }
    let mut entrants: Vec<(_, _, Box<dyn ConnectionLike>)> =
        vec![("holdover", Role::Ours, Box::new(ours))];
    let redis = (!bench.options.is_alone).then(|| Contender::peer(Flavor::Redis, &[]).server);
    if let Some(redis) = &redis {
        bench.machine.pin(redis.id(), Cores::Server);
        load::fill(redis, &fill);
        let connection =
            redis::Client::open(redis.url()).and_then(|client| client.get_connection());
        entrants.push((
            "redis",
            Role::Baseline,
            Box::new(connection.expect("connect")),
        ));
    }
    let rows = trials.iter().map(|trial| {
        trial.row(bench, |rounds, length| {
            let results = take_turns(rounds, entrants.len(), |index| {
                rate(
                    &mut *entrants[index].2,
                    &trial.workload,
                    trial.depth,
                    length,
                )
            });
            let pairs = entrants.iter().zip(results);
            pairs
                .map(|((name, role, _), rounds)| {
                    Figure::new(name, *role, rounds.median(|rate| *rate))
                })
                .collect()
        })
    });
    rows.collect()
}

/// Requests a second, over about `length`.
fn rate(
    connection: &mut dyn ConnectionLike,
    workload: &Workload,
    depth: usize,
    length: Duration,
) -> f64 {
    let (start, mut requests) = (Instant::now(), 0);
    while start.elapsed() < length {
        let repeats = 0..depth.div_ceil(workload.steps.len());
        requests += send(
            connection,
            workload,
            repeats.map(|_| fastrand::u32(..workload.len())),
        );
    }
    requests as f64 / start.elapsed().as_secs_f64()
}

/// Sends the steps for each of `indices` as one pipeline, and says how many requests that was.
fn send(
    connection: &mut dyn ConnectionLike,
    workload: &Workload,
    indices: impl Iterator<Item = u32>,
) -> usize {
    let (mut packed, mut count) = (Vec::new(), 0);
    for numbers in indices.map(|index| workload.numbers(index)) {
        for step in &workload.steps {
            step.request.write(&mut packed, &numbers);
            count += 1;
        }
    }
    for reply in connection
        .req_packed_commands(&packed, 0, count)
        .expect("replies")
    {
        assert!(
            !matches!(reply, Value::Nil | Value::ServerError(_)),
            "a reply is {reply:?}"
        );
    }
    count
}
