//! Who has `WATCH`ed which keys.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use holdover_keyspace::DATABASES;
use parking_lot::Mutex;

use super::NameMap;
use crate::{
    attention::{Attention, AttentionCell},
    clients::Client,
};

struct Watcher {
    client: Arc<Client>,
    key_existed: bool,
}

pub(crate) struct Watches {
    attention: Arc<AttentionCell>,
    databases: Mutex<[NameMap<BTreeMap<u64, Watcher>>; DATABASES]>,
}

impl Watches {
    pub fn new(attention: Arc<AttentionCell>) -> Self {
        Self {
            attention,
            databases: Mutex::default(),
        }
    }

    /// The caller holds the key's stripe.
    pub fn add(&self, db: usize, key: &[u8], client: &Arc<Client>, key_existed: bool) {
        let mut databases = self.databases.lock();
        let watcher = Watcher {
            client: client.clone(),
            key_existed,
        };
        databases[db]
            .entry(key.into())
            .or_default()
            .insert(client.id, watcher);
        self.attention.set(Attention::WATCHES, true);
    }

    pub fn remove(&self, db: usize, key: &[u8], client: &Client) {
        let mut databases = self.databases.lock();
        if let Some(watchers) = databases[db].get_mut(key) {
            watchers.remove(&client.id);
            if watchers.is_empty() {
                databases[db].remove(key);
            }
        }
        self.attention.set(
            Attention::WATCHES,
            databases.iter().any(|keys| !keys.is_empty()),
        );
    }

    /// Breaks the key's watches and forgets them, so that its next change costs nothing.
    pub fn touch(&self, db: usize, key: &[u8]) {
        let mut databases = self.databases.lock();
        for watcher in databases[db].remove(key).iter().flat_map(BTreeMap::values) {
            watcher.client.is_watch_broken.store(true, Relaxed);
        }
    }

    /// The database's keys were all replaced. `EXEC` itself notices any that appeared or vanished.
    pub fn touch_existing(&self, db: usize) {
        let databases = self.databases.lock();
        let watchers = databases[db].values().flat_map(BTreeMap::values);
        for watcher in watchers.filter(|watcher| watcher.key_existed) {
            watcher.client.is_watch_broken.store(true, Relaxed);
        }
    }
}
