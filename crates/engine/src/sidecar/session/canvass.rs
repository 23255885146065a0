//! `WAIT` and `WAITAOF` ask each primary of a cluster in turn, since any may have the client's writes.

use holdover_resp::{Frame, Reply};

use crate::sidecar::state::Turn;

#[derive(Default)]
pub(super) struct Canvass {
    /// The shards before this one have answered.
    next: usize,
    /// The lowest of their answers, count by count.
    least: Vec<i64>,
}

impl Canvass {
    /// The shard to ask now.
    pub fn shard(&mut self, turn: &Turn) -> Option<usize> {
        self.next = turn.primaries().find(|&shard| shard >= self.next)?;
        Some(self.next)
    }

    /// Takes a shard's counts out of `answer`. After the last shard, it puts the lowest there.
    pub fn goes_on_after(&mut self, turn: &Turn, answer: &mut Reply) -> bool {
        let mut counts: Vec<_> = match Frame::parse(answer.as_bytes()) {
            Ok((Frame::Integer(count), _)) => vec![count],
            Ok((Frame::Array(counts), _)) => counts.iter().filter_map(Frame::as_integer).collect(),
            _ => return false,
        };
        for (count, least) in counts.iter_mut().zip(&self.least) {
            *count = (*count).min(*least);
        }
        (self.least, self.next) = (counts, self.next + 1);
        answer.clear();
        if self.shard(turn).is_some() {
            return true;
        }
        if self.least.len() != 1 {
            answer.array(self.least.len());
        }
        self.least.iter().for_each(|&count| answer.integer(count));
        false
    }
}
