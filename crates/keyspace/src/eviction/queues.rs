//! S3-FIFO (Yang and others, SOSP 2023): new keys wait in a small queue, and only those that are used
//! again move on to the main one. Coming back soon after eviction counts as a use.
//!
//! Two changes keep a loop over more keys than fit from evicting each just before its turn. A key
//! enters the main queue only in place of an unused one. And the small queue yields its room to the
//! main one for as long as that has no unused key.
//!
//! The queues hold tickets, not pointers, so removing a key need not find its ticket.

use std::collections::VecDeque;

use crate::DATABASES;
use crate::entry::Entry;
use crate::hash::{KeyHash, KeyHasher};
use crate::prefetch::prefetch;
use crate::stripe::Stripe;
use crate::table::Slot;

// An entry's standing.
const USES: u8 = 0b11;
const IN_SMALL: u8 = 0b0100;
const IN_MAIN: u8 = 0b1000;

/// The small queue has between one in 50 and one in 12 of the keys.
const LEAST_SMALL: usize = 50;
const MOST_SMALL: usize = 12;
/// Evictions fall on stripes at random, so a small queue's length wavers by a few.
const SLACK: usize = 6;
/// How many keys of the main queue a newcomer may age in search of an unused one, by its own uses.
const LOOKS: [usize; 4] = [0, 2, 8, 18];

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
    /// Fingerprints of keys lately evicted; a newer one overwrites an older.
    ghosts: Vec<u32>,
    /// The length at which the tickets of removed keys are next weeded out.
    weed_at: usize,
}

impl Queues {
    pub fn bytes(&self) -> usize {
        (self.small.capacity() + self.main.capacity()) * size_of::<u64>()
            + size_of_val(&*self.ghosts)
    }

    /// How many keys wait in the small queue.
    pub fn newcomers(&self) -> usize {
        self.small.len()
    }

    #[inline]
    pub fn has_evicted(&self) -> bool {
        !self.ghosts.is_empty()
    }

    fn len(&self) -> usize {
        self.small.len() + self.main.len()
    }

    fn tickets(&mut self, queue: u8) -> &mut VecDeque<u64> {
        if queue == IN_SMALL {
            &mut self.small
        } else {
            &mut self.main
        }
    }

    fn ghost_index(&self, ticket: u64) -> usize {
        (((ticket >> 32) * self.ghosts.len() as u64) >> 32) as usize
    }

    fn ghost(&mut self, ticket: u64) -> Option<&mut u32> {
        let index = self.ghost_index(ticket);
        self.ghosts.get_mut(index)
    }

    #[inline]
    pub fn prefetch_ghost(&self, ticket: u64) {
        prefetch(self.ghosts.as_ptr().wrapping_add(self.ghost_index(ticket)));
    }

    fn remember(&mut self, ticket: u64) {
        // With more, the keys that a loop brings back would age the main queue faster than it is used.
        let wanted = self.len() * 3 / 4;
        if self.ghosts.len().abs_diff(wanted) > wanted / 4 {
            self.ghosts = vec![0; wanted];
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
        let is_back = queues
            .ghost(ticket)
            .is_some_and(|ghost| *ghost == ticket as u32);
        // The small queue overflows while memory is still filling.
        let is_full = queues.small.len() > queues.len() / MOST_SMALL + SLACK;
        let queue = if is_full { IN_MAIN } else { IN_SMALL };
        queues.tickets(queue).push_back(ticket);
        entry.set_standing(queue | u8::from(is_back));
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

    /// Picks a key to evict. Unless `must`, it gives none rather than age the main queue unprovoked.
    pub(super) fn dequeue_victim(
        &mut self,
        hasher: &KeyHasher,
        may_go: impl Fn(&Entry) -> bool,
        must: bool,
    ) -> Option<(usize, Slot)> {
        let mut queues = self.queues.take()?;
        let victim = Hand {
            stripe: self,
            queues: &mut queues,
            hasher,
            may_go,
        }
        .find_victim(must);
        if let Some(victim) = victim {
            queues.tickets(victim.queue).pop_front();
            queues.remember(victim.ticket);
            self.prefetch_next(&queues, victim.queue);
        }
        self.queues = Some(queues);
        victim.map(|victim| (victim.db, victim.slot))
    }
}

impl Stripe {
    /// Starts fetching what the next two turns of a queue will read. Other stripes' turns come between.
    fn prefetch_next(&self, queues: &Queues, queue: u8) {
        let tickets = if queue == IN_SMALL {
            &queues.small
        } else {
            &queues.main
        };
        let place = |index| {
            let (hash, db) = KeyHash::from_ticket(*tickets.get(index)?);
            Some((self.table(db).segment(hash)?, hash))
        };
        if let Some((segment, hash)) = place(1) {
            segment.bucket_address(hash).fetch_bucket();
        }
        if let Some((segment, hash)) = place(0) {
            segment.entry_address(hash).fetch_entry();
            queues.prefetch_ghost(hash.bits());
        }
    }
}

/// The key at the front of a queue.
#[derive(Clone, Copy)]
struct Front {
    queue: u8,
    ticket: u64,
    db: usize,
    slot: Slot,
    uses: u8,
}

/// One search for a victim.
struct Hand<'a, F> {
    stripe: &'a mut Stripe,
    queues: &'a mut Queues,
    hasher: &'a KeyHasher,
    may_go: F,
}

impl<F: Fn(&Entry) -> bool> Hand<'_, F> {
    fn find_victim(&mut self, must: bool) -> Option<Front> {
        loop {
            let (small, all) = (self.queues.small.len(), self.queues.len());
            if small < all.div_ceil(MOST_SMALL)
                && let Some(unused) = self.front(IN_MAIN).filter(|resident| resident.uses == 0)
            {
                return Some(unused);
            }
            let Some(newcomer) = self.front(IN_SMALL) else {
                return self.find_unused(if must { usize::MAX } else { 0 });
            };
            let unused = self.find_unused(LOOKS[usize::from(newcomer.uses)]);
            let has_room = self.queues.small.len() > all.div_ceil(LEAST_SMALL) + 1;
            if unused.is_none() && (newcomer.uses == 0 || !has_room) {
                return Some(newcomer);
            }
            self.send_back(newcomer);
            if unused.is_some() {
                return unused;
            }
        }
    }

