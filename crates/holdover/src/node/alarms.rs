//! Timers for callers that have no runtime. The maintenance thread rings them.

use std::collections::BTreeMap;
use std::task::Waker;

use holdover_keyspace::Millis;
use parking_lot::Mutex;

/// Every waiting caller, by the time at which it wants to be woken.
pub(crate) struct Alarms {
    waiting: Mutex<Waiting>,
    ringer: Waker,
}

#[derive(Default)]
struct Waiting {
    wakers: BTreeMap<(Millis, u64), Waker>,
    next_id: u64,
}

/// Dropping it cancels the alarm.
pub(crate) struct Alarm<'a> {
    alarms: &'a Alarms,
    key: (Millis, u64),
}

impl Alarms {
    pub(super) fn new(ringer: Waker) -> Self {
        Self {
            waiting: Mutex::default(),
            ringer,
        }
    }

    /// Wakes `waker` at `time`, if any, or when the node closes.
    pub fn set(&self, time: Option<Millis>, waker: Waker) -> Alarm<'_> {
        let mut waiting = self.waiting.lock();
        waiting.next_id += 1;
        let key = (time.unwrap_or(Millis::MAX), waiting.next_id);
        let is_first = time.is_some()
            && waiting
                .wakers
                .keys()
                .next()
                .is_none_or(|first| key < *first);
        waiting.wakers.insert(key, waker);
        drop(waiting);
        if is_first {
            self.ringer.wake_by_ref();
        }
        Alarm { alarms: self, key }
    }

    /// Rings all that are due at `now`, and gives the time of the next.
    pub(super) fn ring(&self, now: Millis) -> Option<Millis> {
        let mut waiting = self.waiting.lock();
        let due: Vec<_> = waiting
            .wakers
            .extract_if(..=(now, u64::MAX), |_, _| true)
            .collect();
        let next = waiting.wakers.keys().next().map(|(time, _)| *time);
        drop(waiting);
        due.into_iter().for_each(|(_, waker)| waker.wake());
        next
    }
}

impl Drop for Alarm<'_> {
    fn drop(&mut self) {
        self.alarms.waiting.lock().wakers.remove(&self.key);
    }
}
