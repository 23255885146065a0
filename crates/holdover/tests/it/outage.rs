//! The cache in front of a real Redis, which is killed, frozen and cut off.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;
use std::{io, thread};

use holdover::{BlockingCache, Builder, Cache, ErrorKind, Lookup, Mode, Ttl};
use holdover_testkit::{
    Certificates, Flavor, Proxy, Redis, Sentinel, TempDir, eventually, eventually_eq, tempdir,
};

use crate::{MINUTE, millis, text};

#[path = "../../../../examples/outage.rs"]
mod example;

/// Opens a cache that has an upstream, and waits for its link. A busy machine must not pass for an outage.
pub fn linked(builder: Builder) -> (BlockingCache, TempDir) {
    let folder = tempdir().unwrap();
    let cache = builder
        .upstream_timeout(MINUTE)
        .folder(folder.path())
        .build_blocking()
        .unwrap();
    eventually_eq(|| cache.mode(), Mode::Normal);
    (cache, folder)
}

#[test]
fn the_example_runs() {
    example::main().unwrap();
}

#[test]
fn every_call_acts_on_the_urls_database() {
    let redis = Redis::start(Flavor::Valkey, &["--requirepass", "p@ss"]);
    let url = format!("redis://:p%40ss@{}/3", redis.address());
    let (cache, _folder) = linked(Cache::builder().upstream(url).relaxed("page:*"));
    let mut direct = redis.client();
    direct.run("SELECT 3");

    for round in ["1", "2"] {
        direct.call(&["MSET", "fresh", round, "page:home", round]);
        assert_eq!(text(&cache, "fresh").unwrap(), round);
        eventually_eq(|| text(&cache, "page:home").unwrap(), round);
    }
    cache.set("page:home", "3", MINUTE).unwrap();
    assert_eq!(text(&cache, "page:home").unwrap(), "3");
    assert_eq!(cache.increment("fresh", 5, MINUTE).unwrap(), 7);
    assert!(direct.run("PTTL fresh").integer() > 0);
    assert!(cache.expire("fresh", Ttl::Never).unwrap() && cache.exists("fresh").unwrap());
    assert_eq!(cache.ttl("fresh").unwrap(), Some(Ttl::Never));
    assert!(cache.delete("page:home").unwrap());
    assert_eq!(cache.lookup("page:home").unwrap(), Lookup::Absent);
    assert_eq!(direct.run("KEYS [fp]*").texts(), ["fresh"]);

    direct.run("RPUSH list a");
    assert_eq!(cache.get("list").unwrap_err().kind(), ErrorKind::WrongType);
}

#[test]
fn a_short_ttl_never_becomes_forever() {
    let redis = Redis::start(Flavor::Redis, &[]);
    let proxy = Proxy::start(redis.port());
    let (cache, _folder) = linked(Cache::builder().upstream(proxy.url()).local("*"));
    let mut direct = redis.client();
    for is_outage in [false, true] {
        if is_outage {
            proxy.cut();
            eventually_eq(|| cache.mode(), Mode::Fallback);
        }
        for (key, ttl) in [("a", Duration::from_micros(500)), ("b", millis(300))] {
            cache.set(key, "v", ttl).unwrap();
            cache.increment(format!("n{key}"), 1, ttl).unwrap();
        }
        proxy.heal();
        eventually("the keys to expire everywhere", || {
            let is_linked = cache.mode() == Mode::Normal;
            let ttls = ["a", "b", "na", "nb"].map(|key| direct.call(&["PTTL", key]).integer());
            assert!(ttls.iter().all(|ttl| *ttl != -1 && *ttl <= 300), "{ttls:?}");
            is_linked && ttls == [-2; 4]
        });
        assert_eq!(
            ["a", "b", "na", "nb"].map(|key| text(&cache, key)),
            [None, None, None, None]
        );
    }
}

#[test]
fn a_relaxed_copy_does_not_outlive_its_deadline() {
    let redis = Redis::start(Flavor::Redis, &[]);
    let (cache, _folder) = linked(Cache::builder().upstream(redis.url()).relaxed("*"));
    redis
        .client()
        .run_all(&["DEBUG SET-ACTIVE-EXPIRE 0", "SET k v PX 300"]);
    text(&cache, "k");
    thread::sleep(millis(302));
    assert_eq!(text(&cache, "k"), None);
}

