//! How well eviction chooses.

use super::subjects::{Moka, Quick, Subject, VALUE_BYTES, holdover, key};
use crate::bench::Bench;
use crate::report::{Figure, Role, Row, Target, Unit, count};
use crate::suites::Suite;

pub const SUITE: Suite = Suite::new(
    "hit-rate",
    "Hit rate",
    run,
    "Each cache reads a trace and inserts what it misses. holdover has a memory limit, and the others get as many \
     entries as it held at the end. The target is one point below the better of them.",
);

const MEMORY_LIMIT: u32 = 1_350_000;
/// About how many keys fit.
const ROOM: u32 = 10_000;

fn run(bench: &mut Bench) -> Vec<Row> {
    let room = u64::from(bench.scaled(ROOM));
    let trace = |next: &mut dyn FnMut(u64) -> u64| (0..room * 50).map(next).collect::<Vec<_>>();
    let zipf = |times, exponent| {
        let mut pick = zipf(room * times, exponent);
        (
            format!("Zipf {exponent}, {times} times the room"),
            trace(&mut |_| pick()),
        )
    };
    let looping = |tenths| {
        let name = format!("A loop of {} times the room", tenths as f64 / 10.0);
        (name, trace(&mut |step| step % (room * tenths / 10)))
    };
    let (_, base) = zipf(10, 0.9);
    let scans = trace(&mut |step| {
        if step / (2 * room) % 3 == 2 {
            u64::MAX - step
        } else {
            base[step as usize]
        }
    });
    let moving = trace(&mut |step| base[step as usize] + step / (10 * room) * 10 * room);
    let traces = [
        zipf(10, 0.7),
        zipf(10, 0.99),
        zipf(100, 0.8),
        zipf(100, 1.2),
        ("Zipf 0.9, a third of it scans".into(), scans),
        ("Zipf 0.9, moving to new keys four times".into(), moving),
        looping(12),
        looping(15),
        looping(30),
    ];
    let wanted = traces.iter().filter(|(name, _)| bench.wants(name));
    wanted
        .map(|(name, trace)| compare(name, trace, bench.scaled(MEMORY_LIMIT) as usize))
        .collect()
}

fn compare(name: &str, trace: &[u64], memory_limit: usize) -> Row {
    let cache = holdover(memory_limit);
    let ours = percent_hit(&cache, trace);
    let entries = cache.stats().keys;
    let (moka, quick) = (
        percent_hit(&Moka::new(entries), trace),
        percent_hit(&Quick::new(entries), trace),
    );
    let figures = vec![
        Figure::new("holdover", Role::Ours, ours),
        Figure::new("moka", Role::Baseline, moka),
        Figure::new("quick_cache", Role::Baseline, quick),
    ];
    let measure = format!("{name}, {} entries", count(entries as u32));
    Row::new(
        measure,
        Unit::Percent,
        Target::AtLeast(moka.max(quick) - 1.0),
        figures,
    )
}

fn percent_hit(cache: &impl Subject, trace: &[u64]) -> f64 {
    let mut hits = 0;
    for &number in trace {
        match cache.get(&key(number)) {
            Some(found) => hits += u32::from(found == number),
            None => cache.insert(&[key(number)], VALUE_BYTES),
        }
    }
    f64::from(hits) * 100.0 / trace.len() as f64
}

/// Picks the key of rank `r` in proportion to `r` to the power of minus `exponent`.
fn zipf(keys: u64, exponent: f64) -> impl FnMut() -> u64 {
    let mut total = 0.0;
    let mut add = |rank| {
        total += (rank as f64).powf(-exponent);
        total
    };
    let cumulative: Vec<f64> = (1..=keys).map(&mut add).collect();
    let mut random = fastrand::Rng::with_seed(1);
    move || {
        let point = random.f64() * total;
        cumulative.partition_point(|&sum| sum < point) as u64
    }
}
