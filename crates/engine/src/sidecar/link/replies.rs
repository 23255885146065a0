//! Applying replies and pushes, strictly in the order of the wire.

use holdover_commands::script::Retention;
use holdover_resp::{Frame, FrameScanner, Reply};

use super::ConnectionId;
use super::connection::{Bonus, Expect, Role};
use super::health::is_unavailable;
use crate::sidecar::job::{Job, JobKind, Step};
use crate::sidecar::state::Turn;
use crate::sidecar::translate::translate;

/// The text of an error reply.
#[inline]
pub(in crate::sidecar) fn error_text(reply: &[u8]) -> Option<&[u8]> {
    reply.strip_prefix(b"-").map(<[u8]>::trim_ascii_end)
}

fn parse(reply: &[u8]) -> Frame<'_> {
    Frame::parse(reply).map_or(Frame::Null, |(frame, _)| frame)
}

/// The write's own reply and the `PTTL` after it, out of the reply to a wrapping `EXEC`.
fn unwrap(reply: &[u8]) -> Option<(&[u8], i64)> {
    let mut rest = reply.strip_prefix(b"*3\r\n")?;
    let mut next = || rest.split_off(..FrameScanner::new().scan(rest).ok()??);
    let (_, own, ttl) = (next()?, next()?, next()?);
    Some((own, parse(ttl).as_integer().unwrap_or(i64::MIN)))
}

