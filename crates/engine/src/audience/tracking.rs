//! Which clients may have cached which keys, for `CLIENT TRACKING`.
//!
//! A key is remembered and invalidated while its stripe is held, so an invalidation is in the
//! reader's mailbox before the write is acknowledged.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use foldhash::fast::RandomState;
use holdover_resp::{Protocol, Reply};
use indexmap::IndexMap;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::NameMap;
use crate::{
    attention::{Attention, AttentionCell},
    clients::Client,
};

/// Bounds the table where keys are long, as `tracking-table-max-keys` does where they are many.
const MAX_KEY_BYTES: usize = 256 << 20;

/// Which keys a client hears of.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Which {
    /// Those that it read.
    #[default]
    Read,
    /// Those that it read just after `CLIENT CACHING YES`.
    OptIn,
    /// Those that it read, unless just after `CLIENT CACHING NO`.
    OptOut,
    /// All that start with one of its prefixes.
    Broadcast,
}

#[derive(Clone, Default)]
pub(crate) struct TrackingOptions {
    pub which: Which,
    pub prefixes: Vec<Box<[u8]>>,
    pub redirect: Option<Arc<Client>>,
    /// It does not hear of its own writes.
    pub no_loop: bool,
}

struct Tracker {
    client: Arc<Client>,
    options: TrackingOptions,
}

impl Tracker {
    /// `None` stands for every key.
    fn invalidate(&self, key: Option<&[u8]>, writer: Option<u64>) {
        if self.options.no_loop && writer == Some(self.client.id) {
            return;
        }
        let redirect = self.options.redirect.as_ref();
        if let Some(gone) = redirect.filter(|target| target.is_killed()) {
            return self.client.send_once(|output| {
                if output.protocol() == Protocol::Resp3 {
                    output.push(2);
                    output.bulk(b"tracking-redir-broken");
                    output.integer(gone.id as i64);
                }
            });
        }
        let takes_messages =
            redirect.is_some_and(|target| target.profile.lock().activity.is_subscriber());
        let target = redirect.unwrap_or(&self.client);
        let write = |output: &mut Reply| write_invalidation(output, key, takes_messages);
        // A holdover behind this one counts on one invalidation for each time that it read the key.
        if key.is_some() && self.options.which != Which::Broadcast {
            target.send(write)
        } else {
            target.send_once(write)
        }
    }
}

fn write_invalidation(output: &mut Reply, key: Option<&[u8]>, takes_messages: bool) {
    let header: &[&[u8]] = match output.protocol() {
        Protocol::Resp3 => &[b"invalidate"],
        Protocol::Resp2 if takes_messages => &[b"message", b"__redis__:invalidate"],
        Protocol::Resp2 => return,
    };
    output.push(header.len() + 1);
    header.iter().for_each(|part| output.bulk(part));
    match key {
        Some(key) => {
            output.array(1);
            output.bulk(key);
        }
        None => output.null(),
    }
}

/// Client ids in order; some may have left.
type Readers = SmallVec<[u64; 2]>;

#[derive(Default)]
struct Table {
    readers: BTreeMap<u64, Tracker>,
    broadcast: BTreeMap<u64, Tracker>,
    /// The ids in `broadcast`, by the length of a prefix and then by the prefix.
    prefixes: BTreeMap<usize, NameMap<BTreeSet<u64>>>,
    keys: IndexMap<Box<[u8]>, Readers, RandomState>,
    key_bytes: usize,
    max_keys: usize,
}

impl Table {
    fn tell_readers(&mut self, key: &[u8], ids: &Readers, writer: Option<u64>) {
        self.key_bytes -= key.len();
        for tracker in ids.iter().filter_map(|id| self.readers.get(id)) {
            tracker.invalidate(Some(key), writer);
        }
    }

    /// Forgets keys at random, telling their readers, until the table is within its limits.
    fn shrink(&mut self) {
        while self.key_bytes > MAX_KEY_BYTES
            || (self.max_keys != 0 && self.keys.len() > self.max_keys)
        {
            if let Some((key, ids)) = self
                .keys
                .swap_remove_index(fastrand::usize(..self.keys.len()))
            {
                self.tell_readers(&key, &ids, None);
            }
        }
    }

