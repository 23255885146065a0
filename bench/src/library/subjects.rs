//! Each cache behind one interface, used as its documentation suggests.

use std::num::NonZero;
use std::sync::Arc;
use std::time::{Duration, Instant};

use holdover::{BlockingCache, Cache, Lookup, Mode};
use holdover_testkit::{Flavor, Redis, TempDir, eventually, tempdir};
use redis::aio::MultiplexedConnection;
use redis::caching::CacheConfig;
use tokio::runtime::Runtime;

const TTL: Duration = Duration::from_secs(3600);

pub const VALUE_BYTES: usize = 64;

pub type Key = [u8; 20];

#[inline]
pub fn key(number: u64) -> Key {
    let mut key = *b"session:0000........";
    key[12..].copy_from_slice(&number.to_le_bytes());
    key
}

#[inline]
fn number(key: &Key) -> u64 {
    stamp(&key[12..])
}

/// Starts a value with its key's number, so that a hit can be checked.
#[inline]
fn stamped<'a>(value: &'a mut [u8], key: &Key) -> &'a [u8] {
    value[..8].copy_from_slice(&key[12..]);
    value
}

#[inline]
fn stamp(value: &[u8]) -> u64 {
    u64::from_le_bytes(*value.first_chunk().expect("a whole value"))
}

pub trait Reader: Sync {
    /// The number in the key's value.
    fn get(&self, key: &Key) -> Option<u64>;

    /// Reads keys that must all be there.
    fn hit(&self, keys: &[Key]) {
        for key in keys {
            assert!(self.get(key) == Some(number(key)), "a hit");
        }
    }
}

pub trait Subject: Reader {
    /// Sets a key, with a TTL.
    fn set(&self, key: &Key, value: &[u8]);

    fn insert(&self, keys: &[Key], value_bytes: usize) {
        let mut value = vec![b'x'; value_bytes];
        keys.iter()
            .for_each(|key| self.set(key, stamped(&mut value, key)));
    }
}

pub fn holdover(memory_limit: usize) -> BlockingCache {
    Cache::builder()
        .memory_limit(memory_limit)
        .build_blocking()
        .expect("a cache in memory")
}

impl Reader for BlockingCache {
    #[inline(always)]
    fn get(&self, key: &Key) -> Option<u64> {
        self.get(key)
            .expect("an open cache")
            .map(|value| stamp(std::hint::black_box(&value[..])))
    }
}

impl Subject for BlockingCache {
    #[inline]
    fn set(&self, key: &Key, value: &[u8]) {
        self.set(key, value, TTL).expect("an open cache");
    }
}

/// holdover's `read`, which lends the value where `get` copies it.
pub struct Borrowing(pub BlockingCache);

impl Reader for Borrowing {
    #[inline(always)]
    fn get(&self, key: &Key) -> Option<u64> {
        self.0
            .read(key, stamp)
            .map(Lookup::found)
            .expect("an open cache")
    }
}

pub struct Moka(moka::sync::Cache<Box<[u8]>, Arc<[u8]>>);

impl Moka {
    pub fn new(capacity: usize) -> Self {
        Self(
            moka::sync::Cache::builder()
                .max_capacity(capacity as u64)
                .time_to_live(TTL)
                .build(),
        )
    }
}

impl Reader for Moka {
    #[inline(always)]
    fn get(&self, key: &Key) -> Option<u64> {
        self.0.get(&key[..]).map(|value| stamp(&value))
    }
}

impl Subject for Moka {
    fn set(&self, key: &Key, value: &[u8]) {
        self.0.insert(key[..].into(), value.into());
    }
}

type Expiring = (Instant, Arc<[u8]>);

/// It has no expiry of its own, so each value carries a deadline.
pub struct Quick(quick_cache::sync::Cache<Box<[u8]>, Expiring>);

impl Quick {
    pub fn new(capacity: usize) -> Self {
        Self(quick_cache::sync::Cache::new(capacity))
    }
}

impl Reader for Quick {
    #[inline(always)]
    fn get(&self, key: &Key) -> Option<u64> {
        let (deadline, value) = self.0.get(&key[..])?;
        (Instant::now() < deadline).then(|| stamp(&value))
    }
}

impl Subject for Quick {
    fn set(&self, key: &Key, value: &[u8]) {
        self.0
            .insert(key[..].into(), (Instant::now() + TTL, value.into()));
    }
}

/// Two near caches that hold every key of one Redis.
pub struct NearCaches {
    pub relaxed: BlockingCache,
    pub client_side: ClientSide,
    _redis: Redis,
    _folder: TempDir,
}

impl NearCaches {
    pub fn holding(keys: &[Key]) -> Self {
        let redis = Redis::start(Flavor::Redis, &["--tracking-table-max-keys", "0"]);
        let folder = tempdir().expect("a temporary folder");
        let builder = Cache::builder()
            .upstream(redis.url())
            .folder(folder.path())
            .relaxed("session:*");
        let builder = builder
            .memory_limit(keys.len() * 1024)
            .upstream_timeout(TTL);
        let relaxed = builder.build_blocking().expect("a cache with an upstream");
        eventually("the link to Redis", || relaxed.mode() == Mode::Normal);
        let client_side = ClientSide::connect(&redis, keys.len() * 2);

        let mut direct = redis::Client::open(redis.url())
            .and_then(|client| client.get_connection())
            .expect("Redis");
        for keys in keys.chunks(1000) {
            let (mut sets, mut gets) = (redis::pipe(), redis::pipe());
            for key in keys {
                sets.set_ex(key, stamped(&mut [b'x'; VALUE_BYTES], key), TTL.as_secs());
                gets.get(key);
            }
            sets.exec(&mut direct).expect("Redis takes the keys");
            gets.exec(&mut relaxed.redis_connection())
                .expect("holdover reads the keys");
            client_side
                .runtime
                .block_on(gets.exec_async(&mut client_side.connection.clone()))
                .expect("redis reads the keys");
        }
        Self {
            relaxed,
            client_side,
            _redis: redis,
            _folder: folder,
        }
    }
}

/// The redis crate's client-side cache.
pub struct ClientSide {
    connection: MultiplexedConnection,
    runtime: Runtime,
}

impl ClientSide {
    fn connect(redis: &Redis, capacity: usize) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .expect("a runtime");
        let cache = CacheConfig::new()
            .set_size(NonZero::new(capacity).expect("some keys"))
            .set_default_client_ttl(TTL);
        let config = redis::AsyncConnectionConfig::new()
            .set_cache_config(cache)
            .set_response_timeout(None);
        let client = redis::Client::open(format!("{}?protocol=resp3", redis.url())).expect("a URL");
        let connection =
            runtime.block_on(client.get_multiplexed_async_connection_with_config(&config));
        Self {
            connection: connection.expect("Redis"),
            runtime,
        }
    }

    pub fn hit(&self, keys: &[Key]) {
        let mut connection = self.connection.clone();
        self.runtime.block_on(async {
            for key in keys {
                let value: Vec<u8> = redis::Cmd::get(key)
                    .query_async(&mut connection)
                    .await
                    .expect("a hit");
                assert_eq!(stamp(&value), number(key));
            }
        });
    }
}
