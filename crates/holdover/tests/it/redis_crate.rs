//! Code written for the redis crate gets the same from the cache as from Redis.

use std::pin::pin;
use std::thread;

use futures_lite::future::{block_on, poll_once};
use holdover_testkit::{Flavor, Redis};
use redis::{ConnectionLike, RedisResult, Value, cmd, pipe};

use crate::{in_memory, text};

/// Every outcome of a little of everything, as text.
fn transcript<C: ConnectionLike>(mut ours: C, mut rival: C) -> Vec<String> {
    let c = &mut ours;
    let mut big = pipe();
    (0..2000).for_each(|n| _ = big.set(n, vec![b'x'; 1000]).ignore().get(n));
    let outcomes: Vec<RedisResult<Value>> = vec![
        cmd("SET").arg("k").arg(1).query(c),
        cmd("LPUSH").arg("k").arg(1).query(c),
        pipe()
            .hset("h", "f", "v")
            .hgetall("h")
            .get("missing")
            .query(c),
        pipe().incr("k", 1).llen("k").query(c),
        pipe()
            .atomic()
            .incr("k", 1)
            .rpush("l", &[1, 2])
            .lrange("l", 0, -1)
            .query(c),
        cmd("WATCH").arg("k").query(c),
        cmd("INCR").arg("k").query(&mut rival),
        pipe().atomic().set("k", 0).query(c),
        big.query(c),
        cmd("BLPOP").arg("empty").arg(0.01).query(c),
        cmd("SELECT").arg(1).query(c),
        cmd("GET").arg("k").query(c),
        cmd("GET").arg("k").query(&mut rival),
    ];
    let discarded = pipe().atomic().set("k", 0).cmd("GET").exec(c).unwrap_err();
    assert!(
        discarded.to_string().contains("wrong number of arguments"),
        "{discarded}"
    );
    assert!(c.check_connection() && c.is_open());
    outcomes
        .iter()
        .map(|outcome| format!("{outcome:?}"))
        .collect()
}

#[test]
fn commands_pipelines_and_transactions_match_redis() {
    let (cache, redis) = (in_memory(), Redis::start(Flavor::Redis, &[]));
    let client = redis::Client::open(redis.url()).unwrap();
    let expected = transcript(
        client.get_connection().unwrap(),
        client.get_connection().unwrap(),
    );
    for (got, expected) in transcript(cache.redis_connection(), cache.redis_connection())
        .iter()
        .zip(&expected)
    {
        assert_eq!(got, expected);
    }
    assert_eq!(text(&cache, "k").unwrap(), "4");
}

#[tokio::test]
async fn a_cancelled_call_does_not_shift_later_replies() {
    use redis::AsyncCommands;

    let mut connection = in_memory().redis_connection();
    let mut producer = connection.clone();
    assert!(
        poll_once(connection.blpop::<_, Value>("jobs", 0.0))
            .await
            .is_none()
    );
    let _: () = producer.rpush("jobs", &["a", "b"]).await.unwrap();
    let replies: (u8, Vec<String>) = pipe()
        .atomic()
        .llen("jobs")
        .lrange("jobs", 0, -1)
        .query_async(&mut connection)
        .await
        .unwrap();
    assert_eq!(replies, (1, vec!["b".into()]));
}

#[test]
fn a_blocked_pop_ends_with_a_push_or_the_close() {
    let cache = in_memory();
    let (mut connection, mut pop) = (cache.redis_connection(), cmd("BLPOP"));
    pop.arg("jobs").arg(0);
    for closes in [false, true] {
        let mut call = pin!(pop.query_async::<(String, String)>(&mut connection));
        assert!(block_on(poll_once(&mut call)).is_none());
        let outcome = thread::scope(|scope| {
            scope.spawn(|| match closes {
                true => cache.close().unwrap(),
                false => cmd("RPUSH")
                    .arg("jobs")
                    .arg("a")
                    .exec(&mut cache.redis_connection())
                    .unwrap(),
            });
            block_on(call)
        });
        assert_eq!(outcome.ok(), (!closes).then(|| ("jobs".into(), "a".into())));
    }
    assert!(!connection.is_open());
}

#[cfg(feature = "lua")]
#[test]
fn scripts_run() {
    let script = redis::Script::new("return redis.call('INCRBY', KEYS[1], ARGV[1])");
    assert_eq!(
        script
            .key("n")
            .arg(5)
            .invoke::<i64>(&mut in_memory().redis_connection())
            .unwrap(),
        5
    );
}
