//! Get-or-insert. The futures are polled by hand, so each interleaving is exact.

use std::cell::Cell;
use std::future::pending;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{io, thread};

use async_lock::OnceCell;
use futures_lite::future::{block_on, poll_once};
use holdover::{Cache, ErrorKind};

use crate::{MINUTE, in_memory, millis, text};

type Call<'a> = Pin<Box<dyn Future<Output = holdover::Result<holdover::Value>> + 'a>>;

/// A call that has missed, and now loads or waits.
fn begin<'a>(
    cache: &'a Cache,
    key: &'a str,
    loader: impl Future<Output = io::Result<&'a str>> + 'a,
) -> Call<'a> {
    let mut call = Box::pin(cache.get_or_insert_with(key, MINUTE, || loader));
    assert!(block_on(poll_once(&mut call)).is_none());
    call
}

#[test]
fn waiters_share_one_load_or_its_failure() {
    for succeeds in [true, false] {
        let (cache, gate, runs) = (in_memory(), OnceCell::new(), Cell::new(0));
        let loader = || async {
            runs.set(runs.get() + 1);
            gate.wait().await;
            if succeeds {
                Ok("v")
            } else {
                Err(io::ErrorKind::TimedOut.into())
            }
        };
        let calls: Vec<_> = (0..100)
            .map(|_| begin(cache.as_async(), "k", loader()))
            .collect();
        assert_eq!(
            cache
                .get_or_insert_with("other", MINUTE, || io::Result::Ok("w"))
                .unwrap(),
            b"w"
        );
        gate.set_blocking(()).unwrap();
        for call in calls {
            match block_on(call) {
                Ok(value) => assert!(succeeds && value == b"v"),
                Err(error) => {
                    assert!(!succeeds && error.kind() == ErrorKind::Loader);
                    assert_eq!(
                        error.downcast_ref::<io::Error>().unwrap().kind(),
                        io::ErrorKind::TimedOut
                    );
                }
            }
        }
        assert_eq!(runs.get(), 1);
        let next = cache
            .get_or_insert_with("k", MINUTE, || io::Result::Ok("again"))
            .unwrap();
        assert_eq!(next, if succeeds { "v" } else { "again" }.as_bytes());
    }
}

#[test]
fn a_waiter_takes_over_from_a_cancelled_or_panicking_loader() {
    for panics in [false, true] {
        let (cache, gate) = (in_memory(), OnceCell::new());
        let first = begin(cache.as_async(), "k", async {
            gate.wait().await;
            panic!("a loader's own panic")
        });
        let impatient = begin(cache.as_async(), "k", pending());
        let second = begin(cache.as_async(), "k", async { Ok("second") });
        let third = begin(cache.as_async(), "k", async { Ok("third") });
        drop(impatient);
        if panics {
            gate.set_blocking(()).unwrap();
            assert!(catch_unwind(AssertUnwindSafe(|| block_on(first))).is_err());
        } else {
            drop(first);
        }
        assert_eq!(
            [block_on(second).unwrap(), block_on(third).unwrap()],
            [b"second"; 2]
        );
        assert_eq!(text(&cache, "k").unwrap(), "second");
    }
}

#[test]
fn a_finished_load_is_not_handed_to_a_later_caller() {
    let (cache, gate) = (in_memory(), OnceCell::new());
    let first = begin(cache.as_async(), "k", async {
        gate.wait().await;
        Ok("old")
    });
    let slow_waiter = begin(cache.as_async(), "k", pending());
    gate.set_blocking(()).unwrap();
    block_on(first).unwrap();
    cache.delete("k").unwrap();
    assert_eq!(
        cache
            .get_or_insert_with("k", MINUTE, || io::Result::Ok("new"))
            .unwrap(),
        b"new"
    );
    assert_eq!(block_on(slow_waiter).unwrap(), b"old");
}

#[test]
fn threads_run_one_loader_a_key() {
    let (cache, runs, start) = (in_memory(), AtomicUsize::new(0), Barrier::new(8));
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                for key in 0..200_u64 {
                    start.wait();
                    let loaded = cache.get_or_insert_json_with(key.to_string(), MINUTE, || {
                        runs.fetch_add(1, Ordering::Relaxed);
                        thread::sleep(millis(key % 2));
                        io::Result::Ok(key)
                    });
                    assert_eq!(loaded.unwrap(), key);
                }
            });
        }
    });
    assert_eq!(runs.into_inner(), 200);
}

#[tokio::test]
async fn calls_can_move_between_threads() {
    let cache = Cache::builder().build().unwrap();
    let task = tokio::spawn(async move {
        cache.set_json("a", &1, MINUTE).await?;
        cache.increment("a", 1, MINUTE).await?;
        let sum = cache
            .get_or_insert_json_with("b", MINUTE, || cache.get_json::<u8>("a"))
            .await;
        cache.close().await.and(sum)
    });
    assert_eq!(task.await.unwrap().unwrap(), Some(2));
}