    fn stop_broadcast(&mut self, id: u64) {
        let tracker = self.broadcast.remove(&id);
        for prefix in tracker.iter().flat_map(|tracker| &tracker.options.prefixes) {
            let alike = self.prefixes.entry(prefix.len()).or_default();
            if let Some(ids) = alike.get_mut(prefix) {
                ids.remove(&id);
                if ids.is_empty() {
                    alike.remove(prefix);
                }
            }
            if alike.is_empty() {
                self.prefixes.remove(&prefix.len());
            }
        }
    }

    fn forget_keys(&mut self) {
        self.keys = IndexMap::default();
        self.key_bytes = 0;
    }
}

pub(crate) struct Tracking {
    attention: Arc<AttentionCell>,
    table: Mutex<Table>,
}

impl Tracking {
    pub fn new(attention: Arc<AttentionCell>) -> Self {
        Self {
            attention,
            table: Mutex::default(),
        }
    }

    pub fn set_max_keys(&self, max_keys: usize) {
        let mut table = self.table.lock();
        table.max_keys = max_keys;
        table.shrink();
    }

    /// Starts tracking for a client, or changes its options within one mode. Prefixes are only added.
    pub fn enable(&self, client: &Arc<Client>, options: TrackingOptions) {
        let table = &mut *self.table.lock();
        for prefix in &options.prefixes {
            let alike = table.prefixes.entry(prefix.len()).or_default();
            alike.entry(prefix.clone()).or_default().insert(client.id);
        }
        let group = if options.which == Which::Broadcast {
            &mut table.broadcast
        } else {
            &mut table.readers
        };
        group.insert(
            client.id,
            Tracker {
                client: client.clone(),
                options,
            },
        );
        self.attention.set(Attention::TRACKING, true);
    }

    pub fn disable(&self, client: &Client) {
        let mut table = self.table.lock();
        table.readers.remove(&client.id);
        table.stop_broadcast(client.id);
        if table.readers.is_empty() {
            table.forget_keys();
            self.attention
                .set(Attention::TRACKING, !table.broadcast.is_empty());
        }
    }

    pub fn options(&self, client: &Client) -> Option<TrackingOptions> {
        let table = self.table.lock();
        let tracker = table
            .readers
            .get(&client.id)
            .or(table.broadcast.get(&client.id));
        tracker.map(|tracker| tracker.options.clone())
    }

    /// Notes that the client read `key`.
    pub fn remember(&self, client: &Client, key: &[u8]) {
        let table = &mut *self.table.lock();
        let Some(ids) = table.keys.get_mut(key) else {
            table.keys.insert(key.into(), [client.id][..].into());
            table.key_bytes += key.len();
            return table.shrink();
        };
        if ids.binary_search(&client.id).is_err() {
            if ids.len() == ids.capacity() {
                ids.retain(|id| table.readers.contains_key(id));
            }
            ids.insert(ids.partition_point(|id| *id < client.id), client.id);
        }
    }

    /// Tells every client that may have cached `key`. `writer` is the client that changed it.
    pub fn invalidate(&self, key: &[u8], writer: Option<u64>) {
        let mut table = self.table.lock();
        if let Some(ids) = table.keys.swap_remove(key) {
            table.tell_readers(key, &ids, writer);
        }
        let lengths = table.prefixes.range(..=key.len());
        let groups = lengths.filter_map(|(&len, alike)| alike.get(&key[..len]));
        for id in groups.flatten() {
            table.broadcast[id].invalidate(Some(key), writer);
        }
    }

    /// Tells every tracking client to drop all that it cached.
    pub fn invalidate_all(&self) {
        let mut table = self.table.lock();
        table.forget_keys();
        for tracker in table.readers.values().chain(table.broadcast.values()) {
            tracker.invalidate(None, None);
        }
    }

    /// The numbers of tracking clients and of remembered keys.
    pub fn size(&self) -> (usize, usize) {
        let table = self.table.lock();
        (
            table.readers.len() + table.broadcast.len(),
            table.keys.len(),
        )
    }
}
