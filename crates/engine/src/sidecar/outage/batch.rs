//! One call of the replay script. `replay.lua` describes the arguments.

use holdover_commands::script::Sha;
use holdover_commands::{Effects, args};
use holdover_keyspace::Millis;
use holdover_resp::{Protocol, Reply, parse_integer};

use super::image::{MOST_ARGUMENTS, Words};
use super::record::{Act, Change, Image, Lane, Seen, Writes};
use super::stamps::{StampKind, stamp, stamp_field};
use crate::sidecar::link::{Expect, OwnScript};
use crate::sidecar::state::Turn;

const BODY: &[u8] = include_bytes!("replay.lua");
static SCRIPT: OwnScript = OwnScript::new(BODY, || Sha::of(BODY));

/// A node that comes back later than this cannot tell whether its last batch was applied.
const MARKER_LIFETIME: &[u8] = b"86400000";

/// About how many microseconds of the upstream's time a change takes.
pub(super) fn weight(change: &Change) -> usize {
    let digested = if let Seen::Digest { elements, .. } = change.before.seen {
        elements as usize
    } else {
        0
    };
    let image_weight = |image: &Image| match image {
        Image::Text(text) => text.len() / 512,
        Image::Dump(payload) => payload.len() / 8,
    };
    let written = match &change.act {
        Act::Set(image) | Act::Refill(image) => image_weight(image),
        Act::Edit(commands) => 2 + commands.len() / 32,
        Act::Delete | Act::Deadline => 2,
    };
    3 + 2 * digested + written + change.before.base.as_ref().map_or(0, image_weight)
}

/// An edit as commands that Lua can pass on, with fields' deadlines by the upstream's clock.
pub(super) fn edit_commands(encoded: &[u8], now: Millis, clock_offset: Millis) -> Vec<Words> {
    let mut commands = Vec::new();
    for effect in Effects::decode(encoded).flatten() {
        let Some(command) = super::fields::resolve(&effect.args, now) else {
            continue;
        };
        let mut words: Words = command.iter().map(|word| word.to_vec()).collect();
        let is = |name| args::is(command[0], name);
        let time_at = match () {
            () if is("hpexpireat") => Some(2),
            () if is("hsetex") => command
                .iter()
                .take(4)
                .skip(2)
                .position(|word| args::is(word, "pxat"))
                .map(|at| at + 3),
            () => None,
        };
        if let Some(word) = time_at.and_then(|at| words.get_mut(at))
            && let Some(time) = parse_integer(word)
        {
            *word = time.saturating_add(clock_offset).to_string().into_bytes();
        }
        let is_variadic = [
            "rpush", "lpush", "sadd", "srem", "zadd", "zrem", "hset", "hmset", "hdel", "xdel",
        ]
        .into_iter()
        .any(is);
        if is_variadic && words.len() > MOST_ARGUMENTS {
            let is_flag = |word: &&Vec<u8>| {
                is("zadd")
                    && ["nx", "xx", "gt", "lt", "ch"]
                        .iter()
                        .any(|flag| args::is(word, flag))
            };
            let (head, rest) = words.split_at(2 + words[2..].iter().take_while(is_flag).count());
            commands.extend(
                rest.chunks(MOST_ARGUMENTS)
                    .map(|piece| [head, piece].concat()),
            );
        } else {
            commands.push(words);
        }
    }
    commands
}

/// The arguments after the keys.
pub(super) struct Batch {
    lane: Lane,
    shard: usize,
    arguments: Reply,
    count: usize,
    /// A cluster must be told the keys, to know whether they are still there.
    keys: Words,
    last_sequence: u64,
}

impl Batch {
    pub fn new(lane: Lane, shard: usize) -> Self {
        Self {
            lane,
            shard,
            arguments: Reply::new(Protocol::Resp2),
            count: 0,
            keys: Vec::new(),
            last_sequence: 0,
        }
    }

    fn push(&mut self, argument: &[u8]) {
        self.arguments.bulk(argument);
        self.count += 1;
    }

