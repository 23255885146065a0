//! Values that would keep the script, and so all of the upstream's clients, busy for too long.
//!
//! One to be written is first built under a key of holdover's own, by plain commands, and the script
//! renames it. One to be compared is fetched and compared here, and the script checks only that its
//! type and length are still the same.

use holdover_keyspace::{Content, Stored};
use holdover_resp::Frame;

use super::round::{Call, Place, Round};
use crate::sidecar::copies::{MAX_ELEMENTS, MAX_VALUE_BYTES};
use crate::sidecar::link::{Expect, OwnScript};
use crate::sidecar::lua::own_script;
use crate::sidecar::outage::digest::{MOST_SCRIPTED_WEIGHT, text_weight};
use crate::sidecar::outage::image::Words;
use crate::sidecar::outage::record::{Act, Change, Image, Seen, Writes};
use crate::sidecar::state::Turn;

static LOOK: OwnScript =
    own_script!("#!lua flags=no-writes", sizes = "../../copies/sizes.lua"; "look.lua");

/// A staged value that no batch takes goes after this many milliseconds.
const STAGED_LIFETIME: &[u8] = b"600000";

/// What was done for a change ahead of its batch.
#[derive(Default)]
pub(super) struct Prepared {
    pub staged_at: Option<String>,
    /// Stands in for what the node had seen.
    pub seen: Option<Seen<'static>>,
}

fn image_weight(image: &Image) -> usize {
    match image {
        Image::Dump(payload) if text_weight(payload.len()) <= MOST_SCRIPTED_WEIGHT => {
            match image.to_stored() {
                Some(Stored::Value(value)) => value.len() + text_weight(value.heap_bytes()),
                _ => 0,
            }
        }
        Image::Text(bytes) | Image::Dump(bytes) => text_weight(bytes.len()),
    }
}

/// Only what replaces a key is compared with what is there.
fn compared_weight(change: &Change) -> usize {
    match (&change.act, &change.before.seen) {
        (Act::Set(_) | Act::Delete, Seen::Digest { weight, .. }) => *weight as usize,
        (_, Seen::Earlier { length, .. }) => text_weight(*length as usize),
        _ => 0,
    }
}

impl Turn<'_> {
    /// About how many microseconds of the upstream's time a change takes.
    pub(super) fn weight(&self, change: &Change) -> usize {
        let own = match &change.act {
            Act::Set(Image::Text(_)) if compared_weight(change) == 0 => 5,
            Act::Edit(commands) => 7 + commands.len() / 32,
            _ => 8,
        };
        own + compared_weight(change) + self.image_of(change).map_or(0, image_weight)
    }

    pub(super) fn is_bulky(&self, change: &Change) -> bool {
        compared_weight(change).max(self.image_of(change).map_or(0, image_weight))
            > MOST_SCRIPTED_WEIGHT
    }

    pub(super) fn prepare_bulky(&mut self, round: &mut Round) {
        if !round.is_bulky || self.state.replay.is_restricted {
            return;
        }
        for (&lane, part) in &mut round.parts {
            if !self.may_replay(lane, part) {
                continue;
            }
            let (places, mut changed) = (part.changes.clone(), foldhash::HashSet::default());
            round.records.each(&places, |writes, place, _| {
                let change = &writes.changes[place.1];
                // After an earlier change of the same record the key will not be what it is now.
                let is_first = changed.insert(change.key.to_vec());
                let look = is_first
                    .then(|| self.look_request(change, part.shard))
                    .flatten();
                let staged_at = self
                    .state
                    .own_key(lane.slot(), format_args!("staged:{:x}", fastrand::u64(..)));
                let pieces =
                    self.staging_requests(writes, change, part.shard, staged_at.as_bytes());
                if !pieces.is_empty() {
                    round.prepared.entry(place).or_default().staged_at = Some(staged_at);
                }
                let link = self.link(part.shard);
                link.select(lane.db());
                let pieces = pieces.into_iter().map(|piece| (piece, Call::Stage));
                for (request, call) in look
                    .map(|look| (look, Call::Look(place)))
                    .into_iter()
                    .chain(pieces)
                {
                    link.write(&request);
                    part.expect(link, lane, call);
                    round.awaited_calls += 1;
                }
            });
        }
    }

    /// Removes what was staged for changes that will be prepared anew, so that retries do not fill the upstream.
    pub(super) fn drop_staged(&mut self, round: &Round) {
        for (lane, part) in &round.parts {
            let unapplied = part.changes[part.applied..].iter();
            for key in unapplied.filter_map(|place| round.prepared.get(place)?.staged_at.as_ref()) {
                if self.is_recovering(part.shard) {
                    let link = self.link(part.shard);
                    link.select(lane.db());
                    link.send(&[b"UNLINK", key.as_bytes()], Expect::Nothing);
                }
            }
        }
    }

    /// The request that fetches what a change is to be compared with, if that is bulky.
    fn look_request(&mut self, change: &Change, shard: usize) -> Option<Words> {
        if compared_weight(change) <= MOST_SCRIPTED_WEIGHT {
            return None;
        }
        let (key, number) = (change.key.to_vec(), |number: usize| {
            number.to_string().into()
        });
        Some(match change.before.seen.text_length() {
            Some(length) => vec!["GETRANGE".into(), key, "0".into(), number(length)],
            None => {
                let sha = self
                    .load_own(self.link_id(shard), &LOOK)
                    .as_bytes()
                    .to_vec();
                vec![
                    "EVALSHA".into(),
                    sha,
                    "1".into(),
                    key,
                    number(MAX_ELEMENTS),
                    number(MAX_VALUE_BYTES),
                ]
            }
        })
    }

    /// The requests that build a change's value under another key, if it is bulky.
    fn staging_requests(
        &self,
        writes: &Writes,
        change: &Change,
        shard: usize,
        key: &[u8],
    ) -> Vec<Words> {
        let has_expired =
            self.has_passed(self.state.backlog.final_deadline(writes.sequence, change));
        let image = self
            .image_of(change)
            .filter(|image| !has_expired && image_weight(image) > MOST_SCRIPTED_WEIGHT);
        let clock_offset = self.state.shards[shard].clock_offset;
        let mut requests = image.map_or_else(Vec::new, |image| {
            image.commands(key, self.now, clock_offset)
        });
        // Should the key be evicted halfway, the rest makes one without a deadline, which the script notices.
        if !requests.is_empty() {
            requests.insert(
                1,
                vec!["PEXPIRE".into(), key.into(), STAGED_LIFETIME.into()],
            );
        }
        requests
    }
}

impl Round {
    /// Takes the upstream's value, or the `WRONGTYPE` error that says that it is no string.
    pub(super) fn take_look(&mut self, place: Place, reply: &Frame) {
        self.records.each(&[place], |writes, _, _| {
            let seen = &writes.changes[place.1].before.seen;
            let found = match reply {
                Frame::Bulk(text) if seen.text_length().is_some() => {
                    Some(Seen::digest_of(Content::Text(text)))
                }
                Frame::Bulk(payload) => Image::Dump((*payload).into()).seen(),
                Frame::Error(_) => None,
                // The script will find it missing or of another length, or cannot do better either.
                _ => return,
            };
            if !found.is_some_and(|found| found.has_same_digest(seen)) {
                self.prepared.entry(place).or_default().seen = Some(seen.that_nothing_fits());
            }
        });
    }
}
