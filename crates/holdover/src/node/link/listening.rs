//! Who waits for the upstream's replies. An event loop that has sent a request reads the reply
//! itself, which saves two switches of threads. The link's thread listens while no loop sends, and
//! looks at each tick regardless, so a loop that is held up cannot make the upstream seem silent.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use holdover_engine::sidecar::Link;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::time::sleep;

use super::driver::Driver;
use super::pace::{LONG_QUEUE, Pace};

const LINK_THREAD: usize = 0;

#[derive(Default)]
pub(super) struct Listeners {
    /// The one that listens even when it awaits nothing.
    on_duty: AtomicUsize,
    ears: AtomicUsize,
    has_ear_sent: AtomicBool,
}

/// An event loop's own way to the upstream.
pub struct UpstreamEar {
    driver: Arc<Driver>,
    number: usize,
    awaits_reply: bool,
    pace: Pace,
}

impl UpstreamEar {
    pub(in crate::node) fn new(driver: Arc<Driver>) -> Self {
        Self {
            number: driver.listeners.ears.fetch_add(1, Relaxed) + 1,
            driver,
            awaits_reply: false,
            pace: Pace::default(),
        }
    }

    /// Sends what the loop's turn has queued. Call it in each turn, before the engine commits.
    #[inline]
    pub fn send(&mut self) {
        if self.driver.link.take_work() {
            self.driver.listeners.on_duty.store(self.number, Relaxed);
            self.driver.listeners.has_ear_sent.store(true, Relaxed);
            self.awaits_reply = true;
            self.driver.act();
        }
    }

    /// Has the loop sleep, and then takes the upstream's replies. `sleep` is given a timeout and
    /// perhaps a descriptor, always the same one, and says whether that became readable. It must
    /// keep to timeouts of microseconds if `has_fine_timer`.
    #[inline]
    pub fn wait(
        &mut self,
        timeout: Duration,
        has_fine_timer: bool,
        sleep: impl FnOnce(Duration, Option<RawFd>) -> io::Result<bool>,
    ) -> io::Result<()> {
        let is_due = if let Some(until) = self.pace.rests_until.filter(|_| has_fine_timer) {
            let rest = until.saturating_duration_since(Instant::now());
            sleep(timeout.min(rest), None)? || Instant::now() >= until
        } else {
            let is_on_duty = self.driver.listeners.on_duty.load(Relaxed) == self.number;
            let listens = is_on_duty || self.awaits_reply;
            sleep(timeout, listens.then_some(self.driver.descriptor))?
        };
        if is_due {
            self.receive();
        }
        Ok(())
    }

    fn receive(&mut self) {
        self.awaits_reply = false;
        let before = self.driver.link.awaited_replies();
        self.driver.receive();
        if before < LONG_QUEUE {
            self.pace = Pace::default();
        } else {
            let after = self.driver.link.awaited_replies();
            self.pace
                .note_read(Instant::now(), before.saturating_sub(after), after);
        }
    }
}

/// The part of the link's thread.
pub(super) async fn listen(driver: Arc<Driver>) {
    loop {
        if let Err(error) = listen_while_on_duty(&driver).await {
            tracing::warn!(%error, "cannot wait for the upstream's replies");
        }
        sleep(Link::TICK).await;
        while driver.listeners.has_ear_sent.swap(false, Relaxed) {
            sleep(Link::TICK).await;
        }
        driver.listeners.on_duty.store(LINK_THREAD, Relaxed);
    }
}

async fn listen_while_on_duty(driver: &Arc<Driver>) -> io::Result<()> {
    // SAFETY: the driver owns the descriptor and keeps it open, and it outlives this call.
    let descriptor =
        unsafe { AsyncFd::register_with_interest(driver.descriptor, Interest::READABLE) }?;
    while driver.listeners.on_duty.load(Relaxed) == LINK_THREAD {
        descriptor.readable().await?.clear_ready();
        driver.receive();
        driver.act();
    }
    Ok(())
}
