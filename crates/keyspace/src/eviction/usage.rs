//! The twenty bits that record a key's use: the second of the last one, or a minute and a count.

use super::queues;
use crate::Millis;
use crate::entry::Entry;

const SECOND_MASK: u32 = (1 << 20) - 1;
const MINUTE_MASK: u32 = (1 << 12) - 1;
/// Redis's defaults: a new key counts 5, and each further step is ten times less likely.
const NEW_COUNT: u8 = 5;
const LOG_FACTOR: u32 = 10;

#[derive(Clone, Copy, Default)]
pub(crate) struct UsageClock {
    second: u32,
    counts_frequency: bool,
}

impl UsageClock {
    #[inline]
    pub fn new(now: Millis, counts_frequency: bool) -> Self {
        Self {
            second: (now as u64 / 1000) as u32,
            counts_frequency,
        }
    }

    pub fn idle_seconds(self, usage: u32) -> u64 {
        (self.second.wrapping_sub(usage) & SECOND_MASK).into()
    }

    /// The count, less one for each idle minute.
    pub fn frequency(self, usage: u32) -> u8 {
        let idle_minutes = (self.second / 60).wrapping_sub(usage >> 8) & MINUTE_MASK;
        (usage & 0xff).saturating_sub(idle_minutes) as u8
    }

    fn with_count(self, count: u8) -> u32 {
        ((self.second / 60) & MINUTE_MASK) << 8 | u32::from(count)
    }

    #[inline]
    pub fn record_creation(self, entry: &mut Entry) {
        entry.set_usage(if self.counts_frequency {
            self.with_count(NEW_COUNT)
        } else {
            self.second & SECOND_MASK
        });
    }

    /// Takes whichever of the two figures the policy keeps.
    pub fn record_history(self, entry: &mut Entry, idle_seconds: Option<u64>, count: Option<u8>) {
        let used_at = |idle: u64| {
            self.second
                .wrapping_sub(idle.min(u64::from(SECOND_MASK / 2)) as u32)
                & SECOND_MASK
        };
        let usage = if self.counts_frequency {
            count.map(|count| self.with_count(count))
        } else {
            idle_seconds.map(used_at)
        };
        entry.set_usage(usage.unwrap_or(entry.usage()));
    }

    #[inline(always)]
    pub fn record_use(self, entry: &mut Entry) {
        let usage = if self.counts_frequency {
            self.counted(entry.usage())
        } else {
            self.second & SECOND_MASK
        };
        // An unchanged entry stays shared between the cores' caches.
        if usage != entry.usage() {
            entry.set_usage(usage);
        }
        queues::record_use(entry);
    }

    #[cold]
    fn counted(self, usage: u32) -> u32 {
        let count = self.frequency(usage);
        let steps_up =
            fastrand::u32(..=u32::from(count.saturating_sub(NEW_COUNT)) * LOG_FACTOR) == 0;
        self.with_count(count.saturating_add(steps_up.into()))
    }
}
