use std::time::Duration;

use holdover_testkit::{Flavor, PATIENCE, Port, Redis, Sentinel, eventually};
use tokio::time::timeout;

use crate::{port_reached, upstream};

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn follows_a_failover_past_dead_silent_and_outdated_sentinels() {
    let mut group = Sentinel::start(Flavor::Redis, &[]);
    // The Sentinel of another group never learns of the failover, and stays at an older epoch.
    let mut outdated = Sentinel::start(Flavor::Valkey, &[]);
    let dead = Port::reserve();
    let hosts = format!(
        "{},{},{}",
        dead.address(),
        outdated.sentinel.address(),
        group.sentinel.address()
    );
    let upstream = upstream(&format!("redis+sentinel://{hosts}/{}", Sentinel::NAME));

    outdated.sentinel.freeze();
    assert_eq!(
        port_reached(&upstream).await.unwrap(),
        group.nodes[0].port()
    );
    let watcher = upstream.clone();
    let mut changed = tokio::spawn(async move { watcher.primary_changed().await });
    assert!(
        timeout(Duration::from_millis(300), &mut changed)
            .await
            .is_err()
    );

    group.fail_over();
    timeout(PATIENCE, changed).await.unwrap().unwrap();
    outdated.sentinel.thaw();
    let successor =
        async { while port_reached(&upstream).await.unwrap() != group.nodes[1].port() {} };
    timeout(PATIENCE, successor).await.unwrap();
    group.sentinel.kill();
    assert_eq!(
        port_reached(&upstream).await.unwrap(),
        group.nodes[1].port()
    );
    assert!(
        timeout(Duration::from_millis(1200), upstream.primary_changed())
            .await
            .is_err()
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_sentinel_has_its_own_login_and_may_deny_subscriptions() {
    let group = Sentinel::start(Flavor::Redis, &[]);
    let mut admin = group.sentinel.client();
    assert_eq!(
        admin.run(
            "ACL SETUSER watcher on >p@ss +hello +sentinel|master +sentinel|get-master-addr-by-name"
        ),
        "OK"
    );
    assert_eq!(admin.run("ACL SETUSER default resetpass >admin"), "OK");

    let url = group.url();
    for (url, cause) in [
        (url.clone(), "sentinel_password"),
        (format!("{url}?sentinel_password=secret"), "WRONGPASS"),
        (
            format!("{url}-other?sentinel_password=admin"),
            "No such master",
        ),
    ] {
        let refusal = port_reached(&upstream(&url)).await.unwrap_err().to_string();
        assert!(
            refusal.contains(cause) && !refusal.contains("secret"),
            "{refusal}"
        );
    }

    let upstream = upstream(&format!(
        "{url}?sentinel_username=watcher&sentinel_password=p%40ss"
    ));
    assert_eq!(
        port_reached(&upstream).await.unwrap(),
        group.nodes[0].port()
    );
    let watcher = upstream.clone();
    let changed = tokio::spawn(async move { watcher.primary_changed().await });
    assert_eq!(admin.run("ACL SETUSER default nopass"), "OK");
    group.fail_over();
    timeout(PATIENCE, changed).await.unwrap().unwrap();

    // Set up anew, it is back at the first epoch.
    let fresh = Redis::start(Flavor::Redis, &[]);
    admin.run_all(&[
        format!("SENTINEL REMOVE {}", Sentinel::NAME),
        format!(
            "SENTINEL MONITOR {} 127.0.0.1 {} 1",
            Sentinel::NAME,
            fresh.port()
        ),
    ]);
    timeout(PATIENCE, upstream.primary_changed()).await.unwrap();
    assert_eq!(port_reached(&upstream).await.unwrap(), fresh.port());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_sentinel_that_the_url_leaves_out_is_found() {
    let mut group = Sentinel::start(Flavor::Valkey, &[]);
    let second = group.another_sentinel(Flavor::Valkey);
    let upstream = upstream(&group.url());
    let watcher = upstream.clone();
    tokio::spawn(async move { watcher.primary_changed().await });
    eventually("it to be watched", || {
        second
            .client()
            .run("CLIENT LIST")
            .text()
            .contains(" sub=2 ")
    });
    group.sentinel.kill();
    assert_eq!(
        port_reached(&upstream).await.unwrap(),
        group.nodes[0].port()
    );
    assert_eq!(upstream.to_string(), group.url());
}
