//! Every setting, as plain fields, and the one table that reads and shows them by name.

mod events;
mod spelling;
mod table;
mod values;

use std::{fmt, path::PathBuf, time::Duration};

pub use events::EventFilter;
pub use holdover_keyspace::Policy;
pub use holdover_rdb::Dialect;
pub use spelling::parse_size;
pub use table::{ROWS, Row};
pub use values::{
    ClientCertificates, Fsync, IoDriver, LogFormat, LogLevel, Login, OutputLimit, OutputLimits,
    Policies, SavePoint, Supervisor,
};

const MIB: usize = 1 << 20;

/// How one node is configured. Each field is described by its row in [`ROWS`].
#[derive(Clone, PartialEq)]
pub struct Settings {
    /// As given; [`Settings::tcp_port`] applies the default.
    pub port: Option<u16>,
    /// Addresses as redis.conf spells them: a leading `-` makes one optional.
    pub bind: Vec<String>,
    pub protected_mode: bool,
    pub unixsocket: Option<PathBuf>,
    pub unixsocketperm: u32,
    pub tls_port: u16,
    pub tls_cert_file: Option<PathBuf>,
    pub tls_key_file: Option<PathBuf>,
    pub tls_ca_cert_file: Option<PathBuf>,
    pub tls_auth_clients: ClientCertificates,
    pub http_port: u16,
    /// Empty means the addresses of `bind`.
    pub http_bind: Vec<String>,
    /// Zero means one for each CPU that the process may use.
    pub threads: usize,
    pub io_driver: IoDriver,
    pub client_query_buffer_limit: usize,
    pub requirepass: Option<String>,
    pub maxclients: usize,
    /// Zero means that idle clients stay connected.
    pub timeout: Duration,
    pub output_limits: OutputLimits,
    pub tracking_table_max_keys: usize,
    pub notify_keyspace_events: EventFilter,

    /// As given; [`Settings::memory_limit`] applies the default.
    pub maxmemory: Option<usize>,
    /// As given; [`Settings::eviction_policy`] applies the default.
    pub maxmemory_policy: Option<Policy>,
    pub busy_reply_threshold: Duration,
    pub script_memory: usize,
    pub script_time_limit: Duration,

    /// `None` keeps nothing on disk.
    pub dir: Option<PathBuf>,
    pub dbfilename: String,
    pub appendonly: bool,
    pub appendfsync: Fsync,
    /// As given; [`Settings::save_points`] applies the default.
    pub save: Option<Vec<SavePoint>>,
    pub rdb_dialect: Dialect,
    pub compaction_percentage: usize,
    pub compaction_min_size: usize,

    pub replicaof: Option<(String, u16)>,
    pub masteruser: Option<String>,
    pub masterauth: Option<String>,
    pub repl_backlog_size: usize,

    /// The upstream's URL, which may carry credentials.
    pub upstream: Option<String>,
    /// The credentials in `upstream`. Whoever parses the URL fills this in before the engine opens.
    pub upstream_login: Option<Login>,
    /// The database in `upstream`, where new sessions start; filled in likewise.
    pub upstream_database: usize,
    /// `upstream` without its credentials, by which a journal knows it; filled in likewise.
    pub upstream_name: String,
    pub upstream_timeout: Duration,
    pub upstream_ca_file: Option<PathBuf>,
    pub upstream_cert_file: Option<PathBuf>,
    pub upstream_key_file: Option<PathBuf>,
    pub upstream_prefix: String,
    pub max_stale: Duration,
    pub max_journal: usize,
    pub adopt_journal: bool,
    pub policies: Policies,

    pub daemonize: bool,
    pub supervised: Supervisor,
    pub pidfile: Option<PathBuf>,
    /// `None` is standard error.
    pub logfile: Option<PathBuf>,
    pub loglevel: LogLevel,
    pub log_format: LogFormat,
    pub webhook: Option<String>,
    /// Microseconds; a negative number turns the slow log off.
    pub slowlog_log_slower_than: i64,
    pub slowlog_max_len: usize,
}

