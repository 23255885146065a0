//! Opens sockets.

use std::fmt::Display;
use std::io;
use std::path::Path;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::pki_types::ServerName;

use crate::address::Address;
use crate::{Error, TlsOptions, Wire};

/// What every kind of connection can do.
pub trait Duplex: AsyncRead + AsyncWrite + Send + Sync + Unpin {
    /// Takes the connection out of its runtime.
    fn into_wire(self: Box<Self>) -> io::Result<Wire>;
}

impl Duplex for TcpStream {
    fn into_wire(self: Box<Self>) -> io::Result<Wire> {
        Ok(Wire::new(self.into_std()?, None))
    }
}

impl Duplex for UnixStream {
    fn into_wire(self: Box<Self>) -> io::Result<Wire> {
        Ok(Wire::new(self.into_std()?, None))
    }
}

impl Duplex for TlsStream<TcpStream> {
    fn into_wire(self: Box<Self>) -> io::Result<Wire> {
        let (socket, tls) = self.into_inner();
        Ok(Wire::new(socket.into_std()?, Some(tls)))
    }
}

/// A connection over TCP, TLS or a Unix socket. TLS buffers, so flush after writing.
pub type Stream = Box<dyn Duplex>;

/// TCP, with or without TLS.
#[derive(Clone)]
pub struct Transport {
    tls: Option<TlsConnector>,
}

impl Transport {
    /// Plain TCP, or TLS with these files.
    pub fn new(tls: Option<&TlsOptions>) -> Result<Self, Error> {
        Ok(Self {
            tls: tls.map(TlsOptions::connector).transpose()?,
        })
    }

    /// Connects to a name, or to an IP address without brackets.
    pub async fn connect_host(&self, host: &str, port: u16) -> io::Result<Stream> {
        self.connect(&Address {
            host: host.into(),
            port,
        })
        .await
    }

    pub(crate) async fn connect(&self, address: &Address) -> io::Result<Stream> {
        self.connect_as(address, &address.host).await
    }

    /// Over TLS, the server must show a certificate for `name`.
    pub(crate) async fn connect_as(&self, address: &Address, name: &str) -> io::Result<Stream> {
        self.open(address, name)
            .await
            .map_err(|error| naming(address, error))
    }

    async fn open(&self, address: &Address, name: &str) -> io::Result<Stream> {
        let socket = TcpStream::connect((address.host.as_str(), address.port)).await?;
        socket.set_nodelay(true)?;
        // What a dropped connection has not sent must not arrive after newer writes.
        socket.set_zero_linger()?;
        let Some(tls) = &self.tls else {
            return Ok(Box::new(socket));
        };
        let name = ServerName::try_from(name.to_owned()).map_err(io::Error::other)?;
        Ok(Box::new(tls.connect(name, socket).await?))
    }
}

pub(crate) async fn connect_unix(path: &Path) -> io::Result<Stream> {
    Ok(Box::new(
        UnixStream::connect(path)
            .await
            .map_err(|error| naming(path.display(), error))?,
    ))
}

fn naming(place: impl Display, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot connect to {place}: {error}"))
}
