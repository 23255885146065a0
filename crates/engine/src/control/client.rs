//! `CLIENT`: its table of forms, and those that concern the caller alone.

use holdover_commands::{
    Error,
    args::{self, is},
};

use super::{Form, client_list, form, run_form, tracking};
use crate::{
    Session,
    catalog::{Action, Entry, entry},
    clients::Pause,
    session::Replies,
};

const MAX_NAME_BYTES: usize = 4096;

pub(crate) const COMMANDS: &[Entry] = &[entry(
    "client",
    -2,
    Action::Session(|session, args| run_form("client", FORMS, session, args)),
)];

#[rustfmt::skip]
const FORMS: &[Form] = &[
    form("caching", 3, ["(YES|NO)", "Track the keys of the next command, or do not."], tracking::caching),
    form("getname", 2, ["", "The name of this connection."], getname),
    form("getredir", 2, ["", "The client that gets this connection's invalidations."], tracking::getredir),
    form("id", 2, ["", "The id of this connection."], id),
    form("info", 2, ["", "Describe this connection."], client_list::info),
    form("kill", -3, ["<address> | [ID|TYPE|USER|ADDR|LADDR|MAXAGE|SKIPME <value>] ...", "Close connections."], client_list::kill),
    form("list", -2, ["[TYPE <type> | ID <id> ...]", "Describe connections."], client_list::list),
    form("no-evict", 3, ["(ON|OFF)", "Mark this connection as never to be closed to save memory. None is."], no_evict),
    form("pause", -3, ["<milliseconds> [WRITE|ALL]", "Make commands wait."], pause),
    form("reply", 3, ["(ON|OFF|SKIP)", "Choose which commands are answered."], reply),
    form("setinfo", 4, ["(LIB-NAME|LIB-VER) <value>", "Say which library this connection uses."], setinfo),
    form("setname", 3, ["<name>", "Name this connection."], setname),
    form("tracking", -3, ["(ON|OFF) [REDIRECT <id>] [BCAST] [PREFIX <prefix> ...] [OPTIN] [OPTOUT] [NOLOOP]", "Be told when keys change."], tracking::tracking),
    form("trackinginfo", 2, ["", "Describe this connection's tracking."], tracking::trackinginfo),
    form("unblock", -3, ["<id> [TIMEOUT|ERROR]", "End a client's blocking command."], client_list::unblock),
    form("unpause", 2, ["", "End a pause."], unpause),
];

/// Reads the one of `choices` that `arg` names.
pub(super) fn choose<T: Copy>(arg: &[u8], choices: &[(&str, T)]) -> Result<T, Error> {
    let chosen = choices.iter().find(|(word, _)| is(arg, word));
    chosen.map(|(_, value)| *value).ok_or(Error::Syntax)
}

/// A name that can stand in a line of `CLIENT LIST`.
pub(super) fn parse_name(what: &str, name: &[u8]) -> Result<String, Error> {
    if name.len() > MAX_NAME_BYTES {
        return Err(Error::new(format!(
            "ERR {what} cannot be longer than {MAX_NAME_BYTES} bytes."
        )));
    }
    if !name.iter().all(u8::is_ascii_graphic) {
        return Err(Error::new(format!(
            "ERR {what} cannot contain spaces, newlines or special characters."
        )));
    }
    Ok(String::from_utf8_lossy(name).into_owned())
}

fn id(session: &mut Session, _: &[&[u8]]) -> Result<(), Error> {
    session.reply.integer(session.client.id as i64);
    Ok(())
}

fn getname(session: &mut Session, _: &[&[u8]]) -> Result<(), Error> {
    let profile = session.client.profile.lock();
    session
        .reply
        .bulk_or_null(Some(profile.name.as_bytes()).filter(|name| !name.is_empty()));
    Ok(())
}

fn setname(session: &mut Session, args: &[&[u8]]) -> Result<(), Error> {
    session.client.profile.lock().name = parse_name("Client names", args[2])?;
    session.reply.ok();
    Ok(())
}

fn setinfo(session: &mut Session, args: &[&[u8]]) -> Result<(), Error> {
    let (option, profile) = (Error::quote(args[2]), &mut *session.client.profile.lock());
    let field = match option.to_ascii_lowercase().as_str() {
        "lib-name" => &mut profile.library_name,
        "lib-ver" => &mut profile.library_version,
        _ => return Err(Error::new(format!("ERR Unrecognized option '{option}'"))),
    };
    *field = parse_name(&option, args[3])?;
    session.reply.ok();
    Ok(())
}

fn no_evict(session: &mut Session, args: &[&[u8]]) -> Result<(), Error> {
    session.client.profile.lock().no_evict = choose(args[2], &[("on", true), ("off", false)])?;
    session.reply.ok();
    Ok(())
}

fn reply(session: &mut Session, args: &[&[u8]]) -> Result<(), Error> {
    let wanted = choose(
        args[2],
        &[
            ("on", Replies::On),
            ("off", Replies::Off),
            ("skip", Replies::SkipNext),
        ],
    )?;
    if wanted != Replies::SkipNext || session.gate.replies != Replies::Off {
        session.gate.replies = wanted;
    }
    if wanted == Replies::On {
        session.reply.ok();
    }
    Ok(())
}

fn pause(session: &mut Session, args: &[&[u8]]) -> Result<(), Error> {
    let stops_reads = match args[3..] {
        [] => true,
        [mode] => choose(mode, &[("all", true), ("write", false)])
            .map_err(|_| Error::new("ERR CLIENT PAUSE mode must be WRITE or ALL"))?,
        _ => return Err(Error::Syntax),
    };
    let now = session.engine.now();
    let until = now.saturating_add_unsigned(args::timeout_millis(args[2], now)?.unwrap_or(0));
    session.engine.pause(Pause { until, stops_reads });
    session.reply.ok();
    Ok(())
}

fn unpause(session: &mut Session, _: &[&[u8]]) -> Result<(), Error> {
    session.engine.unpause();
    session.reply.ok();
    Ok(())
}
