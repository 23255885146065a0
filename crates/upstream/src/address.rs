//! A host and a port.

use std::fmt;
use std::net::Ipv6Addr;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Address {
    /// A name or an IP address, without brackets.
    pub host: String,
    pub port: u16,
}

impl Address {
    pub fn new(host: &str, port: &str) -> Result<Self, &'static str> {
        if host.is_empty() {
            return Err("names no host");
        }
        let is_name = host
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
        if !is_name && host.parse::<Ipv6Addr>().is_err() {
            return Err("has a host that is neither a name nor an IP address");
        }
        let port = port
            .parse()
            .ok()
            .filter(|&port| port != 0)
            .ok_or("has a port that is not a number from 1 to 65535")?;
        Ok(Self {
            host: host.to_ascii_lowercase(),
            port,
        })
    }

    /// Reads `host`, `host:port`, `[v6]` or `[v6]:port`.
    pub fn from_url(text: &str, default_port: &str) -> Result<Self, &'static str> {
        let (host, port) = match text.rsplit_once(':') {
            Some(parts) if !text.ends_with(']') => parts,
            _ => (text, default_port),
        };
        match host
            .strip_prefix('[')
            .and_then(|host| host.strip_suffix(']'))
        {
            Some(host) => Self::new(host, port),
            None if host.contains(':') => {
                Err("needs brackets around an IPv6 address, as in redis://[::1]:6379")
            }
            None => Self::new(host, port),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}
