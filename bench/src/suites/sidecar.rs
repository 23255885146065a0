//! holdover in front of Redis.

use std::fs;

use holdover_testkit::{Flavor, Holdover, Port, Redis, Server, find_programs};

use super::Suite;
use super::families::{RATE_LIMIT, RATE_LIMIT_SHA};
use super::standard::{self, DEPTH, ROUND_SECONDS};
use crate::bench::{Bench, medians, take_turns};
use crate::contender::{Contender, Setup};
use crate::load::{self, CONNECTIONS, Load, Sample, Workload};
use crate::machine::{Cores, cpu_time};
use crate::report::{Role, Row, Target, Unit};

pub const SUITE: Suite = Suite::new(
    "sidecar",
    "Sidecar",
    run,
    "Requests at depth 16 for each second of the sidecar's CPU time, with Redis as the upstream on \
     the load's core. Held keys stand beside a GET sent straight to Redis or Valkey, and forwarded \
     commands beside twemproxy. \"Upstream CPU\" is what one request costs Redis, so Valkey is left \
     out of its ratio. Keys that are not `strict` are tracked and held afterwards, which twemproxy does not do.",
);

/// A round, and the CPU time that Redis spent on each of its requests.
struct Cost {
    sample: Sample,
    redis_nanoseconds: f64,
}

/// Starts a sidecar on the server's core.
pub fn start(bench: &Bench, upstream: &Server, flags: &[&str]) -> Contender {
    let flags = [flags, &["--threads", "1"]].concat();
    let sidecar = Holdover::sidecar(&bench.options.holdover, &upstream.url(), &flags);
    bench.machine.pin(sidecar.id(), Cores::Server);
    Contender::ours(sidecar)
}

fn run(bench: &mut Bench) -> Vec<Row> {
    let direct = standard::servers(bench, Setup::Plain);
    let upstream = Redis::start(Flavor::Redis, &[]);
    bench.machine.pin(upstream.id(), Cores::Server);
    load::fill(&upstream, &standard::set(bench));
    bench.machine.pin(upstream.id(), Cores::Load);
    let twemproxy = twemproxy(bench, &upstream);
    let mut table = Table {
        bench,
        upstream: &upstream,
        rows: Vec::new(),
    };

    let servers: Vec<_> = direct
        .iter()
        .filter(|peer| peer.role == Role::Baseline)
        .collect();
    table.held(
        "Sidecar GET, held `relaxed` keys",
        &["--relaxed", "*"],
        &servers,
        1.8,
        Target::None,
    );
    table.held(
        "Sidecar GET, held keys",
        &[],
        &servers,
        1.3,
        Target::Ratio(5.0),
    );

    let proxies: Vec<_> = twemproxy.iter().map(|(proxy, _)| proxy).collect();
    let (get, set) = (standard::get(bench), standard::set(bench));
    table.forwarded(
        "Forwarded GET, `strict` keys",
        &["--strict", "*"],
        &proxies,
        &get,
        Path::Forwarded,
    );
    table.forwarded(
        "Forwarded SET, `strict` keys",
        &["--strict", "*"],
        &proxies,
        &set,
        Path::Forwarded,
    );
    table.forwarded(
        "Forwarded GET, first read of each key",
        &[],
        &proxies,
        &get,
        Path::FirstUse,
    );
    table.forwarded("Forwarded SET", &[], &proxies, &set, Path::Forwarded);
    let login = "HSET login:# user # role member";
    let login = Workload::simple(login, ":2", 0..standard::keys(bench) / 2);
    table.forwarded(
        "Forwarded HSET of a new hash",
        &[],
        &proxies,
        &login,
        Path::FirstUse,
    );
    upstream.client().call(&["SCRIPT", "LOAD", RATE_LIMIT]);
    let limit = format!("EVALSHA {RATE_LIMIT_SHA} 1 limit:#");
    let limit = Workload::simple(&limit, ":", 0..standard::keys(bench) / 10);
    table.forwarded(
        "Forwarded rate-limit script",
        &[],
        &proxies,
        &limit,
        Path::Forwarded,
    );

    let rows = table.rows;
    bench.spare = Some(direct);
    rows
}

