//! Hash fields with deadlines, which may pass between an edit and its replay.
//!
//! The upstream then no longer has the field that the edit found here. An extension would come too
//! late, and an increment would make the field anew, with no deadline. So such an edit carries two more
//! commands, sent only if the old deadline has passed: one puts the field back, and one gives it the
//! deadline that the edit left. All three run in one step, so no client sees the expired value.

use holdover_commands::Effects;
use holdover_keyspace::value::Hash;
use holdover_keyspace::{Item, Millis, View};
use holdover_resp::parse_integer;

use crate::sidecar::job::Step;

/// Stands before a deadline and a command.
const IF_PASSED: &[u8] = b"IFPASSED";

/// A field with a deadline, as a command that names it finds it.
pub(super) struct ExpiringField {
    name: Vec<u8>,
    value: Vec<u8>,
    deadline: Millis,
}

fn with_deadlines(item: Option<Item<'_>>) -> Option<&Hash> {
    item?
        .collection::<Hash>()
        .ok()
        .filter(|hash| hash.next_deadline().is_some())
}

/// A value that happens to be a field's name is taken for one, which does no harm.
pub(super) fn named_by(step: &Step, item: Option<Item>) -> Vec<ExpiringField> {
    let Some(hash) = with_deadlines(item) else {
        return Vec::new();
    };
    let fields = step.args.iter().skip(2).filter_map(|name| hash.field(name));
    fields
        .filter_map(|field| {
            Some(ExpiringField {
                deadline: field.deadline?,
                name: field.name.to_vec(),
                value: field.value.to_vec(),
            })
        })
        .collect()
}

/// Whether a small hash may be missing at replay only because all its fields have expired.
pub(super) fn may_vanish(item: Item) -> bool {
    with_deadlines(Some(item))
        .is_some_and(|hash| hash.len() <= 128 && hash.iter().all(|field| field.deadline.is_some()))
}

/// Puts an edit's `commands` between the two for each field. The edit has just run on `view`.
pub(super) fn surround(
    commands: Vec<u8>,
    fields: &[ExpiringField],
    view: &mut View,
    key: &[u8],
) -> Vec<u8> {
    if fields.is_empty() {
        return commands;
    }
    let (db, after) = (view.db(), view.peek(key));
    let (mut leading, mut trailing) = (Vec::new(), Vec::new());
    for field in fields {
        let old = field.deadline.to_string();
        Effects::encode(
            &mut leading,
            db,
            &[
                IF_PASSED,
                old.as_bytes(),
                b"HSETNX",
                key,
                &field.name,
                &field.value,
            ],
        );
        if let Some(new) = with_deadlines(after)
            .and_then(|hash| hash.field(&field.name)?.deadline)
            .map(|new| new.to_string())
        {
            Effects::encode(
                &mut trailing,
                db,
                &[
                    IF_PASSED,
                    old.as_bytes(),
                    b"HPEXPIREAT",
                    key,
                    new.as_bytes(),
                    b"FIELDS",
                    b"1",
                    &field.name,
                ],
            );
        }
    }
    [leading, commands, trailing].concat()
}

/// The command to send at `now`, if any.
pub(super) fn resolve<'a, 'w>(words: &'a [&'w [u8]], now: Millis) -> Option<&'a [&'w [u8]]> {
    match words {
        // The upstream may run the batch a little later than this node judges it.
        [IF_PASSED, deadline, command @ ..] => Some(command).filter(|_| {
            parse_integer(deadline).is_some_and(|deadline| deadline < now.saturating_add(1000))
        }),
        _ => Some(words),
    }
}
