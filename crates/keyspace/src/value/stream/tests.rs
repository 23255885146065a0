use std::collections::BTreeMap;

use fastrand::Rng;

use super::{Stream, StreamEntry, StreamId, Trim};

fn listed<'a>(entries: impl Iterator<Item = StreamEntry<'a>>) -> Vec<(StreamId, Vec<Vec<u8>>)> {
    let texts = |entry: &StreamEntry| {
        entry
            .fields()
            .flat_map(|(name, value)| [name.to_vec(), value.to_vec()])
            .collect()
    };
    entries.map(|entry| (entry.id, texts(&entry))).collect()
}

#[test]
fn a_stream_follows_its_model() {
    for (seed, longest) in (0..).zip([4, 60, 9000]) {
        let rng = &mut Rng::with_seed(seed);
        let (mut stream, mut model) = (Stream::default(), BTreeMap::new());
        for step in 0..4000 {
            let last = stream.last_id();
            let near = |rng: &mut Rng| StreamId {
                ms: last.ms.saturating_sub(rng.u64(..400)),
                seq: rng.u64(..2),
            };
            match rng.u16(..300) {
                0 => {
                    let least = near(rng);
                    assert_eq!(
                        stream.trim(Trim::MinId(least)),
                        model.extract_if(..least, |_, _| true).count()
                    );
                }
                1 => {
                    let most = rng.usize(..500);
                    let excess = model.len().saturating_sub(most);
                    assert_eq!(stream.trim(Trim::MaxLen(most)), excess);
                    (0..excess).for_each(|_| drop(model.pop_first()));
                }
                2..100 => {
                    let id = near(rng);
                    assert_eq!(stream.remove(id), model.remove(&id).is_some());
                }
                _ => {
                    let id = if rng.bool() {
                        last.next().unwrap()
                    } else {
                        StreamId {
                            ms: last.ms + 1,
                            seq: 0,
                        }
                    };
                    let field = |_| {
                        [
                            vec![rng.u8(b'0'..b'2')],
                            vec![b'7'; rng.usize(..longest) >> rng.u32(..6)],
                        ]
                    };
                    let fields: Vec<Vec<u8>> = (0..=step % 2).flat_map(field).collect();
                    assert!(
                        stream.append(id, &fields.iter().map(Vec::as_slice).collect::<Vec<_>>())
                    );
                    model.insert(id, fields);
                }
            }
            assert_eq!(stream.len(), model.len());
            if step % 100 == 0 {
                stream = stream.clone();
                assert_eq!(listed(stream.iter()), Vec::from_iter(model.clone()));
                let ids = near(rng)..=near(rng);
                let wanted: Vec<_> = model
                    .clone()
                    .into_iter()
                    .rev()
                    .filter(|(id, _)| ids.contains(id))
                    .collect();
                assert_eq!(listed(stream.range(ids).rev()), wanted);
            }
        }
        stream.trim(Trim::MaxLen(0));
        assert_eq!(stream.0.owned_bytes, 0);
    }
}
