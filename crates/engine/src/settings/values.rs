//! The types of those settings that are not plain numbers or text.

use holdover_keyspace::Glob;

use super::SettingError;

/// A user name and password.
#[derive(Clone, PartialEq, Eq)]
pub struct Login {
    /// `None` is Redis's `default` user.
    pub user: Option<String>,
    pub password: String,
}

/// The globs of each key policy.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Policies {
    pub relaxed: Vec<Vec<u8>>,
    pub local: Vec<Vec<u8>>,
    pub mirror: Vec<Vec<u8>>,
    pub refill: Vec<Vec<u8>>,
    pub strict: Vec<Vec<u8>>,
}

impl Policies {
    pub(super) fn validate(&self) -> Result<(), SettingError> {
        for (name, globs) in [
            ("relaxed", &self.relaxed),
            ("local", &self.local),
            ("mirror", &self.mirror),
            ("refill", &self.refill),
            ("strict", &self.strict),
        ] {
            if let Some(limit) = globs.iter().find_map(|glob| Glob::new(glob).err()) {
                let reason = limit.0.into();
                return Err(SettingError::BadValue { name, reason });
            }
        }
        Ok(())
    }
}

/// How much unread output a client may have before it is disconnected. Zero means no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OutputLimit {
    pub hard_bytes: usize,
    /// Tolerated for `soft_seconds`.
    pub soft_bytes: usize,
    pub soft_seconds: u64,
}

/// The output limit of each kind of client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutputLimits {
    pub normal: OutputLimit,
    pub replica: OutputLimit,
    /// Covers all that a client did not ask for: messages, invalidations and `MONITOR` lines.
    pub pubsub: OutputLimit,
}

/// When the journal is synced to disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fsync {
    Always,
    EverySecond,
    Never,
}

/// The RDB file is saved once this many seconds have passed and this many writes were made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SavePoint {
    pub seconds: u32,
    pub writes: u32,
}

/// Whether TLS clients must present a certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientCertificates {
    Required,
    Optional,
    Ignored,
}

/// How the server's threads wait for their sockets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IoDriver {
    /// io_uring where the kernel allows it.
    Auto,
    Uring,
    Poll,
}

/// Who is told when the server is ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Supervisor {
    None,
    /// systemd, if that started the process.
    Auto,
    Systemd,
}

/// Redis's log levels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogLevel {
    Debug,
    Verbose,
    Notice,
    Warning,
    Nothing,
}

/// The form of log lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Text,
    Json,
}
