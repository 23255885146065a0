//! What a hit and an insert cost.

use std::sync::Barrier;
use std::time::{Duration, Instant};
use std::{process, thread};

use super::subjects::{
    Borrowing, Key, Moka, NearCaches, Quick, Reader, Subject, VALUE_BYTES, holdover, key,
};
use crate::bench::{Bench, attempt, take_turns};
use crate::machine::Cores;
use crate::report::{Figure, Role, Row, Target, Unit, count};
use crate::suites::Suite;

pub const SUITE: Suite = Suite::new(
    "library",
    "The library",
    run,
    "Wall time for each call of the blocking API, with the whole process on one core for each thread and the system's \
     allocator. Keys have 20 bytes and are picked at random; values have a TTL, and 64 bytes unless the row says otherwise. holdover's `get` copies a \
     value under 8 KiB out, and `read` lends it; moka and quick_cache hand out an `Arc`. quick_cache has no expiry, so a deadline \
     in each value is checked against the clock. \"redis\" is that crate's client-side cache. An insert replaces a \
     key; an evicting insert adds a new one to a full cache.",
);

/// About what a key takes in holdover, besides its value.
const KEY_BYTES: usize = 71;
/// Keys, and the bytes of each value.
const OTHER_SIZES: [(u32, usize); 4] = [
    (30_000, 8),
    (30_000, 1_000),
    (3_000, 20_000),
    (100, 1_000_000),
];
/// The near caches need a Redis and two more copies of the data, which ten million keys leave no room for.
const MOST_NEAR_KEYS: u32 = 2_000_000;

/// A name, and a batch of calls on these keys.
type Entrant<'a> = (&'static str, &'a (dyn Fn(&[Key]) + Sync));

fn run(bench: &mut Bench) -> Vec<Row> {
    let table = |keys, value_bytes| Table {
        bench,
        keys,
        value_bytes,
        rows: Vec::new(),
    };
    let mut rows = Vec::new();
    for keys in [10_000, 1_000_000] {
        let mut table = table(bench.scaled(keys), VALUE_BYTES);
        table.with_room_for_all();
        table.when_full();
        rows.append(&mut table.rows);
    }
    for (keys, value_bytes) in OTHER_SIZES
        .into_iter()
        .filter(|_| bench.options.scale == 1.0)
    {
        let mut table = table(keys, value_bytes);
        table.with_other_values();
        rows.append(&mut table.rows);
    }
    bench.machine.pin(process::id(), Cores::Load);
    rows
}

/// The rows for one number of keys.
struct Table<'a> {
    bench: &'a Bench,
    keys: u32,
    value_bytes: usize,
    rows: Vec<Row>,
}

