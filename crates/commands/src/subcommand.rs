//! Commands whose first argument says what to do.

use crate::args::is;
use crate::command::arity_accepts;
use crate::{Context, Error, Handler};

/// One form of such a command.
pub struct Subcommand {
    pub name: &'static str,
    /// As a command's arity, counting both names.
    pub arity: i32,
    /// The arguments and the purpose, for `HELP`.
    pub help: [&'static str; 2],
    pub handler: Handler,
}

/// Runs the subcommand that `args[1]` names, or `HELP`.
pub fn dispatch(
    command: &str,
    subcommands: &[Subcommand],
    ctx: &mut Context,
    args: &[&[u8]],
) -> Result<(), Error> {
    let (name, arity, handler) = match subcommands
        .iter()
        .find(|subcommand| is(args[1], subcommand.name))
    {
        Some(found) => (found.name, found.arity, Some(found.handler)),
        None if is(args[1], "help") => ("help", 2, None),
        None => return Err(Error::unknown_subcommand(&command.to_uppercase(), args[1])),
    };
    if !arity_accepts(arity, args.len()) {
        return Err(Error::arity_of(&format!("{command}|{name}")));
    }
    if let Some(handler) = handler {
        return handler(ctx, args);
    }
    ctx.reply.array(1 + 2 * subcommands.len());
    ctx.reply.simple(format!(
        "{} <subcommand> [<arg> ...]. Subcommands are:",
        command.to_uppercase()
    ));
    for Subcommand {
        name,
        help: [arguments, purpose],
        ..
    } in subcommands
    {
        ctx.reply
            .simple(format!("{} {arguments}", name.to_uppercase()).trim_end());
        ctx.reply.simple(format!("    {purpose}"));
    }
    Ok(())
}
