//! A background thread, and the signal that ends it.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Wake, Waker};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use event_listener::{Event, Listener};

use crate::{Error, ErrorKind, Result};

/// Tells one background thread to end, and lets it sleep until it is wanted.
#[derive(Clone, Default)]
pub(crate) struct Stop(Arc<Signals>);

#[derive(Default)]
struct Signals {
    is_set: AtomicBool,
    was_woken: AtomicBool,
    event: Event,
}

impl Wake for Signals {
    fn wake(self: Arc<Self>) {
        if !self.was_woken.swap(true, SeqCst) {
            self.event.notify(usize::MAX);
        }
    }
}

impl Stop {
    pub fn is_set(&self) -> bool {
        self.0.is_set.load(SeqCst)
    }

    /// Sleeps for at most `limit`. It ends early at the stop, or if the waker fired since the last sleep.
    pub fn sleep(&self, limit: Duration) {
        let listener = self.0.event.listen();
        if !self.is_set() && !self.0.was_woken.load(SeqCst) {
            listener.wait_timeout(limit);
        }
        self.0.was_woken.store(false, SeqCst);
    }

    /// Cuts [`sleep`](Self::sleep) short.
    pub fn waker(&self) -> Waker {
        self.0.clone().into()
    }

    fn set(&self) {
        self.0.is_set.store(true, SeqCst);
        self.0.event.notify(usize::MAX);
    }
}

/// `stop.await` resolves at the stop, for a driver that runs on a runtime.
impl<'a> IntoFuture for &'a Stop {
    type Output = ();
    type IntoFuture = Pin<Box<dyn Future<Output = ()> + Send + 'a>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async {
            loop {
                let listener = self.0.event.listen();
                if self.is_set() {
                    return;
                }
                listener.await;
            }
        })
    }
}

/// A thread that is stopped and joined when this is dropped.
pub(super) struct Worker {
    stop: Stop,
    thread: Option<JoinHandle<()>>,
}

impl Worker {
    pub fn spawn(name: &str, stop: Stop, run: impl FnOnce(&Stop) + Send + 'static) -> Result<Self> {
        let signal = stop.clone();
        let thread = spawn_thread(name, move || run(&signal))?;
        Ok(Self {
            stop,
            thread: Some(thread),
        })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.stop.set();
        // A waker that the thread calls may drop the last handle, and a thread cannot join itself.
        let other = self
            .thread
            .take()
            .filter(|thread| thread.thread().id() != thread::current().id());
        if other.is_some_and(|thread| thread.join().is_err()) {
            tracing::error!("a background thread had panicked");
        }
    }
}

pub(crate) fn spawn_thread(
    name: &str,
    run: impl FnOnce() + Send + 'static,
) -> Result<JoinHandle<()>> {
    let spawned = thread::Builder::new()
        .name(format!("holdover-{name}"))
        .spawn(run);
    spawned.map_err(|cause| {
        Error::new(
            ErrorKind::Other,
            format!("cannot start the {name} thread: {cause}"),
        )
    })
}
