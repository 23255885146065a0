//! The `redis` table.

use holdover_resp::{Frame, Protocol, format_double};
use smallvec::SmallVec;

use super::run::Run;
use super::stack::{Index, Raise, Stack};
use super::vm::Returns;
use super::{Library, convert, one};
use crate::args::is;
use crate::script::Sha;
use crate::{Call, find};

const REPL_ALL: f64 = 3.0;

pub const LIBRARY: Library = &[
    ("call", |stack, run| {
        if call(stack, run)? {
            Ok(Returns::Values(1))
        } else {
            Err(Raise::Top)
        }
    }),
    ("pcall", |stack, run| {
        call(stack, run).map(|_| Returns::Values(1))
    }),
    ("error_reply", error_reply),
    ("status_reply", status_reply),
    ("sha1hex", sha1hex),
    ("setresp", setresp),
    ("log", log),
    ("set_repl", set_repl),
    // Effects are what is replicated, the one user has every right, and no debugger is attached.
    ("replicate_commands", |stack, _| {
        one(stack.push_boolean(true))
    }),
    ("acl_check_cmd", |stack, _| one(stack.push_boolean(true))),
    ("breakpoint", |stack, _| one(stack.push_boolean(false))),
    ("debug", |_, _| Ok(Returns::Values(0))),
];

pub fn set_constants(stack: &mut Stack, table: Index) {
    let parts = crate::REDIS_VERSION
        .split('.')
        .filter_map(|part| part.parse::<f64>().ok());
    for (name, value) in [
        ("LOG_DEBUG", 0.0),
        ("LOG_VERBOSE", 1.0),
        ("LOG_NOTICE", 2.0),
        ("LOG_WARNING", 3.0),
        ("REPL_NONE", 0.0),
        ("REPL_AOF", 1.0),
        ("REPL_SLAVE", 2.0),
        ("REPL_REPLICA", 2.0),
        ("REPL_ALL", REPL_ALL),
        (
            "REDIS_VERSION_NUM",
            parts.fold(0.0, |number, part| number * 256.0 + part),
        ),
    ] {
        stack.push_number(value);
        stack.set_field(table, name);
    }
    stack.push_text(crate::REDIS_VERSION);
    stack.set_field(table, "REDIS_VERSION");
}

/// Pushes `{ err = "ERR problem" }`.
fn fail(stack: &mut Stack, problem: &str) -> Raise {
    stack.push_text(format!("ERR {problem}"));
    stack.wrap("err");
    Raise::Top
}

/// Pushes a command's reply, and says whether that is a success.
fn call(stack: &mut Stack, run: &mut Run) -> Result<bool, Raise> {
    run.reply.clear();
    if let Err(problem) = arguments(stack).and_then(|args| dispatch(run, &args)) {
        fail(stack, problem);
        return Ok(false);
    }
    if run.reply.has_overflowed() {
        return Err("the command's reply is larger than script-memory".into());
    }
    let (frame, _) = Frame::parse(run.reply.as_bytes()).map_err(|_| "the command gave no reply")?;
    convert::push_frame(stack, &frame, run.reply.protocol())?;
    Ok(!matches!(frame, Frame::Error(_)))
}

fn arguments<'s>(stack: &'s Stack) -> Result<SmallVec<[&'s [u8]; 16]>, &'static str> {
    if stack.arguments() == 0 {
        return Err("Please specify at least one argument for this redis lib call");
    }
    let mut args = SmallVec::new();
    for at in 1..=stack.arguments() {
        args.push(match (stack.text(at), stack.number(at)) {
            (Some(text), _) => text,
            // Lua's own conversion would keep only 14 digits. Adding zero turns -0 into 0.
            (_, Some(number)) => stack.replace_number(at, format_double(number + 0.0).as_ref()),
            _ => return Err("Lua redis lib command arguments must be strings or integers"),
        });
    }
    Ok(args)
}

fn dispatch(run: &mut Run, args: &[&[u8]]) -> Result<(), &'static str> {
    let command = find(args[0]);
    let writes = match command {
        Some(command) if !command.accepts(args.len()) => {
            return Err("Wrong number of args calling Redis command from script");
        }
        Some(command) if command.flags.no_script => {
            return Err("This Redis command is not allowed from script");
        }
        Some(command) => command.flags.writes,
        None => is(args[0], "publish") || is(args[0], "spublish"),
    };
    if writes && run.is_read_only {
        return Err("Write commands are not allowed from read-only scripts.");
    }
    if writes && run.progress.stop.is_none() {
        run.start_writing();
    }
    if run.progress.stop.is_some() {
        return Err("The script is being stopped");
    }
    let ctx = &mut *run.ctx;
    ctx.host.call(Call {
        view: ctx.view,
        reply: run.reply,
        effects: ctx.effects,
        command,
        args,
        allows_oom: run.script.allows_oom(),
    });
    Ok(())
}

