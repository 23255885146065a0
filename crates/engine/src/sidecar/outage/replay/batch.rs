//! One call of the replay script. `replay.lua` describes the arguments.

use holdover_keyspace::Millis;
use holdover_resp::{Protocol, Reply};

use super::bulky::Prepared;
use super::round::{Call, Part, Round, Stage};
use crate::sidecar::link::OwnScript;
use crate::sidecar::lua::own_script;
use crate::sidecar::outage::conflicts::MOST_VALUE_BYTES;
use crate::sidecar::outage::digest::LONGEST_SCRIPTED_TEXT;
use crate::sidecar::outage::image::{Words, edit_commands};
use crate::sidecar::outage::record::{Act, Change, Image, Lane, Seen, Writes};
use crate::sidecar::outage::stamps::{PERIOD, PERIOD_LIFETIME, StampKind, stamp, stamp_field};
use crate::sidecar::state::Turn;

static SCRIPT: OwnScript = own_script!(
    "#!lua",
    sizes = "../../copies/sizes.lua",
    digests = "digests.lua",
    stamps = "stamps.lua",
    rules = "rules.lua";
    "replay.lua"
);

/// A node that comes back later than this cannot tell whether its last batch was applied.
const MARKER_LIFETIME: u64 = 24 * 60 * 60 * 1000;

/// The script's codes for what a change does.
#[derive(Clone, Copy, PartialEq)]
enum Code {
    SetText,
    SetValue,
    Delete,
    Edit,
    Deadline,
    Refill,
    Withdraw,
}

/// How the script may try a lone write of a text, ahead of the rules. That settles most writes.
#[derive(Clone, Copy)]
enum Shortcut {
    None,
    IfMissing,
    IfEqual,
    IfDigestFits,
}

impl Shortcut {
    fn of(seen: &Seen) -> Self {
        match seen {
            Seen::Nothing | Seen::Guessed | Seen::Absent => Self::IfMissing,
            Seen::ShortText(_) => Self::IfEqual,
            _ if seen.is_sha() => Self::IfDigestFits,
            _ => Self::None,
        }
    }
}

/// The script's code for what the node had seen, and the digest that goes with it.
fn encode_seen<'s>(seen: &'s Seen, now: Millis) -> (u8, &'s [u8]) {
    match seen {
        Seen::Nothing | Seen::Earlier { .. } => (0, b""),
        Seen::Guessed => (1, b""),
        Seen::Absent => (2, b""),
        Seen::ShortText(text) => (3, text),
        Seen::Digest { holds_until, .. } if holds_until.is_some_and(|time| time < now) => (0, b""),
        Seen::Digest { .. } => (4, seen.scripted_digest().as_bytes()),
        Seen::WholeRecord => (5, b""),
        Seen::Collection => (6, b""),
    }
}

fn count_words(commands: &[Words]) -> usize {
    commands.iter().map(|command| 1 + command.len()).sum()
}

struct Batch {
    lane: Lane,
    shard: usize,
    /// In the script's formats `LEAD` and `DETAILS`. One argument costs it far less than many.
    headers: Vec<u8>,
    words: Reply,
    word_count: usize,
    /// A cluster must be told the keys, to know whether they are still there.
    keys: Words,
    staged: Vec<String>,
}

impl Batch {
    fn new(lane: Lane, shard: usize) -> Self {
        Self {
            lane,
            shard,
            headers: Vec::new(),
            words: Reply::new(Protocol::Resp2),
            word_count: 0,
            keys: Vec::new(),
            staged: Vec::new(),
        }
    }

    fn push_word(&mut self, word: &[u8]) {
        self.words.bulk(word);
        self.word_count += 1;
    }

    fn push_count(&mut self, count: usize) {
        self.headers.extend((count as u32).to_le_bytes());
    }

    /// The commands that make a whole value: from its elements, or from where it was staged.
    fn build(
        &mut self,
        turn: &Turn,
        key: &[u8],
        image: &Image,
        prepared: Option<&Prepared>,
    ) -> Vec<Words> {
        let Some(staged) = prepared.and_then(|prepared| prepared.staged_at.as_ref()) else {
            return image.commands(key, turn.now, turn.state.shards[self.shard].clock_offset);
        };
        self.staged.push(staged.clone());
        vec![
            vec!["RENAME".into(), staged.as_str().into(), key.into()],
            vec!["PERSIST".into(), key.into()],
        ]
    }

