//! One upstream server: a lone Redis, or a cluster's primary.

use std::sync::Arc;

use foldhash::HashSet;
use holdover_keyspace::Millis;

use super::barrier::Signs;
use super::handshake::Handshake;
use super::{ConnectionId, SLOTS};
use crate::clients::Client;
use crate::sidecar::copies::{Epoch, Mirror};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::sidecar) enum Phase {
    /// The first attempt to reach it is under way, and callers wait for that.
    Starting,
    Down,
    /// It is up, and some writes may await replay.
    Recovering,
    Normal,
    /// It is up but turns this node away, which is no outage.
    Rejected,
    /// It has no slot and no connection.
    Unused,
}

impl Phase {
    pub fn is_up(self) -> bool {
        matches!(self, Self::Normal | Self::Recovering)
    }
}

/// What the upstream lets this node's user do.
#[derive(Default)]
pub(in crate::sidecar) struct Rights {
    pub may_track: bool,
    /// The error that `MULTI` gives. Sent regardless, the queued commands would run one by one.
    pub multi_error: Option<String>,
    /// A wrapped write was denied, perhaps because its key may be written but not read.
    pub may_not_wrap: bool,
    /// One bit for each database.
    pub databases: u16,
}

impl Rights {
    #[inline]
    pub fn may_select(&self, db: usize) -> bool {
        self.databases & 1 << db != 0
    }
}

pub(in crate::sidecar) struct Shard {
    /// `None` for the server that the URL names.
    pub address: Option<String>,
    /// How many slots it serves; a lone server has all.
    pub slots: usize,
    /// One of them, for probing.
    pub first_slot: u16,
    pub phase: Phase,
    /// Why it is down or turns this node away.
    pub cause: String,
    pub was_reached: bool,
    /// The ordered connection that all sessions share, and that tracks the held keys.
    pub link: Option<ConnectionId>,
    pub(super) handshake: Option<Handshake>,
    pub retry_at: Millis,
    /// Closing waits until then for it to come back.
    pub last_try_until: Millis,
    pub probe_at: Millis,
    pub survey_at: Millis,
    /// When it last had a slot or was named in a redirection.
    pub wanted_at: Millis,
    /// Writes sent on a lost connection might still run.
    pub needs_fence: bool,
    pub epoch: Epoch,
    pub rights: Rights,
    /// The names of its commands, in lower case; none if it will not list them.
    pub commands: HashSet<Box<[u8]>>,
    /// What to add to this node's time to get the upstream's.
    pub clock_offset: Millis,
    /// When the last barrier was sent, until one is answered.
    pub barrier_sent_at: Option<Millis>,
    pub barrier_waiters: Vec<Arc<Client>>,
    pub(super) signs: Signs,
    /// Private connections that no session uses, each with the time since when.
    pub idle: Vec<(ConnectionId, Millis)>,
    pub mirror: Mirror,
}

impl Shard {
    pub fn new(address: Option<String>, epoch: Epoch, now: Millis) -> Self {
        Self {
            slots: if address.is_none() { SLOTS } else { 0 },
            address,
            first_slot: 0,
            phase: Phase::Starting,
            cause: String::new(),
            was_reached: false,
            link: None,
            handshake: None,
            retry_at: now,
            last_try_until: 0,
            probe_at: now,
            survey_at: now,
            wanted_at: now,
            needs_fence: false,
            epoch,
            rights: Rights::default(),
            commands: HashSet::default(),
            clock_offset: 0,
            barrier_sent_at: None,
            barrier_waiters: Vec::new(),
            signs: Signs::default(),
            idle: Vec::new(),
            mirror: Mirror::default(),
        }
    }
}
