//! Who is connected.

mod client;

use std::{collections::BTreeMap, sync::Arc, task::Waker};

pub use client::Peer;
pub(crate) use client::{Activity, Client, OutputGauge, Profile, Unblock};
use holdover_keyspace::{Clock, Millis};
use parking_lot::Mutex;

use crate::{Engine, Settings, attention::Attention, stats::Tally};

/// Why a connection was not admitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("ERR max number of clients reached")]
    TooManyClients,
    #[error(
        "DENIED holdover is running in protected mode: with no password set, it accepts only loopback clients. Set 'requirepass', or 'protected-mode no'."
    )]
    ProtectedMode,
}

impl Refusal {
    /// The error to send before closing the connection.
    pub fn to_bytes(self) -> Vec<u8> {
        format!("-{self}\r\n").into_bytes()
    }
}

/// A `CLIENT PAUSE` in force.
#[derive(Clone, Copy)]
pub(crate) struct Pause {
    pub until: Millis,
    pub stops_reads: bool,
}

#[derive(Default)]
struct Roster {
    by_id: BTreeMap<u64, Arc<Client>>,
    last_id: u64,
    /// What clients that left or were refused had counted.
    past: Tally,
}

#[derive(Default)]
pub(crate) struct Clients {
    roster: Mutex<Roster>,
    pause: Mutex<Option<Pause>>,
}

impl Clients {
    pub fn admit(
        &self,
        peer: Peer,
        waker: Waker,
        clock: &Clock,
        settings: &Settings,
    ) -> Result<Arc<Client>, Refusal> {
        let mut roster = self.roster.lock();
        let is_near = peer.is_loopback || peer.is_unix;
        let refusal = if peer.trusted {
            None
        } else if !is_near && settings.protected_mode && settings.client_login().is_none() {
            Some(Refusal::ProtectedMode)
        } else {
            (roster.by_id.len() >= settings.maxclients).then_some(Refusal::TooManyClients)
        };
        if let Some(refusal) = refusal {
            roster.past.rejected_connections += 1;
            return Err(refusal);
        }
        roster.past.connections += 1;
        roster.last_id += 1;
        let limit = settings.output_limits.pubsub;
        let client = Arc::new(Client::new(
            roster.last_id,
            peer,
            waker,
            clock.clone(),
            limit,
        ));
        roster.by_id.insert(client.id, client.clone());
        Ok(client)
    }

    pub fn remove(&self, client: &Client, tally: Tally) {
        client.mark_gone();
        let mut roster = self.roster.lock();
        roster.by_id.remove(&client.id);
        roster.past = roster.past + tally;
    }

    pub fn find(&self, id: u64) -> Option<Arc<Client>> {
        let client = self.roster.lock().by_id.get(&id).cloned();
        client.filter(|client| !client.is_killed())
    }

    /// Every client that has not been killed, oldest first.
    pub fn list(&self) -> Vec<Arc<Client>> {
        let roster = self.roster.lock();
        let living = roster.by_id.values().filter(|client| !client.is_killed());
        living.cloned().collect()
    }

    /// What all clients ever have counted. `visit` sees each present one.
    pub fn survey(&self, mut visit: impl FnMut(&Profile)) -> Tally {
        let roster = self.roster.lock();
        roster.by_id.values().fold(roster.past, |sum, client| {
            let profile = client.profile.lock();
            if !client.is_killed() {
                visit(&profile);
            }
            sum + profile.activity.tally
        })
    }

    /// Gives every client its new limit, and has its session read the settings again.
    pub fn apply(&self, settings: &Settings) {
        for client in self.list() {
            let limits = &settings.output_limits;
            let is_replica = client.profile.lock().is_replica;
            client.set_mail_limit(if is_replica {
                limits.replica
            } else {
                limits.pubsub
            });
            client.wake();
        }
    }
}

impl Engine {
    /// Starts a pause, or makes the present one longer or stricter.
    pub(crate) fn pause(&self, mut wanted: Pause) {
        let mut pause = self.clients.pause.lock();
        if let Some(present) = pause.filter(|pause| pause.until > self.clock.now()) {
            wanted.until = wanted.until.max(present.until);
            wanted.stops_reads |= present.stops_reads;
        }
        *pause = Some(wanted);
        self.attention.set(Attention::PAUSE, true);
    }

    pub(crate) fn unpause(&self) {
        self.clients.pause.lock().take();
        self.clients.list().iter().for_each(|client| client.wake());
    }

    pub(crate) fn present_pause(&self) -> Option<Pause> {
        if !self.attention.get().has_any(Attention::PAUSE) {
            return None;
        }
        let mut pause = self.clients.pause.lock();
        pause.take_if(|pause| pause.until <= self.clock.now());
        self.attention.set(Attention::PAUSE, pause.is_some());
        *pause
    }
}
