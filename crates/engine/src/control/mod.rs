//! The commands that concern the connection or the server, not data.

pub(crate) mod client;
mod client_list;
pub(crate) mod command;
pub(crate) mod config;
pub(crate) mod connection;
pub(crate) mod info;
pub(crate) mod publish;
pub(crate) mod server;
mod tracking;

use holdover_commands::REDIS_VERSION;
use holdover_commands::{
    Error,
    subcommand::{self, Subcommand},
};
use holdover_resp::Reply;

use crate::{Session, catalog::SessionHandler};

/// One form of a session's command.
pub(crate) type Form = Subcommand<SessionHandler>;

pub(crate) const fn form<H>(
    name: &'static str,
    arity: i32,
    help: [&'static str; 2],
    handler: H,
) -> Subcommand<H> {
    Subcommand {
        name,
        arity,
        help,
        handler,
    }
}

/// Runs the form that `args[1]` names.
pub(crate) fn run_form(
    command: &str,
    forms: &[Form],
    session: &mut Session,
    args: &[&[u8]],
) -> Result<(), Error> {
    let Some(form) = subcommand::select(command, forms, &mut session.reply, args)? else {
        return Ok(());
    };
    session.last_form = form.name;
    (form.handler)(session, args)
}

fn write_bulks(reply: &mut Reply, items: &[impl AsRef<[u8]>]) {
    reply.array(items.len());
    items.iter().for_each(|item| reply.bulk(item.as_ref()));
}

/// Writes strings into a map or array whose header is already written.
fn write_texts(reply: &mut Reply, texts: &[&str]) {
    texts.iter().for_each(|text| reply.bulk(text.as_bytes()));
}
