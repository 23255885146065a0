//! Making a key held: by fetching it, or by applying a write to the copy.

use holdover_commands::script::Sha;
use holdover_commands::{Context, Effects};
use holdover_keyspace::value::{FieldTtl, Hash};
use holdover_keyspace::{Content, Millis, Stored, Ttl, Value, View};
use holdover_resp::{Frame, Protocol, Reply};

use super::{MAX_ELEMENTS, MAX_VALUE_BYTES, note};
use crate::sidecar::handling::Fetch;
use crate::sidecar::job::Step;
use crate::sidecar::link::{ConnectionId, Expect, OwnScript};
use crate::sidecar::state::Turn;

const BODY: &[u8] = include_bytes!("fill.lua");
static SCRIPT: OwnScript = OwnScript::new(BODY, || Sha::of(BODY));

/// How long a key that could not be held is not looked at again.
const PASS_TIME: Millis = 5_000;
const NO_KEY: i64 = -2;

/// A key that is being fetched.
pub(in crate::sidecar) struct Fill {
    pub db: usize,
    pub key: smallvec::SmallVec<[u8; 40]>,
    sent_at: Millis,
    fetch: Fetch,
    /// It comes over the mirror's connection, so the shared one does not track it.
    pub is_mirrored: bool,
    /// Its reply may be older than a write that this node has acknowledged.
    pub is_spoiled: bool,
}

/// What the upstream has under a key.
enum Found<'a> {
    Nothing,
    Text(&'a [u8]),
    Value(Value),
    /// Too much, or something that holdover cannot represent.
    Unholdable,
}

/// The upstream measured `ttl` after `sent_at`, so this is never later than its own deadline,
/// whatever the two clocks say. The millisecond is for the parts that both of them cut off.
fn deadline_of(sent_at: Millis, ttl: i64) -> Option<Millis> {
    (ttl >= 0).then(|| sent_at.saturating_add(ttl) - 1)
}

fn is_holdable(content: Content) -> bool {
    match content {
        Content::Text(text) => text.len() <= MAX_VALUE_BYTES,
        Content::Value(value) => {
            value.len() <= MAX_ELEMENTS && value.heap_bytes() <= 2 * MAX_VALUE_BYTES
        }
    }
}

/// Moves the deadlines of a hash's fields from the upstream's clock to this node's.
fn localise_fields(hash: &mut Hash, upstream_time: Millis, sent_at: Millis) {
    let expiring: Vec<_> = hash
        .iter()
        .filter_map(|field| Some((field.name.to_vec(), field.deadline?)))
        .collect();
    for (name, deadline) in expiring {
        if let Some(place) = hash.find(&name) {
            hash.set_at(
                place,
                None,
                FieldTtl::Set(deadline_of(sent_at, (deadline - upstream_time).max(0))),
            );
        }
    }
}

fn decode<'a>(reply: &Frame<'a>, sent_at: Millis) -> Option<(i64, Found<'a>)> {
    let field = |at: usize| reply.items().get(at);
    let ttl = field(0)?.as_integer()?;
    let found = match (
        field(2).and_then(Frame::as_bytes),
        field(3)
            .and_then(Frame::as_bytes)
            .map(holdover_rdb::restore),
    ) {
        _ if ttl == NO_KEY => Found::Nothing,
        (Some(text), _) => Found::Text(text),
        (_, Some(Ok(Stored::Value(mut value)))) if is_holdable(Content::Value(&value)) => {
            if let (Some(_), Value::Hash(hash)) = (value.next_field_deadline(), &mut value) {
                localise_fields(hash, field(1)?.as_integer()?, sent_at);
            }
            Found::Value(value)
        }
        _ => Found::Unholdable,
    };
    Some((ttl, found))
}

