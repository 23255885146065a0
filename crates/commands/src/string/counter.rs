//! Strings as numbers.

use holdover_keyspace::Ttl;
use holdover_resp::{Reply, parse_integer};

use super::set::store;
use crate::args::{Cursor, Timing, integer, is};
use crate::long_double::LongDouble;
use crate::{Context, Error, Event};

pub fn incr(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    add(ctx, args[1], 1)
}

pub fn decr(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    add(ctx, args[1], -1)
}

pub fn incrby(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    add(ctx, args[1], integer(args[2])?)
}

pub fn decrby(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let amount = integer(args[2])?
        .checked_neg()
        .ok_or(Error::new("ERR decrement would overflow"))?;
    add(ctx, args[1], amount)
}

fn add(ctx: &mut Context, key: &[u8], amount: i64) -> Result<(), Error> {
    let sum = current::<i64>(ctx, key)?
        .checked_add(amount)
        .ok_or(Error::Overflow)?;
    ctx.view
        .set_text(key, itoa::Buffer::new().format(sum).as_bytes(), Ttl::Keep);
    ctx.changed(key, i64::EVENT);
    ctx.reply.integer(sum);
    Ok(())
}

pub fn incrbyfloat(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let old = current::<LongDouble>(ctx, args[1])?;
    let sum = old
        .checked_add(LongDouble::parse(args[2]).ok_or(Error::NotFloat)?)?
        .to_text();
    store(ctx, args[1], sum.as_bytes(), Ttl::Keep, LongDouble::EVENT);
    ctx.reply.bulk(sum.as_bytes());
    Ok(())
}

fn current<N: Number>(ctx: &mut Context, key: &[u8]) -> Result<N, Error> {
    ctx.view
        .text(key)?
        .map_or(Ok(N::ZERO), |text| N::read(text).ok_or(N::UNREADABLE))
}

/// What `INCREX` can count in.
trait Number: Copy + PartialOrd {
    const ZERO: Self;
    const UNREADABLE: Error;
    const TOO_FAR: &str;
    const COMMAND: &[u8];
    const EVENT: Event;

    fn read(text: &[u8]) -> Option<Self>;
    fn limits() -> (Self, Self);
    fn plus(self, other: Self) -> Option<Self>;
    fn minus(self, other: Self) -> Option<Self>;
    fn text(self) -> String;
    fn write(self, reply: &mut Reply);
}

impl Number for i64 {
    const ZERO: Self = 0;
    const UNREADABLE: Error = Error::NotInteger;
    const TOO_FAR: &str = "ERR applied increment would overflow";
    const COMMAND: &[u8] = b"INCRBY";
    const EVENT: Event = Event::string("incrby");

    fn read(text: &[u8]) -> Option<Self> {
        parse_integer(text)
    }

    fn limits() -> (Self, Self) {
        (Self::MIN, Self::MAX)
    }

    fn plus(self, other: Self) -> Option<Self> {
        self.checked_add(other)
    }

    fn minus(self, other: Self) -> Option<Self> {
        self.checked_sub(other)
    }

    fn text(self) -> String {
        self.to_string()
    }

    fn write(self, reply: &mut Reply) {
        reply.integer(self);
    }
}

impl Number for LongDouble {
    const ZERO: Self = Self::ZERO;
    const UNREADABLE: Error = Error::NotFloat;
    const TOO_FAR: &str = "ERR applied increment would be Infinity";
    const COMMAND: &[u8] = b"INCRBYFLOAT";
    const EVENT: Event = Event::string("incrbyfloat");

    fn read(text: &[u8]) -> Option<Self> {
        Self::parse(text)
    }

    fn limits() -> (Self, Self) {
        (Self::largest().negated(), Self::largest())
    }

    fn plus(self, other: Self) -> Option<Self> {
        self.checked_add(other).ok()
    }

    fn minus(self, other: Self) -> Option<Self> {
        self.plus(other.negated())
    }

    fn text(self) -> String {
        self.to_text()
    }

    fn write(self, reply: &mut Reply) {
        reply.double_text(self.to_text().as_bytes());
    }
}

/// Reads a number, with `name` in place of "value" in the error.
fn named<N: Number>(name: &str, text: &[u8]) -> Result<N, Error> {
    N::read(text).ok_or_else(|| Error::new(N::UNREADABLE.text("").replacen("value", name, 1)))
}

