//! Each collection beside a plain model, under seeded random changes.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fastrand::Rng;

use super::{End, FieldTtl, Hash, List, Set};

/// One of `variety` texts: integers of every width, near-integers, and text up to `longest`.
fn text(rng: &mut Rng, variety: u64, longest: usize) -> Vec<u8> {
    let rng = &mut Rng::with_seed(rng.u64(..variety));
    let integer = rng.i64(..) >> rng.u32(..64);
    match rng.u8(..8) {
        _ if longest == 0 => integer.to_string().into(),
        0..3 => integer.to_string().into(),
        3 => format!("0{integer}").into(),
        _ => {
            let len = rng.usize(..=longest) >> rng.u32(..4);
            vec![rng.u8(..); len]
        }
    }
}

/// How many different texts there are, and how long: every form and change of form is reached.
const SHAPES: [(u64, usize); 7] = [
    (8, 8),
    (400, 0),
    (900, 0),
    (100, 64),
    (6000, 30),
    (3000, 200),
    (300, 9000),
];

/// Whether to add rather than remove: collections grow for half of a run and shrink after.
fn grows(rng: &mut Rng, step: usize, steps: usize) -> bool {
    rng.u8(..10) < if step < steps / 2 { 8 } else { 1 }
}

#[test]
fn a_list_follows_its_model() {
    for (seed, (variety, longest)) in (0..).zip(SHAPES) {
        let rng = &mut Rng::with_seed(seed);
        let (mut list, mut model) = (List::default(), VecDeque::<Vec<u8>>::new());
        for step in 0..5000 {
            let element = text(rng, variety, longest);
            let end = if rng.bool() { End::Left } else { End::Right };
            let at_end = |len| if end == End::Left { 0 } else { len };
            let index = rng.usize(..=model.len());
            match (grows(rng, step, 5000), rng.u8(..8)) {
                (true, 0) => {
                    list.insert(index, &element);
                    model.insert(index, element);
                }
                (true, _) => {
                    list.push(end, &element);
                    model.insert(at_end(model.len()), element);
                }
                (false, 0) => {
                    let limit = rng.usize(1..4);
                    let mut found: Vec<_> = (0..model.len())
                        .filter(|&at| model[at] == element)
                        .collect();
                    let kept = found.len().saturating_sub(limit);
                    found.drain(if end == End::Left {
                        found.len() - kept..found.len()
                    } else {
                        0..kept
                    });
                    assert_eq!(list.remove(&element, end, limit), found.len());
                    found
                        .into_iter()
                        .rev()
                        .for_each(|at| drop(model.remove(at)));
                }
                (false, 1 | 2) if index < model.len() => {
                    list.set(index, &element);
                    model[index] = element;
                }
                (false, _) => {
                    let count = rng.usize(..4).min(model.len());
                    list.discard(end, count);
                    let start = at_end(model.len() - count);
                    model.drain(start..start + count);
                }
            }
            assert_eq!(list.len(), model.len());
            assert_eq!(
                list.get(index).as_deref(),
                model.get(index).map(Vec::as_slice)
            );
            if step % 100 == 0 {
                let range = rng.usize(..=model.len())..model.len();
                assert!(
                    list.iter()
                        .map(|element| element.to_vec())
                        .eq(model.iter().cloned())
                );
                assert!(
                    list.range(range.clone())
                        .rev()
                        .map(|element| element.to_vec())
                        .eq(model.range(range).rev().cloned())
                );
            }
        }
        list.discard(End::Left, list.len());
        assert_eq!(list.heap_bytes(), 0);
    }
}

#[test]
fn a_set_follows_its_model() {
    for (seed, (variety, longest)) in (0..).zip(SHAPES) {
        let rng = &mut Rng::with_seed(seed);
        let (mut set, mut model) = (Set::default(), BTreeSet::new());
        for step in 0..10_000 {
            let member = text(rng, variety, longest);
            assert_eq!(set.contains(&member), model.contains(&member));
            if grows(rng, step, 10_000) {
                assert_eq!(set.insert(&member), model.insert(member));
            } else if rng.bool() || model.is_empty() {
                assert_eq!(set.remove(&member), model.remove(&member));
            } else {
                assert!(set.remove_at(rng.usize(..set.len()), |member| model.remove(member)));
            }
            assert_eq!(set.len(), model.len());
            if step % 1000 == 0 {
                assert_eq!(
                    set.iter()
                        .map(|member| member.to_vec())
                        .collect::<BTreeSet<_>>(),
                    model
                );
            }
        }
    }
}

