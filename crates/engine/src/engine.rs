//! What all sessions share.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    task::Waker,
};

use holdover_commands::Scripts;
use holdover_keyspace::{Clock, Keyspace, Millis};
use holdover_storage::DataFolder;
use parking_lot::{Mutex, RwLock};

use crate::{
    Mode, Settings,
    attention::{Attention, AttentionCell},
    audience::{Monitors, PubSub, Tracking, Waiters, Watches},
    clients::Clients,
    persistence::{DiskError, Persistence},
    replication::Replication,
    settings::SettingError,
    sidecar::{Sidecar, SidecarError},
    stats::Meters,
};

/// Why an engine could not start.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Settings(#[from] SettingError),
    #[error(transparent)]
    Storage(#[from] holdover_storage::Error),
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error(transparent)]
    Sidecar(#[from] SidecarError),
}

#[derive(Default)]
struct Shutdown {
    is_requested: bool,
    saves: Option<bool>,
    wakers: Vec<Waker>,
}

/// One node: its keyspace, its settings and its clients.
pub struct Engine {
    pub(crate) keyspace: Keyspace,
    pub(crate) attention: Arc<AttentionCell>,
    pub(crate) clock: Clock,
    pub(crate) sidecar: Option<Box<Sidecar>>,
    settings: RwLock<Arc<Settings>>,
    settings_version: AtomicU64,
    /// Held from reading the settings to applying their change.
    reconfiguring: Mutex<()>,
    pub(crate) persistence: Persistence,
    pub(crate) replication: Replication,
    pub(crate) clients: Clients,
    pub(crate) watches: Watches,
    pub(crate) waiters: Waiters,
    pub(crate) pubsub: PubSub,
    pub(crate) tracking: Tracking,
    pub(crate) monitors: Monitors,
    pub(crate) scripts: Arc<Scripts>,
    pub(crate) meters: Meters,
    pub(crate) maintenance_waker: Mutex<Option<Waker>>,
    shutdown: Mutex<Shutdown>,
}

impl Engine {
    /// Starts a node with what `folder` holds. Without a folder it keeps nothing on disk.
    pub fn open(
        settings: Settings,
        clock: Clock,
        folder: Option<DataFolder>,
    ) -> Result<Arc<Self>, OpenError> {
        settings.validate()?;
        let attention = Arc::<AttentionCell>::default();
        let keyspace = Keyspace::new(clock.clone(), settings.memory_limit());
        let persistence = Persistence::open(folder, &settings, &keyspace)?;
        let sidecar = settings
            .upstream
            .is_some()
            .then(|| Sidecar::open(&settings, &persistence, &keyspace).map(Box::new))
            .transpose()?;
        let engine = Self {
            keyspace,
            sidecar,
            replication: Replication::new(&settings, clock.clone()),
            settings: RwLock::new(Arc::new(settings)),
            settings_version: AtomicU64::new(0),
            reconfiguring: Mutex::default(),
            persistence,
            clients: Clients::default(),
            watches: Watches::new(attention.clone()),
            waiters: Waiters::new(attention.clone()),
            pubsub: PubSub::new(attention.clone()),
            tracking: Tracking::new(attention.clone()),
            monitors: Monitors::new(attention.clone()),
            scripts: Arc::default(),
            meters: Meters::new(clock.now()),
            maintenance_waker: Mutex::default(),
            shutdown: Mutex::default(),
            attention,
            clock,
        };
        engine.apply(&engine.settings());
        engine.set_primary(engine.settings().replicaof.as_ref());
        Ok(Arc::new(engine))
    }

    /// The keys and values.
    #[inline]
    pub fn keyspace(&self) -> &Keyspace {
        &self.keyspace
    }

    /// Where it keeps its files, if anywhere.
    pub fn folder(&self) -> Option<&DataFolder> {
        self.persistence.folder()
    }

    /// Its work on disk, which a driver runs in the background.
    pub fn persistence(&self) -> &Persistence {
        &self.persistence
    }

