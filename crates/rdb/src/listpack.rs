//! Listpacks: how Redis 7 and later pack small collections, and how every version packs streams.

use holdover_keyspace::value::Element;

use crate::error::{Fault, Result};

const HEADER_BYTES: usize = 6;
const END: u8 = 0xff;
/// The count in the header of a pack with this many cells or more.
const UNKNOWN_COUNT: u16 = u16::MAX;

/// One element of a listpack or a ziplist.
#[derive(Clone, Copy)]
pub(crate) enum Cell<'a> {
    Text(&'a [u8]),
    Integer(i64),
}

impl<'a> Cell<'a> {
    #[inline]
    pub(crate) fn element(self) -> Element<'a> {
        match self {
            Self::Text(text) => text.into(),
            Self::Integer(integer) => integer.into(),
        }
    }

    /// A little-endian integer of one to eight bytes.
    #[inline]
    pub(crate) fn signed(bytes: &[u8]) -> Self {
        let mut wide = [0; 8];
        wide[8 - bytes.len()..].copy_from_slice(bytes);
        Self::Integer(i64::from_le_bytes(wide) >> (64 - 8 * bytes.len()))
    }

    pub(crate) fn number<T: std::str::FromStr>(self) -> Result<T> {
        let parsed = str::from_utf8(&self.element())
            .ok()
            .and_then(|text| text.parse().ok());
        parsed.ok_or(Fault::Corrupt("text stands where a number should"))
    }

    #[inline]
    pub(crate) fn integer(self) -> Result<i64> {
        if let Self::Integer(integer) = self {
            Ok(integer)
        } else {
            self.number()
        }
    }
}

/// Takes one cell off the front of a pack's body.
pub(crate) type Parse = for<'a> fn(&mut &'a [u8]) -> Option<Cell<'a>>;

/// The cells of a listpack or a ziplist, in order.
pub(crate) struct Cells<'a> {
    body: &'a [u8],
    left: Option<u16>,
    parse: Parse,
}

const MALFORMED: Fault = Fault::Corrupt("a packed collection is malformed");

impl<'a> Cells<'a> {
    /// Both kinds of pack start with their size, have their count last in the header, and end with one marker.
    pub(crate) fn new(pack: &'a [u8], header_bytes: usize, parse: Parse) -> Result<Self> {
        let open = || {
            let (header, body) = pack.strip_suffix(&[END])?.split_at_checked(header_bytes)?;
            let (size, count) = (
                u32::from_le_bytes(*header.first_chunk()?),
                u16::from_le_bytes(*header.last_chunk()?),
            );
            (size as usize == pack.len()).then_some(Self {
                body,
                left: (count != UNKNOWN_COUNT).then_some(count),
                parse,
            })
        };
        open().ok_or(MALFORMED)
    }

    /// The next cell, or `None` at the end.
    #[inline]
    pub(crate) fn advance(&mut self) -> Result<Option<Cell<'a>>> {
        if self.body.is_empty() && self.left.unwrap_or(0) == 0 {
            Ok(None)
        } else {
            self.expect().map(Some)
        }
    }

    /// The next cell, which must be there.
    #[inline]
    pub(crate) fn expect(&mut self) -> Result<Cell<'a>> {
        if let Some(left) = &mut self.left {
            *left = left.checked_sub(1).ok_or(MALFORMED)?;
        }
        (self.parse)(&mut self.body).ok_or(MALFORMED)
    }
}

pub(crate) fn cells(pack: &[u8]) -> Result<Cells<'_>> {
    Cells::new(pack, HEADER_BYTES, parse)
}

fn parse<'a>(body: &mut &'a [u8]) -> Option<Cell<'a>> {
    let before = body.len();
    let tag = *body.split_off_first()?;
    let mut low_bits =
        |mask: u8| Some(usize::from(tag & mask) << 8 | usize::from(*body.split_off_first()?));
    let cell = match tag {
        0x00..0x80 => Cell::Integer(tag.into()),
        0x80..0xc0 => Cell::Text(body.split_off(..usize::from(tag & 0x3f))?),
        0xc0..0xe0 => Cell::Integer((low_bits(0x1f)? as i64) << 51 >> 51),
        0xe0..0xf0 => {
            let length = low_bits(0x0f)?;
            Cell::Text(body.split_off(..length)?)
        }
        0xf0 => {
            let length = u32::from_le_bytes(*body.split_off(..4)?.first_chunk()?);
            Cell::Text(body.split_off(..length as usize)?)
        }
        0xf1..=0xf3 => Cell::signed(body.split_off(..usize::from(tag - 0xf1 + 2))?),
        0xf4 => Cell::signed(body.split_off(..8)?),
        _ => return None,
    };
    let length = before - body.len();
    // Before Redis 8.8 and Valkey 9.1, a length that just fills its bytes had a zero in front.
    let padding = usize::from(body.first() == Some(&0));
    body.split_off(..padding + back_length_bytes(length))?;
    Some(cell)
}

/// The size of the length that follows a cell, which has seven bits in each byte.
fn back_length_bytes(length: usize) -> usize {
    length.ilog2() as usize / 7 + 1
}

/// Writes listpacks, one after the other.
#[derive(Default)]
pub(crate) struct Builder {
    bytes: Vec<u8>,
    count: u16,
    /// Some cell so far has a length whose form changed with Redis 8.8 and Valkey 9.1. Earlier
    /// servers load the new form, and then crash on reading it.
    pub has_new_form: bool,
}

impl Builder {
    pub(crate) fn start(&mut self) {
        self.bytes.clear();
        self.bytes.resize(HEADER_BYTES, 0);
        self.count = 0;
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub(crate) fn integer(&mut self, integer: i64) {
        match integer {
            0..0x80 => self.cell(&[integer as u8], &[]),
            -0x1000..0x1000 => self.cell(&(0xc000 | integer as u16 & 0x1fff).to_be_bytes(), &[]),
            -0x8000_0000..0x8000_0000 => self.cell(&[0xf3], &(integer as i32).to_le_bytes()),
            _ => self.cell(&[0xf4], &integer.to_le_bytes()),
        }
    }

    #[inline]
    pub(crate) fn text(&mut self, text: &[u8]) {
        match text.len() {
            length @ 0..0x40 => self.cell(&[0x80 | length as u8], text),
            length @ 0x40..0x1000 => self.cell(&(0xe000 | length as u16).to_be_bytes(), text),
            length => self.cell(&((length as u64) << 8 | 0xf0).to_le_bytes()[..5], text),
        }
    }

    #[inline(always)]
    fn cell(&mut self, head: &[u8], body: &[u8]) {
        self.bytes.extend_from_slice(head);
        self.bytes.extend_from_slice(body);
        let length = head.len() + body.len();
        self.count = self.count.saturating_add(1);
        if length < 0x80 {
            return self.bytes.push(length as u8);
        }
        let count = back_length_bytes(length);
        self.has_new_form |= length + 1 == 1 << (7 * count);
        self.bytes.extend((1..=count).map(|place| {
            (length >> (7 * (count - place))) as u8 & 0x7f | u8::from(place > 1) << 7
        }));
    }

    /// Ends a pack, and puts `first` in place of its first cell. Both are integers below 128.
    pub(crate) fn finish(&mut self, first: u8) -> &[u8] {
        self.bytes[HEADER_BYTES] = first;
        self.bytes.push(END);
        let size = self.bytes.len() as u32;
        self.bytes[..4].copy_from_slice(&size.to_le_bytes());
        self.bytes[4..HEADER_BYTES].copy_from_slice(&self.count.to_le_bytes());
        &self.bytes
    }
}
