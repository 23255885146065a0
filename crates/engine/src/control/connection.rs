//! The handshake, and other commands about the connection itself.

use holdover_commands::{
    Error,
    args::{self, is},
};
use holdover_resp::{Protocol, Reply, parse_integer};
use subtle::ConstantTimeEq;

use super::{REDIS_VERSION, client::parse_name, write_texts};
use crate::{
    Engine, Session,
    attention::Attention,
    catalog::{Action, Entry, entry},
};

pub(crate) const COMMANDS: &[Entry] = &[
    entry("auth", -2, Action::Session(auth)),
    entry("echo", 2, Action::Plain(echo)),
    entry("hello", -1, Action::Session(hello)),
    entry("ping", -1, Action::Plain(ping)),
    entry("quit", -1, Action::Immediate(quit)),
    entry("reset", 1, Action::Immediate(reset)),
    entry("select", 2, Action::Session(select)),
    entry("time", 1, Action::Plain(time)),
];

const DEFAULT_USER: &str = "default";

fn auth(session: &mut Session, args: &[&[u8]]) -> Result<(), Error> {
    match args[1..] {
        [_] if session.settings.client_login().is_none() => {
            return Err(Error::new(
                "ERR AUTH <password> called without any password configured for the default user. Are you sure your configuration is correct?",
            ));
        }
        [password] => session.log_in(DEFAULT_USER.as_bytes(), password)?,
        [user, password] => session.log_in(user, password)?,
        _ => return Err(Error::Syntax),
    }
    session.reply.ok();
    Ok(())
}

impl Session {
    /// The name of the one user that this node has.
    pub(super) fn user_name(&self) -> String {
        let named = self.settings.client_login().and_then(|login| login.user);
        named.unwrap_or_else(|| DEFAULT_USER.into())
    }

    fn log_in(&mut self, user: &[u8], password: &[u8]) -> Result<(), Error> {
        let login = self.settings.client_login();
        let is_password = login.is_none_or(|login| is_secret(password, login.password.as_bytes()));
        if !(is_password & is_secret(user, self.user_name().as_bytes())) {
            return Err(Error::new(
                "WRONGPASS invalid username-password pair or user is disabled.",
            ));
        }
        self.is_authenticated = true;
        Ok(())
    }
}

/// Whether `guess` is `secret`, in a time that depends on neither the secret nor its length.
pub fn is_secret(guess: &[u8], secret: &[u8]) -> bool {
    let stretched: Vec<u8> = secret.iter().cycle().take(guess.len()).copied().collect();
    (guess.ct_eq(&stretched) & guess.len().ct_eq(&secret.len())).into()
}

fn hello(session: &mut Session, args: &[&[u8]]) -> Result<(), Error> {
    let protocol = match args.get(1).map(|version| parse_integer(version)) {
        None => session.reply.protocol(),
        Some(Some(2)) => Protocol::Resp2,
        Some(Some(3)) => Protocol::Resp3,
        Some(Some(_)) => return Err(Error::new("NOPROTO unsupported protocol version")),
        Some(None) => {
            return Err(Error::new(
                "ERR Protocol version is not an integer or out of range",
            ));
        }
    };
    let (mut credentials, mut name) = (None, None);
    let mut options = args.get(2..).unwrap_or_default();
    loop {
        options = match options {
            [] => break,
            [option, user, password, rest @ ..] if is(option, "auth") => {
                credentials = Some((user, password));
                rest
            }
            [option, value, rest @ ..] if is(option, "setname") => {
                name = Some(parse_name("Client names", value)?);
                rest
            }
            [option, ..] => {
                return Err(Error::new(format!(
                    "ERR Syntax error in HELLO option '{}'",
                    Error::quote(option)
                )));
            }
        };
    }
    if let Some((user, password)) = credentials {
        session.log_in(user, password)?;
    }
    if !session.is_authenticated {
        return Err(Error::new(
            "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and select the RESP protocol version at the same time",
        ));
    }
    if let Some(name) = name {
        session.client.profile.lock().name = name;
    }
    session.set_protocol(protocol);
    write_greeting(session);
    Ok(())
}

/// Clients switch features on only for a server that calls itself `redis`.
fn write_greeting(session: &mut Session) {
    let is_replica = session.engine.attention.get().has_any(Attention::READ_ONLY);
    let reply = &mut session.reply;
    reply.map(7);
    write_texts(
        reply,
        &["server", "redis", "version", REDIS_VERSION, "proto"],
    );
    reply.integer(if reply.protocol() == Protocol::Resp3 {
        3
    } else {
        2
    });
    reply.bulk(b"id");
    reply.integer(session.client.id as i64);
    write_texts(
        reply,
        &[
            "mode",
            "standalone",
            "role",
            if is_replica { "replica" } else { "master" },
            "modules",
        ],
    );
    reply.array(0);
}

fn echo(_: &Engine, reply: &mut Reply, args: &[&[u8]]) -> Result<(), Error> {
    reply.bulk(args[1]);
    Ok(())
}

fn ping(_: &Engine, reply: &mut Reply, args: &[&[u8]]) -> Result<(), Error> {
    match args[1..] {
        [] => reply.simple("PONG"),
        [text] => reply.bulk(text),
        _ => return Err(Error::Arity),
    }
    Ok(())
}

fn quit(session: &mut Session, _: &[&[u8]]) -> Result<(), Error> {
    session.reply.ok();
    session.is_closing = true;
    Ok(())
}

fn reset(session: &mut Session, _: &[&[u8]]) -> Result<(), Error> {
    session.start_afresh();
    let mut profile = session.client.profile.lock();
    profile.name.clear();
    profile.no_evict = false;
    session.reply.simple("RESET");
    Ok(())
}

fn select(session: &mut Session, args: &[&[u8]]) -> Result<(), Error> {
    session.db = args::database(args[1])?;
    session.reply.ok();
    Ok(())
}

fn time(engine: &Engine, reply: &mut Reply, _: &[&[u8]]) -> Result<(), Error> {
    let micros = engine.clock.now_micros();
    super::write_bulks(
        reply,
        &[micros / 1_000_000, micros % 1_000_000].map(|part| part.to_string()),
    );
    Ok(())
}
