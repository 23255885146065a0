//! `cmsgpack`: MessagePack, as far as Redis's library speaks it.

use super::convert::array_shape;
use super::stack::{Index, Raise, Stack, Type};
use super::vm::Returns;
use super::{Library, MAX_DEPTH, check_size, one};

/// Deeper tables are packed as nil, which also ends cycles.
const MAX_PACKED_DEPTH: usize = 16;
const NIL: u8 = 0xc0;

pub const LIBRARY: Library = &[
    ("pack", |stack, _| pack(stack)),
    ("unpack", |stack, _| unpack(stack, 0.0, 0.0)),
    ("unpack_one", |stack, _| {
        unpack(stack, 1.0, stack.optional_number(2)?.unwrap_or(0.0))
    }),
    ("unpack_limit", |stack, _| {
        unpack(
            stack,
            stack.number_argument(2)?,
            stack.optional_number(3)?.unwrap_or(0.0),
        )
    }),
];

fn pack(stack: &mut Stack) -> Result<Returns, Raise> {
    if stack.arguments() == 0 {
        return Err(Raise::Argument(0, "MessagePack pack needs input.".into()));
    }
    let mut out = Vec::new();
    for at in 1..=stack.arguments() {
        pack_value(stack, at, 0, &mut out)?;
    }
    one(stack.push_text(out))
}

fn pack_value(stack: &mut Stack, at: Index, depth: usize, out: &mut Vec<u8>) -> Result<(), Raise> {
    check_size(stack, out.len())?;
    match stack.type_of(at) {
        Type::Boolean => out.push(0xc2 + u8::from(stack.is_true(at))),
        Type::Number => pack_number(stack.number(at).unwrap_or_default(), out),
        Type::Text => {
            let text = stack.text(at).unwrap_or_default();
            match text.len() {
                len @ ..32 => out.push(0xa0 | len as u8),
                len => pack_unsigned(0xd9, 0, len as u64, out),
            }
            out.extend_from_slice(text);
        }
        Type::Table if depth < MAX_PACKED_DEPTH => pack_table(stack, at, depth + 1, out)?,
        _ => out.push(NIL),
    }
    Ok(())
}

/// Writes the narrowest of the forms that start at `marker`, the first `2^first` bytes wide.
fn pack_unsigned(marker: u8, first: u8, number: u64, out: &mut Vec<u8>) {
    let form = (first..3)
        .find(|form| number >> (8 << form) == 0)
        .unwrap_or(3);
    out.push(marker + form - first);
    out.extend_from_slice(&number.to_be_bytes()[8 - (1 << form)..]);
}

fn pack_number(number: f64, out: &mut Vec<u8>) {
    let integer = super::convert::truncate(number);
    if integer as f64 != number {
        if f64::from(number as f32) == number {
            out.push(0xca);
            out.extend((number as f32).to_be_bytes());
        } else {
            out.push(0xcb);
            out.extend(number.to_be_bytes());
        }
    } else if (-32..128).contains(&integer) {
        out.push(integer as u8);
    } else if integer > 0 {
        pack_unsigned(0xcc, 0, integer as u64, out);
    } else {
        let form = (0..3)
            .find(|form| integer >> ((8 << form) - 1) == -1)
            .unwrap_or(3);
        out.push(0xd0 + form);
        out.extend_from_slice(&integer.to_be_bytes()[8 - (1 << form)..]);
    }
}

fn pack_table(
    stack: &mut Stack,
    table: Index,
    depth: usize,
    out: &mut Vec<u8>,
) -> Result<(), Raise> {
    stack.make_room()?;
    let mut header = |[short, long]: [u8; 2], len: usize| match len {
        ..16 => out.push(short | len as u8),
        _ => pack_unsigned(long, 1, len as u64, out),
    };
    if let Some((len, _)) = array_shape(stack, table).filter(|(len, count)| len == count) {
        header([0x90, 0xdc], len);
        for number in 1..=len {
            let item = stack.push_item(table, number);
            pack_value(stack, item, depth, out)?;
            stack.truncate(item - 1);
        }
        return Ok(());
    }
    let mut len = 0;
    stack.for_each_pair(table, |_, _| {
        len += 1;
        Ok::<_, Raise>(())
    })?;
    header([0x80, 0xde], len);
    stack.for_each_pair(table, |stack, key| {
        (key..=key + 1).try_for_each(|at| pack_value(stack, at, depth, out))
    })
}

