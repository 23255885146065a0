//! Putting `refill` keys back into an upstream that has restarted, except those that were deleted.
//!
//! A node that was cut off before a delete still has its copy, and the upstream may have lost all
//! trace of the delete. So the node that made it remembers it, and tells the new upstream: that stops
//! the refill of an older copy, or takes it back.

use std::collections::VecDeque;

use foldhash::HashMap;
use holdover_keyspace::{Millis, OWN};

use super::record::{Act, Before, Change, Image, Seen};
use crate::sidecar::copies::{Epoch, Walk};
use crate::sidecar::state::Turn;

/// Past this the oldest deletes are forgotten.
const MOST_DELETES_BYTES: usize = 16 << 20;
/// The work that one tick gives to journaling copies, about 10 ms. Looking at an entry counts 1.
const WORK_PER_TICK: usize = 200_000;
const WORK_PER_COPY: usize = 20;
const BYTES_PER_WORK: usize = 32;
const ENTRIES_PER_STEP: usize = 500;

/// When each key was last deleted.
type DeletedAt = HashMap<(usize, Box<[u8]>), Millis>;

/// The journaling of a shard's copies, while it is under way.
struct Progress {
    /// The server that they are for.
    identity: u64,
    deleted_at: DeletedAt,
    walk: Walk,
}

struct Delete {
    db: usize,
    key: Box<[u8]>,
    /// It was applied by then at the latest.
    time: Millis,
    /// The upstream that knows of it.
    identity: u64,
}

impl Delete {
    fn bytes(&self) -> usize {
        size_of::<Self>() + self.key.len()
    }
}

#[derive(Default)]
pub(in crate::sidecar) struct Refills {
    /// Those of the last `max-stale` seconds, oldest first. No node refills an older copy.
    deletes: VecDeque<Delete>,
    deletes_bytes: usize,
    /// When the copies with each mark were last known to be current.
    current_at: HashMap<u8, Millis>,
    /// By shard.
    progress: HashMap<usize, Progress>,
}

impl Refills {
    /// An epoch's link has answered a request sent at `time`, and so told of every change before it.
    pub fn confirm(&mut self, epoch: Epoch, time: Millis) {
        self.current_at.insert(epoch.trusted(), time);
    }
}

fn change<'a>(db: usize, key: &'a [u8], act: Act<'a>, seen: Seen<'a>, identity: u64) -> Change<'a> {
    Change {
        db: db as u8,
        key: key.into(),
        act,
        deadline: None,
        before: Before {
            seen,
            deadline: None,
            identity,
            base: None,
        },
        is_whole: true,
        builds_on: None,
        starts_life: true,
    }
}

impl Turn<'_> {
    /// Notes a delete that is on its way to a shard. For a `refill` key, returns its latest time.
    pub(super) fn remember_delete(
        &mut self,
        shard: usize,
        db: usize,
        key: &[u8],
    ) -> Option<Millis> {
        if !self.sidecar.policies.is_refilled(key) {
            return None;
        }
        // It may take a timeout to arrive, and two nodes may be as far apart about the upstream's clock.
        let time = self.now + 2 * self.state.timeout;
        let delete = Delete {
            db,
            key: key.into(),
            time,
            identity: self.state.epochs.identity(self.state.shards[shard].epoch),
        };
        let (oldest, refills) = (
            self.now.saturating_sub(self.state.max_stale),
            &mut self.state.refills,
        );
        refills.deletes_bytes += delete.bytes();
        refills.deletes.push_back(delete);
        while let Some(old) = (refills.deletes)
            .pop_front_if(|old| old.time < oldest || refills.deletes_bytes > MOST_DELETES_BYTES)
        {
            refills.deletes_bytes -= old.bytes();
        }
        Some(time)
    }

    /// Journals the deletes and some of the copies that a shard's new server, `identity`, has not
    /// heard of. False if it must be called again, before the link is used.
    pub(in crate::sidecar) fn journal_refills(&mut self, shard: usize, identity: u64) -> bool {
        if !self.sidecar.policies.has_refill() {
            return true;
        }
        let mut progress = match self.state.refills.progress.remove(&shard) {
            Some(progress) if progress.identity == identity => progress,
            _ => Progress {
                identity,
                deleted_at: self.journal_deletes(shard, identity),
                walk: Walk::default(),
            },
        };
        let mut work = 0;
        while work < WORK_PER_TICK {
            match self.journal_copies(shard, &progress, &mut work) {
                Some(rest) => progress.walk = rest,
                None => return true,
            }
        }
        self.state.refills.progress.insert(shard, progress);
        false
    }

    fn journal_deletes(&mut self, shard: usize, identity: u64) -> DeletedAt {
        let (mut deletes, mut deleted_at) = (
            std::mem::take(&mut self.state.refills.deletes),
            HashMap::default(),
        );
        let gates = &self.sidecar.gates;
        for delete in deletes.iter_mut().rev() {
            if delete.identity == identity || gates.shard_of(&delete.key) != shard {
                continue;
            }
            delete.identity = identity;
            let is_latest = *deleted_at
                .entry((delete.db, delete.key.clone()))
                .or_insert(delete.time)
                == delete.time;
            if is_latest && self.check_journal(delete.key.len()).is_ok() {
                let change = change(
                    delete.db,
                    &delete.key,
                    Act::Withdraw,
                    Seen::Nothing,
                    identity,
                );
                self.state
                    .backlog
                    .append(vec![change], self.now, delete.time, false);
            }
        }
        self.state.refills.deletes = deletes;
        deleted_at
    }

    /// As pending keys the copies are read here until they are back, so no client finds them missing.
    /// Returns the rest of the walk.
    fn journal_copies(
        &mut self,
        shard: usize,
        progress: &Progress,
        work: &mut usize,
    ) -> Option<Walk> {
        let (identity, mut copies) = (progress.identity, Vec::<(_, Box<[u8]>)>::new());
        let rest = progress.walk.step(
            &self.engine.keyspace,
            ENTRIES_PER_STEP,
            |db, key, holding| {
                let epoch = Epoch::of_mark(holding.mark);
                if holding.note.is_none()
                    && self.state.epochs.identity(epoch) != identity
                    && !self.is_too_stale(epoch)
                    && self.sidecar.policies.is_refilled(key)
                    && self.sidecar.gates.shard_of(key) == shard
                {
                    copies.push((db, key.into()));
                }
            },
        );
        *work += ENTRIES_PER_STEP;
        for copy @ (db, key) in &copies {
            let mut view = self.lock_key(*db, key);
            let confirmed = view
                .holding(key)
                .and_then(|holding| self.state.refills.current_at.get(&holding.mark));
            // A copy here is newer than any delete made here.
            let current_at = confirmed
                .copied()
                .max(progress.deleted_at.get(copy).map(|time| time + 1));
            let Some(item) = view.peek(key) else { continue };
            if self.check_journal(item.bytes()).is_err() {
                tracing::error!(
                    "further keys are not refilled, since the journal or the disk is full"
                );
                return None;
            }
            *work += WORK_PER_COPY + item.bytes() / BYTES_PER_WORK;
            let (act, seen) = (
                Act::Refill(Image::of(item.content())),
                Seen::digest_of(item.content()),
            );
            let change = Change {
                deadline: item.deadline(),
                ..change(*db, key, act, seen, identity)
            };
            self.state
                .backlog
                .append(vec![change], self.now, current_at.unwrap_or(0), false);
            view.set_mark(key, OWN);
        }
        rest
    }
}
