//! From the upstream's reply to a job, to the copies and then to its client.

use std::collections::BTreeSet;

use bytes::Bytes;
use holdover_resp::{FrameScanner, Reply};

use super::ConnectionId;
use super::connection::{Bonus, Expect, Role};
use super::health::is_unavailable;
use super::replies::{error_text, integer, parse};
use crate::sidecar::copies::{Ttls, Wrap};
use crate::sidecar::job::{Job, JobKind, Step};
use crate::sidecar::state::Turn;
use crate::sidecar::translate::translate;

/// The write's own reply and the `PTTL`s, out of the reply to a wrapping `EXEC`.
fn unwrap(reply: &[u8], wrap: Wrap) -> Option<(&[u8], Ttls)> {
    let mut rest = reply.strip_prefix(if wrap.tracks_first() {
        b"*3\r\n"
    } else {
        b"*2\r\n"
    })?;
    let mut next = || rest.split_off(..FrameScanner::new().scan(rest).ok()??);
    let before = if wrap.tracks_first() {
        integer(next()?)
    } else {
        None
    };
    let own = next()?;
    let after = integer(rest);
    Some((own, Ttls { before, after }))
}

/// Why a job failed, if it did. An error while queueing is the cause of the one that `EXEC` gives.
#[inline]
fn cause_of<'a>(reply: &'a [u8], early_error: Option<&'a [u8]>) -> Option<&'a [u8]> {
    let error = error_text(reply)?;
    let cause = early_error.and_then(error_text).unwrap_or(error);
    Some(
        cause
            .strip_prefix(b"EXECABORT Transaction discarded because of: ")
            .unwrap_or(cause),
    )
}

