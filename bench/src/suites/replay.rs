//! Sending an outage's writes to the upstream.

use std::time::Duration;

use holdover_testkit::{Flavor, Redis, Server};

use super::{Suite, sidecar, time_until};
use crate::bench::{Bench, Rounds, take_turns};
use crate::contender::Contender;
use crate::load::{self, Load, Workload, value};
use crate::machine::Cores;
use crate::report::{Figure, Role, Row, Target, Unit, count};

pub const SUITE: Suite = Suite::new(
    "replay",
    "Replay",
    run,
    "The sidecar takes writes of 100 bytes in an outage. The rate is on the clock, from leaving fallback to \
     normal mode, beside the same writes sent straight to Redis in deep pipelines. For new keys Redis is \
     killed and comes back empty; otherwise the outage is a drill. The longest command is from Redis's \
     `SLOWLOG`. The large values are strings of 1 MB and hashes of 10,000 fields that replace held ones.",
);

const LONGEST_COMMAND_NANOSECONDS: f64 = 5e6;
const LARGE_VALUES: u32 = 10;

/// What one replay took, of the clock and of Redis.
struct Cost {
    took: Duration,
    added_bytes: f64,
    longest_command: Duration,
}

impl Cost {
    fn of(redis: &Redis, work: impl FnOnce() -> Duration) -> Self {
        let took = work();
        let mut client = redis.client();
        let log = client.run("SLOWLOG GET -1");
        let longest = log
            .items()
            .iter()
            .map(|entry| entry.items()[2].integer())
            .max();
        let used = |field| {
            client
                .info_in("memory", field)
                .parse::<f64>()
                .expect("a number")
        };
        let [all, clients, startup] =
            ["used_memory", "mem_clients_normal", "used_memory_startup"].map(used);
        Self {
            took,
            added_bytes: all - clients - startup,
            longest_command: Duration::from_micros(longest.unwrap_or(0) as u64),
        }
    }
}

const SLOWLOG: [&str; 4] = [
    "--slowlog-log-slower-than",
    "200",
    "--slowlog-max-len",
    "100000",
];

fn sets(bench: &Bench, tail: char) -> Workload {
    let request = format!("SET outage:0# {}{tail} EX 3600", value('#', 99));
    Workload::simple(&request, "+OK", 0..bench.scaled(200_000))
}

fn set_large_values(server: &Server, filler: &str) {
    let (mut client, text) = (server.client(), filler.repeat(1_000_000));
    let fields: Vec<_> = (0..10_000)
        .map(|field| format!("{field} {filler}{field}"))
        .collect();
    for key in 0..LARGE_VALUES {
        client.call(&["SET", &format!("text:{key}"), &text]);
        let make = format!("HSET hash:{key} {}", fields.join(" "));
        client.run_all(&[
            "MULTI",
            &format!("DEL hash:{key}"),
            &make,
            "EXEC",
            &format!("HLEN hash:{key}"),
        ]);
    }
}

fn replay_new_keys(bench: &Bench) -> Cost {
    let mut outage = Outage::begin(bench);
    // Here the sidecar is Redis's client, so it takes the load's place.
    bench.machine.pin(outage.sidecar.server.id(), Cores::Load);
    outage.bring_back(bench, Cores::Server);
    Cost::of(&outage.redis, || outage.finish())
}

/// Replays what `write` does when told `true`, over what it did when told `false`.
fn replay_held_keys(bench: &Bench, write: impl Fn(&Server, bool)) -> Cost {
    let redis = start_redis(bench);
    let outage = Outage {
        sidecar: sidecar::start(bench, &redis, &[]),
        redis,
        writes: 0,
    };
    let server = &outage.sidecar.server;
    bench.machine.pin(server.id(), Cores::Load);
    write(server, false);
    server.client().run("HOLDOVER DRILL 600");
    outage.wait_for_mode(|mode| mode == "fallback");
    write(server, true);
    outage.redis.client().run("SLOWLOG RESET");
    server.client().run("HOLDOVER DRILL 0");
    outage.wait_for_mode(|mode| mode != "fallback");
    Cost::of(&outage.redis, || outage.finish())
}

