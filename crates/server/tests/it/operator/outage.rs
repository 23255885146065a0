//! What an operator sees before, during and after an outage of a real Redis.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use holdover_testkit::{Flavor, Port, Proxy, Redis, eventually};
use serde_json::{Value, json};

use super::Watched;

fn sidecar(url: &str, args: &[&str]) -> Watched {
    let watched = Watched::start(&[&["--upstream", url], args].concat());
    watched.node.wait_for_mode("normal");
    watched
}

#[test]
fn following_the_readiness_advice_mends_the_outage() {
    let mut redis = Redis::start(Flavor::Redis, &[]);
    redis
        .client()
        .run("MSET login:k3j4h5 secret login:z9y8x7 secret");
    let traffic = [
        "INCR ratelimit:17",
        "GET login:k3j4h5",
        "SET page:1 html",
        "GET page:1",
    ];
    let before = sidecar(&redis.url(), &[]);
    for line in traffic {
        before.node.client().run(line);
    }
    let report = before.json(&["readiness"]);
    assert_eq!(
        [&report["commands"], &report["refused"], &report["missed"]],
        [4, 1, 1],
        "{report}"
    );
    let flags = [0, 1].map(|row| {
        report["prefixes"][row]["advice"][0]["flag"]
            .as_str()
            .unwrap()
    });
    assert_eq!(flags, ["--local 'ratelimit:*'", "--mirror 'login:*'"]);
    let (text, page) = (before.tool(&["readiness"]), before.get("/status.json"));
    assert!(
        text.contains("would answer 50% of the 4 commands") && text.contains(flags[0]),
        "{text}"
    );
    assert!(page.contains("login:*") && !page.contains("k3j4h5") && !page.contains("secret"));

    let words: Vec<_> = flags
        .iter()
        .flat_map(|flag| flag.split(' '))
        .map(|word| word.trim_matches('\''))
        .collect();
    let after = sidecar(&redis.url(), &words);
    eventually("the mirror is ready", || {
        after.metric("mirror_ready") == 1.0
    });
    let mut client = after.node.client();
    for line in traffic {
        client.run(line);
    }
    assert_eq!(after.json(&["readiness"])["answered_share"], 1.0);
    redis.kill();
    after.node.wait_for_mode("fallback");
    assert_eq!(client.run("GET login:z9y8x7"), "secret");
    assert!(client.run("INCR ratelimit:18") == 1);
}

#[test]
fn past_its_limit_of_prefixes_readiness_keeps_the_busiest_and_the_totals() {
    let redis = Redis::start(Flavor::Redis, &[]);
    let watched = sidecar(&redis.url(), &["--threads", "1"]);
    let mut client = watched.node.client();
    client.run_all(&["INCR busy:1"; 20]);
    let letters = || 'g'..='z';
    let quiet = letters().flat_map(|a| letters().map(move |b| format!("INCR {a}{b}:1")));
    // Slowly enough that each is counted, and none stands for others in a sample.
    for lines in Vec::from_iter(quiet.take(150)).chunks(90) {
        client.run_all(lines);
        std::thread::sleep(std::time::Duration::from_millis(1100));
    }
    let report = watched.json(&["readiness"]);
    let prefixes = report["prefixes"].as_array().unwrap();
    assert!((90..=128).contains(&prefixes.len()), "{report}");
    assert_eq!(prefixes[0]["advice"][0]["flag"], "--local 'busy:*'");
    assert_eq!([&report["commands"], &report["refused"]], [170; 2]);
}

#[test]
fn a_drill_is_a_real_fallback_that_ends_by_itself_or_when_told() {
    let redis = Redis::start(Flavor::Redis, &[]);
    let watched = sidecar(&redis.url(), &[]);
    assert!(
        watched
            .tool_with(&["drill", "3601"], &[])
            .unwrap_err()
            .contains("3600")
    );
    watched.tool(&["drill", "600"]);
    watched.node.wait_for_mode("fallback");
    watched
        .node
        .client()
        .run_all(&["SET a 1", "INCR b", "GET a"]);
    eventually("the read counts", || {
        watched.metric("hits_total{tier=\"memory\"}") == 1.0
    });
    assert_eq!(
        ["drill", "pending", "refused"].map(|name| watched.metric(name)),
        [1.0; 3]
    );
    assert_eq!(watched.get("/healthz"), "ok fallback\n");
    assert!(watched.tool(&["status"]).contains("a drill"));
    assert!(redis.client().run("EXISTS a") == 0);
    assert_eq!(watched.json(&["drill", "0", "--wait"])["replayed"], 1);
    assert_eq!(redis.client().run("GET a"), "1");

    watched.tool(&["drill", "1", "--wait"]);
    let modes = watched.json(&["status"])["modes"]
        .as_array()
        .unwrap()
        .clone();
    let drills = modes.iter().filter(|change| {
        change["cause"].as_str().unwrap().contains("rehearsed") && change["mode"] == "fallback"
    });
    assert_eq!(
        (drills.count(), &modes.last().unwrap()["mode"]),
        (2, &json!("normal"))
    );
}

