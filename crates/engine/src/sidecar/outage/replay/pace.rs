//! How much goes into a round.

/// In microseconds of the upstream's time, roughly.
const LEAST_WEIGHT: usize = 30;
const MOST_WEIGHT: usize = 1_500;

/// Rounds start small, so that little is in doubt if the link fails again at once. They double until
/// the script leaves the rest of one that cost more than expected, and then grow slowly.
#[derive(Default)]
pub(super) struct Pace {
    weight: usize,
    was_too_fast: bool,
}

impl Pace {
    pub fn round_weight(&self) -> usize {
        self.weight.clamp(LEAST_WEIGHT, MOST_WEIGHT)
    }

    /// The script has applied so many of the changes that it was sent.
    pub fn adjust(&mut self, applied: usize, sent: usize) {
        let weight = self.round_weight() * applied / sent;
        self.was_too_fast |= applied < sent;
        self.weight = match (applied < sent, self.was_too_fast) {
            (true, _) => weight * 3 / 4,
            (false, true) => weight + weight / 16,
            (false, false) => 2 * weight,
        };
    }
}
