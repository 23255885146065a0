//! An engine, and the threads that do its background work.

mod alarms;
mod disk;
mod link;
mod modes;
mod replication;
mod stop;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_lite::Stream;
use holdover_engine::settings::Login;
use holdover_engine::sidecar::SidecarError;
use holdover_engine::{Clock, Engine, Millis, OpenError, Settings};
use holdover_keyspace::DATABASES;
use holdover_storage::DataFolder;
use holdover_upstream::{TlsOptions, Upstream};
use parking_lot::Mutex;

use self::alarms::Alarms;
use self::link::LinkThread;
pub use self::link::UpstreamEar;
use self::modes::Announcer;
use self::stop::Worker;
pub(crate) use self::stop::{Stop, spawn_thread};
use crate::{Error, ErrorKind, ModeChange, Result};

/// A running engine. The server puts sockets in front of one, and [`Cache`](crate::Cache) puts methods.
///
/// Dropping it closes it.
pub struct Node {
    engine: Arc<Engine>,
    is_closed: AtomicBool,
    alarms: Arc<Alarms>,
    announcer: Arc<Announcer>,
    link: Weak<link::Driver>,
    /// In the order of their start. They stop in the opposite one, so each may rely on those before it.
    workers: Mutex<Vec<Worker>>,
}

impl Node {
    /// Loads the data folder, if there is one, and starts the background threads.
    pub fn start(settings: Settings) -> Result<Self> {
        Self::start_with_clock(settings, Clock::system())
    }

    pub(crate) fn start_with_clock(mut settings: Settings, clock: Clock) -> Result<Self> {
        settings.validate().map_err(bad_settings)?;
        let upstream = read_upstream(&mut settings)?;
        let folder = settings
            .dir
            .as_ref()
            .map(DataFolder::open)
            .transpose()
            .map_err(storage_failed)?;
        let engine = Engine::open(settings, clock, folder).map_err(|cause| match cause {
            OpenError::Settings(cause) => bad_settings(cause),
            OpenError::Sidecar(
                cause @ (SidecarError::OtherUpstream { .. } | SidecarError::Notifications),
            ) => bad_settings(cause),
            cause => storage_failed(cause),
        })?;

        let stop = Stop::default();
        let alarms = Arc::new(Alarms::new(stop.waker()));
        let link = upstream.map(|upstream| LinkThread::new(engine.clone(), upstream));
        let link = link
            .transpose()
            .map_err(|cause| Error::new(ErrorKind::Other, cause))?;
        let node = Self {
            link: link.as_ref().map(LinkThread::driver).unwrap_or_default(),
            engine,
            is_closed: AtomicBool::new(false),
            alarms: alarms.clone(),
            announcer: Arc::default(),
            workers: Mutex::default(),
        };
        node.spawn("sweep", stop, move |engine, stop| {
            maintain(engine, &alarms, stop)
        })?;
        if node.engine.settings().dir.is_some() {
            node.spawn("sync", Stop::default(), disk::sync)?;
            node.spawn("snapshot", Stop::default(), disk::snapshot)?;
        }
        if let Some(link) = link {
            node.spawn("link", Stop::default(), |_, stop| link.run(stop))?;
        } else {
            node.spawn("replication", Stop::default(), replication::run)?;
        }
        Ok(node)
    }

    /// Runs a driver on a thread of its own until the node closes.
    fn spawn(
        &self,
        name: &str,
        stop: Stop,
        run: impl FnOnce(&Arc<Engine>, &Stop) + Send + 'static,
    ) -> Result<()> {
        let engine = self.engine.clone();
        self.workers
            .lock()
            .push(Worker::spawn(name, stop, move |stop| run(&engine, stop))?);
        Ok(())
    }

    /// The engine, for whoever drives its sessions.
    #[inline]
    pub fn engine(&self) -> &Arc<Engine> {
        &self.engine
    }

    /// Lets an event loop read the upstream's replies itself. `None` without an upstream.
    pub fn upstream_ear(&self) -> Option<UpstreamEar> {
        self.link.upgrade().map(UpstreamEar::new)
    }

    /// Stops all background work, puts every write on disk, and frees the folder. Later calls do nothing.
    pub fn close(&self) -> Result<()> {
        let mut workers = self.workers.lock();
        if self.is_closed.swap(true, Ordering::SeqCst) {
            return Ok(());
        }
        self.alarms.ring(Millis::MAX);
        let persistence = self.engine.persistence();
        persistence.interrupt();
        workers.drain(..).rev().for_each(drop);
        self.announcer.end();
        persistence
            .close(self.engine.keyspace(), self.engine.shutdown_saves())
            .map_err(storage_failed)
    }

    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        !self.is_closed.load(Ordering::SeqCst)
    }

    #[inline]
    pub(crate) fn check_open(&self) -> Result<()> {
        self.is_open().then_some(()).ok_or_else(Error::closed)
    }

    /// Must come between a write and its acknowledgement.
    #[inline]
    pub(crate) fn commit(&self) -> Result<()> {
        self.engine.commit().map_err(storage_failed)
    }

    pub(crate) fn mode_changes(&self) -> impl Stream<Item = ModeChange> + Send + Unpin + use<> {
        self.announcer.clone().listen(self.engine.clone())
    }

    pub(crate) fn alarms(&self) -> &Alarms {
        &self.alarms
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            tracing::error!(%error, "cannot close cleanly");
        }
    }
}

/// Parses the upstream's URL, and copies what the engine must know of it into the settings.
fn read_upstream(settings: &mut Settings) -> Result<Option<Upstream>> {
    let Some(url) = &settings.upstream else {
        return Ok(None);
    };
    let tls = TlsOptions {
        ca_file: settings.upstream_ca_file.clone(),
        cert_file: settings.upstream_cert_file.clone(),
        key_file: settings.upstream_key_file.clone(),
    };
    let upstream = Upstream::parse(url, tls).map_err(bad_settings)?;
    if upstream.database() >= DATABASES {
        return Err(bad_settings(format!(
            "the upstream URL's database must be below {DATABASES}"
        )));
    }
    if settings.dir.is_none() {
        return Err(bad_settings(
            "an upstream needs a folder, for the writes that await replay",
        ));
    }
    let login = |(user, password): (Option<&str>, &str)| Login {
        user: user.map(Into::into),
        password: password.into(),
    };
    settings.upstream_login = upstream.credentials().map(login);
    settings.upstream_database = upstream.database();
    settings.upstream_name = upstream.to_string();
    Ok(Some(upstream))
}

fn maintain(engine: &Engine, alarms: &Alarms, stop: &Stop) {
    engine.set_maintenance_waker(stop.waker());
    while !stop.is_set() {
        let (rest, now) = (engine.maintain(), engine.now());
        let until_alarm = alarms
            .ring(now)
            .map_or(rest, |next| Duration::from_millis(next.abs_diff(now)));
        if rest.is_zero() {
            // Clients that share this core go before the next slice.
            std::thread::yield_now();
        }
        stop.sleep(rest.min(until_alarm));
    }
}

fn bad_settings(cause: impl Into<crate::BoxError>) -> Error {
    Error::new(ErrorKind::Settings, cause)
}

#[cold]
fn storage_failed(cause: impl Into<crate::BoxError>) -> Error {
    Error::new(ErrorKind::Storage, cause)
}
