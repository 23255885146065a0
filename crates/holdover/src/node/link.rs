//! Drives the engine's link to the upstream: sockets, ticks, and nothing that decides.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::task::Wake;
use std::time::Duration;

use bytes::BufMut;
use futures_lite::future::or;
use holdover_engine::Engine;
use holdover_engine::sidecar::{ConnectionId, Link, LinkAction};
use holdover_upstream::Upstream;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::runtime::{Handle, Runtime};
use tokio::sync::Notify;
use tokio::task::{AbortHandle, spawn_blocking};
use tokio::time::{Instant, sleep};

use super::Stop;
use super::outbox::Outbox;

/// How long closing waits for replay that is under way.
const LONGEST_FAREWELL: Duration = Duration::from_secs(10);
const TIDY_PERIOD: Duration = Duration::from_secs(1);
const FIRST_READ_BYTES: usize = 4 << 10;
/// Bounds what is moved to the front of the buffer after a long reply.
const MOST_READ_BYTES: usize = 256 << 10;

#[derive(Default)]
struct Bell(Notify);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

struct Socket {
    outbox: Arc<Outbox>,
    task: AbortHandle,
}

struct Driver {
    link: Link,
    upstream: Upstream,
    runtime: Handle,
    /// Locked from taking actions until they are carried out, which keeps them in order.
    sockets: Mutex<HashMap<ConnectionId, Socket>>,
}

pub(super) fn run(engine: &Arc<Engine>, stop: &Stop, upstream: Upstream, runtime: Runtime) {
    let bell = Arc::new(Bell::default());
    let Some(link) = Link::new(engine.clone(), bell.clone().into()) else {
        return;
    };
    let driver = Arc::new(Driver {
        link: link.clone(),
        upstream,
        runtime: runtime.handle().clone(),
        sockets: Mutex::default(),
    });
    let weak = Arc::downgrade(&driver);
    link.act_at_commit(move || weak.upgrade().iter().for_each(Driver::act));
    runtime.block_on(async {
        tokio::spawn(driver.clone().answer_bell(bell));
        tokio::spawn(driver.clone().tick());
        tokio::spawn(driver.clone().follow_sentinel());
        tokio::spawn(tidy(link.clone()));
        stop.await;
        let latest = Instant::now() + LONGEST_FAREWELL;
        link.hurry();
        while link.is_replaying() && Instant::now() < latest {
            sleep(Link::TICK).await;
        }
    });
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    if let Err(error) = link.close() {
        tracing::error!(%error, "cannot close the conflict record");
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

impl Driver {
    async fn answer_bell(self: Arc<Self>, bell: Arc<Bell>) {
        loop {
            bell.0.notified().await;
            self.act();
        }
    }

    async fn tick(self: Arc<Self>) {
        loop {
            self.link.handle_tick();
            self.act();
            sleep(Link::TICK).await;
        }
    }

    async fn sync(self: Arc<Self>) {
        let link = self.link.clone();
        if let Ok(Err(error)) = spawn_blocking(move || link.sync()).await {
            tracing::error!(%error, "replay goes on without the disk");
        }
        self.act();
    }

    async fn follow_sentinel(self: Arc<Self>) {
        loop {
            self.upstream.primary_changed().await;
            self.link.handle_primary_changed();
            self.act();
        }
    }

    /// Any thread may call it.
    fn act(self: &Arc<Self>) {
        let (mut actions, mut sockets) = (Vec::new(), self.sockets.lock());
        self.link.poll_actions(&mut actions);
        for action in actions {
            match action {
                LinkAction::Connect { id, node } => {
                    let outbox = Arc::new(Outbox::default());
                    let task = self
                        .runtime
                        .spawn(self.clone().carry(id, node, outbox.clone()))
                        .abort_handle();
                    sockets.insert(id, Socket { outbox, task });
                }
                LinkAction::Send(id, pieces) => {
                    if let Some(socket) = sockets.get(&id) {
                        socket.outbox.send(pieces);
                    }
                }
                LinkAction::Close(id) => sockets
                    .remove(&id)
                    .into_iter()
                    .for_each(|socket| socket.task.abort()),
                LinkAction::Sync => drop(self.runtime.spawn(self.clone().sync())),
            }
        }
    }

    async fn carry(self: Arc<Self>, id: ConnectionId, node: Option<String>, outbox: Arc<Outbox>) {
        let stream = match node {
            Some(node) => self.upstream.connect_to(&node).await,
            None => self.upstream.connect().await,
        };
        let Err(cause) = match stream.map(tokio::io::split) {
            Ok((reader, writer)) => or(self.read(id, reader), outbox.drain_into(writer)).await,
            Err(cause) => Err(cause),
        };
        self.link.handle_closed(id, &cause.to_string());
        self.act();
    }

    async fn read(
        self: &Arc<Self>,
        id: ConnectionId,
        mut reader: impl AsyncRead + Unpin,
    ) -> io::Result<Infallible> {
        let mut input = Vec::new();
        loop {
            input.reserve(FIRST_READ_BYTES);
            if reader
                .read_buf(&mut (&mut input).limit(MOST_READ_BYTES))
                .await?
                == 0
            {
                return Err(io::Error::other("the upstream closed the connection"));
            }
            let (length, was_full) = (input.len(), input.len() == input.capacity());
            input.drain(..self.link.handle_input(id, &input));
            // The room for a long reply stays until a short one shows that no more are coming.
            if input.is_empty() && length < FIRST_READ_BYTES {
                input.shrink_to(MOST_READ_BYTES);
            }
            if was_full && input.capacity() < MOST_READ_BYTES {
                input.reserve(2 * input.capacity());
            }
            self.act();
        }
    }
}
