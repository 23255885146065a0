//! One connection of the load, which checks every reply.

use std::io::{Read, Write};
use std::net::TcpStream;

use holdover_resp::FrameScanner;
use holdover_testkit::{PATIENCE, Server};

use super::Workload;

/// Sends a batch of requests, and takes all their replies before the next.
pub struct Connection {
    pub stream: TcpStream,
    requests: Vec<u8>,
    /// How the awaited replies must start, one after another.
    expected: Vec<u8>,
    /// The bounds of each in `expected`.
    bounds: Vec<usize>,
    answered: usize,
    input: Vec<u8>,
    input_len: usize,
    scanner: FrameScanner,
}

/// A socket to `server` that sends at once and does not wait for ever.
pub fn connect(server: &Server) -> TcpStream {
    let stream = TcpStream::connect(server.address()).expect("connect");
    stream.set_nodelay(true).expect("set TCP_NODELAY");
    stream
        .set_read_timeout(Some(PATIENCE))
        .expect("set a timeout");
    stream
        .set_write_timeout(Some(PATIENCE))
        .expect("set a timeout");
    stream
}

impl Connection {
    pub fn new(server: &Server) -> Self {
        Self {
            stream: connect(server),
            requests: Vec::new(),
            expected: Vec::new(),
            bounds: vec![0],
            answered: 0,
            input: vec![0; 16 * 1024],
            input_len: 0,
            scanner: FrameScanner::new(),
        }
    }

    /// Sends the steps of `workload` for each of `indices`, and says how many requests that was.
    pub fn send(&mut self, workload: &Workload, indices: impl Iterator<Item = u32>) -> usize {
        self.requests.clear();
        self.expected.clear();
        self.bounds.truncate(1);
        self.answered = 0;
        for numbers in indices.map(|index| workload.numbers(index)) {
            for step in &workload.steps {
                step.request.write(&mut self.requests, &numbers);
                step.reply.write(&mut self.expected, &numbers);
                self.bounds.push(self.expected.len());
            }
        }
        self.stream
            .write_all(&self.requests)
            .expect("send requests");
        self.bounds.len() - 1
    }

    /// Reads once, and says whether the batch is now answered.
    pub fn receive(&mut self) -> bool {
        let length = self
            .stream
            .read(&mut self.input[self.input_len..])
            .expect("read replies");
        assert!(length > 0, "the server closed the connection");
        self.input_len += length;
        if self.input_len == self.input.len() {
            self.input.resize(self.input_len * 2, 0);
        }
        let mut start = 0;
        while start < self.input_len {
            let rest = &self.input[start..self.input_len];
            let Some(length) = self.scanner.scan(rest).expect("a well-formed reply") else {
                break;
            };
            self.check(&rest[..length]);
            self.answered += 1;
            start += length;
        }
        if start > 0 {
            self.input.copy_within(start..self.input_len, 0);
            self.input_len -= start;
        }
        self.answered == self.bounds.len() - 1
    }

    fn check(&self, reply: &[u8]) {
        let expected = &self.expected[self.bounds[self.answered]..self.bounds[self.answered + 1]];
        let head = |bytes: &[u8]| bytes[..bytes.len().min(160)].escape_ascii().to_string();
        assert!(
            reply.starts_with(expected),
            "reply {} is \"{}\", not \"{}\", in the batch \"{}\"",
            self.answered,
            head(reply),
            head(expected),
            head(&self.requests),
        );
    }
}
