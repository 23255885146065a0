//! The two threads of a node that has a folder. They are apart so that a long snapshot delays no sync.

use std::sync::Arc;
use std::time::Instant;

use holdover_engine::Engine;

use super::Stop;

pub(super) fn sync(engine: &Arc<Engine>, stop: &Stop) {
    while !stop.is_set() {
        let start = Instant::now();
        let period = engine.persistence().sync_step();
        stop.sleep(period.saturating_sub(start.elapsed()));
    }
}

pub(super) fn snapshot(engine: &Arc<Engine>, stop: &Stop) {
    engine.persistence().set_snapshot_waker(stop.waker());
    while !stop.is_set() {
        stop.sleep(engine.persistence().snapshot_step(engine.keyspace()));
    }
}
