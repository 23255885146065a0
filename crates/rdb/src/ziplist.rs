//! Ziplists: how Redis 6 and earlier pack small collections.

use crate::error::Result;
use crate::listpack::{Cell, Cells};

const HEADER_BYTES: usize = 10;

pub(crate) fn cells(pack: &[u8]) -> Result<Cells<'_>> {
    Cells::new(pack, HEADER_BYTES, parse)
}

fn parse<'a>(body: &mut &'a [u8]) -> Option<Cell<'a>> {
    // The length of the cell before, in one byte or in five.
    if *body.split_off_first()? == 0xfe {
        body.split_off(..4)?;
    }
    let tag = *body.split_off_first()?;
    let length = match tag {
        0x00..0x40 => usize::from(tag),
        0x40..0x80 => usize::from(tag & 0x3f) << 8 | usize::from(*body.split_off_first()?),
        0x80 => u32::from_be_bytes(*body.split_off(..4)?.first_chunk()?) as usize,
        0xf1..=0xfd => return Some(Cell::Integer(i64::from(tag - 0xf1))),
        0xfe => return body.split_off(..1).map(Cell::signed),
        0xc0 => return body.split_off(..2).map(Cell::signed),
        0xf0 => return body.split_off(..3).map(Cell::signed),
        0xd0 => return body.split_off(..4).map(Cell::signed),
        0xe0 => return body.split_off(..8).map(Cell::signed),
        _ => return None,
    };
    body.split_off(..length).map(Cell::Text)
}
