use holdover_simulation::{Promise, Sabotage, run, trace};

const SEEDS: u64 = 300;

#[test]
fn every_promise_holds() {
    for seed in 0..SEEDS {
        assert_eq!(run(seed, None), Ok(()), "seed {seed}");
    }
}

#[test]
fn a_seed_repeats_byte_for_byte() {
    for seed in 0..10 {
        let first = trace(seed, None);
        let second = trace(seed, None);
        assert!(first.1.len() > 100 && first == second, "seed {seed}");
    }
}

fn assert_caught(sabotage: Sabotage, promise: Promise) {
    let breaks = |&seed: &u64| {
        run(seed, Some(sabotage)).is_err_and(|violation| violation.promise == promise)
    };
    let seed = (0..SEEDS).find(breaks).expect("no seed noticed");
    assert_eq!(run(seed, None), Ok(()), "seed {seed} fails regardless");
}

#[test]
fn without_fencing_an_old_write_lands_on_a_newer_one() {
    assert_caught(Sabotage::Fencing, Promise::Order);
}

#[test]
fn without_the_marker_an_edit_is_applied_twice() {
    assert_caught(Sabotage::Marker, Promise::Once);
}

#[test]
fn without_the_barrier_a_read_is_stale() {
    assert_caught(Sabotage::Barrier, Promise::Freshness);
}
