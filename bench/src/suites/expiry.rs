//! How soon expired keys are freed, and what that does to clients.

use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use holdover_testkit::{Client, Server};

use super::{Suite, standard};
use crate::bench::{Bench, Rounds, medians, take_turns};
use crate::contender::{Contender, Setup};
use crate::load::{self, Workload, latency_during, value};
use crate::report::{Figure, Role, Row, Target, Unit, count};

pub const SUITE: Suite = Suite::new(
    "expiry",
    "Expiry",
    run,
    "Keys that nobody reads share one deadline. The time runs from the deadline until \
     `expired_keys` has counted them all. The stall is the longest wait of a client that sends \
     about 10,000 requests a second meanwhile.",
);

/// How long the peers are given to free a few keys among many.
const SHORT_WATCH: Duration = Duration::from_millis(500);
/// How long they are given to free all their keys.
const LONG_WATCH: Duration = Duration::from_secs(10);

struct Outcome {
    freed_after: Duration,
    stall_nanoseconds: f64,
}

fn run(bench: &mut Bench) -> Vec<Row> {
    let mut contenders = standard::servers(bench, Setup::Plain);
    // Other servers need not have `expired_keys`.
    contenders.retain(|contender| contender.role != Role::Shown);
    let (live, unread) = (standard::keys(bench), bench.scaled(100_000));
    let measure = |key, keys, watch| {
        take_turns(bench.long_rounds(), contenders.len(), |index| {
            expire(&contenders[index].server, key, keys, watch)
        })
    };

    let few = measure("unread:0#", unread, SHORT_WATCH);
    // What the peers still hold would be counted with the next keys.
    bench.fill(
        &contenders,
        &Workload::simple("DEL unread:0#", ":0", 0..unread),
    );
    let all = measure(standard::KEY, live, LONG_WATCH);

    // Beyond 100,000 keys at once, the promise is a million a second.
    let promise = Duration::from_micros(unread.max(100_000).into());
    let (live, unread) = (count(live), count(unread));
    vec![
        Row::new(
            format!("Time to free {unread} keys among {live} live ones"),
            Unit::Nanoseconds,
            Target::AtMost(promise.as_nanos() as f64),
            times_to_free(&contenders, &few, SHORT_WATCH),
        ),
        Row::new(
            format!("Time to free all {live} keys"),
            Unit::Nanoseconds,
            Target::Ratio(2.0),
            times_to_free(&contenders, &all, LONG_WATCH),
        ),
        Row::new(
            format!("Worst stall while freeing all {live} keys"),
            Unit::Nanoseconds,
            Target::Ratio(4.0),
            medians(&contenders, &all, |outcome| outcome.stall_nanoseconds),
        ),
    ]
}

fn times_to_free(
    contenders: &[Contender],
    results: &[Rounds<Outcome>],
    watch: Duration,
) -> Vec<Figure> {
    let mut figures = medians(contenders, results, |outcome| {
        outcome.freed_after.min(watch).as_nanos() as f64
    });
    for figure in &mut figures {
        figure.is_cut_off = figure.value >= watch.as_nanos() as f64;
    }
    figures
}

/// Gives `keys` keys one deadline, and watches them go for at most `watch`.
fn expire(server: &Server, key: &str, keys: u32, watch: Duration) -> Outcome {
    let deadline = write_with_one_deadline(server, key, keys);
    let mut client = server.client();
    let expected = expired_keys(&mut client) + u64::from(keys);
    let probe = Workload::simple("EXISTS absent:0#", ":0", 0..keys);
    sleep((deadline - Duration::from_millis(5)).saturating_duration_since(Instant::now()));
    let (latencies, freed_after) = latency_during(server, &probe, || {
        while expired_keys(&mut client) < expected && deadline.elapsed() < watch {
            sleep(Duration::from_millis(1).max(deadline.elapsed() / 100));
        }
        deadline.elapsed()
    });
    Outcome {
        freed_after,
        stall_nanoseconds: latencies.quantile(1.0),
    }
}

/// The deadline must be chosen first, and lie just beyond the end of the writing.
fn write_with_one_deadline(server: &Server, key: &str, keys: u32) -> Instant {
    const MARGIN: Duration = Duration::from_millis(50);
    let write = |keys, ttl: Duration| {
        let (now, since_epoch) = (Instant::now(), SystemTime::now().duration_since(UNIX_EPOCH));
        let since_epoch = since_epoch.expect("the clock is set");
        let millis = (since_epoch + ttl).as_millis() as u64;
        let request = format!("SET {key} {} PXAT {millis}", value('#', 64));
        let took = load::fill(server, &Workload::simple(&request, "+OK", 0..keys));
        (now + (Duration::from_millis(millis) - since_epoch), took)
    };
    let (_, sample) = write(keys.div_ceil(32), Duration::from_secs(3600));
    let mut allowance = sample * 48;
    loop {
        let (deadline, took) = write(keys, allowance + 2 * MARGIN);
        if Instant::now() + MARGIN < deadline {
            return deadline;
        }
        allowance = took * 3 / 2;
    }
}

fn expired_keys(client: &mut Client) -> u64 {
    client
        .info_in("stats", "expired_keys")
        .parse()
        .expect("a count")
}