impl Turn<'_> {
    #[inline]
    pub(super) fn take_answer(
        &mut self,
        id: ConnectionId,
        shard: usize,
        job: Job,
        bonus: Bonus,
        reply: &[u8],
    ) {
        let Some(connection) = self.state.connections.get(id) else {
            return;
        };
        let (early_error, ttl) = (connection.early_error.take(), connection.ttl.take());
        let is_shared = matches!(connection.role, Role::Shared);
        let cause = cause_of(reply, early_error.as_deref());
        let may_be_own = || early_error.is_none() && job.steps().iter().any(Step::is_script);
        let ailment = cause.filter(|cause| is_unavailable(cause) && !may_be_own());
        if ailment.is_some() || connection.ailment.is_some() {
            connection.unserved.push((job, ailment.is_none()));
            return self.note_ailment(id, ailment);
        }
        if matches!(bonus, Bonus::Wrapped(_))
            && cause.is_some_and(|cause| cause.starts_with(b"NOPERM"))
        {
            self.state.shards[shard].rights.may_not_wrap = true;
            let client = job.reply_to.client().id;
            if connection
                .jobs()
                .all(|later| later.reply_to.client().id != client)
            {
                return self.submit_or_park(job);
            }
        }
        if let Some(redirection) = cause.and_then(|cause| self.redirection(cause))
            && job.redirections < u8::MAX
        {
            return self.follow(id, job, redirection);
        }

        let (steps, mut reply, mut awaits_fetch) = (job.steps(), reply, false);
        match bonus {
            Bonus::Fills(sent_at) => self.install_text(
                shard,
                (job.db, steps[0].args[1]),
                sent_at,
                ttl,
                &parse(reply),
            ),
            Bonus::Wrapped(wrap) => {
                let (failure, ttls) = (early_error.as_deref().unwrap_or(reply), Ttls::default());
                let (own, ttls) = unwrap(reply, wrap).unwrap_or((failure, ttls));
                reply = own;
                awaits_fetch = self.apply_to_copy(shard, (&job, &steps[0]), reply, wrap, ttls);
            }
            Bonus::None | Bonus::HeldBack => self.forget_written(&steps),
        }
        for step in steps
            .iter()
            .filter(|step| cause.is_none() && step.name() == "script")
        {
            self.note_script_command(step);
        }
        let is_held_back = if is_shared {
            bonus == Bonus::HeldBack || awaits_fetch
        } else {
            self.follow_up_private(id, shard, &job, &steps)
        };
        if is_held_back {
            let mut answer = Reply::new(job.reply_to.protocol());
            translate(reply, &job, &steps, &mut answer);
            drop(steps);
            return self.hold_back(shard, bonus == Bonus::HeldBack, (job, answer));
        }
        match self.share_text(reply) {
            Some(text) => self.answer(&job.reply_to, |out| out.shared_bulk(&text)),
            None => self.answer(&job.reply_to, |out| translate(reply, &job, &steps, out)),
        }
        if job.tracks_reads {
            self.track_reads(
                &job,
                &steps,
                is_shared && self.state.shards[shard].rights.may_track,
            );
            if let Some(connection) = self.state.connections.get(id)
                && steps.iter().any(Step::writes)
            {
                connection.last_reader = Some(job.reply_to.client().clone());
            }
        }
    }

    /// A reply's string, if it is worth keeping the whole input for.
    #[inline]
    fn share_text(&self, reply: &[u8]) -> Option<Bytes> {
        let input = &self.state.long_input;
        if input.is_empty() || reply[0] != b'$' || reply.len() < input.len() / 2 {
            return None;
        }
        Some(input.slice_ref(parse(reply).as_bytes()?))
    }

    /// Brings the shared connection up to date with a job that ran beside it. True if the answer must
    /// wait for the invalidations that the job caused.
    fn follow_up_private(
        &mut self,
        id: ConnectionId,
        shard: usize,
        job: &Job,
        steps: &[Step],
    ) -> bool {
        self.release_private_after(id, job);
        if job.kind == JobKind::Watch || !self.state.shards[shard].phase.is_up() {
            return false;
        }
        // What is under way there may be older than these writes.
        let written: BTreeSet<_> = steps
            .iter()
            .filter(|step| step.writes())
            .flat_map(Step::keys)
            .collect();
        let swaps = steps.iter().any(|step| step.name() == "swapdb");
        if swaps || !written.is_empty() {
            let expected = self.link(shard).expected.iter_mut();
            expected
                .filter(|expect| expect.makes_copy_of(|key| swaps || written.contains(key)))
                .for_each(Expect::spoil);
        }
        self.fetch_keys(shard, steps);
        self.must_hold_back(steps)
    }

    /// Keeps an answer until a `PING` after its job is answered. It may have been sent with one.
    fn hold_back(&mut self, shard: usize, has_ping: bool, held: (Job, Reply)) {
        let (link, release) = (self.link(shard), Expect::Release(Some(Box::new(held))));
        let is_its_ping =
            |expect: &&mut Expect| has_ping && matches!(expect, Expect::Release(None));
        match link.expected.iter_mut().find(is_its_ping) {
            Some(ping) => *ping = release,
            None => link.send(&[b"PING"], release),
        }
    }

    pub(super) fn release(&mut self, (job, answer): (Job, Reply)) {
        self.answer(&job.reply_to, |reply| reply.raw(answer.as_bytes()));
        if job.tracks_reads {
            self.track_reads(&job, &job.steps(), false);
        }
    }

    /// Remembers what a tracking client has just been shown. Unless every change since the read is
    /// still to be heard of, the client is told at once not to keep it.
    pub(in crate::sidecar) fn track_reads(&self, job: &Job, steps: &[Step], will_hear: bool) {
        let may_read = |step: &&Step| {
            step.entry.is_none() || step.is_script() || (step.data().is_some() && !step.writes())
        };
        for key in steps.iter().filter(may_read).flat_map(Step::keys) {
            self.engine.tracking.remember(job.reply_to.client(), key);
            if !will_hear {
                self.engine.tracking.invalidate(key, None);
            }
        }
    }
}
