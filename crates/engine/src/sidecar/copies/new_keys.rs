//! A key that is edited before it is read is most often new, and the edit then makes its copy.

use crate::sidecar::state::Turn;

const REMEMBERED: usize = 4096;

/// The hashes of some keys that were taken for new and were not, such as counters that other nodes
/// edit too. Their next edit is sent with its fetch, and so does not wait for two round trips.
pub(in crate::sidecar) struct OldKeys(Box<[u64; REMEMBERED]>);

impl Default for OldKeys {
    fn default() -> Self {
        Self(Box::new([0; REMEMBERED]))
    }
}

impl OldKeys {
    pub(super) fn note(&mut self, key: &[u8]) {
        let hash = xxhash_rust::xxh3::xxh3_64(key);
        self.0[hash as usize % REMEMBERED] = hash;
    }

    fn contain(&self, key: &[u8]) -> bool {
        let hash = xxhash_rust::xxh3::xxh3_64(key);
        self.0[hash as usize % REMEMBERED] == hash
    }
}

impl Turn<'_> {
    /// Whether to take a key for new. If so, its copy counts as on its way.
    pub(in crate::sidecar) fn expect_new(&self, shard: usize, db: usize, key: &[u8]) -> bool {
        !self.state.old_keys.contain(key)
            && !self.state.cooling.is_resting(db, key, self.now)
            && self.await_copy(&mut self.lock_key(db, key), shard, key)
    }
}
