//! The one table behind redis.conf, `HOLDOVER_*` variables, flags and `CONFIG`.

use super::{SettingError, Settings, spelling::*};

type Assign = fn(&mut Settings, &[&[u8]]) -> Result<(), String>;

/// One setting.
pub struct Row {
    /// In lower case, as redis.conf and flags spell it.
    pub name: &'static str,
    /// An older name that Redis still accepts.
    pub alias: Option<&'static str>,
    /// The value's form, for usage text. One that holds a space or ends in `...` takes several words.
    pub hint: &'static str,
    pub help: &'static str,
    /// `CONFIG SET` may change it.
    pub is_live: bool,
    /// Giving it again adds to it.
    pub is_repeatable: bool,
    /// Its value must stay out of logs.
    pub is_secret: bool,
    assign: Assign,
    show: fn(&Settings) -> String,
}

impl Row {
    /// The row with this name or alias, in any letter case.
    pub fn find(name: &str) -> Option<&'static Row> {
        ROWS.iter()
            .find(|row| row.names().any(|known| known.eq_ignore_ascii_case(name)))
    }

    /// Its name, then any alias.
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        [self.name].into_iter().chain(self.alias)
    }

    /// Reads `words` into `settings`.
    pub fn set(
        &self,
        settings: &mut Settings,
        words: &[impl AsRef<[u8]>],
    ) -> Result<(), SettingError> {
        let words: Vec<&[u8]> = words.iter().map(AsRef::as_ref).collect();
        (self.assign)(settings, &words).map_err(|reason| SettingError::BadValue {
            name: self.name,
            reason,
        })
    }

    /// The value in force, as `CONFIG GET` gives it.
    pub fn show(&self, settings: &Settings) -> String {
        (self.show)(settings)
    }

    const fn live(mut self) -> Self {
        self.is_live = true;
        self
    }

    const fn repeatable(mut self) -> Self {
        self.is_repeatable = true;
        self
    }

    const fn secret(mut self) -> Self {
        self.is_secret = true;
        self
    }

    const fn alias(mut self, alias: &'static str) -> Self {
        self.alias = Some(alias);
        self
    }

    const fn shown(mut self, show: fn(&Settings) -> String) -> Self {
        self.show = show;
        self
    }
}

const fn hint<T, S: Spelling<T>>(_field: fn(&Settings) -> &T) -> &'static str {
    S::HINT
}

macro_rules! row {
    ($name:literal, $($field:ident).+, $spelling:ty, $help:literal) => {
        Row {
            name: $name,
            alias: None,
            hint: hint::<_, $spelling>(|settings| &settings.$($field).+),
            help: $help,
            is_live: false,
            is_repeatable: false,
            is_secret: false,
            assign: |settings, words| <$spelling>::assign(&mut settings.$($field).+, words),
            show: |settings| <$spelling>::show(&settings.$($field).+),
        }
    };
}

type File = One<Optional<Path>>;
type MaybeText = One<Optional<Text>>;

fn hidden(secret: &Option<String>) -> String {
    secret.as_ref().map_or("", |_| "(hidden)").into()
}

