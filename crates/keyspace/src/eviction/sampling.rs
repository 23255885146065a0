//! Redis's policies: the worst of a few keys picked at random.

use super::{Policy, UsageClock};
use crate::entry::Entry;
use crate::stripe::Stripe;
use crate::table::Slot;
use crate::{DATABASES, Millis};

const SAMPLE: usize = 16;

/// The caller must remove the entry.
pub(super) fn victim(
    stripe: &mut Stripe,
    policy: Policy,
    clock: UsageClock,
    may_go: impl Fn(&Entry) -> bool,
) -> Option<(usize, Slot)> {
    let badness = |entry: &Entry| match policy {
        Policy::AllKeysLru | Policy::VolatileLru => clock.idle_seconds(entry.usage()) as i64,
        Policy::AllKeysLfu | Policy::VolatileLfu => -i64::from(clock.frequency(entry.usage())),
        Policy::VolatileTtl => entry.deadline().unwrap_or(Millis::MAX).saturating_neg(),
        _ => fastrand::i64(..),
    };
    let worst = |entries: &mut dyn Iterator<Item = (Slot, &Entry)>| {
        let sample = entries.filter(|(_, entry)| may_go(entry)).take(SAMPLE);
        sample
            .map(|(slot, entry)| (badness(entry), slot))
            .max_by_key(|&(badness, _)| badness)
    };
    let candidates = (0..DATABASES)
        .filter(|&db| stripe.table(db).len() > 0)
        .filter_map(|db| {
            let (table, start) = (stripe.table(db), fastrand::u32(..) as usize);
            let (badness, slot) = if !policy.spares_lasting_keys() {
                worst(&mut table.entries(start))
            } else if stripe.databases[db].expiring > 0 {
                // The deadline index leads past the keys that have none.
                worst(
                    &mut table
                        .due_entries(Millis::MAX, start)
                        .filter(|(_, entry)| entry.deadline().is_some()),
                )
            } else {
                None
            }?;
            Some((badness, db, slot))
        });
    let (_, db, slot) = candidates.max_by_key(|&(badness, ..)| badness)?;
    // Otherwise the index would in time lead through all the lasting keys.
    if policy.spares_lasting_keys() {
        stripe.databases[db].table.unindex(slot);
    }
    Some((db, slot))
}