    /// Ages up to `looks` keys of the main queue, and stops at an unused one.
    fn find_unused(&mut self, looks: usize) -> Option<Front> {
        for _ in 0..looks {
            let resident = self.front(IN_MAIN)?;
            if resident.uses == 0 {
                return Some(resident);
            }
            self.send_back(resident);
        }
        None
    }

    /// Spends one of a key's uses on a place at the back of the main queue.
    fn send_back(&mut self, key: Front) {
        self.queues.tickets(key.queue).pop_front();
        self.queues.main.push_back(key.ticket);
        self.stripe
            .entry_mut(key.db, key.slot)
            .set_standing(IN_MAIN | (key.uses - 1));
    }

    /// Drops the tickets of keys that are gone or pinned, up to the first that may go.
    fn front(&mut self, queue: u8) -> Option<Front> {
        loop {
            let ticket = *self.queues.tickets(queue).front()?;
            if let Some((db, slot)) = self.stripe.holder(ticket, queue, self.hasher) {
                let entry = self.stripe.entry_mut(db, slot);
                if (self.may_go)(entry) {
                    return Some(Front {
                        queue,
                        ticket,
                        db,
                        slot,
                        uses: entry.standing() & USES,
                    });
                }
                // It gets a new ticket when it is marked as a copy.
                entry.set_standing(0);
            }
            self.queues.tickets(queue).pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{Clock, Keyspace, Policy, Ttl};

    const ROOM: usize = 2000;

    /// Reads through a keyspace that is kept to `ROOM` keys, and gives the hits in the last `ROOM` reads.
    fn late_hits(trace: impl Iterator<Item = usize>) -> usize {
        let keyspace = Keyspace::new(Clock::manual(0), Some(1 << 20));
        keyspace.set_limit(Some(1 << 30), Policy::AllKeysS3Fifo);
        let mut misses = 0;
        let read = |key: usize| {
            let key = key.to_le_bytes();
            let lock = || keyspace.lock_key(keyspace.hash(&key), 0);
            let is_hit = lock().get(&key).is_some();
            if !is_hit {
                misses += 1;
                assert!(misses <= ROOM || keyspace.evict_step(|| false, |_| {}));
                lock().set_text(&key, b"", Ttl::Never);
            }
            is_hit
        };
        let hits: Vec<bool> = trace.map(read).collect();
        hits.iter()
            .rev()
            .take(ROOM)
            .filter(|is_hit| **is_hit)
            .count()
    }

    #[test]
    fn a_loop_that_does_not_fit_still_hits() {
        let hits = late_hits((0..ROOM * 15).map(|step| step * 7919 % (ROOM * 3 / 2)));
        assert!(hits > ROOM / 3, "{hits}");
    }

    #[test]
    fn a_scan_leaves_the_keys_in_use() {
        let hot = || (0..ROOM).map(|step| step % (ROOM / 2));
        let hits = late_hits(hot().chain(ROOM..ROOM * 10).chain(hot()));
        assert!(hits > ROOM * 3 / 4, "{hits}");
    }

    #[test]
    fn a_new_working_set_replaces_the_old() {
        let rounds = |first| (0..ROOM * 10).map(move |step| first + step % (ROOM * 3 / 4));
        let hits = late_hits(rounds(0).chain(rounds(ROOM)));
        assert!(hits > ROOM * 3 / 4, "{hits}");
    }
}