#[test]
fn conflicts_are_listed_whole_and_as_harmless_text() {
    const KEYS: usize = 600;
    let redis = Redis::start(Flavor::Redis, &[]);
    let proxy = Proxy::start(redis.port());
    let watched = sidecar(&proxy.url(), &[]);
    assert_eq!(
        [
            watched.tool(&["conflicts"]),
            watched.tool(&["conflicts", "--json"])
        ],
        ["No conflicts are on record.\n", ""]
    );
    let set_all = |value: &str| {
        Vec::from_iter((0..KEYS).map(|n| ["SET".into(), format!("k{n}"), value.to_owned()]))
    };
    watched.node.client().pipeline(&set_all("first"));
    proxy.cut();
    watched.node.wait_for_mode("fallback");
    watched.node.client().pipeline(&set_all("\x1b[2Jours"));
    redis.client().pipeline(&set_all("theirs"));
    proxy.heal();
    watched.node.wait_for_recovery();

    let lines = watched.tool(&["conflicts", "--json"]);
    let conflicts: Vec<Value> = lines
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(
        (conflicts.len(), watched.metric("conflicts")),
        (KEYS, KEYS as f64)
    );
    assert_eq!(
        ["key", "reason", "value"].map(|name| &conflicts[0][name]),
        ["k0", "changed", "\x1b[2Jours"]
    );
    let text = watched.tool(&["conflicts"]);
    assert!(text.contains("[2Jours") && !text.contains('\x1b'));
}

/// The head and the body of the next post, and its connection.
fn receive(listener: &TcpListener) -> (String, Value, TcpStream) {
    let mut accepted = None;
    eventually("a post arrives", || {
        accepted = listener.accept().ok();
        accepted.is_some()
    });
    let (mut reader, mut head) = (BufReader::new(accepted.unwrap().0), String::new());
    while reader.read_line(&mut head).unwrap() > 2 {}
    let length = head
        .lines()
        .find_map(|line| line.strip_prefix("content-length: "))
        .unwrap();
    let body = serde_json::from_reader(reader.by_ref().take(length.parse().unwrap())).unwrap();
    (head, body, reader.into_inner())
}

#[test]
fn the_webhook_hears_each_change_in_order_and_holds_up_nothing() {
    let port = Port::reserve();
    let listener = TcpListener::bind(port.address()).unwrap();
    listener.set_nonblocking(true).unwrap();
    let mut redis = Redis::start(Flavor::Redis, &[]);
    let watched = sidecar(
        &redis.url(),
        &[
            "--webhook",
            &format!("http://me:p%40ss@{}/hook?token", port.address()),
        ],
    );
    redis.kill();
    let (head, first, mut unanswered) = loop {
        let mut post = receive(&listener);
        if post.1["mode"] == "fallback" {
            break post;
        }
        post.2
            .write_all(b"HTTP/1.1 204 No Content\r\n\r\n")
            .unwrap();
    };
    assert!(
        head.starts_with("POST /hook?token HTTP/1.1") && head.contains("Basic bWU6cEBzcw=="),
        "{head}"
    );
    assert_eq!(first["previous"], "normal");

    assert_eq!(watched.node.client().run("SET a 1"), "OK");
    redis.restart();
    watched.node.wait_for_recovery();
    _ = unanswered.write_all(b"HTTP/1.1 503 Busy\r\ncontent-length: 0\r\n\r\n");
    let modes = std::iter::repeat_with(|| {
        let (_, body, mut socket) = receive(&listener);
        socket
            .write_all(b"HTTP/1.1 204 No Content\r\n\r\n")
            .unwrap();
        body["mode"].clone()
    });
    assert_eq!(
        Vec::from_iter(modes.take(3)),
        ["fallback", "recovering", "normal"]
    );
    assert!(!watched.node.log().contains("token"));
}

#[test]
fn after_three_failed_posts_the_next_change_follows() {
    let port = Port::reserve();
    let listener = TcpListener::bind(port.address()).unwrap();
    listener.set_nonblocking(true).unwrap();
    let redis = Redis::start(Flavor::Redis, &[]);
    let webhook = format!("http://{}/", port.address());
    let watched = sidecar(
        &redis.url(),
        &["--webhook", &webhook, "--upstream-timeout", "20000"],
    );
    watched.tool(&["drill", "1"]);
    let modes = std::iter::repeat_with(|| {
        let (_, body, mut socket) = receive(&listener);
        socket
            .write_all(b"HTTP/1.1 503 Busy\r\ncontent-length: 0\r\n\r\n")
            .unwrap();
        body["mode"].clone()
    });
    assert_eq!(modes.take_while(|mode| mode == "fallback").count(), 3);
    let log = watched.node.log();
    assert!(
        log.contains("not told of the change to fallback: it answered 503"),
        "{log}"
    );
}