/// Why a setting was refused. The text never repeats a value, which may be a secret.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SettingError {
    #[error("unknown setting '{0}'")]
    Unknown(String),
    #[error("bad value for '{name}': {reason}")]
    BadValue { name: &'static str, reason: String },
    #[error("{0}")]
    Conflict(&'static str),
}

impl Default for Settings {
    fn default() -> Self {
        let limit = |hard, soft| OutputLimit {
            hard_bytes: hard * MIB,
            soft_bytes: soft * MIB,
            soft_seconds: 60,
        };
        Self {
            port: None,
            bind: vec!["127.0.0.1".into(), "-::1".into()],
            protected_mode: true,
            unixsocket: None,
            unixsocketperm: 0o700,
            tls_port: 0,
            tls_cert_file: None,
            tls_key_file: None,
            tls_ca_cert_file: None,
            tls_auth_clients: ClientCertificates::Required,
            http_port: 0,
            http_bind: Vec::new(),
            threads: 0,
            io_driver: IoDriver::Auto,
            client_query_buffer_limit: 1024 * MIB,
            requirepass: None,
            maxclients: 10_000,
            timeout: Duration::ZERO,
            output_limits: OutputLimits {
                normal: OutputLimit {
                    hard_bytes: 2048 * MIB,
                    ..OutputLimit::default()
                },
                replica: limit(256, 64),
                pubsub: limit(32, 8),
            },
            tracking_table_max_keys: 1_000_000,
            notify_keyspace_events: EventFilter::default(),
            maxmemory: None,
            maxmemory_policy: None,
            busy_reply_threshold: Duration::from_secs(5),
            script_memory: 256 * MIB,
            script_time_limit: Duration::from_secs(60),
            dir: Some("./holdover-data".into()),
            dbfilename: "dump.rdb".into(),
            appendonly: true,
            appendfsync: Fsync::EverySecond,
            save: None,
            rdb_dialect: Dialect::Redis,
            compaction_percentage: 300,
            compaction_min_size: 64 * MIB,
            replicaof: None,
            masteruser: None,
            masterauth: None,
            repl_backlog_size: MIB,
            upstream: None,
            upstream_login: None,
            upstream_database: 0,
            upstream_name: String::new(),
            upstream_timeout: Duration::from_secs(1),
            upstream_ca_file: None,
            upstream_cert_file: None,
            upstream_key_file: None,
            upstream_prefix: "__holdover:".into(),
            max_stale: Duration::from_secs(3600),
            max_journal: (4 * 1024_usize).saturating_mul(MIB),
            adopt_journal: false,
            policies: Policies::default(),
            daemonize: false,
            supervised: Supervisor::None,
            pidfile: None,
            logfile: None,
            loglevel: LogLevel::Notice,
            log_format: LogFormat::Text,
            webhook: None,
            slowlog_log_slower_than: 10_000,
            slowlog_max_len: 128,
        }
    }
}

impl Settings {
    /// The defaults, with nothing kept on disk.
    pub fn in_memory() -> Self {
        Self {
            dir: None,
            ..Self::default()
        }
    }

    /// Sets `name`, in any letter case, from the words that follow it in a redis.conf line.
    /// A repeatable setting gains the words; any other is replaced.
    pub fn set(&mut self, name: &str, words: &[impl AsRef<[u8]>]) -> Result<(), SettingError> {
        Row::find(name)
            .ok_or_else(|| SettingError::Unknown(name.into()))?
            .set(self, words)
    }

    /// Refuses settings that contradict one another, and patterns that are past a limit.
    pub fn validate(&self) -> Result<(), SettingError> {
        self.policies.validate()?;
        let has_upstream = self.upstream.is_some();
        let conflicts = [
            (
                has_upstream && !self.appendonly,
                "'appendonly no' cannot be used with an upstream: writes that await replay would be lost",
            ),
            (
                has_upstream && self.replicaof.is_some(),
                "'replicaof' cannot be used with an upstream",
            ),
            (
                !has_upstream && self.policies != Policies::default(),
                "key policies (relaxed, local, mirror, refill, strict) need an upstream",
            ),
            (
                self.upstream_cert_file.is_some() != self.upstream_key_file.is_some(),
                "'upstream-cert-file' and 'upstream-key-file' must be given together",
            ),
            (
                self.tls_port != 0 && (self.tls_cert_file.is_none() || self.tls_key_file.is_none()),
                "'tls-port' needs 'tls-cert-file' and 'tls-key-file'",
            ),
            (
                self.upstream_database >= holdover_keyspace::DATABASES,
                "the upstream's database must be below 16",
            ),
            (
                [".snapshot", ".journal", ".holdover-draft"]
                    .iter()
                    .any(|end| self.dbfilename.ends_with(end)),
                "'dbfilename' must not end in .snapshot, .journal or .holdover-draft, as holdover's own files do",
            ),
            (
                self.upstream_timeout.is_zero(),
                "'upstream-timeout' must be at least 1",
            ),
        ];
        match conflicts.into_iter().find(|(applies, _)| *applies) {
            Some((_, reason)) => Err(SettingError::Conflict(reason)),
            None => Ok(()),
        }
    }

    /// The TCP port to open, if any. In front of a Unix socket one opens only when asked for.
    pub fn tcp_port(&self) -> Option<u16> {
        let guards_a_socket = self
            .upstream
            .as_ref()
            .is_some_and(|url| url.to_ascii_lowercase().starts_with("unix:"));
        let default = if guards_a_socket { 0 } else { 6379 };
        Some(self.port.unwrap_or(default)).filter(|port| *port != 0)
    }

    /// The memory limit in force, if any.
    pub fn memory_limit(&self) -> Option<usize> {
        let default = self.upstream.as_ref().map(|_| 256 * MIB);
        self.maxmemory.or(default).filter(|bytes| *bytes != 0)
    }

    /// The eviction policy in force. Copies of an upstream's keys can always go.
    pub fn eviction_policy(&self) -> Policy {
        let default = if self.upstream.is_some() {
            Policy::AllKeysS3Fifo
        } else {
            Policy::NoEviction
        };
        self.maxmemory_policy.unwrap_or(default)
    }

    /// The save points in force: by default Redis's where there is no journal, and otherwise none.
    pub fn save_points(&self) -> &[SavePoint] {
        const REDIS: &[SavePoint] = &[
            SavePoint {
                seconds: 3600,
                writes: 1,
            },
            SavePoint {
                seconds: 300,
                writes: 100,
            },
            SavePoint {
                seconds: 60,
                writes: 10_000,
            },
        ];
        self.save
            .as_deref()
            .unwrap_or(if self.appendonly { &[] } else { REDIS })
    }

    /// What clients must present: `requirepass`, or else the upstream's credentials.
    pub fn client_login(&self) -> Option<Login> {
        let own = self.requirepass.clone().map(|password| Login {
            user: None,
            password,
        });
        own.or_else(|| self.upstream_login.clone())
    }
}

/// Shows every setting but the secret ones.
impl fmt::Debug for Settings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = ROWS.iter().filter(|row| !row.is_secret);
        formatter
            .debug_map()
            .entries(rows.map(|row| (row.name, row.show(self))))
            .finish()
    }
}
