//! The library's methods. Each is written once, as a future that needs no particular runtime.

mod calls;
mod loading;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_lock::OnceCell;
use futures_lite::Stream;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::calls::{Args, answer, check_lengths, number, unexpected_reply};
use self::loading::{Loads, loader_failed};
use crate::conversation::Conversation;
use crate::node::spawn_thread;
use crate::ttl::Expiry;
use crate::{
    BlockingCache, BoxError, Builder, Error, ErrorKind, Mode, ModeChange, Node, Result, Stats, Ttl,
    Value,
};

/// A cache with exact expiry, alone or in front of Redis. Clones are cheap and share everything.
///
/// It closes when [`close`](Self::close) is called or the last clone is dropped.
///
/// ```
/// use std::time::Duration;
///
/// use holdover::{Cache, Ttl};
///
/// # futures_lite::future::block_on(async {
/// let cache = Cache::builder().build()?;
/// cache.set_json("cart:7", &["apple", "pear"], Duration::from_secs(900)).await?;
/// assert_eq!(cache.get_json::<Vec<String>>("cart:7").await?.unwrap(), ["apple", "pear"]);
///
/// cache.expire("cart:7", Ttl::Never).await?;
/// assert_eq!(cache.ttl("cart:7").await?, Some(Ttl::Never));
/// cache.close().await
/// # }).unwrap();
/// ```
#[derive(Clone)]
pub struct Cache(Arc<Shared>);

struct Shared {
    #[allow(
        clippy::vec_box,
        reason = "a session is large, and moves in and out at every call"
    )]
    idle: Mutex<Vec<Box<Conversation>>>,
    loads: Loads,
    database: usize,
    node: Node,
}

/// What a read found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookup<T> {
    /// The key's value.
    Found(T),
    /// There is no such key.
    Absent,
    /// The upstream is down and this node has no copy, so the key may well exist.
    NotHeld,
}

impl<T> Lookup<T> {
    /// The value, taking a key that is not held for a missing one.
    #[inline]
    pub fn found(self) -> Option<T> {
        match self {
            Self::Found(value) => Some(value),
            Self::Absent | Self::NotHeld => None,
        }
    }
}

impl Cache {
    /// Starts describing a cache.
    pub fn builder() -> Builder {
        Builder::new()
    }

    /// The key's value. In an outage, a key that this node does not hold is `None`; [`lookup`](Self::lookup) tells.
    #[inline]
    pub async fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Value>> {
        self.lookup(key).await.map(Lookup::found)
    }

    /// [`get`](Self::get), for a value stored as JSON.
    pub async fn get_json<T: DeserializeOwned>(&self, key: impl AsRef<[u8]>) -> Result<Option<T>> {
        self.get(key).await?.as_deref().map(from_json).transpose()
    }

    /// [`get`](Self::get), telling a key that is absent from one that is not held in an outage.
    #[inline]
    pub async fn lookup(&self, key: impl AsRef<[u8]>) -> Result<Lookup<Value>> {
        answer(self.look_up(key.as_ref(), Value::of)).await
    }

    /// [`lookup`](Self::lookup) with no copy at all: `reader` is lent the value.
    ///
    /// It runs under the key's lock, so it must be brief, and it deadlocks if it uses the cache.
    #[inline]
    pub async fn read<T>(
        &self,
        key: impl AsRef<[u8]>,
        mut reader: impl FnMut(&[u8]) -> T,
    ) -> Result<Lookup<T>> {
        answer(self.look_up(key.as_ref(), move |text, _| reader(text))).await
    }

    /// Whether the key exists.
    pub async fn exists(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        Ok(self.call(&[b"EXISTS", key.as_ref()]).await? > 0)
    }

    /// What is left of the key's life: [`Ttl::After`] or [`Ttl::Never`], or `None` if there is no such key.
    pub async fn ttl(&self, key: impl AsRef<[u8]>) -> Result<Option<Ttl>> {
        Ok(match self.call(&[b"PTTL", key.as_ref()]).await? {
            ..-1 => None,
            -1 => Some(Ttl::Never),
            millis => Some(Ttl::After(Duration::from_millis(millis as u64))),
        })
    }