/// Every setting, in the order of the help text.
#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row!("port", port, One<Given<Port>>, "TCP port; 0 opens none")
        .shown(|settings| settings.tcp_port().unwrap_or(0).to_string()),
    row!("bind", bind, Addresses, "Addresses to listen on; a leading '-' makes one optional"),
    row!("protected-mode", protected_mode, One<YesNo>, "Refuse to listen beyond loopback without a password"),
    row!("unixsocket", unixsocket, File, "Unix socket to listen on"),
    row!("unixsocketperm", unixsocketperm, One<Permissions>, "Permissions of the Unix socket"),
    row!("tls-port", tls_port, One<Port>, "TCP port for TLS clients; 0 opens none"),
    row!("tls-cert-file", tls_cert_file, File, "Certificate chain shown to TLS clients (PEM)"),
    row!("tls-key-file", tls_key_file, File, "Private key of that certificate (PEM)"),
    row!("tls-ca-cert-file", tls_ca_cert_file, File, "Authorities that sign clients' certificates (PEM)"),
    row!("tls-auth-clients", tls_auth_clients, One<CertificateRule>, "Whether TLS clients must show a certificate"),
    row!("http-port", http_port, One<Port>, "Port of the status page, /metrics and /healthz; 0 opens none"),
    row!("http-bind", http_bind, Addresses, "Addresses of the HTTP port, if not those of 'bind'"),
    row!("threads", threads, One<Count>, "Threads that serve clients; 0 is one for each CPU"),
    row!("io-driver", io_driver, One<DriverName>, "How sockets are served; auto is io_uring where the kernel allows it"),
    row!("client-query-buffer-limit", client_query_buffer_limit, One<Size>, "Input, received but not yet run, at which a client is closed").live(),
    row!("requirepass", requirepass, MaybeText, "Password that clients must present").live().secret(),
    row!("maxclients", maxclients, One<Count>, "Most clients connected at once").live(),
    row!("timeout", timeout, One<Seconds>, "Close clients that are idle for this long; 0 never does").live(),
    row!("client-output-buffer-limit", output_limits, BufferLimits, "Unread output at which a normal, replica or pubsub client is closed").live().repeatable(),
    row!("tracking-table-max-keys", tracking_table_max_keys, One<Count>, "Most keys remembered for CLIENT TRACKING; 0 is no limit").live(),
    row!("notify-keyspace-events", notify_keyspace_events, One<Events>, "Keyspace notifications to publish, in Redis's letters").live(),

    row!("maxmemory", maxmemory, One<Given<Size>>, "Memory for keys and values; 0 is no limit (256mb with an upstream)").live()
        .shown(|settings| settings.memory_limit().unwrap_or(0).to_string()),
    row!("maxmemory-policy", maxmemory_policy, One<Given<PolicyName>>, "Which keys go when memory is full: Redis's names, or allkeys-s3fifo (the default with an upstream)").live()
        .shown(|settings| settings.eviction_policy().name().into()),
    row!("busy-reply-threshold", busy_reply_threshold, One<Milliseconds>, "Time after which a running script makes other clients get BUSY").live().alias("lua-time-limit"),
    row!("script-memory", script_memory, One<Size>, "Memory that a script may use").live(),
    row!("script-time-limit", script_time_limit, One<Milliseconds>, "Time after which a script is stopped with an error").live(),

    row!("dir", dir, One<Folder>, "Data folder, for one process at a time"),
    row!("dbfilename", dbfilename, One<FileName>, "Name of the RDB file in the data folder"),
    row!("appendonly", appendonly, One<YesNo>, "Journal every write before it is acknowledged"),
    row!("appendfsync", appendfsync, One<FsyncName>, "When the journal is synced to disk").live(),
    row!("save", save, SavePoints, "Save the RDB file after so many seconds with so many writes, and at shutdown; \"\" never does").live().repeatable()
        .shown(|settings| SavePoints::show(&Some(settings.save_points().to_vec()))),
    row!("rdb-dialect", rdb_dialect, One<DialectName>, "Which server must load the RDB file if it has hash field deadlines").live(),
    row!("auto-aof-rewrite-percentage", compaction_percentage, One<Count>, "Compact when the files exceed the live data by this percentage; 0 never does").live(),
    row!("auto-aof-rewrite-min-size", compaction_min_size, One<Size>, "Size below which a busy node does not compact").live(),

    row!("replicaof", replicaof, Primary, "Follow this Redis or holdover as a replica").alias("slaveof"),
    row!("masteruser", masteruser, MaybeText, "User name to present to the primary").live(),
    row!("masterauth", masterauth, MaybeText, "Password to present to the primary").live().secret()
        .shown(|settings| hidden(&settings.masterauth)),
    row!("repl-backlog-size", repl_backlog_size, One<Size>, "Recent writes kept for replicas that reconnect"),

    row!("upstream", upstream, One<Optional<Url>>, "Redis or Valkey to stand in front of: redis://, rediss://, unix:// or redis+sentinel://"),
    row!("upstream-timeout", upstream_timeout, One<Milliseconds>, "Silence after which the upstream counts as down"),
    row!("upstream-ca-file", upstream_ca_file, File, "Authorities that sign the upstream's certificate (PEM); the system's by default"),
    row!("upstream-cert-file", upstream_cert_file, File, "Client certificate to show to the upstream (PEM)"),
    row!("upstream-key-file", upstream_key_file, File, "Private key of that certificate (PEM)"),
    row!("upstream-prefix", upstream_prefix, One<Text>, "Prefix of holdover's own keys on the upstream"),
    row!("max-stale", max_stale, One<Seconds>, "In fallback, how long an unchanged copy is still served"),
    row!("max-journal", max_journal, One<Size>, "Disk for writes that await replay"),
    row!("adopt-journal", adopt_journal, One<YesNo>, "Replay a journal that was written for another upstream"),
    row!("relaxed", policies.relaxed, Globs, "Read these keys from memory with no round trip; a change may show a moment late").repeatable(),
    row!("local", policies.local, Globs, "In an outage this node may decide alone on these keys").repeatable(),
    row!("mirror", policies.mirror, Globs, "Hold all of these keys, so that a miss is a true miss").repeatable(),
    row!("refill", policies.refill, Globs, "Put these keys back if the upstream loses them").repeatable(),
    row!("strict", policies.strict, Globs, "Never hold these keys; behave exactly as the upstream does").repeatable(),

    row!("daemonize", daemonize, One<YesNo>, "Go to the background once clients are served"),
    row!("supervised", supervised, One<SupervisorName>, "Tell systemd when clients are served, and stay in the foreground"),
    row!("pidfile", pidfile, File, "File that holds the process id while clients are served"),
    row!("logfile", logfile, File, "File to add log lines to, in place of standard error"),
    row!("loglevel", loglevel, One<LevelName>, "debug, verbose, notice, warning or nothing"),
    row!("log-format", log_format, One<FormatName>, "Form of log lines"),
    row!("webhook", webhook, One<Optional<Url>>, "URL that is sent a POST on each change of mode").secret()
        .shown(|settings| hidden(&settings.webhook)),
    row!("slowlog-log-slower-than", slowlog_log_slower_than, One<Signed>, "Microseconds from which a command enters SLOWLOG; negative turns it off").live(),
    row!("slowlog-max-len", slowlog_max_len, One<Count>, "Entries that SLOWLOG keeps").live(),
];
