use std::collections::{BTreeMap, BTreeSet};

use crate::value::List;
use crate::*;

const START: Millis = 1_000_000;

fn keyspace(expected_bytes: Option<usize>) -> (Keyspace, Clock) {
    let clock = Clock::manual(START);
    (Keyspace::new(clock.clone(), expected_bytes), clock)
}

fn key(number: usize) -> Vec<u8> {
    format!("key:{number}").into_bytes()
}

fn set(keyspace: &Keyspace, key: &[u8], text: &[u8], ttl: Ttl) {
    keyspace
        .lock_key(keyspace.hash(key), 0)
        .set_text(key, text, ttl);
}

fn sweep(keyspace: &Keyspace) -> usize {
    let mut notices = 0;
    while keyspace.sweep_step(|view| notices += view.notices().count()) {}
    notices
}

/// Counts everything again, and compares it with the running accounts.
fn validate(keyspace: &Keyspace) {
    for stripe in keyspace.lock(Stripes::ALL, 0).all_stripes() {
        for database in &stripe.databases {
            let entries = || database.table.entries(0).map(|(_, entry)| entry);
            assert_eq!(entries().count(), database.table.len());
            assert_eq!(
                entries().map(|entry| entry.bytes()).sum::<usize>(),
                database.entry_bytes
            );
            assert_eq!(
                entries().filter(|entry| entry.deadline().is_some()).count(),
                database.expiring
            );
            assert!(entries().all(|entry| entry.due() >= stripe.due));
        }
        assert_eq!(
            stripe
                .databases
                .iter()
                .map(|database| database.bytes())
                .sum::<usize>(),
            stripe.bytes
        );
    }
}

#[test]
fn random_operations_agree_with_a_plain_map() {
    for seed in 0..4 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (keyspace, clock) = keyspace(Some(1));
        let mut model: BTreeMap<Vec<u8>, (Vec<u8>, Option<Millis>)> = BTreeMap::new();
        for step in 0..20_000 {
            let mut name = key(random.usize(..300));
            name.resize(name.len() + usize::from(name.ends_with(b"77")) * 300, b'x');
            let now = clock.now();
            let deadline = [
                None,
                Some(now + random.i64(0..60)),
                Some(Millis::MAX - random.i64(0..2)),
            ][random.usize(..3)];
            let len = [
                random.usize(..12),
                random.usize(240..270),
                random.usize(..2000),
            ][random.usize(..3)];
            if model
                .get(&name)
                .is_some_and(|(_, deadline)| deadline.is_some_and(|deadline| deadline < now))
            {
                model.remove(&name);
            }
            let mut view = keyspace.lock(Stripes::ALL, 0);
            match random.u8(..6) {
                0 | 1 => {
                    let text = vec![step as u8; len];
                    let existed =
                        view.set_text(&name, &text, deadline.map_or(Ttl::Never, Ttl::Until));
                    assert_eq!(
                        existed,
                        model.insert(name.clone(), (text, deadline)).is_some()
                    );
                }
                2 => assert_eq!(view.remove(&name), model.remove(&name).is_some()),
                3 => assert_eq!(
                    view.set_deadline(&name, deadline),
                    model.get_mut(&name).map(|held| held.1 = deadline).is_some()
                ),
                4 => {
                    view.resize_text(&name, len).unwrap();
                    model.entry(name.clone()).or_default().0.resize(len, 0);
                }
                _ => {}
            }
            let found = view
                .get(&name)
                .map(|item| (item.text().unwrap().to_vec(), item.deadline()));
            assert_eq!(found.as_ref(), model.get(&name), "seed {seed}, step {step}");
            drop(view);
            clock.advance(random.i64(..=1).max(0));
            if step % 1000 == 0 {
                model.retain(|_, (_, deadline)| {
                    deadline.is_none_or(|deadline| deadline >= clock.now())
                });
                assert_eq!(keyspace.lock(Stripes::ALL, 0).len(), model.len());
                sweep(&keyspace);
                assert_eq!(
                    keyspace.lock(Stripes::ALL, 0).only_stripe().len(),
                    model.len()
                );
                validate(&keyspace);
            }
        }
    }
}

