//! The promises, checked over a finished history.

mod order;
mod reads;
mod writes;

use holdover_engine::sidecar::{Conflict, Loser};

use crate::Verdict;
use crate::history::{Act, History, Operation, Outcome, Token, Version, tokens_in};
use crate::plan::{Key, Plan};

/// All that happened to one key.
struct Story<'a> {
    plan: &'a Plan,
    history: &'a History,
    key: &'a Key,
    versions: &'a [Version],
    operations: Vec<(Token, &'a Operation)>,
    conflicts: Vec<(usize, &'a Conflict)>,
}

pub fn all(plan: &Plan, history: &History) -> Verdict {
    for (index, key) in plan.keys.iter().enumerate() {
        let conflicts = history
            .conflicts
            .iter()
            .filter(|(_, conflict)| conflict.key == key.name);
        let story = Story {
            plan,
            history,
            key,
            versions: &history.versions[index],
            operations: history
                .operations
                .iter()
                .enumerate()
                .filter(|(_, operation)| operation.key == index)
                .collect(),
            conflicts: conflicts
                .map(|(node, conflict)| (*node, conflict))
                .collect(),
        };
        story.check_once()?;
        story.check_freshness()?;
        if !key.churns {
            story.check_expiry()?;
            story.check_countdowns()?;
            story.check_order()?;
            story.check_durability()?;
            story.check_overwrites()?;
            story.check_conflicts()?;
        }
    }
    Ok(())
}

fn tokens_recorded(conflict: &Conflict) -> impl Iterator<Item = Token> {
    conflict
        .value
        .iter()
        .chain(conflict.commands.iter().flatten())
        .flat_map(|word| tokens_in(word.as_bytes()))
}

impl Story<'_> {
    /// The reads that were answered, with what they returned.
    fn reads(&self) -> impl Iterator<Item = (Token, &Operation, &[Token])> {
        self.operations
            .iter()
            .filter_map(|&(number, read)| match (read.act, &read.outcome) {
                (Act::Read, Outcome::Done(tokens)) => Some((number, read, &tokens[..])),
                _ => None,
            })
    }

    /// The acknowledged writes that no loss of power or data excuses.
    fn owed_writes(&self) -> impl Iterator<Item = (Token, &Operation)> {
        self.operations
            .iter()
            .copied()
            .filter(|(_, write)| write.act != Act::Read && write.is_done() && !write.is_excused)
    }

    /// What the upstream has at the end.
    fn last_tokens(&self) -> &[Token] {
        self.versions
            .last()
            .map_or(&[], |version| version.held.tokens_at(self.history.now))
    }

    /// Whether the first had ended when the second began, or its client sent it earlier.
    fn precedes(&self, first: Token, second: Token) -> bool {
        let [earlier, later] = [first, second].map(|token| &self.history.operations[token]);
        earlier.ended < later.began || (earlier.client == later.client && first < second)
    }

    /// Whether a conflict record tells that a write lost, or was overwritten.
    fn is_recorded(&self, token: Token) -> bool {
        let write = &self.history.operations[token];
        self.conflicts.iter().any(|&(node, conflict)| {
            let may_be_its = conflict.at >= write.began.time
                && (conflict.loser == Loser::Upstream || Some(node) == write.node);
            // A delete has no value, and an expired one is not kept.
            let fits_without_value = match write.act {
                Act::Delete => conflict.commands.iter().any(|command| command[0] == "DEL"),
                Act::Set(Some(_)) => conflict.value.is_none() && conflict.commands.is_empty(),
                _ => false,
            };
            (may_be_its && fits_without_value)
                || tokens_recorded(conflict).any(|recorded| recorded == token)
        })
    }
}
