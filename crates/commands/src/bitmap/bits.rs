//! A string as a row of bits. Bit 0 is the highest bit of the first byte.

use std::ops::Range;

use super::wide::vectorised;

/// The `width` bits at `offset`, up to 64 of them. Bits past the end are zero.
#[inline]
pub(super) fn read(bytes: &[u8], offset: u64, width: u32) -> u64 {
    let (span, after) = span_of(offset, width);
    let window = span.fold(0, |window, at| {
        window << 8 | u128::from(bytes.get(at).copied().unwrap_or(0))
    });
    (window >> after) as u64 & mask(width)
}

/// Overwrites the `width` bits at `offset`, which must be inside `bytes`.
#[inline]
pub(super) fn write(bytes: &mut [u8], offset: u64, width: u32, value: u64) {
    let mut flips = u128::from((read(bytes, offset, width) ^ value) & mask(width));
    let (span, after) = span_of(offset, width);
    flips <<= after;
    for byte in bytes[span].iter_mut().rev() {
        *byte ^= flips as u8;
        flips >>= 8;
    }
}

/// The length of a string that ends with the `width` bits at `offset`.
pub(super) fn bytes_needed(offset: u64, width: u32) -> usize {
    span_of(offset, width).0.end
}

/// The bytes that hold a field, and the number of bits after it in the last of them.
fn span_of(offset: u64, width: u32) -> (Range<usize>, u64) {
    let end = offset + u64::from(width);
    (
        (offset / 8) as usize..end.div_ceil(8) as usize,
        end.wrapping_neg() % 8,
    )
}

fn mask(width: u32) -> u64 {
    u64::MAX >> (64 - width)
}

/// Splits `bits` into the bits before its whole bytes, those bytes, and the bits after them.
fn split(bits: Range<u64>) -> (Range<u64>, Range<usize>, Range<u64>) {
    let start = bits.start.next_multiple_of(8).min(bits.end);
    let end = (bits.end / 8 * 8).max(start);
    (
        bits.start..start,
        (start / 8) as usize..(end / 8) as usize,
        end..bits.end,
    )
}

/// How many of `bits` are set.
pub(super) fn count(bytes: &[u8], bits: Range<u64>) -> u64 {
    let (head, whole, tail) = split(bits);
    let (words, rest) = bytes[whole].as_chunks::<8>();
    let in_words: u64 = vectorised(
        #[inline(always)]
        || {
            words
                .iter()
                .map(|word| u64::from(u64::from_ne_bytes(*word).count_ones()))
                .sum()
        },
    );
    let in_rest: u32 = rest.iter().map(|byte| byte.count_ones()).sum();
    in_words + u64::from(in_rest) + head.chain(tail).map(|bit| read(bytes, bit, 1)).sum::<u64>()
}

/// The first of `bits` that is `wanted`.
pub(super) fn find(bytes: &[u8], bits: Range<u64>, wanted: bool) -> Option<u64> {
    const STRIDE: usize = 128;
    let (mut head, whole, mut tail) = split(bits);
    let is_wanted = |bit: &u64| read(bytes, *bit, 1) == u64::from(wanted);
    let dull = if wanted { 0 } else { u8::MAX };
    let in_whole_bytes = || {
        let strides = bytes[whole.clone()].as_chunks::<STRIDE>().0;
        let is_dull =
            |stride: &&[u8; STRIDE]| stride.iter().fold(0, |any, byte| any | (byte ^ dull)) == 0;
        let skipped = vectorised(
            #[inline(always)]
            || strides.iter().take_while(is_dull).count(),
        );
        let at = (whole.start + skipped * STRIDE..whole.end).find(|at| bytes[*at] != dull)?;
        Some(at as u64 * 8 + u64::from((bytes[at] ^ dull).leading_zeros()))
    };
    head.find(is_wanted)
        .or_else(in_whole_bytes)
        .or_else(|| tail.find(is_wanted))
}