#[test]
fn a_long_text_is_shared_until_it_is_changed() {
    let (keyspace, _) = keyspace(None);
    let request = std::sync::Arc::new([&b"head"[..], &[7; 20_000], b"tail"].concat());
    for key in (1..=8).map(|len| vec![b'k'; len]) {
        let mut view = keyspace.lock(Stripes::ALL, 0);
        view.offer(request.clone());
        view.set_text(&key, &request[4..20_004], Ttl::Until(START + 5));
        let handle = view.get(&key).unwrap().shared_text().unwrap().clone();
        assert_eq!(handle.as_ptr(), request[4..].as_ptr());

        view.resize_text(&key, 20_002).unwrap()[0] = 1;
        assert_eq!(*handle, [7; 20_000]);
        let (stored, deadline) = view.take(&key).unwrap();
        view.insert(b"moved", stored, deadline);
        let moved = view.get(b"moved").unwrap();
        assert_eq!(
            moved.text().unwrap(),
            [&[1][..], &[7; 19_999], &[0, 0]].concat()
        );
        assert_eq!(moved.deadline(), Some(START + 5));
        for len in [29_000, 9000, 100, 8192] {
            view.set_text(b"moved", &vec![3; len], Ttl::Keep);
            assert_eq!(view.text(b"moved").unwrap().unwrap(), vec![3; len]);
        }
        drop(view);
        validate(&keyspace);
    }
    assert_eq!(std::sync::Arc::strong_count(&request), 1);
}

#[test]
fn a_key_lives_through_its_deadline_millisecond() {
    let (keyspace, clock) = keyspace(None);
    set(&keyspace, b"k", b"v", Ttl::Until(START + 5));
    clock.advance(5);
    assert_eq!(sweep(&keyspace), 0);
    let mut view = keyspace.lock(Stripes::ALL, 0);
    assert!(view.contains(b"k"));
    clock.advance(1);
    assert!(view.contains(b"k"), "time stands still within a view");
    drop(view);
    let mut view = keyspace.lock(Stripes::ALL, 0);
    assert_eq!((view.len(), view.random_key()), (0, None));
    assert!(!view.contains(b"k"));
    assert_eq!(
        view.notices()
            .map(|notice| notice.cause)
            .collect::<Vec<_>>(),
        [Cause::Expired]
    );
}

#[test]
fn a_replica_hides_an_expired_key_and_keeps_it() {
    let (keyspace, clock) = keyspace(None);
    set(&keyspace, b"k", b"v", Ttl::Until(START));
    keyspace.set_expiry(Expiry::Hide);
    clock.advance(1);
    assert_eq!(sweep(&keyspace), 0);
    let mut view = keyspace.lock(Stripes::ALL, 0);
    assert!(!view.contains(b"k"));
    view.set_expiry(Expiry::Suspend);
    assert!(view.contains(b"k"));
}

#[test]
fn the_sweep_frees_unread_keys_and_their_table() {
    let (keyspace, clock) = keyspace(Some(1));
    (0..30_000).for_each(|n| {
        set(
            &keyspace,
            &key(n),
            b"v",
            if n % 300 == 0 {
                Ttl::Never
            } else {
                Ttl::Until(START + n as i64 % 7)
            },
        )
    });
    let full = keyspace.used_bytes();
    clock.advance(7);
    assert_eq!(sweep(&keyspace), 29_900);
    assert_eq!(keyspace.next_deadline(), None);
    assert!(
        keyspace.used_bytes() < full / 100,
        "{} of {full}",
        keyspace.used_bytes()
    );
    validate(&keyspace);
}

#[test]
fn rewriting_a_deadline_takes_no_memory() {
    let (keyspace, _) = keyspace(None);
    set(&keyspace, b"k", b"v", Ttl::Never);
    let before = keyspace.used_bytes();
    for n in 0..1_000_000 {
        keyspace
            .lock_key(keyspace.hash(b"k"), 0)
            .set_deadline(b"k", Some(START + n % 1000));
    }
    assert_eq!(keyspace.used_bytes(), before);
}

