//! Sending an outage's writes to the upstream.

use std::time::Duration;

use holdover_testkit::{Flavor, Redis};

use super::{Suite, sidecar, time_until};
use crate::bench::{Bench, take_turns};
use crate::contender::Contender;
use crate::load::{self, Load, Workload, value};
use crate::machine::Cores;
use crate::report::{Figure, Role, Row, Target, Unit, count};

pub const SUITE: Suite = Suite::new(
    "replay",
    "Replay",
    run,
    "Redis is killed, the sidecar takes writes of 100 bytes, and Redis comes back empty. The rate is \
     on the clock, from leaving fallback to normal mode, beside the same writes sent straight to \
     Redis in deep pipelines.",
);

fn writes(bench: &Bench) -> Workload {
    let request = format!("SET outage:0# {} EX 3600", value('#', 100));
    Workload::simple(&request, "+OK", 0..bench.scaled(200_000))
}

fn run(bench: &mut Bench) -> Vec<Row> {
    let writes = writes(bench);
    let results = take_turns(bench.long_rounds(), 2, |index| match index {
        0 => {
            let mut outage = Outage::begin(bench);
            // Here the sidecar is Redis's client, so it takes the load's place.
            bench.machine.pin(outage.sidecar.server.id(), Cores::Load);
            outage.bring_back(bench, Cores::Server);
            outage.finish()
        }
        _ => {
            let redis = Redis::start(Flavor::Redis, &[]);
            bench.machine.pin(redis.id(), Cores::Server);
            Load::new(&redis, &writes, 4, 256).sweep().wall
        }
    });
    let rate =
        |index: usize| results[index].median(|took| f64::from(writes.len()) / took.as_secs_f64());
    let figures = vec![
        Figure::new("holdover", Role::Ours, rate(0)),
        Figure::new("plain SET", Role::Baseline, rate(1)),
    ];
    let measure = format!(
        "Replay of {} writes, against plain SET",
        count(writes.len())
    );
    vec![Row::new(
        measure,
        Unit::PerSecond,
        Target::Ratio(0.2),
        figures,
    )]
}

/// A sidecar with writes that await a dead Redis.
pub struct Outage {
    pub sidecar: Contender,
    pub redis: Redis,
    writes: u32,
}

impl Outage {
    pub fn begin(bench: &Bench) -> Self {
        let mut redis = Redis::start(Flavor::Redis, &[]);
        let (sidecar, writes) = (sidecar::start(bench, &redis, &[]), writes(bench));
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