/// Returns `{ [field] = make(text) }` for the only argument, or else an error table.
fn reply_table(
    stack: &mut Stack,
    field: &str,
    make: fn(&[u8]) -> Vec<u8>,
) -> Result<Returns, Raise> {
    match stack.text(1).filter(|_| stack.arguments() == 1).map(make) {
        Some(text) => {
            stack.push_text(text);
            stack.wrap(field);
        }
        None => drop(fail(stack, "wrong number or type of arguments")),
    }
    Ok(Returns::Values(1))
}

fn error_reply(stack: &mut Stack, _: &mut Run) -> Result<Returns, Raise> {
    reply_table(stack, "err", |text| {
        let text = text.strip_prefix(b"-").unwrap_or(text);
        let has_code = text.contains(&b' ');
        let len = text
            .iter()
            .rposition(|byte| !b"\r\n".contains(byte))
            .map_or(0, |last| last + 1);
        [if has_code { "" } else { "ERR " }.as_bytes(), &text[..len]].concat()
    })
}

fn status_reply(stack: &mut Stack, _: &mut Run) -> Result<Returns, Raise> {
    reply_table(stack, "ok", <[u8]>::to_vec)
}

fn sha1hex(stack: &mut Stack, _: &mut Run) -> Result<Returns, Raise> {
    if stack.arguments() != 1 {
        return Err(fail(stack, "wrong number of arguments"));
    }
    one(stack.push_text(Sha::of(stack.text_argument(1).unwrap_or_default()).as_bytes()))
}

fn setresp(stack: &mut Stack, run: &mut Run) -> Result<Returns, Raise> {
    run.reply.set_protocol(
        match stack.number_argument(1).map(|version| version as i64) {
            _ if stack.arguments() != 1 => {
                return Err(fail(stack, "redis.setresp() requires one argument."));
            }
            Ok(2) => Protocol::Resp2,
            Ok(3) => Protocol::Resp3,
            _ => return Err(fail(stack, "RESP version must be 2 or 3.")),
        },
    );
    Ok(Returns::Values(0))
}

fn set_repl(stack: &mut Stack, _: &mut Run) -> Result<Returns, Raise> {
    if stack.number_argument(1)? != REPL_ALL {
        return Err(fail(
            stack,
            "holdover records every write of a script, so only REPL_ALL can be set",
        ));
    }
    Ok(Returns::Values(0))
}

fn log(stack: &mut Stack, _: &mut Run) -> Result<Returns, Raise> {
    if stack.arguments() < 2 {
        return Err(fail(stack, "redis.log() requires two arguments or more."));
    }
    let Ok(level) = stack.number_argument(1) else {
        return Err(fail(stack, "First argument must be a number (log level)."));
    };
    let parts: Vec<_> = (2..=stack.arguments())
        .filter_map(|at| stack.text_argument(at).ok())
        .collect();
    super::check_size(stack, parts.iter().map(|part| part.len()).sum())?;
    let text = parts.join(&b' ');
    let text = text.escape_ascii();
    match level as i64 {
        0 => tracing::trace!(%text, "a script logged"),
        1 => tracing::debug!(%text, "a script logged"),
        2 => tracing::info!(%text, "a script logged"),
        3 => tracing::warn!(%text, "a script logged"),
        _ => return Err(fail(stack, "Invalid log level.")),
    }
    Ok(Returns::Values(0))
}
