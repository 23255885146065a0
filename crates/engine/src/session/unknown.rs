//! Commands that holdover does not implement. With an upstream they pass through.

use std::fmt::Write;

use holdover_commands::{Error, args::is};
use holdover_resp::Reply;

use super::Session;

#[rustfmt::skip]
const UPSTREAM_ONLY: &[(&str, &[&str])] = &[
    ("consumer groups", &["xgroup", "xreadgroup", "xack", "xackdel", "xnack", "xpending", "xclaim", "xautoclaim"]),
    ("stream reports", &["xinfo"]),
    ("geo commands", &[
        "geoadd", "geodist", "geohash", "geopos", "georadius", "georadius_ro", "georadiusbymember",
        "georadiusbymember_ro", "geosearch", "geosearchstore",
    ]),
    ("HyperLogLog commands", &["pfadd", "pfcount", "pfmerge"]),
    ("functions", &["function", "fcall", "fcall_ro"]),
    ("ACL users", &["acl"]),
];

impl Session {
    /// Refuses an unknown command that has nowhere to go.
    pub(super) fn check_unknown(&mut self, args: &[&[u8]]) -> Result<(), Error> {
        // A web page can make a browser send HTTP here, with commands in the body.
        if is(args[0], "post") || is(args[0], "host:") {
            tracing::warn!(
                address = self.client.peer.address,
                "closing a client that sent HTTP"
            );
            self.client.kill();
            return Err(unknown(args));
        }
        if self.settings.upstream.is_some() {
            return Ok(());
        }
        answer(args, &mut Reply::default())
    }
}

/// Answers as a server with no functions and no modules would, or says why it cannot.
pub(crate) fn answer(args: &[&[u8]], reply: &mut Reply) -> Result<(), Error> {
    let starts_with = |name, subcommand| matches!(args, [first, second, ..] if is(first, name) && is(second, subcommand));
    if starts_with("function", "list") || starts_with("module", "list") {
        reply.array(0);
    } else if starts_with("function", "flush") {
        match args[2..] {
            [] => reply.ok(),
            [mode] if is(mode, "sync") || is(mode, "async") => reply.ok(),
            _ => {
                return Err(Error::new(
                    "ERR FUNCTION FLUSH only supports SYNC|ASYNC option",
                ));
            }
        }
    } else {
        return Err(needs_upstream(args[0]).unwrap_or_else(|| unknown(args)));
    }
    Ok(())
}

pub(crate) fn needs_upstream(name: &[u8]) -> Option<Error> {
    let (feature, _) = UPSTREAM_ONLY
        .iter()
        .find(|(_, names)| names.iter().any(|known| is(name, known)))?;
    let name = Error::quote(name).to_lowercase();
    Some(Error::new(format!(
        "ERR '{name}' needs an upstream: holdover passes {feature} through to Redis or Valkey (see --upstream)"
    )))
}

pub(crate) fn unknown(args: &[&[u8]]) -> Error {
    const QUOTED_BYTES: usize = 128;
    let mut quoted = String::new();
    for arg in &args[1..] {
        let Some(room @ 1..) = QUOTED_BYTES.checked_sub(quoted.len()) else {
            break;
        };
        _ = write!(quoted, "'{}' ", Error::quote(&arg[..arg.len().min(room)]));
    }
    let lead = if quoted.is_empty() {
        ""
    } else {
        ", with args beginning with: "
    };
    Error::new(format!(
        "ERR unknown command '{}'{lead}{quoted}",
        Error::quote(args[0])
    ))
}
