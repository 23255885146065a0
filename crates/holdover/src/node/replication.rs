//! The threads and the socket behind replication. Only an idle one exists until it is used.

use std::io::{self, Write};
use std::net::{Shutdown, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::thread::{self, Scope, Thread};
use std::time::Duration;

use holdover_engine::Engine;
use holdover_engine::replication::{Primary, TIMEOUT};
use parking_lot::Mutex;

use super::Stop;

const TICK: Duration = Duration::from_secs(1);
const IDLE: Duration = Duration::from_secs(3600);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const SNAPSHOT_PAUSE: Duration = Duration::from_millis(1);

/// A second handle on the link's socket, for heartbeats and to cut the link short.
type OpenLink = Mutex<Option<(Primary, TcpStream)>>;

pub(super) fn run(engine: &Arc<Engine>, stop: &Stop) {
    engine.set_replication_waker(stop.waker());
    let link = OpenLink::default();
    thread::scope(|scope| {
        let (mut follower, mut sender, mut followed) = (None, None, None);
        while !stop.is_set() {
            let (orders, primary) = (engine.tend_replication(), engine.primary_to_follow());
            match &mut *link.lock() {
                // A failure here shows on the reading side too.
                Some((linked, socket)) if Some(&*linked) == primary.as_ref() => {
                    _ = socket.write_all(&engine.heartbeat())
                }
                other => cut(other),
            }
            if primary.is_some() && (primary != followed || follower.is_none()) {
                rouse(scope, &mut follower, "follow", || {
                    follow(engine, stop, &link)
                });
            }
            followed = primary;
            if orders.snapshot_is_wanted {
                rouse(scope, &mut sender, "transfer", || {
                    send_snapshots(engine, stop)
                });
            }
            stop.sleep(if orders.is_idle { IDLE } else { TICK });
        }
        cut(&mut link.lock());
        [follower, sender].iter().flatten().for_each(Thread::unpark);
    });
}

/// Unparks a thread, or starts it if there is none yet.
fn rouse<'s>(
    scope: &'s Scope<'s, '_>,
    thread: &mut Option<Thread>,
    name: &str,
    work: impl FnOnce() + Send + 's,
) {
    if let Some(thread) = thread {
        return thread.unpark();
    }
    match thread::Builder::new()
        .name(format!("holdover-{name}"))
        .spawn_scoped(scope, work)
    {
        Ok(handle) => *thread = Some(handle.thread().clone()),
        Err(error) => tracing::error!("cannot start the {name} thread: {error}"),
    }
}

fn cut(link: &mut Option<(Primary, TcpStream)>) {
    if let Some((_, socket)) = link.take() {
        _ = socket.shutdown(Shutdown::Both);
    }
}

fn follow(engine: &Engine, stop: &Stop, link: &OpenLink) {
    while !stop.is_set() {
        let Some(primary) = engine.primary_to_follow() else {
            thread::park();
            continue;
        };
        engine.follow(&primary, || {
            let socket = connect(&primary)?;
            *link.lock() = Some((primary.clone(), socket.try_clone()?));
            if stop.is_set() {
                Err(io::Error::other("the node is shutting down"))
            } else {
                Ok(socket)
            }
        });
        cut(&mut link.lock());
        thread::park_timeout(TICK);
    }
}

fn connect(primary: &Primary) -> io::Result<TcpStream> {
    let mut outcome = Err(io::Error::other("the name has no address"));
    for address in (&*primary.host, primary.port).to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
    }
    let socket = outcome?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(TIMEOUT))?;
    socket.set_write_timeout(Some(TIMEOUT))?;
    Ok(socket)
}

fn send_snapshots(engine: &Engine, stop: &Stop) {
    let pause = || {
        thread::sleep(SNAPSHOT_PAUSE);
        !stop.is_set()
    };
    while !stop.is_set() {
        if !engine.send_snapshot(pause) {
            thread::park();
        }
    }
}
