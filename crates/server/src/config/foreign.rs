//! Settings of Redis and Valkey that holdover lacks. One that only tunes is ignored aloud; one
//! that guards access or data stops start-up, unless its value asks for what holdover does anyway.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use anyhow::{Result, bail};
use holdover_engine::settings::Row;

/// Settings whose absence would let somebody in, or lose or mislead about data.
struct Guard {
    names: &'static str,
    /// The values that holdover honours without having the setting.
    harmless: &'static [&'static str],
    reason: &'static str,
}

#[rustfmt::skip]
const GUARDS: &[Guard] = &[
    Guard { names: "user aclfile", harmless: &[""], reason: "holdover has no ACL users; protect it with 'requirepass'" },
    Guard { names: "rename-command", harmless: &[], reason: "holdover cannot rename or hide commands" },
    Guard { names: "loadmodule", harmless: &[], reason: "holdover loads no modules" },
    Guard { names: "sentinel", harmless: &[], reason: "holdover is no Sentinel; follow one with 'upstream redis+sentinel://...'" },
    Guard { names: "cluster-enabled", harmless: &["no"], reason: "holdover is no cluster node; put it in front of a cluster with 'upstream'" },
    Guard { names: "min-replicas-to-write min-slaves-to-write", harmless: &["0"], reason: "holdover accepts writes however few replicas it has; use WAIT" },
    Guard { names: "replica-read-only slave-read-only", harmless: &["yes"], reason: "holdover's replicas are always read-only" },
    Guard { names: "replica-serve-stale-data slave-serve-stale-data", harmless: &["yes"], reason: "holdover's replicas answer reads while their primary is away" },
    Guard { names: "tls-replication tls-cluster", harmless: &["no"], reason: "holdover does not replicate over TLS" },
    Guard { names: "tls-protocols", harmless: &["TLSv1.2 TLSv1.3", "TLSv1.3 TLSv1.2"], reason: "holdover always offers TLS 1.2 and 1.3" },
    Guard { names: "tls-ciphers tls-ciphersuites", harmless: &[""], reason: "holdover's cipher suites are fixed" },
    Guard { names: "tls-ca-cert-dir", harmless: &[""], reason: "put the authorities in one file and name it in 'tls-ca-cert-file'" },
    Guard { names: "tls-key-file-pass", harmless: &[""], reason: "holdover reads only keys that are not encrypted" },
    Guard { names: "tls-auth-clients-user", harmless: &["off"], reason: "holdover has no ACL users" },
    Guard { names: "unixsocketgroup", harmless: &[""], reason: "the socket has the group of its folder or of the process" },
    Guard { names: "primaryauth", harmless: &[""], reason: "holdover calls it 'masterauth'" },
    Guard { names: "primaryuser", harmless: &[""], reason: "holdover calls it 'masteruser'" },
    Guard { names: "appendfilename", harmless: &["appendonly.aof"], reason: "holdover would overlook Redis's append-only files under this name; run SAVE in Redis, then remove this line" },
    Guard { names: "appenddirname", harmless: &["appendonlydir"], reason: "holdover would overlook Redis's append-only files in this folder; run SAVE in Redis, then remove this line" },
    Guard { names: "databases", reason: "holdover has 16 databases",
        harmless: &["1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11", "12", "13", "14", "15", "16"] },
];