    /// Adds one change of a record, which `followers` more of the same record will follow.
    pub fn add(&mut self, turn: &Turn, writes: &Writes, index: usize, followers: usize) {
        let (change, shard, now) = (
            &writes.changes[index],
            &turn.state.shards[self.shard],
            turn.now,
        );
        let (before, key) = (&change.before, &change.key[..]);
        let upstream_time = |time: Millis| time.saturating_add(shard.clock_offset);
        let has_passed = |deadline: Option<Millis>| deadline.is_some_and(|deadline| deadline < now);
        let deadline = turn.state.backlog.final_deadline(writes.sequence, change);
        let has_restarted =
            before.identity != 0 && before.identity != turn.state.epochs.identity(shard.epoch);
        let restores = before.seen == Seen::WholeRecord
            && (has_restarted
                || (has_passed(before.deadline) && turn.sidecar.policies.is_refilled(key)));
        let build = |image: &Image| {
            if has_passed(deadline) {
                Vec::new()
            } else {
                image.commands(key, now, shard.clock_offset)
            }
        };
        let base = before
            .base
            .as_ref()
            .filter(|_| restores)
            .map(build)
            .unwrap_or_default();
        let expired_digest;
        let (act, text, commands): (u8, &[u8], _) = match &change.act {
            Act::Set(Image::Text(text)) if has_passed(deadline) => {
                expired_digest = Sha::of(text);
                (0, expired_digest.as_bytes(), Vec::new())
            }
            Act::Set(Image::Text(text)) => (0, text, Vec::new()),
            Act::Set(image) => (1, b"", build(image)),
            Act::Refill(image) => (2, b"", build(image)),
            Act::Delete => (3, b"", Vec::new()),
            Act::Edit(commands) => (4, b"", edit_commands(commands, now, shard.clock_offset)),
            Act::Deadline => (5, b"", Vec::new()),
        };
        let (seen, digest): (u8, &[u8]) = match &before.seen {
            Seen::Nothing => (0, b""),
            Seen::Guessed => (1, b""),
            Seen::Absent => (2, b""),
            Seen::ShortText(text) => (3, text),
            Seen::Digest { holds_until, .. } if has_passed(*holds_until) => (0, b""),
            Seen::Digest { digest, .. } => (4, digest.as_bytes()),
            Seen::WholeRecord => (5, b""),
            Seen::Collection => (6, b""),
        };
        let (field, bucket) = stamp_field(self.lane, key);
        let length = |commands: &[Words]| {
            commands
                .iter()
                .map(|command| 1 + command.len())
                .sum::<usize>()
        };
        let counts = [followers, length(&base) + length(&commands)]
            .map(|count| (count as u32).to_le_bytes());
        let head = [
            &[act, seen, bucket, has_passed(deadline).into()][..],
            counts.as_flattened(),
            &(writes.sequence as f64).to_le_bytes(),
        ];
        let time = |time: Option<Millis>| {
            time.map_or(f64::INFINITY, |time| upstream_time(time) as f64)
                .to_le_bytes()
        };
        let times = [time(before.deadline), time(Some(writes.cut_at))];
        let details = [index, length(&base)].map(|count| (count as u32).to_le_bytes());
        let flags = [
            has_restarted.into(),
            has_passed(before.deadline).into(),
            writes.was_in_flight.into(),
        ];
        self.push(
            &[
                head[0],
                head[1],
                head[2],
                &flags,
                details.as_flattened(),
                times.as_flattened(),
                digest,
            ]
            .concat(),
        );
        self.push(key);
        self.push(text);
        let mut digits = itoa::Buffer::new();
        self.push(
            deadline
                .map_or("", |deadline| digits.format(upstream_time(deadline).max(1)))
                .as_bytes(),
        );
        self.push(&field);
        let kind = if matches!(change.act, Act::Delete) {
            StampKind::Delete
        } else {
            StampKind::Set
        };
        self.push(&stamp(
            kind,
            turn.state.backlog.node_bytes(),
            upstream_time(writes.time),
            upstream_time(now),
        ));
        for command in base.iter().chain(&commands) {
            self.push(itoa::Buffer::new().format(command.len()).as_bytes());
            command.iter().for_each(|word| self.push(word));
        }
        if self.lane.slot().is_some() && turn.state.replay.declares_keys() {
            self.keys.push(key.to_vec());
        }
        self.last_sequence = writes.sequence;
    }
}

impl Turn<'_> {
    pub(super) fn marker_key(&self, lane: Lane) -> String {
        self.state.own_key(
            lane.slot(),
            format_args!("marker:{}", self.state.backlog.node()),
        )
    }

    /// `doubt` is the last sequence number that was sent before and never acknowledged.
    pub(super) fn send_batch(&mut self, batch: Batch, doubt: u64) {
        let (lane, id) = (batch.lane, self.link_id(batch.shard));
        let time = self.now + self.state.shards[batch.shard].clock_offset;
        let [present, previous] = [0, 1].map(|back| self.state.stamp_period(lane, time, back));
        let (sha, marker) = (self.load_own(id, &SCRIPT), self.marker_key(lane));
        let numbers = [
            (1 + batch.keys.len()) as u64,
            batch.last_sequence,
            doubt,
            present.expires_at as u64,
        ]
        .map(|number| number.to_string());
        let [key_count, last, doubt, expires_at] = numbers.each_ref().map(String::as_bytes);
        let node = self.state.backlog.node_bytes();
        let lists_writers: &[u8] = if lane.slot().is_none() { b"1" } else { b"0" };
        let call = [b"EVALSHA", sha.as_bytes(), key_count, marker.as_bytes()]
            .into_iter()
            .chain(batch.keys.iter().map(Vec::as_slice));
        let fixed = [
            last,
            doubt,
            MARKER_LIFETIME,
            present.stem.as_bytes(),
            previous.stem.as_bytes(),
            expires_at,
            &node,
            lists_writers,
        ];
        let mut head = Reply::new(Protocol::Resp2);
        head.array(call.clone().count() + fixed.len() + batch.count);
        call.chain(fixed).for_each(|argument| head.bulk(argument));
        let link = self.link(batch.shard);
        link.select(lane.db());
        link.write_raw(head.as_bytes());
        link.write_raw(batch.arguments.as_bytes());
        link.expected.push_back(Expect::Replay(lane));
    }
}
