//! One element of a collection, and its encoding inside a packed buffer.
//!
//! An entry starts and ends with the same tag, so a buffer can be walked both ways. Each text has
//! exactly one encoding, so entries are compared without being decoded.
//!
//! | Tag | Between the tags | Holds |
//! |---|---|---|
//! | `00..=7f` | the bytes | text as long as the tag says |
//! | `80..=87` | low length byte, the bytes, low length byte | text under 2 KiB |
//! | `88..=8e` | 2 to 8 bytes | an integer |
//! | `8f` | `u32` length, the bytes, `u32` length | any text |
//! | `90..=df` | (the tag stands alone) | 0 to 79 |
//! | `e0..=ff` | low byte | a 13-bit integer |

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;

const MEDIUM_TEXT: u8 = 0x80;
const WIDE_INTEGER: u8 = 0x88;
const LONG_TEXT: u8 = 0x8f;
const TINY_INTEGER: u8 = 0x90;
const SHORT_INTEGER: u8 = 0xe0;
const SHORT_BIAS: i64 = 1 << 12;
const MAX_DIGITS: usize = 20;

/// The bytes of an element: borrowed, or spelled out from an integer that was stored compactly.
#[derive(Clone, Copy)]
pub struct Element<'a>(Source<'a>);

#[derive(Clone, Copy)]
enum Source<'a> {
    Borrowed(&'a [u8]),
    Digits([u8; MAX_DIGITS], u8),
}

impl<'a> From<&'a [u8]> for Element<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Self(Source::Borrowed(bytes))
    }
}

impl From<i64> for Element<'_> {
    #[inline]
    fn from(integer: i64) -> Self {
        let mut buffer = itoa::Buffer::new();
        let text = buffer.format(integer).as_bytes();
        let mut digits = [0; MAX_DIGITS];
        digits[..text.len()].copy_from_slice(text);
        Self(Source::Digits(digits, text.len() as u8))
    }
}

impl Deref for Element<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Source::Borrowed(bytes) => bytes,
            Source::Digits(digits, len) => &digits[..usize::from(*len)],
        }
    }
}

impl AsRef<[u8]> for Element<'_> {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl PartialEq for Element<'_> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Element<'_> {}

impl Hash for Element<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(self);
    }
}

impl fmt::Debug for Element<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "\"{}\"", self.escape_ascii())
    }
}

/// The integer that prints as exactly these bytes, if there is one.
#[inline]
pub fn canonical_integer(text: &[u8]) -> Option<i64> {
    match text {
        b"0" => Some(0),
        [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..] if text.len() <= MAX_DIGITS => {
            str::from_utf8(text).ok()?.parse().ok()
        }
        _ => None,
    }
}

/// An element in its packed form, ready to be written or searched for.
#[derive(Clone, Copy)]
pub struct Encoded<'a> {
    tag: u8,
    /// The `number_len` low bytes of this follow the tag: an integer, or the length of `body`.
    number: u64,
    number_len: u8,
    body: &'a [u8],
    size: usize,
}

impl<'a> Encoded<'a> {
    /// Any bytes. Those that spell an integer are stored as one.
    #[inline]
    pub fn text(body: &'a [u8]) -> Self {
        if let Some(integer) = canonical_integer(body) {
            return Self::integer(integer);
        }
        let (tag, number_len) = match body.len() {
            len @ 0..0x80 => (len as u8, 0),
            len @ 0x80..0x800 => (MEDIUM_TEXT + (len >> 8) as u8, 1),
            _ => (LONG_TEXT, 4),
        };
        let size = body.len() + 2 + 2 * usize::from(number_len);
        Self {
            tag,
            number: body.len() as u64,
            number_len,
            body,
            size,
        }
    }

    /// An integer.
    #[inline]
    pub fn integer(integer: i64) -> Self {
        let (tag, number, number_len) = if (0..80).contains(&integer) {
            (TINY_INTEGER + integer as u8, 0, 0)
        } else if (-SHORT_BIAS..SHORT_BIAS).contains(&integer) {
            let biased = integer + SHORT_BIAS;
            (SHORT_INTEGER + (biased >> 8) as u8, biased, 1)
        } else {
            let bits = 65 - (integer ^ (integer >> 63)).leading_zeros();
            let width = bits.div_ceil(8) as u8;
            (WIDE_INTEGER + width - 2, integer, width)
        };
        let size = if number_len == 0 {
            1
        } else {
            usize::from(number_len) + 2
        };
        Self {
            tag,
            number: number as u64,
            number_len,
            body: &[],
            size,
        }
    }

