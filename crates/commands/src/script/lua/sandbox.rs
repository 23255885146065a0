//! What a script can reach: no files, no bytecode, and nothing that it could change for the next.
//!
//! A read-only table is an empty one whose metatable reads from the real one and refuses writes.

use super::run::Run;
use super::stack::{Index, Raise, Stack, Type};
use super::vm::{Returns, Vm, define};
use super::{Library, bit, json, msgpack, one, redis, strings, structs};

/// The real table of globals.
pub const GLOBALS: Index = 1;
/// The table of compiled scripts.
pub const COMPILED: Index = 2;
pub const ERROR_HANDLER: Index = 3;
/// The last of the values above, which stay on the main stack.
pub const RESIDENT: Index = ERROR_HANDLER;

/// The first byte of compiled code, which Lua would load unchecked.
pub const BYTECODE_MARK: u8 = 0x1b;
/// Where `rand48` starts.
pub const FIRST_SEED: u64 = 0x1234_abcd_330e;
/// Lua's own limit, which its `unpack` checks with a sum that can overflow.
const MAX_UNPACKED: f64 = 8000.0;
const READ_ONLY: &str = "Attempt to modify a readonly table";

const REMOVED: [&str; 7] = [
    "dofile", "loadfile", "load", "print", "getfenv", "setfenv", "newproxy",
];

const BASE: Library = &[
    ("rawset", unless_read_only),
    ("setmetatable", unless_read_only),
    ("loadstring", loadstring),
    ("unpack", unpack),
    ("collectgarbage", collectgarbage),
];

const LIBRARIES: &[(&str, Library)] = &[
    ("coroutine", &[]),
    ("os", &[]),
    ("table", &[("insert", unless_read_only)]),
    ("string", strings::LIBRARY),
    ("math", &[("random", random), ("randomseed", randomseed)]),
    ("redis", redis::LIBRARY),
    ("cjson", json::LIBRARY),
    ("cmsgpack", msgpack::LIBRARY),
    ("bit", bit::LIBRARY),
    ("struct", structs::LIBRARY),
];

pub fn build() -> Vm {
    let mut vm = Vm::new();
    let stack = &mut vm.stack();
    stack.push_table(0);
    define(stack, COMPILED, "handler", locate_error);
    stack.push_field(COMPILED, "handler");

    for name in REMOVED {
        stack.push_nil();
        stack.set_field(GLOBALS, name);
    }
    stack.push_field(stack.push_field(GLOBALS, "os"), "clock");
    stack.wrap("clock");
    stack.set_field(GLOBALS, "os");
    for (name, native) in BASE {
        define(stack, GLOBALS, name, *native);
    }
    for (name, library) in LIBRARIES {
        stack.truncate(RESIDENT);
        open(stack, name, library);
    }
    stack.push_field(GLOBALS, "redis");
    stack.set_field(GLOBALS, "server");

    let of_strings = stack
        .push_metatable(stack.push_text(""))
        .expect("strings have a metatable");
    stack.push_field(GLOBALS, "string");
    let shown = stack.wrap("__index");
    push_read_only(stack, shown);
    stack.set_field(of_strings, "__metatable");

    let of_globals = stack.push_table(0);
    define(stack, of_globals, "__index", |stack, _| {
        let name = String::from_utf8_lossy(stack.text_argument(2)?);
        Err(Raise::Message(format!(
            "Script attempted to access nonexistent global variable '{name}'"
        )))
    });
    stack.set_metatable(GLOBALS);
    let visible = push_read_only(stack, GLOBALS);
    stack.push_copy(visible);
    stack.set_field(GLOBALS, "_G");
    vm.set_globals();
    vm.truncate(RESIDENT);
    vm
}

/// Adds natives to a library, which may be new, and makes it read-only.
fn open(stack: &mut Stack, name: &str, library: Library) {
    let mut table = stack.push_field(GLOBALS, name);
    if stack.type_of(table) == Type::Nil {
        table = stack.push_table(0);
    }
    for (name, native) in library {
        define(stack, table, name, *native);
    }
    if name == "redis" {
        redis::set_constants(stack, table);
    } else if name == "cjson" {
        stack.push_null();
        stack.set_field(table, "null");
    }
    push_read_only(stack, table);
    stack.set_field(GLOBALS, name);
}

