//! Keys served from memory look idle to the upstream, which would evict the hottest first. A sample
//! of them is touched there.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use holdover_keyspace::Millis;
use parking_lot::Mutex;

use crate::sidecar::link::Expect;
use crate::sidecar::state::Turn;

const PERIOD: Millis = 500;
const HITS_PER_PERIOD: usize = 1024;

#[derive(Default)]
struct Sample {
    since: Millis,
    keys: Vec<(usize, Box<[u8]>)>,
}

#[derive(Default)]
pub(in crate::sidecar) struct Touches {
    is_full: AtomicBool,
    sample: Mutex<Sample>,
}

impl Touches {
    #[inline]
    pub fn note_hit(&self, db: usize, key: &[u8]) {
        if !self.is_full.load(Relaxed) {
            self.add(db, key);
        }
    }

    #[cold]
    fn add(&self, db: usize, key: &[u8]) {
        let mut sample = self.sample.lock();
        sample.keys.push((db, key.into()));
        self.is_full
            .store(sample.keys.len() >= HITS_PER_PERIOD, Relaxed);
    }
}

impl Turn<'_> {
    pub(in crate::sidecar) fn send_touches(&mut self) {
        let touches = &self.sidecar.touches;
        let mut sample = touches.sample.lock();
        if (0..PERIOD).contains(&(self.now - sample.since)) {
            return;
        }
        let mut keys = std::mem::replace(
            &mut *sample,
            Sample {
                since: self.now,
                keys: Vec::new(),
            },
        )
        .keys;
        touches.is_full.store(false, Relaxed);
        drop(sample);
        keys.sort_unstable();
        keys.dedup();
        let gates = &self.sidecar.gates;
        for batch in keys.chunk_by(|a, b| a.0 == b.0 && !gates.is_cluster()) {
            let (db, shard) = (batch[0].0, gates.shard_of(&batch[0].1));
            if self.state.shards[shard].phase.is_up()
                && self.state.shards[shard].rights.may_select(db)
            {
                let args: Vec<&[u8]> = std::iter::once(&b"TOUCH"[..])
                    .chain(batch.iter().map(|(_, key)| &**key))
                    .collect();
                let link = self.link(shard);
                link.select(db);
                link.send(&args, Expect::Nothing);
            }
        }
    }
}
