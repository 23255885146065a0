//! Upstream URLs. A Sentinel URL lists several hosts, which general URL parsers refuse.
//!
//! Errors are fixed phrases that follow "the upstream URL": a mistyped URL can put its password anywhere.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use percent_encoding::percent_decode_str;

use crate::address::Address;
use crate::sentinel::Sentinels;

type Parsed<T> = Result<T, &'static str>;

pub(crate) struct Url {
    pub target: Target,
    pub uses_tls: bool,
    pub credentials: Option<Credentials>,
    pub database: usize,
}

pub(crate) enum Target {
    Tcp(Address),
    Unix(PathBuf),
    Sentinel(Arc<Sentinels>),
}

pub(crate) struct Credentials {
    pub user: Option<String>,
    pub password: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Scheme {
    Tcp,
    Unix,
    Sentinel,
}

/// What follows the `?`.
#[derive(Default)]
struct Query {
    database: Option<String>,
    sentinel_username: Option<String>,
    sentinel_password: Option<String>,
}

impl Url {
    pub fn parse(url: &str) -> Parsed<Self> {
        const SCHEMES: &str =
            "must start with redis://, rediss://, unix://, redis+sentinel:// or rediss+sentinel://";
        let (scheme, rest) = url.trim().split_once("://").ok_or(SCHEMES)?;
        let (scheme, uses_tls) = match scheme.to_ascii_lowercase().as_str() {
            "redis" | "valkey" => (Scheme::Tcp, false),
            "rediss" | "valkeys" => (Scheme::Tcp, true),
            "unix" | "redis+unix" => (Scheme::Unix, false),
            "redis+sentinel" => (Scheme::Sentinel, false),
            "rediss+sentinel" => (Scheme::Sentinel, true),
            _ => return Err(SCHEMES),
        };
        let (authority, tail) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        if scheme != Scheme::Unix && tail.contains('@') {
            return Err(
                "has an @ after its host; in a password write / as %2F, ? as %3F and @ as %40",
            );
        }
        let (path, query) = tail.split_once('?').unwrap_or((tail, ""));
        let query = Query::parse(query, scheme)?;
        let (user_info, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));

        let mut segments = path
            .split('/')
            .filter(|segment| scheme != Scheme::Unix && !segment.is_empty());
        let target = match scheme {
            Scheme::Tcp if hosts.contains(',') => {
                return Err(
                    "lists several hosts; name one node of a cluster, or use redis+sentinel://",
                );
            }
            Scheme::Tcp => Target::Tcp(Address::from_url(hosts, "6379")?),
            Scheme::Unix if !hosts.is_empty() || path.len() < 2 => {
                return Err("needs an absolute socket path, as in unix:///run/redis.sock");
            }
            Scheme::Unix => Target::Unix(decode(path)?.into()),
            Scheme::Sentinel => {
                let addresses = hosts
                    .split(',')
                    .map(|host| Address::from_url(host, "26379"))
                    .collect::<Parsed<_>>()?;
                let name = segments.next().ok_or(
                    "needs the primary's name, as in redis+sentinel://host:26379/mymaster",
                )?;
                let credentials = match (query.sentinel_username, query.sentinel_password) {
                    (Some(_), None) => {
                        return Err("has a sentinel_username but no sentinel_password");
                    }
                    (user, password) => password.map(|password| Credentials { user, password }),
                };
                Target::Sentinel(Arc::new(Sentinels::new(
                    addresses,
                    decode(name)?,
                    credentials,
                )))
            }
        };
        let database = match (segments.next(), query.database.as_deref()) {
            (None, None) => 0,
            (Some(_), Some(_)) => return Err("names its database twice"),
            (Some(number), None) | (None, Some(number)) => number
                .parse()
                .map_err(|_| "has a database that is not a number")?,
        };
        if segments.next().is_some() {
            return Err("has more in its path than a database number");
        }
        Ok(Self {
            target,
            uses_tls,
            credentials: Credentials::parse(user_info)?,
            database,
        })
    }
}

impl Credentials {
    /// As in redis-cli, a lone word before the `@` is the password.
    fn parse(user_info: &str) -> Parsed<Option<Self>> {
        let (user, password) = user_info.split_once(':').unwrap_or(("", user_info));
        if user.is_empty() && password.is_empty() {
            return Ok(None);
        }
        let user = (!user.is_empty()).then(|| decode(user)).transpose()?;
        Ok(Some(Self {
            user,
            password: decode(password)?,
        }))
    }
}

impl Query {
    fn parse(text: &str, scheme: Scheme) -> Parsed<Self> {
        let mut query = Self::default();
        for pair in text.split('&').filter(|pair| !pair.is_empty()) {
            let (field, value) = match (pair.split_once('='), scheme) {
                (Some(("db", value)), _) => (&mut query.database, value),
                (Some(("sentinel_username", value)), Scheme::Sentinel) => {
                    (&mut query.sentinel_username, value)
                }
                (Some(("sentinel_password", value)), Scheme::Sentinel) => {
                    (&mut query.sentinel_password, value)
                }
                (_, Scheme::Sentinel) => {
                    return Err(
                        "has a parameter other than db, sentinel_username and sentinel_password",
                    );
                }
                _ => {
                    return Err(
                        "has a parameter other than db; credentials go before the host, as user:password@",
                    );
                }
            };
            *field = Some(decode(value)?);
        }
        Ok(query)
    }
}

fn decode(text: &str) -> Parsed<String> {
    percent_decode_str(text)
        .decode_utf8()
        .map(Into::into)
        .map_err(|_| "has a percent escape that is not UTF-8")
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.uses_tls { "rediss" } else { "redis" };
        match &self.target {
            Target::Tcp(address) => write!(f, "{scheme}://{address}")?,
            Target::Unix(path) => write!(f, "unix://{}", path.display())?,
            Target::Sentinel(sentinels) => write!(f, "{scheme}+sentinel://{sentinels}")?,
        }
        match (self.database, &self.target) {
            (0, _) => Ok(()),
            (database, Target::Unix(_)) => write!(f, "?db={database}"),
            (database, _) => write!(f, "/{database}"),
        }
    }
}
