//! Subscriptions with an upstream. The session keeps them, as it does alone, and a connection of its
//! own repeats them upstream, so that they can be renewed there.

use holdover_commands::Error;
use holdover_keyspace::Millis;
use holdover_resp::Reply;

use super::Errand;
use crate::Session;
use crate::audience::Topic;
use crate::session::{Flow, Incoming};
use crate::sidecar::link::{ConnectionId, Expect, Role};
use crate::sidecar::mailbox::Inbox;
use crate::sidecar::state::Turn;

/// An upstream that keeps closing the connection is not asked more often than this.
const RENEWAL_PERIOD: Millis = 100;
/// By [`Topic`].
const VERBS: [&str; 3] = ["SUBSCRIBE", "PSUBSCRIBE", "SSUBSCRIBE"];

impl Session {
    pub(super) fn relay_subscription(&mut self, request: &Incoming) -> Flow {
        let mut inbox = match self.relay.errand.take() {
            Some(Errand::Subscribing(inbox)) => inbox,
            _ if request.name() == "ssubscribe" && self.engine.as_sidecar().gates.is_cluster() => {
                return self.fail_errand(Error::new(
                    "ERR holdover shows a cluster as one server, so use SUBSCRIBE and PUBLISH",
                ));
            }
            _ if self.passes_a_limit(request) => return self.answer_here(request),
            _ => self.tell_upstream(request),
        };
        let mut refusal = Reply::default();
        inbox.collect(&mut refusal);
        if inbox.owed() > 0 {
            self.relay.errand = Some(Errand::Subscribing(inbox));
            self.stall()
        } else if refusal.is_empty() {
            self.answer_here(request)
        } else {
            self.finish_errand(|reply| reply.raw(refusal.as_bytes()))
        }
    }

    /// The upstream must not be told of a subscription that the session will refuse.
    fn passes_a_limit(&self, request: &Incoming) -> bool {
        let mut topics = Topic::ALL.into_iter().zip(VERBS);
        topics.any(|(topic, verb)| {
            verb.eq_ignore_ascii_case(request.name())
                && self.check_subscriptions(topic, &request.args[1..]).is_err()
        })
    }

    fn tell_upstream(&mut self, request: &Incoming) -> Inbox {
        let (engine, mut inbox) = (self.engine.clone(), Inbox::new(&self.client, false));
        let is_needless = request.name().contains("unsub") && self.subscriptions.is_empty();
        engine.turn(|turn| {
            if let Some(id) = if is_needless {
                None
            } else {
                self.subscriber_connection(turn)
            } {
                let connection = turn.state.connections.writer(id, turn.now);
                connection.write_raw(request.raw);
                connection.send(
                    &[b"PING"],
                    Expect::Subscribed(Some(inbox.reserve(Some(self.reply.protocol())))),
                );
            }
        });
        inbox
    }

    /// Makes sure that the upstream has the session's subscriptions, as soon as it can.
    pub(super) fn renew_subscriptions(&mut self) {
        let engine = self.engine.clone();
        engine.turn(|turn| {
            let is_open = self
                .relay
                .subscriber
                .is_some_and(|id| turn.shard_of_connection(id).is_some());
            let next_try = self.relay.subscribed_at + RENEWAL_PERIOD;
            if !is_open && (0..RENEWAL_PERIOD).contains(&(turn.now - self.relay.subscribed_at)) {
                self.gate.stalled_until.get_or_insert(next_try);
            } else {
                self.subscriber_connection(turn);
            }
        });
    }

    /// The session's connection, opened and brought up to date if need be. `None` in an outage.
    fn subscriber_connection(&mut self, turn: &mut Turn) -> Option<ConnectionId> {
        if let Some(id) = self
            .relay
            .subscriber
            .filter(|&id| turn.shard_of_connection(id).is_some())
        {
            return Some(id);
        }
        let shard = turn.any_shard();
        if !turn.state.shards[shard].phase.is_up() {
            turn.wait_for_change(&self.client);
            return None;
        }
        let id = turn.open_connection(shard, Role::Subscriber(self.client.clone()));
        (self.relay.subscriber, self.relay.subscribed_at) = (Some(id), turn.now);
        let connection = turn.state.connections.writer(id, turn.now);
        for (topic, verb) in Topic::ALL.into_iter().zip(VERBS) {
            // One at a time, so that a channel that is not allowed does not take the others with it.
            for name in self.subscriptions.names(topic) {
                connection.write(&[verb.as_bytes(), name]);
                connection.send(&[b"PING"], Expect::Subscribed(None));
            }
        }
        Some(id)
    }
}
