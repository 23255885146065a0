//! A replica's side: one link to the primary, from the handshake until it breaks.

mod apply;
mod wire;

use std::{
    io::{self, Read, Write},
    sync::atomic::Ordering::Relaxed,
};

use holdover_commands::{Effects, Host};
use holdover_keyspace::DATABASES;
use holdover_rdb::Fault;
use holdover_resp::encode_command;
use parking_lot::MutexGuard;

use self::{apply::Applier, wire::Wire};
use super::{Link, Primary, State};
use crate::{Engine, host::EngineHost, persistence::DiskError};

/// Valkey sends hash-field deadlines only to a replica that names a version with them.
const VALKEY_VERSION: &str = "9.1.0";

/// Why a link ended.
enum Ending {
    /// This node no longer follows that primary.
    Dismissed,
    /// It is worth trying again.
    Failed(String),
    /// Going on would leave out some of the primary's data.
    Stopped(String),
}

impl From<io::Error> for Ending {
    fn from(error: io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

/// The engine, for as long as it follows one primary.
#[derive(Clone, Copy)]
struct Follower<'e> {
    engine: &'e Engine,
    primary: &'e Primary,
}

impl Engine {
    /// Follows `primary` over what `connect` opens, until the link breaks; the cause is logged.
    /// Reads on it should fail after [`TIMEOUT`](super::TIMEOUT). One call runs at a time.
    pub fn follow<S: Read + Write>(
        &self,
        primary: &Primary,
        connect: impl FnOnce() -> io::Result<S>,
    ) {
        let follower = Follower {
            engine: self,
            primary,
        };
        let Err(ending) = connect()
            .map_err(Ending::from)
            .and_then(|stream| follower.run(Wire::new(stream)));
        follower.end(ending);
    }

    /// What is to be written to the primary once a second, beside [`follow`](Self::follow).
    pub fn heartbeat(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        match self
            .replication
            .state
            .lock()
            .following
            .as_ref()
            .map(|following| (&following.link, following.committed))
        {
            Some((Link::Up, offset)) => {
                encode_command(&mut bytes, &["REPLCONF", "ACK", &offset.to_string()])
            }
            Some((Link::Transfer, _)) => bytes.push(b'\n'),
            _ => {}
        }
        bytes
    }
}

impl<'e> Follower<'e> {
    /// Whether the link may still write. With a stripe held, that cannot end by a change of role.
    fn is_current(&self) -> bool {
        self.engine.replication.term.load(Relaxed) == self.primary.term
    }

    fn state(&self) -> Result<MutexGuard<'e, State>, Ending> {
        Some(self.engine.replication.state.lock())
            .filter(|_| self.is_current())
            .ok_or(Ending::Dismissed)
    }

    /// Notes that the primary was heard and that the stream so far is committed. Gives the offset.
    fn report(&self, link: Link) -> Result<u64, Ending> {
        let state = &mut *self.state()?;
        let following = state.following.as_mut().ok_or(Ending::Dismissed)?;
        if link == Link::Up {
            (following.heard_at, following.failure) = (Some(state.clock.now()), None);
        }
        (following.link, following.committed) = (link, state.history.end);
        Ok(state.history.end)
    }

    fn run(self, mut wire: Wire<impl Read + Write>) -> Result<std::convert::Infallible, Ending> {
        self.report(Link::Handshake)?;
        self.introduce(&mut wire)?;
        self.synchronise(&mut wire)?;
        let mut applier = Applier::new(self, self.state()?.history.db.unwrap_or(0));
        loop {
            let consumed = applier.apply(wire.unread())?;
            wire.consume(consumed);
            self.engine.commit().map_err(io::Error::other)?;
            let offset = self.report(Link::Up)?;
            if std::mem::take(&mut applier.owes_acknowledgement) {
                wire.send(&["REPLCONF", "ACK", &offset.to_string()])?;
            }
            wire.fill()?;
        }
    }

