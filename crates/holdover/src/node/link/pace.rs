//! When requests queue up at the upstream, its replies trickle in, and each would cost a wake and
//! two system calls. A loop then rests between reads, for a small part of the time that the queue
//! takes anyway.

use std::time::{Duration, Instant};

/// With fewer replies awaited, each is read at once.
pub(super) const LONG_QUEUE: usize = 64;
const RESTS_A_QUEUE: f64 = 32.0;
/// A timer costs about as much as the wakes that a shorter rest would save.
const SHORTEST_REST: Duration = Duration::from_micros(30);
const LONGEST_REST: Duration = Duration::from_micros(250);

#[derive(Default)]
pub(super) struct Pace {
    /// When replies last came, if a long queue was left.
    read_at: Option<Instant>,
    pub rests_until: Option<Instant>,
}

impl Pace {
    /// Notes a read that brought `taken` replies, and left `awaited`.
    pub fn note_read(&mut self, now: Instant, taken: usize, awaited: usize) {
        self.rests_until = None;
        if taken == 0 {
            return;
        }
        let read_at = (awaited >= LONG_QUEUE).then_some(now);
        let Some(before) = read_at.and(std::mem::replace(&mut self.read_at, read_at)) else {
            return;
        };
        let queue_time = (now - before).mul_f64(awaited as f64 / taken as f64);
        let rest = queue_time.div_f64(RESTS_A_QUEUE).min(LONGEST_REST);
        self.rests_until = (rest >= SHORTEST_REST).then(|| now + rest);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rest after two reads that lie `micros` apart, and each bring ten replies.
    fn rest_after(micros: u64, awaited: [usize; 2]) -> Option<u128> {
        let (mut pace, start) = (Pace::default(), Instant::now());
        let end = start + Duration::from_micros(micros);
        pace.note_read(start, 10, awaited[0]);
        assert_eq!(pace.rests_until, None);
        pace.note_read(end, 10, awaited[1]);
        pace.rests_until.map(|until| (until - end).as_micros())
    }

    #[test]
    fn only_a_long_and_slow_queue_is_read_in_batches() {
        assert_eq!(rest_after(100, [320, 320]), Some(100));
        assert_eq!(rest_after(100_000, [320, 320]), Some(250));
        assert_eq!(rest_after(10, [320, 320]), None);
        assert_eq!(rest_after(100_000, [320, 63]), None);
        assert_eq!(rest_after(100_000, [63, 320]), None);
    }
}
