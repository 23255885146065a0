//! Short-lived notes in the upstream of who wrote a key and when, by which nodes that were cut off
//! at the same time settle whose write stands.
//!
//! They are fields of a few hashes for each ten-minute period, since a key for each would double the
//! upstream's memory. A period's hashes expire at the end of the next.

use foldhash::HashSet;
use holdover_keyspace::Millis;

use super::record::Lane;
use crate::sidecar::job::Step;
use crate::sidecar::link::{ConnectionId, Expect};
use crate::sidecar::state::{State, Turn};

const PERIOD: Millis = 10 * 60 * 1000;
/// Smaller hashes make shorter pauses when the upstream frees them. A slot needs only one.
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
}

/// The kind, the node, when the key was written and when it was stamped, by the upstream's clock.
pub(super) fn stamp(kind: StampKind, node: [u8; 6], written_at: Millis, now: Millis) -> [u8; 19] {
    let mut stamp = [kind as u8; 19];
    stamp[1..7].copy_from_slice(&node);
    stamp[7..13].copy_from_slice(&written_at.to_be_bytes()[2..]);
    stamp[13..].copy_from_slice(&now.to_be_bytes()[2..]);
    stamp
}

/// The field that stands for a key, and its bucket.
pub(super) fn stamp_field(lane: Lane, key: &[u8]) -> ([u8; 8], u8) {
    let field = xxhash_rust::xxh3::xxh3_64(key).to_be_bytes();
    (
        field,
        if lane.slot().is_some() {
            0
        } else {
            field[0] % BUCKETS
        },
    )
}

/// A period's keys start with `stem`, and go on with a bucket's number or with `writers`.
pub(super) struct Period {
    pub stem: String,
    pub expires_at: Millis,
}

impl State {
    /// The period that holds `time`, by the upstream's clock, or the one so many before it.
    pub(super) fn stamp_period(&self, lane: Lane, time: Millis, back: Millis) -> Period {
        let number = time / PERIOD - back;
        Period {
            stem: self.own_key(lane.slot(), format_args!("stamps:{number}:")),
            expires_at: (number + 2) * PERIOD,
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
        *self = Self {
            until: now + LIVE_TIME,
            stamped: HashSet::default(),
        };
    }

    /// The minute counts from the end of replay.
    pub fn extend(&mut self, now: Millis) {
        self.until = now + LIVE_TIME;
    }

    /// A flush has taken the stamps with it.
    pub fn forget(&mut self) {
        self.stamped = HashSet::default();
    }
}

impl Turn<'_> {
    /// Stamps the keys of a write that is about to be sent, if this node has only just recovered.
    #[inline]
    pub(in crate::sidecar) fn stamp_live_write(
        &mut self,
        id: ConnectionId,
        shard: usize,
        step: &Step,
    ) {
        let live = &mut self.state.live_stamps;
        if live.until == 0 {
            return;
        }
        if self.now >= live.until {
            return *live = LiveStamps::default();
        }
        if live.stamped.len() >= MOST_REMEMBERED {
            live.stamped.clear();
        }
        for key in step
            .keys()
            .filter(|key| step.entry.is_some() && !self.sidecar.policies.is_strict(key))
        {
            let lane = Lane::of(self.sidecar.gates.is_cluster(), step.db, key);
            let (field, bucket) = stamp_field(lane, key);
            if self.state.live_stamps.stamped.insert((lane, field)) {
                let (node, now) = (
                    self.state.backlog.node_bytes(),
                    self.now + self.state.shards[shard].clock_offset,
                );
                let period = self.state.stamp_period(lane, now, 0);
                if lane.slot().is_none()
                    && self
                        .state
                        .live_stamps
                        .stamped
                        .insert((lane, period.expires_at.to_be_bytes()))
                {
                    self.send_stamp(id, lane, &period, &"writers", [&node, b""]);
                }
                self.send_stamp(
                    id,
                    lane,
                    &period,
                    &bucket,
                    [&field, &stamp(StampKind::Live, node, now, now)],
                );
            }
        }
    }

    fn send_stamp(
        &mut self,
        id: ConnectionId,
        lane: Lane,
        period: &Period,
        name: &dyn std::fmt::Display,
        [field, value]: [&[u8]; 2],
    ) {
        let (key, connection) = (
            format!("{}{name}", period.stem),
            self.state.connections.writer(id, self.now),
        );
        connection.select(lane.db());
        connection.send(&[b"HSET", key.as_bytes(), field, value], Expect::Nothing);
        connection.send(
            &[
                b"PEXPIREAT",
                key.as_bytes(),
                itoa::Buffer::new().format(period.expires_at).as_bytes(),
            ],
            Expect::Nothing,
        );
    }
}