impl Turn<'_> {
    pub(super) fn receive(&mut self, id: ConnectionId, input: &[u8]) -> usize {
        let mut consumed = 0;
        while let Some(connection) = self.state.connections.get(id) {
            connection.silent_since = self.now;
            let (shard, rest) = (connection.shard, &input[consumed..]);
            let reply = match connection.scanner.scan(rest) {
                Ok(Some(length)) => &rest[..length],
                Ok(None) => return consumed,
                Err(cause) => {
                    self.lose_connection(id, &format!("the upstream does not speak RESP: {cause}"));
                    break;
                }
            };
            consumed += reply.len();
            if reply[0] == b'>' {
                self.take_push(id, shard, &parse(reply));
                continue;
            }
            (connection.own_invalidation, connection.last_tracked) = (None, None);
            // A subscription is confirmed by a push, so its error is the only reply that it has.
            if matches!(connection.expected.front(), Some(Expect::Subscribed(_)))
                && reply.starts_with(b"-NOPERM")
                && connection.early_error.is_none()
            {
                connection.early_error = Some(reply.to_vec());
                continue;
            }
            match connection.expected.pop_front() {
                Some(expect) => self.take_reply(id, shard, expect, reply),
                None => self.lose_connection(
                    id,
                    &format!(
                        "the upstream said, unasked: {}",
                        reply.trim_ascii_end().escape_ascii()
                    ),
                ),
            }
        }
        input.len()
    }

    fn take_push(&mut self, id: ConnectionId, shard: usize, push: &Frame) {
        let Some(connection) = self.state.connections.get(id) else {
            return;
        };
        let (Some(kind), content) = (
            push.items().first().and_then(Frame::as_bytes),
            push.items().get(1),
        ) else {
            return;
        };
        let keys = content
            .filter(|keys| **keys != Frame::Null)
            .map(|keys| keys.items().iter().filter_map(Frame::as_bytes));
        match (&connection.role, kind, keys) {
            (Role::Subscriber(client), b"message" | b"pmessage" | b"smessage", _) => {
                client.send(|reply| push.write(reply))
            }
            (Role::Mirror, b"invalidate", Some(keys)) => {
                keys.for_each(|key| self.want_mirrored(shard, key));
                self.advance_mirror(shard, false);
            }
            (Role::Shared, b"invalidate", Some(keys)) => {
                keys.for_each(|key| self.take_invalidation(id, shard, key))
            }
            (Role::Shared, b"invalidate", None) => {
                connection.ttl = None;
                self.take_flush(shard);
            }
            _ => {}
        }
    }

    fn take_invalidation(&mut self, id: ConnectionId, shard: usize, key: &[u8]) {
        let Some(connection) = self.state.connections.get(id) else {
            return;
        };
        let is_next = |expect: &Expect| match expect {
            Expect::Fill(fill) => *fill.key == *key,
            Expect::Answer(job, _) => job.steps()[0].args.get(1) == Some(&key),
            _ => false,
        };
        if connection.ttl.is_some() && connection.expected.front().is_some_and(is_next) {
            connection.ttl = None;
        }
        let reader = connection
            .last_tracked
            .as_ref()
            .map(|job| job.reply_to.client().clone());
        if connection
            .own_invalidation
            .take_if(|own| **own == *key)
            .is_none()
        {
            self.invalidate(shard, key);
        }
        self.engine.tracking.invalidate(key, None);
        if let Some(client) = reader {
            self.engine.tracking.remember(&client, key);
        }
    }

    #[inline]
    fn take_reply(&mut self, id: ConnectionId, shard: usize, expect: Expect, reply: &[u8]) {
        let Some(connection) = self.state.connections.get(id) else {
            return;
        };
        let error = error_text(reply);
        if error.is_some_and(|error| error.starts_with(b"NOSCRIPT")) {
            connection.scripts.clear();
        }
        match expect {
            Expect::Answer(job, bonus) => return self.take_answer(id, shard, job, bonus, reply),
            Expect::Handshake => {
                let is_last = !connection
                    .expected
                    .iter()
                    .any(|expect| matches!(expect, Expect::Handshake));
                return self.take_handshake_reply(shard, reply, is_last);
            }
            Expect::Queued => {
                if error.is_some() && connection.early_error.is_none() {
                    connection.early_error = Some(reply.to_vec());
                }
                return;
            }
            Expect::Nothing => return,
            Expect::Ttl => return connection.ttl = parse(reply).as_integer(),
            Expect::Fill(fill) => {
                let ttl = connection.ttl.take();
                return self.take_fill(shard, &fill, ttl, &parse(reply));
            }
            Expect::Release(held) => held
                .into_iter()
                .for_each(|(to, held)| self.answer(&to, |reply| reply.raw(held.as_bytes()))),
            Expect::Barrier(ticket, mut waiters) => {
                self.sidecar.gates.end_barrier(shard, ticket);
                self.state.shards[shard].barrier_sent_at = None;
                self.state.connections.wants_barrier |=
                    !self.state.shards[shard].barrier_waiters.is_empty();
                self.state.to_wake.append(&mut waiters);
            }
            Expect::Subscribed(to) => {
                let refusal = connection.early_error.take().unwrap_or_default();
                to.into_iter()
                    .for_each(|to| self.answer(&to, |reply| reply.raw(&refusal)));
            }
            Expect::Setup => {
                return error
                    .into_iter()
                    .for_each(|error| self.fail_setup(id, shard, error));
            }
            Expect::Probe if error.is_some_and(|error| error.starts_with(b"MOVED")) => {
                self.link(shard)
                    .send(&[b"CLUSTER", b"SLOTS"], Expect::Topology);
            }
            Expect::Probe => {}
            Expect::Time(sent_at) => return self.take_time(shard, sent_at, &parse(reply)),
            Expect::Topology => self.learn_topology(&parse(reply)),
            Expect::Replay(lane) => self.take_replay_outcome(lane, &parse(reply)),
            Expect::MirrorScan => return self.take_mirror_scan(shard, &parse(reply)),
        }
        if error.is_some_and(is_unavailable) {
            self.note_ailment(id, error);
        }
    }

    fn take_answer(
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
        let (early_error, ttl, is_shared) = (
            connection.early_error.take(),
            connection.ttl.take(),
            matches!(connection.role, Role::Shared),
        );
        let (mut reply, mut ttl_after) = (reply, None);
        // An error while queueing is the cause of the one that `EXEC` gives.
        let cause = error_text(reply).map(|error| {
            let cause = early_error.as_deref().and_then(error_text).unwrap_or(error);
            cause
                .strip_prefix(b"EXECABORT Transaction discarded because of: ")
                .unwrap_or(cause)
        });
        let may_be_own = || early_error.is_none() && job.steps().iter().any(Step::is_script);
        let ailment = cause.filter(|cause| is_unavailable(cause) && !may_be_own());
        if ailment.is_some() || connection.ailment.is_some() {
            connection.unserved.push((job, ailment.is_none()));
            return self.note_ailment(id, ailment);
        }
        if let Some(redirection) = cause
            .and_then(|cause| self.redirection(cause))
            .filter(|_| job.redirections < u8::MAX)
        {
            return self.follow(id, job, redirection);
        }
        if let Bonus::Wrapped(_) = bonus {
            let unwrapped = unwrap(reply);
            ttl_after = unwrapped.map(|(_, ttl)| ttl);
            reply = unwrapped
                .map(|(own, _)| own)
                .or(early_error.as_deref())
                .unwrap_or(reply);
        }
        let steps = job.steps();
        match bonus {
            Bonus::Fills(sent_at) => self.install_text(
                shard,
                (steps[0].db, steps[0].args[1]),
                sent_at,
                ttl,
                &parse(reply),
            ),
            Bonus::Wrapped(sent_at) => {
                self.apply_to_copy(shard, &steps[0], reply, sent_at, ttl_after)
            }
            Bonus::None | Bonus::HeldBack => self.forget_written(&steps),
        }
        steps
            .iter()
            .filter(|step| step.name() == "script" && error_text(reply).is_none())
            .for_each(|step| self.note_script_command(step));
        let follows_on_link =
            !is_shared && job.kind != JobKind::Watch && self.state.shards[shard].phase.is_up();
        if follows_on_link {
            self.spoil_fetches(shard, &steps);
            self.fetch_keys(shard, &steps);
        }
        let has_relaxed_writes =
            self.sidecar.policies.has_relaxed() && steps.iter().any(Step::writes);
        if bonus == Bonus::HeldBack || (follows_on_link && has_relaxed_writes) {
            let mut held = Reply::new(job.reply_to.protocol());
            translate(reply, &job, &steps, &mut held);
            self.track_reads(shard, is_shared, &job, &steps);
            drop(steps);
            self.release_private_after(id, &job);
            return self.hold_back(shard, is_shared, job, held);
        }
        self.answer(&job.reply_to, |out| translate(reply, &job, &steps, out));
        self.track_reads(shard, is_shared, &job, &steps);
        let may_read_own_write = job.tracks_reads && steps.iter().any(Step::writes);
        drop(steps);
        self.release_private_after(id, &job);
        if let Some(connection) = self
            .state
            .connections
            .get(id)
            .filter(|_| may_read_own_write)
        {
            connection.last_tracked = Some(job);
        }
    }

    /// Remembers what a tracking client has read. If the upstream will not tell of a change, the
    /// client is told at once not to keep it.
    #[inline]
    fn track_reads(&self, shard: usize, is_shared: bool, job: &Job, steps: &[Step]) {
        if !job.tracks_reads || job.kind == JobKind::Watch {
            return;
        }
        let may_read = |step: &&Step| !step.writes() || step.is_script() || step.entry.is_none();
        for key in steps.iter().filter(may_read).flat_map(Step::keys) {
            self.engine.tracking.remember(job.reply_to.client(), key);
            if !(is_shared && self.state.shards[shard].rights.may_track) {
                self.engine.tracking.invalidate(key, None);
            }
        }
    }

    /// A fetch that is under way on the link may be older than a write made beside it.
    fn spoil_fetches(&mut self, shard: usize, steps: &[Step]) {
        let written: Vec<_> = steps
            .iter()
            .filter(|step| step.writes())
            .flat_map(Step::keys)
            .collect();
        for expect in &mut self.link(shard).expected {
            match expect {
                Expect::Fill(fill) if written.contains(&&fill.key[..]) => fill.is_spoiled = true,
                Expect::Answer(job, bonus @ Bonus::Fills(_))
                    if written.contains(&job.steps()[0].args[1]) =>
                {
                    *bonus = Bonus::None
                }
                _ => {}
            }
        }
    }

    fn hold_back(&mut self, shard: usize, has_place: bool, job: Job, held: Reply) {
        let (link, release) = (
            self.link(shard),
            Expect::Release(Some((job.reply_to, held))),
        );
        match link
            .expected
            .iter_mut()
            .find(|expect| has_place && matches!(expect, Expect::Release(None)))
        {
            Some(place) => *place = release,
            None => link.send(&[b"PING"], release),
        }
    }

    /// Keeps the bodies of scripts, so that they run in fallback and after the upstream restarts.
    fn note_script_command(&mut self, step: &Step) {
        if let (true, Some(body)) = (step.has_subcommand("load"), step.args.get(2)) {
            if let Err(cause) = self.engine.scripts.add(body, Retention::UntilFlush) {
                tracing::warn!(
                    "a script will not run in fallback: {}",
                    cause.text("script")
                );
            }
        } else if step.has_subcommand("flush") {
            self.engine.scripts.flush();
            for id in self.state.connections.find(|_| true) {
                self.state
                    .connections
                    .get(id)
                    .into_iter()
                    .for_each(|connection| connection.scripts.clear());
            }
        }
    }
}
