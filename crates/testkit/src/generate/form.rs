//! One way to call a command, and how to judge its replies.

use super::Args;
use crate::Value;

/// What the runner does after a command.
#[derive(Clone, Copy)]
pub enum Sequel {
    Nothing,
    DeleteKey,
    Expiry(fn(&Args) -> Args),
}

/// A template, as the [module](super) describes them, and how to compare the replies to it.
#[derive(Clone, Copy)]
pub struct Form {
    pub(crate) template: &'static str,
    pub(crate) weight: u8,
    pub(crate) may_spoil: bool,
    pub sequel: Sequel,
    normalize: fn(&Args, Value) -> Value,
    tolerance: u64,
}

impl Form {
    pub(crate) const MAX_WEIGHT: u8 = 40;

    /// A form whose replies must be the same.
    pub const fn new(template: &'static str) -> Self {
        Self {
            template,
            weight: 10,
            may_spoil: true,
            sequel: Sequel::Nothing,
            normalize: |_, reply| reply,
            tolerance: 0,
        }
    }

    /// How often it is drawn, from 1 to 40; the default is 10.
    pub const fn weight(mut self, weight: u8) -> Self {
        self.weight = weight;
        self
    }

    /// Never [spoiled](super::spoil), since a wrong argument could make it wait or grow for ever.
    pub const fn unspoiled(mut self) -> Self {
        self.may_spoil = false;
        self
    }

    /// Passes both replies through `normalize` first, such as [`sorted`] or [`shape`].
    pub const fn compare_by(mut self, normalize: fn(&Args, Value) -> Value) -> Self {
        self.normalize = normalize;
        self
    }

    /// Its reply holds times, in units of `millis_each`, which may differ by a minute.
    pub const fn times(mut self, millis_each: u64) -> Self {
        self.tolerance = 60_000 / millis_each;
        self
    }

    /// It changes its first key by chance, so both servers delete that key afterwards.
    pub const fn then_delete(mut self) -> Self {
        self.sequel = Sequel::DeleteKey;
        self
    }

    /// It sets a deadline a millisecond ahead, and the runner waits for that to pass. Redis counts
    /// what has expired until it is looked at, so Redis alone is then sent `look(args)`.
    pub const fn expires(mut self, look: fn(&Args) -> Args) -> Self {
        self.sequel = Sequel::Expiry(look);
        self.unspoiled()
    }

    /// Whether it leaves two servers with the same data, with no help from the runner.
    pub fn is_repeatable(&self) -> bool {
        matches!(self.sequel, Sequel::Nothing)
    }

    /// The command's name, as the template spells it.
    pub fn name(&self) -> &'static str {
        self.template.split(' ').next().unwrap_or_default()
    }

    /// Whether two replies to `args` mean the same.
    pub fn agrees(&self, args: &Args, a: &Value, b: &Value) -> bool {
        a == b
            || is_near(
                &(self.normalize)(args, a.clone()),
                &(self.normalize)(args, b.clone()),
                self.tolerance,
            )
    }
}

fn is_near(a: &Value, b: &Value, tolerance: u64) -> bool {
    match (a, b) {
        // Below 100 they are codes, not times.
        (Value::Integer(a @ 100..), Value::Integer(b @ 100..)) => a.abs_diff(*b) <= tolerance,
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_near(a, b, tolerance))
        }
        _ => a == b,
    }
}

fn items_mut(reply: &mut Value) -> &mut [Value] {
    match reply {
        Value::Array(items) | Value::Map(items) | Value::Set(items) => items,
        _ => &mut [],
    }
}

/// For replies whose items come in any order.
pub fn sorted(_: &Args, mut reply: Value) -> Value {
    items_mut(&mut reply).sort();
    reply
}

/// For a page of a scan, whose items come in any order.
pub fn sorted_page(_: &Args, mut reply: Value) -> Value {
    items_mut(&mut reply)
        .iter_mut()
        .for_each(|part| items_mut(part).sort());
    reply
}

/// For maps, and flat arrays of pairs, in any order.
pub fn sorted_pairs(_: &Args, mut reply: Value) -> Value {
    items_mut(&mut reply).as_chunks_mut::<2>().0.sort();
    reply
}

/// For replies picked by chance: keeps types, lengths and errors, and blanks the rest.
pub fn shape(_: &Args, mut reply: Value) -> Value {
    blank(&mut reply);
    reply
}

fn blank(reply: &mut Value) {
    match reply {
        Value::Bulk(bytes) => bytes.clear(),
        Value::Double(text) => text.clear(),
        Value::Integer(number) => *number = 0,
        other => items_mut(other).iter_mut().for_each(blank),
    }
}
