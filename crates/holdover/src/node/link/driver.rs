//! Carries out the link's actions and hands it its input, on whichever thread asks.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;
use std::time::Duration;

use holdover_engine::sidecar::{ConnectionId, Link, LinkAction};
use holdover_upstream::Upstream;
use mio::{Events, Poll, Token};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use super::listening::Listeners;
use super::socket::Socket;

pub(in crate::node) struct Driver {
    pub(super) link: Link,
    pub(super) upstream: Upstream,
    pub(super) listeners: Listeners,
    /// Readable when [`receive`](Self::receive) has something to do.
    pub(super) descriptor: RawFd,
    runtime: Handle,
    /// Locked from taking actions or input until they are dealt with, which keeps them in order.
    sockets: Mutex<Sockets>,
}

struct Sockets {
    poll: Poll,
    events: Events,
    by_id: BTreeMap<ConnectionId, Socket>,
    actions: Vec<LinkAction>,
}

impl Driver {
    pub(super) fn new(link: Link, upstream: Upstream, runtime: Handle) -> io::Result<Self> {
        let poll = Poll::new()?;
        Ok(Self {
            link,
            upstream,
            listeners: Listeners::default(),
            descriptor: poll.as_raw_fd(),
            runtime,
            sockets: Mutex::new(Sockets {
                poll,
                events: Events::with_capacity(16),
                by_id: BTreeMap::new(),
                actions: Vec::new(),
            }),
        })
    }

    /// Does what the link asks for now.
    pub(super) fn act(self: &Arc<Self>) {
        let Sockets { by_id, actions, .. } = &mut *self.sockets.lock();
        self.link.poll_actions(actions);
        for action in actions.drain(..) {
            match action {
                LinkAction::Connect { id, node } => {
                    let opening = self.runtime.spawn(self.clone().open(id, node));
                    by_id.insert(id, Socket::new(opening.abort_handle()));
                }
                LinkAction::Send(id, pieces) => {
                    if let Some(socket) = by_id.get_mut(&id) {
                        socket.send(pieces);
                    }
                }
                LinkAction::Close(id) => drop(by_id.remove(&id)),
                LinkAction::Sync => drop(self.runtime.spawn(self.clone().sync())),
            }
        }
    }

    /// Serves the sockets that have an event, without waiting. [`act`](Self::act) is to follow.
    pub(super) fn receive(&self) {
        let Sockets {
            poll,
            events,
            by_id,
            ..
        } = &mut *self.sockets.lock();
        // One poll must take all, since nothing would tell of the rest. With kqueue a socket has two.
        if events.capacity() < 2 * by_id.len() {
            *events = Events::with_capacity(4 * by_id.len());
        }
        // After a failure they are still there for the next tick.
        if poll.poll(events, Some(Duration::ZERO)).is_err() {
            return;
        }
        for event in &*events {
            let id = event.token().0 as ConnectionId;
            if let Some(socket) = by_id.get_mut(&id)
                && let Err(cause) = socket.serve(event, poll.registry(), &self.link)
            {
                self.link.handle_closed(id, &cause.to_string());
            }
        }
    }

    pub(super) fn close_all(&self) {
        self.sockets.lock().by_id.clear();
    }

    async fn open(self: Arc<Self>, id: ConnectionId, node: Option<String>) {
        let stream = match node {
            Some(node) => self.upstream.connect_to(&node).await,
            None => self.upstream.connect().await,
        };
        let opened = stream.and_then(|stream| {
            let Sockets { poll, by_id, .. } = &mut *self.sockets.lock();
            by_id.get_mut(&id).map_or(Ok(()), |socket| {
                socket.open(stream.into_wire()?, poll.registry(), Token(id as usize))
            })
        });
        if let Err(cause) = opened {
            self.link.handle_closed(id, &cause.to_string());
            self.act();
        }
    }

    async fn sync(self: Arc<Self>) {
        let link = self.link.clone();
        if let Ok(Err(error)) = spawn_blocking(move || link.sync()).await {
            tracing::error!(%error, "replay goes on without the disk");
        }
        self.act();
    }
}
