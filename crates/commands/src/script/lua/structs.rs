//! `struct`: packing numbers and strings by a format such as `">I2c0"`.

use super::stack::{Raise, Stack};
use super::vm::Returns;
use super::{Library, check_size, one};

const MAX_INTEGER_BYTES: usize = 32;

pub const LIBRARY: Library = &[
    ("pack", |stack, _| pack(stack)),
    ("unpack", |stack, _| unpack(stack)),
    ("size", |stack, _| size(stack)),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Signed,
    Unsigned,
    Float,
    /// A string of the field's size; zero means any size.
    Chars,
    /// A string that ends in a zero byte.
    Terminated,
    Padding,
}

struct Field {
    kind: Kind,
    size: usize,
    /// Bytes that come first, to align it.
    gap: usize,
}

struct Format<'a> {
    rest: &'a [u8],
    is_big_endian: bool,
    alignment: usize,
}

fn bad(argument: i32, problem: &str) -> Raise {
    Raise::Argument(argument, problem.to_owned())
}

impl<'a> Format<'a> {
    fn new(stack: &Stack<'a>) -> Result<Self, Raise> {
        Ok(Self {
            rest: stack.text_argument(1)?,
            is_big_endian: cfg!(target_endian = "big"),
            alignment: 1,
        })
    }

    fn number_or(&mut self, default: usize) -> Result<usize, Raise> {
        let (digits, rest) = self.rest.split_at(
            self.rest
                .iter()
                .take_while(|byte| byte.is_ascii_digit())
                .count(),
        );
        self.rest = rest;
        if digits.is_empty() {
            return Ok(default);
        }
        let number = String::from_utf8_lossy(digits)
            .parse::<i32>()
            .map_err(|_| "integral size overflow")?;
        Ok(number as usize)
    }

    /// The next field, which follows `offset` bytes.
    fn field(&mut self, offset: usize) -> Result<Option<Field>, Raise> {
        while let Some(letter) = self.rest.split_off_first().filter(|letter| **letter != 0) {
            let integer = if letter.is_ascii_lowercase() {
                Kind::Signed
            } else {
                Kind::Unsigned
            };
            let (kind, size) = match letter {
                b'b' | b'B' => (integer, 1),
                b'h' | b'H' => (integer, 2),
                b'l' | b'L' | b'T' => (integer, 8),
                b'i' | b'I' => match self.number_or(4)? {
                    size @ ..=MAX_INTEGER_BYTES => (integer, size),
                    size => {
                        return Err(Raise::Message(format!(
                            "integral size {size} is larger than limit of {MAX_INTEGER_BYTES}"
                        )));
                    }
                },
                b'f' => (Kind::Float, 4),
                b'd' => (Kind::Float, 8),
                b'x' => (Kind::Padding, 1),
                b'c' => (Kind::Chars, self.number_or(1)?),
                b's' => (Kind::Terminated, 0),
                other => {
                    self.control(*other)?;
                    continue;
                }
            };
            let boundary = if kind == Kind::Chars {
                1
            } else {
                size.clamp(1, self.alignment)
            };
            let gap = (boundary - (offset & (boundary - 1))) & (boundary - 1);
            return Ok(Some(Field { kind, size, gap }));
        }
        Ok(None)
    }

    fn control(&mut self, letter: u8) -> Result<(), Raise> {
        match letter {
            b' ' => {}
            b'<' | b'>' => self.is_big_endian = letter == b'>',
            b'!' => self.alignment = self.number_or(8)?,
            _ => {
                return Err(bad(
                    1,
                    &format!("invalid format option '{}'", char::from(letter)),
                ));
            }
        }
        if !self.alignment.is_power_of_two() {
            return Err(Raise::Message(format!(
                "alignment {} is not a power of 2",
                self.alignment
            )));
        }
        Ok(())
    }

    fn write(&self, bits: u64, size: usize, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend(bits.to_le_bytes());
        out.resize(start + size, 0);
        if self.is_big_endian {
            out[start..].reverse();
        }
    }

