//! Drives the engine's link to the upstream: sockets, ticks, and nothing that decides.

mod driver;
mod listening;
mod pace;
mod socket;

use std::io;
use std::sync::{Arc, Weak};
use std::task::Wake;
use std::time::Duration;

use holdover_engine::Engine;
use holdover_engine::sidecar::Link;
use holdover_upstream::Upstream;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Notify;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};

pub(super) use self::driver::Driver;
pub use self::listening::UpstreamEar;
use super::Stop;

/// How long closing waits for replay that is under way.
const LONGEST_FAREWELL: Duration = Duration::from_secs(10);
const TIDY_PERIOD: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Bell(Notify);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

/// All that the link's thread needs.
pub(super) struct LinkThread {
    driver: Arc<Driver>,
    bell: Arc<Bell>,
    runtime: Runtime,
}

impl LinkThread {
    pub fn new(engine: Arc<Engine>, upstream: Upstream) -> io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let bell = Arc::new(Bell::default());
        let link = Link::new(engine, bell.clone().into()).expect("the node has an upstream");
        let driver = Arc::new(Driver::new(link, upstream, runtime.handle().clone())?);
        let weak = Arc::downgrade(&driver);
        let act = move || weak.upgrade().iter().for_each(Driver::act);
        driver.link.act_at_commit(act);
        Ok(Self {
            driver,
            bell,
            runtime,
        })
    }

    pub fn driver(&self) -> Weak<Driver> {
        Arc::downgrade(&self.driver)
    }

    pub fn run(self, stop: &Stop) {
        let (driver, link) = (&self.driver, &self.driver.link);
        self.runtime.block_on(async {
            tokio::spawn(answer_bell(driver.clone(), self.bell));
            tokio::spawn(listening::listen(driver.clone()));
            tokio::spawn(tick(driver.clone()));
            tokio::spawn(follow_sentinel(driver.clone()));
            tokio::spawn(tidy(link.clone()));
            stop.await;
            let latest = Instant::now() + LONGEST_FAREWELL;
            link.hurry();
            while link.is_replaying() && Instant::now() < latest {
                sleep(Link::TICK).await;
            }
        });
        // A name lookup that hangs must not hold up the exit.
        self.runtime.shutdown_background();
        driver.close_all();
        if let Err(error) = link.close() {
            tracing::error!(%error, "cannot close the conflict record");
        }
    }
}

async fn answer_bell(driver: Arc<Driver>, bell: Arc<Bell>) {
    loop {
        bell.0.notified().await;
        driver.act();
    }
}

async fn tick(driver: Arc<Driver>) {
    loop {
        driver.receive();
        driver.link.handle_tick();
        driver.act();
        sleep(Link::TICK).await;
    }
}

async fn follow_sentinel(driver: Arc<Driver>) {
    loop {
        driver.upstream.primary_changed().await;
        driver.link.handle_primary_changed();
        driver.act();
    }
}

async fn tidy(link: Link) {
    loop {
        sleep(TIDY_PERIOD).await;
        let link = link.clone();
        if let Ok(Err(error)) = spawn_blocking(move || link.tidy()).await {
            tracing::warn!(%error, "cannot write the conflict record");
        }
    }
}
