//! The bytes between clients, the sidecar and its upstream, over each kind of connection.

use std::thread;

use holdover_testkit::{Certificates, Client, Flavor, Holdover, Redis, Value};

use crate::BINARY;

/// On both sides of each length at which a request or a reply is buffered in another way.
const LENGTHS: [usize; 12] = [
    5, 500, 4090, 8100, 8200, 16_384, 16_600, 32_700, 33_000, 250_000, 270_000, 1_100_000,
];

/// Writes values and reads them back, in one pipeline and one by one.
fn exchange(mut client: Client, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut lengths = [LENGTHS, LENGTHS].concat();
    random.shuffle(&mut lengths);
    let pairs = Vec::from_iter(lengths.iter().enumerate().map(|(number, &length)| {
        let policy = ["held", "strict"][number % 2];
        let key = format!("{policy}:{seed}:{number}");
        let value = key.repeat(length.div_ceil(key.len()))[..length].to_owned();
        (key, value)
    }));
    let commands = pairs.iter().flat_map(|(key, value)| {
        [
            vec!["SET", key, value, "EX", "100"],
            vec!["GET", key],
            vec!["PING"],
        ]
    });
    let replies = client.pipeline(&Vec::from_iter(commands));
    let is = |reply: &Value, text: &str| *reply == text;
    for ((key, value), replies) in pairs.iter().zip(replies.chunks(3)) {
        assert!(is(&replies[0], "OK") && is(&replies[2], "PONG"), "{key}");
        assert!(is(&replies[1], value), "{key}, in the pipeline");
        assert!(is(&client.call(&["GET", key]), value), "{key}, alone");
    }
}

fn exchange_under_each_driver(url: &str, flags: &[&str]) {
    for driver in ["poll", "auto"] {
        let own = ["--io-driver", driver, "--threads", "2"];
        let policy = ["--strict", "strict:*", "--upstream-timeout", "20000"];
        let holdover = Holdover::sidecar(BINARY, url, &[flags, &own, &policy].concat());
        thread::scope(|scope| {
            for seed in 0..3 {
                let client = holdover.client();
                scope.spawn(move || exchange(client, seed));
            }
        });
        assert!(!holdover.log().contains("fallback"));
    }
}

#[test]
fn values_of_every_length_cross_tcp_and_unix_sockets_whole() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket").display().to_string();
    let redis = Redis::start(Flavor::Redis, &["--unixsocket", &path]);
    exchange_under_each_driver(&redis.url(), &[]);
    exchange_under_each_driver(&format!("unix://{path}"), &[]);
}

#[test]
fn values_of_every_length_cross_tls_whole() {
    let certificates = Certificates::generate();
    let (_redis, port) = certificates.start_redis(Flavor::Valkey, &["--tls-auth-clients", "no"]);
    exchange_under_each_driver(
        &format!("rediss://localhost:{}", port.number()),
        &["--upstream-ca-file", &certificates.ca],
    );
}
