//! What a seed fixes before the run: the keys, the machines, and how rough the run will be.

use std::time::Duration;

use holdover_engine::settings::Fsync;
use holdover_engine::{Millis, Settings};

use crate::faults::Fault;
use crate::{Sabotage, one_in, pick};

/// The nodes' `upstream-timeout`.
pub const TIMEOUT: Millis = 100;
/// Stamps are kept in periods of ten minutes, and some runs cross from one to the next.
pub const START_OF_A_PERIOD: Millis = 1_800_000_000_000;

/// Every write leaves a token of its own, so a value shows which writes made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// A string that `SET` replaces.
    Register,
    /// A string that `APPEND` extends.
    Text,
    List,
    /// Its fields are the tokens, and its values count how often each was applied.
    Hash,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    Plain,
    Relaxed,
    Local,
    Mirror,
    Refill,
    Strict,
}

#[derive(Debug)]
pub struct Key {
    pub name: String,
    pub db: usize,
    pub shape: Shape,
    pub policy: Policy,
    /// It also gets removals and new deadlines, so nothing is bound to stay in it.
    pub churns: bool,
}

#[derive(Debug)]
pub struct Machine {
    /// How far its clock is ahead of the upstream's.
    pub skew: Millis,
    pub memory: usize,
    pub syncs_always: bool,
}

#[derive(Debug)]
pub struct Plan {
    pub sabotage: Option<Sabotage>,
    /// The upstream's time when the run starts.
    pub start: Millis,
    /// How long requests and faults go on.
    pub duration: Millis,
    pub keys: Vec<Key>,
    pub machines: Vec<Machine>,
    /// Each run has only some kinds, so that the worst do not excuse all that the others break.
    pub faults: Vec<Fault>,
    /// The mean time between faults, and between one client's requests.
    pub fault_period: u32,
    pub request_period: u32,
    /// One packet in so many meets with an accident.
    pub packets_per_accident: u32,
    pub longest_delay: Millis,
    /// Some values are too large to go through the replay script.
    pub has_bulky_values: bool,
    pub has_direct_client: bool,
    pub upstream_denies_info: bool,
    pub upstream_tracked_keys: usize,
}

impl Key {
    fn draw(number: usize) -> Self {
        use {Policy::*, Shape::*};
        let shape = pick(&[Register, Register, Register, Text, List, Hash]);
        let policy = pick(&[
            Plain, Plain, Plain, Plain, Relaxed, Local, Local, Mirror, Refill, Strict,
        ]);
        Self {
            name: format!("{policy:?}:{shape:?}{number}").to_lowercase(),
            db: usize::from(one_in(8)),
            shape,
            policy,
            churns: one_in(if shape == Register { 6 } else { 3 }),
        }
    }
}

impl Plan {
    pub fn draw(sabotage: Option<Sabotage>) -> Self {
        let machine = |_| {
            let most_skew = pick(&[0, 0, 5, 500, 3_600_000]);
            Machine {
                skew: fastrand::i64(-most_skew..=most_skew),
                memory: pick(&[1, 4 << 10, 100 << 10, 100 << 10, 100 << 10, 100 << 10]),
                syncs_always: one_in(3),
            }
        };
        Self {
            sabotage,
            start: START_OF_A_PERIOD - fastrand::i64(0..2_000),
            duration: pick(&[400, 500, 700, 1_200]),
            keys: (0..fastrand::usize(2..=6)).map(Key::draw).collect(),
            machines: (0..pick(&[1, 2, 2, 3, 3])).map(machine).collect(),
            faults: Fault::ALL.into_iter().filter(|_| one_in(2)).collect(),
            fault_period: pick(&[70, 140, 280]),
            request_period: pick(&[25, 50, 100]),
            packets_per_accident: pick(&[40, 150, 1_000]),
            longest_delay: pick(&[0, 2, 2, 8]),
            has_bulky_values: one_in(40),
            has_direct_client: one_in(2),
            upstream_denies_info: one_in(5),
            upstream_tracked_keys: pick(&[2, 1_000, 1_000, 1_000]),
        }
    }

    pub fn node_settings(&self, node: usize) -> Settings {
        let (machine, mut settings) = (&self.machines[node], Settings::default());
        settings.upstream_name = "redis://upstream".into();
        settings.upstream = Some(settings.upstream_name.clone());
        settings.upstream_timeout = Duration::from_millis(TIMEOUT as u64);
        settings.maxmemory = Some(machine.memory);
        settings.max_journal = if self.has_bulky_values {
            32 << 20
        } else {
            4 << 20
        };
        if machine.syncs_always {
            settings.appendfsync = Fsync::Always;
        }
        for key in self.keys.iter().filter(|key| key.policy != Policy::Plain) {
            let name = format!("{:?}", key.policy);
            settings
                .set(&name, &[name.to_lowercase() + ":*"])
                .expect("each policy is a setting");
        }
        settings
    }

    /// How wrong a node may be about the upstream's clock: it measures over a round trip.
    pub fn clock_error(&self, node: usize) -> Millis {
        self.machines[node].skew.abs().min(2 * TIMEOUT)
    }
}
