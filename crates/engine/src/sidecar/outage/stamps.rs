//! Short-lived notes in the upstream of who wrote a key and when, by which nodes that were cut off
//! at the same time settle whose write stands.
//!
//! They are fields of a few hashes for each ten-minute period, since a key for each would double the
//! upstream's memory. A period's hashes go at the end of the next.

use std::fmt::Display;

use foldhash::HashSet;
use holdover_keyspace::Millis;

use super::record::Lane;
use crate::sidecar::job::Step;
use crate::sidecar::link::{ConnectionId, Expect, OwnScript};
use crate::sidecar::lua::own_script;
use crate::sidecar::state::{State, Turn};

static SCRIPT: OwnScript = own_script!("#!lua"; "live_stamp.lua");

pub(super) const PERIOD: Millis = 10 * 60 * 1000;
/// Redis stops all clients while it frees a hash that has expired, but not for `UNLINK`. So a node unlinks
/// a period's hashes, and they expire this much later in case it cannot.
const TIME_TO_UNLINK: Millis = 30_000;
pub(super) const PERIOD_LIFETIME: Millis = 2 * PERIOD + TIME_TO_UNLINK;
/// That shortens the pauses if they do expire. A slot needs only one.
const BUCKETS: u8 = 16;
/// After recovering, a node stamps its live writes for this long.
const LIVE_TIME: Millis = 60 * 1000;
const MOST_REMEMBERED: usize = 1 << 18;

#[derive(Clone, Copy)]
#[repr(u8)]
pub(super) enum StampKind {
    Set = b's',
    Delete = b'd',
    Live = b'l',
    /// This and the next are about `refill` keys, and have a field of their own.
    Refill = b'r',
    Withdraw = b'w',
}

/// The kind, the node, when the key was written and when it was stamped, by the upstream's clock.
pub(super) fn stamp(kind: StampKind, node: [u8; 6], written_at: Millis, now: Millis) -> [u8; 19] {
    let mut stamp = [kind as u8; 19];
    stamp[1..7].copy_from_slice(&node);
    stamp[7..13].copy_from_slice(&written_at.to_be_bytes()[2..]);
    stamp[13..].copy_from_slice(&now.to_be_bytes()[2..]);
    stamp
}

/// The field that stands for a key, and the letter of its bucket.
pub(super) fn stamp_field(lane: Lane, key: &[u8]) -> ([u8; 8], u8) {
    let field = xxhash_rust::xxh3::xxh3_64(key).to_be_bytes();
    let buckets = if lane.slot().is_some() { 1 } else { BUCKETS };
    (field, b'a' + field[0] % buckets)
}

impl State {
    /// The hashes' keys go on with a period's number, a colon, and a bucket's letter or `writers`.
    pub(super) fn stamps_prefix(&self, lane: Lane) -> String {
        self.own_key(lane.slot(), "stamps:")
    }

    fn stamps_key(&self, lane: Lane, period: Millis, name: impl Display) -> String {
        format!("{}{period}:{name}", self.stamps_prefix(lane))
    }

    /// Notes that this node has stamped at `time`, by the upstream's clock.
    pub(super) fn note_stamping(&mut self, lane: Lane, time: Millis) {
        if lane.slot().is_none() {
            self.stamped_periods.insert((time / PERIOD, lane));
        }
    }
}

#[derive(Default)]
pub(in crate::sidecar) struct LiveStamps {
    until: Millis,
    /// A key is stamped once, and so is a database's list of writers in each period.
    stamped: HashSet<(Lane, [u8; 8])>,
}

impl LiveStamps {
    pub fn begin(&mut self, now: Millis) {
        *self = Self::default();
        self.extend(now);
    }

    /// The minute counts from the end of replay.
    pub fn extend(&mut self, now: Millis) {
        self.until = now + LIVE_TIME;
    }

    /// A flush has taken the stamps with it.
    pub fn forget(&mut self) {
        self.stamped = HashSet::default();
    }

