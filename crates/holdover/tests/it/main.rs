mod folder;
mod loading;
mod memory;
mod outage;
#[cfg(feature = "redis")]
mod redis_crate;
#[cfg(feature = "tower-sessions")]
mod sessions;
mod stress;

use std::time::Duration;

use holdover::{BlockingCache, Cache, Clock};

const MINUTE: Duration = Duration::from_secs(60);
const START: i64 = 1_800_000_000_000;

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn in_memory() -> BlockingCache {
    Cache::builder().build_blocking().unwrap()
}

fn on_manual_clock() -> (BlockingCache, Clock) {
    let clock = Clock::manual(START);
    (
        Cache::builder()
            .clock(clock.clone())
            .build_blocking()
            .unwrap(),
        clock,
    )
}

fn text(cache: &BlockingCache, key: &str) -> Option<String> {
    cache
        .get(key)
        .unwrap()
        .map(|bytes| String::from_utf8(bytes.into()).unwrap())
}
