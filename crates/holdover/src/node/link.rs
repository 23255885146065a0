//! Drives the engine's link to the upstream: sockets, ticks, and nothing that decides.

use std::cell::RefCell;
use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Wake;
use std::time::Duration;

use futures_lite::future::or;
use holdover_engine::Engine;
use holdover_engine::sidecar::{ConnectionId, Link, LinkAction};
use holdover_upstream::Upstream;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{Notify, mpsc};
use tokio::task::{AbortHandle, LocalSet, spawn_blocking, spawn_local};
use tokio::time::{Instant, sleep};

use super::Stop;

/// How long closing waits for replay that is under way.
const LONGEST_FAREWELL: Duration = Duration::from_secs(10);
const TIDY_PERIOD: Duration = Duration::from_secs(1);
const FIRST_READ_BYTES: usize = 4 << 10;
const KEPT_READ_BYTES: usize = 256 << 10;

#[derive(Default)]
struct Bell(Notify);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

struct Socket {
    output: mpsc::UnboundedSender<Vec<u8>>,
    task: AbortHandle,
}

struct Driver {
    link: Link,
    upstream: Upstream,
    sockets: RefCell<HashMap<ConnectionId, Socket>>,
}

pub(super) fn run(
    engine: &Arc<Engine>,
    stop: &Stop,
    upstream: Upstream,
    runtime: tokio::runtime::Runtime,
) {
    let bell = Arc::new(Bell::default());
    let Some(link) = Link::new(engine.clone(), bell.clone().into()) else {
        return;
    };
    let driver = Rc::new(Driver {
        link: link.clone(),
        upstream,
        sockets: RefCell::default(),
    });
    LocalSet::new().block_on(&runtime, async {
        spawn_local(driver.clone().answer_bell(bell));
        spawn_local(driver.clone().tick());
        spawn_local(driver.clone().follow_sentinel());
        spawn_local(tidy(link.clone()));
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
    async fn answer_bell(self: Rc<Self>, bell: Arc<Bell>) {
        loop {
            bell.0.notified().await;
            self.act();
        }
    }

    async fn tick(self: Rc<Self>) {
        loop {
            self.link.handle_tick();
            self.act();
            sleep(Link::TICK).await;
        }
    }

    async fn follow_sentinel(self: Rc<Self>) {
        loop {
            self.upstream.primary_changed().await;
            self.link.handle_primary_changed();
            self.act();
        }
    }

    fn act(self: &Rc<Self>) {
        let (mut actions, mut sockets) = (Vec::new(), self.sockets.borrow_mut());
        self.link.poll_actions(&mut actions);
        for action in actions {
            match action {
                LinkAction::Connect { id, node } => {
                    let (output, queue) = mpsc::unbounded_channel();
                    let task = spawn_local(self.clone().carry(id, node, queue)).abort_handle();
                    sockets.insert(id, Socket { output, task });
                }
                // A task that has ended has said so, or is about to.
                LinkAction::Send(id, bytes) => {
                    drop(sockets.get(&id).map(|socket| socket.output.send(bytes)))
                }
                LinkAction::Close(id) => sockets
                    .remove(&id)
                    .into_iter()
                    .for_each(|socket| socket.task.abort()),
            }
        }
    }

    async fn carry(
        self: Rc<Self>,
        id: ConnectionId,
        node: Option<String>,
        queue: mpsc::UnboundedReceiver<Vec<u8>>,
    ) {
        let stream = match node {
            Some(node) => self.upstream.connect_to(&node).await,
            None => self.upstream.connect().await,
        };
        let Err(cause) = match stream.map(tokio::io::split) {
            Ok((reader, writer)) => or(self.read(id, reader), write(writer, queue)).await,
            Err(cause) => Err(cause),
        };
        self.link.handle_closed(id, &cause.to_string());
        self.act();
    }

    async fn read(
        self: &Rc<Self>,
        id: ConnectionId,
        mut reader: impl AsyncRead + Unpin,
    ) -> io::Result<Infallible> {
        let mut input = Vec::new();
        loop {
            input.reserve(FIRST_READ_BYTES);
            if reader.read_buf(&mut input).await? == 0 {
                return Err(io::Error::other("the upstream closed the connection"));
            }
            let was_full = input.len() == input.capacity();
            input.drain(..self.link.handle_input(id, &input));
            if input.is_empty() {
                input.shrink_to(KEPT_READ_BYTES);
            }
            if was_full && input.capacity() < KEPT_READ_BYTES {
                input.reserve(2 * input.capacity());
            }
            self.act();
        }
    }
}

async fn write(
    mut writer: impl AsyncWrite + Unpin,
    mut queue: mpsc::UnboundedReceiver<Vec<u8>>,
) -> io::Result<Infallible> {
    while let Some(bytes) = queue.recv().await {
        writer.write_all(&bytes).await?;
        writer.flush().await?;
    }
    Err(io::Error::other("the connection was given up"))
}
