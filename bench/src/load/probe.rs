//! Latency, from requests that go out at a steady pace whether or not the last was answered, so
//! that a stall counts for every request that it holds up.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use holdover_testkit::Server;

use super::Workload;
use super::connection::connect;

/// With the system's timer slack, this gives about 10,000 requests a second.
const PAUSE: Duration = Duration::from_micros(40);

/// How long each request waited, in rising order.
pub struct Latencies(Vec<Duration>);

impl Latencies {
    /// The wait, in nanoseconds, that this share of the requests did not exceed.
    pub fn quantile(&self, share: f64) -> f64 {
        let rank = (self.0.len() as f64 * share).ceil() as usize;
        self.0[rank - 1].as_nanos() as f64
    }
}

/// Probes `server` with the first step of `workload`, whose reply is one line, while `work` runs.
pub fn latency_during<T>(
    server: &Server,
    workload: &Workload,
    work: impl FnOnce() -> T,
) -> (Latencies, T) {
    let stream = &connect(server);
    let (sent, awaited) = mpsc::channel();
    std::thread::scope(|scope| {
        let (keep_going, stop) = mpsc::channel();
        scope.spawn(move || send(stream, workload, &sent, &stop));
        let receiver = scope.spawn(move || receive(stream, workload, &awaited));
        let outcome = work();
        drop(keep_going);
        (receiver.join().expect("the probe's replies"), outcome)
    })
}

fn send(mut stream: &TcpStream, workload: &Workload, sent: &Sender<Instant>, stop: &Receiver<()>) {
    let mut request = Vec::new();
    loop {
        request.clear();
        let numbers = workload.numbers(fastrand::u32(..workload.len()));
        workload.steps[0].request.write(&mut request, &numbers);
        sent.send(Instant::now())
            .expect("the probe's replies are awaited");
        stream.write_all(&request).expect("send a probe");
        if stop.recv_timeout(PAUSE) != Err(RecvTimeoutError::Timeout) {
            return;
        }
    }
}

fn receive(stream: &TcpStream, workload: &Workload, awaited: &Receiver<Instant>) -> Latencies {
    let (mut input, mut reply, mut expected) = (BufReader::new(stream), Vec::new(), Vec::new());
    workload.steps[0]
        .reply
        .write(&mut expected, &workload.numbers(0));
    let wait = |sent: Instant| {
        reply.clear();
        input
            .read_until(b'\n', &mut reply)
            .expect("a reply to a probe");
        assert!(
            reply.starts_with(&expected),
            "a probe got \"{}\"",
            reply.escape_ascii()
        );
        sent.elapsed()
    };
    let mut waits: Vec<_> = awaited.iter().map(wait).collect();
    waits.sort();
    Latencies(waits)
}