#[test]
fn a_scan_sees_each_lasting_key_once_through_growth_and_shrinking() {
    for expected_bytes in [Some(1), None] {
        let (keyspace, _) = keyspace(expected_bytes);
        (0..2000).for_each(|n| set(&keyspace, &key(n), b"lasting", Ttl::Never));
        let (mut seen, mut cursor) = (Vec::new(), 0);
        for round in 0.. {
            let mut view = keyspace.lock(Stripes::ALL, 0);
            cursor = view.scan(cursor, 40, |item| {
                seen.extend((item.text() == Ok(b"lasting")).then(|| item.key().to_vec()))
            });
            for name in (0..1000)
                .map(|n| key(10_000 + round % 15 * 1000 + n))
                .filter(|_| round < 60)
            {
                let _ = if round / 15 % 2 == 0 {
                    view.set_text(&name, b"passing", Ttl::Never)
                } else {
                    view.remove(&name)
                };
            }
            if cursor == 0 {
                break;
            }
        }
        assert_eq!(
            (seen.len(), seen.iter().collect::<BTreeSet<_>>().len()),
            (2000, 2000)
        );
        validate(&keyspace);
    }
}

#[test]
fn a_capture_shows_its_instant_whatever_happens_meanwhile() {
    let (keyspace, _) = keyspace(Some(200_000));
    let encoder: Encoder = |out, db, item| {
        out.extend(
            [
                &[b'0' + db as u8],
                item.key(),
                b"=",
                item.text().unwrap(),
                b"\n",
            ]
            .concat(),
        )
    };
    for disturbance in 0..3 {
        let mut view = keyspace.lock(Stripes::ALL, 0);
        view.flush(None);
        (0..5000).for_each(|n| assert!(!view.set_text(&key(n), b"old", Ttl::Never)));
        assert!(view.begin_capture(encoder) && !view.begin_capture(encoder));
        drop(view);
        let (mut out, mut step) = (Vec::new(), 0);
        while keyspace.capture_step(&mut out) {
            let mut view = keyspace.lock(Stripes::ALL, 0);
            match (step, disturbance) {
                (3, 1) => view.flush(Some(0)),
                (3, 2) => view.swap(0, 1),
                _ => {}
            }
            for n in step * 40..(step + 1) * 40 {
                view.set_text(&key(2 * n), b"new", Ttl::Never);
                view.remove(&key(7 * n));
            }
            step += 1;
        }
        let mut lines: Vec<_> = String::from_utf8(out)
            .unwrap()
            .lines()
            .map(str::to_owned)
            .collect();
        let mut expected: Vec<_> = (0..5000).map(|n| format!("0key:{n}=old")).collect();
        lines.sort();
        expected.sort();
        assert!(lines == expected, "disturbance {disturbance}");
    }
}

#[test]
fn every_policy_keeps_to_the_limit_or_says_that_it_cannot() {
    for policy in Policy::ALL {
        let (keyspace, _) = keyspace(Some(200_000));
        keyspace.set_limit(Some(200_000), policy);
        for n in 0..8000 {
            set(
                &keyspace,
                &key(n),
                &[0; 50],
                if n < 100 {
                    Ttl::Never
                } else {
                    Ttl::Until(START + 99)
                },
            );
            while keyspace.is_over_limit()
                && keyspace.evict_step(|| true, |view| assert_eq!(view.notices().count(), 1))
            {
            }
        }
        assert_eq!(
            keyspace.used_bytes() < 202_000,
            policy != Policy::NoEviction,
            "{policy:?}"
        );
        if policy.name().starts_with("volatile") {
            assert!((0..100).all(|n| keyspace.lock(Stripes::ALL, 0).contains(&key(n))));
        }
        validate(&keyspace);
    }
}

#[test]
fn an_emptied_collection_goes_and_a_placeholder_reads_as_missing() {
    let (keyspace, _) = keyspace(None);
    let mut view = keyspace.lock(Stripes::ALL, 0);
    drop(view.edit_or_create::<List>(b"list").unwrap());
    assert!(view.holding(b"list").is_none());
    view.set_placeholder(b"k", b"note", None, 7);
    view.trust(7);
    assert!(!view.contains(b"k") && view.all_were_trusted() && view.is_empty());
    assert!(!view.contains(b"other") && !view.all_were_trusted());
    assert!(!view.set_text(b"k", b"v", Ttl::Keep));
    assert_eq!(
        view.holding(b"k")
            .map(|holding| (holding.mark, holding.note)),
        Some((OWN, None))
    );
}
