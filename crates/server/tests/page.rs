//! The status page in headless Chromium. It needs `chromium` on the path: `cargo xtask page`.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use holdover_testkit::{Flavor, Holdover, Port, Redis};

/// The page once its script has run, without the script's own text.
fn render(url: &str) -> String {
    let profile = tempfile::tempdir().unwrap();
    let is_root = profile.path().metadata().unwrap().uid() == 0;
    let output = Command::new("chromium")
        .args([
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-sync",
        ])
        .args([
            "--disable-background-networking",
            "--disable-component-update",
        ])
        .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        .args(is_root.then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", profile.path().display()))
        .args(["--virtual-time-budget=500", "--dump-dom", url])
        .output()
        .expect("chromium is on the path");
    let page = String::from_utf8(output.stdout).unwrap();
    page.split("<style>").next().unwrap().into()
}

#[test]
fn the_page_follows_an_outage_and_shows_no_data() {
    let (mut redis, http) = (Redis::start(Flavor::Redis, &[]), Port::reserve());
    let args = [
        "--http-port",
        &http.number().to_string(),
        "--requirepass",
        "sesame",
    ];
    let node = Holdover::sidecar(env!("CARGO_BIN_EXE_holdover"), &redis.url(), &args);
    let url = format!("http://default:sesame@{}/", http.address());
    let mut client = node.client();
    client.run("AUTH sesame");
    client.run_all(&["INCR ratelimit:k3j4h5", "SET <img>:1 private"]);

    let page = render(&url);
    for shown in [
        "id=\"mode\">normal<",
        "<code>--local 'ratelimit:*'</code>",
        "answer 50% of the 2",
        "<polyline",
    ] {
        assert!(page.contains(shown), "no {shown} in {page}");
    }
    assert!(
        ["<img", "k3j4h5", "private"]
            .iter()
            .all(|hidden| !page.contains(hidden)),
        "{page}"
    );

    redis.kill();
    node.wait_for_mode("fallback");
    client.run("SET a 1");
    let page = render(&url);
    assert!(
        page.contains("id=\"mode\">fallback<") && page.contains("<dt>Pending</dt><dd>1</dd>"),
        "{page}"
    );
    assert!(!render(&format!("http://{}/", http.address())).contains("fallback"));
}
