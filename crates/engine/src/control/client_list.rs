//! The forms of `CLIENT` that describe or act on other connections.

use std::{collections::HashSet, fmt::Write, sync::Arc};

use holdover_commands::{
    Error,
    args::{self, is},
};
use holdover_resp::{Protocol, parse_integer};

use super::client::choose;
use crate::{
    Session,
    audience::Which,
    clients::{Client, Unblock},
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Normal,
    Subscriber,
    Replica,
    /// The link to a primary is not a client here, so none has this role.
    Primary,
}

impl Role {
    fn parse(name: &[u8]) -> Result<Self, Error> {
        let roles = [
            ("normal", Self::Normal),
            ("pubsub", Self::Subscriber),
            ("replica", Self::Replica),
            ("slave", Self::Replica),
            ("master", Self::Primary),
        ];
        choose(name, &roles)
            .map_err(|_| Error::new(format!("ERR Unknown client type '{}'", Error::quote(name))))
    }

    fn of(client: &Client) -> Self {
        match &*client.profile.lock() {
            profile if profile.is_replica => Self::Replica,
            profile if profile.activity.is_subscriber() => Self::Subscriber,
            _ => Self::Normal,
        }
    }
}

pub(super) fn info(session: &mut Session, _: &[&[u8]]) -> Result<(), Error> {
    let client = session.client.clone();
    describe(session, &[client]);
    Ok(())
}

pub(super) fn list(session: &mut Session, args: &[&[u8]]) -> Result<(), Error> {
    session.publish_activity();
    let mut clients = session.engine.clients.list();
    match &args[2..] {
        [] => {}
        [option, role] if is(option, "type") => {
            let role = Role::parse(role)?;
            clients.retain(|client| Role::of(client) == role);
        }
        [option, ids @ ..] if is(option, "id") && !ids.is_empty() => {
            let ids: Option<HashSet<i64>> = ids.iter().map(|id| parse_integer(id)).collect();
            let ids = ids.ok_or(Error::new("ERR Invalid client ID"))?;
            clients.retain(|client| ids.contains(&(client.id as i64)));
        }
        _ => return Err(Error::Syntax),
    }
    describe(session, &clients);
    Ok(())
}

fn describe(session: &mut Session, clients: &[Arc<Client>]) {
    session.publish_activity();
    let (mut text, user) = (String::new(), session.user_name());
    clients
        .iter()
        .for_each(|client| write_line(&mut text, session, client, &user));
    session.reply.verbatim(text.as_bytes());
}

/// Client libraries parse these lines and expect Redis's fields. Those that count buffers which
/// belong to the driver are zero.
fn write_line(text: &mut String, session: &Session, client: &Client, user: &str) {
    let tracking = session.engine.tracking.options(client);
    let redirect = super::tracking::redirect_id(tracking.as_ref());
    let (mail_bytes, resp) = (
        client.mail_bytes(),
        if client.protocol() == Protocol::Resp3 {
            3
        } else {
            2
        },
    );
    let profile = client.profile.lock();
    let activity = &profile.activity;
    let flags = [
        ('O', activity.is_monitor),
        ('S', profile.is_replica),
        ('P', activity.is_subscriber()),
        ('x', activity.queued.is_some()),
        ('b', activity.is_blocked),
        ('t', tracking.is_some()),
        (
            'B',
            tracking.is_some_and(|options| options.which == Which::Broadcast),
        ),
        ('U', client.peer.is_unix),
        ('e', profile.no_evict),
    ];
    let flags: String = flags
        .iter()
        .filter(|(_, is_set)| *is_set)
        .map(|(letter, _)| letter)
        .collect();
    let seconds_since = |time| (session.engine.now() - time) / 1000;
    let [sub, psub, ssub] = activity.subscriptions;
    _ = writeln!(
        text,
        "id={id} addr={addr} laddr={laddr} fd=-1 name={name} age={age} idle={idle} flags={flags} db={db} \
         sub={sub} psub={psub} ssub={ssub} multi={multi} watch={watch} qbuf=0 qbuf-free=0 argv-mem=0 \
         multi-mem=0 obl=0 oll=0 omem={mail_bytes} tot-mem={mail_bytes} events=r cmd={cmd}{bar}{form} user={user} \
         redir={redirect} resp={resp} lib-name={library} lib-ver={version} tot-net-in={bytes_in} \
         tot-net-out={bytes_out} tot-cmds={commands}",
        id = client.id,
        addr = client.peer.address,
        laddr = client.peer.local_address,
        name = profile.name,
        age = seconds_since(client.connected_at),
        idle = seconds_since(activity.last_active),
        flags = if flags.is_empty() { "N" } else { &flags },
        db = activity.db,
        multi = activity.queued.map_or(-1, |count| count as i64),
        watch = activity.watched,
        cmd = activity.last_command,
        bar = if activity.last_form.is_empty() {
            ""
        } else {
            "|"
        },
        form = activity.last_form,
        library = profile.library_name,
        version = profile.library_version,
        bytes_in = activity.tally.bytes_in,
        bytes_out = activity.tally.bytes_out,
        commands = activity.tally.commands,
    );
}

