//! Which primary serves which slot, and following a cluster's redirections.

use holdover_keyspace::Millis;
use holdover_resp::Frame;

use super::connection::Role;
use super::health::Trouble;
use super::shard::{Phase, Shard};
use super::{ConnectionId, MAX_SHARDS, SLOTS};
use crate::sidecar::job::{Job, JobKind};
use crate::sidecar::state::Turn;

/// A server with no slot is kept this long, since it may be importing one.
const SLOTLESS_LIFETIME: Millis = 2_000;
/// With no primary left to ask, the server that the URL names is asked this often.
const SEED_PERIOD: Millis = 500;
/// The endpoint of a node that is to be named by its host name, and has none.
const UNNAMED: &str = "?";

pub(in crate::sidecar) enum Redirection {
    Moved(u16, String),
    Ask(String),
    TryAgain,
}

/// A node of `CLUSTER SLOTS` as a redirection would name it. Its host is empty if it is the URL's.
fn address_of(node: &Frame) -> Option<String> {
    let [endpoint, port, rest @ ..] = node.items() else {
        return None;
    };
    let host = match endpoint.as_bytes().unwrap_or_default() {
        host if host == UNNAMED.as_bytes() => rest.get(1)?.get("ip")?.as_bytes()?,
        host => host,
    };
    let (host, port) = (String::from_utf8_lossy(host), port.as_integer()?);
    Some(format!("{host}:{port}"))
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
            "MOVED" | "ASK" => Some(match target()? {
                // Only the list of slots has its IP address.
                (_, address) if address.starts_with(UNNAMED) => Redirection::TryAgain,
                (slot, address) if code == "MOVED" => Redirection::Moved(slot, address),
                (_, address) => Redirection::Ask(address),
            }),
            "TRYAGAIN" => Some(Redirection::TryAgain),
            _ => None,
        }
    }

    /// Sends on a job that the server on connection `id` did not run.
    pub(super) fn follow(&mut self, id: ConnectionId, mut job: Job, redirection: Redirection) {
        let Some(connection) = self.state.connections.get(id) else {
            return self.adopt(vec![(job, false)]);
        };
        let is_private = !matches!(connection.role, Role::Shared);
        // Slots seldom move alone, and this server knows more than the map does.
        let shard = &mut self.state.shards[connection.shard];
        shard.survey_at = self.now;
        if let Redirection::Moved(..) = redirection {
            shard.probe_at = self.now;
        }
        job.redirections += 1;
        self.state.route_version += 1;
        if is_private {
            self.abandon(id);
        }
        match redirection {
            Redirection::Moved(slot, address) => self.assign_slots([(slot..=slot, address)]),
            Redirection::Ask(address) if job.kind == JobKind::Blocking => {
                if let Some(shard) = self.live_shard_at(&address) {
                    let id = self.take_private(shard);
                    return self.send_plainly(id, shard, job, true);
                }
            }
            _ if is_private => {}
            Redirection::Ask(address) => {
                let target = self.live_shard_at(&address);
                return match target.filter(|_| !self.is_behind_parked(&job)) {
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

    fn live_shard_at(&mut self, address: &str) -> Option<usize> {
        self.shard_at(address)
            .filter(|&shard| self.state.shards[shard].phase.is_up())
    }

    /// The shards that serve slots, in order.
    pub(in crate::sidecar) fn primaries(&self) -> impl Iterator<Item = usize> {
        (0..self.state.shards.len()).filter(|&index| self.state.shards[index].slots > 0)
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
            Some((slot(first)?..=slot(last)?, address_of(primary)?))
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
