//! The subscribe and unsubscribe commands.

use std::collections::BTreeSet;

use holdover_commands::Error;
use holdover_keyspace::Glob;

use super::Session;
use crate::{
    audience::Topic,
    catalog::{Action, Entry, entry},
};

const MAX_SUBSCRIPTIONS: usize = 1 << 20;

#[rustfmt::skip]
pub(crate) const COMMANDS: &[Entry] = &[
    entry("subscribe", -2, Action::Session(|session, args| session.subscribe(Topic::Channel, &args[1..]))),
    entry("psubscribe", -2, Action::Session(|session, args| session.subscribe(Topic::Pattern, &args[1..]))),
    entry("ssubscribe", -2, Action::Session(|session, args| session.subscribe(Topic::Shard, &args[1..]))),
    entry("unsubscribe", -1, Action::Session(|session, args| session.unsubscribe(Topic::Channel, &args[1..]))),
    entry("punsubscribe", -1, Action::Session(|session, args| session.unsubscribe(Topic::Pattern, &args[1..]))),
    entry("sunsubscribe", -1, Action::Session(|session, args| session.unsubscribe(Topic::Shard, &args[1..]))),
];

/// The names that one client subscribes to, by [`Topic`].
#[derive(Default)]
pub(crate) struct Subscriptions([BTreeSet<Box<[u8]>>; 3]);

impl Subscriptions {
    pub fn names(&self, topic: Topic) -> impl Iterator<Item = &[u8]> {
        self.0[topic as usize].iter().map(|name| &**name)
    }

    #[inline]
    pub fn counts(&self) -> [usize; 3] {
        self.0.each_ref().map(BTreeSet::len)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.counts() == [0; 3]
    }
}

impl Session {
    /// Refuses subscriptions that would pass a limit.
    pub(crate) fn check_subscriptions(&self, topic: Topic, names: &[&[u8]]) -> Result<(), Error> {
        if self.subscriptions.0[topic as usize].len() + names.len() > MAX_SUBSCRIPTIONS {
            return Err(Error::new(format!(
                "ERR a client may have at most {MAX_SUBSCRIPTIONS} subscriptions"
            )));
        }
        if topic == Topic::Pattern {
            names
                .iter()
                .try_for_each(|name| Glob::new(name).map(drop))?;
        }
        Ok(())
    }

    fn subscribe(&mut self, topic: Topic, names: &[&[u8]]) -> Result<(), Error> {
        self.check_subscriptions(topic, names)?;
        for name in names {
            if self.subscriptions.0[topic as usize].insert((*name).into()) {
                self.engine.pubsub.subscribe(topic, name, &self.client);
            }
            self.confirm(topic, "subscribe", Some(name));
        }
        Ok(())
    }

    fn unsubscribe(&mut self, topic: Topic, names: &[&[u8]]) -> Result<(), Error> {
        let names: Vec<Box<[u8]>> = match names {
            [] => self.subscriptions.0[topic as usize]
                .iter()
                .cloned()
                .collect(),
            _ => names.iter().map(|name| (*name).into()).collect(),
        };
        if names.is_empty() {
            self.confirm(topic, "unsubscribe", None);
        }
        for name in &names {
            if self.subscriptions.0[topic as usize].remove(name) {
                self.engine.pubsub.unsubscribe(topic, name, &self.client);
            }
            // No message may follow the confirmation.
            self.collect_mail();
            self.confirm(topic, "unsubscribe", Some(name));
        }
        Ok(())
    }

    fn confirm(&mut self, topic: Topic, verb: &str, name: Option<&[u8]>) {
        let [channels, patterns, shards] = self.subscriptions.counts();
        let (prefix, count) = match topic {
            Topic::Channel => ("", channels + patterns),
            Topic::Pattern => ("p", channels + patterns),
            Topic::Shard => ("s", shards),
        };
        self.reply.push(3);
        self.reply.bulk([prefix, verb].concat().as_bytes());
        self.reply.bulk_or_null(name);
        self.reply.count(count);
    }

    pub(super) fn drop_subscriptions(&mut self) {
        for topic in Topic::ALL {
            for name in std::mem::take(&mut self.subscriptions.0[topic as usize]) {
                self.engine.pubsub.unsubscribe(topic, &name, &self.client);
            }
        }
    }

    /// In RESP2 a subscriber's `PING` is answered in the shape of a message.
    pub(super) fn ping_as_subscriber(&mut self, args: &[&[u8]]) -> Result<(), Error> {
        if args.len() > 2 {
            return Err(Error::Arity);
        }
        self.reply.array(2);
        self.reply.bulk(b"pong");
        self.reply.bulk(args.get(1).copied().unwrap_or_default());
        Ok(())
    }
}
