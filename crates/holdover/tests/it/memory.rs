//! The cache alone, with no folder and no runtime.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use holdover::{Cache, ErrorKind, Lookup, Mode, Ttl};
use holdover_testkit::{eventually, eventually_eq};

use crate::{MINUTE, START, in_memory, millis, on_manual_clock, text};

#[test]
fn stores_bytes_and_json() {
    let cache = in_memory();
    assert_eq!(cache.mode(), Mode::Standalone);
    assert_eq!(cache.lookup(b"\0\r\n").unwrap(), Lookup::Absent);
    for value in [Vec::new(), vec![0, 255, 13, 10], vec![7; 3 << 20]] {
        cache.set(b"\0\r\n", &value, MINUTE).unwrap();
        assert_eq!(
            cache.read(b"\0\r\n", <[u8]>::len).unwrap(),
            Lookup::Found(value.len())
        );
        assert_eq!(cache.clone().get(b"\0\r\n").unwrap().unwrap(), value);
    }
    assert!(cache.exists(b"\0\r\n").unwrap() && cache.delete(b"\0\r\n").unwrap());
    assert!(!cache.exists(b"\0\r\n").unwrap() && !cache.delete(b"\0\r\n").unwrap());

    let scores = BTreeMap::from([("red".to_owned(), 3)]);
    cache.set_json("scores", &scores, Ttl::Never).unwrap();
    assert_eq!(text(&cache, "scores").unwrap(), r#"{"red":3}"#);
    assert_eq!(cache.get_json("scores").unwrap(), Some(scores));
    assert_eq!(
        cache.get_json::<u8>("scores").unwrap_err().kind(),
        ErrorKind::Encoding
    );

    assert!(!cache.set_if_present("lock", "a", MINUTE).unwrap());
    assert!(cache.set_if_absent("lock", "b", MINUTE).unwrap());
    assert!(!cache.set_if_absent("lock", "c", MINUTE).unwrap());
    assert_eq!(text(&cache, "lock").unwrap(), "b");
}

#[test]
fn values_that_were_read_outlast_later_reads_and_writes() {
    let cache = in_memory();
    let lengths = [200, 0, 8, 255, 256, 9_000, 3, 9_000];
    let values = lengths.map(|len| {
        cache.set("key", vec![b'x'; len], MINUTE).unwrap();
        drop(cache.get("key").unwrap());
        cache.set("key", vec![len as u8; len], MINUTE).unwrap();
        cache.get("key").unwrap().unwrap()
    });
    cache.set("key", vec![b'x'; 9_000], MINUTE).unwrap();
    cache.close().unwrap();
    for (value, len) in values.into_iter().zip(lengths) {
        assert_eq!(Vec::from(value), vec![len as u8; len]);
    }
}

#[test]
fn a_read_of_any_length_is_exact_and_counts_once() {
    let cache = in_memory();
    let bytes: Vec<u8> = (0..20_000_u32).map(|at| (at % 251) as u8).collect();
    let lengths = (0..300).chain([8191, 8192, 10_000]);
    for len in lengths.clone().rev() {
        let value = &bytes[len..][..len];
        cache.set("key", value, MINUTE).unwrap();
        assert_eq!(cache.get("key").unwrap().unwrap(), value);
        assert_eq!(cache.get("absent").unwrap(), None);
    }
    let (stats, reads) = (cache.stats(), lengths.count() as u64);
    assert_eq!((stats.hits, stats.misses), (reads, reads));
}

#[test]
fn a_key_lives_through_its_deadline_and_no_longer() {
    let moment = UNIX_EPOCH + millis(START as u64 + 20);
    for (ttl, lifetime) in [
        (Ttl::After(Duration::from_nanos(1)), 1),
        (Ttl::After(Duration::from_micros(500)), 1),
        (Ttl::After(Duration::from_micros(1001)), 2),
        (Ttl::After(millis(300)), 300),
        (Ttl::Until(moment), 20),
    ] {
        let (cache, clock) = on_manual_clock();
        cache.set("set", "v", ttl).unwrap();
        cache.set_if_absent("absent", "v", ttl).unwrap();
        cache.increment("counter", 1, ttl).unwrap();
        cache
            .get_or_insert_with("loaded", ttl, || std::io::Result::Ok("v"))
            .unwrap();
        cache.set("expired", "v", Ttl::Never).unwrap();
        assert!(cache.expire("expired", ttl).unwrap());
        let keys = ["set", "absent", "counter", "loaded", "expired"];

        assert_eq!(
            keys.map(|key| cache.ttl(key).unwrap()),
            [Some(Ttl::After(millis(lifetime))); 5]
        );
        clock.advance(lifetime as i64);
        assert_eq!(keys.map(|key| text(&cache, key).is_some()), [true; 5]);
        clock.advance(1);
        assert_eq!(keys.map(|key| text(&cache, key).is_some()), [false; 5]);
    }
}

#[test]
fn a_bad_ttl_changes_nothing() {
    let cache = in_memory();
    cache.set("k", "1", Ttl::Never).unwrap();
    for ttl in [
        Duration::ZERO,
        Duration::MAX,
        Duration::from_secs(18_446_744_073_709_561),
    ] {
        let errors = [
            cache.set("k", "2", ttl).unwrap_err(),
            cache.expire("k", ttl).unwrap_err(),
            cache.increment("k", 1, ttl).unwrap_err(),
            cache
                .get_or_insert_with("k", ttl, || std::io::Result::Ok("2"))
                .unwrap_err(),
        ];
        assert_eq!(
            errors.map(|error| error.kind()),
            [ErrorKind::InvalidInput; 4]
        );
    }
    assert_eq!(
        (text(&cache, "k").unwrap().as_str(), cache.ttl("k").unwrap()),
        ("1", Some(Ttl::Never))
    );
}

#[test]
fn a_moment_in_the_past_deletes() {
    let cache = in_memory();
    for moment in [UNIX_EPOCH - MINUTE, UNIX_EPOCH, UNIX_EPOCH + MINUTE] {
        cache.set("k", "old", Ttl::Never).unwrap();
        cache.set("k", "new", moment).unwrap();
        assert_eq!(cache.ttl("k").unwrap(), None);
        assert_eq!(cache.increment("k", 1, moment).unwrap(), 1);
        assert_eq!(cache.ttl("k").unwrap(), None);
    }
}

#[test]
fn no_expiry_is_a_choice_of_its_own() {
    let cache = in_memory();
    assert!(!cache.expire("k", Ttl::Never).unwrap() && !cache.expire("k", MINUTE).unwrap());
    cache.set("k", "v", MINUTE).unwrap();
    assert!(cache.expire("k", Ttl::Never).unwrap() && cache.expire("k", Ttl::Never).unwrap());
    assert_eq!(cache.ttl("k").unwrap(), Some(Ttl::Never));
}

#[test]
fn a_counter_keeps_its_first_deadline() {
    let (cache, clock) = on_manual_clock();
    assert_eq!(cache.increment("n", 5, millis(100)).unwrap(), 5);
    clock.advance(60);
    assert_eq!(cache.increment("n", -2, millis(100)).unwrap(), 3);
    assert_eq!(
        cache
            .increment("n", i64::MAX, millis(100))
            .unwrap_err()
            .kind(),
        ErrorKind::InvalidInput
    );
    assert_eq!(cache.ttl("n").unwrap(), Some(Ttl::After(millis(40))));
    clock.advance(41);
    assert_eq!(cache.increment("n", 1, Ttl::Never).unwrap(), 1);

    cache.set("word", "one", Ttl::Never).unwrap();
    assert_eq!(
        cache.increment("word", 1, MINUTE).unwrap_err().kind(),
        ErrorKind::WrongType
    );
    assert_eq!(cache.ttl("word").unwrap(), Some(Ttl::Never));
}

#[test]
fn keys_that_nobody_reads_are_swept() {
    let cache = in_memory();
    (0..1000).for_each(|n| cache.set(n.to_string(), "v", millis(20)).unwrap());
    eventually_eq(|| cache.stats().expired_keys, 1000);
}

#[test]
fn the_memory_limit_evicts_and_spares_keys_in_use() {
    let cache = Cache::builder()
        .memory_limit(4 << 20)
        .build_blocking()
        .unwrap();
    cache.set("hot", "v", MINUTE).unwrap();
    for n in 0..20_000 {
        cache.set(n.to_string(), [0; 1000], MINUTE).unwrap();
        assert!(text(&cache, "hot").is_some());
    }
    eventually("memory to be within the limit", || {
        cache.stats().used_memory <= 4 << 20
    });
    assert!(cache.stats().evicted_keys > 15_000);

    let builder = Cache::builder()
        .memory_limit(4 << 20)
        .setting("maxmemory-policy", "noeviction");
    let cache = builder.build_blocking().unwrap();
    let refusal = (0..20_000).find_map(|n| cache.set(n.to_string(), [0; 1000], MINUTE).err());
    assert_eq!(refusal.unwrap().kind(), ErrorKind::OutOfMemory);
}

#[test]
fn closing_reaches_every_clone() {
    let cache = in_memory();
    let clone = cache.clone();
    cache.set("k", "v", MINUTE).unwrap();
    futures_lite::future::block_on(cache.as_async().close()).unwrap();
    let errors = [
        clone.get("k").unwrap_err(),
        clone.set("k", "v", MINUTE).unwrap_err(),
        clone.delete("k").unwrap_err(),
        clone.increment("n", 1, MINUTE).unwrap_err(),
    ];
    assert_eq!(errors.map(|error| error.kind()), [ErrorKind::Closed; 4]);
    clone.close().unwrap();
}

#[test]
fn wrong_settings_are_named() {
    for (builder, cause) in [
        (
            Cache::builder().setting("no-such-thing", "1"),
            "no-such-thing",
        ),
        (Cache::builder().setting("maxmemory", "lots"), "maxmemory"),
        (Cache::builder().setting("port", "6379"), "server"),
        (Cache::builder().relaxed("page:*"), "need an upstream"),
        (Cache::builder().upstream("localhost:6379"), "redis://"),
        (Cache::builder().upstream("redis://127.0.0.1:1"), "folder"),
    ] {
        let error = builder.build().unwrap_err();
        assert!(
            error.kind() == ErrorKind::Settings && error.to_string().contains(cause),
            "{error:?}"
        );
    }
}