/// Gives up to `limit` values from `offset`, after the next offset; with neither, just all values.
fn unpack(stack: &mut Stack, limit: f64, offset: f64) -> Result<Returns, Raise> {
    let (input, limit, offset) = (stack.text_argument(1)?, limit as i32, offset as i32);
    if limit < 0 || offset < 0 {
        return Err(Raise::Message(format!(
            "Invalid request to unpack with offset of {offset} and limit of {}.",
            input.len()
        )));
    }
    let rest = input.get(offset as usize..);
    let mut rest = rest.ok_or_else(|| {
        Raise::Message(format!(
            "Start offset {offset} greater than input length {}.",
            input.len()
        ))
    })?;
    let wants_all = limit == 0 && offset == 0;
    let (start, mut count) = (stack.top(), 0);
    while !rest.is_empty() && (wants_all || count < limit) {
        unpack_value(stack, &mut rest, 0)?;
        count += 1;
    }
    if wants_all {
        return Ok(Returns::Values(count));
    }
    stack.make_room()?;
    stack.push_number(if rest.is_empty() {
        -1.0
    } else {
        (input.len() - rest.len()) as f64
    });
    stack.sink(start + 1);
    Ok(Returns::Values(count + 1))
}

fn take<'a>(input: &mut &'a [u8], len: usize) -> Result<&'a [u8], Raise> {
    input
        .split_off(..len)
        .ok_or_else(|| "Missing bytes in input.".into())
}

/// A big-endian number of `2^form` bytes.
fn take_unsigned(input: &mut &[u8], form: u8) -> Result<u64, Raise> {
    Ok(take(input, 1 << form)?
        .iter()
        .fold(0, |number, byte| number << 8 | u64::from(*byte)))
}

fn unpack_value(stack: &mut Stack, input: &mut &[u8], depth: usize) -> Result<Index, Raise> {
    stack.make_room()?;
    let marker = take(input, 1)?[0];
    let len = match marker {
        0x80..=0x9f => usize::from(marker & 0x0f),
        0xa0..=0xbf => usize::from(marker & 0x1f),
        0xd9..=0xdb => take_unsigned(input, marker - 0xd9)? as usize,
        0xdc..=0xdf => take_unsigned(input, 1 + marker % 2)? as usize,
        _ => 0,
    };
    Ok(match marker {
        ..=0x7f | 0xe0.. => stack.push_number(marker.cast_signed().into()),
        NIL => stack.push_nil(),
        0xc2 | 0xc3 => stack.push_boolean(marker == 0xc3),
        0xca => stack.push_number(f32::from_bits(take_unsigned(input, 2)? as u32).into()),
        0xcb => stack.push_number(f64::from_bits(take_unsigned(input, 3)?)),
        0xcc..=0xcf => stack.push_number(take_unsigned(input, marker - 0xcc)? as f64),
        0xd0..=0xd3 => {
            let unused_bits = 64 - (8 << (marker - 0xd0));
            stack.push_number(
                ((take_unsigned(input, marker - 0xd0)? << unused_bits).cast_signed() >> unused_bits)
                    as f64,
            )
        }
        0xa0..=0xbf | 0xd9..=0xdb => stack.push_text(take(input, len)?),
        0x80..=0x9f | 0xdc..=0xdf => unpack_table(
            stack,
            input,
            len,
            matches!(marker, 0x80..=0x8f | 0xde..),
            depth + 1,
        )?,
        _ => return Err("Bad data format in input.".into()),
    })
}

fn unpack_table(
    stack: &mut Stack,
    input: &mut &[u8],
    len: usize,
    is_map: bool,
    depth: usize,
) -> Result<Index, Raise> {
    if depth > MAX_DEPTH {
        return Err("Too many nested tables in input.".into());
    }
    // The length is only declared so far, so it reserves little.
    let table = stack.push_table(if is_map { 0 } else { len.min(16) });
    for number in 1..=len {
        unpack_value(stack, input, depth)?;
        if is_map {
            unpack_value(stack, input, depth)?;
            stack.set_pair(table)?;
        } else {
            stack.set_item(table, number);
        }
    }
    Ok(table)
}
