//! Loopback ports that parallel tests, in any process, never share.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::ops::Range;

/// Below the range that systems hand to outgoing connections, so none of those takes the port
/// while its server is down.
const CANDIDATES: Range<u16> = 12_000..32_000;

/// A TCP port that is reserved until this is dropped, whether or not anything listens on it.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    /// The UDP port of the same number is the lock; the system frees it however the test ends.
    _lock: UdpSocket,
}

impl Port {
    /// Reserves a port on which nothing listens.
    pub fn reserve() -> Self {
        let claim = |_| {
            let address = SocketAddr::from((Ipv4Addr::LOCALHOST, fastrand::u16(CANDIDATES)));
            let _lock = UdpSocket::bind(address).ok()?;
            can_listen(address).then_some(Self { address, _lock })
        };
        CANDIDATES
            .clone()
            .find_map(claim)
            .expect("no loopback port is free")
    }

    /// The port's number.
    pub fn number(&self) -> u16 {
        self.address.port()
    }

    /// The port on 127.0.0.1.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// `redis://127.0.0.1:PORT`
    pub fn url(&self) -> String {
        format!("redis://{}", self.address)
    }
}

fn can_listen(address: SocketAddr) -> bool {
    let _no_forks = crate::process::hold_forks();
    TcpListener::bind(address).is_ok()
}
