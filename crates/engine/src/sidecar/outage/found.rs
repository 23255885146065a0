//! What this node knows of a key before a command runs on it here, which is what replay will judge by.

use holdover_keyspace::{Content, Kind, Millis, OWN, View};
use holdover_storage::Position;

use super::SidecarError;
use super::digest::LONGEST_SHORT_TEXT;
use super::fields::{self, ExpiringField};
use super::pending::Latest;
use super::record::{Before, Change, Image, Seen};
use crate::sidecar::copies::{Epoch, note};
use crate::sidecar::handling::Leaves;
use crate::sidecar::job::Step;
use crate::sidecar::state::Turn;

/// A record that replay passed this much earlier is likely still in the page cache.
const FARTHEST_RECALLED_BYTES: u64 = 256 << 20;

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

impl Known {
    pub fn is_whole(self) -> bool {
        matches!(self, Self::Value | Self::Absence)
    }
}

/// A key as a command finds it.
pub(super) struct Found {
    pub known: Known,
    pub before: Before<'static>,
    /// A deadline that this node gave the key without holding it.
    pub blind_deadline: Option<Millis>,
    pub expiring_fields: Vec<ExpiringField>,
    /// The record with the key's latest pending write.
    pub earlier: Option<Position>,
    /// It is a copy, and must be marked as this node's own if it changes.
    pub is_copy: bool,
    pub has_placeholder: bool,
}

/// What stands for a value that is about to be replaced.
fn seen_of(content: Content, latest: Option<Latest>, next_record: Position) -> Seen<'static> {
    match (content, latest) {
        (
            Content::Text(text),
            Some(Latest {
                record,
                is_lone_text: true,
                ..
            }),
        ) if text.len() > LONGEST_SHORT_TEXT && next_record - record <= FARTHEST_RECALLED_BYTES => {
            Seen::Earlier {
                record,
                length: text.len() as u32,
            }
        }
        _ => Seen::of(content),
    }
}

impl Found {
    /// Brings a key into the view, and tells what is known of it. `own` is the job's last change to it.
    #[inline(always)]
    pub fn of(
        turn: &mut Turn,
        view: &mut View,
        step: &Step,
        key: &[u8],
        leaves: Option<Leaves>,
        own: Option<&Change>,
    ) -> Result<Self, SidecarError> {
        let (db, now) = (view.db(), view.now());
        let next_record = turn.state.backlog.next_position();
        let own = match own {
            Some(change) => Some(Latest {
                record: next_record,
                deadline: change.deadline,
                is_whole: change.is_whole,
                is_lone_text: false,
            }),
            None => turn.take_up(view, key)?,
        };
        let mut held = view.inspect(key);
        if own.is_none()
            && held.is_some_and(|(holding, _)| turn.is_too_stale(Epoch::of_mark(holding.mark)))
        {
            held = None;
            view.forget(key);
        }
        let (holding, item) = (held.map(|held| held.0), held.and_then(|held| held.1));
        let known = match (
            own.map(|own| own.is_whole),
            holding.map(|holding| holding.note),
        ) {
            (Some(false), Some(None)) => Known::Part,
            (_, Some(None)) => Known::Value,
            (Some(true), _) | (None, Some(Some(note::ABSENT))) => Known::Absence,
            (_, Some(Some(note::GUESSED))) => Known::Guess,
            (None, _) if turn.mirror_covers(db, key) => Known::Absence,
            _ => Known::Nothing,
        };
        let copy_mark = holding
            .map(|holding| holding.mark)
            .filter(|&mark| mark != OWN);
        let epoch = copy_mark.filter(|_| own.is_none()).map_or_else(
            || turn.state.shards[turn.sidecar.gates.shard_of(key)].epoch,
            Epoch::of_mark,
        );
        let seen = match (known, item, leaves) {
            (Known::Value, Some(item), Some(Leaves::Outcome)) => {
                seen_of(item.content(), own, next_record)
            }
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
                .map(|item| Image::of(item.content()).into_owned()),
        };
        let blind_deadline = own
            .filter(|own| !own.is_whole && item.is_none())
            .and_then(|own| own.deadline)
            .filter(|&deadline| deadline >= now);
        let expiring_fields = fields::named_by(step, item.filter(|_| leaves == Some(Leaves::Edit)));
        Ok(Self {
            known,
            before,
            blind_deadline,
            expiring_fields,
            earlier: own.map(|own| own.record),
            is_copy: item.is_some() && copy_mark.is_some(),
            has_placeholder: item.is_none() && holding.is_some(),
        })
    }
}