    /// The bytes that it takes in a buffer.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// Fills `entry`, which is `size()` bytes long.
    #[inline]
    pub(super) fn write(&self, entry: &mut [u8]) {
        let last = self.size - 1;
        let body_start = 1 + usize::from(self.number_len);
        entry[0] = self.tag;
        entry[last] = self.tag;
        let number = &self.number.to_le_bytes()[..body_start - 1];
        if !number.is_empty() {
            entry[1..body_start].copy_from_slice(number);
            entry[last - number.len()..last].copy_from_slice(number);
        }
        if !self.body.is_empty() {
            entry[body_start..][..self.body.len()].copy_from_slice(self.body);
        }
    }

    /// Whether `entry` is the encoding of this element.
    #[inline]
    pub(super) fn matches(&self, entry: &[u8]) -> bool {
        if entry[0] != self.tag || entry.len() != self.size {
            return false;
        }
        let body_start = 1 + usize::from(self.number_len);
        match self.body.last() {
            // Names in one collection tend to share their start and differ at the end.
            Some(last) => {
                let body = &entry[body_start..][..self.body.len()];
                body.last() == Some(last) && body == self.body
            }
            None => entry[1..body_start]
                .iter()
                .zip(self.number.to_le_bytes())
                .all(|(a, b)| *a == b),
        }
    }
}

/// The size of an entry, from its tag and the length that stands next to the tag.
#[inline]
fn size_from(tag: u8, low_byte: impl Fn() -> u8, long: impl Fn() -> Option<[u8; 4]>) -> usize {
    match tag {
        0..MEDIUM_TEXT => usize::from(tag) + 2,
        MEDIUM_TEXT..WIDE_INTEGER => {
            (usize::from(tag - MEDIUM_TEXT) << 8 | usize::from(low_byte())) + 4
        }
        WIDE_INTEGER..LONG_TEXT => usize::from(tag - WIDE_INTEGER) + 4,
        LONG_TEXT => u32::from_le_bytes(long().expect("a whole entry")) as usize + 10,
        TINY_INTEGER..SHORT_INTEGER => 1,
        SHORT_INTEGER.. => 3,
    }
}

/// The size of the first entry of `entries`.
#[inline]
pub(super) fn first_size(entries: &[u8]) -> usize {
    size_from(
        entries[0],
        || entries[1],
        || entries[1..].first_chunk().copied(),
    )
}

/// The size of the last entry of `entries`.
#[inline]
pub(super) fn last_size(entries: &[u8]) -> usize {
    let last = entries.len() - 1;
    size_from(
        entries[last],
        || entries[last - 1],
        || entries[..last].last_chunk().copied(),
    )
}

/// The integer in an entry, unless it holds text.
#[inline]
pub(super) fn decode_integer(entry: &[u8]) -> Option<i64> {
    match entry[0] {
        0..WIDE_INTEGER | LONG_TEXT => None,
        WIDE_INTEGER..LONG_TEXT => Some(signed(&entry[1..entry.len() - 1])),
        tag @ TINY_INTEGER..SHORT_INTEGER => Some(i64::from(tag - TINY_INTEGER)),
        tag @ SHORT_INTEGER.. => {
            Some((i64::from(tag - SHORT_INTEGER) << 8 | i64::from(entry[1])) - SHORT_BIAS)
        }
    }
}

/// Sign-extends one to eight little-endian bytes.
#[inline]
pub(super) fn signed(bytes: &[u8]) -> i64 {
    let sign = i64::from(bytes[bytes.len() - 1] as i8 >> 7);
    bytes
        .iter()
        .rfold(sign, |high, &byte| high << 8 | i64::from(byte))
}

/// The element in an entry.
#[inline]
pub(super) fn decode(entry: &[u8]) -> Element<'_> {
    let edge = match entry[0] {
        0..MEDIUM_TEXT => 1,
        MEDIUM_TEXT..WIDE_INTEGER => 2,
        LONG_TEXT => 5,
        _ => {
            return decode_integer(entry)
                .expect("every other tag is an integer's")
                .into();
        }
    };
    entry[edge..entry.len() - edge].into()
}