    fn is_due(&mut self, now: Millis) -> bool {
        if self.until != 0 && now >= self.until {
            *self = Self::default();
        }
        if self.stamped.len() >= MOST_REMEMBERED {
            self.stamped.clear();
        }
        self.until != 0
    }
}

impl Turn<'_> {
    /// Stamps the keys of a write that is about to be sent, if this node has only just recovered or
    /// the write deletes a `refill` key.
    #[inline]
    pub(in crate::sidecar) fn stamp_live_write(
        &mut self,
        id: ConnectionId,
        shard: usize,
        step: &Step,
    ) {
        let policies = &self.sidecar.policies;
        let has_recovered = self.state.live_stamps.is_due(self.now);
        let may_withdraw =
            policies.has_refill() && matches!(step.name(), "del" | "unlink" | "getdel");
        if !(has_recovered || may_withdraw) || step.entry.is_none() {
            return;
        }
        let (node, clock_offset) = (
            self.state.backlog.node_bytes(),
            self.state.shards[shard].clock_offset,
        );
        let now = self.now + clock_offset;
        for key in step.keys().filter(|key| !policies.is_strict(key)) {
            let lane = Lane::of(self.sidecar.gates.is_cluster(), step.db, key);
            let (field, bucket) = stamp_field(lane, key);
            if has_recovered && self.state.live_stamps.stamped.insert((lane, field)) {
                let period = (lane, (now / PERIOD).to_be_bytes());
                if lane.slot().is_none() && self.state.live_stamps.stamped.insert(period) {
                    self.send_stamp(id, lane, now, "writers", [&node, b""]);
                }
                self.send_stamp(
                    id,
                    lane,
                    now,
                    char::from(bucket),
                    [&field, &stamp(StampKind::Live, node, now, now)],
                );
            }
            if may_withdraw && let Some(time) = self.remember_delete(shard, step.db, key) {
                let stamp = stamp(StampKind::Withdraw, node, time + clock_offset, now);
                self.send_stamp(
                    id,
                    lane,
                    now,
                    char::from(bucket),
                    [&[&field[..], b"r"].concat(), &stamp],
                );
            }
        }
    }

    fn send_stamp(
        &mut self,
        id: ConnectionId,
        lane: Lane,
        time: Millis,
        name: impl Display,
        [field, value]: [&[u8]; 2],
    ) {
        self.state.note_stamping(lane, time);
        let key = self.state.stamps_key(lane, time / PERIOD, name);
        let expires_at = (time / PERIOD * PERIOD + PERIOD_LIFETIME).to_string();
        let sha = self.load_own(id, &SCRIPT);
        let connection = self.state.connections.writer(id, self.now);
        connection.select(lane.db());
        let call = [
            b"EVALSHA",
            sha.as_bytes(),
            b"1",
            key.as_bytes(),
            field,
            value,
            expires_at.as_bytes(),
        ];
        connection.send(&call, Expect::Nothing);
    }

    /// Removes the hashes of a period that this node has stamped in, once nobody reads them.
    pub(in crate::sidecar) fn unlink_old_stamps(&mut self) {
        let Some(&(period, lane)) = self.state.stamped_periods.first() else {
            return;
        };
        // Only a lone server has periods that are noted. Nodes differ a little about its clock.
        let shard = &self.state.shards[0];
        if self.now + shard.clock_offset < (period + 2) * PERIOD + TIME_TO_UNLINK / 6 {
            return;
        }
        if shard.phase.is_up() {
            let keys = (0..BUCKETS).map(|bucket| {
                self.state
                    .stamps_key(lane, period, char::from(b'a' + bucket))
            });
            let request: Vec<_> = std::iter::once("UNLINK".to_owned()).chain(keys).collect();
            let link = self.link(0);
            link.select(lane.db());
            link.write(&request);
            link.expected.push_back(Expect::Nothing);
        }
        self.state.stamped_periods.pop_first();
    }
}
