//! Reading arguments as Redis reads them.

use std::ops::Range;

use holdover_keyspace::{DATABASES, Glob, Millis};
use holdover_resp::{Reply, parse_integer};
use rustc_apfloat::{Float, ieee::Double};

use crate::{Error, long_double};

/// Whether `arg` is `word`, in any letter case.
#[inline]
pub fn is(arg: &[u8], word: &str) -> bool {
    arg.eq_ignore_ascii_case(word.as_bytes())
}

/// A 64-bit integer.
#[inline]
pub fn integer(arg: &[u8]) -> Result<i64, Error> {
    parse_integer(arg).ok_or(Error::NotInteger)
}

/// A count that may be zero, as `LPOP` and `SPOP` take it.
pub fn count(arg: &[u8]) -> Result<usize, Error> {
    at_least(arg, 0).ok_or(Error::NotPositive)
}

/// An integer of `least` or more, for commands with their own words for any other.
pub fn at_least(arg: &[u8], least: usize) -> Option<usize> {
    usize::try_from(parse_integer(arg)?)
        .ok()
        .filter(|number| *number >= least)
}

/// A double, which may be infinite but is never NaN.
pub fn float(arg: &[u8]) -> Result<f64, Error> {
    let quick = str::from_utf8(arg)
        .ok()
        .and_then(|text| text.parse::<f64>().ok());
    quick
        .filter(|number| number.is_normal() || arg == b"0")
        .or_else(|| {
            long_double::parse::<Double>(arg).map(|number| f64::from_bits(number.to_bits() as u64))
        })
        .ok_or(Error::NotFloat)
}

/// A database's number.
pub fn database(arg: &[u8]) -> Result<usize, Error> {
    let number = i32::try_from(integer(arg)?).map_err(|_| {
        Error::new("ERR value is out of range, value must between -2147483648 and 2147483647")
    })?;
    let db = usize::try_from(number).ok().filter(|db| *db < DATABASES);
    db.ok_or(Error::new("ERR DB index is out of range"))
}

/// A blocking command's timeout in seconds, as milliseconds; `None` waits for ever.
pub fn timeout_seconds(arg: &[u8], now: Millis) -> Result<Option<u64>, Error> {
    let seconds = long_double::LongDouble::parse(arg)
        .ok_or(Error::new("ERR timeout is not a float or out of range"))?;
    timeout(seconds.thousandths_rounded_up(), now)
}

/// A blocking command's timeout in milliseconds; `None` waits for ever.
pub fn timeout_millis(arg: &[u8], now: Millis) -> Result<Option<u64>, Error> {
    let millis =
        parse_integer(arg).ok_or(Error::new("ERR timeout is not an integer or out of range"))?;
    timeout(millis, now)
}

fn timeout(millis: i64, now: Millis) -> Result<Option<u64>, Error> {
    let wait = u64::try_from(millis).map_err(|_| Error::new("ERR timeout is negative"))?;
    millis
        .checked_add(now)
        .ok_or(Error::new("ERR timeout is out of range"))?;
    Ok(Some(wait).filter(|wait| *wait > 0))
}

/// The elements from `start` to `stop` inclusive, among `len`; negative ones count from the end.
pub fn index_range(start: i64, stop: i64, len: usize) -> Range<usize> {
    let len = len as i64;
    let from_start = |index: i64| if index < 0 { index + len } else { index };
    let (start, stop) = (from_start(start).max(0), from_start(stop).min(len - 1));
    if start > stop {
        0..0
    } else {
        start as usize..stop as usize + 1
    }
}

/// How a number gives a deadline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    /// Seconds from now.
    Ex,
    /// Milliseconds from now.
    Px,
    /// Unix time in seconds.
    ExAt,
    /// Unix time in milliseconds.
    PxAt,
}

impl Timing {
    /// The timing that this option names, if it names one.
    #[inline]
    pub fn named(option: &[u8]) -> Option<Self> {
        match option {
            [b'e' | b'E', b'x' | b'X'] => Some(Self::Ex),
            [b'p' | b'P', b'x' | b'X'] => Some(Self::Px),
            _ if is(option, "exat") => Some(Self::ExAt),
            _ => is(option, "pxat").then_some(Self::PxAt),
        }
    }

    /// The deadline that `number` means, unless that overflows.
    #[inline]
    pub fn deadline(self, number: i64, now: Millis) -> Result<Millis, Error> {
        let millis = if matches!(self, Self::Ex | Self::ExAt) {
            number.checked_mul(1000)
        } else {
            Some(number)
        };
        let base = if matches!(self, Self::Ex | Self::Px) {
            now
        } else {
            0
        };
        millis
            .and_then(|millis| millis.checked_add(base))
            .ok_or(Error::InvalidExpiry)
    }

