//! Describes a cache, and opens it.

use std::path::Path;
use std::time::Duration;

use holdover_keyspace::Policy;

use crate::{BlockingCache, Cache, Clock, Error, ErrorKind, Node, Result, Settings};

/// Describes a [`Cache`]. With nothing set, it gives a plain in-memory cache with no memory limit.
///
/// ```
/// # let folder = holdover_testkit::tempdir()?;
/// # let url = format!("redis://{}", holdover_testkit::Port::reserve().address());
/// let cache = holdover::Cache::builder()
///     .upstream(url)
///     .folder(&folder)
///     .memory_limit(64 << 20)
///     .relaxed("page:*")
///     .local("ratelimit:*")
///     .build()?;
/// # Ok::<(), holdover::BoxError>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Builder {
    settings: Settings,
    clock: Clock,
    /// The first mistake, kept for `build`.
    mistake: Option<Error>,
}

/// How the names start of the settings that mean nothing without listeners or a process of our own.
const SERVER_ONLY: [&str; 13] = [
    "port",
    "bind",
    "protected-mode",
    "unixsocket",
    "tls-",
    "http-",
    "threads",
    "io-",
    "client-query",
    "requirepass",
    "timeout",
    "log",
    "webhook",
];

macro_rules! policies {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        pub fn $name(mut self, glob: impl AsRef<[u8]>) -> Self {
            self.settings.policies.$name.push(glob.as_ref().to_vec());
            self
        }
    )*};
}

impl Builder {
    pub(crate) fn new() -> Self {
        // Each concurrent call is a client of the engine, and the program bounds those itself.
        let maxclients = u32::MAX as usize;
        let settings = Settings {
            maxclients,
            maxmemory_policy: Some(Policy::AllKeysS3Fifo),
            ..Settings::in_memory()
        };
        Self {
            settings,
            clock: Clock::system(),
            mistake: None,
        }
    }

    /// Evicts keys to stay within this many bytes. The default is no limit alone, and 256 MiB with an upstream.
    pub fn memory_limit(mut self, bytes: usize) -> Self {
        self.settings.maxmemory = Some(bytes);
        self
    }

    /// Keeps data in this folder: all of it when alone, and the writes that await replay with an upstream.
    /// One cache at a time can use a folder.
    pub fn folder(mut self, path: impl AsRef<Path>) -> Self {
        self.settings.dir = Some(path.as_ref().into());
        self
    }

    /// Puts the cache in front of Redis or Valkey: `redis://`, `rediss://`, `unix://` or `redis+sentinel://`.
    /// It needs a [`folder`](Self::folder). The upstream need not be reachable yet.
    pub fn upstream(mut self, url: impl Into<String>) -> Self {
        self.settings.upstream = Some(url.into());
        self
    }

    /// The silence after which the upstream counts as down. The default is one second.
    pub fn upstream_timeout(mut self, timeout: Duration) -> Self {
        self.settings.upstream_timeout = timeout;
        self
    }

    /// How long an unchanged copy is still served in an outage. The default is one hour.
    pub fn max_stale(mut self, age: Duration) -> Self {
        self.settings.max_stale = age;
        self
    }

    policies! {
        /// Reads matching keys from memory with no round trip. Another node's change may show a moment late.
        relaxed,
        /// Lets this node decide alone about matching keys in an outage, as increments and locks need.
        local,
        /// Holds all matching keys, read or not, so that a miss in an outage is a true miss.
        mirror,
        /// Puts matching keys back if the upstream loses them.
        refill,
        /// Never holds matching keys, and refuses them in an outage. This wins over the other policies.
        strict,
    }

    /// Sets one of the server's settings by name, such as `("appendfsync", "always")`.
    pub fn setting(mut self, name: &str, value: &str) -> Self {
        let is_for_server = SERVER_ONLY
            .iter()
            .any(|start| name.to_ascii_lowercase().starts_with(start));
        let outcome = match self.settings.set(name, &[value]) {
            Ok(()) if is_for_server => Err(format!("'{name}' is a setting of the server alone")),
            outcome => outcome.map_err(|cause| cause.to_string()),
        };
        if let Err(cause) = outcome {
            self.mistake
                .get_or_insert(Error::new(ErrorKind::Settings, cause));
        }
        self
    }

    /// Takes the time from `clock`. With [`Clock::manual`], tests can make keys expire without waiting.
    pub fn clock(mut self, clock: Clock) -> Self {
        self.clock = clock;
        self
    }

    /// Opens the cache. It blocks while the folder is loaded, and never waits for the upstream.
    pub fn build(self) -> Result<Cache> {
        match self.mistake {
            Some(mistake) => Err(mistake),
            None => Node::start_with_clock(self.settings, self.clock).map(Cache::from),
        }
    }

    /// [`build`](Self::build), for code that is not async.
    pub fn build_blocking(self) -> Result<BlockingCache> {
        self.build().map(BlockingCache::from)
    }
}