    fn introduce(&self, wire: &mut Wire<impl Read + Write>) -> Result<(), Ending> {
        // A server that turns a client away says why at once, and then hangs up.
        let greeting = wire.ask(&["PING"])?;
        if greeting.starts_with("-DENIED") || greeting.starts_with("-ERR max number") {
            return Err(Ending::Failed(format!(
                "the primary said: {}",
                &greeting[1..]
            )));
        }
        let settings = self.engine.settings();
        if let Some(password) = &settings.masterauth {
            let login: Vec<&str> = ["AUTH"]
                .into_iter()
                .chain(settings.masteruser.as_deref())
                .chain([&**password])
                .collect();
            // Only the error's code is repeated, since a server may quote what it was sent.
            if let Some(error) = wire.ask(&login)?.strip_prefix('-') {
                let code = error.split(' ').next().unwrap_or_default();
                return Err(Ending::Failed(format!(
                    "the primary rejected masterauth ({code})"
                )));
            }
        }
        // Each is optional, and a primary that does not know one says so and goes on.
        wire.ask(&[
            "REPLCONF",
            "listening-port",
            &settings.tcp_port().unwrap_or(0).to_string(),
        ])?;
        wire.ask(&["REPLCONF", "capa", "eof", "capa", "psync2"])?;
        wire.ask(&["REPLCONF", "version", VALKEY_VERSION])?;
        Ok(())
    }

    fn synchronise(&self, wire: &mut Wire<impl Read + Write>) -> Result<(), Ending> {
        let (own_id, next) = match &self.state()?.history {
            history if history.is_kept() => (history.id.clone(), (history.end + 1).to_string()),
            _ => ("?".into(), "-1".into()),
        };
        let answer = wire.ask(&["PSYNC", &own_id, &next])?;
        match answer.split(' ').collect::<Vec<_>>()[..] {
            ["+FULLRESYNC", id, offset] if let Ok(offset @ 0..) = offset.parse::<i64>() => {
                self.load(wire, id, offset as u64)
            }
            ["+CONTINUE", ref new_id @ ..] if own_id != "?" => {
                if let Some(id) = new_id.first().filter(|id| **id != own_id) {
                    let mut state = self.state()?;
                    state.history.branch((*id).into());
                    state.drop_replicas();
                }
                tracing::info!("resumed following the primary");
                Ok(())
            }
            ["-NOAUTH", ..] => Err(Ending::Failed(
                "the primary wants a password: set masterauth".into(),
            )),
            _ => Err(Ending::Failed(format!(
                "the primary answered PSYNC with: {answer}"
            ))),
        }
    }

    fn load(
        &self,
        wire: &mut Wire<impl Read + Write>,
        id: &str,
        offset: u64,
    ) -> Result<(), Ending> {
        let engine = self.engine;
        self.report(Link::Transfer)?;
        let outcome = engine.persistence.replace_data(
            &engine.keyspace,
            &mut wire.snapshot()?,
            || self.state().map(|mut state| state.forget_history()).is_ok(),
            |view, file| {
                let db = file
                    .aux("repl-stream-db")
                    .and_then(|db| holdover_commands::args::at_least(db, 0));
                engine.replication.state.lock().history.adopt(
                    id.into(),
                    offset,
                    db.filter(|db| *db < DATABASES).unwrap_or(0),
                );
                let mut effects = Effects::default();
                let mut host = EngineHost::new(engine, None, &mut effects);
                (0..DATABASES).for_each(|db| host.swapped(db, db));
                host.finish(view, &mut effects);
            },
        );
        match outcome {
            Ok(true) => tracing::info!("loaded the primary's data, and now following it"),
            Ok(false) => return Err(Ending::Dismissed),
            Err(DiskError::Transfer(error))
                if matches!(error.fault, Fault::Unsupported(_) | Fault::Version(_)) =>
            {
                return Err(Ending::Stopped(error.to_string()));
            }
            Err(error) => return Err(Ending::Failed(error.to_string())),
        }
        Ok(())
    }

    fn end(&self, ending: Ending) {
        let Ok(mut state) = self.state() else { return };
        let Some(following) = &mut state.following else {
            return;
        };
        let Primary { host, port, .. } = self.primary;
        match ending {
            Ending::Dismissed => {}
            Ending::Failed(cause) => {
                if following.failure.as_ref() != Some(&cause) {
                    tracing::warn!(
                        "no link to the primary {host}:{port}, trying again each second: {cause}"
                    );
                }
                (following.link, following.failure) = (Link::Down, Some(cause));
            }
            Ending::Stopped(cause) => {
                tracing::error!(
                    "stopped following the primary {host}:{port}: {cause}. The data here is no longer current; \
                     remove the cause there, then send REPLICAOF again"
                );
                following.link = Link::Stopped(cause);
                state.forget_history();
            }
        }
    }
}