    /// Gives the key this value and TTL, whatever it had.
    #[inline]
    pub async fn set(
        &self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        ttl: impl Into<Ttl>,
    ) -> Result<()> {
        let (key, value, expiry) = (key.as_ref(), value.as_ref(), ttl.into().expiry()?);
        self.node().check_open()?;
        check_lengths(&[key, value])?;
        let write = |millis| {
            self.node()
                .engine()
                .write_text(self.database(), key, value, millis)
                .is_ok()
        };
        let is_written = match expiry {
            None => write(None),
            Some(Expiry::After(millis)) => write(Some(millis)),
            Some(Expiry::At(_)) => false,
        };
        if is_written {
            self.node().commit()
        } else {
            Box::pin(self.set_when(None, key, value, expiry))
                .await
                .map(drop)
        }
    }

    /// [`set`](Self::set), storing the value as JSON, which any other Redis client can read.
    pub async fn set_json(
        &self,
        key: impl AsRef<[u8]>,
        value: &(impl Serialize + ?Sized),
        ttl: impl Into<Ttl>,
    ) -> Result<()> {
        self.set(key, to_json(value)?, ttl).await
    }

    /// Sets the key only if it is absent, and tells whether it was. An outage refuses this unless the key is `local`.
    pub async fn set_if_absent(
        &self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        ttl: impl Into<Ttl>,
    ) -> Result<bool> {
        self.set_when(
            Some(b"NX"),
            key.as_ref(),
            value.as_ref(),
            ttl.into().expiry()?,
        )
        .await
    }

    /// Sets the key only if it exists, and tells whether it did. An outage refuses this unless the key is `local`.
    pub async fn set_if_present(
        &self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        ttl: impl Into<Ttl>,
    ) -> Result<bool> {
        self.set_when(
            Some(b"XX"),
            key.as_ref(),
            value.as_ref(),
            ttl.into().expiry()?,
        )
        .await
    }

    async fn set_when(
        &self,
        condition: Option<&[u8]>,
        key: &[u8],
        value: &[u8],
        expiry: Option<Expiry>,
    ) -> Result<bool> {
        let option = expiry.map(Expiry::option);
        let option = option
            .iter()
            .flat_map(|(name, millis)| [name, millis.as_bytes()]);
        let args: Vec<&[u8]> = [b"SET", key, value]
            .into_iter()
            .chain(option)
            .chain(condition)
            .collect();
        Ok(self.call(&args).await? > 0)
    }

    /// Deletes the key, and tells whether it existed. In an outage, one that is not held is deleted all the same.
    pub async fn delete(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        Ok(self.call(&[b"DEL", key.as_ref()]).await? > 0)
    }

    /// Gives the key a new TTL, and tells whether it exists.
    pub async fn expire(&self, key: impl AsRef<[u8]>, ttl: impl Into<Ttl>) -> Result<bool> {
        let key = key.as_ref();
        match ttl.into().expiry()?.map(Expiry::command) {
            Some((command, millis)) => Ok(self.call(&[command, key, millis.as_bytes()]).await? > 0),
            None => Ok(self.call(&[b"PERSIST", key]).await? > 0 || self.exists(key).await?),
        }
    }

    /// Adds `by` to a counter that starts at zero, and gives the sum. A counter with no deadline gets `ttl`, in the
    /// same atomic step, and one that has a deadline keeps it. An outage refuses this unless the key is `local`.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # futures_lite::future::block_on(async {
    /// # let cache = holdover::Cache::builder().build()?;
    /// let requests = cache.increment("ratelimit:user:7", 1, Duration::from_secs(60)).await?;
    /// assert!(requests <= 100, "too many requests this minute");
    /// # Ok::<(), holdover::Error>(()) }).unwrap();
    /// ```
    pub async fn increment(
        &self,
        key: impl AsRef<[u8]>,
        by: i64,
        ttl: impl Into<Ttl>,
    ) -> Result<i64> {
        let (key, by) = (key.as_ref(), by.to_string());
        let add: Args = &[b"INCRBY", key, by.as_bytes()];
        let Some((expire, millis)) = ttl.into().expiry()?.map(Expiry::command) else {
            return self.call(add).await;
        };
        // Both are edits, so that replay adds up the counts of all nodes. A `SET NX` would replace them.
        let transaction: [Args; 4] = [
            &[b"MULTI"],
            add,
            &[expire, key, millis.as_bytes(), b"NX"],
            &[b"EXEC"],
        ];
        let replies = self.converse(&transaction, |frame, _| match frame.items() {
            [sum, expires] => Ok((number(sum), number(expires)? > 0)),
            _ => Err(unexpected_reply()),
        });
        let (sum, was_given_deadline) = replies.await?;
        // A transaction does not roll back, and a key that is no counter must not be lost to this call.
        if sum.is_err() && was_given_deadline {
            self.call(&[b"PERSIST", key]).await?;
        }
        sum
    }

