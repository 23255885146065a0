//! Redis's CRC-64.

use crc::{CRC_64_REDIS, Crc, Table};

pub(crate) static CRC: Crc<u64, Table<16>> = Crc::<u64, Table<16>>::new(&CRC_64_REDIS);

pub(crate) type Digest = crc::Digest<'static, u64, Table<16>>;

/// What `sum` becomes when `zeros` zero bytes follow its data. The checksum is linear, so this
/// gives the effect of a changed header on a whole file without reading the file again.
pub(crate) fn extend_with_zeros(mut sum: u64, mut zeros: u64) -> u64 {
    // Bits are reflected: the top one is x^0, so this is x^8, the effect of one byte.
    let mut power = 1 << (63 - 8);
    while zeros > 0 {
        if zeros & 1 == 1 {
            sum = multiply(sum, power);
        }
        power = multiply(power, power);
        zeros >>= 1;
    }
    sum
}

/// The product of two polynomials, modulo the checksum's own.
fn multiply(left: u64, mut right: u64) -> u64 {
    let mut product = 0;
    for bit in (0..64).rev() {
        product ^= right * (left >> bit & 1);
        right = (right >> 1) ^ (CRC_64_REDIS.poly.reverse_bits() * (right & 1));
    }
    product
}
