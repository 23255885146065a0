//! Blocked clients that leave, lag or race.

use std::{
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    thread,
};

use crate::support::Rig;

#[test]
fn a_waiter_that_leaves_in_its_turn_takes_nothing_with_it() {
    let rig = Rig::new(&[]);
    let [mut first, mut second, mut third, mut pusher] = [(); 4].map(|()| rig.caller());
    for waiter in [&mut first, &mut second, &mut third] {
        waiter.talk("BLPOP jobs 0");
    }
    assert_eq!(pusher.run("RPUSH jobs one"), 1);
    drop(first);
    assert_eq!(third.take_text(), "");
    assert_eq!(second.take_text(), "*2 $4 jobs $3 one");

    assert_eq!(pusher.talk("RPUSH jobs two; CLIENT KILL ID 3"), ":1 :1");
    assert_eq!(third.take_text(), "");
    assert!(third.session.is_killed());
    drop(third);
    assert_eq!(pusher.run("LPOP jobs"), "two");
}

#[test]
fn a_newcomer_cannot_jump_the_queue() {
    let rig = Rig::new(&[]);
    let [mut waiter, mut newcomer, mut pusher] = [(); 3].map(|()| rig.caller());
    waiter.talk("BLPOP jobs 0");
    pusher.run("RPUSH jobs one");
    assert_eq!(newcomer.talk("GET unrelated; BLPOP jobs 0"), "$-1");
    assert_eq!(waiter.take_text(), "*2 $4 jobs $3 one");
    assert_eq!(newcomer.take_text(), "");
    assert!(newcomer.session.is_blocked());
}

#[test]
fn a_waiter_that_is_never_driven_delays_others_once() {
    let rig = Rig::new(&[]);
    let (mut waiter, mut pusher) = (rig.caller(), rig.caller());
    waiter.talk("BLPOP jobs 0");
    assert_eq!(
        pusher.talk("RPUSH jobs 1; RPUSH jobs 2; RPUSH jobs 3"),
        ":1"
    );
    rig.clock.advance(100);
    assert_eq!(pusher.take_text(), ":2 :3");
}

#[test]
fn a_long_pipeline_of_pushes_does_not_go_at_the_pace_of_its_consumer() {
    let rig = Rig::new(&[]);
    let (mut waiter, mut pusher) = (rig.caller(), rig.caller());
    waiter.talk("BLPOP jobs 0");
    pusher.send(&["RPUSH jobs x"; 100].join("; "));
    for _ in 0..4 {
        assert_eq!(pusher.take_text(), ":1");
        assert_eq!(waiter.talk("BLPOP jobs 0"), "*2 $4 jobs $1 x");
    }
    assert_eq!(pusher.take().len(), 96);
}

#[test]
fn racing_threads_pop_every_job_exactly_once() {
    const JOBS: usize = 2000;
    let (rig, done) = (Rig::new(&[]), AtomicUsize::new(0));
    let work = || {
        let (mut worker, mut jobs) = (rig.caller(), Vec::new());
        worker.send("BLPOP left right 0");
        while done.load(SeqCst) < JOBS {
            let Some(reply) = worker.take().pop() else {
                thread::yield_now();
                continue;
            };
            jobs.push(reply.items()[1].text().parse::<usize>().unwrap());
            done.fetch_add(1, SeqCst);
            if jobs.len() % 7 == 0 {
                worker = rig.caller();
            }
            worker.send("BLPOP left right 0");
        }
        jobs
    };
    let mut jobs: Vec<_> = thread::scope(|scope| {
        let workers = [(); 3].map(|()| scope.spawn(work));
        for job in 0..JOBS {
            let args = ["RPUSH", ["left", "right"][job % 2], &job.to_string()].map(str::to_owned);
            rig.engine
                .execute(
                    0,
                    &args.each_ref().map(|arg| arg.as_bytes()),
                    &mut Default::default(),
                )
                .unwrap();
            thread::yield_now();
        }
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap())
            .collect()
    });
    jobs.sort_unstable();
    assert_eq!(jobs, (0..JOBS).collect::<Vec<_>>());
}

#[test]
fn racing_watchers_lose_no_increment() {
    let rig = Rig::new(&[]);
    rig.caller().run("SET n 0");
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                let (mut caller, mut committed) = (rig.caller(), 0);
                while committed < 300 {
                    caller.run("WATCH n");
                    let next = caller.run("GET n").text().parse::<i64>().unwrap() + 1;
                    committed += i32::from(
                        caller
                            .talk(&format!("MULTI; SET n {next}; EXEC"))
                            .ends_with("*1 +OK"),
                    );
                }
            });
        }
    });
    assert_eq!(rig.caller().run("GET n"), "900");
}

/// What a sidecar relies on when another holdover is its upstream.
#[test]
fn a_cache_that_pings_first_never_holds_a_value_older_than_an_acknowledged_write() {
    const WRITES: usize = 3000;
    let (rig, acknowledged) = (Rig::new(&[]), AtomicUsize::new(0));
    let mut reader = rig.caller().resp3();
    reader.talk("SET n 0; CLIENT TRACKING on");
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut writer = rig.caller();
            for _ in 0..WRITES {
                acknowledged.store(writer.run("INCR n").integer() as usize, SeqCst);
            }
        });
        let (mut cached, mut floor) = (None, 0);
        while floor < WRITES {
            floor = acknowledged.load(SeqCst);
            reader.send(if cached.is_some() { "PING" } else { "GET n" });
            for frame in reader.take_raw() {
                match frame[0] {
                    b'>' => cached = None,
                    b'$' => {
                        cached = holdover_testkit::Value::parse(&frame)
                            .text()
                            .parse::<usize>()
                            .ok()
                    }
                    _ => assert!(
                        cached.is_none_or(|value| value >= floor),
                        "{cached:?} is behind {floor}"
                    ),
                }
            }
        }
    });
}