    /// The deadline that `arg` means as an option of `SET`, where it must be positive.
    #[inline(always)]
    pub fn positive_deadline(self, arg: &[u8], now: Millis) -> Result<Millis, Error> {
        match integer(arg)? {
            ..=0 => Err(Error::InvalidExpiry),
            number => self.deadline(number, now),
        }
    }
}

/// Walks over options. As an iterator it gives the next argument.
#[derive(Clone)]
pub struct Cursor<'a, 'b> {
    rest: &'a [&'b [u8]],
}

impl<'a, 'b> Cursor<'a, 'b> {
    /// Starts at the first of `args`.
    pub fn new(args: &'a [&'b [u8]]) -> Self {
        Self { rest: args }
    }

    /// The next argument, which must be there.
    #[inline]
    pub fn value(&mut self) -> Result<&'b [u8], Error> {
        self.next().ok_or(Error::Syntax)
    }

    /// The next argument, which must be an integer.
    pub fn integer(&mut self) -> Result<i64, Error> {
        integer(self.value()?)
    }

    /// Steps over the next argument if it is `word`.
    pub fn keyword(&mut self, word: &str) -> bool {
        self.rest.first().is_some_and(|arg| is(arg, word)) && self.next().is_some()
    }

    /// The arguments not yet read.
    pub fn rest(&self) -> &'a [&'b [u8]] {
        self.rest
    }

    /// Whether every argument was read.
    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    /// Refuses arguments that are left over.
    pub fn finish(self) -> Result<(), Error> {
        if self.is_empty() {
            Ok(())
        } else {
            Err(Error::Syntax)
        }
    }
}

impl<'b> Iterator for Cursor<'_, 'b> {
    type Item = &'b [u8];

    #[inline]
    fn next(&mut self) -> Option<&'b [u8]> {
        self.rest.split_off_first().copied()
    }
}

/// The cursor of a `SCAN`-like command.
pub fn scan_cursor(arg: &[u8]) -> Result<u64, Error> {
    str::from_utf8(arg)
        .ok()
        .and_then(|text| text.parse().ok())
        .ok_or(Error::new("ERR invalid cursor"))
}

/// Which `SCAN`-like command reads its options.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scanned {
    /// `SCAN`, which takes `TYPE`.
    Keys,
    /// `HSCAN`, which takes `NOVALUES`.
    Fields,
    /// `SSCAN` and `ZSCAN`.
    Members,
}

/// The options that follow the cursor of a `SCAN`-like command.
pub struct ScanOptions<'a> {
    /// `MATCH`, unless it matches everything.
    pub pattern: Option<Glob>,
    /// `COUNT`.
    pub count: usize,
    /// `TYPE`.
    pub kind: Option<&'a [u8]>,
    /// `NOVALUES`.
    pub no_values: bool,
}

impl<'a> ScanOptions<'a> {
    /// Reads the arguments after the cursor.
    pub fn parse(args: &[&'a [u8]], scanned: Scanned) -> Result<Self, Error> {
        let mut options = Self {
            pattern: None,
            count: 10,
            kind: None,
            no_values: false,
        };
        let mut args = Cursor::new(args);
        while let Some(option) = args.next() {
            if is(option, "count") {
                options.count = usize::try_from(args.integer()?)
                    .ok()
                    .filter(|count| *count > 0)
                    .ok_or(Error::Syntax)?;
            } else if is(option, "match") {
                let pattern = Some(args.value()?).filter(|pattern| *pattern != b"*");
                options.pattern = pattern.map(Glob::new).transpose()?;
            } else if is(option, "type") && scanned == Scanned::Keys {
                options.kind = Some(args.value()?);
            } else if !is(option, "novalues") {
                return Err(Error::Syntax);
            } else if scanned == Scanned::Fields {
                options.no_values = true;
            } else {
                return Err(Error::new("ERR NOVALUES option can only be used in HSCAN"));
            }
        }
        Ok(options)
    }

    /// Whether `MATCH` lets `name` through.
    pub fn matches(&self, name: &[u8]) -> bool {
        self.pattern
            .as_ref()
            .is_none_or(|pattern| pattern.matches(name))
    }
}

/// Makes the `count` elements written since `reply.len()` was `start` a `SCAN`-like reply.
pub fn finish_scan(reply: &mut Reply, start: usize, next_cursor: u64, count: usize) {
    let elements_end = reply.len();
    reply.array(2);
    reply.bulk(itoa::Buffer::new().format(next_cursor).as_bytes());
    reply.array(count);
    let header_len = reply.len() - elements_end;
    reply.buffer_mut()[start..].rotate_right(header_len);
}

/// Whether `options` is nothing, `SYNC` or `ASYNC`.
pub(crate) fn is_flush_mode(options: &[&[u8]]) -> bool {
    match options {
        [mode] => is(mode, "sync") || is(mode, "async"),
        _ => options.is_empty(),
    }
}
