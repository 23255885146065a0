//! A network between two processes that a test can break.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Weak};
use std::thread;
use std::time::Duration;

use crate::Port;

/// One of the two ways that bytes travel through a [`Proxy`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Requests.
    ToServer,
    /// Replies and pushes.
    ToClient,
}

/// Passes TCP connections on to a loopback port, with faults on demand.
pub struct Proxy {
    shared: Arc<Shared>,
    port: Port,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    target: u16,
    is_cut: bool,
    is_dropped: bool,
    spares_new: bool,
    lanes: [Lane; 2],
    links: Vec<Weak<Link>>,
    /// Those that have lost bytes. As with TCP, nothing sent after the loss arrives.
    broken: Vec<Arc<Link>>,
}

#[derive(Default)]
struct Lane {
    fault: Option<Fault>,
    seen: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Discard,
    Hold,
    Delay(Duration),
}

struct Link {
    client: TcpStream,
    server: TcpStream,
    is_spared: bool,
}

impl Proxy {
    /// Starts passing connections on to `target`.
    pub fn start(target: u16) -> Self {
        let port = Port::reserve();
        let listener = TcpListener::bind(port.address()).expect("a reserved port is free");
        let proxy = Self {
            shared: Arc::default(),
            port,
        };
        proxy.retarget(target);
        let shared = proxy.shared.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if shared.lock().is_dropped {
                    return;
                }
                // If the server is down, the client sees its connection closed.
                let _ = shared.link(client);
            }
        });
        proxy
    }

    /// The port on which it listens.
    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// `127.0.0.1:PORT`
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// `redis://127.0.0.1:PORT`
    pub fn url(&self) -> String {
        self.port.url()
    }

    /// Sends new connections to another port.
    pub fn retarget(&self, target: u16) {
        self.shared.lock().target = target;
    }

    /// Closes every connection, and each new one at once, until healed.
    pub fn cut(&self) {
        let mut state = self.shared.lock();
        state.is_cut = true;
        state
            .links
            .drain(..)
            .filter_map(|link| link.upgrade())
            .for_each(|link| link.close());
    }

    /// Silently drops what travels one way, until healed. The other end is not told of a close.
    pub fn discard(&self, direction: Direction) {
        self.set(direction, Fault::Discard);
    }

    /// Keeps back what travels one way, and delivers it when healed.
    pub fn hold(&self, direction: Direction) {
        self.set(direction, Fault::Hold);
    }

    /// Pauses before each delivery one way, so that bytes arrive late and in batches.
    pub fn delay(&self, direction: Direction, pause: Duration) {
        self.set(direction, Fault::Delay(pause));
    }

    /// Connections made from now on are never discarded from, held or delayed.
    pub fn spare_new_connections(&self) {
        self.shared.lock().spares_new = true;
    }

    /// Ends all faults. Connections that lost bytes are closed.
    pub fn heal(&self) {
        let mut state = self.shared.lock();
        state.is_cut = false;
        state.broken.drain(..).for_each(|link| link.close());
        state.lanes.iter_mut().for_each(|lane| lane.fault = None);
        self.shared.changed.notify_all();
    }

    /// How many bytes have reached the proxy going one way, whatever became of them.
    pub fn bytes_seen(&self, direction: Direction) -> usize {
        self.shared.lock().lanes[direction as usize].seen
    }

    fn set(&self, direction: Direction, fault: Fault) {
        self.shared.lock().lanes[direction as usize].fault = Some(fault);
        self.shared.changed.notify_all();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.lock().is_dropped = true;
        self.cut();
        self.heal();
        // Wakes the accepting thread, so that it ends.
        let _ = TcpStream::connect(self.address());
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("the proxy does not panic")
    }

    fn link(self: &Arc<Self>, client: TcpStream) -> io::Result<()> {
        let mut state = self.lock();
        if state.is_cut {
            return Ok(());
        }
        let server = TcpStream::connect((Ipv4Addr::LOCALHOST, state.target))?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let link = Arc::new(Link {
            client,
            server,
            is_spared: state.spares_new,
        });
        state.links.push(Arc::downgrade(&link));
        for direction in [Direction::ToServer, Direction::ToClient] {
            let (shared, link) = (self.clone(), link.clone());
            thread::spawn(move || shared.carry(&link, direction));
        }
        Ok(())
    }

    fn carry(&self, link: &Arc<Link>, direction: Direction) {
        let (mut from, mut to) = match direction {
            Direction::ToServer => (&link.client, &link.server),
            Direction::ToClient => (&link.server, &link.client),
        };
        let mut buffer = vec![0; 64 * 1024];
        let mut has_lost_bytes = false;
        loop {
            let length = from.read(&mut buffer).unwrap_or(0);
            has_lost_bytes = has_lost_bytes || !self.admit(link, direction, length);
            if length == 0 {
                if !has_lost_bytes {
                    let _ = to.shutdown(Shutdown::Write);
                }
                return;
            }
            if !has_lost_bytes && to.write_all(&buffer[..length]).is_err() {
                return;
            }
        }
    }

    /// Applies the lane's fault to `length` bytes, or to the close if there are none, and says
    /// whether they get through.
    fn admit(&self, link: &Arc<Link>, direction: Direction, length: usize) -> bool {
        let lane = direction as usize;
        let mut state = self.lock();
        state.lanes[lane].seen += length;
        if link.is_spared {
            return true;
        }
        let is_held = |state: &mut State| state.lanes[lane].fault == Some(Fault::Hold);
        state = self
            .changed
            .wait_while(state, is_held)
            .expect("the proxy does not panic");
        match state.lanes[lane].fault {
            Some(Fault::Discard) => {
                state.broken.push(link.clone());
                return false;
            }
            Some(Fault::Delay(pause)) => {
                drop(state);
                thread::sleep(pause);
            }
            Some(Fault::Hold) | None => {}
        }
        true
    }
}

impl Link {
    fn close(&self) {
        let _ = self.client.shutdown(Shutdown::Both);
        let _ = self.server.shutdown(Shutdown::Both);
    }
}
