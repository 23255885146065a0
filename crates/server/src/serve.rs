//! The server's life: start, accept clients, and shut down when asked.

use std::io::{ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::task::Wake;
use std::time::{Duration, Instant};

use anyhow::Result;
use holdover::Node;
use holdover_engine::{Engine, Settings};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

use crate::http::Http;
use crate::memory;
use crate::net::{self, Listener, Workers};
use crate::service::Service;

/// How soon a failed accept is tried again.
const TICK: Duration = Duration::from_millis(50);
/// Descriptors that clients must leave for files, listeners and the upstream.
const RESERVED_DESCRIPTORS: u64 = 64;
const DESCRIPTORS_PER_THREAD: u64 = 3;

const CLIENT: Token = Token(0);
const STOP: Token = Token(1);

/// Serves until a signal or `SHUTDOWN`.
pub fn run(mut settings: Settings) -> Result<()> {
    let mut service = Service::begin(&settings)?;
    abort_on_panic();
    memory::configure();
    fit_descriptor_limit(&mut settings)?;
    let listeners = Listener::bind_all(&settings)?;
    let http = Http::prepare(&settings)?;
    let node = Node::start(settings)?;
    let served = serve(&node, listeners, http, &mut service);
    let closed = node.close();
    served?;
    closed?;
    tracing::info!("stopped");
    Ok(())
}

fn serve(node: &Node, listeners: Vec<Listener>, http: Http, service: &mut Service) -> Result<()> {
    let engine = node.engine();
    net::check_exposure(&listeners, &engine.settings())?;
    let _http = http.start(engine)?;
    let mut poll = Poll::new()?;
    let _signals = watch_for_stop(&poll, engine)?;
    memory::start_watching(engine.clone())?;
    let mut workers = Workers::start(node)?;
    for listener in &listeners {
        listener.open()?;
        let source = &mut SourceFd(&listener.as_raw_fd());
        poll.registry()
            .register(source, CLIENT, Interest::READABLE)?;
    }
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        threads = workers.count(),
        driver = workers.driver(),
        "ready to accept connections on {}",
        Vec::from_iter(listeners.iter().map(Listener::to_string)).join(", "),
    );
    let accepted = service
        .announce_ready(&engine.settings())
        .and_then(|()| accept_until_stopped(&mut poll, &listeners, &mut workers));
    service.announce_stopping();
    tracing::info!("shutting down");
    drop(listeners);
    engine.request_shutdown();
    workers.stop().and(accepted)
}

fn accept_until_stopped(
    poll: &mut Poll,
    listeners: &[Listener],
    workers: &mut Workers,
) -> Result<()> {
    let mut events = Events::with_capacity(16);
    let mut next_warning = Instant::now();
    while !events.iter().any(|event| event.token() == STOP) {
        let now = Instant::now();
        for listener in listeners {
            let error = listener.accept_all(|arrival| workers.deal(arrival));
            // Without a free descriptor, clients wait in the system's queue until the next tick.
            if error.kind() != ErrorKind::WouldBlock && now >= next_warning {
                next_warning = now + Duration::from_secs(10);
                tracing::warn!("cannot accept a client on {listener} for now: {error}");
            }
        }
        match poll.poll(&mut events, Some(TICK)) {
            Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error.into()),
            _ => {}
        }
    }
    Ok(())
}

struct Stopper(UnixStream);

impl Wake for Stopper {
    fn wake(self: Arc<Self>) {
        if let Err(error) = (&self.0).write_all(&[0]) {
            tracing::error!("cannot begin to shut down: {error}");
        }
    }
}

/// Makes signals and `SHUTDOWN` show as a `STOP` event, for as long as the result is kept.
fn watch_for_stop(poll: &Poll, engine: &Engine) -> Result<UnixStream> {
    let (signals, sender) = UnixStream::pair()?;
    let source = &mut SourceFd(&signals.as_raw_fd());
    poll.registry().register(source, STOP, Interest::READABLE)?;
    for signal in [SIGTERM, SIGINT] {
        signal_hook::low_level::pipe::register(signal, sender.try_clone()?)?;
    }
    // Redis outlives its terminal, and a file-size limit should fail a write like a full disk.
    for ignored in [SIGHUP, SIGXFSZ] {
        signal_hook::flag::register(ignored, Arc::default())?;
    }
    engine.on_shutdown(Arc::new(Stopper(sender)).into());
    Ok(signals)
}

/// A thread that died would leave its clients hanging and a command half done. The journal has
/// every acknowledged write, so a restart is the safe way on.
fn abort_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
}

/// Raises the limit on open files as far as it goes, and lowers `maxclients` to fit within it.
fn fit_descriptor_limit(settings: &mut Settings) -> Result<()> {
    let limit = rlimit::increase_nofile_limit(u64::MAX)?;
    let threads = Workers::wanted(settings).min(limit as usize) as u64;
    let room = limit
        .saturating_sub(RESERVED_DESCRIPTORS + threads * DESCRIPTORS_PER_THREAD)
        .max(1);
    if room < settings.maxclients as u64 {
        tracing::warn!("'maxclients' is lowered to {room}, since only {limit} files may be open");
        settings.maxclients = room as usize;
    }
    Ok(())
}
