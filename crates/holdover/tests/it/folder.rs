//! The cache alone, with a folder.

use std::thread;

use holdover::{Cache, Clock, ErrorKind, Ttl};
use holdover_testkit::{eventually, tempdir};

use crate::{MINUTE, START, millis, text};

#[test]
fn deadlines_run_on_while_the_cache_is_closed() {
    let (folder, clock) = (tempdir().unwrap(), Clock::manual(START));
    let builder = Cache::builder().folder(folder.path()).clock(clock.clone());
    let old = builder.clone().build_blocking().unwrap();
    old.set("short", "v", millis(600)).unwrap();
    old.increment("counter", 1, millis(600)).unwrap();
    old.set("saved", "v", millis(600)).unwrap();
    old.expire("saved", Ttl::Never).unwrap();
    old.set("long", "v", MINUTE).unwrap();
    old.set("deleted", "v", MINUTE).unwrap();
    old.delete("deleted").unwrap();
    assert_eq!(
        builder.clone().build().unwrap_err().kind(),
        ErrorKind::Storage
    );

    // The handle stays alive: closing alone frees the folder.
    old.close().unwrap();
    clock.advance(800);
    let cache = builder.clone().build_blocking().unwrap();
    assert_eq!(
        ["short", "counter", "saved", "long", "deleted"].map(|key| cache.ttl(key).unwrap()),
        [
            None,
            None,
            Some(Ttl::Never),
            Some(Ttl::After(MINUTE - millis(800))),
            None
        ]
    );

    cache.set("last", "v", MINUTE).unwrap();
    drop(cache);
    assert_eq!(
        text(&builder.build_blocking().unwrap(), "last").unwrap(),
        "v"
    );
}

#[test]
fn a_write_that_races_the_close_is_kept_or_refused() {
    let folder = tempdir().unwrap();
    let builder = Cache::builder().folder(&folder);
    for round in 0..10 {
        let cache = builder.clone().build_blocking().unwrap();
        let key = |writer, n| format!("{round}:{writer}:{n}");
        let write_until_refused = |writer| {
            (0..)
                .take_while(|&n| cache.set(key(writer, n), "v", Ttl::Never).is_ok())
                .count()
        };
        let counts = thread::scope(|scope| {
            let writers =
                [0, 1, 2, 3].map(|writer| scope.spawn(move || write_until_refused(writer)));
            eventually("a first write", || cache.exists(key(0, 0)).unwrap());
            cache.close().unwrap();
            writers.map(|writer| writer.join().unwrap())
        });
        let reopened = builder.clone().build_blocking().unwrap();
        for (writer, count) in counts.into_iter().enumerate() {
            assert!((0..count).all(|n| reopened.exists(key(writer, n)).unwrap()));
        }
    }
}
