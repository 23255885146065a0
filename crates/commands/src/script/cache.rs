//! Script bodies by their SHA-1.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::HashMap;
use sha1::{Digest as _, Sha1};

use super::shebang::Shebang;
use crate::Error;

/// How many [`Retention::Recent`] scripts are kept.
const MAX_RECENT: usize = 500;
/// The room for all scripts.
const MAX_BYTES: usize = 128 << 20;
/// About what a script costs beside its body.
const OVERHEAD_BYTES: usize = 256;

/// A SHA-1, as 40 lower-case hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sha([u8; 40]);

impl Sha {
    /// The SHA-1 of `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        let digest = Sha1::digest(bytes);
        Self(std::array::from_fn(|at| {
            b"0123456789abcdef"[usize::from(digest[at / 2] >> (4 - at % 2 * 4) & 15)]
        }))
    }

    pub(super) fn parse(text: &[u8]) -> Option<Self> {
        let mut digits = <[u8; 40]>::try_from(text).ok()?;
        digits.make_ascii_lowercase();
        Some(Self(digits))
    }

    /// The digits.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl std::fmt::Display for Sha {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.escape_ascii().fmt(out)
    }
}

/// How long a script is remembered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retention {
    /// While it is among the recently used, as after `EVAL`.
    Recent,
    /// Until a flush, as after `SCRIPT LOAD`.
    UntilFlush,
}

/// A known script.
pub struct Script {
    sha: Sha,
    body: Arc<[u8]>,
    shebang: Option<Shebang>,
    was_used: AtomicBool,
    is_pinned: AtomicBool,
}

impl Script {
    pub(super) fn new(body: &[u8]) -> Result<Self, Error> {
        Ok(Self {
            shebang: Shebang::parse(body)?,
            sha: Sha::of(body),
            body: body.into(),
            was_used: AtomicBool::new(false),
            is_pinned: AtomicBool::new(false),
        })
    }

    /// Its name.
    pub fn sha(&self) -> &Sha {
        &self.sha
    }

    /// Its source.
    pub fn body(&self) -> &[u8] {
        &self.body
    }

    /// Whether its first line has the `no-writes` flag.
    pub fn is_read_only(&self) -> bool {
        self.shebang.is_some_and(|shebang| shebang.no_writes)
    }

    /// Whether it has a shebang without the `no-writes` flag.
    pub fn declares_writes(&self) -> bool {
        self.shebang.is_some_and(|shebang| !shebang.no_writes)
    }

    /// Whether its first line has the `allow-oom` flag.
    pub fn allows_oom(&self) -> bool {
        self.shebang.is_some_and(|shebang| shebang.allows_oom)
    }

    fn bytes(&self) -> usize {
        self.body.len() + OVERHEAD_BYTES
    }

    fn used(self: &Arc<Self>) -> Arc<Self> {
        self.was_used.store(true, Relaxed);
        Arc::clone(self)
    }
}

#[derive(Default)]
pub(super) struct Cache {
    by_sha: HashMap<Sha, Arc<Script>>,
    /// Spares `EVAL` the SHA-1.
    by_body: HashMap<Arc<[u8]>, Arc<Script>>,
    /// Candidates for eviction, oldest first.
    recent: std::collections::VecDeque<Arc<Script>>,
    bytes: usize,
}

impl Cache {
    pub fn get(&self, sha: &Sha) -> Option<Arc<Script>> {
        self.by_sha.get(sha).map(Script::used)
    }

    pub fn with_body(&self, body: &[u8], retention: Retention) -> Option<Arc<Script>> {
        let script = self.by_body.get(body)?;
        if retention == Retention::UntilFlush {
            script.is_pinned.store(true, Relaxed);
        }
        Some(script.used())
    }

    #[cfg(feature = "lua")]
    pub fn len(&self) -> usize {
        self.by_sha.len()
    }

    pub fn list(&self) -> Vec<Arc<Script>> {
        self.by_sha.values().cloned().collect()
    }

    pub fn insert(&mut self, script: Script, retention: Retention) -> Result<Arc<Script>, Error> {
        if let Some(known) = self.with_body(&script.body, retention) {
            return Ok(known);
        }
        let is_recent = retention == Retention::Recent;
        while self.bytes + script.bytes() > MAX_BYTES
            || (is_recent && self.recent.len() >= MAX_RECENT)
        {
            self.evict_step()?;
        }
        let script = Arc::new(script);
        self.bytes += script.bytes();
        self.by_sha.insert(script.sha, Arc::clone(&script));
        self.by_body
            .insert(Arc::clone(&script.body), Arc::clone(&script));
        if is_recent {
            self.recent.push_back(Arc::clone(&script));
        }
        Ok(script)
    }

    /// Drops the oldest candidate, or gives it another round if it was used in this one.
    fn evict_step(&mut self) -> Result<(), Error> {
        let oldest = self.recent.pop_front();
        let oldest = oldest.ok_or(Error::new(
            "OOM the script cache is full (128 MiB); SCRIPT FLUSH empties it",
        ))?;
        if oldest.is_pinned.load(Relaxed) {
            return Ok(());
        }
        if oldest.was_used.swap(false, Relaxed) {
            self.recent.push_back(oldest);
        } else {
            self.bytes -= oldest.bytes();
            self.by_sha.remove(&oldest.sha);
            self.by_body.remove(&oldest.body);
        }
        Ok(())
    }
}
