//! A large value that keeps changing is fetched only now and then, so that fetching it takes about a
//! hundredth of the upstream's time.

use foldhash::HashMap;
use holdover_keyspace::{Content, Item, Millis};

use super::DbKey;
use crate::sidecar::handling::Fetch;
use crate::sidecar::state::Turn;

struct Rest {
    until: Millis,
    /// This node has written the key meanwhile, so it is fetched when the rest ends.
    is_owed: bool,
}

#[derive(Default)]
pub(in crate::sidecar) struct Cooling(HashMap<DbKey, Rest>);

impl Cooling {
    /// Starts a rest if the value is large. False if it is not.
    pub(super) fn begin(&mut self, db: usize, item: &Item, now: Millis) -> bool {
        let elements = if let Content::Value(value) = item.content() {
            value.len()
        } else {
            0
        };
        let is_large = elements > 128 || item.bytes() > 64 << 10;
        if is_large {
            self.rest(db, item.key(), now).until =
                now + (elements / 10).max(item.bytes() >> 10) as Millis;
        }
        is_large
    }

    fn rest(&mut self, db: usize, key: &[u8], now: Millis) -> &mut Rest {
        self.0.entry((db, key.into())).or_insert(Rest {
            until: now,
            is_owed: false,
        })
    }

    /// Has a key fetched once more, after the fetch that is under way.
    pub fn owe(&mut self, db: usize, key: &[u8], now: Millis) {
        self.rest(db, key, now).is_owed = true;
    }

    pub fn is_resting(&self, db: usize, key: &[u8], now: Millis) -> bool {
        !self.0.is_empty()
            && self
                .0
                .get(&(db, key.into()))
                .is_some_and(|rest| now < rest.until)
    }

    /// Ends a key's rest, and says whether a fetch is owed.
    pub(super) fn end(&mut self, db: usize, key: &[u8]) -> bool {
        !self.0.is_empty()
            && self
                .0
                .remove(&(db, key.into()))
                .is_some_and(|rest| rest.is_owed)
    }
}

impl Turn<'_> {
    pub(in crate::sidecar) fn fetch_rested(&mut self) {
        let rested = self
            .state
            .cooling
            .0
            .extract_if(|_, rest| rest.until <= self.now);
        let mut owed: Vec<_> = rested
            .filter(|(_, rest)| rest.is_owed)
            .map(|(key, _)| key)
            .collect();
        owed.sort_unstable();
        for (db, key) in owed {
            let shard = self.sidecar.gates.shard_of(&key);
            if self.state.shards[shard].phase.is_up() {
                self.fetch(shard, db, &key, Fetch::Any);
            }
        }
    }
}