    fn read(&self, bytes: &[u8]) -> u64 {
        let append = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
        if self.is_big_endian {
            bytes.iter().fold(0, append)
        } else {
            bytes.iter().rfold(0, append)
        }
    }
}

fn pack(stack: &mut Stack) -> Result<Returns, Raise> {
    let (mut format, mut out, mut argument) = (Format::new(stack)?, Vec::new(), 1);
    while let Some(Field { kind, size, gap }) = format.field(out.len())? {
        out.resize(out.len() + gap, 0);
        argument += i32::from(kind != Kind::Padding);
        match kind {
            Kind::Padding => out.push(0),
            Kind::Chars | Kind::Terminated => {
                let text = stack.text_argument(argument)?;
                let part = if size == 0 {
                    Some(text)
                } else {
                    text.get(..size)
                };
                out.extend(part.ok_or_else(|| bad(argument + 1, "string too short"))?);
                out.extend((kind == Kind::Terminated).then_some(0));
            }
            _ => {
                let bits = match stack.number_argument(argument)? {
                    number if kind == Kind::Float && size == 4 => (number as f32).to_bits().into(),
                    number if kind == Kind::Float => number.to_bits(),
                    number if number < 0.0 => (number as i64).cast_unsigned(),
                    number => number as u64,
                };
                format.write(bits, size, &mut out);
            }
        }
        check_size(stack, out.len())?;
    }
    one(stack.push_text(out))
}

/// Gives the values, and then the position after them.
fn unpack(stack: &mut Stack) -> Result<Returns, Raise> {
    let (mut format, data) = (Format::new(stack)?, stack.text_argument(2)?);
    let position = stack.optional_number(3)?.unwrap_or(1.0) as usize;
    let mut offset = position
        .checked_sub(1)
        .ok_or_else(|| bad(3, "offset must be 1 or greater"))?;
    let too_short = || bad(2, "data string too short");
    while let Some(Field {
        kind,
        mut size,
        gap,
    }) = format.field(offset)?
    {
        stack.make_room()?;
        offset = offset.saturating_add(gap);
        let rest = data.get(offset..).ok_or_else(too_short)?;
        if kind == Kind::Terminated {
            size = 1 + rest
                .iter()
                .position(|byte| *byte == 0)
                .ok_or("unfinished string in data")?;
        } else if kind == Kind::Chars && size == 0 {
            let previous = stack
                .number(stack.top())
                .filter(|_| stack.top() > stack.arguments());
            size = previous.ok_or("format 'c0' needs a previous size")? as i64 as usize;
            stack.truncate(stack.top() - 1);
        }
        let bytes = rest.get(..size).ok_or_else(too_short)?;
        offset += size;
        match kind {
            Kind::Padding => continue,
            Kind::Chars => stack.push_text(bytes),
            Kind::Terminated => stack.push_text(&bytes[..size - 1]),
            Kind::Float if size == 4 => {
                stack.push_number(f32::from_bits(format.read(bytes) as u32).into())
            }
            Kind::Float => stack.push_number(f64::from_bits(format.read(bytes))),
            Kind::Unsigned => stack.push_number(format.read(bytes) as f64),
            Kind::Signed => {
                let unused_bits = 64 - 8 * size.clamp(1, 8);
                stack.push_number(
                    ((format.read(bytes) << unused_bits).cast_signed() >> unused_bits) as f64,
                )
            }
        };
    }
    Ok(Returns::Values(
        stack.push_number(offset as f64 + 1.0) - stack.arguments(),
    ))
}

fn size(stack: &mut Stack) -> Result<Returns, Raise> {
    let (mut format, mut len) = (Format::new(stack)?, 0);
    while let Some(Field { kind, size, gap }) = format.field(len)? {
        match (kind, size) {
            (Kind::Terminated, _) => return Err(bad(1, "option 's' has no fixed size")),
            (Kind::Chars, 0) => return Err(bad(1, "option 'c0' has no fixed size")),
            _ => len += gap + size,
        }
    }
    one(stack.push_number(len as f64))
}
