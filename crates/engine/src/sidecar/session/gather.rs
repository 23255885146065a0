//! Commands that a cluster would refuse or answer in part are split, and their answers joined.

use holdover_commands::Error;
use holdover_resp::{Frame, Protocol, Reply, encode_command};

use super::Errand;
use crate::Session;
use crate::session::Flow;
use crate::sidecar::job::{Job, JobKind, Step};
use crate::sidecar::link::{MAX_SHARDS, slot_of};
use crate::sidecar::mailbox::Inbox;
use crate::sidecar::requests::Requests;
use crate::sidecar::state::Turn;

/// A `SCAN` cursor is the shard's own cursor times this, plus the shard.
const CURSOR_SCALE: u64 = MAX_SHARDS.next_power_of_two() as u64;

#[derive(Clone, Copy)]
enum Join {
    /// Arrays, one after the other.
    Concatenate,
    Sum,
    /// The first answer that is not null.
    Any,
    /// The shard that was scanned, and the next one.
    Scan(usize, Option<usize>),
}

pub(super) struct Gather {
    inbox: Inbox,
    join: Join,
    answers: Reply,
}

pub(super) fn is_split(step: &Step) -> bool {
    match step.name() {
        "mset" if step.args.len().is_multiple_of(2) => false,
        "mget" | "mset" | "del" | "unlink" | "exists" | "touch" => {
            step.keys().any(|key| slot_of(key) != slot_of(step.args[1]))
        }
        "script" => !step.has_subcommand("load") && !step.has_subcommand("exists"),
        "function" | "save" | "bgsave" | "bgrewriteaof" => true,
        _ => step.covers_keyspace(),
    }
}

/// A part's shard, unless its key decides that, and its request.
type Part = (Option<usize>, Vec<u8>);

fn part(shard: Option<usize>, words: &[&[u8]]) -> Part {
    let mut request = Vec::new();
    encode_command(&mut request, words);
    (shard, request)
}

impl Turn<'_> {
    fn split(&self, step: &Step) -> Result<(Join, Vec<Part>), Error> {
        let (name, words) = (step.args[0], &step.args[1..]);
        let shards: Vec<_> = self.primaries().collect();
        let everywhere = || {
            shards
                .iter()
                .map(|&shard| part(Some(shard), &step.args))
                .collect()
        };
        let by_key = |width: usize| {
            words
                .chunks(width)
                .map(|own| part(None, &[&[name], own].concat()))
                .collect()
        };
        let is_all_up = shards
            .iter()
            .all(|&shard| self.state.shards[shard].phase.is_up());
        Ok(match step.name() {
            "mget" => (Join::Concatenate, by_key(1)),
            "mset" => (Join::Any, by_key(2)),
            "del" | "unlink" | "exists" | "touch" => (Join::Sum, by_key(1)),
            // A shard that is down has the last word: it refuses, or lists a mirror of all shards.
            _ if !is_all_up => (
                Join::Any,
                vec![part(
                    shards
                        .iter()
                        .copied()
                        .find(|&shard| !self.state.shards[shard].phase.is_up()),
                    &step.args,
                )],
            ),
            "keys" => (Join::Concatenate, everywhere()),
            "dbsize" => (Join::Sum, everywhere()),
            "scan" => {
                let cursor = str::from_utf8(words[0])
                    .ok()
                    .and_then(|text| text.parse::<u64>().ok())
                    .ok_or(Error::new("ERR invalid cursor"))?;
                let asked = (cursor % CURSOR_SCALE) as usize;
                let mut rest = shards.iter().copied().filter(|&shard| shard >= asked);
                let shard = rest.next().ok_or(Error::new("ERR invalid cursor"))?;
                let own_cursor = if shard == asked {
                    cursor / CURSOR_SCALE
                } else {
                    0
                }
                .to_string();
                (
                    Join::Scan(shard, rest.next()),
                    vec![part(
                        Some(shard),
                        &[&[name, own_cursor.as_bytes()], &words[1..]].concat(),
                    )],
                )
            }
            _ => (Join::Any, everywhere()),
        })
    }
}

fn join(how: Join, answers: &[Frame], reply: &mut Reply) {
    if let Some(error) = answers
        .iter()
        .find(|answer| matches!(answer, Frame::Error(_)))
    {
        return error.write(reply);
    }
    match (how, answers.first().map(Frame::items)) {
        (Join::Concatenate, _) => {
            Frame::Array(answers.iter().flat_map(Frame::items).cloned().collect()).write(reply)
        }
        (Join::Sum, _) => reply.integer(answers.iter().filter_map(Frame::as_integer).sum()),
        (Join::Scan(shard, next_shard), Some([cursor, keys])) => {
            let cursor = match cursor.as_integer().unwrap_or(0) as u64 {
                0 => next_shard.unwrap_or(0) as u64,
                own => own.wrapping_mul(CURSOR_SCALE) + shard as u64,
            };
            reply.array(2);
            reply.bulk(cursor.to_string().as_bytes());
            keys.write(reply);
        }
        _ => fastrand::choice(
            answers
                .iter()
                .filter(|answer| **answer != Frame::Null)
                .collect::<Vec<_>>(),
        )
        .unwrap_or(&Frame::Null)
        .write(reply),
    }
}

impl Session {
    pub(super) fn relay_gathering(&mut self, step: &Step) -> Flow {
        let mut gather = match self.relay.errand.take() {
            Some(Errand::Gather(gather)) => gather,
            _ => match self.scatter(step) {
                Ok(gather) => gather,
                Err(error) => return self.fail_errand(error),
            },
        };
        gather.inbox.collect(&mut gather.answers);
        if gather.inbox.owed() > 0 {
            self.relay.errand = Some(Errand::Gather(gather));
            return self.stall();
        }
        let mut rest = gather.answers.as_bytes();
        let next = || {
            Frame::parse(rest)
                .ok()
                .map(|(frame, length)| (rest.split_off(..length), frame).1)
        };
        let answers: Vec<_> = std::iter::from_fn(next).collect();
        self.has_written |= step.writes();
        self.finish_errand(|reply| join(gather.join, &answers, reply))
    }

    fn scatter(&mut self, step: &Step) -> Result<Gather, Error> {
        let (mut inbox, tracks_reads) = (Inbox::new(&self.client, false), self.tracks_reads());
        self.engine.turn(|turn| {
            turn.sample(&self.client, std::slice::from_ref(step));
            let (join, parts) = turn.split(step)?;
            for (shard, request) in parts {
                let reply_to = inbox.reserve(Some(Protocol::Resp3));
                let job = Job::new(
                    JobKind::Command,
                    step.db,
                    Requests::new(&request, None),
                    reply_to,
                );
                turn.submit_or_park(Job {
                    tracks_reads,
                    shard,
                    ..job
                });
            }
            Ok(Gather {
                inbox,
                join,
                answers: Reply::default(),
            })
        })
    }
}