    /// Adds one change of a record, which `followers` more of the same record will follow.
    fn add(
        &mut self,
        turn: &Turn,
        writes: &Writes,
        index: usize,
        followers: usize,
        prepared: Option<&Prepared>,
    ) {
        let (change, now) = (&writes.changes[index], turn.now);
        let (before, key) = (&change.before, &change.key[..]);
        let clock_offset = turn.state.shards[self.shard].clock_offset;
        let upstream_time = |time: Millis| time.saturating_add(clock_offset);
        let deadline = turn.state.backlog.final_deadline(writes.sequence, change);
        let has_expired = turn.has_passed(deadline);

        let is_staged = prepared.is_some_and(|prepared| prepared.staged_at.is_some());
        let own_digest;
        let (code, text): (_, &[u8]) = match &change.act {
            Act::Set(Image::Text(text)) if !is_staged && !has_expired => (Code::SetText, text),
            Act::Set(image) if writes.was_in_flight => {
                own_digest = image.seen();
                let digest = own_digest.as_ref().map_or("", Seen::scripted_digest);
                (Code::SetValue, digest.as_bytes())
            }
            Act::Set(_) => (Code::SetValue, b""),
            Act::Delete => (Code::Delete, b""),
            Act::Edit(_) => (Code::Edit, b""),
            Act::Deadline => (Code::Deadline, b""),
            Act::Refill(_) => (Code::Refill, b""),
            Act::Withdraw => (Code::Withdraw, b""),
        };
        let image = turn
            .image_of(change)
            .filter(|_| code != Code::SetText && !has_expired);
        let base = image.map_or_else(Vec::new, |image| self.build(turn, key, image, prepared));
        let commands = match &change.act {
            Act::Edit(commands) => edit_commands(commands, now, clock_offset),
            _ => Vec::new(),
        };
        self.push_word(text);
        for command in base.iter().chain(&commands) {
            self.push_word(itoa::Buffer::new().format(command.len()).as_bytes());
            command.iter().for_each(|word| self.push_word(word));
        }

        let seen = prepared
            .and_then(|prepared| prepared.seen.as_ref())
            .unwrap_or(&before.seen);
        let shortcut = match (code, followers) {
            (Code::SetText, 0) => Shortcut::of(seen),
            _ => Shortcut::None,
        };
        let (seen, digest) = encode_seen(seen, now);
        let (field, bucket) = stamp_field(self.lane, key);
        let (kind, written_at) = match code {
            Code::Delete => (StampKind::Delete, writes.time),
            Code::Refill => (StampKind::Refill, writes.cut_at),
            Code::Withdraw => (StampKind::Withdraw, writes.cut_at),
            _ => (StampKind::Set, writes.time),
        };
        let node = turn.state.backlog.node_bytes();
        let mut digits = itoa::Buffer::new();
        let deadline =
            deadline.map_or("", |deadline| digits.format(upstream_time(deadline).max(1)));

        let start = self.headers.len();
        self.push_count(0);
        self.headers.extend([shortcut as u8, bucket]);
        self.headers.extend((writes.sequence as f64).to_le_bytes());
        self.push_count(key.len());
        self.headers.extend_from_slice(key);
        self.headers.push(deadline.len() as u8);
        self.headers.extend_from_slice(deadline.as_bytes());
        self.headers.extend(field);
        self.headers.extend(stamp(
            kind,
            node,
            upstream_time(written_at).max(0),
            upstream_time(now),
        ));
        self.push_count(digest.len());
        self.headers.extend_from_slice(digest);

        self.headers.extend([code as u8, seen]);
        let flags = [
            has_expired,
            turn.has_restarted(change),
            turn.has_passed(before.deadline),
            writes.was_in_flight,
        ];
        self.headers.extend(flags.map(u8::from));
        for count in [
            followers,
            index,
            count_words(&base),
            count_words(&base) + count_words(&commands),
        ] {
            self.push_count(count);
        }
        for time in [before.deadline, Some(writes.cut_at)] {
            let time = time.map_or(f64::INFINITY, |time| upstream_time(time) as f64);
            self.headers.extend(time.to_le_bytes());
        }
        let size = (self.headers.len() - start) as u32;
        self.headers[start..start + 4].copy_from_slice(&size.to_le_bytes());

        if self.lane.slot().is_some() && !turn.state.replay.is_restricted {
            self.keys.push(key.to_vec());
        }
    }
}

