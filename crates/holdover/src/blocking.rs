//! The blocking face. Each method waits for its namesake on [`Cache`].

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{BoxError, Cache, Lookup, Mode, ModeChange, Result, Stats, Ttl, Value};

/// A [`Cache`] for code that is not async. Cheap to clone.
///
/// ```
/// use std::time::Duration;
///
/// let cache = holdover::Cache::builder().build_blocking()?;
/// cache.set("greeting", "hello", Duration::from_secs(60))?;
/// assert_eq!(cache.get("greeting")?.unwrap(), "hello");
///
/// let report = cache.get_or_insert_with("report", Duration::from_secs(5), || std::io::Result::Ok("slow to make"))?;
/// assert_eq!(report, b"slow to make");
/// # Ok::<(), holdover::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct BlockingCache(Cache);

/// Runs `future` on this thread. Most calls never wait, so the first poll goes without a waker.
#[inline(always)]
pub(crate) fn wait<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    match future
        .as_mut()
        .poll(&mut Context::from_waker(Waker::noop()))
    {
        Poll::Ready(output) => output,
        Poll::Pending => futures_lite::future::block_on(future),
    }
}

macro_rules! waiting_for {
    ($($name:ident $(<$generic:ident $(: $bound:path)?>)? ($($argument:ident: $type:ty),*) -> $output:ty;)*) => {$(
        #[doc = concat!("See [`Cache::", stringify!($name), "`].")]
        #[inline]
        pub fn $name $(<$generic $(: $bound)?>)? (&self, key: impl AsRef<[u8]>, $($argument: $type),*) -> Result<$output> {
            wait(self.0.$name(key, $($argument),*))
        }
    )*};
}

impl BlockingCache {
    /// See [`Cache::get`].
    #[inline(always)]
    #[expect(
        clippy::redundant_closure,
        reason = "the call through a function's name is not inlined"
    )]
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Value>> {
        self.0
            .look_up(
                key.as_ref(),
                #[inline(always)]
                |text, shared| Value::of(text, shared),
            )
            .or_else(wait)
            .map(Lookup::found)
    }

    /// See [`Cache::read`].
    #[inline]
    pub fn read<T>(
        &self,
        key: impl AsRef<[u8]>,
        mut reader: impl FnMut(&[u8]) -> T,
    ) -> Result<Lookup<T>> {
        self.0
            .look_up(key.as_ref(), move |text, _| reader(text))
            .or_else(wait)
    }

    waiting_for! {
        get_json<T: DeserializeOwned>() -> Option<T>;
        lookup() -> Lookup<Value>;
        exists() -> bool;
        ttl() -> Option<Ttl>;
        set(value: impl AsRef<[u8]>, ttl: impl Into<Ttl>) -> ();
        set_json(value: &(impl Serialize + ?Sized), ttl: impl Into<Ttl>) -> ();
        set_if_absent(value: impl AsRef<[u8]>, ttl: impl Into<Ttl>) -> bool;
        set_if_present(value: impl AsRef<[u8]>, ttl: impl Into<Ttl>) -> bool;
        delete() -> bool;
        expire(ttl: impl Into<Ttl>) -> bool;
        increment(by: i64, ttl: impl Into<Ttl>) -> i64;
    }

    /// See [`Cache::get_or_insert_with`].
    pub fn get_or_insert_with<V: Into<Vec<u8>>, E: Into<BoxError>>(
        &self,
        key: impl AsRef<[u8]>,
        ttl: impl Into<Ttl>,
        loader: impl FnOnce() -> Result<V, E>,
    ) -> Result<Value> {
        wait(self.0.get_or_insert_with(key, ttl, || async { loader() }))
    }

    /// See [`Cache::get_or_insert_json_with`].
    pub fn get_or_insert_json_with<T: Serialize + DeserializeOwned, E: Into<BoxError>>(
        &self,
        key: impl AsRef<[u8]>,
        ttl: impl Into<Ttl>,
        loader: impl FnOnce() -> Result<T, E>,
    ) -> Result<T> {
        wait(
            self.0
                .get_or_insert_json_with(key, ttl, || async { loader() }),
        )
    }

    /// See [`Cache::mode`].
    pub fn mode(&self) -> Mode {
        self.0.mode()
    }

    /// See [`Cache::mode_changes`].
    pub fn mode_changes(&self) -> impl Iterator<Item = ModeChange> + Send + use<> {
        futures_lite::stream::block_on(self.0.mode_changes())
    }

    /// See [`Cache::stats`].
    pub fn stats(&self) -> Stats {
        self.0.stats()
    }

    /// See [`Cache::close`].
    pub fn close(&self) -> Result<()> {
        self.0.node().close()
    }

    /// The async face of the same cache.
    pub fn as_async(&self) -> &Cache {
        &self.0
    }
}

impl From<Cache> for BlockingCache {
    fn from(cache: Cache) -> Self {
        Self(cache)
    }
}
