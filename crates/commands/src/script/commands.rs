//! `EVAL` and its kin, and `SCRIPT`.

use std::sync::Arc;

use super::shebang::Shebang;
use super::{Retention, Script, Scripts, Sha, lua};
use crate::args::{integer, is_flush_mode};
use crate::subcommand::{Subcommand, dispatch};
use crate::{Class, Command, Context, Error, Handler, Keys};

const fn evaluation(name: &'static str, class: Class, handler: Handler) -> Command {
    let keys = Keys::Find(|args| Keys::after_count(args, 2));
    // Each command that it calls is checked against `maxmemory` instead.
    Command::new(name, -3, keys, class, handler)
        .locks_all()
        .no_script()
        .frees()
}

pub const COMMANDS: &[Command] = &[
    evaluation("eval", EVAL_CLASS, |ctx, args| {
        evaluate(ctx, args, by_body, false)
    }),
    evaluation("evalsha", Class::Decision, |ctx, args| {
        evalsha(ctx, args, false)
    }),
    evaluation("eval_ro", Class::Read, |ctx, args| {
        evaluate(ctx, args, by_body, true)
    }),
    evaluation("evalsha_ro", Class::Read, |ctx, args| {
        evalsha(ctx, args, true)
    }),
    Command::new("script", -2, Keys::None, Class::Connection, |ctx, args| {
        dispatch("script", SCRIPT, ctx, args)
    })
    .no_script(),
];

const EVAL_CLASS: Class = Class::ByArguments(
    |args| match Shebang::parse(args[1]) {
        Ok(Some(shebang)) if shebang.no_writes => Class::Read,
        _ => Class::Decision,
    },
    "Decision; Read with the `no-writes` flag",
);

type Lookup = fn(&Scripts, &[u8]) -> Result<Arc<Script>, Error>;

fn by_body(scripts: &Scripts, body: &[u8]) -> Result<Arc<Script>, Error> {
    load(scripts, body, Retention::Recent)
}

const NO_SCRIPT: Error = Error::Other(std::borrow::Cow::Borrowed(
    "NOSCRIPT No matching script. Please use EVAL.",
));

/// Remembers a script if it compiles.
fn load(scripts: &Scripts, body: &[u8], retention: Retention) -> Result<Arc<Script>, Error> {
    if let Some(known) = scripts.cache.read().with_body(body, retention) {
        return Ok(known);
    }
    let script = Script::new(body)?;
    lua::compile(scripts, &script)?;
    scripts.cache.write().insert(script, retention)
}

fn evalsha(ctx: &mut Context, args: &[&[u8]], is_read_only: bool) -> Result<(), Error> {
    // Redis looks at the SHA's length before the count of keys.
    Sha::parse(args[1]).ok_or(NO_SCRIPT)?;
    evaluate(
        ctx,
        args,
        |scripts, sha| scripts.get(sha).ok_or(NO_SCRIPT),
        is_read_only,
    )
}

fn evaluate(
    ctx: &mut Context,
    args: &[&[u8]],
    lookup: Lookup,
    is_read_only: bool,
) -> Result<(), Error> {
    let count = usize::try_from(integer(args[2])?)
        .map_err(|_| Error::new("ERR Number of keys can't be negative"))?;
    let (keys, values) = args[3..].split_at_checked(count).ok_or(Error::new(
        "ERR Number of keys can't be greater than number of args",
    ))?;
    let scripts = Arc::clone(ctx.host.scripts());
    let script = lookup(&scripts, args[1])?;
    if is_read_only && script.declares_writes() {
        return Err(Error::new(
            "ERR Can not execute a script with write flag using *_ro command.",
        ));
    }
    lua::run(
        ctx,
        &scripts,
        &script,
        [keys, values],
        is_read_only || script.is_read_only(),
    )
}

const SCRIPT: &[Subcommand] = &[
    Subcommand {
        name: "load",
        arity: 3,
        help: ["<script>", "Remember a script, and give its SHA-1."],
        handler: |ctx, args| {
            let script = load(ctx.host.scripts(), args[2], Retention::UntilFlush)?;
            ctx.reply.bulk(script.sha().as_bytes());
            Ok(())
        },
    },
    Subcommand {
        name: "exists",
        arity: -3,
        help: [
            "<sha1> [<sha1> ...]",
            "Say which of these scripts are known.",
        ],
        handler: |ctx, args| {
            ctx.reply.array(args.len() - 2);
            for sha in &args[2..] {
                ctx.reply
                    .integer(ctx.host.scripts().get(sha).is_some().into());
            }
            Ok(())
        },
    },
    Subcommand {
        name: "flush",
        arity: -2,
        help: ["[ASYNC|SYNC]", "Forget every script."],
        handler: |ctx, args| {
            if !is_flush_mode(&args[2..]) {
                return Err(Error::new(
                    "ERR SCRIPT FLUSH only support SYNC|ASYNC option",
                ));
            }
            ctx.host.scripts().flush();
            ctx.reply.ok();
            Ok(())
        },
    },
    Subcommand {
        name: "kill",
        arity: 2,
        help: ["", "Stop the running script, unless it has written."],
        handler: |ctx, _| ctx.host.scripts().kill().map(|()| ctx.reply.ok()),
    },
];
