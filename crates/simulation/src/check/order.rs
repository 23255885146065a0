//! A later write or delete is not undone by an earlier write.

use holdover_engine::Mode;

use super::Story;
use crate::history::{Act, Operation, Token, Version};
use crate::plan::{Policy, Shape};
use crate::{Promise, Verdict};

impl Story<'_> {
    /// A read must reflect the writes that its own node acknowledged, and the end all writes.
    pub fn check_order(&self) -> Verdict {
        for (number, read, tokens) in self.reads() {
            let earlier = self
                .owed_writes()
                .filter(|&(token, write)| write.node == read.node && self.precedes(token, number));
            self.check_reflects(tokens, earlier, Some(number))?;
        }
        self.check_reflects(self.last_tokens(), self.owed_writes(), None)?;
        self.check_refills()?;
        for &[first, second] in self
            .last_tokens()
            .array_windows()
            .filter(|_| self.key.shape != Shape::Hash)
        {
            let [ahead, behind] = [first, second].map(|token| &self.history.operations[token]);
            if ahead.node == behind.node && self.precedes(second, first) && !behind.is_excused {
                return Promise::Order.broken(format!(
                    "v{second} was added to {} after the later v{first}",
                    self.key.name
                ));
            }
        }
        Ok(())
    }

    /// Even if the upstream has lost a delete, no refill undoes it for good.
    fn check_refills(&self) -> Verdict {
        let is_refilled = self.key.policy == Policy::Refill
            && self
                .versions
                .last()
                .is_some_and(|last| last.replayed_by.is_some());
        let deletes = (self.operations.iter().copied()).filter(|(_, write)| {
            is_refilled && write.act == Act::Delete && write.is_live() && write.node.is_some()
        });
        let older: Vec<_> = (self.last_tokens().iter().copied())
            .filter(|&token| self.history.operations[token].is_live())
            .collect();
        self.check_reflects(&older, deletes, None)
    }

    fn check_reflects<'a>(
        &self,
        tokens: &[Token],
        writes: impl Iterator<Item = (Token, &'a Operation)>,
        reader: Option<Token>,
    ) -> Verdict {
        for (newer, _) in writes.filter(|(token, _)| !tokens.contains(token)) {
            if let Some(older) = tokens
                .iter()
                .find(|&&older| self.must_prevail(newer, older, reader.is_none()))
                && !self.is_recorded(newer)
            {
                let viewer =
                    reader.map_or("the upstream in the end".into(), |read| format!("#{read}"));
                return Promise::Order.broken(format!(
                    "{viewer} has v{older} of {}, as if the later #{newer} had not been",
                    self.key.name
                ));
            }
        }
        Ok(())
    }

    /// A node that missed a write refills the older value. The node that made a delete takes that back
    /// when it has recovered, unless it has died meanwhile.
    fn may_be_refilled(&self, older: Token, new: &Operation, is_final: bool) -> bool {
        // A direct client's delete of a key that the restart has taken leaves no trace either.
        let since = if new.node.is_none() {
            self.history.operations[older].began
        } else {
            new.began
        };
        let is_refill = |version: &Version| {
            version.held.tokens.contains(&older)
                && version
                    .replayed_by
                    .is_some_and(|node| Some(node) != new.node)
                && (self.history.restarts.iter()).any(|restart| {
                    (since..version.since).contains(restart) && new.began < version.since
                })
        };
        let is_remembered = new.act == Act::Delete
            && new.node.is_some()
            && !(self.history.deaths.iter())
                .any(|&(node, at)| Some(node) == new.node && at > new.began);
        self.key.policy == Policy::Refill
            && !new.ran_in(Mode::Fallback)
            && !(is_remembered && is_final)
            && self.versions.iter().any(is_refill)
    }

    /// Whether the recovery rules let nobody see the older write without the newer.
    fn must_prevail(&self, newer: Token, older: Token, is_final: bool) -> bool {
        let [new, old] = [newer, older].map(|token| &self.history.operations[token]);
        if !self.precedes(older, newer) || self.may_be_refilled(older, new, is_final) {
            return false;
        }
        if old.node == new.node || old.is_live() {
            return true;
        }
        // Between nodes only stamps decide, and the upstream can lose those.
        let (Shape::Register, true, Some(first), Some(second)) = (
            self.key.shape,
            old.ran_in(Mode::Fallback),
            old.node,
            new.node,
        ) else {
            return false;
        };
        let clock_error = self.plan.clock_error(first) + self.plan.clock_error(second);
        let decided_at = match new.spell {
            Some(spell) if spell.mode == Mode::Fallback => Some(new.began),
            Some(spell) if spell.mode == Mode::Normal => spell.recovered,
            _ => None,
        };
        decided_at.is_some_and(|moment| old.ended.time + clock_error < moment.time)
    }
}
