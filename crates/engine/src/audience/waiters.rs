//! The queues of blocked clients.
//!
//! Nobody pops on a waiter's behalf. The longest waiter is given a *turn* and runs its command
//! again on its own thread, so one that has left takes nothing with it, and its turn passes on.
//! Commands that arrive for the key meanwhile are held back until the turn is used, so they see
//! what they would in Redis, which serves waiters before the next command.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering},
};

use holdover_commands::Keys;
use holdover_keyspace::{DATABASES, Kind, Millis};
use parking_lot::Mutex;

use super::NameMap;
use crate::{
    attention::{Attention, AttentionCell},
    catalog::Entry,
    clients::Client,
};

/// How long a waiter that is slow to use its turn can hold others back.
const TURN_MS: Millis = 100;

/// A waiter's place in the queues of its keys.
pub(crate) struct Place {
    db: usize,
    keys: Vec<Box<[u8]>>,
    wants: Kind,
    ticket: Ticket,
}

/// Orders waiters by the type that they want, and then by when they came.
type Ticket = (u8, u64);

struct Waiter {
    client: Arc<Client>,
    has_turn: bool,
}

#[derive(Default)]
struct Queue {
    by_ticket: BTreeMap<Ticket, Waiter>,
    turns: usize,
    holds_back_until: Millis,
    held_back: Vec<Arc<Client>>,
}

impl Queue {
    /// Reading a stream takes nothing from it, so all its waiters go at once.
    fn give_turns(&mut self, kind: Kind) {
        let most = if kind == Kind::Stream { usize::MAX } else { 1 };
        let suited = self
            .by_ticket
            .range_mut((kind as u8, 0)..(kind as u8 + 1, 0));
        for (_, waiter) in suited.take(most).filter(|(_, waiter)| !waiter.has_turn) {
            waiter.has_turn = true;
            self.turns += 1;
            waiter.client.wake();
        }
    }

    fn revoke_turns(&mut self) {
        let holders = self.by_ticket.values_mut().filter(|waiter| waiter.has_turn);
        holders
            .take(self.turns)
            .for_each(|waiter| waiter.has_turn = false);
        self.turns = 0;
    }
}

#[derive(Default)]
struct Queues {
    databases: [NameMap<Queue>; DATABASES],
    with_turns: usize,
    last_ticket: u64,
}

pub(crate) struct Waiters {
    attention: Arc<AttentionCell>,
    queues: Mutex<Queues>,
}

impl Waiters {
    pub fn new(attention: Arc<AttentionCell>) -> Self {
        Self {
            attention,
            queues: Mutex::default(),
        }
    }

    /// Joins the end of the queue of each key that a command takes from. The caller holds their
    /// stripes, or the sidecar's state, so that no write comes between its try and this.
    pub fn join<'k>(
        &self,
        db: usize,
        entry: Option<&Entry>,
        keys: impl Iterator<Item = &'k [u8]>,
        wants: Kind,
        client: &Arc<Client>,
    ) -> Place {
        let is_move = entry.is_some_and(|entry| matches!(entry.keys, Keys::Range { last: 2, .. }));
        let sources = keys.take(if is_move { 1 } else { usize::MAX });
        let keys: Vec<Box<[u8]>> = sources.map(Into::into).collect();
        let mut queues = self.queues.lock();
        queues.last_ticket += 1;
        let ticket = (wants as u8, queues.last_ticket);
        for key in &keys {
            let waiter = Waiter {
                client: client.clone(),
                has_turn: false,
            };
            let queue = queues.databases[db].entry(key.clone()).or_default();
            queue.by_ticket.insert(ticket, waiter);
        }
        self.attention.set(Attention::WAITERS, true);
        Place {
            db,
            keys,
            wants,
            ticket,
        }
    }

    /// Leaves the queues, passing on any turn.
    pub fn leave(&self, place: &Place) {
        self.edit(place.db, &place.keys, |queue| {
            let waiter = queue.by_ticket.remove(&place.ticket);
            if waiter.is_some_and(|waiter| waiter.has_turn) {
                queue.turns -= 1;
                if place.wants != Kind::Stream {
                    queue.give_turns(place.wants);
                }
            }
        });
    }

    /// Keeps the place after a turn that found nothing. The caller holds what `join` needs.
    pub fn stay(&self, place: &Place) {
        self.edit(place.db, &place.keys, |queue| {
            if let Some(waiter) = queue.by_ticket.get_mut(&place.ticket) {
                queue.turns -= usize::from(std::mem::take(&mut waiter.has_turn));
            }
        });
    }

    /// Says what a changed key now holds. The caller holds its stripe.
    pub fn offer(&self, db: usize, key: &[u8], kind: Option<Kind>, now: Millis) {
        self.edit(db, &[key], |queue| {
            if queue.turns == 0 {
                queue.holds_back_until = now + TURN_MS;
            }
            match kind {
                Some(kind) => queue.give_turns(kind),
                None => queue.revoke_turns(),
            }
        });
    }

    fn edit(&self, db: usize, keys: &[impl AsRef<[u8]>], change: impl Fn(&mut Queue)) {
        let queues = &mut *self.queues.lock();
        for key in keys.iter().map(AsRef::as_ref) {
            let Some(queue) = queues.databases[db].get_mut(key) else {
                continue;
            };
            queues.with_turns -= usize::from(queue.turns > 0);
            change(queue);
            if queue.turns > 0 {
                queues.with_turns += 1;
                continue;
            }
            for client in queue.held_back.drain(..) {
                client.is_held_back.store(false, Ordering::Release);
                client.wake();
            }
            if queue.by_ticket.is_empty() {
                queues.databases[db].remove(key);
            }
        }
        self.attention.set(Attention::TURNS, queues.with_turns > 0);
        self.attention.set(
            Attention::WAITERS,
            queues.databases.iter().any(|keys| !keys.is_empty()),
        );
    }

    pub fn has_turn(&self, place: &Place) -> bool {
        let queues = self.queues.lock();
        let mut joined = place
            .keys
            .iter()
            .filter_map(|key| queues.databases[place.db].get(key));
        joined.any(|queue| {
            queue
                .by_ticket
                .get(&place.ticket)
                .is_some_and(|waiter| waiter.has_turn)
        })
    }

    pub fn is_awaited(&self, db: usize, key: &[u8]) -> bool {
        self.queues.lock().databases[db].contains_key(key)
    }

    pub fn awaited_keys(&self, db: usize) -> Vec<Box<[u8]>> {
        self.queues.lock().databases[db].keys().cloned().collect()
    }

    /// If a turn is open on one of `keys`, holds the client back and says until when at the latest.
    pub fn hold_back(
        &self,
        db: usize,
        keys: &[&[u8]],
        client: &Arc<Client>,
        now: Millis,
    ) -> Option<Millis> {
        let mut queues = self.queues.lock();
        keys.iter().find_map(|key| {
            let queue = queues.databases[db].get_mut(*key)?;
            (queue.turns > 0 && now < queue.holds_back_until).then(|| {
                client.is_held_back.store(true, Ordering::Release);
                queue.held_back.push(client.clone());
                queue.holds_back_until
            })
        })
    }
}
