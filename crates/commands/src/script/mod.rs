//! Lua scripts.

mod cache;
mod shebang;

pub use cache::{Retention, Script, Sha};

use crate::Error;
use cache::Cache;
use parking_lot::RwLock;
use std::sync::Arc;

/// The scripts that a server knows.
#[derive(Default)]
pub struct Scripts {
    cache: RwLock<Cache>,
}

impl Scripts {
    /// The script with this SHA-1, in any letter case.
    pub fn get(&self, sha: &[u8]) -> Option<Arc<Script>> {
        self.cache.read().get(&Sha::parse(sha)?)
    }

    /// Remembers a script, without compiling it.
    pub fn add(&self, body: &[u8], retention: Retention) -> Result<Arc<Script>, Error> {
        if let Some(script) = self.cache.read().with_body(body, retention) {
            return Ok(script);
        }
        let script = Script::new(body)?;
        self.cache.write().insert(script, retention)
    }

    /// Every known script.
    pub fn list(&self) -> Vec<Arc<Script>> {
        self.cache.read().list()
    }

    /// Forgets every script.
    pub fn flush(&self) {
        *self.cache.write() = Cache::default();
    }
}
