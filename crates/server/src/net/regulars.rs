//! Under `appendfsync always`, the clients that the last sync served. Most write again at once, and
//! a turn that waits for them needs half as many syncs.

use std::time::{Duration, Instant};

use holdover_storage::patience_after;

use super::driver::Token;

/// After a wait that most did not repay, this many syncs go without one.
const IMPATIENT_SYNCS: u32 = 16;

#[derive(Default)]
pub struct Regulars {
    /// Those not yet back, and how many there were.
    absent: Vec<Token>,
    count: usize,
    patient_until: Option<Instant>,
    impatient_syncs: u32,
}

impl Regulars {
    /// Notes a sync that began at `began` and has just ended.
    pub fn note_sync(&mut self, began: Instant, writers: impl Iterator<Item = Token>) {
        let ended = Instant::now();
        self.impatient_syncs = self.impatient_syncs.saturating_sub(1);
        self.patient_until =
            (self.impatient_syncs == 0).then(|| ended + patience_after(ended - began));
        self.absent.clear();
        self.absent.extend(writers);
        self.count = self.absent.len();
    }

    /// How much longer the next sync should wait, if at all.
    pub fn patience(&mut self, has_written: impl Fn(Token) -> bool) -> Option<Duration> {
        self.absent.retain(|&token| !has_written(token));
        let until = self.patient_until.filter(|_| !self.absent.is_empty())?;
        let left = until.checked_duration_since(Instant::now());
        if left.is_none() && 2 * self.absent.len() > self.count {
            self.impatient_syncs = IMPATIENT_SYNCS;
        }
        left
    }
}
