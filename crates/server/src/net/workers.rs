//! The threads that run the event loops.

use std::io;
use std::num::NonZero;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, ensure};
use holdover::{Node, UpstreamEar};
use holdover_engine::settings::IoDriver;
use holdover_engine::{Engine, Settings};
use socket2::Socket;

use super::driver::{self, Driver};
use super::event_loop::EventLoop;
use super::listener::Arrival;
use super::mailbox::Mailbox;

const MAX_THREADS: usize = 1024;

pub struct Workers {
    threads: Vec<(Arc<Mailbox>, JoinHandle<io::Result<()>>)>,
    next: usize,
    driver: &'static str,
}

impl Workers {
    /// How many the settings ask for.
    pub fn wanted(settings: &Settings) -> usize {
        match settings.threads {
            0 => thread::available_parallelism()
                .map_or(1, NonZero::get)
                .min(MAX_THREADS),
            count => count,
        }
    }

    pub fn start(node: &Node) -> Result<Self> {
        let count = Self::wanted(&node.engine().settings());
        ensure!(
            count <= MAX_THREADS,
            "'threads' must be at most {MAX_THREADS}"
        );
        let mut workers = Self {
            threads: Vec::new(),
            next: 0,
            driver: "",
        };
        for index in 0..count {
            workers
                .spawn(index, node)
                .context("cannot start a thread for clients")?;
        }
        Ok(workers)
    }

    fn spawn(&mut self, index: usize, node: &Node) -> Result<()> {
        let (mailbox, ear) = Mailbox::new()?;
        let (report, started) = mpsc::channel();
        let worker = Worker {
            engine: node.engine().clone(),
            upstream: node.upstream_ear(),
            mailbox: mailbox.clone(),
            ear,
            report,
        };
        let thread = thread::Builder::new()
            .name(format!("clients-{index}"))
            // As much as a main thread has, for scripts and deeply nested replies.
            .stack_size(8 << 20)
            .spawn(|| worker.choose_driver())?;
        match started.recv() {
            Ok(driver) => self.driver = driver,
            Err(_) => return join(thread),
        }
        self.threads.push((mailbox, thread));
        Ok(())
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.threads.len()
    }

    /// The name of their driver.
    pub fn driver(&self) -> &'static str {
        self.driver
    }

    /// Gives a client to the next thread in turn.
    pub fn deal(&mut self, arrival: Arrival) {
        self.next = (self.next + 1) % self.threads.len();
        self.threads[self.next]
            .0
            .post(|mail| mail.arrivals.push(arrival));
    }

    /// Lets clients have the replies that they are owed, and ends the threads.
    pub fn stop(self) -> Result<()> {
        for (mailbox, _) in &self.threads {
            mailbox.post(|mail| mail.must_stop = true);
        }
        self.threads
            .into_iter()
            .try_for_each(|(_, thread)| join(thread))
    }
}

fn join(thread: JoinHandle<io::Result<()>>) -> Result<()> {
    Ok(thread.join().ok().context("a thread panicked")??)
}

struct Worker {
    engine: Arc<Engine>,
    upstream: Option<UpstreamEar>,
    mailbox: Arc<Mailbox>,
    ear: Socket,
    /// Takes the driver's name once the loop is ready.
    report: mpsc::Sender<&'static str>,
}

impl Worker {
    fn choose_driver(self) -> io::Result<()> {
        let choice = self.engine.settings().io_driver;
        if choice != IoDriver::Poll {
            #[cfg(target_os = "linux")]
            let error = match driver::Uring::new() {
                Ok(driver) => return self.serve(driver),
                Err(error) => error,
            };
            #[cfg(not(target_os = "linux"))]
            let error = "only Linux has it";
            let reason = format!("io_uring is not available: {error}");
            if choice == IoDriver::Uring {
                return Err(io::Error::other(reason));
            }
            tracing::debug!("{reason}");
        }
        self.serve(driver::Poll::new()?)
    }

    fn serve<D: Driver>(self, driver: D) -> io::Result<()> {
        let event_loop = EventLoop::new(
            driver,
            self.engine.clone(),
            self.upstream,
            self.mailbox,
            self.ear,
        )?;
        _ = self.report.send(D::NAME);
        event_loop
            .run()
            .inspect_err(|_| self.engine.request_shutdown())
    }
}
