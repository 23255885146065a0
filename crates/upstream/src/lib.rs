//! How holdover reaches its upstream: URLs, TCP and Unix sockets, TLS, and Sentinel.
//!
//! This crate hands out connected byte streams. What is said on them, from `HELLO` on, is the caller's business.
//!
//! ```
//! use holdover_upstream::{TlsOptions, Upstream};
//!
//! let upstream = Upstream::parse("redis://app:s%40fe@cache.internal/2", TlsOptions::default())?;
//! assert_eq!(upstream.credentials(), Some((Some("app"), "s@fe")));
//! assert_eq!(upstream.to_string(), "redis://cache.internal:6379/2");
//! # Ok::<(), holdover_upstream::Error>(())
//! ```

mod address;
mod sentinel;
mod tls;
mod transport;
mod url;
mod wire;

use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, future, io};

use address::Address;
use sentinel::Sentinels;
pub use tls::TlsOptions;
pub use transport::{Duplex, Stream, Transport};
use url::{Target, Url};
pub use wire::Wire;

/// Why an upstream's description cannot be used. No message repeats the URL, which may hold a password.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The URL is malformed.
    #[error("the upstream URL {0}")]
    Url(&'static str),
    /// A certificate or key file cannot be used.
    #[error("cannot use {} for TLS: {cause}", path.display())]
    TlsFile {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// The TLS settings do not fit together.
    #[error("cannot set up outgoing TLS: {0}")]
    Tls(String),
}

/// A Redis or Valkey deployment, and the way to it. Cheap to clone.
///
/// `Display` and `Debug` give a normalised URL without credentials.
#[derive(Clone)]
pub struct Upstream {
    url: Arc<Url>,
    transport: Transport,
}

impl Upstream {
    /// Reads a URL and the TLS files that go with it. It touches no network.
    ///
    /// | Form | |
    /// |---|---|
    /// | `redis://[[user:]password@]host[:port][/db]` | `rediss://` for TLS; `valkey://` and `valkeys://` mean the same |
    /// | `unix://[[user:]password@]/path[?db=N]` | also `redis+unix://` |
    /// | `redis+sentinel://[[user:]password@]host[:port],host[:port]/name[/db]` | `rediss+sentinel://` for TLS |
    ///
    /// Sentinels that want a password get `?sentinel_password=` and, with ACLs, `&sentinel_username=`.
    pub fn parse(url: &str, tls: TlsOptions) -> Result<Self, Error> {
        let url = Url::parse(url).map_err(Error::Url)?;
        if !url.uses_tls && tls != TlsOptions::default() {
            return Err(Error::Url(
                "must start with rediss:// when TLS files are given",
            ));
        }
        let transport = Transport::new(url.uses_tls.then_some(&tls))?;
        Ok(Self {
            url: Arc::new(url),
            transport,
        })
    }

    /// The user name, if any, and the password for the data server.
    pub fn credentials(&self) -> Option<(Option<&str>, &str)> {
        let credentials = self.url.credentials.as_ref()?;
        Some((credentials.user.as_deref(), &credentials.password))
    }

    /// The database that the URL names, or 0.
    pub fn database(&self) -> usize {
        self.url.database
    }

    /// Whether the upstream is reached through a Unix socket.
    pub fn is_unix(&self) -> bool {
        matches!(self.url.target, Target::Unix(_))
    }

    /// Opens a connection to the primary, resolving names and asking the Sentinels afresh.
    ///
    /// The caller sets the time limit.
    pub async fn connect(&self) -> io::Result<Stream> {
        match &self.url.target {
            Target::Tcp(address) => self.transport.connect(address).await,
            Target::Unix(path) => transport::connect_unix(path).await,
            Target::Sentinel(sentinels) => {
                let primary = Sentinels::follow(sentinels, &self.transport).await?;
                self.transport.connect(&primary).await
            }
        }
    }

    /// Opens a connection to a cluster node, named `host:port` as in `MOVED`. An empty host means the URL's own.
    ///
    /// Managed clusters name their nodes by IP address and give all one certificate, so a certificate for the URL's
    /// host will do too.
    pub async fn connect_to(&self, node: &str) -> io::Result<Stream> {
        let invalid = || {
            io::Error::new(
                io::ErrorKind::InvalidInput,
                format!("{node:?} is not host:port"),
            )
        };
        let (host, port) = node.rsplit_once(':').ok_or_else(invalid)?;
        let seed = match &self.url.target {
            Target::Tcp(seed) => Some(&*seed.host),
            Target::Unix(_) | Target::Sentinel(_) => None,
        };
        let host = seed
            .filter(|_| host.is_empty())
            .unwrap_or(host.trim_matches(['[', ']']));
        let address = Address::new(host, port).map_err(|_| invalid())?;
        match (self.transport.connect(&address).await, seed) {
            // This kind is how tokio-rustls reports a failed handshake.
            (Err(error), Some(seed)) if error.kind() == io::ErrorKind::InvalidData => {
                self.transport.connect_as(&address, seed).await
            }
            (outcome, _) => outcome,
        }
    }

    /// Resolves once each time that the Sentinels name another primary, after the first [`connect`](Self::connect).
    /// Without Sentinels it never resolves.
    ///
    /// It holds a connection to each Sentinel, so keep one such future for as long as the link lives.
    pub async fn primary_changed(&self) {
        match &self.url.target {
            Target::Sentinel(sentinels) => {
                Sentinels::await_failover(sentinels, &self.transport).await
            }
            Target::Tcp(_) | Target::Unix(_) => future::pending().await,
        }
    }
}

impl fmt::Display for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url.fmt(f)
    }
}

impl fmt::Debug for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Upstream({self})")
    }
}
