//! The load generator: one thread, many pipelined connections.

mod connection;
mod probe;
mod workload;

use std::time::{Duration, Instant};

use holdover_testkit::{PATIENCE, Server};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};

use crate::machine::{cpu_time, settled_cpu_time};
use connection::Connection;
pub use probe::latency_during;
pub use workload::{Step, Workload, bulk, value};

/// How many connections a measured load has.
pub const CONNECTIONS: usize = 50;

/// What one round cost.
pub struct Sample {
    pub requests: f64,
    pub wall: Duration,
    pub cpu: Duration,
}

impl Sample {
    /// Requests for each second of the server's CPU time.
    pub fn per_cpu_second(&self) -> f64 {
        self.requests / self.cpu.as_secs_f64()
    }

    /// Requests for each second on the clock.
    pub fn per_second(&self) -> f64 {
        self.requests / self.wall.as_secs_f64()
    }
}

/// Sends the whole of `workload` in order, as fast as one connection can.
pub fn fill(server: &Server, workload: &Workload) -> Duration {
    // Larger batches would leave the server with buffers that count as its memory.
    const BATCH_BYTES: usize = 128 * 1024;
    let step = &workload.steps[0];
    let depth = BATCH_BYTES.div_ceil(step.request.len().max(step.reply.len()));
    Load::new(server, workload, 1, depth.min(1024)).sweep().wall
}

/// Connections to one server, each of which keeps `depth` requests in flight.
pub struct Load<'a> {
    workload: &'a Workload,
    process: u32,
    connections: Vec<Connection>,
    epoll: Epoll,
    /// How often a batch repeats the workload's steps.
    repeats: usize,
    random: fastrand::Rng,
}

impl<'a> Load<'a> {
    pub fn new(server: &Server, workload: &'a Workload, connections: usize, depth: usize) -> Self {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).expect("an epoll instance");
        let connections: Vec<_> = (0..connections).map(|_| Connection::new(server)).collect();
        for (index, connection) in connections.iter().enumerate() {
            let interest = EpollEvent::new(EpollFlags::EPOLLIN, index as u64);
            epoll
                .add(&connection.stream, interest)
                .expect("watch a socket");
        }
        let repeats = depth.div_ceil(workload.steps.len());
        let random = fastrand::Rng::with_seed(1);
        Self {
            workload,
            process: server.id(),
            connections,
            epoll,
            repeats,
            random,
        }
    }

    /// A load whose connections have all been used once.
    pub fn warmed(server: &Server, workload: &'a Workload, depth: usize) -> Self {
        let mut load = Self::new(server, workload, workload.connections, depth);
        load.run_for(Duration::ZERO);
        settled_cpu_time(load.process);
        load
    }

    /// Runs on random keys for about `length`.
    pub fn measure(&mut self, length: Duration) -> Sample {
        self.sample(|load| load.run_for(length))
    }

    /// Runs once over every key, in order.
    pub fn sweep(&mut self) -> Sample {
        let mut indices = 0..self.workload.len();
        self.sample(|load| {
            let (workload, repeats) = (load.workload, load.repeats);
            load.run(|connection| connection.send(workload, indices.by_ref().take(repeats)))
        })
    }

    fn sample(&mut self, run: impl FnOnce(&mut Self) -> usize) -> Sample {
        let (cpu_before, start) = (cpu_time(self.process), Instant::now());
        let requests = run(self) as f64;
        let wall = start.elapsed();
        Sample {
            requests,
            wall,
            cpu: settled_cpu_time(self.process) - cpu_before,
        }
    }

    /// Every connection sends at least one batch.
    fn run_for(&mut self, length: Duration) -> usize {
        let (workload, repeats, mut random) = (self.workload, self.repeats, self.random.fork());
        let (mut unused, end) = (self.connections.len(), Instant::now() + length);
        self.run(|connection| {
            if unused == 0 && Instant::now() >= end {
                return 0;
            }
            unused = unused.saturating_sub(1);
            connection.send(workload, (0..repeats).map(|_| random.u32(..workload.len())))
        })
    }

    /// Has each idle connection `send` until that sends nothing, and counts the requests.
    fn run(&mut self, mut send: impl FnMut(&mut Connection) -> usize) -> usize {
        let mut total = 0;
        let mut resume = |connection: &mut Connection| {
            let requests = send(connection);
            total += requests;
            usize::from(requests > 0)
        };
        let mut busy: usize = self.connections.iter_mut().map(&mut resume).sum();
        let mut events = [EpollEvent::empty(); CONNECTIONS];
        let timeout = EpollTimeout::try_from(PATIENCE).expect("a timeout that epoll takes");
        while busy > 0 {
            let ready = self
                .epoll
                .wait(&mut events, timeout)
                .expect("wait for replies");
            assert!(ready > 0, "the server has stopped answering");
            for event in &events[..ready] {
                let connection = &mut self.connections[event.data() as usize];
                if connection.receive() {
                    busy = busy - 1 + resume(connection);
                }
            }
        }
        total
    }
}
