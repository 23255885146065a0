//! Who subscribes to what, and the delivery of messages and keyspace notifications.

use std::{collections::BTreeMap, sync::Arc};

use holdover_commands::Event;
use holdover_keyspace::Glob;
use parking_lot::Mutex;

use super::NameMap;
use crate::{
    attention::{Attention, AttentionCell},
    clients::Client,
    settings::EventFilter,
};

/// What a subscription names. As a number it indexes arrays with one entry for each.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Topic {
    Channel,
    Pattern,
    Shard,
}

impl Topic {
    pub const ALL: [Self; 3] = [Self::Channel, Self::Pattern, Self::Shard];
}

type Subscribers = BTreeMap<u64, Arc<Client>>;

#[derive(Default)]
struct Registry {
    topics: [NameMap<Subscribers>; 3],
    /// The names of [`Topic::Pattern`], ready to match.
    globs: NameMap<Glob>,
    events: EventFilter,
}

impl Registry {
    fn publish(&self, channel: &[u8], message: &[u8]) -> usize {
        let direct = self.topics[Topic::Channel as usize].get(channel);
        let mut reached = direct.map_or(0, |subscribers| {
            deliver(subscribers, &[b"message", channel, message])
        });
        for (pattern, glob) in &self.globs {
            if glob.matches(channel) {
                let subscribers = &self.topics[Topic::Pattern as usize][pattern];
                reached += deliver(subscribers, &[b"pmessage", pattern, channel, message]);
            }
        }
        reached
    }
}

fn deliver(subscribers: &Subscribers, parts: &[&[u8]]) -> usize {
    for client in subscribers.values() {
        client.send(|output| {
            output.push(parts.len());
            parts.iter().for_each(|part| output.bulk(part));
        });
    }
    subscribers.len()
}

/// One lock covers each delivery, so all subscribers see messages in one order.
pub(crate) struct PubSub {
    attention: Arc<AttentionCell>,
    registry: Mutex<Registry>,
}

impl PubSub {
    pub fn new(attention: Arc<AttentionCell>) -> Self {
        Self {
            attention,
            registry: Mutex::default(),
        }
    }

    pub fn set_events(&self, events: EventFilter) {
        self.edit(|registry| registry.events = events);
    }

    pub fn subscribe(&self, topic: Topic, name: &[u8], client: &Arc<Client>) {
        self.edit(|registry| {
            let subscribers = registry.topics[topic as usize]
                .entry(name.into())
                .or_default();
            subscribers.insert(client.id, client.clone());
            if topic == Topic::Pattern && subscribers.len() == 1 {
                let glob = Glob::new(name).expect("the session has checked it");
                registry.globs.insert(name.into(), glob);
            }
        });
    }

    pub fn unsubscribe(&self, topic: Topic, name: &[u8], client: &Client) {
        self.edit(|registry| {
            let names = &mut registry.topics[topic as usize];
            if let Some(subscribers) = names.get_mut(name) {
                subscribers.remove(&client.id);
                if subscribers.is_empty() {
                    names.remove(name);
                    if topic == Topic::Pattern {
                        registry.globs.remove(name);
                    }
                }
            }
        });
    }

    fn edit(&self, change: impl FnOnce(&mut Registry)) {
        let mut registry = self.registry.lock();
        change(&mut registry);
        let is_heard = registry.topics.iter().any(|names| !names.is_empty());
        self.attention.set(
            Attention::NOTIFICATIONS,
            is_heard && registry.events.is_on(),
        );
    }

    /// Delivers to the channel's subscribers and to matching patterns, and counts the deliveries.
    pub fn publish(&self, channel: &[u8], message: &[u8]) -> usize {
        self.registry.lock().publish(channel, message)
    }

    /// Delivers to the subscribers of exactly this name: `parts` are the push, its kind first.
    pub fn deliver(&self, topic: Topic, name: &[u8], parts: &[&[u8]]) -> usize {
        let registry = self.registry.lock();
        let subscribers = registry.topics[topic as usize].get(name);
        subscribers.map_or(0, |subscribers| deliver(subscribers, parts))
    }

    /// Publishes a change to a key, if its class is switched on.
    pub fn notify(&self, db: usize, key: &[u8], event: Event) {
        self.notify_as(event.class as u8, event.name, db, key);
    }

    /// Publishes the event `name` of the class `letter`, if that is switched on.
    pub fn notify_as(&self, letter: u8, name: &str, db: usize, key: &[u8]) {
        let registry = self.registry.lock();
        if !registry.events.has(letter) {
            return;
        }
        let name = name.as_bytes();
        for (switch, space, subject, message) in
            [(b'K', "keyspace", key, name), (b'E', "keyevent", name, key)]
        {
            if registry.events.has(switch) {
                let channel = [format!("__{space}@{db}__:").as_bytes(), subject].concat();
                registry.publish(&channel, message);
            }
        }
    }

    /// The names that have subscribers.
    pub fn names(&self, topic: Topic) -> Vec<Box<[u8]>> {
        self.registry.lock().topics[topic as usize]
            .keys()
            .cloned()
            .collect()
    }

    pub fn name_count(&self, topic: Topic) -> usize {
        self.registry.lock().topics[topic as usize].len()
    }

    pub fn subscriber_count(&self, topic: Topic, name: &[u8]) -> usize {
        self.registry.lock().topics[topic as usize]
            .get(name)
            .map_or(0, BTreeMap::len)
    }
}
