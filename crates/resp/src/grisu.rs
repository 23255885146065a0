//! The digits of a double by Loitsch's Grisu2, which is what Redis uses.
//!
//! Libraries give the shortest and closest digits. For about one double in a thousand Grisu2 gives
//! others, which read back as the same value, and clients that compare scores as text notice.

/// `fraction` × 2^`exponent`.
#[derive(Clone, Copy)]
struct Binary {
    fraction: u64,
    exponent: i32,
}

const FIRST_POWER: i32 = -348;
const POWER_STEP: i32 = 8;
/// Scaling brings the exponent to between this and -32, so that the whole part fits 32 bits.
const LEAST_EXPONENT: i32 = -60;

/// Every eighth power of ten from `FIRST_POWER` on.
static POWERS: [Binary; 87] = {
    let mut powers = [power_of_ten(0); 87];
    let mut index = 0;
    while index < powers.len() {
        powers[index] = power_of_ten(FIRST_POWER + POWER_STEP * index as i32);
        index += 1;
    }
    powers
};

/// Worked out in 124 bits, and rounded to 64.
const fn power_of_ten(mut power: i32) -> Binary {
    let (mut fraction, mut exponent) = (1u128 << 123, -123);
    while power != 0 {
        fraction = if power > 0 {
            fraction * 10
        } else {
            (fraction << 4) / 10
        };
        let excess = 4 - fraction.leading_zeros() as i32;
        fraction >>= excess;
        exponent += if power > 0 { excess } else { excess - 4 };
        power -= power.signum();
    }
    Binary {
        fraction: ((fraction + (1 << 59)) >> 60) as u64,
        exponent: exponent + 60,
    }
}

/// A positive, finite value as digits × 10^scale.
pub fn digits(value: f64) -> (u64, i32) {
    const HIDDEN_BIT: u64 = 1 << 52;
    let (fraction, exponent) = match (value.to_bits() % HIDDEN_BIT, (value.to_bits() >> 52) as i32)
    {
        (fraction, 0) => (fraction, -1074),
        (fraction, biased) => (fraction + HIDDEN_BIT, biased - 1075),
    };
    // In quarters of the last place: the value, and the midpoints to its neighbours.
    let exact = 4 * fraction;
    let (lower, upper) = (
        exact - if fraction == HIDDEN_BIT { 1 } else { 2 },
        exact + 2,
    );
    let shift = upper.leading_zeros();
    let exponent = exponent - 2 - shift as i32 + 64;
    let index = POWERS.partition_point(|power| exponent + power.exponent < LEAST_EXPONENT);
    let power = POWERS[index];
    let [lower, exact, upper] = [lower, exact, upper].map(|bound| {
        let product = u128::from(bound << shift) * u128::from(power.fraction);
        ((product + (1 << 63)) >> 64) as u64
    });
    let point = (exponent + power.exponent).unsigned_abs();
    // The products are rounded, so the range is narrowed by one at each end.
    let (digits, scale) = shortest_within(lower + 1, exact, upper - 1, point);
    (digits, scale - FIRST_POWER - POWER_STEP * index as i32)
}

/// The fewest digits of `upper` that are above `lower`, moved toward `exact`, and their scale.
/// All three have `point` bits after the binary point.
fn shortest_within(lower: u64, exact: u64, upper: u64, point: u32) -> (u64, i32) {
    let (mut width, mut distance) = (upper - lower, upper - exact);
    let (mut digits, mut unit, mut scale) = (upper >> point, 1 << point, 0);
    let mut rest = upper & (unit - 1);
    if rest <= width {
        while digits >= 10 && rest + digits % 10 * unit <= width {
            rest += digits % 10 * unit;
            (digits, unit, scale) = (digits / 10, unit * 10, scale + 1);
        }
    } else {
        while rest >= width {
            (rest, width, distance) = (rest * 10, width * 10, distance * 10);
            (digits, scale) = (digits * 10 + (rest >> point), scale - 1);
            rest &= unit - 1;
        }
    }
    while rest < distance
        && width - rest >= unit
        && (rest + unit < distance || distance - rest > rest + unit - distance)
    {
        digits -= 1;
        rest += unit;
    }
    (digits, scale)
}
