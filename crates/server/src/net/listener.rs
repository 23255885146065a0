//! The sockets that clients connect to.

use std::fmt;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use holdover_engine::{Peer, Settings};
use rustls::ServerConfig;
use socket2::{Domain, SockAddr, Socket, TcpKeepalive, Type};

use super::tls;

/// The system lowers this to its own limit.
const QUEUE: i32 = 65535;
/// As in Redis, so that a client whose host vanished is let go.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(300))
    .with_interval(Duration::from_secs(100))
    .with_retries(3);

/// A client that was just accepted.
pub struct Arrival {
    pub socket: Socket,
    pub peer: Peer,
    pub tls: Option<Arc<ServerConfig>>,
}

/// One bound socket.
pub struct Listener {
    socket: Socket,
    place: Place,
    tls: Option<Arc<ServerConfig>>,
}

enum Place {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

impl Listener {
    /// Binds all that the settings ask for. Nobody can connect before [`Listener::open`], so a
    /// port in use shows before a long load, and no client waits through one.
    pub fn bind_all(settings: &Settings) -> Result<Vec<Self>> {
        let mut listeners = Vec::new();
        if let Some(port) = settings.tcp_port() {
            listeners.extend(Self::bind_port(&settings.bind, port, None)?);
        }
        if settings.tls_port != 0 {
            let tls = Some(tls::configure(settings)?);
            listeners.extend(Self::bind_port(&settings.bind, settings.tls_port, tls)?);
        }
        if let Some(path) = &settings.unixsocket {
            let listener = Self::bind_unix(path, settings.unixsocketperm);
            listeners
                .push(listener.with_context(|| format!("cannot listen on {}", path.display()))?);
        }
        ensure!(
            !listeners.is_empty(),
            "nowhere to listen: set 'port' or 'unixsocket'"
        );
        Ok(listeners)
    }

    /// Binds `port` on each address, as the `bind` setting spells them.
    pub fn bind_port(
        addresses: &[String],
        port: u16,
        tls: Option<Arc<ServerConfig>>,
    ) -> Result<Vec<Self>> {
        let mut listeners = Vec::new();
        for word in addresses {
            let host = word.strip_prefix('-').unwrap_or(word);
            let is_optional = host != word;
            match resolve(host, port).and_then(|address| Ok((bind_tcp(address)?, address))) {
                Ok((socket, address)) => {
                    listeners.push(Self {
                        socket,
                        place: Place::Tcp(address),
                        tls: tls.clone(),
                    });
                }
                Err(error) if error.kind() == ErrorKind::AddrInUse => bail!(
                    "cannot listen on {host} port {port}: it is already in use; \
                     stop what listens there, or choose another port"
                ),
                Err(error) if is_optional => tracing::debug!("not listening on {host}: {error}"),
                Err(error) => bail!("cannot listen on {host} port {port}: {error}"),
            }
        }
        Ok(listeners)
    }

    fn bind_unix(path: &Path, permissions: u32) -> Result<Self> {
        if let Ok(found) = fs::symlink_metadata(path) {
            ensure!(
                found.file_type().is_socket(),
                "it exists and is not a socket"
            );
            let is_stale = UnixStream::connect(path)
                .is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused);
            ensure!(is_stale, "it is already in use");
            fs::remove_file(path)?;
        }
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        socket.bind(&SockAddr::unix(path)?)?;
        let listener = Self {
            socket,
            place: Place::Unix(path.into()),
            tls: None,
        };
        // Redis reads 0 as "leave it to the umask".
        if permissions != 0 {
            fs::set_permissions(path, Permissions::from_mode(permissions))?;
        }
        Ok(listener)
    }

    /// Another handle on a TCP listener, for a server that does its own accepting.
    pub fn to_tcp(&self) -> io::Result<std::net::TcpListener> {
        self.socket.try_clone().map(Into::into)
    }

    /// Lets clients connect.
    pub fn open(&self) -> Result<()> {
        self.socket.set_nonblocking(true)?;
        self.socket
            .listen(QUEUE)
            .with_context(|| format!("cannot listen on {self}"))
    }

    /// Accepts clients until that fails, with `WouldBlock` if nobody is left waiting.
    pub fn accept_all(&self, mut take: impl FnMut(Arrival)) -> io::Error {
        loop {
            match self
                .socket
                .accept()
                .map(|(socket, remote)| self.prepare(socket, remote))
            {
                Ok(Ok(arrival)) => take(arrival),
                Ok(Err(error)) => tracing::debug!("a client left as it was accepted: {error}"),
                Err(error) => return error,
            }
        }
    }

    fn prepare(&self, socket: Socket, remote: SockAddr) -> io::Result<Arrival> {
        socket.set_nonblocking(true)?;
        let (address, local_address, is_loopback) = match (remote.as_socket(), &self.place) {
            (Some(remote), _) => {
                socket.set_tcp_nodelay(true)?;
                socket.set_tcp_keepalive(&KEEPALIVE)?;
                let local = socket.local_addr()?.as_socket().unwrap_or(remote);
                (
                    remote.to_string(),
                    local.to_string(),
                    remote.ip().is_loopback(),
                )
            }
            (None, place) => (format!("{place}:0"), format!("{place}:0"), true),
        };
        let peer = Peer {
            address,
            local_address,
            is_loopback,
            is_unix: remote.is_unix(),
            trusted: false,
        };
        Ok(Arrival {
            socket,
            peer,
            tls: self.tls.clone(),
        })
    }
}

/// Refuses to serve the network without a password, unless protected mode is off.
pub fn check_exposure(listeners: &[Listener], settings: &Settings) -> Result<()> {
    let is_exposed =
        |listener: &&Listener| matches!(listener.place, Place::Tcp(at) if !at.ip().is_loopback());
    match listeners.iter().find(is_exposed) {
        Some(exposed) if settings.protected_mode && settings.client_login().is_none() => bail!(
            "refusing to listen on {exposed} without a password; set 'requirepass', \
             or 'protected-mode no' if only trusted hosts can reach that address"
        ),
        _ => Ok(()),
    }
}

fn resolve(host: &str, port: u16) -> io::Result<SocketAddr> {
    match host {
        "*" => Ok((IpAddr::from(Ipv4Addr::UNSPECIFIED), port).into()),
        "::*" => Ok((IpAddr::from(Ipv6Addr::UNSPECIFIED), port).into()),
        // As in Redis, a name stands for its IPv4 address.
        _ => (host, port)
            .to_socket_addrs()?
            .min()
            .ok_or(ErrorKind::NotFound.into()),
    }
}

fn bind_tcp(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    // Loopback has no congestion, so the cheapest control will do. Failing to get it costs little.
    #[cfg(target_os = "linux")]
    if address.ip().is_loopback() {
        _ = socket.set_tcp_congestion(b"reno");
    }
    socket.bind(&address.into())?;
    Ok(socket)
}

impl AsRawFd for Listener {
    fn as_raw_fd(&self) -> RawFd {
        self.socket.as_raw_fd()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Place::Unix(path) = &self.place {
            // One that stays behind is removed at the next start.
            _ = fs::remove_file(path);
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(out),
            Self::Unix(path) => path.display().fmt(out),
        }
    }
}

impl fmt::Display for Listener {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "{}{}",
            self.place,
            if self.tls.is_some() { " (TLS)" } else { "" }
        )
    }
}
