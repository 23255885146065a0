//! The arguments of the commands that work on a `FIELDS` list.

use holdover_keyspace::Millis;

use crate::Error;
use crate::args::{self, Cursor, Timing, is};

/// Redis keeps a field's deadline in 46 bits, and its replicas and files take no later one.
const MAX_DEADLINE: Millis = (1 << 46) - 1;

type Names<'a> = &'a [&'a [u8]];

/// The deadline that a time argument means.
pub fn deadline(timing: Timing, arg: &[u8], now: Millis) -> Result<Millis, Error> {
    match args::integer(arg)? {
        ..0 => Err(Error::new("ERR invalid expire time, must be >= 0")),
        number => Some(timing.deadline(number, now)?)
            .filter(|at| *at <= MAX_DEADLINE)
            .ok_or(Error::InvalidExpiry),
    }
}

/// Reads `FIELDS count name..` where nothing else may stand.
pub fn only_fields<'a>(args: Names<'a>) -> Result<Names<'a>, Error> {
    if !is(args[0], "fields") {
        return Err(Error::new(
            "ERR Mandatory argument FIELDS is missing or not at the right position",
        ));
    }
    let count = args::at_least(args[1], 1).ok_or(Error::new(
        "ERR Number of fields must be a positive integer",
    ))?;
    if count != args.len() - 2 {
        return Err(Error::new(
            "ERR The `numfields` parameter must match the number of arguments",
        ));
    }
    Ok(&args[2..])
}

/// Takes `count` groups of `width` arguments.
fn take<'a>(args: &mut Cursor<'a, 'a>, count: usize, width: usize) -> Result<Names<'a>, Error> {
    let parts = args.rest().split_at_checked(count.saturating_mul(width));
    let (taken, rest) = parts.ok_or(Error::new("ERR wrong number of arguments"))?;
    *args = Cursor::new(rest);
    Ok(taken)
}

fn unknown(arg: &[u8]) -> Error {
    Error::new(format!("ERR unknown argument: {}", Error::quote(arg)))
}

const REPEATED_FIELDS: &str = "ERR FIELDS keyword specified multiple times";
const MISSING_FIELDS: &str = "ERR missing FIELDS argument";

/// When `HEXPIRE` changes a field's deadline.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    Nx,
    Xx,
    Gt,
    Lt,
}

impl Condition {
    /// Having no deadline counts as having the latest.
    pub fn allows(self, old: Option<Millis>, new: Millis) -> bool {
        match self {
            Self::Nx => old.is_none(),
            Self::Xx => old.is_some(),
            Self::Gt => old.is_some_and(|old| new > old),
            Self::Lt => old.is_none_or(|old| new < old),
        }
    }
}

/// Reads what follows the time of `HEXPIRE`: the fields, and a condition before or after them.
pub fn fields_and_condition<'a>(args: Names<'a>) -> Result<(Names<'a>, Option<Condition>), Error> {
    let conditions = [
        ("nx", Condition::Nx),
        ("xx", Condition::Xx),
        ("gt", Condition::Gt),
        ("lt", Condition::Lt),
    ];
    let (mut names, mut condition, mut is_mixed) = (None, None, false);
    let mut args = Cursor::new(args);
    while let Some(arg) = args.next() {
        if !is(arg, "fields") {
            let (_, new) = conditions
                .into_iter()
                .find(|(word, _)| is(arg, word))
                .ok_or_else(|| unknown(arg))?;
            is_mixed |= condition.replace(new).is_some_and(|old| old != new);
        } else if names.is_some() {
            return Err(Error::new(REPEATED_FIELDS));
        } else if args.rest().len() < 2 {
            return Err(Error::new(
                "ERR FIELDS requires at least numfields and one field argument",
            ));
        } else {
            let count = field_count(args.value()?).ok_or(Error::new(
                "ERR Parameter `numFields` should be greater than 0",
            ))?;
            names = Some(take(&mut args, count, 1)?);
        }
    }
    let names = names.ok_or(Error::new(MISSING_FIELDS))?;
    if is_mixed {
        Err(Error::new("ERR Multiple condition flags specified"))
    } else {
        Ok((names, condition))
    }
}

fn field_count(arg: &[u8]) -> Option<usize> {
    args::at_least(arg, 1).filter(|count| i32::try_from(*count).is_ok())
}

/// Which of the two commands with Redis's `SET`-like options is being read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// `HGETEX`, which takes `PERSIST`.
    Get,
    /// `HSETEX`, which takes `KEEPTTL`, `FNX` and `FXX`.
    Set,
}

/// What `HGETEX` or `HSETEX` says about deadlines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TimeOption {
    Until(Millis),
    Persist,
    Keep,
}

/// The arguments of `HGETEX` or `HSETEX`.
pub struct AccessOptions<'a> {
    /// Names, or names and values in turn.
    pub fields: Names<'a>,
    pub time: Option<TimeOption>,
    /// Whether all fields must exist (`FXX`) or none may (`FNX`).
    pub must_exist: Option<bool>,
}

impl<'a> AccessOptions<'a> {
    /// Reads the arguments after the key, in any order.
    pub fn parse(args: Names<'a>, access: Access, now: Millis) -> Result<Self, Error> {
        let (width, word, meaning) = match access {
            Access::Get => (1, "PERSIST", TimeOption::Persist),
            Access::Set => (2, "KEEPTTL", TimeOption::Keep),
        };
        let mut options = Self {
            fields: &[],
            time: None,
            must_exist: None,
        };
        let mut args = Cursor::new(args);
        while let Some(arg) = args.next() {
            if is(arg, "fields") {
                if !options.fields.is_empty() {
                    return Err(Error::new(REPEATED_FIELDS));
                }
                let count = field_count(args.next().ok_or(Error::Arity)?);
                options.fields = take(
                    &mut args,
                    count.ok_or(Error::new("ERR invalid number of fields"))?,
                    width,
                )?;
            } else if is(arg, word) || Timing::named(arg).is_some() {
                if options.time.is_some() {
                    let text = format!(
                        "ERR Only one of EX, PX, EXAT, PXAT or {word} arguments can be specified"
                    );
                    return Err(Error::new(text));
                }
                options.time = Some(match Timing::named(arg) {
                    Some(timing) => {
                        let time = args.next().ok_or(Error::new("ERR missing expire time"))?;
                        TimeOption::Until(deadline(timing, time, now)?)
                    }
                    None => meaning,
                });
            } else if access == Access::Get || !(is(arg, "fxx") || is(arg, "fnx")) {
                return Err(unknown(arg));
            } else if options.must_exist.replace(is(arg, "fxx")).is_some() {
                return Err(Error::new(
                    "ERR Only one of FXX or FNX arguments can be specified",
                ));
            }
        }
        if options.fields.is_empty() {
            Err(Error::new(MISSING_FIELDS))
        } else {
            Ok(options)
        }
    }
}
