//! The redis crate's `ConnectionLike`, sync and async.

use std::{fmt, io};

use parking_lot::Mutex;
use redis::{Cmd, Pipeline, RedisError, RedisFuture, RedisResult, Value};

use crate::blocking::wait;
use crate::conversation::Conversation;
use crate::{BlockingCache, Cache, Error};

/// A connection for code written against the `redis` crate: every command, pipelines, transactions and scripts.
///
/// Like a real connection it has its own `SELECT`, `MULTI` and `WATCH` state. A clone is a new connection, and costs
/// no socket.
///
/// ```
/// use redis::Commands;
///
/// let cache = holdover::Cache::builder().build()?;
/// let mut connection = cache.redis_connection(); // was: client.get_connection()?
///
/// let _: () = connection.hset("user:7", "theme", "dark")?;
/// let (length, theme): (u32, String) =
///     redis::pipe().atomic().rpush("jobs", "resize").hget("user:7", "theme").query(&mut connection)?;
/// assert_eq!((length, theme.as_str()), (1, "dark"));
/// # Ok::<(), holdover::BoxError>(())
/// ```
pub struct RedisConnection {
    cache: Cache,
    /// Opened at the first command. The mutex is there to make the type `Sync`, as shared state must be.
    conversation: Mutex<Option<Conversation>>,
}

impl Cache {
    /// A connection to this cache for the `redis` crate, sync or async.
    pub fn redis_connection(&self) -> RedisConnection {
        RedisConnection {
            cache: self.clone(),
            conversation: Mutex::default(),
        }
    }
}

impl BlockingCache {
    /// See [`Cache::redis_connection`].
    pub fn redis_connection(&self) -> RedisConnection {
        self.as_async().redis_connection()
    }
}

impl RedisConnection {
    /// Sends packed commands, and gives the `count` replies that follow the first `offset`.
    async fn request(
        &mut self,
        packed: &[u8],
        offset: usize,
        count: usize,
    ) -> RedisResult<Vec<Value>> {
        let node = self.cache.node();
        node.check_open()?;
        let conversation = match self.conversation.get_mut() {
            Some(conversation) => conversation,
            unopened => unopened.insert(Conversation::open(node)?),
        };
        conversation.send(packed);
        conversation.exchange(node, offset + count).await?;
        let mut replies = conversation.replies();
        // The skipped replies are a transaction's OK and QUEUED. An error among them says why it was discarded.
        if let Some(error) = replies
            .by_ref()
            .take(offset)
            .find(|reply| reply.starts_with(b"-"))
        {
            redis::parse_redis_value(error)?.extract_error()?;
        }
        replies.map(redis::parse_redis_value).collect()
    }

    async fn request_one(&mut self, packed: &[u8]) -> RedisResult<Value> {
        Ok(self
            .request(packed, 0, 1)
            .await?
            .pop()
            .unwrap_or(Value::Nil))
    }

    fn database(&self) -> i64 {
        self.cache.database() as i64
    }
}

impl redis::ConnectionLike for RedisConnection {
    fn req_packed_command(&mut self, packed: &[u8]) -> RedisResult<Value> {
        wait(self.request_one(packed))
    }

    fn req_packed_commands(
        &mut self,
        packed: &[u8],
        offset: usize,
        count: usize,
    ) -> RedisResult<Vec<Value>> {
        wait(self.request(packed, offset, count))
    }

    fn get_db(&self) -> i64 {
        self.database()
    }

    fn check_connection(&mut self) -> bool {
        redis::cmd("PING").exec(self).is_ok()
    }

    fn is_open(&self) -> bool {
        self.cache.node().is_open()
            && !self
                .conversation
                .lock()
                .as_ref()
                .is_some_and(Conversation::has_ended)
    }
}

impl redis::aio::ConnectionLike for RedisConnection {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        Box::pin(async { self.request_one(&command.get_packed_command()).await })
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        Box::pin(async move {
            self.request(&pipeline.get_packed_pipeline(), offset, count)
                .await
        })
    }

    fn get_db(&self) -> i64 {
        self.database()
    }
}

impl Clone for RedisConnection {
    fn clone(&self) -> Self {
        self.cache.redis_connection()
    }
}

impl fmt::Debug for RedisConnection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RedisConnection").field(&self.cache).finish()
    }
}

impl From<Error> for RedisError {
    fn from(error: Error) -> Self {
        io::Error::new(io::ErrorKind::BrokenPipe, error).into()
    }
}
