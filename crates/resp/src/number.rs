//! Numbers as Redis reads and prints them.

use std::ops::Deref;

use crate::grisu;

/// Reads a decimal integer as strictly as Redis: no `+`, blanks, leading zeros or `-0`.
#[inline]
pub fn parse_integer(text: &[u8]) -> Option<i64> {
    match text {
        [b'0'] => Some(0),
        [b'-', digits @ ..] => 0i64.checked_sub_unsigned(parse_magnitude(digits)?),
        digits => parse_magnitude(digits)?.try_into().ok(),
    }
}

#[inline]
fn parse_magnitude(digits: &[u8]) -> Option<u64> {
    // Nineteen digits hold every i64 and cannot overflow a u64.
    if digits.len() > 19 || *digits.first()? == b'0' {
        return None;
    }
    digits.iter().try_fold(0, |sum, byte| {
        let digit = byte.wrapping_sub(b'0');
        (digit < 10).then(|| sum * 10 + u64::from(digit))
    })
}

/// The text of a double, held without an allocation.
#[derive(Clone, Copy, Default)]
pub struct DoubleText {
    bytes: [u8; 32],
    len: usize,
}

impl DoubleText {
    fn push(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytes[self.len..self.len + bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
        self
    }

    fn push_zeros(&mut self, count: i32) -> &mut Self {
        self.push(&[b'0'; 24][..count as usize])
    }

    fn push_integer(&mut self, value: i64) -> &mut Self {
        self.push(itoa::Buffer::new().format(value).as_bytes())
    }

    /// Lays out `digits` × 10^`scale` by the rules of Redis's `fpconv_dtoa`.
    fn push_decimal(&mut self, digits: &[u8], scale: i32) -> &mut Self {
        let count = digits.len() as i32;
        let exponent = scale + count - 1;
        if scale >= 0 && exponent < count + 7 {
            return self.push(digits).push_zeros(scale);
        }
        if scale < 0 && (scale > -7 || exponent.abs() < 4) {
            if exponent < 0 {
                return self.push(b"0.").push_zeros(-exponent - 1).push(digits);
            }
            let (whole, fraction) = digits.split_at(exponent as usize + 1);
            return self.push(whole).push(b".").push(fraction);
        }
        self.push(&digits[..1]);
        if count > 1 {
            self.push(b".").push(&digits[1..]);
        }
        self.push(if exponent < 0 { b"e-" } else { b"e+" })
            .push_integer(exponent.abs().into())
    }
}

impl Deref for DoubleText {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

impl AsRef<[u8]> for DoubleText {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

/// Prints a double as Redis prints a score: a short text that reads back as the same value.
pub fn format_double(value: f64) -> DoubleText {
    const LARGEST_PLAIN_INTEGER: f64 = (i64::MAX / 2) as f64;
    let mut text = DoubleText::default();
    if value.is_nan() {
        return *text.push(b"nan");
    }
    if value.is_sign_negative() {
        text.push(b"-");
    }
    let magnitude = value.abs();
    if magnitude.is_infinite() {
        text.push(b"inf");
    } else if magnitude <= LARGEST_PLAIN_INTEGER && magnitude as i64 as f64 == magnitude {
        text.push_integer(magnitude as i64);
    } else {
        let (digits, scale) = grisu::digits(magnitude);
        text.push_decimal(itoa::Buffer::new().format(digits).as_bytes(), scale);
    }
    text
}
