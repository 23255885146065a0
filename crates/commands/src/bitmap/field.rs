//! `BITFIELD`: integers of any width at any bit of a string.

use holdover_resp::parse_integer;
use smallvec::SmallVec;

use super::{bits, grown, offset};
use crate::args::{Cursor, is};
use crate::{Class, Context, Error, Event};

#[derive(Clone, Copy)]
enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

#[derive(Clone, Copy)]
enum Action {
    Get,
    Set(i64, Overflow),
    Increase(i64, Overflow),
}

struct Field {
    offset: u64,
    width: u32,
    is_signed: bool,
}

impl Field {
    fn parse(kind: &[u8], at: &[u8]) -> Result<Self, Error> {
        let (is_signed, width) = match kind
            .split_first()
            .map(|(sign, width)| (sign, parse_integer(width)))
        {
            Some((b'i', Some(width @ 1..=64))) => (true, width as u32),
            Some((b'u', Some(width @ 1..=63))) => (false, width as u32),
            _ => {
                return Err(Error::new(
                    "ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is.",
                ));
            }
        };
        let offset = at
            .strip_prefix(b"#")
            .map_or_else(|| offset(at, 1), |index| offset(index, width))?;
        Ok(Self {
            offset,
            width,
            is_signed,
        })
    }

    /// The number that the low bits of `bits` stand for.
    fn wrap(&self, bits: u64) -> i64 {
        let unused = 64 - self.width;
        if self.is_signed {
            (bits << unused) as i64 >> unused
        } else {
            (bits << unused >> unused) as i64
        }
    }

    fn read(&self, bytes: &[u8]) -> i64 {
        self.wrap(bits::read(bytes, self.offset, self.width))
    }

    /// Stores what `overflow` makes of `number`, and returns that.
    fn write(&self, bytes: &mut [u8], number: i128, overflow: Overflow) -> Option<i64> {
        let least = if self.is_signed {
            -1 << (self.width - 1)
        } else {
            0
        };
        let nearest = number.clamp(least, least + (1 << self.width) - 1);
        let stored = match overflow {
            Overflow::Wrap => self.wrap(number as u64),
            Overflow::Fail if nearest != number => return None,
            Overflow::Fail | Overflow::Saturate => nearest as i64,
        };
        bits::write(bytes, self.offset, self.width, stored as u64);
        Some(stored)
    }

    /// Returns the action's reply.
    fn apply(&self, bytes: &mut [u8], action: Action) -> Option<i64> {
        let old = self.read(bytes);
        match action {
            Action::Get => Some(old),
            Action::Set(number, overflow) => {
                // Redis takes some negative numbers for huge ones: all where the field has no sign,
                // and those whose distance from a narrow field's maximum overflows.
                let greatest = i64::MAX >> (64 - self.width);
                let is_huge =
                    !self.is_signed || (self.width < 64 && greatest.checked_sub(number).is_none());
                let number = if is_huge {
                    i128::from(number as u64)
                } else {
                    i128::from(number)
                };
                self.write(bytes, number, overflow).map(|_| old)
            }
            Action::Increase(step, overflow) => {
                self.write(bytes, i128::from(old) + i128::from(step), overflow)
            }
        }
    }
}

type Steps = SmallVec<[(Field, Action); 4]>;

fn parse(args: &[&[u8]]) -> Result<Steps, Error> {
    let (mut args, mut steps, mut overflow) =
        (Cursor::new(&args[2..]), Steps::new(), Overflow::Wrap);
    while let Some(word) = args.next() {
        if is(word, "overflow") {
            let names = [
                ("wrap", Overflow::Wrap),
                ("sat", Overflow::Saturate),
                ("fail", Overflow::Fail),
            ];
            let name = args.value()?;
            let named = names.into_iter().find(|(known, _)| is(name, known));
            overflow = named
                .ok_or_else(|| Error::new("ERR Invalid OVERFLOW type specified"))?
                .1;
        } else if is(word, "get") {
            steps.push((Field::parse(args.value()?, args.value()?)?, Action::Get));
        } else if (is(word, "set") || is(word, "incrby")) && args.rest().len() >= 3 {
            let action = if is(word, "set") {
                Action::Set
            } else {
                Action::Increase
            };
            steps.push((
                Field::parse(args.value()?, args.value()?)?,
                action(args.integer()?, overflow),
            ));
        } else {
            return Err(Error::Syntax);
        }
    }
    Ok(steps)
}

pub(super) fn class(args: &[&[u8]]) -> Class {
    let has = |word| args[2..].iter().any(|arg| is(arg, word));
    if has("incrby") {
        Class::Decision
    } else if has("set") {
        Class::Write
    } else {
        Class::Read
    }
}

/// The length that the string must have for the writes, if there are any.
fn bytes_written(steps: &Steps) -> Option<usize> {
    let writes = steps
        .iter()
        .filter(|(_, action)| !matches!(action, Action::Get));
    writes
        .map(|(field, _)| bits::bytes_needed(field.offset, field.width))
        .max()
}

fn read_all(ctx: &mut Context, key: &[u8], steps: &Steps) -> Result<(), Error> {
    let bytes = ctx.view.text(key)?.unwrap_or_default();
    ctx.reply.array(steps.len());
    steps
        .iter()
        .for_each(|(field, _)| ctx.reply.integer(field.read(bytes)));
    Ok(())
}

pub(super) fn bitfield_ro(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let steps = parse(args)?;
    if bytes_written(&steps).is_some() {
        return Err(Error::new(
            "ERR BITFIELD_RO only supports the GET subcommand",
        ));
    }
    read_all(ctx, args[1], &steps)
}

pub(super) fn bitfield(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let steps = parse(args)?;
    let Some(least) = bytes_written(&steps) else {
        return read_all(ctx, args[1], &steps);
    };
    let (bytes, mut changed) = grown(ctx, args[1], least)?;
    let mut answers = SmallVec::<[_; 4]>::new();
    for (field, action) in &steps {
        let old = field.read(bytes);
        answers.push(field.apply(bytes, *action));
        changed |= field.read(bytes) != old;
    }
    ctx.reply.array(answers.len());
    for answer in answers {
        match answer {
            Some(number) => ctx.reply.integer(number),
            None => ctx.reply.null(),
        }
    }
    if changed {
        ctx.changed(args[1], Event::string("setbit"));
    }
    Ok(())
}
