//! The real binary in front of real Redis and Valkey processes.

mod cluster;
mod coherence;
mod copies;
mod fallback;
mod formats;
mod managed;
mod mirror;
mod passing;
mod recovery;
mod replay;
mod replayed;
mod scale;
mod soak;
mod tracking;
mod wires;

use holdover_testkit::{Client, Flavor, Holdover, Proxy, Redis, Value};

use crate::BINARY;

/// A sidecar whose way to the upstream can be cut, and a client of it.
struct Node {
    holdover: Holdover,
    proxy: Proxy,
    client: Client,
}

impl Node {
    fn start(redis: &Redis, args: &[&str]) -> Self {
        Self::start_from(BINARY, redis, args)
    }

    fn start_from(binary: &str, redis: &Redis, args: &[&str]) -> Self {
        let proxy = Proxy::start(redis.port());
        // On a busy machine a healthy upstream can be silent for a second.
        let patience: &[&str] = if args.contains(&"--upstream-timeout") {
            &[]
        } else {
            &["--upstream-timeout", "20000"]
        };
        let holdover = Holdover::sidecar(binary, &proxy.url(), &[args, patience].concat());
        Self {
            client: holdover.client(),
            holdover,
            proxy,
        }
    }

    #[track_caller]
    fn run(&mut self, line: &str) -> Value {
        self.client.run(line)
    }

    /// Runs commands that must not fail.
    #[track_caller]
    fn accept(&mut self, lines: &[&str]) {
        for line in lines {
            let reply = self.run(line);
            assert!(reply.as_error().is_none(), "{line}: {reply:?}");
        }
    }

    #[track_caller]
    fn assert_refused(&mut self, line: &str, words: &str) {
        let reply = self.run(line);
        let is_refusal =
            |error: &str| error.starts_with("LOADING holdover:") && error.contains(words);
        assert!(
            reply.as_error().is_some_and(is_refusal),
            "{line}: {reply:?}"
        );
    }

    fn cut(&self) {
        self.proxy.cut();
        self.holdover.wait_for_mode("fallback");
    }

    fn heal(&self) {
        self.proxy.heal();
        self.holdover.wait_for_recovery();
    }

    /// `kill -9`, and a new start.
    fn crash(&mut self) {
        self.holdover.restart();
        self.client = self.holdover.client();
    }

    fn number(&self, field: &str) -> u64 {
        self.holdover.info(field).parse().unwrap()
    }
}

fn start(flavor: Flavor, args: &[&str]) -> (Redis, Node) {
    let redis = Redis::start(flavor, &[]);
    let node = Node::start(&redis, args);
    (redis, node)
}

const FLAVORS: [Flavor; 2] = [Flavor::Redis, Flavor::Valkey];

fn pause(millis: u64) {
    std::thread::sleep(std::time::Duration::from_millis(millis));
}
