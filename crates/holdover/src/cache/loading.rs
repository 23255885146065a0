//! One loader a key, however many callers wait.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use async_lock::OnceCell;
use parking_lot::Mutex;

use super::Cache;
use crate::{BoxError, Error, ErrorKind, Result, Ttl, Value};

/// The loads in progress.
#[derive(Default)]
pub(super) struct Loads(Mutex<HashMap<Box<[u8]>, Arc<Load>>>);

#[derive(Default)]
struct Load {
    /// If the caller that fills it is cancelled or panics, the next in line takes over. `None` means "read again".
    outcome: OnceCell<Result<Option<Value>>>,
    /// From here on the value can be stored, expire or be deleted, so later callers must not be handed it.
    has_value: AtomicBool,
}

/// One caller's part in a load.
struct Seat<'a> {
    loads: &'a Loads,
    key: &'a [u8],
    /// Taken only on drop, under the lock, so that exactly one of the last callers sees that it is last.
    load: Option<Arc<Load>>,
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        let mut loads = self.loads.0.lock();
        self.load = None;
        if loads
            .get(self.key)
            .is_some_and(|load| Arc::strong_count(load) == 1)
        {
            loads.remove(self.key);
        }
    }
}

impl Loads {
    fn join<'a>(&'a self, key: &'a [u8]) -> Seat<'a> {
        let mut loads = self.0.lock();
        let load = loads.entry(key.into()).or_default();
        if load.outcome.is_initialized() {
            *load = Arc::default();
        }
        Seat {
            loads: self,
            key,
            load: Some(load.clone()),
        }
    }
}

impl Cache {
    pub(super) async fn get_or_load<F>(
        &self,
        key: &[u8],
        ttl: Ttl,
        loader: impl FnOnce() -> F,
    ) -> Result<Value>
    where
        F: Future<Output = Result<Vec<u8>>>,
    {
        ttl.expiry()?;
        let mut loader = Some(loader);
        loop {
            if let Some(value) = self.get(key).await? {
                return Ok(value);
            }
            let seat = self.0.loads.join(key);
            let load = seat
                .load
                .as_deref()
                .expect("a seat has its load until it is dropped");
            let is_late = load.has_value.load(SeqCst);
            let mut found = None;
            let lead = async {
                // An earlier load may have ended between this caller's miss and now.
                found = self.get(key).await?;
                let Some(loader) = loader.take_if(|_| found.is_none()) else {
                    return Ok(None);
                };
                let value = Value::from(loader().await?);
                load.has_value.store(true, SeqCst);
                self.set(key, &value, ttl).await?;
                Ok(Some(value))
            };
            match load.outcome.get_or_init(|| lead).await {
                Err(error) => return Err(error.clone()),
                Ok(Some(value)) if !is_late || loader.is_none() => return Ok(value.clone()),
                Ok(_) => {}
            }
            if let Some(value) = found {
                return Ok(value);
            }
        }
    }
}

pub(super) fn loader_failed(cause: impl Into<BoxError>) -> Error {
    Error::new(ErrorKind::Loader, cause)
}
