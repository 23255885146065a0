//! Which keys a job leaves worth fetching.

use super::hints::Hint;
use super::{Held, MAX_VALUE_BYTES};
use crate::sidecar::handling::Fetch;
use crate::sidecar::job::Step;
use crate::sidecar::state::Turn;

/// A script with more keys than this is not worth fetching them all for.
const FETCHED_SCRIPT_KEYS: usize = 2;

impl Turn<'_> {
    /// Fetches the keys that these steps leave worth holding.
    pub(in crate::sidecar) fn fetch_keys(&mut self, shard: usize, steps: &[Step]) {
        if !self.state.shards[shard].rights.may_track {
            return;
        }
        let writes = steps.iter().any(Step::writes);
        let mut fetched = std::collections::BTreeSet::new();
        // The last command on a key says best what it is afterwards.
        for step in steps.iter().rev() {
            let Some((_, handling)) = step.data() else {
                continue;
            };
            let is_bulky = step.args.iter().any(|arg| arg.len() > MAX_VALUE_BYTES);
            let fetch = if handling.is_script && step.keys().count() <= FETCHED_SCRIPT_KEYS {
                Fetch::Any
            } else {
                handling.fetch
            };
            if fetch == Fetch::Never || is_bulky {
                continue;
            }
            for (place, key) in step.keys().enumerate() {
                if !self.sidecar.policies.is_strict(key)
                    && (steps.len() == 1 || fetched.insert((step.db, key)))
                {
                    self.fetch_if_wanted(shard, step, (place, key), fetch, writes);
                }
            }
        }
    }

    #[inline]
    fn fetch_if_wanted(
        &mut self,
        shard: usize,
        step: &Step,
        (place, key): (usize, &[u8]),
        fetch: Fetch,
        writes: bool,
    ) {
        if fetch == Fetch::Text && writes {
            return self.fetch(shard, step.db, key, fetch);
        }
        match (self.held(shard, step.db, key), writes) {
            (Held::Never, _) | (Held::Yes | Held::Soon, false) => {}
            (held, _)
                if held == Held::Soon || self.state.cooling.is_resting(step.db, key, self.now) =>
            {
                if writes {
                    self.state.cooling.owe(step.db, key, self.now);
                }
            }
            _ if step.is_script() => {
                self.fetch_by_hint(shard, step.db, key, Hint::leaves_text(step, place))
            }
            _ => self.fetch(shard, step.db, key, fetch),
        }
    }
}
