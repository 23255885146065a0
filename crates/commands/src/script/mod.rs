//! Lua scripts. Without the `lua` feature they can be remembered, but not run.

mod cache;
#[cfg(feature = "lua")]
pub(crate) mod commands;
#[cfg(feature = "lua")]
mod lua;
mod shebang;
mod watch;

use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use crate::Error;
use cache::Cache;
pub use cache::{Retention, Script, Sha};
use watch::Watch;
pub use watch::{Busy, Limits};

/// The scripts that a server knows, and the state of the one that runs.
#[derive(Default)]
pub struct Scripts {
    cache: RwLock<Cache>,
    watch: Watch,
    limits: Mutex<Limits>,
    /// Made when it is first needed.
    #[cfg(feature = "lua")]
    interpreter: Mutex<Option<lua::Interpreter>>,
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
        #[cfg(feature = "lua")]
        drop(self.interpreter.try_lock().and_then(|mut idle| idle.take()));
    }

    /// Sets the limits for scripts that start from now on.
    pub fn set_limits(&self, limits: Limits) {
        *self.limits.lock() = limits;
    }

    /// Whether a script has run for longer than [`Limits::busy_after`], holding every stripe.
    #[inline]
    pub fn is_busy(&self) -> bool {
        self.watch.is_busy()
    }

    /// Stops the running script, unless it has written. It takes no lock.
    pub fn kill(&self) -> Result<(), Error> {
        self.watch.kill()
    }
}
