//! What this node knows of a key before a command runs on it here, which is what replay will judge by.

use holdover_keyspace::{Kind, Millis, OWN, View};

use super::SidecarError;
use super::fields::{self, ExpiringField};
use super::record::{Before, Change, Image, Seen};
use crate::sidecar::copies::{Epoch, note};
use crate::sidecar::handling::Leaves;
use crate::sidecar::job::Step;
use crate::sidecar::state::Turn;

/// What this node knows of a key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Known {
    Value,
    Absence,
    /// Only what it has added itself.
    Part,
    /// Nothing, and it has told a client that the key is missing.
    Guess,
    Nothing,
}

/// A key as a command finds it.
pub(super) struct Found {
    pub known: Known,
    pub before: Before<'static>,
    /// A deadline that this node gave the key without holding it.
    pub blind_deadline: Option<Millis>,
    pub expiring_fields: Vec<ExpiringField>,
}

impl Found {
    /// Brings a key into the view, and tells what is known of it. `own` is the job's last change to it.
    pub fn of(
        turn: &mut Turn,
        view: &mut View,
        step: &Step,
        key: &[u8],
        leaves: Option<Leaves>,
        own: Option<&Change>,
    ) -> Result<Self, SidecarError> {
        turn.unshelve(view, key)?;
        let (db, now) = (view.db(), view.now());
        let own = own.map(|change| (change.is_whole, change.deadline));
        let own = own.or_else(|| {
            turn.state
                .backlog
                .find(db, key)
                .map(|pending| (pending.is_whole, pending.deadline))
        });
        if own.is_none()
            && view
                .holding(key)
                .is_some_and(|holding| turn.is_too_stale(Epoch::of_mark(holding.mark)))
        {
            view.forget(key);
        }
        let holding = view.holding(key);
        let known = match (own, holding.map(|holding| holding.note)) {
            (Some((false, _)), Some(None)) => Known::Part,
            (_, Some(None)) => Known::Value,
            (Some((true, _)), _) | (None, Some(Some(note::ABSENT))) => Known::Absence,
            (_, Some(Some(note::GUESSED))) => Known::Guess,
            (None, _) if turn.mirror_covers(db, key) => Known::Absence,
            _ => Known::Nothing,
        };
        let copy_mark = holding
            .map(|holding| holding.mark)
            .filter(|&mark| mark != OWN && own.is_none());
        let epoch = copy_mark.map_or(
            turn.state.shards[turn.sidecar.gates.shard_of(key)].epoch,
            Epoch::of_mark,
        );
        let item = view.peek(key);
        let seen = match (known, item, leaves) {
            (Known::Value, Some(item), Some(Leaves::Outcome)) => Seen::of(item.content()),
            (Known::Value, Some(item), Some(_))
                if matches!(item.kind(), Kind::String | Kind::Hash)
                    && !fields::may_vanish(item) =>
            {
                Seen::WholeRecord
            }
            (Known::Value, ..) => Seen::Collection,
            (Known::Absence, ..) => Seen::Absent,
            (Known::Guess, ..) => Seen::Guessed,
            (Known::Part | Known::Nothing, ..) => Seen::Nothing,
        };
        let needs_base = own.is_none() && matches!(leaves, Some(Leaves::Edit | Leaves::Deadline));
        let before = Before {
            seen,
            deadline: item.and_then(|item| item.deadline()),
            identity: turn.state.epochs.identity(epoch),
            base: item
                .filter(|_| needs_base)
                .map(|item| Image::of(item.content())),
        };
        let blind_deadline = own
            .filter(|(is_whole, _)| !is_whole && item.is_none())
            .and_then(|(_, deadline)| deadline)
            .filter(|&deadline| deadline >= now);
        let expiring_fields = fields::named_by(step, item.filter(|_| leaves == Some(Leaves::Edit)));
        Ok(Self {
            known,
            before,
            blind_deadline,
            expiring_fields,
        })
    }
}
