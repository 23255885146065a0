//! Fetching a key from the upstream.

use holdover_keyspace::value::{FieldTtl, Hash};
use holdover_keyspace::{Content, Millis, Stored, Value, View};
use holdover_resp::Frame;

use super::hints::Hint;
use super::install::{Found, NO_KEY, PASS_TIME, deadline_of, is_holdable};
use super::{Held, MAX_ELEMENTS, MAX_VALUE_BYTES, ShortKey, note};
use crate::sidecar::handling::Fetch;
use crate::sidecar::link::{ConnectionId, Expect, OwnScript};
use crate::sidecar::lua::own_script;
use crate::sidecar::state::Turn;

static SCRIPT: OwnScript = own_script!("#!lua flags=no-writes", sizes = "sizes.lua"; "fill.lua");

/// `GET` has no limit, so it is used on a guess only where strings have been as short as this.
const SHORT_TEXT_BYTES: usize = 4 << 10;

/// A key that is being fetched.
pub(in crate::sidecar) struct Fill {
    pub db: usize,
    pub key: ShortKey,
    sent_at: Millis,
    fetch: Fetch,
    /// It holds if the key turns out to be a short string, or missing.
    hint: Option<Hint>,
    /// It comes over the mirror's connection, so the shared one does not track it.
    pub is_mirrored: bool,
    /// Its reply may be older than a write that this node has acknowledged.
    pub is_spoiled: bool,
}

impl Fill {
    fn new(db: usize, key: &[u8], fetch: Fetch, sent_at: Millis) -> Self {
        Self {
            db,
            key: ShortKey::from_slice(key),
            sent_at,
            fetch,
            hint: None,
            is_mirrored: false,
            is_spoiled: false,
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
        self.begin_fill(shard, Fill::new(db, key, fetch, self.now), key);
    }

    /// As `fetch`, of a key of any type, but without the script while `hint` holds.
    pub(super) fn fetch_by_hint(&mut self, shard: usize, db: usize, key: &[u8], hint: Hint) {
        let fetch = if self.state.hints.hold(hint) {
            Fetch::Text
        } else {
            Fetch::Any
        };
        let fill = Fill {
            hint: Some(hint),
            ..Fill::new(db, key, fetch, self.now)
        };
        self.begin_fill(shard, fill, key);
    }

    fn begin_fill(&mut self, shard: usize, fill: Fill, key: &[u8]) {
        let db = fill.db;
        if fill.fetch == Fetch::Text {
            let link = self.link(shard);
            link.select(db);
            link.send(&[b"PTTL", key], Expect::Ttl);
            return link.send(&[b"GET", key], Expect::Fill(fill));
        }
        let mut view = self.lock_key(db, key);
        if let Some(item) = view.peek(key) {
            self.state.cooling.begin(db, &item, self.now);
        } else {
            self.await_copy(&mut view, shard, key);
        }
        drop(view);
        self.send_fill(self.link_id(shard), fill);
    }

    /// Notes that a copy is on its way. False if something is known of the key already.
    pub(super) fn await_copy(&self, view: &mut View, shard: usize, key: &[u8]) -> bool {
        let is_unknown =
            view.holding(key).is_none() && !self.state.backlog.is_pending(view.db(), key);
        if is_unknown {
            let mark = self.state.shards[shard].epoch.unchecked();
            view.set_placeholder(key, note::FETCHING, Some(self.now + PASS_TIME), mark);
        }
        is_unknown
    }

    pub(super) fn fetch_for_mirror(&mut self, id: ConnectionId, db: usize, key: &[u8]) {
        let fill = Fill::new(db, key, Fetch::Any, self.now);
        self.send_fill(
            id,
            Fill {
                is_mirrored: true,
                ..fill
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
            return self.take_text_fill(shard, fill, ttl, reply);
        }
        let decoded = decode(reply, fill.sent_at);
        if let (Some(hint), Some((_, found))) = (fill.hint, &decoded) {
            let holds = match found {
                Found::Text(text) => text.len() <= SHORT_TEXT_BYTES,
                other => matches!(other, Found::Nothing),
            };
            self.state.hints.set(hint, holds);
        }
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
        let is_denied = matches!(reply, Frame::Error(error) if error.starts_with(b"NOPERM"));
        match decoded.or(is_denied.then_some((NO_KEY, Found::Unholdable))) {
            Some((ttl, found)) => self.install(
                shard,
                (fill.db, &fill.key),
                found,
                deadline_of(fill.sent_at, ttl),
                true,
            ),
            None => self.abandon_fill(fill),
        }
        let is_large = self
            .lock_key(fill.db, &fill.key)
            .peek(&fill.key)
            .is_some_and(|item| self.state.cooling.begin(fill.db, &item, self.now));
        if !is_large && self.state.cooling.end(fill.db, &fill.key) {
            self.fetch(shard, fill.db, &fill.key, Fetch::Any);
        }
    }

    fn take_text_fill(&mut self, shard: usize, fill: &Fill, ttl: Option<i64>, reply: &Frame) {
        match (fill.hint, reply) {
            (Some(hint), Frame::Error(error)) => {
                self.state.hints.set(hint, false);
                if error.starts_with(b"WRONGTYPE")
                    && self.held(shard, fill.db, &fill.key) == Held::No
                {
                    self.fetch(shard, fill.db, &fill.key, Fetch::Any);
                }
            }
            (Some(hint), Frame::Bulk(text)) if text.len() > SHORT_TEXT_BYTES => {
                self.state.hints.set(hint, false)
            }
            _ => {}
        }
        self.install_text(shard, (fill.db, &fill.key), fill.sent_at, ttl, reply);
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
}
