//! Hands each change of mode to every listener.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Wake, Waker};

use event_listener::Event;
use futures_lite::{Stream, stream};
use holdover_engine::Engine;

use crate::ModeChange;

/// The engine knows only this one waker, so listeners that come and go leave nothing behind there.
#[derive(Default)]
pub(super) struct Announcer {
    event: Event,
    has_ended: AtomicBool,
}

impl Wake for Announcer {
    fn wake(self: Arc<Self>) {
        self.event.notify(usize::MAX);
    }
}

impl Announcer {
    /// The changes from now until [`end`](Self::end). The stream does not keep the node open.
    pub fn listen(
        self: Arc<Self>,
        engine: Arc<Engine>,
    ) -> impl Stream<Item = ModeChange> + Send + Unpin {
        let seen = engine
            .mode_history()
            .last()
            .map_or(0, |change| change.number);
        Box::pin(stream::unfold(
            (self, engine, seen),
            async |(announcer, engine, seen)| {
                let change = announcer.change_after(&engine, seen).await?;
                let seen = change.number;
                Some((change, (announcer, engine, seen)))
            },
        ))
    }

    async fn change_after(self: &Arc<Self>, engine: &Engine, seen: u64) -> Option<ModeChange> {
        let waker = Waker::from(self.clone());
        loop {
            let listener = self.event.listen();
            let change = engine
                .sidecar()
                .and_then(|sidecar| sidecar.mode_change_after(seen, &waker));
            if change.is_some() || self.has_ended.load(SeqCst) {
                return change;
            }
            listener.await;
        }
    }

    pub fn end(&self) {
        self.has_ended.store(true, SeqCst);
        self.event.notify(usize::MAX);
    }
}
