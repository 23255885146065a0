//! Choosing what to remove when memory is past its limit.

mod policy;
mod queues;
mod sampling;
mod usage;

use std::sync::atomic::Ordering::Relaxed;

pub use self::policy::Policy;
pub(crate) use self::queues::Queues;
pub(crate) use self::usage::UsageClock;
use crate::entry::Entry;
use crate::{Cause, Keyspace, Millis, OWN, View};

/// How many stripes may decline to give up a key that is in use.
const RELUCTANT_STRIPES: usize = 8;

impl Keyspace {
    /// Sets the memory limit, and how to keep to it.
    pub fn set_limit(&self, limit: Option<usize>, policy: Policy) {
        self.limit.store(limit.unwrap_or(usize::MAX), Relaxed);
        self.policy.store(policy as u8, Relaxed);
        self.counts_frequency
            .store(policy.counts_frequency(), Relaxed);
        for number in 0..self.shards().len() {
            let mut view = self.lock_stripe(number, 0);
            view.only_stripe().use_queues(
                limit.is_some() && policy == Policy::AllKeysS3Fifo,
                self.hasher(),
            );
        }
    }

    /// The memory limit.
    pub fn limit(&self) -> Option<usize> {
        Some(self.limit.load(Relaxed)).filter(|&limit| limit != usize::MAX)
    }

    /// The eviction policy.
    #[inline]
    pub fn policy(&self) -> Policy {
        Policy::ALL[usize::from(self.policy.load(Relaxed))]
    }

    #[inline(always)]
    pub(crate) fn usage_clock(&self, now: Millis) -> UsageClock {
        UsageClock::new(now, self.counts_frequency.load(Relaxed))
    }

    /// From now on only copies are evicted, never entries marked `OWN`.
    pub fn pin_own_keys(&self) {
        self.pins_own_keys.store(true, Relaxed);
    }

    /// Keys that match one of these globs are not evicted. One that eviction has passed over may
    /// still be spared after its glob is withdrawn, until it is next marked.
    pub fn spare_matching(&self, globs: Vec<crate::Glob>) {
        *self.spared.write() = globs;
    }

    /// Removes one key by the policy. If `is_heard`, which is asked under the lock, it hands the view to
    /// `report` for its notice. False when the policy allows no removal. The caller must hold no stripe.
    pub fn evict_step(&self, is_heard: impl Fn() -> bool, report: impl FnOnce(&mut View)) -> bool {
        let (policy, shards) = (self.policy(), self.shards());
        if policy == Policy::NoEviction {
            return false;
        }
        let pins = self.pins_own_keys.load(Relaxed);
        let spared = pins.then(|| self.spared.read());
        let is_spared = |entry: &Entry, globs: &[crate::Glob]| {
            !entry.is_placeholder() && globs.iter().any(|glob| glob.matches(entry.key()))
        };
        let may_go = |entry: &Entry| {
            spared
                .as_ref()
                .is_none_or(|globs| entry.mark() != OWN && !is_spared(entry, globs))
        };
        // Taking from the more crowded of two stripes keeps them all alike.
        let (random, last) = (fastrand::usize(..), shards.len() - 1);
        let first = std::cmp::max_by_key(random & last, random >> 8 & last, |&number| {
            shards[number].crowding.load(Relaxed)
        });
        for step in 0..RELUCTANT_STRIPES + shards.len() {
            let mut view = self.lock_stripe((first + step) & last, 0);
            let victim = if policy == Policy::AllKeysS3Fifo {
                view.only_stripe()
                    .dequeue_victim(self.hasher(), may_go, step >= RELUCTANT_STRIPES)
            } else {
                let clock = view.usage_clock();
                sampling::victim(view.only_stripe(), policy, clock, may_go)
            };
            if let Some((db, slot)) = victim {
                let entry = view.evict(db, slot);
                if is_heard() {
                    view.notice(entry.key(), Cause::Evicted);
                    report(&mut view);
                }
                self.garbage.discard_entry(entry);
                return true;
            }
        }
        false
    }
}