pub(super) fn kill(session: &mut Session, args: &[&[u8]]) -> Result<(), Error> {
    session.publish_activity();
    let mut victims = session.engine.clients.list();
    // Closing the program's own sessions would only break the library that uses them.
    victims.retain(|client| !client.peer.trusted || client.id == session.client.id);
    if let [address] = args[2..] {
        victims.retain(|client| client.peer.address.as_bytes() == address);
        victims.first().ok_or(Error::new("ERR No such client"))?;
        session.reply.ok();
    } else {
        filter_victims(session, &mut victims, &args[2..])?;
        session.reply.count(victims.len());
    }
    for victim in victims {
        if victim.id == session.client.id {
            session.is_closing = true;
        } else {
            victim.kill();
        }
    }
    Ok(())
}

fn filter_victims(
    session: &Session,
    victims: &mut Vec<Arc<Client>>,
    filters: &[&[u8]],
) -> Result<(), Error> {
    let mut spares_caller = true;
    for filter in filters.chunks(2) {
        let &[option, value] = filter else {
            return Err(Error::Syntax);
        };
        match &option.to_ascii_lowercase()[..] {
            b"id" => {
                let id = args::at_least(value, 1)
                    .ok_or(Error::new("ERR client-id should be greater than 0"))?;
                victims.retain(|client| client.id == id as u64);
            }
            b"maxage" => {
                let seconds = parse_integer(value)
                    .ok_or(Error::new("ERR maxage is not an integer or out of range"))?;
                if seconds <= 0 {
                    return Err(Error::new("ERR maxage should be greater than 0"));
                }
                victims.retain(|client| {
                    (session.engine.now() - client.connected_at) / 1000 >= seconds
                });
            }
            b"type" => {
                let role = Role::parse(value)?;
                victims.retain(|client| Role::of(client) == role);
            }
            b"addr" => victims.retain(|client| client.peer.address.as_bytes() == value),
            b"laddr" => victims.retain(|client| client.peer.local_address.as_bytes() == value),
            b"user" if value == session.user_name().as_bytes() => {}
            b"user" => {
                return Err(Error::new(format!(
                    "ERR No such user '{}'",
                    Error::quote(value)
                )));
            }
            b"skipme" => spares_caller = choose(value, &[("yes", true), ("no", false)])?,
            _ => return Err(Error::Syntax),
        }
    }
    victims.retain(|client| !spares_caller || client.id != session.client.id);
    Ok(())
}

pub(super) fn unblock(session: &mut Session, args: &[&[u8]]) -> Result<(), Error> {
    let how = match args[3..] {
        [] => Unblock::Timeout,
        [reason] => choose(
            reason,
            &[("timeout", Unblock::Timeout), ("error", Unblock::Error)],
        )
        .map_err(|_| Error::new("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR"))?,
        _ => return Err(Error::Syntax),
    };
    let target = session.engine.clients.find(args::integer(args[2])? as u64);
    let unblocked = target.filter(|client| {
        let mut profile = client.profile.lock();
        let is_blocked = profile.activity.is_blocked
            && profile.unblock.is_none()
            && client.id != session.client.id;
        if is_blocked {
            profile.unblock = Some(how);
        }
        is_blocked
    });
    session.reply.count(unblocked.iter().len());
    unblocked.inspect(|client| client.wake());
    Ok(())
}
