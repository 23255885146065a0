//! Writes, kills Redis, goes on, restarts both Redis and the cache, and finds everything in Redis.
//!
//! ```sh
//! cargo run -p holdover --example outage
//! ```
//!
//! It starts a Redis of its own, on a free loopback port.

use std::thread::sleep;
use std::time::Duration;

use holdover::{BoxError, Cache, ErrorKind, Lookup, Mode};
use holdover_testkit::{Flavor, Redis, eventually, tempdir};

const HOUR: Duration = Duration::from_secs(3600);

pub fn main() -> Result<(), BoxError> {
    // With `everysec`, a killed Redis can itself lose what it acknowledged.
    let mut redis = Redis::start(
        Flavor::Redis,
        &["--appendonly", "yes", "--appendfsync", "always"],
    );
    let folder = tempdir()?;
    let builder = Cache::builder()
        .upstream(redis.url())
        .folder(folder.path())
        .local("visits:*");
    let cache = builder.clone().build_blocking()?;
    eventually("the link", || cache.mode() == Mode::Normal);

    println!("Redis is up, and writes go straight to it.");
    cache.set("cart:1", "2 apples", HOUR)?;
    cache.set("cart:2", "1 pear", HOUR)?;
    cache.increment("visits:home", 1, HOUR)?;
    assert_eq!(redis.client().run("GET cart:1"), "2 apples");

    println!("Killing Redis. The cache goes on answering.");
    redis.kill();
    assert_eq!(cache.get("cart:1")?.unwrap(), b"2 apples");
    cache.set("cart:3", "6 eggs", HOUR)?;
    cache.set("code:3", "481516", Duration::from_millis(100))?;
    cache.delete("cart:2")?;
    assert_eq!(cache.increment("visits:home", 1, HOUR)?, 2);
    assert_eq!(cache.mode(), Mode::Fallback);

    println!("It says what it does not know, and refuses what it cannot decide alone:");
    assert_eq!(cache.lookup("cart:2")?, Lookup::Absent);
    assert_eq!(cache.lookup("cart:9")?, Lookup::NotHeld);
    let refusal = cache.increment("stock:eggs", -6, HOUR).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Refused);
    println!("  {refusal}");

    println!("Closing the cache. The writes wait in its folder, and their deadlines run on.");
    cache.close()?;
    sleep(Duration::from_millis(200));

    println!("Starting both again.");
    redis.restart();
    let cache = builder.build_blocking()?;
    eventually("the replay", || cache.mode() == Mode::Normal);

    let mut client = redis.client();
    for (key, value) in [
        ("cart:1", "2 apples"),
        ("cart:3", "6 eggs"),
        ("visits:home", "2"),
    ] {
        assert_eq!(client.call(&["GET", key]), value, "{key}");
    }
    assert_eq!(client.run("EXISTS cart:2 code:3"), 0);
    assert!((1..3_600_000 - 150).contains(&client.run("PTTL cart:3").integer()));
    println!(
        "Redis has every write and delete, with its first deadline, and nothing that expired."
    );
    Ok(cache.close()?)
}
