//! Unmodified libraries, with the flags of docs/recipes.md: standalone, through the sidecar, and in
//! an outage.

mod rig;

use std::fs;

use holdover_testkit::{Process, eventually, eventually_eq, tempdir};

use rig::{App, Rig, Situation, run_python};

macro_rules! in_each_situation {
    ($($story:ident),*) => {$(
        mod $story {
            use super::Situation;

            #[test]
            fn standalone() {
                super::$story(Situation::Standalone);
            }

            #[test]
            fn through_the_sidecar() {
                super::$story(Situation::Sidecar);
            }

            #[test]
            fn in_an_outage() {
                super::$story(Situation::Outage);
            }
        }
    )*};
}

in_each_situation!(
    django_logins,
    django_cache,
    express_logins,
    rate_limits,
    locks,
    jobs
);

fn django_logins(situation: Situation) {
    logins(Rig::start(situation, "Django"), "django_site.py");
}

fn express_logins(situation: Situation) {
    logins(Rig::start(situation, "Express"), "express_site.js");
}

fn logins(mut rig: Rig, site: &str) {
    let whoami = |app: &mut App, cookies: &[&String]| -> Vec<String> {
        cookies
            .iter()
            .map(|cookie| app.ask(&format!("whoami {cookie}")))
            .collect()
    };
    // This holdover has never been asked for the first user's session.
    let first = App::start(site, rig.store(), &[]).ask("login first");
    rig.restart_holdover();
    let mut here = App::start(site, &rig.holdover, &[]);
    let (second, third) = (here.ask("login second"), here.ask("login third"));

    let expected = ["first", "second", "nobody", "fourth"];
    let fourth = rig.midway(|| {
        assert_eq!(here.ask(&format!("logout {third}")), "ok");
        let fourth = here.ask("login fourth");
        assert_eq!(
            whoami(&mut here, &[&first, &second, &third, &fourth]),
            expected,
            "{fourth}"
        );
        fourth
    });

    for mut app in [here, App::start(site, rig.store(), &[])] {
        assert_eq!(
            whoami(&mut app, &[&first, &second, &third, &fourth]),
            expected
        );
    }
    let mut store = rig.store().client();
    for session in store.run("KEYS *sess*").texts() {
        assert!(
            store.call(&["TTL", session]).integer() > 0,
            "{session} has lost its TTL"
        );
    }
}

fn django_cache(situation: Situation) {
    let mut rig = Rig::start(situation, "Django");
    let mut site = App::start("django_site.py", &rig.holdover, &[]);
    let get_all = "get kept changed deleted added brief";
    let expected = "kept=1 changed=2 added=2";
    assert_eq!(site.ask("put 600 kept=1 changed=1 deleted=1"), "ok");

    rig.midway(|| {
        assert_eq!(site.ask("put 600 changed=2 added=2"), "ok");
        assert_eq!(site.ask("put 1 brief=2"), "ok");
        assert_eq!(site.ask("delete deleted"), "True");
        eventually_eq(|| site.ask(get_all), expected);
    });

    assert_eq!(site.ask(get_all), expected);
    let mut store = rig.store().client();
    assert_eq!(store.run("EXISTS :1:kept :1:changed :1:added"), 3);
    assert_eq!(store.run("EXISTS :1:deleted :1:brief"), 0);
    assert!((1..=600).contains(&store.run("TTL :1:added").integer()));
}

/// Each user is allowed five hits.
fn rate_limits(situation: Situation) {
    let mut rig = Rig::start(situation, "Rate limits");
    let mut limiter = App::start("limiter.py", &rig.holdover, &[]);
    let mut hit = |user: &str, times: u32, allowed: &str| {
        for strategy in ["fixed-window", "moving-window"] {
            assert_eq!(
                limiter.ask(&format!("hit {strategy} {user} {times}")),
                allowed,
                "{strategy}"
            );
        }
    };
    hit("regular", 2, "2");

    rig.midway(|| {
        hit("regular", 2, "2");
        hit("newcomer", 8, "5");
    });

    hit("regular", 3, "1");
    hit("newcomer", 1, "0");
}

fn locks(situation: Situation) {
    let mut rig = Rig::start(situation, "Locks");
    let mut app = App::start("locks.py", &rig.holdover, &[]);
    assert_eq!(app.ask("acquire taken"), "granted");
    assert_eq!(app.ask("acquire taken"), "busy");

    let answers = rig.midway(|| [app.ask("acquire taken"), app.ask("acquire free")]);

    if rig.has_outage {
        assert!(
            answers.iter().all(|answer| answer.contains("LoadingError")),
            "{answers:?}"
        );
        assert_eq!(app.ask("acquire free"), "granted");
    } else {
        assert_eq!(answers, ["busy", "granted"]);
    }
    assert_eq!(app.ask("acquire taken"), "busy");
    assert_eq!(app.ask("release taken"), "released");
    assert_eq!(app.ask("acquire taken"), "granted");
}

fn jobs(situation: Situation) {
    let mut rig = Rig::start(situation, "Jobs");
    let folder = tempdir().unwrap();
    let record = folder.path().join("record");
    let runs = || fs::read_to_string(&record).unwrap_or_default();
    let mut app = App::start("jobs.py", &rig.holdover, &[record.to_str().unwrap()]);
    let mut enqueue = |name: &str| assert_eq!(app.ask(&format!("enqueue {name}")), "enqueued");
    let mut worker = run_python();
    worker.args([
        "-m",
        "rq.cli",
        "worker",
        "--quiet",
        "--url",
        &rig.holdover.url(),
    ]);
    let mut worker = Process::spawn(worker);

    enqueue("before");
    eventually_eq(runs, "before\n");
    eventually("the worker to wait for its next job", || {
        rig.store().info("blocked_clients") == "1"
    });
    let has_outage = rig.has_outage;
    rig.midway(|| {
        ["one", "two", "three"].into_iter().for_each(&mut enqueue);
        assert!(
            !has_outage || runs() == "before\n",
            "a job ran in the outage"
        );
    });
    enqueue("after");

    eventually_eq(runs, "before\none\ntwo\nthree\nafter\n");
    assert_eq!(worker.exit_status(), None);
}
