//! Storing what the upstream has under a key as its copy.

use holdover_keyspace::{Content, Millis, Stored, Ttl, Value};
use holdover_resp::Frame;

use super::{MAX_ELEMENTS, MAX_VALUE_BYTES, note};
use crate::sidecar::state::Turn;

/// How long a key that could not be held is not looked at again.
pub(super) const PASS_TIME: Millis = 5_000;
pub(super) const NO_KEY: i64 = -2;

/// What the upstream has under a key.
pub(super) enum Found<'a> {
    Nothing,
    Text(&'a [u8]),
    Value(Value),
    /// Too much, or something that holdover cannot represent.
    Unholdable,
}

/// The upstream measured `ttl` after `sent_at`, so this is never later than its own deadline,
/// whatever the two clocks say. The millisecond is for the parts that both of them cut off.
pub(super) fn deadline_of(sent_at: Millis, ttl: i64) -> Option<Millis> {
    (ttl >= 0).then(|| sent_at.saturating_add(ttl) - 1)
}

pub(in crate::sidecar) fn is_holdable(content: Content) -> bool {
    match content {
        Content::Text(text) => text.len() <= MAX_VALUE_BYTES,
        Content::Value(value) => {
            value.len() <= MAX_ELEMENTS && value.heap_bytes() <= 2 * MAX_VALUE_BYTES
        }
    }
}

impl Turn<'_> {
    /// Takes the replies to `PTTL` and `GET`. `ttl` is `None` if the key changed between them.
    #[inline]
    pub(in crate::sidecar) fn install_text(
        &mut self,
        shard: usize,
        key: (usize, &[u8]),
        sent_at: Millis,
        ttl: Option<i64>,
        reply: &Frame,
    ) {
        let (found, ttl) = match (reply, ttl) {
            (Frame::Null, Some(NO_KEY)) => (Found::Nothing, NO_KEY),
            (Frame::Bulk(text), Some(ttl @ -1..)) if text.len() <= MAX_VALUE_BYTES => {
                (Found::Text(text), ttl)
            }
            (Frame::Bulk(_), Some(_)) => (Found::Unholdable, NO_KEY),
            _ => return,
        };
        self.install(shard, key, found, deadline_of(sent_at, ttl), true);
    }

    #[inline]
    pub(super) fn install(
        &mut self,
        shard: usize,
        (db, key): (usize, &[u8]),
        found: Found,
        deadline: Option<Millis>,
        is_tracked: bool,
    ) {
        if self.state.backlog.is_pending(db, key) {
            return;
        }
        let has_room = self.engine.make_room(if let Found::Text(text) = found {
            text.len()
        } else {
            MAX_VALUE_BYTES
        });
        let epoch = self.state.shards[shard].epoch;
        let mut view = self.lock_key(db, key);
        if !is_tracked
            && view
                .holding(key)
                .is_some_and(|holding| holding.mark == epoch.trusted())
        {
            return;
        }
        let mark = if is_tracked {
            epoch.trusted()
        } else {
            epoch.unchecked()
        };
        match found {
            _ if !has_room => {
                view.forget(key);
                drop(view);
                self.note_lack_of_room(key);
            }
            Found::Nothing if !is_tracked => drop(view.forget(key)),
            Found::Nothing => {
                view.set_placeholder(key, note::ABSENT, None, self.absence_mark(shard))
            }
            Found::Unholdable => view.set_placeholder(
                key,
                note::PASSES,
                Some(self.now + PASS_TIME),
                epoch.unchecked(),
            ),
            Found::Text(text) => {
                view.set_text(key, text, deadline.map_or(Ttl::Never, Ttl::Until));
                view.set_mark(key, mark);
            }
            Found::Value(value) => {
                view.insert(key, Stored::Value(value), deadline);
                view.set_mark(key, mark);
            }
        }
    }

    /// In a cluster nothing tells of a missing key whose slot has moved, so its absence is not trusted.
    pub(super) fn absence_mark(&self, shard: usize) -> u8 {
        let epoch = self.state.shards[shard].epoch;
        if self.sidecar.gates.is_cluster() {
            epoch.unchecked()
        } else {
            epoch.trusted()
        }
    }
}
