//! Commands that treat a string as a row of bits.

mod bits;
mod field;
mod operation;
mod wide;

use std::ops::Range;

use holdover_resp::parse_integer;

use crate::args::{integer, is};
use crate::{Class, Command, Context, Error, Event, Keys};

const BITFIELD_CLASS: Class = Class::ByArguments(
    field::class,
    "Read with only `GET`, Decision with `INCRBY`, otherwise Write",
);

pub const COMMANDS: &[Command] = &[
    Command::new("bitcount", -2, Keys::FIRST, Class::Read, bitcount),
    Command::new("bitfield", -2, Keys::FIRST, BITFIELD_CLASS, field::bitfield),
    Command::new(
        "bitfield_ro",
        -2,
        Keys::FIRST,
        Class::Read,
        field::bitfield_ro,
    ),
    Command::new(
        "bitop",
        -4,
        Keys::Range {
            first: 2,
            last: -1,
            step: 1,
        },
        Class::Decision,
        operation::bitop,
    ),
    Command::new("bitpos", -3, Keys::FIRST, Class::Read, bitpos),
    Command::new("getbit", 3, Keys::FIRST, Class::Read, getbit),
    Command::new("setbit", 4, Keys::FIRST, Class::Write, setbit),
];

/// The number of bits in the longest string.
const MAX_BITS: u64 = 8 * crate::string::range::MAX_TEXT_LEN as u64;

/// The offset of the `arg`th field of `width` bits.
fn offset(arg: &[u8], width: u32) -> Result<u64, Error> {
    parse_integer(arg)
        .and_then(|index| u64::try_from(index).ok()?.checked_mul(width.into()))
        .filter(|offset| *offset < MAX_BITS)
        .ok_or_else(|| Error::new("ERR bit offset is not an integer or out of range"))
}

/// The string at `key`, made at least `least` bytes long, and whether it had to grow.
fn grown<'v>(
    ctx: &'v mut Context,
    key: &[u8],
    least: usize,
) -> Result<(&'v mut [u8], bool), Error> {
    let len = ctx.view.text(key)?.map_or(0, <[u8]>::len);
    Ok((ctx.view.resize_text(key, len.max(least))?, least > len))
}

fn getbit(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let offset = offset(args[2], 1)?;
    let bytes = ctx.view.text(args[1])?.unwrap_or_default();
    ctx.reply.integer(bits::read(bytes, offset, 1) as i64);
    Ok(())
}

fn setbit(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let offset = offset(args[2], 1)?;
    let Some(bit @ 0..=1) = parse_integer(args[3]) else {
        return Err(Error::new("ERR bit is not an integer or out of range"));
    };
    let (bytes, grew) = grown(ctx, args[1], bits::bytes_needed(offset, 1))?;
    let old = bits::read(bytes, offset, 1) as i64;
    bits::write(bytes, offset, 1, bit as u64);
    if grew || old != bit {
        ctx.changed(args[1], Event::string("setbit"));
    }
    ctx.reply.integer(old);
    Ok(())
}

/// The range of `BITCOUNT` and `BITPOS`: inclusive, and counted from the end where negative.
struct Span {
    start: i64,
    end: i64,
    bits_per_unit: i64,
}

impl Span {
    /// Reads `[start [end [BIT | BYTE]]]`.
    fn parse(args: &[&[u8]]) -> Result<Self, Error> {
        if args.len() > 3 {
            return Err(Error::Syntax);
        }
        let index = |at: usize, default| args.get(at).map_or(Ok(default), |arg| integer(arg));
        let (start, end) = (index(0, 0)?, index(1, -1)?);
        let bits_per_unit = match args.get(2) {
            Some(unit) if is(unit, "bit") => 1,
            Some(unit) if !is(unit, "byte") => return Err(Error::Syntax),
            _ => 8,
        };
        Ok(Self {
            start,
            end,
            bits_per_unit,
        })
    }

    fn bits_in(&self, bytes: &[u8]) -> Range<u64> {
        let units = bytes.len() as i64 * 8 / self.bits_per_unit;
        let from_start = |index: i64| {
            if index < 0 {
                (index + units).max(0)
            } else {
                index
            }
        };
        let (start, end) = (from_start(self.start), from_start(self.end).min(units - 1));
        if start > end {
            0..0
        } else {
            (start * self.bits_per_unit) as u64..((end + 1) * self.bits_per_unit) as u64
        }
    }
}

fn bitcount(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    if args.len() == 3 {
        return Err(Error::Syntax);
    }
    let span = Span::parse(&args[2..])?;
    let bytes = ctx.view.text(args[1])?.unwrap_or_default();
    let is_backwards = span.start < 0 && span.end < span.start;
    ctx.reply.integer(if is_backwards {
        0
    } else {
        bits::count(bytes, span.bits_in(bytes)) as i64
    });
    Ok(())
}

fn bitpos(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let wanted = match integer(args[2])? {
        bit @ 0..=1 => bit == 1,
        _ => return Err(Error::new("ERR The bit argument must be 1 or 0.")),
    };
    let span = Span::parse(&args[3..])?;
    let position = match ctx.view.text(args[1])? {
        None => (!wanted).then_some(0),
        Some(bytes) => {
            // Unless an end is given, a string counts as followed by zeros.
            let bits = span.bits_in(bytes);
            let padding = (!wanted && args.len() < 5 && !bits.is_empty()).then_some(bits.end);
            bits::find(bytes, bits, wanted).or(padding)
        }
    };
    ctx.reply
        .integer(position.map_or(-1, |position| position as i64));
    Ok(())
}