impl Table<'_> {
    fn with_room_for_all(&mut self) {
        let (wants_hits, keys) = (self.wants("Hit"), u64::from(self.keys));
        if !wants_hits && !self.wants("Insert") {
            return;
        }
        let (ours, moka, quick) = self.filled(4);
        let borrowing = Borrowing(ours.clone());
        let peers: [Entrant; 2] = [
            ("moka", &|keys| moka.hit(keys)),
            ("quick_cache", &|keys| quick.hit(keys)),
        ];
        let targets = [
            ("moka", Target::Ratio(4.0)),
            ("quick_cache", Target::Ratio(1.3)),
        ];
        let alone: [Entrant; 2] = [
            ("holdover", &|keys| ours.hit(keys)),
            ("holdover `read`", &|keys| borrowing.hit(keys)),
        ];
        self.race("Hit", &[alone, peers].concat(), keys, &targets);

        let wants_near = self.keys <= MOST_NEAR_KEYS && self.wants("`relaxed` hit");
        if let Some(near) = wants_near
            .then(|| attempt(|| NearCaches::holding(&self.all_keys())))
            .flatten()
        {
            let (relaxed, client_side) = (&near.relaxed, &near.client_side);
            let near: [Entrant; 2] = [
                ("holdover", &|keys| relaxed.hit(keys)),
                ("redis", &|keys| client_side.hit(keys)),
            ];
            self.race("`relaxed` hit", &[near, peers].concat(), keys, &targets);
        }
        self.race_inserts("Insert", [&ours, &moka, &quick], keys, Target::Ratio(4.0));
    }

    fn with_other_values(&mut self) {
        if self.wants("Hit") || self.wants("Insert") {
            let ((ours, moka, quick), keys) = (self.filled(4), self.keys.into());
            let entrants: [Entrant; 3] = [
                ("holdover", &|keys| ours.hit(keys)),
                ("moka", &|keys| moka.hit(keys)),
                ("quick_cache", &|keys| quick.hit(keys)),
            ];
            self.race("Hit", &entrants, keys, &[("moka", Target::Ratio(1.0))]);
            self.race_inserts("Insert", [&ours, &moka, &quick], keys, Target::Ratio(1.0));
        }
    }

    fn when_full(&mut self) {
        if self.wants("Evicting insert") {
            let (ours, moka, quick) = self.filled(1);
            self.race_inserts(
                "Evicting insert",
                [&ours, &moka, &quick],
                u64::MAX,
                Target::None,
            );
        }
    }

    fn wants(&self, call: &str) -> bool {
        [1, 2]
            .iter()
            .any(|&threads| self.bench.wants(&self.measure(call, threads)))
    }

    fn measure(&self, call: &str, threads: usize) -> String {
        let values = match self.value_bytes {
            VALUE_BYTES => String::new(),
            bytes => format!(" with values of {} bytes", count(bytes as u32)),
        };
        format!(
            "{call}, {} keys{values}, {threads} thread{}",
            count(self.keys),
            if threads == 1 { "" } else { "s" }
        )
    }

    fn all_keys(&self) -> Vec<Key> {
        (0..self.keys.into()).map(key).collect()
    }

    /// The three caches, each given every key, with room for `times` as many.
    fn filled(&self, times: usize) -> (holdover::BlockingCache, Moka, Quick) {
        self.bench.machine.pin(process::id(), Cores::All);
        let (room, keys) = (self.keys as usize * times, self.all_keys());
        let caches = (
            holdover(room * (KEY_BYTES + self.value_bytes)),
            Moka::new(room),
            Quick::new(room),
        );
        caches.0.insert(&keys, self.value_bytes);
        caches.1.insert(&keys, self.value_bytes);
        caches.2.insert(&keys, self.value_bytes);
        caches
    }

    fn race_inserts(
        &mut self,
        call: &str,
        [ours, moka, quick]: [&dyn Subject; 3],
        range: u64,
        target: Target,
    ) {
        let bytes = self.value_bytes;
        let entrants: [Entrant; 3] = [
            ("holdover", &|keys| ours.insert(keys, bytes)),
            ("moka", &|keys| moka.insert(keys, bytes)),
            ("quick_cache", &|keys| quick.insert(keys, bytes)),
        ];
        self.race(call, &entrants, range, &[("moka", target)]);
    }

    /// Adds a row for each number of threads and each target. Our entrant comes first.
    fn race(&mut self, call: &str, entrants: &[Entrant], range: u64, targets: &[(&str, Target)]) {
        for (threads, cores) in [(1, Cores::Server), (2, Cores::TwoServers)] {
            let measure = self.measure(call, threads);
            if !self.bench.wants(&measure) || (threads > 1 && self.value_bytes != VALUE_BYTES) {
                continue;
            }
            self.bench.machine.pin(process::id(), cores);
            let entrants = if self.bench.options.is_alone {
                &entrants[..1]
            } else {
                entrants
            };
            let length = self.bench.round_length(0.1);
            let rounds = take_turns(self.bench.rounds(), entrants.len(), |index| {
                nanoseconds_a_call(entrants[index].1, range, threads, length)
            });
            let figures =
                entrants
                    .iter()
                    .zip(rounds)
                    .enumerate()
                    .map(|(index, ((name, _), rounds))| {
                        Figure::new(
                            name,
                            if index == 0 { Role::Ours } else { Role::Shown },
                            rounds.median(|time| *time),
                        )
                    });
            let figures: Vec<_> = figures.collect();
            for &(peer, target) in targets {
                let row = Row::new(
                    format!("{measure}, against {peer}"),
                    Unit::Nanoseconds,
                    target,
                    figures.clone(),
                );
                self.rows.push(row.against(peer));
            }
        }
    }
}

/// The time that the threads take, divided by the calls of them all.
fn nanoseconds_a_call(
    batch: &(dyn Fn(&[Key]) + Sync),
    range: u64,
    threads: usize,
    length: Duration,
) -> f64 {
    let ready = Barrier::new(threads);
    let calls_a_nanosecond = || {
        let (mut random, mut keys) = (fastrand::Rng::new(), [key(0); 512]);
        let mut run_for = |length| {
            let (start, mut calls) = (Instant::now(), 0);
            while start.elapsed() < length {
                keys.fill_with(|| key(random.u64(..range)));
                batch(&keys);
                calls += keys.len();
            }
            calls as f64 / start.elapsed().as_nanos() as f64
        };
        ready.wait();
        // The last entrant left its own data in the processor's caches.
        run_for(length / 5);
        run_for(length)
    };
    thread::scope(|scope| {
        let workers: Vec<_> = (0..threads)
            .map(|_| scope.spawn(calls_a_nanosecond))
            .collect();
        workers
            .into_iter()
            .map(|worker| worker.join().expect("every call is right"))
            .sum::<f64>()
            .recip()
    })
}
