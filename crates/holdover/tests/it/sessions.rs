//! The tower-sessions store, mostly through the axum example.

use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::http::{Request, header};
use futures_lite::future::block_on;
use holdover::{BlockingCache, Cache, Mode, SessionStore, Ttl};
use holdover_testkit::{Flavor, Redis, eventually, eventually_eq};
use tower::ServiceExt;
use tower_sessions::SessionStore as _;
use tower_sessions::cookie::time::OffsetDateTime;
use tower_sessions::session::{Id, Record};

use crate::outage::linked;
use crate::{MINUTE, in_memory};

#[path = "../../../../examples/axum_login.rs"]
mod example;

fn app(cache: &BlockingCache) -> Router {
    example::app(cache.as_async().clone())
}

/// Gives the status, and keeps the cookie as a browser would.
fn visit(app: &Router, cookie: &mut String, method: &str, path: &str) -> u16 {
    let request = Request::builder()
        .method(method)
        .uri(path)
        .header(header::COOKIE, &*cookie);
    let response = block_on(app.clone().oneshot(request.body(Body::empty()).unwrap())).unwrap();
    if let Some(new) = response.headers().get(header::SET_COOKIE) {
        *cookie = new.to_str().unwrap().split(';').next().unwrap().into();
    }
    response.status().as_u16()
}

#[test]
fn users_log_in_stay_and_log_out_through_an_outage() {
    let mut redis = Redis::start(Flavor::Redis, &[]);
    let (elsewhere, _folder) = linked(Cache::builder().upstream(redis.url()));
    let [mut stays, mut leaves, mut arrives] = [const { String::new() }; 3];
    assert_eq!(visit(&app(&elsewhere), &mut stays, "POST", "/login/a"), 200);

    let (cache, _folder) = linked(example::session_cache(&redis.url()));
    let node = app(&cache);
    assert_eq!(visit(&node, &mut leaves, "POST", "/login/b"), 200);
    eventually("the mirror", || cache.stats().sidecar.mirror_ready);

    redis.kill();
    assert_eq!(visit(&node, &mut stays, "GET", "/"), 200);
    assert_eq!(visit(&node, &mut arrives, "POST", "/login/c"), 200);
    // A node with no mirror cannot tell, and leaves the cookie alone.
    assert_eq!(visit(&app(&elsewhere), &mut leaves, "GET", "/"), 503);
    assert_eq!(visit(&node, &mut leaves.clone(), "POST", "/logout"), 200);
    let statuses = |app: &Router| {
        [&stays, &leaves, &arrives].map(|cookie| visit(app, &mut cookie.clone(), "GET", "/"))
    };
    assert_eq!(statuses(&node), [200, 401, 200]);

    redis.restart();
    eventually_eq(|| [cache.mode(), elsewhere.mode()], [Mode::Normal; 2]);
    eventually_eq(|| redis.client().run("KEYS session:*").items().len(), 2);
    assert_eq!(
        [statuses(&node), statuses(&app(&elsewhere))],
        [[200, 401, 200]; 2]
    );
}

#[tokio::test]
async fn a_session_has_its_deadline_its_own_id_and_one_life() {
    let cache = in_memory();
    let store = SessionStore::with_prefix(cache.as_async().clone(), "login:");
    let mut first = Record {
        id: Id::default(),
        data: Default::default(),
        expiry_date: OffsetDateTime::now_utc() + MINUTE,
    };
    let mut second = first.clone();
    store.create(&mut first).await.unwrap();
    store.create(&mut second).await.unwrap();
    assert_ne!(first.id, second.id);
    let ttl = cache.ttl(format!("login:{}", first.id)).unwrap();
    assert!(matches!(ttl, Some(Ttl::After(left)) if left > Duration::ZERO && left <= MINUTE));

    first.data.insert("user".into(), "a".into());
    store.save(&first).await.unwrap();
    assert_eq!(store.load(&first.id).await.unwrap().unwrap(), first);
    store.delete(&first.id).await.unwrap();
    store.save(&first).await.unwrap();
    assert_eq!(store.load(&first.id).await.unwrap(), None);
}
