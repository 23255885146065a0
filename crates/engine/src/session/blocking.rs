//! A session's side of a blocking command: it waits in line, and runs the command again in its turn.

use std::sync::Arc;

use holdover_commands::{Block, Error};
use holdover_keyspace::{Millis, View};

use super::{
    Session,
    dispatch::Flow,
    requests::{Incoming, RequestList},
};
use crate::{
    Engine,
    audience::Place,
    clients::{Client, Unblock},
    replication::Quorum,
};

enum Awaited {
    Keys(Place),
    Replicas(Quorum),
}

pub(super) struct Wait {
    /// The one command to run again.
    retry: RequestList,
    awaited: Awaited,
    pub deadline: Option<Millis>,
    /// The last try found nothing.
    is_unserved: bool,
}

/// Starts waiting, or goes on waiting in the same place. The view holds the keys' stripes.
#[cold]
pub(super) fn begin(
    wait: &mut Option<Wait>,
    engine: &Engine,
    client: &Arc<Client>,
    view: &mut View,
    request: &Incoming,
    block: Block,
) {
    if let Some(Wait {
        awaited: Awaited::Keys(place),
        is_unserved,
        ..
    }) = wait
    {
        *is_unserved = true;
        return engine.waiters.stay(place);
    }
    let place = engine.waiters.join(
        view.db(),
        request.entry,
        request.keys(),
        block.wants,
        client,
    );
    let mut retry = RequestList::default();
    match &block.retry_with {
        Some(args) => retry.push(request.entry, args),
        None => retry.push(request.entry, request.args),
    }
    *wait = Some(Wait {
        retry,
        ..Wait::new(Awaited::Keys(place), client, view.now(), block.timeout_ms)
    });
}

impl Wait {
    fn new(awaited: Awaited, client: &Client, now: Millis, timeout_ms: Option<u64>) -> Self {
        client.profile.lock().unblock = None;
        // The present millisecond is partly over, so it does not count.
        let deadline = timeout_ms.map(|timeout| (now + 1).saturating_add_unsigned(timeout));
        Self {
            retry: RequestList::default(),
            awaited,
            deadline,
            is_unserved: true,
        }
    }
}

impl Session {
    /// Answers `WAIT`, at once inside a transaction.
    pub(crate) fn await_replicas(&mut self, quorum: Quorum, timeout_ms: Option<u64>) {
        let (count, is_reached) = self.engine.replication.tally(quorum);
        if is_reached || self.holds_mail {
            return self.reply.count(count);
        }
        self.engine.replication.start_waiting(&self.client);
        self.wait = Some(Wait::new(
            Awaited::Replicas(quorum),
            &self.client,
            self.engine.now(),
            timeout_ms,
        ));
        // An acknowledgement may have come just before this client was known to wait.
        self.try_to_end_wait();
    }

    /// Ends the wait if its turn, its deadline or `CLIENT UNBLOCK` has come.
    pub(super) fn resume_wait(&mut self) {
        if self.wait.is_some() {
            self.collect_mail();
            self.muting("", Self::try_to_end_wait);
        }
    }

    fn try_to_end_wait(&mut self) {
        let Some(wait) = &self.wait else { return };
        let now = self.engine.clock.now();
        let is_late = wait.deadline.is_some_and(|deadline| now >= deadline);
        let unblock = self.client.profile.lock().unblock.take();
        let (acknowledged, is_served) = match &wait.awaited {
            Awaited::Keys(place) => (
                None,
                unblock.is_none() && self.engine.waiters.has_turn(place) && self.retry(),
            ),
            Awaited::Replicas(quorum) => {
                let (count, is_reached) = self.engine.replication.tally(*quorum);
                (Some(count), is_reached)
            }
        };
        match unblock {
            None if !is_served && !is_late => return,
            None | Some(Unblock::Timeout) if let Some(count) = acknowledged => {
                self.reply.count(count)
            }
            None if is_served => {}
            None | Some(Unblock::Timeout) => self.reply.null_array(),
            Some(Unblock::Error) => self.fail(
                "",
                Error::new("UNBLOCKED client unblocked via CLIENT UNBLOCK"),
            ),
        }
        self.last_active = now;
        self.end_wait();
    }

    /// Runs the command again, and says whether it was answered.
    fn retry(&mut self) -> bool {
        let Some(wait) = &mut self.wait else {
            return false;
        };
        wait.is_unserved = false;
        let retry = std::mem::take(&mut wait.retry);
        let counted = self.tally.commands;
        let is_taken = retry
            .iter()
            .all(|kept| self.dispatch(&kept.request()) == Flow::Done);
        self.tally.commands = counted;
        let Some(wait) = &mut self.wait else {
            return true;
        };
        wait.retry = retry;
        is_taken && !wait.is_unserved
    }

    pub(super) fn end_wait(&mut self) {
        match self.wait.take().map(|wait| wait.awaited) {
            Some(Awaited::Keys(place)) => self.engine.waiters.leave(&place),
            Some(Awaited::Replicas(_)) => self.engine.replication.stop_waiting(&self.client),
            None => {}
        }
    }
}