    /// The time on its clock.
    #[inline]
    pub fn now(&self) -> Millis {
        self.clock.now()
    }

    /// How it stands towards its upstream.
    pub fn mode(&self) -> Mode {
        self.sidecar().map_or(Mode::Standalone, Sidecar::mode)
    }

    /// The settings in force.
    pub fn settings(&self) -> Arc<Settings> {
        self.settings.read().clone()
    }

    /// The length past which a reply closes its client.
    pub(crate) fn reply_ceiling(&self) -> usize {
        match self.settings.read().output_limits.normal.hard_bytes {
            0 => usize::MAX,
            bytes => bytes,
        }
    }

    /// Grows with each change, so that a session can keep its own handle on the settings.
    #[inline]
    pub(crate) fn settings_version(&self) -> u64 {
        self.settings_version.load(Ordering::Acquire)
    }

    /// Changes the settings, wholly or not at all. The caller holds no stripe.
    pub(crate) fn reconfigure<E>(
        &self,
        change: impl FnOnce(&mut Settings) -> Result<(), E>,
    ) -> Result<(), E> {
        let _alone = self.reconfiguring.lock();
        let mut settings = Settings::clone(&self.settings());
        change(&mut settings)?;
        let settings = Arc::new(settings);
        *self.settings.write() = settings.clone();
        self.settings_version.fetch_add(1, Ordering::Release);
        self.apply(&settings);
        Ok(())
    }

    /// Hands the settings that can change at run time to the parts that keep their own copy.
    fn apply(&self, settings: &Settings) {
        let (limit, events) = (settings.memory_limit(), settings.notify_keyspace_events);
        self.keyspace.set_limit(limit, settings.eviction_policy());
        self.attention.set(Attention::MEMORY_LIMIT, limit.is_some());
        self.keyspace
            .report_created(events.is_on() && events.has(b'n'));
        self.pubsub.set_events(events);
        self.tracking.set_max_keys(settings.tracking_table_max_keys);
        self.meters.slowlog.truncate(settings.slowlog_max_len);
        self.persistence.configure(settings);
        self.attention
            .set(Attention::JOURNAL, self.persistence.wants_effects());
        self.clients.apply(settings);
        self.scripts.set_limits(holdover_commands::script::Limits {
            memory: settings.script_memory,
            busy_after: settings.busy_reply_threshold,
            stop_after: settings.script_time_limit,
        });
        self.wake_maintenance();
    }

    /// Makes the writes so far as durable as the settings promise. A driver calls it before it
    /// sends any output.
    #[inline]
    pub fn commit(&self) -> Result<(), holdover_storage::Error> {
        if let Some(sidecar) = self.sidecar() {
            sidecar.flush_link();
        }
        self.persistence.commit()
    }

    /// Asks whoever runs this engine to stop.
    pub fn request_shutdown(&self) {
        self.request_shutdown_saving(None);
    }

    pub(crate) fn request_shutdown_saving(&self, saves: Option<bool>) {
        // A script that has written runs on, and the shutdown waits for it.
        if self.scripts.is_busy() {
            _ = self.scripts.kill();
        }
        let wakers = {
            let mut shutdown = self.shutdown.lock();
            shutdown.is_requested = true;
            shutdown.saves = saves.or(shutdown.saves);
            std::mem::take(&mut shutdown.wakers)
        };
        wakers.into_iter().for_each(Waker::wake);
    }

    /// Whether `SHUTDOWN` said `SAVE` or `NOSAVE`.
    pub fn shutdown_saves(&self) -> Option<bool> {
        self.shutdown.lock().saves
    }

    /// Wakes `waker` when a stop is asked for, or at once if one was.
    pub fn on_shutdown(&self, waker: Waker) {
        let mut shutdown = self.shutdown.lock();
        if shutdown.is_requested {
            waker.wake();
        } else {
            shutdown.wakers.push(waker);
        }
    }
}
