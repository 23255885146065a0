//! The keys that most tables work on: a million, of 16 bytes, with 64-byte values and a TTL.

use crate::bench::Bench;
use crate::contender::{Contender, Setup};
use crate::load::{Workload, bulk, value};

pub const KEY: &str = "key:0000#";

/// The pipeline depth of rows that name none.
pub const DEPTH: usize = 16;

/// The length of a throughput round.
pub const ROUND_SECONDS: f64 = 0.3;

pub fn keys(bench: &Bench) -> u32 {
    bench.scaled(1_000_000)
}

pub fn get(bench: &Bench) -> Workload {
    Workload::simple(
        &format!("GET {KEY}"),
        &bulk(&value('#', 64)),
        0..keys(bench),
    )
}

pub fn set(bench: &Bench) -> Workload {
    Workload::simple(
        &format!("SET {KEY} {} EX 3600", value('#', 64)),
        "+OK",
        0..keys(bench),
    )
}

/// Servers that hold these keys. A table that leaves plain ones unharmed puts them in
/// `bench.spare` for the next.
pub fn servers(bench: &mut Bench, setup: Setup) -> Vec<Contender> {
    bench
        .spare
        .take_if(|_| setup == Setup::Plain)
        .unwrap_or_else(|| {
            let contenders = bench.start(setup);
            bench.fill(&contenders, &set(bench));
            contenders
        })
}
