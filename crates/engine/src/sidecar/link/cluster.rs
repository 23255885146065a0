//! Which primary serves which slot, and following a cluster's redirections.

use holdover_keyspace::Millis;
use holdover_resp::Frame;

use super::connection::Role;
use super::health::Trouble;
use super::shard::{Phase, Shard};
use super::{ConnectionId, MAX_SHARDS, SLOTS};
use crate::sidecar::job::Job;
use crate::sidecar::state::Turn;

/// A server with no slot is kept this long, since it may be importing one.
const SLOTLESS_LIFETIME: Millis = 2_000;
/// With no primary left to ask, the server that the URL names is asked this often.
const SEED_PERIOD: Millis = 500;

pub(in crate::sidecar) enum Redirection {
    Moved(u16, String),
    Ask(String),
    TryAgain,
}

impl Turn<'_> {
    pub(in crate::sidecar) fn redirection(&self, error: &[u8]) -> Option<Redirection> {
        let mut words = str::from_utf8(error)
            .ok()
            .filter(|_| self.sidecar.gates.is_cluster())?
            .split(' ');
        let code = words.next()?;
        let mut target = || {
            Some((
                words
                    .next()?
                    .parse()
                    .ok()
                    .filter(|&slot| usize::from(slot) < SLOTS)?,
                words.next()?.to_owned(),
            ))
        };
        match code {
            "MOVED" => target().map(|(slot, address)| Redirection::Moved(slot, address)),
            "ASK" => target().map(|(_, address)| Redirection::Ask(address)),
            "TRYAGAIN" => Some(Redirection::TryAgain),
            _ => None,
        }
    }

    /// Sends on a job that the server on connection `id` did not run.
    pub(super) fn follow(&mut self, id: ConnectionId, mut job: Job, redirection: Redirection) {
        job.redirections += 1;
        self.state.route_version += 1;
        let is_private = self
            .state
            .connections
            .get(id)
            .is_some_and(|connection| !matches!(connection.role, Role::Shared));
        if is_private {
            self.abandon(id);
        }
        match redirection {
            Redirection::Moved(slot, address) => self.assign_slots([(slot..=slot, address)]),
            _ if is_private => {}
            Redirection::Ask(address) => {
                let target = self.shard_at(&address).filter(|&shard| {
                    self.state.shards[shard].phase.is_up() && self.state.parked.is_empty()
                });
                return match target {
                    Some(shard) => self.send_plainly(self.link_id(shard), shard, job, true),
                    None => self.park(job),
                };
            }
            Redirection::TryAgain => return self.park(job),
        }
        self.adopt(vec![(job, false)]);
    }

    /// Learns from a redirection that is not followed.
    pub(in crate::sidecar) fn note_redirection(&mut self, redirection: Redirection) {
        if let Redirection::Moved(slot, address) = redirection {
            self.assign_slots([(slot..=slot, address)]);
        }
    }

    /// The shard at an address, which is connected to if it is new. `None` past the limit.
    fn shard_at(&mut self, address: &str) -> Option<usize> {
        let shards = &self.state.shards;
        let known = shards.iter().position(|shard| {
            shard.address.as_deref() == Some(address) && shard.phase != Phase::Unused
        });
        let index = known.or_else(|| {
            (1..MAX_SHARDS).find(|&index| {
                shards
                    .get(index)
                    .is_none_or(|shard| shard.phase == Phase::Unused)
            })
        });
        let Some(index) = index else {
            tracing::error!(
                "the cluster has more than {} primaries, so {address} cannot be used",
                MAX_SHARDS - 1
            );
            return None;
        };
        if known.is_none() {
            let shard = Shard::new(
                Some(address.to_owned()),
                self.new_epoch(0, Some(self.now)),
                self.now,
            );
            match self.state.shards.get_mut(index) {
                Some(unused) => *unused = shard,
                None => self.state.shards.push(shard),
            }
            self.connect(index);
        }
        self.state.shards[index].wanted_at = self.now;
        Some(index)
    }

    /// Takes the first word of a cluster from the server that the URL names, and says what becomes
    /// of the connection to it.
    pub(super) fn learn_cluster(&mut self, slots: &Frame) -> (Trouble, String) {
        if let Frame::Error(error) = slots {
            let trouble = if error.starts_with(b"NOPERM") {
                Trouble::Rejected
            } else {
                Trouble::Outage
            };
            return (
                trouble,
                format!(
                    "the upstream will not list its slots: {}",
                    String::from_utf8_lossy(error)
                ),
            );
        }
        self.sidecar.gates.set_cluster();
        self.learn_topology(slots);
        let trouble = if self.state.shards[0].slots > 0 {
            Trouble::Outage
        } else {
            Trouble::Unwanted
        };
        (
            trouble,
            "some slots of the cluster have no primary".to_owned(),
        )
    }

    /// Takes a reply to `CLUSTER SLOTS`.
    pub(super) fn learn_topology(&mut self, reply: &Frame) {
        let ranges = reply.items().iter().filter_map(|range| {
            let [first, last, primary, ..] = range.items() else {
                return None;
            };
            let slot = |frame: &Frame| {
                u16::try_from(frame.as_integer()?)
                    .ok()
                    .filter(|&slot| usize::from(slot) < SLOTS)
            };
            let [host, port, ..] = primary.items() else {
                return None;
            };
            let host = String::from_utf8_lossy(host.as_bytes().unwrap_or_default());
            Some((
                slot(first)?..=slot(last)?,
                format!("{host}:{}", port.as_integer()?),
            ))
        });
        self.assign_slots(ranges.collect::<Vec<_>>());
    }

    fn assign_slots(
        &mut self,
        ranges: impl IntoIterator<Item = (std::ops::RangeInclusive<u16>, String)>,
    ) {
        let (gates, mut gainers) = (&self.sidecar.gates, Vec::new());
        for (slots, address) in ranges {
            let Some(index) = self.shard_at(&address) else {
                continue;
            };
            for slot in slots {
                let old = gates.owner(slot);
                if old != index {
                    gates.set_owner(slot, index);
                    self.state.shards[old].slots -= 1;
                    self.state.shards[index].slots += 1;
                    gainers.extend(Some(index).filter(|index| !gainers.contains(index)));
                }
            }
        }
        if gainers.is_empty() {
            return;
        }
        self.state.route_version += 1;
        (0..SLOTS as u16)
            .rev()
            .for_each(|slot| self.state.shards[gates.owner(slot)].first_slot = slot);
        // A missing key gets no invalidation when its slot moves.
        self.engine.tracking.invalidate_all();
        for index in gainers {
            if self.state.shards[index].phase.is_up() {
                self.start_mirror(index);
                let phase = if self.state.backlog.writes() > 0 {
                    Phase::Recovering
                } else {
                    Phase::Normal
                };
                self.set_phase(index, phase, "slots have moved");
            }
        }
        self.update_mode("slots have moved");
        self.announce_change();
    }

    /// Lets go of servers that have no slot, and turns to the URL's when no primary is left to ask.
    pub(super) fn retire_shards(&mut self) {
        let is_lost = self
            .state
            .shards
            .iter()
            .all(|shard| shard.slots == 0 || shard.phase == Phase::Down);
        for index in 0..self.state.shards.len() {
            let shard = &mut self.state.shards[index];
            let is_busy = shard
                .link
                .and_then(|id| self.state.connections.get(id))
                .is_some_and(|link| link.jobs().next().is_some());
            if shard.slots > 0 || is_busy {
                shard.wanted_at = self.now;
            } else if index == 0 && is_lost {
                if shard.phase == Phase::Unused && self.now - shard.wanted_at >= SEED_PERIOD {
                    (shard.phase, shard.wanted_at) = (Phase::Down, self.now);
                }
            } else if shard.phase != Phase::Unused
                && self.now - shard.wanted_at >= SLOTLESS_LIFETIME
            {
                self.break_link(index, Trouble::Unwanted, "it has no slot");
            }
        }
    }
}
