//! The framing of one record. Both checks depend on its position, so that a copy of a record
//! elsewhere (inside a stored value, say) is never taken for one.

use xxhash_rust::xxh3::xxh3_64;

use super::Position;

pub(super) const HEADER_BYTES: usize = 12;

const FILLER: u64 = 1 << 39;
const CHECK_SHIFT: u32 = 40;

/// What stands before a record's bytes.
#[derive(Clone, Copy)]
pub(super) struct Header {
    /// The length, and the filler bit above it.
    described: u64,
    checksum: u32,
}

impl Header {
    #[inline]
    pub(super) fn of(position: Position, payload: &[u8]) -> Self {
        Self {
            described: payload.len() as u64,
            checksum: checksum(position, payload),
        }
    }

    /// Stands for `span` lost bytes, its own included, so that later records keep their positions.
    pub(super) fn filler(span: u64) -> Self {
        Self {
            described: FILLER | span.saturating_sub(HEADER_BYTES as u64),
            checksum: 0,
        }
    }

    #[inline]
    pub(super) fn encode(self, position: Position) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        bytes[..8].copy_from_slice(&with_check(self.described, position).to_le_bytes());
        bytes[8..].copy_from_slice(&self.checksum.to_le_bytes());
        bytes
    }

    #[inline]
    pub(super) fn decode(bytes: &[u8], position: Position) -> Option<Self> {
        let (word, rest) = bytes.split_first_chunk()?;
        let (word, checksum) = (
            u64::from_le_bytes(*word),
            u32::from_le_bytes(*rest.first_chunk()?),
        );
        let header = Self {
            described: word & ((1 << CHECK_SHIFT) - 1),
            checksum,
        };
        let is_sound = word == with_check(header.described, position)
            && (checksum == 0 || !header.is_filler());
        is_sound.then_some(header)
    }

    pub(super) fn is_filler(self) -> bool {
        self.described & FILLER != 0
    }

    /// The length of header and payload together.
    pub(super) fn span(self) -> u64 {
        HEADER_BYTES as u64 + (self.described & !FILLER)
    }

    pub(super) fn matches(self, position: Position, payload: &[u8]) -> bool {
        self.checksum == checksum(position, payload)
    }
}

/// Adds a check of the length, so that a search for the next record costs the same at every
/// offset. The top bit is always set, so zeros are never a header.
#[inline]
fn with_check(described: u64, position: Position) -> u64 {
    let mixed = (described ^ position.rotate_left(CHECK_SHIFT)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    described | (mixed >> CHECK_SHIFT << CHECK_SHIFT) | 1 << 63
}

#[inline]
fn checksum(position: Position, payload: &[u8]) -> u32 {
    (xxh3_64(payload) ^ position) as u32
}