#[derive(Clone, Copy)]
enum Amount {
    Integer(i64),
    Float(LongDouble),
}

/// The options of `INCREX`. The bounds can be read only once the amount's type is known.
#[derive(Default)]
struct Bounded<'a> {
    amount: Option<Amount>,
    lower: Option<&'a [u8]>,
    upper: Option<&'a [u8]>,
    saturates: bool,
    /// `Some(None)` is `PERSIST`.
    expiry: Option<Option<(Timing, &'a [u8])>>,
    keeps_any_deadline: bool,
}

impl<'a> Bounded<'a> {
    fn parse(mut args: Cursor<'_, 'a>) -> Result<Self, Error> {
        let mut options = Self::default();
        while let Some(option) = args.next() {
            let is_refused = if is(option, "byint") && options.amount.is_none() {
                options
                    .amount
                    .replace(Amount::Integer(named("Increment", args.value()?)?))
                    .is_some()
            } else if is(option, "byfloat") && options.amount.is_none() {
                let amount: LongDouble = named("Increment", args.value()?)?;
                if !amount.is_finite() {
                    return Err(Error::new("ERR BYFLOAT increment cannot be Infinity"));
                }
                options.amount.replace(Amount::Float(amount)).is_some()
            } else if is(option, "lbound") {
                options.lower.replace(args.value()?).is_some()
            } else if is(option, "ubound") {
                options.upper.replace(args.value()?).is_some()
            } else if is(option, "saturate") {
                std::mem::replace(&mut options.saturates, true)
            } else if is(option, "enx") {
                std::mem::replace(&mut options.keeps_any_deadline, true)
            } else if let Some(timing) = Timing::named(option) {
                options
                    .expiry
                    .replace(Some((timing, args.value()?)))
                    .is_some()
            } else {
                !is(option, "persist") || options.expiry.replace(None).is_some()
            };
            if is_refused || (options.keeps_any_deadline && options.expiry == Some(None)) {
                return Err(Error::Syntax);
            }
        }
        Ok(options)
    }
}

pub fn increx(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let options = Bounded::parse(Cursor::new(&args[2..]))?;
    match options.amount {
        Some(Amount::Float(amount)) => add_within(ctx, args[1], amount, &options),
        Some(Amount::Integer(amount)) => add_within(ctx, args[1], amount, &options),
        None => add_within(ctx, args[1], 1, &options),
    }
}

fn add_within<N: Number>(
    ctx: &mut Context,
    key: &[u8],
    amount: N,
    options: &Bounded,
) -> Result<(), Error> {
    let (least, most) = N::limits();
    let lower = options
        .lower
        .map_or(Ok(least), |text| named("LBOUND", text))?;
    let upper = options
        .upper
        .map_or(Ok(most), |text| named("UBOUND", text))?;
    if lower > upper {
        return Err(Error::new("ERR LBOUND can't be greater than UBOUND"));
    }
    let mut ttl = match options.expiry {
        None if options.keeps_any_deadline => {
            return Err(Error::new("ERR ENX flag requires an expiration"));
        }
        None => Ttl::Keep,
        Some(None) => Ttl::Never,
        Some(Some((timing, time))) => Ttl::Until(timing.positive_deadline(time, ctx.view.now())?),
    };
    let old = current::<N>(ctx, key)?;
    if !(least..=most).contains(&old) {
        return Err(Error::new("ERR value cannot be Infinity"));
    }
    ctx.reply.array(2);
    let new = match old.plus(amount) {
        Some(sum) if (lower..=upper).contains(&sum) => sum,
        _ if !options.saturates => {
            old.write(ctx.reply);
            N::ZERO.write(ctx.reply);
            return Ok(());
        }
        Some(sum) if sum < lower => lower,
        None if amount < N::ZERO => lower,
        _ => upper,
    };
    let applied = new.minus(old).ok_or(Error::new(N::TOO_FAR))?;
    if options.keeps_any_deadline
        && ctx
            .view
            .peek(key)
            .is_some_and(|item| item.deadline().is_some())
    {
        ttl = Ttl::Keep;
    }
    store(ctx, key, new.text().as_bytes(), ttl, N::EVENT);
    if ctx.effects.wants_intents() {
        ctx.intend(&[N::COMMAND, key, applied.text().as_bytes()]);
    }
    new.write(ctx.reply);
    applied.write(ctx.reply);
    Ok(())
}