impl Turn<'_> {
    /// Fetches a key over the shared connection, which tracks it from then on.
    pub(in crate::sidecar) fn fetch(&mut self, shard: usize, db: usize, key: &[u8], fetch: Fetch) {
        let fill = Fill {
            db,
            key: key.into(),
            sent_at: self.now,
            fetch,
            is_mirrored: false,
            is_spoiled: false,
        };
        if fetch == Fetch::Text {
            let link = self.link(shard);
            link.select(db);
            link.send(&[b"PTTL", key], Expect::Ttl);
            return link.send(&[b"GET", key], Expect::Fill(fill));
        }
        let mut view = self.lock_key(db, key);
        if let Some(item) = view.peek(key) {
            self.state.cooling.begin(db, &item, self.now);
        } else if view.holding(key).is_none() && !self.state.backlog.is_pending(db, key) {
            view.set_placeholder(
                key,
                note::FETCHING,
                Some(self.now + PASS_TIME),
                self.state.shards[shard].epoch.unchecked(),
            );
        }
        drop(view);
        self.send_fill(self.link_id(shard), fill);
    }

    pub(super) fn fetch_for_mirror(&mut self, id: ConnectionId, db: usize, key: &[u8]) {
        self.send_fill(
            id,
            Fill {
                db,
                key: key.into(),
                sent_at: self.now,
                fetch: Fetch::Any,
                is_mirrored: true,
                is_spoiled: false,
            },
        );
    }

    fn send_fill(&mut self, id: ConnectionId, fill: Fill) {
        let sha = self.load_own(id, &SCRIPT);
        let (mut bytes, mut elements) = (itoa::Buffer::new(), itoa::Buffer::new());
        let limits = (
            bytes.format(MAX_VALUE_BYTES).as_bytes(),
            elements.format(MAX_ELEMENTS).as_bytes(),
        );
        let connection = self.state.connections.writer(id, self.now);
        connection.select(fill.db);
        connection.write(&[
            b"EVALSHA",
            sha.as_bytes(),
            b"1",
            &fill.key,
            limits.0,
            limits.1,
        ]);
        connection.expected.push_back(Expect::Fill(fill));
    }

    pub(in crate::sidecar) fn take_fill(
        &mut self,
        shard: usize,
        fill: &Fill,
        ttl: Option<i64>,
        reply: &Frame,
    ) {
        if fill.is_spoiled {
            return self.abandon_fill(fill);
        }
        if fill.fetch == Fetch::Text {
            return self.install_text(shard, (fill.db, &fill.key), fill.sent_at, ttl, reply);
        }
        let decoded = decode(reply, fill.sent_at);
        if fill.is_mirrored {
            let is_whole = matches!(
                decoded,
                Some((_, Found::Nothing | Found::Text(_) | Found::Value(_)))
            );
            let is_passing = matches!(reply, Frame::Error(error) if error.starts_with(b"NOSCRIPT") || self.redirection(error).is_some());
            if self.accepts_mirrored(shard, fill, is_whole, is_passing)
                && let Some((ttl, found)) = decoded
            {
                self.install(
                    shard,
                    (fill.db, &fill.key),
                    found,
                    deadline_of(fill.sent_at, ttl),
                    false,
                );
            }
            return self.advance_mirror(shard, false);
        }
        match (decoded, reply) {
            (Some((ttl, found)), _) => self.install(
                shard,
                (fill.db, &fill.key),
                found,
                deadline_of(fill.sent_at, ttl),
                true,
            ),
            (None, Frame::Error(error)) if error.starts_with(b"NOPERM") => {
                self.install(shard, (fill.db, &fill.key), Found::Unholdable, None, true)
            }
            (None, _) => self.abandon_fill(fill),
        }
        let is_large = self
            .lock_key(fill.db, &fill.key)
            .peek(&fill.key)
            .is_some_and(|item| self.state.cooling.begin(fill.db, &item, self.now));
        if !is_large && self.state.cooling.end(fill.db, &fill.key) {
            self.fetch(shard, fill.db, &fill.key, Fetch::Any);
        }
    }

    pub(in crate::sidecar) fn abandon_fill(&mut self, fill: &Fill) {
        let mut view = self.lock_key(fill.db, &fill.key);
        if view
            .holding(&fill.key)
            .is_some_and(|holding| holding.note == Some(note::FETCHING))
        {
            view.forget(&fill.key);
        }
    }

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
    fn install(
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
    fn absence_mark(&self, shard: usize) -> u8 {
        let epoch = self.state.shards[shard].epoch;
        if self.sidecar.gates.is_cluster() {
            epoch.unchecked()
        } else {
            epoch.trusted()
        }
    }

    /// Does to the copy what a write did upstream, where it gave `reply` and left `ttl`.
    pub(in crate::sidecar) fn apply_to_copy(
        &mut self,
        shard: usize,
        step: &Step,
        reply: &[u8],
        sent_at: Millis,
        ttl: Option<i64>,
    ) {
        let key = step.args[1];
        let may_apply =
            !self.state.backlog.is_pending(step.db, key) && self.engine.make_room(MAX_VALUE_BYTES);
        let mut view = self.lock_key(step.db, key);
        let changed = ttl
            .filter(|_| may_apply)
            .and_then(|ttl| self.run_on_copy(&mut view, shard, step, reply, (sent_at, ttl)));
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
        if !command.flags.replaces && view.holding(key)?.mark != mark {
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
