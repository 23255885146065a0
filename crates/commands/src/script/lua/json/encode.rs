//! Lua values as JSON.

use std::io::Write;

use super::super::convert::array_shape;
use super::super::stack::{Index, Raise, Stack, Type};
use super::super::vm::Returns;
use super::super::{check_size, one};
use super::{ARRAY_MARK, Settings};

pub fn encode(stack: &mut Stack, settings: &Settings) -> Result<Returns, Raise> {
    let mut encoder = Encoder {
        settings,
        out: Vec::with_capacity(128),
    };
    encoder.value(stack, 1, 0)?;
    one(stack.push_text(encoder.out))
}

struct Encoder<'a> {
    settings: &'a Settings,
    out: Vec<u8>,
}

fn cannot(kind: Type, reason: &str) -> Raise {
    Raise::Message(format!("Cannot serialise {}: {reason}", kind.name()))
}

impl Encoder<'_> {
    fn value(&mut self, stack: &mut Stack, at: Index, depth: usize) -> Result<(), Raise> {
        match stack.type_of(at) {
            Type::Text => self.string(stack.text(at).unwrap_or_default()),
            Type::Number => self.number(stack.number(at).unwrap_or_default())?,
            Type::Boolean => self
                .out
                .extend(if stack.is_true(at) { "true" } else { "false" }.bytes()),
            Type::Nil | Type::Null => self.out.extend(b"null"),
            Type::Table if depth >= self.settings.encode_depth => {
                return Err(Raise::Message(format!(
                    "Cannot serialise, excessive nesting ({})",
                    depth + 1
                )));
            }
            Type::Table => match self.array_len(stack, at)? {
                Some(len) => self.array(stack, at, len, depth + 1)?,
                None => self.object(stack, at, depth + 1)?,
            },
            other => return Err(cannot(other, "type not supported")),
        }
        check_size(stack, self.out.len())
    }

    fn array_len(&self, stack: &mut Stack, table: Index) -> Result<Option<usize>, Raise> {
        stack.make_room()?;
        let top = stack.top();
        let is_marked = stack
            .push_metatable(table)
            .is_some_and(|metatable| stack.is_true(stack.push_field(metatable, ARRAY_MARK)));
        stack.truncate(top);
        if is_marked {
            return Ok(Some(stack.len(table)));
        }
        let Settings {
            sparse_ratio,
            sparse_safe_len,
            converts_sparse,
            ..
        } = *self.settings;
        let Some((len @ 1.., count)) = array_shape(stack, table) else {
            return Ok(None);
        };
        match sparse_ratio > 0 && len > count.saturating_mul(sparse_ratio) && len > sparse_safe_len
        {
            false => Ok(Some(len)),
            true if converts_sparse => Ok(None),
            true => Err(cannot(Type::Table, "excessively sparse array")),
        }
    }

    fn array(
        &mut self,
        stack: &mut Stack,
        table: Index,
        len: usize,
        depth: usize,
    ) -> Result<(), Raise> {
        self.out.push(b'[');
        for number in 1..=len {
            self.out.extend((number > 1).then_some(b','));
            let item = stack.push_item(table, number);
            self.value(stack, item, depth)?;
            stack.truncate(item - 1);
        }
        self.out.push(b']');
        Ok(())
    }

    fn object(&mut self, stack: &mut Stack, table: Index, depth: usize) -> Result<(), Raise> {
        self.out.push(b'{');
        let start = self.out.len();
        stack.for_each_pair(table, |stack, key| {
            self.out.extend((self.out.len() > start).then_some(b','));
            match (stack.text(key), stack.number(key)) {
                (Some(name), _) => self.string(name),
                (_, Some(number)) => {
                    self.out.push(b'"');
                    self.number(number)?;
                    self.out.push(b'"');
                }
                _ => {
                    return Err(cannot(
                        stack.type_of(key),
                        "table key must be a number or string",
                    ));
                }
            }
            self.out.push(b':');
            self.value(stack, key + 1, depth)
        })?;
        self.out.push(b'}');
        Ok(())
    }

    fn string(&mut self, text: &[u8]) {
        self.out.reserve(text.len() + 2);
        self.out.push(b'"');
        for &byte in text {
            match byte {
                b'"' | b'\\' | b'/' => self.out.extend([b'\\', byte]),
                8..=10 | 12 | 13 => self.out.extend([b'\\', b"btn_fr"[usize::from(byte - 8)]]),
                ..=0x1f | 0x7f => drop(write!(self.out, "\\u{byte:04x}")),
                _ => self.out.push(byte),
            }
        }
        self.out.push(b'"');
    }

    /// As C's `%.14g`, with the set precision.
    fn number(&mut self, number: f64) -> Result<(), Raise> {
        let precision = self.settings.precision;
        let integer = number as i64;
        if (integer as f64).to_bits() == number.to_bits()
            && integer.unsigned_abs() < 10u64.pow(precision as u32)
        {
            self.out.extend(itoa::Buffer::new().format(integer).bytes());
        } else if number.is_finite() {
            self.out.extend(general(number, precision).bytes());
        } else if self.settings.encodes_invalid_numbers {
            self.out.extend(number.to_string().to_lowercase().bytes());
        } else {
            return Err(cannot(Type::Number, "must not be NaN or Inf"));
        }
        Ok(())
    }
}

fn general(number: f64, precision: usize) -> String {
    let trimmed = |digits: &str| {
        if digits.contains('.') {
            digits.trim_end_matches('0').trim_end_matches('.')
        } else {
            digits
        }
        .to_owned()
    };
    let scientific = format!("{number:.*e}", precision - 1);
    let (digits, exponent) = scientific.split_once('e').unwrap_or_default();
    match exponent.parse::<isize>().unwrap_or_default() {
        exponent @ -4.. if exponent < precision as isize => trimmed(&format!(
            "{number:.*}",
            (precision as isize - 1 - exponent) as usize
        )),
        exponent => format!("{}e{exponent:+03}", trimmed(digits)),
    }
}
