//! Applying a write to the copy, which saves fetching the key again.
//!
//! If a tracked key changes, exactly one invalidation follows the reply, and that one is passed over.
//! A `PTTL` in the write's transaction tracks the key again.

use holdover_commands::{Context, Effects, args};
use holdover_keyspace::{Millis, View};

use super::hints::Hint;
use super::install::{NO_KEY, deadline_of, is_holdable};
use super::{MAX_VALUE_BYTES, ShortKey, drop_copy, note};
use crate::sidecar::job::{Job, Step};
use crate::sidecar::state::Turn;

const KEPT_REPLY_BYTES: usize = 4 << 10;

/// What a write is applied to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::sidecar) enum Basis {
    /// A trusted copy, whose key is tracked.
    Copy,
    /// Nothing, since it replaces the key.
    Any,
    /// A key that is not held, and that is most likely new. If it is not, it is fetched.
    Absence,
}

/// How a write was sent that is to be applied to the copy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::sidecar) struct Wrap {
    sent_at: Millis,
    basis: Basis,
    /// It may be older than a write that this node has acknowledged.
    pub is_spoiled: bool,
}

impl Wrap {
    pub fn new(sent_at: Millis, basis: Basis) -> Self {
        Self {
            sent_at,
            basis,
            is_spoiled: false,
        }
    }

    /// Whether its key may not be tracked, so that a `PTTL` goes before it too.
    pub fn tracks_first(self) -> bool {
        self.basis != Basis::Copy
    }
}

/// The replies to the `PTTL`s around a write.
#[derive(Clone, Copy, Default)]
pub(in crate::sidecar) struct Ttls {
    pub before: Option<i64>,
    pub after: Option<i64>,
}

/// Whether the upstream keeps the sign of such a score hangs on how it has encoded the set.
fn has_negative_zero(step: &Step) -> bool {
    let is_negative_zero =
        |word: &&[u8]| word.starts_with(b"-") && args::float(word).is_ok_and(|score| score == 0.0);
    step.name().starts_with('z') && step.args[2..].iter().any(is_negative_zero)
}

impl Turn<'_> {
    /// Does to the copy what a write did upstream, where it gave `reply`. True if the key has to be
    /// fetched before the write is answered.
    pub(in crate::sidecar) fn apply_to_copy(
        &mut self,
        shard: usize,
        (job, step): (&Job, &Step),
        reply: &[u8],
        wrap: Wrap,
        ttls: Ttls,
    ) -> bool {
        let (key, was_expected) = (step.args[1], wrap.basis == Basis::Absence);
        let is_old = was_expected && ttls.before != Some(NO_KEY);
        let may_apply =
            !self.state.backlog.is_pending(step.db, key) && self.engine.make_room(MAX_VALUE_BYTES);
        let mut view = self.lock_key(step.db, key);
        job.requests.offer_to(&mut view);
        if was_expected {
            drop_copy(&mut view, key);
        }
        let changed = ttls
            .after
            .filter(|_| may_apply && !is_old && !wrap.is_spoiled && !has_negative_zero(step))
            .and_then(|ttl| self.run_on_copy(&mut view, shard, step, reply, wrap, ttl));
        if let Some(changed) = changed {
            drop(view);
            self.link(shard).own_invalidation = changed.then(|| ShortKey::from_slice(key));
            return false;
        }
        // A fetch that is already on its way must not be sent again for each write behind it.
        let is_fetched = !was_expected
            && view
                .holding(key)
                .is_some_and(|holding| holding.note == Some(note::FETCHING));
        if may_apply && !is_fetched {
            view.forget(key);
        }
        drop(view);
        if is_old {
            self.state.hints.set(Hint::is_old(key), true);
        }
        self.forget_written(std::slice::from_ref(step));
        self.fetch_keys(shard, std::slice::from_ref(step));
        was_expected
    }

    /// Whether the write changed the key, or `None` if the copy cannot be shown to match the upstream.
    fn run_on_copy(
        &mut self,
        view: &mut View,
        shard: usize,
        step: &Step,
        reply: &[u8],
        wrap: Wrap,
        ttl: i64,
    ) -> Option<bool> {
        let ((command, _), key) = (step.data()?, step.args[1]);
        let mark = self.state.shards[shard].epoch.trusted();
        if !wrap.tracks_first() && view.holding(key)?.mark != mark {
            return None;
        }
        let (own_reply, mut effects) = (&mut self.state.own_reply, Effects::default());
        own_reply.clear();
        let outcome = Context::new(view, own_reply, &mut effects, &mut self.state.quiet_host)
            .run(command, &step.args);
        let is_alike = own_reply.as_bytes() == reply;
        own_reply.buffer_mut().shrink_to(KEPT_REPLY_BYTES);
        // Servers differ on whether setting a key with a past deadline is a change.
        if !is_alike || (command.flags.replaces && (outcome.failed || ttl == NO_KEY)) {
            return None;
        }
        let deadline = deadline_of(wrap.sent_at, ttl);
        let found = view
            .inspect(key)
            .and_then(|(holding, item)| Some((holding, item?)));
        let found = found
            .map(|(holding, item)| (is_holdable(item.content()), holding.mark, holding.deadline));
        match (found, ttl) {
            (None, NO_KEY) => {
                view.set_placeholder(key, note::ABSENT, None, self.absence_mark(shard))
            }
            (Some((true, old_mark, old_deadline)), -1..) => {
                if old_mark != mark {
                    view.set_mark(key, mark);
                }
                if old_deadline != deadline {
                    view.set_deadline(key, deadline);
                }
            }
            _ => return None,
        }
        Some(outcome.changed)
    }
}
