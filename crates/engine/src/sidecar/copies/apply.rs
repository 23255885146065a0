//! Applying a write to the copy, which saves fetching the key again.

use holdover_commands::{Context, Effects, args};
use holdover_keyspace::{Millis, View};
use holdover_resp::{Protocol, Reply};

use super::install::{NO_KEY, deadline_of, is_holdable};
use super::{MAX_VALUE_BYTES, note};
use crate::sidecar::job::Step;
use crate::sidecar::state::Turn;

/// Whether the upstream keeps the sign of such a score hangs on how it has encoded the set.
fn has_negative_zero(step: &Step) -> bool {
    let is_negative_zero =
        |word: &&[u8]| word.starts_with(b"-") && args::float(word).is_ok_and(|score| score == 0.0);
    step.name().starts_with('z') && step.args[2..].iter().any(is_negative_zero)
}

impl Turn<'_> {
    /// Does to the copy what a write did upstream, where it gave `reply`. `lifetime` is when the
    /// write was sent and the `PTTL` after it; without that, the key is fetched.
    pub(in crate::sidecar) fn apply_to_copy(
        &mut self,
        shard: usize,
        step: &Step,
        reply: &[u8],
        lifetime: Option<(Millis, i64)>,
    ) {
        let key = step.args[1];
        let may_apply =
            !self.state.backlog.is_pending(step.db, key) && self.engine.make_room(MAX_VALUE_BYTES);
        let mut view = self.lock_key(step.db, key);
        let changed = lifetime
            .filter(|_| may_apply)
            .and_then(|lifetime| self.run_on_copy(&mut view, shard, step, reply, lifetime));
        if changed.is_none() && may_apply {
            view.forget(key);
        }
        drop(view);
        match changed {
            Some(changed) => self.link(shard).own_invalidation = changed.then(|| key.into()),
            None => {
                self.forget_written(std::slice::from_ref(step));
                self.fetch_keys(shard, std::slice::from_ref(step));
            }
        }
    }

    /// Whether the write changed the key, or `None` if the copy cannot be shown to match the upstream.
    fn run_on_copy(
        &mut self,
        view: &mut View,
        shard: usize,
        step: &Step,
        reply: &[u8],
        (sent_at, ttl): (Millis, i64),
    ) -> Option<bool> {
        let ((command, _), key, mark) = (
            step.data()?,
            step.args[1],
            self.state.shards[shard].epoch.trusted(),
        );
        if (!command.flags.replaces && view.holding(key)?.mark != mark) || has_negative_zero(step) {
            return None;
        }
        let mut own_reply = Reply::new(Protocol::Resp3);
        let outcome = Context::new(
            view,
            &mut own_reply,
            &mut Effects::default(),
            &mut self.state.quiet_host,
        )
        .run(command, &step.args);
        let is_holdable = view.peek(key).map(|item| is_holdable(item.content()));
        if own_reply.as_bytes() != reply || (command.flags.replaces && outcome.failed) {
            return None;
        }
        match (is_holdable, ttl) {
            (None, NO_KEY) => {
                view.set_placeholder(key, note::ABSENT, None, self.absence_mark(shard))
            }
            (Some(true), -1..) => {
                view.set_mark(key, mark);
                view.set_deadline(key, deadline_of(sent_at, ttl));
            }
            _ => return None,
        }
        Some(outcome.changed)
    }
}
