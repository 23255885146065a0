//! A read and a write of every family through the sidecar, on each of its three paths.

use holdover_testkit::{Flavor, Redis};

use super::families::Family;
use super::survey::{Trial, fewer_families};
use super::{Suite, sidecar, time_until};
use crate::bench::Bench;
use crate::contender::{self, Contender, Setup};
use crate::load::{self, Workload};
use crate::report::Row;

pub const HELD: Suite = Suite::new(
    "held",
    "Every family: the sidecar's held keys",
    |bench| fewer_families(|family| held(bench, family)),
    "Reads with default freshness, for each second of the sidecar's CPU time, beside the same reads \
     sent straight to Redis or Valkey. One client has nobody to share the round trip to the upstream with.",
);

pub const FORWARDED: Suite = Suite::new(
    "forwarded",
    "Every family: forwarded by the sidecar",
    |bench| fewer_families(|family| forwarded(bench, family)),
    "For each second of the proxy's CPU time. Reads of `strict` keys, and writes with default \
     settings to keys that are held already; the first write to an old hash costs twice \
     as much, since it fetches the hash. Each proxy has a Redis of its own. twemproxy does not know streams.",
);

pub const FALLBACK: Suite = Suite::new(
    "fallback",
    "Every family: the sidecar in fallback",
    |bench| fewer_families(|family| fallback(bench, family)),
    "The sidecar holds the keys, which are `local`, and its Redis has been killed. The peers have \
     their log on, with `appendfsync everysec`. Writes of 16 KB or more have five rounds of 250 ms.",
);

/// Collections of over 10,000 items pass through.
fn can_be_held(family: &Family) -> bool {
    family.items_a_key <= 10_000
}

fn held(bench: &Bench, family: &Family) -> Vec<Row> {
    let trials = family.trials(bench, [&family.read], "");
    if trials.is_empty() || !can_be_held(family) {
        return Vec::new();
    }
    let upstream = upstream(bench, family);
    let sidecar = holding(bench, &upstream, family, &[]);
    beside_servers(bench, sidecar, Setup::Plain, family, &trials)
}

fn forwarded(bench: &Bench, family: &Family) -> Vec<Row> {
    let reads = family.trials(bench, [&family.read], ", `strict`");
    let writes = family.trials(bench, [&family.write], "");
    if reads.is_empty() && writes.is_empty() || family.fill.name == "XADD" {
        return Vec::new();
    }
    // In one Redis, twemproxy's turns would invalidate the sidecar's copies.
    let (upstream, other_upstream) = (upstream(bench, family), upstream(bench, family));
    let twemproxy = sidecar::twemproxy(bench, &other_upstream);
    let mut rows = Vec::new();
    for (trials, flags) in [(reads, &["--strict", "*"][..]), (writes, &[])] {
        let sidecar = if flags.is_empty() && can_be_held(family) {
            holding(bench, &upstream, family, flags)
        } else {
            sidecar::start(bench, &upstream, flags)
        };
        let proxies = || {
            [&sidecar]
                .into_iter()
                .chain(twemproxy.iter().map(|(proxy, _)| proxy))
        };
        rows.extend(trials.iter().map(|trial| trial.race(bench, proxies())));
    }
    rows
}

fn fallback(bench: &Bench, family: &Family) -> Vec<Row> {
    let mut trials = family.trials(bench, [&family.read], "");
    let writes = family.trials(bench, [&family.write], "").into_iter();
    // What the kernel charges for a new page of the log varies greatly.
    trials.extend(writes.map(|trial| Trial {
        is_uneven: trial.case.bytes > 8 << 10,
        ..trial
    }));
    if trials.is_empty() || !can_be_held(family) {
        return Vec::new();
    }
    let mut upstream = upstream(bench, family);
    let sidecar = holding(
        bench,
        &upstream,
        family,
        &["--local", "*", "--max-journal", "16gb"],
    );
    upstream.kill();
    let mut client = sidecar.server.client();
    time_until("fallback", || {
        client.info_in("holdover", "holdover_mode") == "fallback"
    });
    beside_servers(bench, sidecar, Setup::Logged("everysec"), family, &trials)
}

/// A Redis, on the load's core, with the family's keys.
fn upstream(bench: &Bench, family: &Family) -> Redis {
    let upstream = Redis::start(Flavor::Redis, &[]);
    load::fill(&upstream, &family.workload(bench, &family.fill));
    upstream
}

/// A sidecar that has read every key.
fn holding(bench: &Bench, upstream: &Redis, family: &Family, flags: &[&str]) -> Contender {
    let sidecar = sidecar::start(bench, upstream, flags);
    let each_key = Workload {
        items_a_key: 1,
        ..family.workload(bench, &family.read)
    };
    let mut client = sidecar.server.client();
    let mut upstream_reads = || client.info_in("holdover", "holdover_upstream_reads");
    time_until("every key to be held", || {
        let before = upstream_reads();
        load::fill(&sidecar.server, &each_key);
        upstream_reads() == before
    });
    sidecar
}

fn beside_servers(
    bench: &Bench,
    sidecar: Contender,
    setup: Setup,
    family: &Family,
    trials: &[Trial],
) -> Vec<Row> {
    let mut contenders = contender::start_peers(&bench.options, setup);
    bench.fill(&contenders, &family.workload(bench, &family.fill));
    contenders.insert(0, sidecar);
    trials
        .iter()
        .map(|trial| trial.race(bench, &contenders))
        .collect()
}
