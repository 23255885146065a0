//! The HTTP port of a standalone node.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use holdover_testkit::{Port, eventually};

use super::Watched;
use crate::refusal;

#[test]
fn metrics_follow_the_traffic() {
    let watched = Watched::start(&[]);
    let mut client = watched.node.client();
    client.run_all(&["SET a secret", "GET a", "GET none", "SET b 1 PX 1"]);
    client.run_all(&["PING"; 300]);
    eventually("the key expires", || {
        watched.metric("expired_keys_total") == 1.0
    });
    for (name, value) in [
        ("mode{mode=\"standalone\"}", 1.0),
        ("keys", 1.0),
        ("hits_total{tier=\"memory\"}", 1.0),
        ("misses_total", 1.0),
        ("pending", 0.0),
    ] {
        assert_eq!(watched.metric(name), value, "{name}");
    }
    assert!(watched.metric("command_duration_seconds_count") > 0.0);
    assert!(watched.metric("disk_bytes") > 0.0);
    assert_eq!(watched.get("/healthz"), "ok standalone\n");
    assert!(!watched.get("/status.json").contains("secret"));
}

#[test]
fn alerts_and_docs_name_only_real_metrics() {
    let metrics = Watched::start(&["--maxmemory", "1gb"]).get("/metrics");
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
    for file in ["packaging/alerts.yml", "docs/operating.md"] {
        let text = std::fs::read_to_string(format!("{root}/{file}")).unwrap();
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        for name in words.filter(|word| word.starts_with("holdover_")) {
            assert!(
                metrics.contains(&format!("# TYPE {name} ")),
                "{name} in {file}"
            );
        }
    }
}

#[test]
fn a_password_guards_all_but_health_and_follows_config_set() {
    let watched = Watched::start(&["--requirepass", "open:sesame"]);
    let status = |path: &str, login: &str| {
        let header = format!("Authorization: Basic {}\r\n", BASE64_STANDARD.encode(login));
        watched.request(&format!("GET {path}"), &header).0
    };
    assert_eq!(watched.request("GET /healthz", "").0, 200);
    for path in ["/", "/status.json", "/metrics"] {
        let (code, response) = watched.request(&format!("GET {path}"), "");
        assert!(
            code == 401 && response.contains("www-authenticate: Basic"),
            "{response}"
        );
        let logins = [
            ":open:sesame",
            "default:open:sesame",
            "other:open:sesame",
            ":open",
            ":",
            "",
        ];
        assert_eq!(
            logins.map(|login| status(path, login)),
            [200, 200, 401, 401, 401, 401]
        );
    }
    watched
        .node
        .client()
        .run_all(&["AUTH open:sesame", "CONFIG SET requirepass new"]);
    assert_eq!(
        [status("/", ":open:sesame"), status("/", ":new")],
        [401, 200]
    );
}

#[test]
fn the_port_is_read_only_and_answers_no_other_site() {
    let watched = Watched::start(&[]);
    for (line, host, status) in [
        ("GET /", "127.0.0.1:1", 200),
        ("HEAD /", "[::1]:1", 200),
        ("POST /", "localhost", 405),
        ("GET /../Cargo.toml", "localhost", 404),
        ("GET /status.json", "site.example", 403),
        ("GET /metrics", "site.example", 200),
        ("GET  / /", "localhost", 400),
    ] {
        assert_eq!(
            watched.request(line, &format!("Host: {host}\r\n")).0,
            status,
            "{line} at {host}"
        );
    }
}

#[test]
fn stalled_and_oversized_requests_hold_up_nobody() {
    let watched = Watched::start(&[]);
    let mut stalled: Vec<_> = (0..8)
        .map(|_| TcpStream::connect(watched.http.address()).unwrap())
        .collect();
    stalled[0].write_all(b"GET /").unwrap();
    _ = stalled[1].write_all(&[&b"GET / HTTP/1.1\r\nX: "[..], &[b'a'; 20_000]].concat());
    let mut answer = [0; 12];
    if stalled[1].read_exact(&mut answer).is_ok() {
        assert_eq!(&answer, b"HTTP/1.1 431");
    }
    assert_eq!(watched.get("/healthz"), "ok standalone\n");
    assert_eq!(watched.node.client().run("PING"), "PONG");
}

#[test]
fn bad_settings_stop_start_up() {
    let port = Port::reserve();
    let number = port.number().to_string();
    assert!(
        refusal(&["--http-port", &number, "--http-bind", "0.0.0.0"]).contains("without a password")
    );
    let _taken = TcpListener::bind(port.address()).unwrap();
    assert!(refusal(&["--http-port", &number]).contains("already in use"));
    for url in [
        "ftp://127.0.0.1/token",
        "http://127.0.0.1:99999/token",
        "http://127.0.0.1/a token",
    ] {
        let log = refusal(&["--webhook", url]);
        assert!(log.contains("webhook") && !log.contains("token"), "{log}");
    }
}
