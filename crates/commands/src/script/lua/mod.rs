//! Runs scripts on a sandboxed Lua 5.1.

mod backtracking;
mod bit;
mod convert;
mod json;
mod memory;
mod msgpack;
mod redis;
mod run;
mod sandbox;
mod stack;
mod strings;
mod structs;
mod vm;

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;
use holdover_resp::{Protocol, Reply};

use super::{Script, Scripts, Sha};
use crate::{Context, Error};
use run::{Progress, Run, Stop};
use sandbox::{COMPILED, ERROR_HANDLER, GLOBALS, RESIDENT};
use stack::{Index, Raise, Stack, Type};
use vm::{Ending, Native, Returns, Vm};

/// How deep tables may nest in a reply or in JSON.
const MAX_DEPTH: usize = 1000;
/// How many functions of forgotten scripts may pile up before the interpreter is replaced.
const MAX_FORGOTTEN: usize = 2000;
/// A reply buffer that grew past this is not kept.
const KEPT_REPLY_BYTES: usize = 64 << 10;
/// An interpreter that one script grew by this much is replaced, to give the memory back.
const KEPT_GROWTH_BYTES: usize = 32 << 20;

/// A table of native functions, such as `cjson`.
type Library = &'static [(&'static str, Native)];

/// The result of a native function that pushed one value.
fn one(_pushed: Index) -> Result<Returns, Raise> {
    Ok(Returns::Values(1))
}

/// Refuses a buffer that has outgrown the script's memory.
fn check_size(stack: &Stack, len: usize) -> Result<(), Raise> {
    if len > stack.bytes_left() {
        Err("not enough memory".into())
    } else {
        Ok(())
    }
}

pub struct Interpreter {
    vm: Vm,
    /// Each script's place in the table at [`COMPILED`].
    compiled: HashMap<Sha, usize>,
    reply: Reply,
    seed: u64,
}

impl Interpreter {
    fn new() -> Self {
        Self {
            vm: sandbox::build(),
            compiled: HashMap::default(),
            reply: Reply::new(Protocol::Resp2),
            seed: sandbox::FIRST_SEED,
        }
    }

    /// Compiles the script unless that is done, and gives its place.
    fn place_of(&mut self, scripts: &Scripts, script: &Script) -> Result<usize, Error> {
        if let Some(place) = self.compiled.get(script.sha()) {
            return Ok(*place);
        }
        let memory = scripts.limits.lock().memory;
        if self.compiled.len() > scripts.cache.read().len() + MAX_FORGOTTEN
            || self.vm.used_bytes() > memory
        {
            *self = Self::new();
        }
        let ending = self.vm.load(&source(script.body()), memory);
        let mut stack = self.vm.stack();
        let place = self.compiled.len() + 1;
        let result = if ending == Ending::Returned {
            stack.push_copy(stack.top());
            stack.set_item(COMPILED, place);
            self.compiled.insert(*script.sha(), place);
            Ok(place)
        } else {
            let problem = String::from_utf8_lossy(stack.text(stack.top()).unwrap_or_default());
            Err(Error::new(format!(
                "ERR Error compiling script (new function): {problem}"
            )))
        };
        self.vm.truncate(RESIDENT);
        result
    }
}

/// The body without its shebang but with the same line numbers, and never taken for bytecode.
fn source(body: &[u8]) -> Cow<'_, [u8]> {
    match body {
        [b'#', b'!', ..] => body[body.iter().take_while(|byte| **byte != b'\n').count()..].into(),
        [sandbox::BYTECODE_MARK, ..] => [b" ", body].concat().into(),
        _ => body.into(),
    }
}

/// Checks that a script compiles, and keeps the result.
pub fn compile(scripts: &Scripts, script: &Script) -> Result<(), Error> {
    scripts
        .interpreter
        .lock()
        .get_or_insert_with(Interpreter::new)
        .place_of(scripts, script)
        .map(drop)
}

/// Runs a script with its `KEYS` and `ARGV`, and writes its reply.
pub fn run(
    ctx: &mut Context,
    scripts: &Arc<Scripts>,
    script: &Script,
    inputs: [&[&[u8]]; 2],
    is_read_only: bool,
) -> Result<(), Error> {
    let mut slot = scripts.interpreter.lock();
    let interpreter = slot.get_or_insert_with(Interpreter::new);
    let place = interpreter.place_of(scripts, script)?;
    let Interpreter {
        vm, reply, seed, ..
    } = interpreter;
    let (home, bytes_before, limits) = (ctx.view.db(), vm.used_bytes(), *scripts.limits.lock());
    let mut stack = vm.stack();
    for (name, texts) in ["KEYS", "ARGV"].into_iter().zip(inputs) {
        let table = stack.push_table(texts.len());
        for (at, text) in texts.iter().enumerate() {
            stack.push_text(text);
            stack.set_item(table, at + 1);
        }
        stack.set_field(GLOBALS, name);
    }
    let result = stack.push_item(COMPILED, place);

    reply.set_protocol(Protocol::Resp2);
    reply.set_ceiling(limits.memory);
    scripts.watch.start();
    let mut run = Run {
        ctx,
        scripts,
        script,
        reply,
        seed,
        limits,
        is_read_only,
        progress: Progress::default(),
    };
    let ending = vm.call(&mut run, ERROR_HANDLER, limits.memory);
    let answer = answer(&mut run, &mut vm.stack(), result, ending);
    vm.truncate(RESIDENT);

    let progress = run.progress;
    if progress.stop != Some(Stop::TakenOver) {
        scripts.watch.finish();
    }
    if progress.has_written {
        ctx.changed_by_others();
    }
    ctx.view.select(home);
    reply.clear();
    reply.buffer_mut().shrink_to(KEPT_REPLY_BYTES);
    if vm.used_bytes() > bytes_before + KEPT_GROWTH_BYTES {
        *slot = None;
    }
    answer
}

fn answer(run: &mut Run, stack: &mut Stack, result: Index, ending: Ending) -> Result<(), Error> {
    let sha = run.script.sha();
    let problem = match (run.progress.stop, ending) {
        (Some(Stop::TakenOver), _) => return Ok(()),
        (Some(Stop::Killed), _) => "ERR Script killed by user with SCRIPT KILL...",
        (Some(Stop::OutOfTime), _) => {
            "ERR Script stopped for running longer than script-time-limit"
        }
        (None, Ending::OutOfMemory) => "OOM Script stopped for using more than script-memory",
        (None, Ending::Raised) => return Err(Error::new(describe(stack, result, sha))),
        (None, Ending::Returned) => {
            match convert::write_reply(
                stack,
                result,
                run.ctx.reply,
                run.reply.protocol(),
                run.limits.memory,
            ) {
                Ok(()) => return Ok(()),
                Err(problem) => problem,
            }
        }
    };
    Err(Error::new(format!("{problem} script: {sha}")))
}

/// The reply for the table that the error handler made.
fn describe(stack: &Stack, error: Index, sha: &Sha) -> String {
    let lossy = |at| stack.text(at).map(String::from_utf8_lossy);
    if stack.type_of(error) != Type::Table {
        return format!(
            "ERR Error running script {sha}, {:.100}",
            lossy(error).unwrap_or_default()
        );
    }
    let [text, source, line] = ["err", "source", "line"].map(|name| stack.push_field(error, name));
    let text = lossy(text).unwrap_or("ERR unknown error".into());
    match (lossy(source), stack.number(line)) {
        (Some(source), Some(line)) => format!("{text} script: {sha}, on {source}:{line}."),
        _ => text.into_owned(),
    }
}