#[derive(Clone, Copy, PartialEq)]
enum Path {
    /// From memory. The peers are servers, and so their own upstreams.
    Held,
    Forwarded,
    /// Each key is asked for once, so that none is held yet.
    FirstUse,
}

struct Table<'a> {
    bench: &'a Bench,
    upstream: &'a Server,
    rows: Vec<Row>,
}

impl Table<'_> {
    fn held(
        &mut self,
        measure: &str,
        flags: &[&str],
        peers: &[&Contender],
        ratio: f64,
        relief: Target,
    ) {
        if self.bench.wants(measure) {
            let (sidecar, get) = (
                start(self.bench, self.upstream, flags),
                standard::get(self.bench),
            );
            load::fill(&sidecar.server, &get);
            let contenders = [&[&sidecar], peers].concat();
            let [rate, mut upstream] = self.compare(measure, &contenders, &get, Path::Held, ratio);
            upstream.target = relief;
            self.rows.extend([rate, upstream.against("Redis")]);
        }
    }

    fn forwarded(
        &mut self,
        measure: &str,
        flags: &[&str],
        peers: &[&Contender],
        workload: &Workload,
        path: Path,
    ) {
        if self.bench.wants(measure) {
            let sidecar = start(self.bench, self.upstream, flags);
            let rows = self.compare(measure, &[&[&sidecar], peers].concat(), workload, path, 1.0);
            self.rows.extend(rows);
        }
    }

    /// The row of the contenders' rates, and that of the upstream's CPU time.
    fn compare(
        &self,
        measure: &str,
        contenders: &[&Contender],
        workload: &Workload,
        path: Path,
        ratio: f64,
    ) -> [Row; 2] {
        let (rounds, length) = (self.bench.rounds(), self.bench.round_length(ROUND_SECONDS));
        let (slice, mut next_key) = (workload.len() / (rounds * contenders.len()) as u32, 0);
        let results = take_turns(rounds, contenders.len(), |index| {
            let server = &contenders[index].server;
            let fresh = workload.over(next_key..next_key + slice);
            next_key += slice;
            let mut load = match path {
                Path::Held | Path::Forwarded => Load::warmed(server, workload, DEPTH),
                Path::FirstUse => Load::new(server, &fresh, CONNECTIONS, DEPTH),
            };
            let before = cpu_time(self.upstream.id());
            let sample = if path == Path::FirstUse {
                load.sweep()
            } else {
                load.measure(length)
            };
            let is_direct = path == Path::Held && contenders[index].role != Role::Ours;
            let redis = if is_direct {
                sample.cpu
            } else {
                cpu_time(self.upstream.id()) - before
            };
            Cost {
                redis_nanoseconds: redis.as_nanos() as f64 / sample.requests,
                sample,
            }
        });
        let contenders = || contenders.iter().copied();
        let rates = medians(contenders(), &results, |cost| cost.sample.per_cpu_second());
        let costs = medians(contenders(), &results, |cost| cost.redis_nanoseconds);
        [
            Row::new(measure, Unit::PerSecond, Target::Ratio(ratio), rates),
            Row::new(
                format!("{measure}: upstream CPU"),
                Unit::Nanoseconds,
                Target::None,
                costs,
            ),
        ]
    }
}

/// twemproxy in front of `upstream`, with the port of its statistics, if it is installed.
pub fn twemproxy(bench: &Bench, upstream: &Server) -> Option<(Contender, Port)> {
    let program = find_programs("nutcracker")
        .into_iter()
        .find(|_| !bench.options.is_alone)?;
    let stats = Port::reserve();
    let mut server = Server::new(program, |port, folder| {
        let file = format!("{folder}/pool.yml");
        let pool = format!(
            "pool:\n  listen: 127.0.0.1:{port}\n  redis: true\n  servers:\n   - {}:1\n",
            upstream.address()
        );
        fs::write(&file, pool).expect("write twemproxy's settings");
        let (port, log) = (stats.number().to_string(), format!("{folder}/log"));
        ["-c", &file, "-o", &log, "-a", "127.0.0.1", "-s", &port]
            .map(String::from)
            .into()
    });
    server.restart();
    bench.machine.pin(server.id(), Cores::Server);
    Some((
        Contender {
            name: "twemproxy".into(),
            role: Role::Baseline,
            server,
        },
        stats,
    ))
}