fn push_read_only(stack: &mut Stack, real: Index) -> Index {
    let visible = stack.push_table(0);
    stack.push_copy(real);
    let metatable = stack.wrap("__index");
    define(stack, metatable, "__newindex", |_, _| Err(READ_ONLY.into()));
    stack.push_boolean(false);
    stack.set_field(metatable, "__metatable");
    // The mark that `unless_read_only` looks for.
    stack.push_null();
    stack.set_item(metatable, 1);
    stack.set_metatable(visible);
    visible
}

/// Gives an error the form `{ err = text, source = .., line = .. }`.
fn locate_error(stack: &mut Stack, _: &mut Run) -> Result<Returns, Raise> {
    let error = match stack.type_of(1) {
        Type::Table => {
            stack.push_field(1, "err");
            stack.wrap("err")
        }
        kind => {
            let word = if kind == Type::Boolean {
                stack.is_true(1).to_string()
            } else {
                kind.name().to_owned()
            };
            stack.push_text([b"ERR ", stack.text_argument(1).unwrap_or(word.as_bytes())].concat());
            stack.wrap("err")
        }
    };
    if let Some(frame) = stack.frame(1).and_then(|frame| {
        if frame.is_native {
            stack.frame(2)
        } else {
            Some(frame)
        }
    }) {
        stack.push_text(frame.source);
        stack.set_field(error, "source");
        stack.push_number(frame.line.into());
        stack.set_field(error, "line");
    }
    one(error)
}

/// Guards a function that writes to its first argument without asking the metatable.
fn unless_read_only(stack: &mut Stack, _: &mut Run) -> Result<Returns, Raise> {
    if stack.type_of(1) == Type::Table
        && let Some(metatable) = stack.push_metatable(1)
    {
        if stack.type_of(stack.push_item(metatable, 1)) == Type::Null {
            return Err(READ_ONLY.into());
        }
        stack.truncate(stack.arguments());
    }
    Ok(Returns::Original)
}

fn loadstring(stack: &mut Stack, _: &mut Run) -> Result<Returns, Raise> {
    if stack.text_argument(1)?.first() != Some(&BYTECODE_MARK) {
        return Ok(Returns::Original);
    }
    stack.push_nil();
    stack.push_text("attempt to load a binary chunk");
    Ok(Returns::Values(2))
}

fn unpack(stack: &mut Stack, _: &mut Run) -> Result<Returns, Raise> {
    if stack.type_of(1) == Type::Table {
        let first = stack.optional_number(2)?.unwrap_or(1.0);
        let last = stack
            .optional_number(3)?
            .unwrap_or_else(|| stack.len(1) as f64);
        let fits = |index: f64| index.abs() < f64::from(i32::MAX);
        if !fits(first) || !fits(last) || last - first >= MAX_UNPACKED {
            return Err("too many results to unpack".into());
        }
    }
    Ok(Returns::Original)
}

fn collectgarbage(stack: &mut Stack, _: &mut Run) -> Result<Returns, Raise> {
    match stack.text(1) {
        Some(b"stop" | b"setpause" | b"setstepmul") => {
            Err("the collector's settings are shared by all scripts".into())
        }
        Some(option) if option.contains(&0) => Err(Raise::Argument(1, "invalid option".into())),
        _ => Ok(Returns::Original),
    }
}

/// POSIX's `lrand48`, so that a seed gives the numbers that it gives in Redis.
fn random(stack: &mut Stack, run: &mut Run) -> Result<Returns, Raise> {
    *run.seed = run.seed.wrapping_mul(0x5_deec_e66d).wrapping_add(11) & ((1 << 48) - 1);
    let fraction = f64::from((*run.seed >> 17) as i32 % i32::MAX) / f64::from(i32::MAX);
    let (low, high) = match stack.arguments() {
        0 => return one(stack.push_number(fraction)),
        1 => (1.0, stack.number_argument(1)?.trunc()),
        2 => (
            stack.number_argument(1)?.trunc(),
            stack.number_argument(2)?.trunc(),
        ),
        _ => return Err("wrong number of arguments".into()),
    };
    if low > high {
        return Err(Raise::Argument(
            stack.arguments(),
            "interval is empty".into(),
        ));
    }
    one(stack.push_number((fraction * (high - low + 1.0)).floor() + low))
}

fn randomseed(stack: &mut Stack, run: &mut Run) -> Result<Returns, Raise> {
    *run.seed = u64::from(stack.number_argument(1)? as i64 as u32) << 16 | FIRST_SEED & 0xffff;
    Ok(Returns::Values(0))
}
