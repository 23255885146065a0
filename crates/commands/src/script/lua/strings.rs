//! Guards for the functions of `string` that could overflow the stack or outlast the time limit.

use super::backtracking::Search;
use super::convert::truncate;
use super::run::Run;
use super::stack::{Raise, Stack};
use super::vm::Returns;
use super::{Library, one};

/// Lua's matcher recurses once for each of these in a pattern.
const MAX_PATTERN_OPERATORS: usize = 1000;
/// How far `gsub` may be from the [`Run`], which is on the same stack.
const MAX_GSUB_STACK_BYTES: usize = 512 << 10;

pub const LIBRARY: Library = &[
    ("find", find),
    ("match", |stack, run| guard(run, first_match(stack)?)),
    ("gmatch", gmatch),
    ("gfind", gmatch),
    ("gsub", gsub),
    ("rep", rep),
];

fn every_match<'a>(stack: &Stack<'a>) -> Result<Search<'a>, Raise> {
    Ok(Search {
        text: stack.text_argument(1)?,
        start: 0,
        pattern: stack.text_argument(2)?,
        is_plain: false,
        may_anchor: true,
        most_matches: usize::MAX,
    })
}

fn first_match<'a>(stack: &Stack<'a>) -> Result<Search<'a>, Raise> {
    let search = every_match(stack)?;
    let length = search.text.len() as i64;
    let start = match stack.optional_number(3)?.map_or(1, truncate) {
        from_end @ ..0 => from_end + length,
        position => position - 1,
    };
    Ok(Search {
        start: start.clamp(0, length) as usize,
        most_matches: 1,
        ..search
    })
}

fn find(stack: &mut Stack, run: &mut Run) -> Result<Returns, Raise> {
    let search = first_match(stack)?;
    let mut bytes = search.pattern.iter().take_while(|byte| **byte != 0);
    let is_plain = stack.is_true(4) || !bytes.any(|byte| b"^$*+?.([%-".contains(byte));
    guard(run, Search { is_plain, ..search })
}

fn gmatch(stack: &mut Stack, run: &mut Run) -> Result<Returns, Raise> {
    guard(
        run,
        Search {
            may_anchor: false,
            ..every_match(stack)?
        },
    )
}

/// It can call itself through its replacement, and each level has a large buffer on the stack.
fn gsub(stack: &mut Stack, run: &mut Run) -> Result<Returns, Raise> {
    let marker = 0u8;
    if std::ptr::from_ref(run)
        .addr()
        .abs_diff((&raw const marker).addr())
        > MAX_GSUB_STACK_BYTES
    {
        return Err("C stack overflow".into());
    }
    let mut search = every_match(stack)?;
    if let Some(most) = stack.optional_number(4)? {
        // Lua keeps the low 32 bits.
        search.most_matches = (truncate(most) as i32).max(0) as usize;
    }
    guard(run, search)
}

fn guard(run: &mut Run, search: Search) -> Result<Returns, Raise> {
    let operators = search
        .pattern
        .iter()
        .filter(|byte| b"()?*+-".contains(byte));
    if !search.is_plain
        && search.pattern.len() > MAX_PATTERN_OPERATORS
        && operators.count() > MAX_PATTERN_OPERATORS
    {
        return Err("pattern too complex".into());
    }
    search.rehearse(&mut || run.must_stop());
    match run.progress.stop {
        Some(_) => Err("the script is being stopped".into()),
        None => Ok(Returns::Original),
    }
}

/// Lua would add nothing to nothing, as often as it is told.
fn rep(stack: &mut Stack, _: &mut Run) -> Result<Returns, Raise> {
    if !stack.text_argument(1)?.is_empty() {
        return Ok(Returns::Original);
    }
    stack.number_argument(2)?;
    one(stack.push_text(""))
}
