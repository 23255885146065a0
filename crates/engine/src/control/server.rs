//! `SHUTDOWN`, `MONITOR`, `SLOWLOG`, `MEMORY`, and the answer to cluster commands.

use holdover_commands::{
    Class, Command, Context, Error, Keys,
    args::{Cursor, is},
    subcommand::{self, Subcommand},
};
use holdover_resp::{Reply, parse_integer};

use super::{Form, form, run_form};
use crate::{
    Engine, Session,
    catalog::{Action, Entry, entry},
};

pub(crate) const COMMANDS: &[Entry] = &[
    entry("asking", 1, Action::Plain(no_cluster)),
    entry("cluster", -2, Action::Plain(no_cluster)),
    entry("monitor", 1, Action::Session(monitor)),
    entry("readonly", 1, Action::Plain(no_cluster)),
    entry("readwrite", 1, Action::Plain(no_cluster)),
    entry("shutdown", -1, Action::Session(shutdown)),
    entry(
        "slowlog",
        -2,
        Action::Session(|session, args| run_form("slowlog", SLOWLOG_FORMS, session, args)),
    ),
];

/// In front of a cluster too, clients see one plain server.
fn no_cluster(_: &Engine, _: &mut Reply, _: &[&[u8]]) -> Result<(), Error> {
    Err(Error::new("ERR This instance has cluster support disabled"))
}

fn monitor(session: &mut Session, _: &[&[u8]]) -> Result<(), Error> {
    if session.is_in_exec {
        return Err(Error::new(
            "ERR MONITOR isn't allowed for DENY BLOCKING client",
        ));
    }
    session.is_monitor = true;
    session.engine.monitors.set(&session.client, true);
    session.reply.ok();
    Ok(())
}

/// A shutdown never waits for replicas and is never called off, so `NOW` and `FORCE` always hold.
fn shutdown(session: &mut Session, args: &[&[u8]]) -> Result<(), Error> {
    let mut saves = None;
    for option in &args[1..] {
        match &option.to_ascii_lowercase()[..] {
            b"save" if saves != Some(false) => saves = Some(true),
            b"nosave" if saves != Some(true) => saves = Some(false),
            b"now" | b"force" => {}
            b"abort" if args.len() == 2 => return Err(Error::new("ERR No shutdown in progress.")),
            _ => return Err(Error::Syntax),
        }
    }
    tracing::info!(
        address = session.client.peer.address,
        "a client asked for a shutdown"
    );
    session.engine.request_shutdown_saving(saves);
    session.is_closing = true;
    Ok(())
}

const SLOWLOG_FORMS: &[Form] = &[
    form(
        "get",
        -2,
        ["[<count>]", "The newest entries: ten, or with -1 all."],
        slowlog_get,
    ),
    form("len", 2, ["", "The number of entries."], |session, _| {
        session.reply.count(session.engine.meters.slowlog.count());
        Ok(())
    }),
    form("reset", 2, ["", "Forget the entries."], |session, _| {
        session.engine.meters.slowlog.truncate(0);
        session.reply.ok();
        Ok(())
    }),
];

fn slowlog_get(session: &mut Session, args: &[&[u8]]) -> Result<(), Error> {
    let count = match args[2..] {
        [] => Some(10),
        [count] => parse_integer(count).filter(|count| *count >= -1),
        _ => return Err(Error::arity_of("slowlog|get")),
    };
    let count = count.ok_or(Error::new(
        "ERR count should be greater than or equal to -1",
    ))?;
    session
        .engine
        .meters
        .slowlog
        .write(count.try_into().unwrap_or(usize::MAX), &mut session.reply);
    Ok(())
}

pub(crate) static MEMORY: Command = Command::new(
    "memory",
    -2,
    Keys::Find(|args| {
        args.get(1)
            .filter(|form| is(form, "usage"))
            .map(|_| 2)
            .into_iter()
            .collect()
    }),
    Class::Read,
    |ctx, args| subcommand::dispatch("memory", MEMORY_FORMS, ctx, args),
);

const MEMORY_FORMS: &[Subcommand] = &[Subcommand {
    name: "usage",
    arity: -3,
    help: [
        "<key> [SAMPLES <count>]",
        "The bytes that a key takes. No sampling is needed.",
    ],
    handler: memory_usage,
}];

fn memory_usage(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let mut options = Cursor::new(&args[3..]);
    while options.keyword("samples") {
        if options.integer()? < 0 {
            return Err(Error::Syntax);
        }
    }
    options.finish()?;
    match ctx.view.peek(args[2]) {
        Some(item) => ctx.reply.count(item.bytes()),
        None => ctx.reply.null(),
    }
    Ok(())
}
