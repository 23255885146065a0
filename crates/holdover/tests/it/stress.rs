//! Many threads on few keys, while keys expire and are evicted.

use std::time::{SystemTime, UNIX_EPOCH};
use std::{io, thread};

use holdover::{BlockingCache, Cache, Lookup, Ttl};

use crate::{MINUTE, in_memory, millis};

const THREADS: u64 = 16;

fn now() -> u64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_millis() as u64
}

/// A value that names its key and deadline throughout, so that a torn, misplaced or expired one shows.
fn stamped(key: u64, deadline: u64, repeats: usize) -> Vec<u8> {
    [key.to_le_bytes(), deadline.to_le_bytes()]
        .concat()
        .repeat(repeats)
}

fn check(key: u64, began: u64, value: &[u8]) {
    let deadline = u64::from_le_bytes(value[8..16].try_into().unwrap());
    assert_eq!(value, stamped(key, deadline, value.len() / 16));
    assert!(
        deadline >= began,
        "served {} ms after its deadline",
        began - deadline
    );
}

fn churn(cache: &BlockingCache, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    for _ in 0..10_000 {
        let (key, began) = (random.u64(..4000), now());
        let name = key.to_string();
        let deadline = began + [0, 1, 5, 60_000][random.usize(..4)];
        let (value, until) = (
            stamped(key, deadline, 1 << random.u32(..10)),
            UNIX_EPOCH + millis(deadline),
        );
        match random.u8(..10) {
            0..4 => cache.set(name, value, until).unwrap(),
            4 => _ = cache.delete(name).unwrap(),
            5 => assert_ne!(cache.ttl(name).unwrap(), Some(Ttl::Never)),
            6 => {
                _ = cache
                    .get_or_insert_with(name, until, || io::Result::Ok(value))
                    .unwrap()
            }
            _ => assert_ne!(
                cache.read(name, |value| check(key, began, value)).unwrap(),
                Lookup::NotHeld
            ),
        }
    }
}

#[test]
fn no_value_is_torn_misplaced_or_late() {
    let cache = &Cache::builder()
        .memory_limit(1 << 20)
        .build_blocking()
        .unwrap();
    thread::scope(|scope| {
        (0..THREADS).for_each(|seed| _ = scope.spawn(move || churn(cache, seed)))
    });
    let stats = cache.stats();
    assert!(
        stats.evicted_keys > 0 && stats.expired_keys > 0 && stats.hits > 0,
        "{stats:?}"
    );
}

#[test]
fn no_increment_is_lost_or_repeated() {
    let cache = in_memory();
    let count = |ttl| {
        (0..1000)
            .map(|_| cache.increment("n", 1, ttl).unwrap())
            .collect::<Vec<_>>()
    };
    let mut seen: Vec<_> = thread::scope(|scope| {
        let ttls = [Ttl::Never, Ttl::After(MINUTE * 10)]
            .into_iter()
            .cycle()
            .take(THREADS as usize);
        let threads: Vec<_> = ttls.map(|ttl| scope.spawn(move || count(ttl))).collect();
        threads
            .into_iter()
            .flat_map(|thread| thread.join().unwrap())
            .collect()
    });
    seen.sort_unstable();
    assert!(seen.into_iter().eq(1..=THREADS as i64 * 1000));
}
