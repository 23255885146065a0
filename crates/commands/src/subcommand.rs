//! Commands whose first argument says what to do.

use holdover_resp::Reply;

use crate::args::is;
use crate::command::arity_accepts;
use crate::{Context, Error, Handler};

/// One form of such a command.
pub struct Subcommand<H = Handler> {
    pub name: &'static str,
    /// As a command's arity, counting both names.
    pub arity: i32,
    /// The arguments and the purpose, for `HELP`.
    pub help: [&'static str; 2],
    pub handler: H,
}

/// Runs the subcommand that `args[1]` names, or `HELP`.
pub fn dispatch(
    command: &str,
    subcommands: &[Subcommand],
    ctx: &mut Context,
    args: &[&[u8]],
) -> Result<(), Error> {
    match select(command, subcommands, ctx.reply, args)? {
        Some(subcommand) => (subcommand.handler)(ctx, args),
        None => Ok(()),
    }
}

/// The subcommand that `args[1]` names, with its arity checked; `None` once `HELP` is answered.
pub fn select<'s, H>(
    command: &str,
    subcommands: &'s [Subcommand<H>],
    reply: &mut Reply,
    args: &[&[u8]],
) -> Result<Option<&'s Subcommand<H>>, Error> {
    let (name, arity, found) = match subcommands
        .iter()
        .find(|subcommand| is(args[1], subcommand.name))
    {
        Some(found) => (found.name, found.arity, Some(found)),
        None if is(args[1], "help") => ("help", 2, None),
        None => return Err(Error::unknown_subcommand(&command.to_uppercase(), args[1])),
    };
    if !arity_accepts(arity, args.len()) {
        return Err(Error::arity_of(&format!("{command}|{name}")));
    }
    if found.is_some() {
        return Ok(found);
    }
    reply.array(1 + 2 * subcommands.len());
    reply.simple(format!(
        "{} <subcommand> [<arg> ...]. Subcommands are:",
        command.to_uppercase()
    ));
    for Subcommand {
        name,
        help: [arguments, purpose],
        ..
    } in subcommands
    {
        reply.simple(format!("{} {arguments}", name.to_uppercase()).trim_end());
        reply.simple(format!("    {purpose}"));
    }
    Ok(None)
}