#[test]
fn modes_are_announced_in_order_until_the_close() {
    let mut redis = Redis::start(Flavor::Redis, &[]);
    let (cache, _folder) = linked(Cache::builder().upstream(redis.url()).strict("payment:*"));
    let mut changes = cache.mode_changes().map(|change| change.mode);

    redis.kill();
    assert_eq!(changes.next(), Some(Mode::Fallback));
    assert_eq!(
        cache
            .get_or_insert_with("k", MINUTE, || io::Result::Ok("loaded"))
            .unwrap(),
        b"loaded"
    );
    assert_eq!(
        cache.get("payment:1").unwrap_err().kind(),
        ErrorKind::Refused
    );
    assert_eq!(
        cache
            .set_if_absent("lock", "me", MINUTE)
            .unwrap_err()
            .kind(),
        ErrorKind::Refused
    );

    redis.restart();
    assert_eq!(
        [changes.next(), changes.next()],
        [Some(Mode::Recovering), Some(Mode::Normal)]
    );
    assert_eq!(redis.client().run("GET k"), "loaded");
    let listener = thread::spawn(move || changes.count());
    cache.close().unwrap();
    listener.join().unwrap();
}

#[test]
fn a_frozen_upstream_costs_a_wait_and_no_error() {
    let (mut redis, folder) = (Redis::start(Flavor::Redis, &[]), tempdir().unwrap());
    let builder = Cache::builder()
        .upstream(redis.url())
        .folder(folder.path())
        .upstream_timeout(millis(500));
    let cache = builder.build_blocking().unwrap();
    cache.set("k", "before", MINUTE).unwrap();
    redis.freeze();
    assert_eq!(text(&cache, "k").unwrap(), "before");
    assert_eq!(cache.mode(), Mode::Fallback);
    cache.set("k", "during", MINUTE).unwrap();
    redis.thaw();
    eventually_eq(|| redis.client().run("GET k"), "during");
}

#[test]
fn threads_read_their_own_writes_through_outages() {
    let redis = Redis::start(Flavor::Redis, &[]);
    let proxy = Proxy::start(redis.port());
    let (cache, _folder) = linked(Cache::builder().upstream(proxy.url()).relaxed("[0-3]"));
    let outages_left = AtomicI64::new(3);
    let count_up = |key: String| {
        let mut count = 0_u64;
        while outages_left.load(Ordering::Relaxed) > 0 {
            count += 1;
            cache.set_json(&key, &count, MINUTE * 10).unwrap();
            assert_eq!(cache.get_json(&key).unwrap(), Some(count), "key {key}");
            thread::sleep(millis(count % 2));
        }
        (key, count)
    };
    thread::scope(|scope| {
        let writers: Vec<_> = (0..8)
            .map(|key| scope.spawn(move || count_up(key.to_string())))
            .collect();
        while outages_left.load(Ordering::Relaxed) > 0 {
            thread::sleep(millis(50));
            proxy.cut();
            eventually_eq(|| cache.mode(), Mode::Fallback);
            thread::sleep(millis(50));
            proxy.heal();
            eventually_eq(|| cache.mode(), Mode::Normal);
            outages_left.fetch_sub(1, Ordering::Relaxed);
        }
        for (key, count) in writers.into_iter().map(|writer| writer.join().unwrap()) {
            assert_eq!(
                redis.client().call(&["GET", &key]).text(),
                count.to_string()
            );
        }
    });
}

#[test]
fn tls_and_sentinel_urls_work() {
    let pem = Certificates::generate();
    let (redis, port) = pem.start_redis(Flavor::Redis, &[]);
    let builder = Cache::builder()
        .upstream(format!("rediss://localhost:{}", port.number()))
        .setting("upstream-ca-file", &pem.ca)
        .setting("upstream-cert-file", &pem.client_cert)
        .setting("upstream-key-file", &pem.client_key);
    linked(builder).0.set("k", "v", MINUTE).unwrap();
    assert_eq!(redis.client().run("GET k"), "v");

    let mut group = Sentinel::start(Flavor::Redis, &[]);
    let (cache, _folder) = linked(Cache::builder().upstream(group.url()));
    group.fail_over();
    eventually("a write to reach the new primary", || {
        cache.set("k", "v", MINUTE).unwrap();
        group.primary().client().run("GET k") == "v"
    });
}
