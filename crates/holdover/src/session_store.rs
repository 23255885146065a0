//! A store for tower-sessions.

use std::time::SystemTime;

use async_trait::async_trait;
use tower_sessions_core::session::{Id, Record};
use tower_sessions_core::session_store::{self, Error as StoreError};

use crate::{Cache, Error, ErrorKind, Lookup};

/// Keeps the sessions of `tower-sessions` in a [`Cache`], as JSON under `session:ID`.
///
/// Users log in, stay logged in and log out during an outage. Give the cache `.mirror("session:*")`: without it, a
/// session that this node has not seen cannot be loaded until the outage ends. That is reported as an error and not as
/// a missing session, which would cost the user their cookie.
///
/// ```
/// let cache = holdover::Cache::builder().build()?;
/// let layer = tower_sessions::SessionManagerLayer::new(holdover::SessionStore::new(cache));
/// # Ok::<(), holdover::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct SessionStore {
    cache: Cache,
    prefix: String,
}

impl SessionStore {
    /// A store whose keys start with `session:`.
    pub fn new(cache: Cache) -> Self {
        Self::with_prefix(cache, "session:")
    }

    /// A store whose keys start with `prefix`.
    pub fn with_prefix(cache: Cache, prefix: impl Into<String>) -> Self {
        Self {
            cache,
            prefix: prefix.into(),
        }
    }

    fn key(&self, id: &Id) -> String {
        format!("{}{id}", self.prefix)
    }

    /// Writes the record if its key exists, or if it does not, as `must_exist` says. Tells whether it did.
    async fn write(&self, record: &Record, must_exist: bool) -> session_store::Result<bool> {
        let value =
            serde_json::to_vec(record).map_err(|cause| StoreError::Encode(cause.to_string()))?;
        let (key, until) = (self.key(&record.id), SystemTime::from(record.expiry_date));
        let written = match must_exist {
            true => self.cache.set_if_present(&key, &value, until).await,
            false => self.cache.set_if_absent(&key, &value, until).await,
        };
        match written {
            // An outage refuses conditions, but this node's word will do: ids are 128 random bits, and replay does not
            // revive a session that was ended elsewhere.
            Err(refusal) if refusal.kind() == ErrorKind::Refused => {
                let may_write = self.cache.exists(&key).await? == must_exist;
                if may_write {
                    self.cache.set(&key, &value, until).await?;
                }
                Ok(may_write)
            }
            written => Ok(written?),
        }
    }
}

#[async_trait]
impl session_store::SessionStore for SessionStore {
    async fn create(&self, record: &mut Record) -> session_store::Result<()> {
        while !self.write(record, false).await? {
            record.id = Id::default();
        }
        Ok(())
    }

    /// A slow request cannot bring back a session that was ended meanwhile.
    async fn save(&self, record: &Record) -> session_store::Result<()> {
        self.write(record, true).await.map(drop)
    }

    async fn load(&self, id: &Id) -> session_store::Result<Option<Record>> {
        match self.cache.lookup(self.key(id)).await? {
            Lookup::Found(json) => {
                serde_json::from_slice(&json).map_err(|cause| StoreError::Decode(cause.to_string()))
            }
            Lookup::Absent => Ok(None),
            Lookup::NotHeld => Err(StoreError::Backend(format!(
                "the upstream is down and this node does not hold the session; mirror {}* to hold them all",
                self.prefix
            ))),
        }
    }

    async fn delete(&self, id: &Id) -> session_store::Result<()> {
        self.cache.delete(self.key(id)).await?;
        Ok(())
    }
}

impl From<Error> for StoreError {
    fn from(error: Error) -> Self {
        Self::Backend(error.to_string())
    }
}
