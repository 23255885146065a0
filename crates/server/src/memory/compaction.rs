//! Empties pages in which only a few entries survive, since one entry keeps a whole page resident.

use std::collections::HashMap;

use holdover_keyspace::Keyspace;

use super::allocator;

/// A smaller gain is not worth a pass over all keys.
const LEAST_GAIN_BYTES: usize = 4 << 20;

/// The waste that makes a pass worth while, with this much in keys.
pub fn least_gain(used: usize) -> usize {
    LEAST_GAIN_BYTES + used / 64
}

/// One page of the allocator.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Page {
    start: usize,
    bytes: usize,
}

impl Page {
    fn of(address: usize, allocation_bytes: usize) -> Self {
        let bytes = allocator::page_bytes(allocation_bytes);
        Self {
            start: address & !(bytes - 1),
            bytes,
        }
    }
}

/// Moves the entries out of the emptiest pages. False if there was too little to gain.
/// It calls `rest` between its steps, holding no lock.
pub fn compact(keyspace: &Keyspace, headroom: usize, mut rest: impl FnMut()) -> bool {
    let used = keyspace.used_bytes();
    let mut live = HashMap::<Page, usize, foldhash::fast::RandomState>::default();
    let count = |address, bytes| {
        *live.entry(Page::of(address, bytes)).or_default() += bytes;
        false
    };
    keyspace.relocate(count, &mut rest);

    let mut sparse = Vec::from_iter(
        live.drain()
            .filter(|(page, live)| *live < page.bytes / 4 * 3),
    );
    let gain: usize = sparse.iter().map(|(page, live)| page.bytes - live).sum();
    if gain < least_gain(used) {
        return false;
    }
    sparse.sort_unstable_by_key(|(page, live)| live * 256 / page.bytes);
    // An old page is free only when its last entry has moved, so until then both copies count.
    let mut room = headroom.min(used / 12).max(used / 32) + LEAST_GAIN_BYTES;
    live.extend(sparse.into_iter().map_while(|(page, bytes)| {
        room = room.checked_sub(bytes)?;
        Some((page, bytes))
    }));
    tracing::debug!(pages = live.len(), "moving entries out of sparse pages");
    let must_move = |address, bytes| live.contains_key(&Page::of(address, bytes));
    allocator::in_new_pages(|| keyspace.relocate(must_move, rest));
    true
}
