//! S3-FIFO (Yang and others, SOSP 2023): new keys wait in a small queue, and only those that are used
//! again move on to the main one. Keys that come back soon after eviction skip the wait.
//!
//! The queues hold tickets, not pointers, so removing a key need not find its ticket.

use std::collections::VecDeque;

use crate::DATABASES;
use crate::entry::Entry;
use crate::hash::{KeyHash, KeyHasher};
use crate::stripe::Stripe;
use crate::table::Slot;

// An entry's standing.
const USES: u8 = 0b11;
const IN_SMALL: u8 = 0b0100;
const IN_MAIN: u8 = 0b1000;

const SMALL_SHARE: usize = 10;

#[inline]
pub(super) fn record_use(entry: &mut Entry) {
    if entry.standing() & USES != USES {
        entry.set_standing(entry.standing() + 1);
    }
}

#[derive(Default)]
pub(crate) struct Queues {
    small: VecDeque<u64>,
    main: VecDeque<u64>,
    /// Fingerprints of keys lately evicted from the small queue; a newer one overwrites an older.
    ghosts: Vec<u32>,
    /// The length at which the tickets of removed keys are next weeded out.
    weed_at: usize,
}

impl Queues {
    pub fn bytes(&self) -> usize {
        (self.small.capacity() + self.main.capacity()) * size_of::<u64>()
            + size_of_val(&*self.ghosts)
    }

    fn len(&self) -> usize {
        self.small.len() + self.main.len()
    }

    fn ghost(&mut self, ticket: u64) -> Option<&mut u32> {
        let index = ((ticket >> 32) * self.ghosts.len() as u64) >> 32;
        self.ghosts.get_mut(index as usize)
    }

    fn remember(&mut self, ticket: u64) {
        if !(self.len() / 2..=self.len() * 2).contains(&self.ghosts.len()) {
            self.ghosts = vec![0; self.len()];
        }
        if let Some(ghost) = self.ghost(ticket) {
            *ghost = ticket as u32;
        }
    }

    pub fn swap_databases(&mut self, a: usize, b: usize) {
        for ticket in self.small.iter_mut().chain(&mut self.main) {
            let (hash, db) = KeyHash::from_ticket(*ticket);
            *ticket = hash.to_ticket(if db == a {
                b
            } else if db == b {
                a
            } else {
                db
            });
        }
    }
}

impl Stripe {
    pub(super) fn use_queues(&mut self, wanted: bool, hasher: &KeyHasher) {
        self.has_news = true;
        if wanted == self.queues.is_some() {
            return;
        }
        self.queues = wanted.then(Queues::default);
        for db in (0..DATABASES).filter(|_| wanted) {
            let keys: Vec<_> = self
                .table(db)
                .entries(0)
                .map(|(slot, entry)| (slot, hasher.hash(entry.key())))
                .collect();
            for (slot, hash) in keys {
                self.entry_mut(db, slot).set_standing(0);
                self.enqueue(db, hash, slot, hasher);
            }
        }
    }

    /// Gives an entry a ticket, unless it has one or there are no queues.
    pub(crate) fn enqueue(&mut self, db: usize, hash: KeyHash, slot: Slot, hasher: &KeyHasher) {
        let Some(queues) = &mut self.queues else {
            return;
        };
        let entry = self.databases[db].table.entry_mut(slot);
        if entry.standing() & (IN_SMALL | IN_MAIN) != 0 {
            return;
        }
        let ticket = hash.to_ticket(db);
        if queues
            .ghost(ticket)
            .is_some_and(|ghost| *ghost == ticket as u32)
        {
            queues.main.push_back(ticket);
            entry.set_standing(IN_MAIN);
        } else {
            queues.small.push_back(ticket);
            entry.set_standing(IN_SMALL);
        }
        if queues.len() > queues.weed_at {
            self.weed_tickets(hasher);
        }
    }

    fn holder(&self, ticket: u64, queue: u8, hasher: &KeyHasher) -> Option<(usize, Slot)> {
        let (hash, db) = KeyHash::from_ticket(ticket);
        let is_holder =
            |entry: &Entry| entry.standing() & queue != 0 && hasher.hash(entry.key()) == hash;
        Some((db, self.table(db).find(hash, is_holder)?))
    }

    /// Keeps the queues within twice the number of keys.
    #[cold]
    fn weed_tickets(&mut self, hasher: &KeyHasher) {
        let keys = self.len();
        let Some(mut queues) = self.queues.take() else {
            return;
        };
        if queues.len() > keys + keys / 2 {
            for (tickets, queue) in [(&mut queues.small, IN_SMALL), (&mut queues.main, IN_MAIN)] {
                let mut seen = foldhash::HashSet::default();
                tickets.retain(|&ticket| {
                    self.holder(ticket, queue, hasher).is_some() && seen.insert(ticket)
                });
                tickets.shrink_to_fit();
            }
        }
        queues.weed_at = 2 * keys + 16;
        self.queues = Some(queues);
    }

    pub(super) fn dequeue_victim(
        &mut self,
        hasher: &KeyHasher,
        may_go: impl Fn(&Entry) -> bool,
    ) -> Option<(usize, Slot)> {
        loop {
            let queues = self.queues.as_mut()?;
            let from_small = queues.small.len() * SMALL_SHARE > queues.len();
            let (ticket, queue) = if from_small {
                (queues.small.pop_front()?, IN_SMALL)
            } else {
                (queues.main.pop_front()?, IN_MAIN)
            };
            let Some((db, slot)) = self.holder(ticket, queue, hasher) else {
                continue;
            };
            let queues = self.queues.as_mut()?;
            let entry = self.databases[db].table.entry_mut(slot);
            let uses = entry.standing() & USES;
            if !may_go(entry) {
                // It gets a new ticket when it is marked as a copy.
                entry.set_standing(0);
            } else if uses > 0 {
                entry.set_standing(IN_MAIN | if from_small { 0 } else { uses - 1 });
                queues.main.push_back(ticket);
            } else {
                if from_small {
                    queues.remember(ticket);
                }
                return Some((db, slot));
            }
        }
    }
}