#[test]
fn a_hash_follows_its_model() {
    for (seed, (variety, longest)) in (0..).zip(SHAPES) {
        let rng = &mut Rng::with_seed(seed);
        let (mut hash, mut model) = (
            Hash::default(),
            BTreeMap::<Vec<u8>, (Vec<u8>, Option<i64>)>::new(),
        );
        for step in 0..6000 {
            let now = step as i64;
            let (name, value) = (text(rng, variety, longest), text(rng, variety, longest));
            let old = model.get(&name).cloned();
            assert_eq!(
                hash.field(&name)
                    .map(|field| (field.value.to_vec(), field.deadline)),
                old
            );
            if grows(rng, step, 6000) {
                let (ttl, deadline) = match rng.u8(..3) {
                    0 if step > 50 => (FieldTtl::Set(Some(now + 300)), Some(now + 300)),
                    1 => (FieldTtl::Keep, old.and_then(|(_, deadline)| deadline)),
                    _ => (FieldTtl::Set(None), None),
                };
                assert_eq!(
                    hash.set(&name, &value, ttl),
                    model.insert(name, (value, deadline)).is_none()
                );
            } else {
                assert_eq!(hash.remove(&name), model.remove(&name).is_some());
            }
            if step % 200 == 0 {
                let soonest = |model: &BTreeMap<_, (_, Option<i64>)>| {
                    model.values().filter_map(|field| field.1).min()
                };
                assert!(
                    soonest(&model)
                        .is_none_or(|due| hash.next_deadline().is_some_and(|bound| bound <= due))
                );
                let mut gone = Vec::new();
                hash.expire(now, &mut gone);
                assert!(gone.iter().all(|name| {
                    model
                        .remove(&**name)
                        .is_some_and(|field| field.1 < Some(now))
                }));
                assert_eq!(hash.next_deadline(), soonest(&model));
                assert!(hash.next_deadline().is_none_or(|deadline| deadline >= now));
                let fields = hash
                    .iter()
                    .map(|field| (field.name.to_vec(), (field.value.to_vec(), field.deadline)));
                assert_eq!(fields.collect::<BTreeMap<_, _>>(), model);
            }
        }
    }
}

#[test]
fn a_scan_gives_every_member_that_stays_while_others_come_and_go() {
    let rng = &mut Rng::with_seed(1);
    let mut set: Set = (0..9000)
        .map(|n| format!("{}:{n}", if n % 9 == 0 { "stays" } else { "goes" }))
        .collect();
    let (mut seen, mut cursor, mut added) = (BTreeSet::new(), 0, 0);
    loop {
        let (members, next) = set.scan(cursor, 50);
        seen.extend(
            members
                .filter(|member| member.starts_with(b"stays"))
                .map(|member| member.to_vec()),
        );
        for _ in 0..100 {
            set.remove(format!("goes:{}", rng.u32(..9000)).as_bytes());
            added += u32::from(rng.u8(..4) == 0 && set.insert(format!("new:{added}").as_bytes()));
        }
        cursor = next;
        if cursor == 0 {
            break;
        }
    }
    assert_eq!(seen.len(), 1000);
}

#[test]
fn memory_goes_back_as_a_large_set_empties() {
    let mut set: Set = (0..20_000).map(|n| format!("member:{n}")).collect();
    assert!(
        (20_000 * 20..20_000 * 28).contains(&set.heap_bytes()),
        "{}",
        set.heap_bytes()
    );
    while set.len() > 1 {
        set.remove_at(0, |_| ());
    }
    assert!(set.heap_bytes() < 1000, "{}", set.heap_bytes());
}
