//! Applying replies and pushes, strictly in the order of the wire.

use holdover_resp::{Frame, parse_integer};

use super::ConnectionId;
use super::connection::{Expect, Role};
use super::health::is_unavailable;
use crate::attention::Attention;
use crate::sidecar::state::Turn;

/// How Redis starts the invalidation of one key.
const ONE_INVALIDATION: &[u8] = b">2\r\n$10\r\ninvalidate\r\n*1\r\n";

/// The text of an error reply.
#[inline]
pub(super) fn error_text(reply: &[u8]) -> Option<&[u8]> {
    reply.strip_prefix(b"-").map(<[u8]>::trim_ascii_end)
}

#[inline]
pub(super) fn parse(reply: &[u8]) -> Frame<'_> {
    Frame::parse(reply).map_or(Frame::Null, |(frame, _)| frame)
}

#[inline]
pub(super) fn integer(reply: &[u8]) -> Option<i64> {
    parse_integer(reply.strip_prefix(b":")?.strip_suffix(b"\r\n")?)
}

impl Turn<'_> {
    /// Returns how much of `input` it is done with.
    pub(super) fn receive(&mut self, id: ConnectionId, input: &[u8]) -> usize {
        let mut rest = input;
        while let Some(connection) = self.state.connections.get(id) {
            connection.silent_since = self.now;
            let shard = connection.shard;
            match connection.next_reply(&mut rest) {
                Ok(None) => return input.len() - rest.len(),
                Ok(Some(push @ [b'>', ..])) => match (
                    &connection.role,
                    push.strip_prefix(ONE_INVALIDATION).map(parse),
                ) {
                    (Role::Shared, Some(Frame::Bulk(key))) => {
                        self.take_invalidation(id, shard, key)
                    }
                    _ => self.take_push(id, shard, &parse(push)),
                },
                Ok(Some(reply)) => match connection.expected.pop_front() {
                    Some(expect) => self.take_reply(id, shard, expect, reply),
                    None => {
                        let reply = reply.trim_ascii_end().escape_ascii();
                        self.lose_connection(id, &format!("the upstream said, unasked: {reply}"));
                    }
                },
                Err(cause) => {
                    self.lose_connection(id, &format!("the upstream does not speak RESP: {cause}"))
                }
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
        let is_next = |expect: &Expect| expect.makes_copy_of(|fetched| fetched == key);
        if connection.ttl.is_some() && connection.expected.front().is_some_and(is_next) {
            connection.ttl = None;
        }
        let reader = connection.last_reader.clone();
        if connection
            .own_invalidation
            .take_if(|own| **own == *key)
            .is_none()
        {
            self.invalidate(shard, key);
        }
        if self.engine.attention.get().has_any(Attention::TRACKING) {
            self.engine.tracking.invalidate(key, None);
        }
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
        match expect {
            Expect::Answer(job, bonus) => return self.take_answer(id, shard, job, bonus, reply),
            Expect::Handshake => {
                let is_last = !connection
                    .expected
                    .iter()
                    .any(|expect| matches!(expect, Expect::Handshake));
                return self.take_handshake_reply(shard, reply, is_last);
            }
            // The connection has absorbed these.
            Expect::Nothing | Expect::Queued | Expect::Ttl => return,
            Expect::Fill(fill) => {
                let ttl = connection.ttl.take();
                return self.take_fill(shard, &fill, ttl, &parse(reply));
            }
            Expect::Release(held) => held.into_iter().for_each(|held| self.release(*held)),
            Expect::Barrier(barrier) => self.end_barrier(shard, barrier, reply),
            Expect::Commands(to) => {
                self.learn_commands(shard, &parse(reply));
                self.answer(&to, |_| ());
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
}