    /// The key's value, or else what `loader` gives, which is stored with `ttl`.
    ///
    /// One loader runs for a key however many callers wait, and all get its value or its error. If it is cancelled or
    /// panics, a waiter's own loader takes over. A loader that asks for its own key deadlocks.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # async fn render() -> std::io::Result<String> { Ok("<h1>Home</h1>".into()) }
    /// # futures_lite::future::block_on(async {
    /// # let cache = holdover::Cache::builder().build()?;
    /// let page = cache.get_or_insert_with("page:home", Duration::from_secs(30), || render()).await?;
    /// assert_eq!(page, b"<h1>Home</h1>");
    /// # Ok::<(), holdover::Error>(()) }).unwrap();
    /// ```
    pub async fn get_or_insert_with<F, V, E>(
        &self,
        key: impl AsRef<[u8]>,
        ttl: impl Into<Ttl>,
        loader: impl FnOnce() -> F,
    ) -> Result<Value>
    where
        F: Future<Output = Result<V, E>>,
        V: Into<Vec<u8>>,
        E: Into<BoxError>,
    {
        self.get_or_load(key.as_ref(), ttl.into(), || async {
            loader().await.map(Into::into).map_err(loader_failed)
        })
        .await
    }

    /// [`get_or_insert_with`](Self::get_or_insert_with), for a value stored as JSON.
    pub async fn get_or_insert_json_with<F, T, E>(
        &self,
        key: impl AsRef<[u8]>,
        ttl: impl Into<Ttl>,
        loader: impl FnOnce() -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T, E>>,
        T: Serialize + DeserializeOwned,
        E: Into<BoxError>,
    {
        let loader = || async { to_json(&loader().await.map_err(loader_failed)?) };
        from_json(&self.get_or_load(key.as_ref(), ttl.into(), loader).await?)
    }

    /// How the cache stands towards its upstream. It is `Recovering` until the first attempt to connect has ended.
    pub fn mode(&self) -> Mode {
        self.node().engine().mode()
    }

    /// Each change of mode from now on, in order, until the cache closes. A listener that is more than 256 changes
    /// behind misses the oldest.
    ///
    /// ```
    /// use futures_lite::StreamExt;
    ///
    /// # futures_lite::future::block_on(async {
    /// # let cache = holdover::Cache::builder().build()?;
    /// let mut changes = cache.mode_changes();
    /// # cache.close().await?;
    /// while let Some(change) = changes.next().await {
    ///     eprintln!("the cache is now in {} mode: {}", change.mode, change.cause);
    /// }
    /// # Ok::<(), holdover::Error>(()) }).unwrap();
    /// ```
    pub fn mode_changes(&self) -> impl Stream<Item = ModeChange> + Send + Unpin + use<> {
        self.node().mode_changes()
    }

    /// Hits, misses, memory, writes that await replay, and the rest of what the server's `INFO` shows.
    pub fn stats(&self) -> Stats {
        self.node().engine().stats()
    }

    /// Replays what it can, stops all background work, puts every write on disk and frees the folder.
    /// From then on, calls on any clone give [`ErrorKind::Closed`].
    pub async fn close(&self) -> Result<()> {
        let (cache, outcome) = (self.clone(), Arc::new(OnceCell::new()));
        let sender = outcome.clone();
        spawn_thread("close", move || {
            _ = sender.set_blocking(cache.node().close())
        })?;
        outcome.wait().await.clone()
    }

    /// The blocking face of the same cache.
    pub fn blocking(&self) -> BlockingCache {
        self.clone().into()
    }

    #[inline]
    pub(crate) fn node(&self) -> &Node {
        &self.0.node
    }

    #[inline]
    pub(crate) fn database(&self) -> usize {
        self.0.database
    }
}

impl From<Node> for Cache {
    fn from(node: Node) -> Self {
        let database = node.engine().settings().upstream_database;
        Self(Arc::new(Shared {
            idle: Mutex::default(),
            loads: Loads::default(),
            database,
            node,
        }))
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache")
            .field("mode", &self.mode())
            .finish_non_exhaustive()
    }
}

fn to_json(value: &(impl Serialize + ?Sized)) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(|cause| Error::new(ErrorKind::Encoding, cause))
}

fn from_json<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|cause| Error::new(ErrorKind::Encoding, cause))
}