fn start_redis(bench: &Bench) -> Redis {
    let redis = Redis::start(Flavor::Redis, &SLOWLOG);
    bench.machine.pin(redis.id(), Cores::Server);
    redis
}

fn run(bench: &mut Bench) -> Vec<Row> {
    let writes = sets(bench, 'b');
    let results = take_turns(bench.long_rounds(), 4, |index| match index {
        0 => {
            let redis = start_redis(bench);
            Cost::of(&redis, || Load::new(&redis, &writes, 4, 256).sweep().wall)
        }
        1 => replay_new_keys(bench),
        2 => replay_held_keys(bench, |server, is_outage| {
            load::fill(server, &sets(bench, if is_outage { 'b' } else { 'a' }));
        }),
        _ => replay_held_keys(bench, |server, is_outage| {
            set_large_values(server, if is_outage { "b" } else { "a" })
        }),
    });
    let [plain, new, held, large] = [0, 1, 2, 3].map(|index| &results[index]);
    let (total, shown) = (f64::from(writes.len()), count(writes.len()));
    let rate = |cost: &Cost| total / cost.took.as_secs_f64();
    let bytes = |cost: &Cost| cost.added_bytes / total;
    let beside_plain =
        |measure: String, unit, target, ours: &Rounds<Cost>, quantity: &dyn Fn(&Cost) -> f64| {
            let figures = vec![
                Figure::new("holdover", Role::Ours, ours.median(quantity)),
                Figure::new("plain SET", Role::Baseline, plain.median(quantity)),
            ];
            Row::new(measure, unit, target, figures)
        };
    let mut rows = vec![
        beside_plain(
            format!("Replay of {shown} writes, against plain SET"),
            Unit::PerSecond,
            Target::Ratio(0.2),
            new,
            &rate,
        ),
        beside_plain(
            "The same over held values, which are compared first".into(),
            Unit::PerSecond,
            Target::Ratio(0.2),
            held,
            &rate,
        ),
        beside_plain(
            "Redis's memory for each key, with stamps and marker".into(),
            Unit::Bytes,
            Target::None,
            new,
            &bytes,
        ),
    ];
    rows.extend(
        [
            ("new keys", new),
            ("held values", held),
            ("large values", large),
        ]
        .map(|(what, rounds)| {
            let longest = rounds.median(|cost| cost.longest_command.as_nanos() as f64);
            Row::new(
                format!("Redis's longest command in a replay of {what}"),
                Unit::Nanoseconds,
                Target::AtMost(LONGEST_COMMAND_NANOSECONDS),
                vec![Figure::new("holdover", Role::Ours, longest)],
            )
        }),
    );
    rows
}

/// A sidecar with writes that await replay.
pub struct Outage {
    pub sidecar: Contender,
    pub redis: Redis,
    writes: u32,
}

impl Outage {
    pub fn begin(bench: &Bench) -> Self {
        let mut redis = Redis::start(Flavor::Redis, &SLOWLOG);
        let (sidecar, writes) = (sidecar::start(bench, &redis, &[]), sets(bench, 'b'));
        redis.kill();
        let outage = Self {
            sidecar,
            redis,
            writes: writes.len(),
        };
        outage.wait_for_mode(|mode| mode == "fallback");
        load::fill(&outage.sidecar.server, &writes);
        outage
    }

    /// Starts Redis on `cores`, and returns when the sidecar has found it.
    pub fn bring_back(&mut self, bench: &Bench, cores: Cores) {
        self.redis.launch(&[]);
        bench.machine.pin(self.redis.id(), cores);
        self.wait_for_mode(|mode| mode != "fallback");
    }

    /// Waits until every write is in Redis, and says how long that took.
    pub fn finish(&self) -> Duration {
        let took = self.wait_for_mode(|mode| mode == "normal");
        assert!(
            self.redis.client().run("DBSIZE").integer() >= self.writes.into(),
            "writes are missing"
        );
        took
    }

    fn wait_for_mode(&self, is_awaited: fn(&str) -> bool) -> Duration {
        let mut client = self.sidecar.server.client();
        time_until("a change of mode", || {
            is_awaited(&client.info_in("holdover", "holdover_mode"))
        })
    }
}
