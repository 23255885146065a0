//! One element of a collection, and its encoding inside a packed buffer.
//!
//! An element is packed as a tag and a body. With the tag, a body can be measured from either of its
//! ends. Each text has exactly one encoding, so elements are compared without being decoded.
//!
//! | Tag | Body | Holds |
//! |---|---|---|
//! | `00..=7f` | the bytes | text as long as the tag says |
//! | `80..=87` | low length byte, the bytes, low length byte | text under 2 KiB |
//! | `88..=8e` | 2 to 8 bytes | an integer |
//! | `8f` | `u32` length, the bytes, `u32` length | any text |
//! | `90..=df` | none | 0 to 79 |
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
    /// The `number_len` low bytes of this start the body: an integer, or the length of `text`.
    number: u64,
    number_len: u8,
    text: &'a [u8],
    body_size: usize,
}

impl<'a> Encoded<'a> {
    /// Any bytes. Those that spell an integer are stored as one.
    #[inline]
    pub fn text(text: &'a [u8]) -> Self {
        if let Some(integer) = canonical_integer(text) {
            return Self::integer(integer);
        }
        let (tag, number_len) = match text.len() {
            len @ 0..0x80 => (len as u8, 0),
            len @ 0x80..0x800 => (MEDIUM_TEXT + (len >> 8) as u8, 1),
            _ => (LONG_TEXT, 4),
        };
        Self {
            tag,
            number: text.len() as u64,
            number_len,
            text,
            body_size: text.len() + 2 * usize::from(number_len),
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
        Self {
            tag,
            number: number as u64,
            number_len,
            text: &[],
            body_size: number_len.into(),
        }
    }

    /// The bytes that it takes in a buffer, with its tag.
    #[inline]
    pub fn size(&self) -> usize {
        1 + self.body_size
    }

    #[inline]
    pub(super) fn body_size(&self) -> usize {
        self.body_size
    }

    /// Writes the tag, and takes the room for the body off the start of `bodies`.
    #[inline]
    pub(super) fn write(&self, tag: &mut u8, bodies: &mut &mut [u8]) {
        *tag = self.tag;
        let body = bodies.split_off_mut(..self.body_size).expect("room for it");
        let number = &self.number.to_le_bytes()[..usize::from(self.number_len)];
        if !number.is_empty() {
            body[..number.len()].copy_from_slice(number);
            body[self.body_size - number.len()..].copy_from_slice(number);
        }
        if !self.text.is_empty() {
            body[number.len()..][..self.text.len()].copy_from_slice(self.text);
        }
    }

    /// Whether `piece` is the encoding of this element.
    #[inline(always)]
    pub(super) fn matches(&self, Piece { tag, body }: Piece) -> bool {
        if tag != self.tag || body.len() != self.body_size {
            return false;
        }
        match self.text.last() {
            // Names in one collection tend to share their start and differ at the end.
            Some(last) => {
                let text = &body[usize::from(self.number_len)..][..self.text.len()];
                text.last() == Some(last) && text == self.text
            }
            None => std::iter::zip(body, self.number.to_le_bytes()).all(|(a, b)| *a == b),
        }
    }
}

/// The size of a body, from its tag and the length that stands at either of its ends.
#[inline(always)]
fn body_size(tag: u8, low_byte: impl Fn() -> u8, long: impl Fn() -> Option<[u8; 4]>) -> usize {
    match tag {
        0..MEDIUM_TEXT => usize::from(tag),
        MEDIUM_TEXT..WIDE_INTEGER => {
            (usize::from(tag - MEDIUM_TEXT) << 8 | usize::from(low_byte())) + 2
        }
        WIDE_INTEGER..LONG_TEXT => usize::from(tag - WIDE_INTEGER) + 2,
        LONG_TEXT => u32::from_le_bytes(long().expect("a whole body")) as usize + 8,
        TINY_INTEGER..SHORT_INTEGER => 0,
        SHORT_INTEGER.. => 1,
    }
}

/// An element as it lies in a buffer.
#[derive(Clone, Copy)]
pub(super) struct Piece<'a> {
    tag: u8,
    body: &'a [u8],
}

impl<'a> Piece<'a> {
    /// Takes the body for `tag` off the start of `bodies`.
    #[inline(always)]
    pub fn first(tag: u8, bodies: &mut &'a [u8]) -> Self {
        let size = body_size(tag, || bodies[0], || bodies.first_chunk().copied());
        let body;
        (body, *bodies) = bodies.split_at(size);
        Self { tag, body }
    }

    /// Takes the body for `tag` off the end of `bodies`.
    #[inline(always)]
    pub fn last(tag: u8, bodies: &mut &'a [u8]) -> Self {
        let len = bodies.len();
        let size = body_size(tag, || bodies[len - 1], || bodies.last_chunk().copied());
        let body;
        (*bodies, body) = bodies.split_at(len - size);
        Self { tag, body }
    }

    /// Its integer, unless it holds text.
    #[inline]
    pub fn integer(self) -> Option<i64> {
        match self.tag {
            0..WIDE_INTEGER | LONG_TEXT => None,
            WIDE_INTEGER..LONG_TEXT => Some(signed(self.body)),
            tag @ TINY_INTEGER..SHORT_INTEGER => Some(i64::from(tag - TINY_INTEGER)),
            tag @ SHORT_INTEGER.. => {
                Some((i64::from(tag - SHORT_INTEGER) << 8 | i64::from(self.body[0])) - SHORT_BIAS)
            }
        }
    }

    #[inline]
    pub fn element(self) -> Element<'a> {
        let edge = match self.tag {
            0..MEDIUM_TEXT => 0,
            MEDIUM_TEXT..WIDE_INTEGER => 1,
            LONG_TEXT => 4,
            _ => return self.integer().expect("the tag is an integer's").into(),
        };
        self.body[edge..self.body.len() - edge].into()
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
