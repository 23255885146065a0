use std::collections::HashSet;

use fastrand::Rng;

use super::SortedSet;

type Model = Vec<(f64, Vec<u8>)>;

fn listed<'a>(members: impl Iterator<Item = super::Scored<'a>>) -> Model {
    members
        .map(|(member, score)| (score, member.to_vec()))
        .collect()
}

fn score(rng: &mut Rng) -> f64 {
    match rng.u8(..4) {
        0 => f64::from(rng.i8(-3..3)),
        1 => (rng.i64(..) >> rng.u32(..64)) as f64,
        2 => rng
            .choice([f64::INFINITY, f64::NEG_INFINITY, f64::MAX, 5e-324, -5e-324])
            .unwrap(),
        _ => rng.f64() - 0.5,
    }
}

#[test]
fn a_sorted_set_follows_its_model() {
    // The last is large enough for a tree of three levels.
    for (seed, (variety, steps)) in
        (0..).zip([(10, 500), (120, 2000), (600, 3000), (20_000, 12_000)])
    {
        let rng = &mut Rng::with_seed(seed);
        let (mut set, mut model) = (SortedSet::default(), Model::new());
        for step in 0..steps {
            let member =
                format!("{}{}", ["", "m"][rng.usize(..2)], rng.u32(..variety / 2)).into_bytes();
            let place = |model: &Model, score: f64| {
                model.partition_point(|(s, m)| (*s, m) < (score, &member))
            };
            let old = set.rank(&member);
            if let Some((rank, score)) = old {
                assert_eq!(model[rank], (score, member.clone()));
            }
            let start = rng.usize(..=model.len());
            let ranks = start..model.len().min(start + (rng.usize(..300) >> rng.u32(..12)));
            if rng.u8(..100) < if step < steps / 2 { 99 } else { 30 } {
                let new = score(rng);
                assert_eq!(
                    set.insert(&member, new),
                    old.map(|(rank, _)| model.remove(rank).0)
                );
                model.insert(place(&model, new), (new, member));
            } else if rng.u8(..8) == 0 {
                set.remove_range(ranks.clone());
                model.drain(ranks);
            } else {
                assert_eq!(
                    set.remove(&member),
                    old.map(|(rank, _)| model.remove(rank)).is_some()
                );
            }
            assert_eq!(set.len(), model.len());
            if step % (steps / 60) == 0 {
                if rng.u8(..4) == 0 {
                    set = SortedSet::from_ordered(set.iter(), set.len());
                }
                assert_eq!(listed(set.iter()), model);
                let (low, high) = (score(rng), score(rng));
                let mut wanted: Model = model
                    .iter()
                    .filter(|(s, _)| (low..=high).contains(s))
                    .cloned()
                    .collect();
                wanted.reverse();
                assert_eq!(
                    listed(
                        set.range(set.ranks_by_score(|s| s < low, |s| s > high))
                            .rev()
                    ),
                    wanted
                );
            }
        }
    }
}

#[test]
fn a_scan_gives_every_member_that_stays() {
    let (mut set, rng) = (SortedSet::default(), &mut Rng::with_seed(1));
    for number in 0..3000_u32 {
        set.insert(&number.to_be_bytes(), number.into());
    }
    let (mut seen, mut cursor) = (HashSet::new(), 0);
    loop {
        let (members, next) = set.scan(cursor, 20);
        seen.extend(members.map(|(member, _)| member.to_vec()));
        cursor = next;
        if cursor == 0 {
            break;
        }
        set.insert(&rng.u32(..500).to_be_bytes(), -rng.f64());
        set.insert(&rng.u64(..).to_be_bytes(), 1e6);
        let share = if rng.u8(..20) == 0 { 2 } else { 50 };
        set.remove_range(set.len() - (set.len() - 500) / share..set.len());
        if rng.u8(..40) == 0 {
            set.remove_range(500..set.len());
        }
    }
    assert!((0..500_u32).all(|number| seen.contains(&number.to_be_bytes()[..])));
}
