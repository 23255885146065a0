//! The 80-bit arithmetic in which Redis on x86-64 does `INCRBYFLOAT`, here on every processor.

use std::fmt::Write;

use rustc_apfloat::ieee::X87DoubleExtended;
use rustc_apfloat::{Float, Round, Status};

use crate::Error;

/// Redis reads no number that is this long.
const MAX_TEXT_LEN: usize = 5 * 1024;
const DECIMALS: usize = 17;

/// Reads a number as C's `strtod` does, refusing NaN, spaces and what is too large or too small.
pub(crate) fn parse<F: Float>(text: &[u8]) -> Option<F> {
    if text.len() >= MAX_TEXT_LEN {
        return None;
    }
    let mut text = str::from_utf8(text).ok()?.to_ascii_lowercase();
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(&text);
    if matches!(unsigned, "inf" | "infinity") {
        return Some(if text.starts_with('-') {
            -F::INFINITY
        } else {
            F::INFINITY
        });
    }
    if !unsigned.starts_with("0x") {
        // The library accepts more than C does, such as an exponent without digits.
        text.parse::<f64>().ok()?;
    } else if !unsigned.contains('p') {
        text.push_str("p0");
    }
    let parsed = F::from_str_r(&text, Round::NearestTiesToEven).ok()?;
    let vanished = parsed.value.is_zero() && parsed.status != Status::OK;
    (parsed.value.is_finite() && !vanished).then_some(parsed.value)
}

/// A number with a 64-bit significand; never NaN.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct LongDouble(X87DoubleExtended);

impl LongDouble {
    /// Zero.
    pub const ZERO: Self = Self(X87DoubleExtended::ZERO);

    /// The largest finite number.
    pub fn largest() -> Self {
        Self(X87DoubleExtended::largest())
    }

    /// This with the other sign.
    pub fn negated(self) -> Self {
        Self(-self.0)
    }

    /// Reads a number, which may be infinite.
    pub fn parse(text: &[u8]) -> Option<Self> {
        match holdover_resp::parse_integer(text) {
            Some(integer) => Some(Self(X87DoubleExtended::from_i128(integer.into()).value)),
            None => parse(text).map(Self),
        }
    }

    /// Whether it is not infinite.
    pub fn is_finite(self) -> bool {
        self.0.is_finite()
    }

    /// The sum, or Redis's error if that is not finite.
    pub fn checked_add(self, other: Self) -> Result<Self, Error> {
        let sum = Some(Self((self.0 + other.0).value)).filter(|sum| sum.is_finite());
        sum.ok_or(Error::new("ERR increment would produce NaN or Infinity"))
    }

    /// A thousand times this, rounded up, and saturated.
    pub(crate) fn thousandths_rounded_up(self) -> i64 {
        let scaled = (self.0 * X87DoubleExtended::from_u128(1000).value).value;
        scaled.to_i128_r(64, Round::TowardPositive, &mut true).value as i64
    }

    /// A finite number as Redis prints it: 17 decimals, less trailing zeros, with no exponent.
    pub fn to_text(self) -> String {
        let bits = self.0.to_bits();
        let significand = bits as u64;
        let exponent = ((bits >> 64) & 0x7fff) as i32 - 16383 - 63;
        let mut text = match u32::try_from(exponent) {
            Ok(doublings) => whole_number(significand, doublings),
            Err(_) => fraction(significand, exponent.unsigned_abs()),
        };
        if self.0.is_negative() && text != "0" {
            text.insert(0, '-');
        }
        text
    }
}

/// `significand / 2^halvings`, rounded half to even.
fn fraction(significand: u64, halvings: u32) -> String {
    const SCALE: u128 = 10u128.pow(DECIMALS as u32);
    // The product is under 2^121, so any larger shift gives zero too.
    let halvings = halvings.min(127);
    let exact = u128::from(significand) * SCALE;
    let scaled = (exact + (1 << (halvings - 1)) - 1 + ((exact >> halvings) & 1)) >> halvings;
    let mut text = format!(
        "{}.{:0DECIMALS$}",
        (scaled / SCALE) as u64,
        (scaled % SCALE) as u64
    );
    text.truncate(text.trim_end_matches('0').trim_end_matches('.').len());
    text
}

/// `significand * 2^doublings`, which may have thousands of digits.
fn whole_number(significand: u64, mut doublings: u32) -> String {
    const LIMB: u128 = 10u128.pow(19);
    let mut limbs = vec![
        u128::from(significand) % LIMB,
        u128::from(significand) / LIMB,
    ];
    while doublings > 0 {
        let step = doublings.min(60);
        doublings -= step;
        let mut carry = 0;
        for limb in &mut limbs {
            let product = (*limb << step) + carry;
            (*limb, carry) = (product % LIMB, product / LIMB);
        }
        limbs.extend((carry > 0).then_some(carry));
    }
    let mut text = String::new();
    for limb in limbs.iter().rev() {
        let _ = write!(text, "{limb:019}");
    }
    text.trim_start_matches('0').to_owned()
}