/// From Redis 5 to 8.8 and Valkey 9.1. A name that is in no list is taken for a typing mistake.
const TUNING: &str = "
    acl-pubsub-default acllog-max-len active-defrag-cycle-max active-defrag-cycle-min
    active-defrag-cycle-us active-defrag-ignore-bytes active-defrag-max-scan-fields
    active-defrag-threshold-lower active-defrag-threshold-upper active-expire-effort activedefrag
    activerehashing always-show-logo aof-load-corrupt-tail-max-size aof-load-truncated
    aof-rewrite-cpulist aof-rewrite-incremental-fsync aof-timestamp-enabled aof-use-rdb-preamble
    aof_rewrite_cpulist array-slice-size array-sparse-kmax array-sparse-kmin
    availability-zone bgsave-cpulist
    bgsave_cpulist bind-source-addr bio-cpulist bio_cpulist cluster-allow-pubsubshard-when-down
    cluster-allow-reads-when-down cluster-allow-replica-migration cluster-announce-bus-port
    cluster-announce-hostname cluster-announce-ip cluster-announce-port cluster-announce-tls-port
    cluster-config-file cluster-link-sendbuf-limit cluster-migration-barrier cluster-node-timeout
    cluster-port cluster-preferred-endpoint-type cluster-replica-no-failover
    cluster-replica-validity-factor cluster-require-full-coverage cluster-slave-validity-factor
    commandlog-execution-slower-than commandlog-large-reply-max-len
    commandlog-large-request-max-len commandlog-reply-larger-than commandlog-request-larger-than
    commandlog-slow-execution-max-len crash-log-enabled crash-memcheck-enabled disable-thp
    dual-channel-replication-enabled dynamic-hz enable-debug-command enable-module-command
    enable-protected-configs events-per-io-thread extended-redis-compatibility
    hash-max-listpack-entries hash-max-listpack-value hash-max-ziplist-entries
    hash-max-ziplist-value hash-seed hide-user-data-from-log hll-sparse-max-bytes hz ignore-warnings
    io-threads io-threads-do-reads jemalloc-bg-thread key-memory-histograms
    latency-monitor-threshold latency-tracking latency-tracking-info-percentiles
    lazyfree-lazy-eviction lazyfree-lazy-expire lazyfree-lazy-server-del lazyfree-lazy-user-del
    lazyfree-lazy-user-flush lfu-decay-time lfu-log-factor list-compress-depth
    list-max-listpack-size list-max-ziplist-entries list-max-ziplist-size list-max-ziplist-value
    locale-collate log-timestamp-format lookahead lua-replicate-commands
    max-new-connections-per-cycle max-new-tls-connections-per-cycle maxmemory-clients
    maxmemory-eviction-tenacity maxmemory-samples min-replicas-max-lag min-slaves-max-lag mptcp
    no-appendfsync-on-rewrite oom-score-adj oom-score-adj-values prefetch-batch-max-size
    proc-title-template propagation-error-behavior proto-max-bulk-len rdb-del-sync-files
    rdb-save-incremental-fsync rdb-version-check rdbchecksum rdbcompression repl-backlog-ttl
    repl-disable-tcp-nodelay repl-diskless-load repl-diskless-sync repl-diskless-sync-delay
    repl-diskless-sync-max-replicas repl-mptcp repl-ping-replica-period repl-ping-slave-period
    repl-timeout replica-announce-ip replica-announce-port replica-announced
    replica-full-sync-buffer-limit replica-ignore-disk-write-errors replica-ignore-maxmemory
    replica-lazy-flush replica-priority sanitize-dump-payload server-cpulist server_cpulist
    set-max-intset-entries set-max-listpack-entries set-max-listpack-value set-proc-title
    shutdown-on-sigint shutdown-on-sigterm shutdown-timeout slave-announce-ip slave-announce-port
    slave-ignore-maxmemory slave-lazy-flush slave-priority slowlog-entry-max-argc
    slowlog-entry-max-string-len socket-mark-id stop-writes-on-bgsave-error stream-idmp-duration
    stream-idmp-maxsize stream-node-max-bytes stream-node-max-entries syslog-enabled
    syslog-facility syslog-ident tcp-backlog tcp-keepalive tls-auto-reload-interval
    tls-client-cert-file tls-client-key-file tls-client-key-file-pass tls-dh-params-file
    tls-prefer-server-ciphers tls-session-cache-size tls-session-cache-timeout tls-session-caching
    vset-force-single-threaded-execution zset-max-listpack-entries zset-max-listpack-value
    zset-max-ziplist-entries zset-max-ziplist-value";

static NAMES: LazyLock<BTreeSet<&str>> = LazyLock::new(|| {
    let lists = GUARDS.iter().map(|guard| guard.names).chain([TUNING]);
    let names = lists.flat_map(str::split_whitespace);
    names.filter(|name| Row::find(name).is_none()).collect()
});

/// Every such setting.
pub fn names() -> impl Iterator<Item = &'static str> {
    NAMES.iter().copied()
}

fn find(name: &str) -> Option<&'static str> {
    NAMES.get(name.to_ascii_lowercase().as_str()).copied()
}

/// Whether Redis or Valkey has this setting.
pub fn is_known(name: &str) -> bool {
    find(name).is_some()
}

/// Gives the setting's name if it is safe to ignore with this value.
pub fn check(name: &str, words: &[Vec<u8>]) -> Result<&'static str> {
    let Some(name) = find(name) else {
        // Only the start, since `requirepass=secret` is one word.
        let is_in_name = |letter: &char| letter.is_alphanumeric() || "-_".contains(*letter);
        let start: String = name.chars().take_while(is_in_name).take(64).collect();
        match name[start.len()..].chars().next() {
            Some(sign) => {
                bail!("expected a name, a space and a value, but {sign:?} follows '{start}'")
            }
            None => bail!("unknown setting '{start}'"),
        }
    };
    let value = words.join(&b' ');
    let is_value = |known: &&str| value.eq_ignore_ascii_case(known.as_bytes());
    match GUARDS
        .iter()
        .find(|guard| guard.names.split(' ').any(|known| known == name))
    {
        Some(guard) if !guard.harmless.iter().any(is_value) => {
            bail!("'{name}' cannot be honoured: {}", guard.reason)
        }
        _ => Ok(name),
    }
}
