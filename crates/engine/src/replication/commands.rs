//! `REPLICAOF`, `WAIT`, and the commands with which a replica attaches.

use holdover_commands::{
    Error,
    args::{self, is},
};
use holdover_rdb::Dialect;

use super::{Link, Replica, Stage, report};
use crate::{
    Session,
    attention::Attention,
    catalog::{Action, Entry, entry},
    session::Replies,
};

pub(crate) const COMMANDS: &[Entry] = &[
    entry("psync", -3, Action::Unlocked(psync)),
    entry("replconf", -1, Action::Session(replconf)),
    entry("replicaof", 3, Action::Unlocked(replicaof)),
    entry("role", 1, Action::Session(report::role)),
    entry("slaveof", 3, Action::Unlocked(replicaof)),
    entry(
        "sync",
        1,
        Action::Unlocked(|session, _| attach(session, None)),
    ),
    entry("wait", 3, Action::Session(wait)),
];

/// The longest host name that DNS allows.
const MAX_HOST_BYTES: usize = 255;

fn refuse_with_upstream(session: &Session) -> Result<(), Error> {
    if session.engine.sidecar.is_some() {
        return Err(Error::new(
            "ERR replication cannot be used with an upstream: replicate the upstream instead",
        ));
    }
    Ok(())
}

/// A host that is safe to repeat in `INFO` and in the log.
fn host(arg: &[u8]) -> Result<String, Error> {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b".-_:%".contains(byte);
    if arg.is_empty() || arg.len() > MAX_HOST_BYTES || !arg.iter().all(is_plain) {
        return Err(Error::new("ERR the host is not a valid name or address"));
    }
    Ok(String::from_utf8_lossy(arg).into())
}

fn port(arg: &[u8]) -> Option<u16> {
    args::at_least(arg, 0)?.try_into().ok()
}

fn replicaof(session: &mut Session, args: &[&[u8]]) -> Result<(), Error> {
    refuse_with_upstream(session)?;
    let primary = if is(args[1], "no") && is(args[2], "one") {
        None
    } else {
        let port = port(args[2]).ok_or(Error::new("ERR Invalid master port"))?;
        Some((host(args[1])?, port))
    };
    session.engine.reconfigure(|settings| {
        let is_repeated = !session.engine.set_primary(primary.as_ref()) && primary.is_some();
        session.reply.simple(if is_repeated {
            "OK Already connected to specified master"
        } else {
            "OK"
        });
        settings.replicaof = primary;
        Ok(())
    })
}

fn replconf(session: &mut Session, args: &[&[u8]]) -> Result<(), Error> {
    let (options, []) = args[1..].as_chunks::<2>() else {
        return Err(Error::Syntax);
    };
    let introduction = session.introduction.get_or_insert_default();
    for [option, value] in options {
        if is(option, "ack") {
            // It is never answered, whoever sends it.
            if let Some(offset) = args::at_least(value, 0) {
                session
                    .engine
                    .replication
                    .acknowledge(&session.client, offset as u64);
            }
            return Ok(());
        } else if is(option, "listening-port") {
            introduction.port = port(value).ok_or(Error::NotInteger)?;
        } else if is(option, "ip-address") {
            introduction.address = Some(host(value)?);
        } else if is(option, "capa") {
            // The protocol has a primary pass over the capabilities that it does not use.
            introduction.takes_mark |= is(value, "eof");
            introduction.follows_failovers |= is(value, "psync2");
        } else if is(option, "version") {
            // Only Valkey sends this. Its own file format began with version 9.
            let major = value
                .split(|byte| *byte == b'.')
                .next()
                .and_then(|major| args::at_least(major, 9));
            introduction.dialect = if major.is_some() {
                Dialect::Valkey
            } else {
                Dialect::Redis
            };
        } else if is(option, "rdb-only") {
            introduction.wants_snapshot_only = args::integer(value)? != 0;
        } else {
            return Err(Error::new(format!(
                "ERR Unrecognized REPLCONF option: {}",
                Error::quote(option)
            )));
        }
    }
    session.reply.ok();
    Ok(())
}

fn psync(session: &mut Session, args: &[&[u8]]) -> Result<(), Error> {
    if args.len() > 3 {
        return Err(Error::new(
            "ERR holdover does not support FAILOVER: send it REPLICAOF NO ONE instead",
        ));
    }
    // A replica names the first byte that it lacks, counting from one.
    let offset = args::integer(args[2])?.saturating_sub(1);
    attach(
        session,
        Some((args[1], u64::try_from(offset).unwrap_or(u64::MAX))),
    )
}

/// Makes the client a replica. `position` is its stream and offset, unless it came with `SYNC`.
fn attach(session: &mut Session, position: Option<(&[u8], u64)>) -> Result<(), Error> {
    refuse_with_upstream(session)?;
    if session.client.profile.lock().is_replica {
        return Ok(());
    }
    let mut introduction = *session.introduction.clone().unwrap_or_default();
    introduction.is_legacy = position.is_none();
    let limit = session.settings.output_limits.replica;

    let mut state = session.engine.replication.state.lock();
    if state
        .following
        .as_ref()
        .is_some_and(|following| following.link != Link::Up)
    {
        return Err(Error::new(
            "NOMASTERLINK Can't SYNC while not connected with my master",
        ));
    }
    let lacking = position.and_then(|(id, offset)| state.history.since(id, offset));
    let lacking = lacking.filter(|bytes| limit.hard_bytes == 0 || bytes.len() < limit.hard_bytes);
    if lacking.is_none() && !introduction.takes_mark {
        return Err(Error::new(
            "ERR holdover streams its snapshot, so a replica must first send REPLCONF capa eof",
        ));
    }
    let mut replica = Replica::new(
        session.client.clone(),
        introduction,
        limit,
        state.clock.now(),
    );
    if let Some(lacking) = lacking {
        let id = if replica.introduction.follows_failovers {
            &*state.history.id
        } else {
            ""
        };
        replica
            .client
            .send(|output| output.simple(format!("CONTINUE {id}").trim_end()));
        replica.send(&lacking);
        replica.stage = Stage::Online;
        state.partial_syncs += 1;
        tracing::info!(
            address = session.client.peer.address,
            bytes = lacking.len(),
            "a replica resumes"
        );
    }
    state.replicas.push(replica);
    state.waker.wake_by_ref();
    // Anything else on this connection would be taken for part of the stream.
    session.gate.replies = Replies::Off;
    Ok(())
}

fn wait(session: &mut Session, args: &[&[u8]]) -> Result<(), Error> {
    refuse_with_upstream(session)?;
    if session.engine.attention.get().has_any(Attention::READ_ONLY) {
        return Err(Error::new(
            "ERR WAIT cannot be used with replica instances. Please also note that since Redis 4.0 if a replica is \
             configured to be writable (which is not the default) writes to replicas are just local and are not propagated.",
        ));
    }
    let replicas = args::integer(args[1])?.max(0) as usize;
    let timeout_ms = args::timeout_millis(args[2], session.engine.now())?;
    session.await_replicas(session.engine.replication.quorum(replicas), timeout_ms);
    Ok(())
}