impl Turn<'_> {
    pub(super) fn has_passed(&self, deadline: Option<Millis>) -> bool {
        deadline.is_some_and(|deadline| deadline < self.now)
    }

    /// Whether the server on which this node saw the key is gone. If that is still a primary, and another
    /// has the key now, then the slot was moved with all its data.
    fn has_restarted(&self, change: &Change) -> bool {
        let seen_on = change.before.identity;
        let is_that =
            |shard: usize| self.state.epochs.identity(self.state.shards[shard].epoch) == seen_on;
        seen_on != 0
            && !is_that(self.sidecar.gates.shard_of(&change.key))
            && !self.primaries().any(is_that)
    }

    /// The whole value that a change may write: its own, or the held one that it restores if that is missing.
    pub(super) fn image_of<'c>(&self, change: &'c Change) -> Option<&'c Image<'c>> {
        let before = &change.before;
        let has_lapsed =
            || self.has_passed(before.deadline) && self.sidecar.policies.is_refilled(&change.key);
        match &change.act {
            Act::Set(image) | Act::Refill(image) => Some(image),
            _ => (before.base.as_ref()).filter(|_| {
                before.seen == Seen::WholeRecord && (self.has_restarted(change) || has_lapsed())
            }),
        }
    }

    pub(super) fn marker_key(&self, lane: Lane) -> String {
        let node = self.state.backlog.node();
        self.state
            .own_key(lane.slot(), format_args!("marker:{node}"))
    }

    /// An edit is sent only once its marker exists, so that a missing marker means a lost one.
    pub(super) fn open_markers(&mut self, round: &mut Round) {
        for (&lane, part) in &mut round.parts {
            if part.has_edits
                && self.may_replay(lane, part)
                && !self.state.replay.opened.contains(&lane)
            {
                self.send_batch(&Batch::new(lane, part.shard), part, Call::Open);
                round.awaited_calls += 1;
            }
        }
    }

    /// A journal that was adopted may name a database that this upstream does not have.
    pub(super) fn may_replay(&self, lane: Lane, part: &Part) -> bool {
        self.state.shards[part.shard].rights.may_select(lane.db())
    }

    pub(super) fn send_batches(&mut self, round: &mut Round) {
        round.stage = Stage::Applying;
        let mut refused = Vec::new();
        for (&lane, part) in &mut round.parts {
            if !self.may_replay(lane, part) {
                refused.push(lane);
                continue;
            }
            let mut batch = Batch::new(lane, part.shard);
            round
                .records
                .each(&part.changes, |writes, place, followers| {
                    batch.add(self, writes, place.1, followers, round.prepared.get(&place));
                });
            // Should the round before fail, this one must not overtake it.
            part.after = self
                .state
                .replay
                .rounds
                .front()
                .map_or(0, |first| first.last_in(lane));
            self.send_batch(&batch, part, Call::Apply);
            round.awaited_calls += 1;
        }
        refused
            .into_iter()
            .for_each(|lane| self.reject_part(round, lane));
    }

    fn send_batch(&mut self, batch: &Batch, part: &mut Part, call: Call) {
        let (lane, id) = (batch.lane, self.link_id(batch.shard));
        let time = self.now + self.state.shards[batch.shard].clock_offset;
        self.state.note_stamping(lane, time);
        let (sha, marker) = (self.load_own(id, &SCRIPT), self.marker_key(lane));
        let mut head = Batch::new(lane, batch.shard);
        let number = |head: &mut Batch, number: u64| {
            head.push_word(itoa::Buffer::new().format(number).as_bytes())
        };
        head.push_word(b"EVALSHA");
        head.push_word(sha.as_bytes());
        number(&mut head, 1 + batch.keys.len() as u64);
        head.push_word(marker.as_bytes());
        batch.keys.iter().for_each(|key| head.push_word(key));
        let recorded = self.state.backlog.progress(lane).applied;
        let limits = [
            MARKER_LIFETIME,
            LONGEST_SCRIPTED_TEXT as u64,
            MOST_VALUE_BYTES as u64,
        ];
        for value in [part.after, recorded, part.sent_before]
            .into_iter()
            .chain(limits)
        {
            number(&mut head, value);
        }
        head.push_word(&self.state.backlog.node_bytes());
        head.push_word(self.state.stamps_prefix(lane).as_bytes());
        for value in [time, PERIOD, PERIOD_LIFETIME] {
            number(&mut head, value as u64);
        }
        number(&mut head, lane.slot().is_none().into());
        head.push_word(&batch.headers);
        number(&mut head, batch.staged.len() as u64);
        batch
            .staged
            .iter()
            .for_each(|key| head.push_word(key.as_bytes()));

        let link = self.link(batch.shard);
        link.select(lane.db());
        link.write_raw(format!("*{}\r\n", head.word_count + batch.word_count).as_bytes());
        link.write_raw(head.words.as_bytes());
        link.write_raw(batch.words.as_bytes());
        part.expect(link, lane, call);
    }
}
