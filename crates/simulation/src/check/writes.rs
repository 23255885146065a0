//! Writes are applied once, and nothing vanishes without a record.

use holdover_engine::Mode;
use holdover_engine::sidecar::{Loser, Reason};

use super::Story;
use crate::history::{Act, Operation, Outcome, Token};
use crate::plan::{Shape, TIMEOUT};
use crate::{Promise, Verdict};

impl Story<'_> {
    pub fn check_once(&self) -> Verdict {
        let held = self.versions.iter().map(|version| &version.held.tokens[..]);
        for tokens in held.chain(self.reads().map(|(.., tokens)| tokens)) {
            for (at, token) in tokens.iter().enumerate() {
                let (write, name) = (&self.history.operations[*token], &self.key.name);
                if self.plan.keys[write.key].name != *name {
                    return Promise::Replies
                        .broken(format!("v{token} of another key was seen in {name}"));
                }
                if write.outcome == Outcome::Refused {
                    return Promise::Once
                        .broken(format!("v{token} was refused, and yet is in {name}"));
                }
                if tokens[..at].contains(token) {
                    return Promise::Once
                        .broken(format!("v{token} is twice in {name}: {tokens:?}"));
                }
            }
        }
        Ok(())
    }

    pub fn check_durability(&self) -> Verdict {
        for (token, write) in self.owed_writes() {
            let has_arrived = match write.act {
                Act::Add => self.last_tokens().contains(&token),
                Act::Set(_) => {
                    self.versions
                        .iter()
                        .any(|version| version.held.tokens == [token])
                        || self.may_pass_unseen(token, write)
                }
                _ => true,
            };
            if !has_arrived && !self.is_recorded(token) {
                return Promise::Durability.broken(format!(
                    "v{token} of {} was acknowledged, and is gone without a record",
                    self.key.name
                ));
            }
        }
        Ok(())
    }

    /// A journaled value may expire before replay, or be replaced within one call of the script.
    fn may_pass_unseen(&self, token: Token, write: &Operation) -> bool {
        let replays = self
            .history
            .replays
            .iter()
            .filter(|&&(node, at)| Some(node) == write.node && at > write.began);
        let has_expired = match (write.act, write.node) {
            (Act::Set(Some(lifetime)), Some(node)) => replays.clone().any(|(_, at)| {
                at.time + self.plan.clock_error(node) + TIMEOUT >= write.began.time + lifetime
            }),
            _ => false,
        };
        let is_replaced = self.operations.iter().any(|&(other, later)| {
            other != token
                && later.node == write.node
                && later.act != Act::Read
                && later.outcome != Outcome::Refused
                && !later.is_live()
                && !self.precedes(other, token)
        });
        !write.is_live() && replays.count() > 0 && (has_expired || is_replaced)
    }

    /// A record is no excuse where there was nothing to lose to.
    pub fn check_conflicts(&self) -> Verdict {
        let has_lost_markers = !self.history.marker_losses.is_empty();
        let writes = || {
            self.operations
                .iter()
                .filter(|(_, write)| write.act != Act::Read && write.outcome != Outcome::Refused)
        };
        for &(node, conflict) in &self.conflicts {
            // Of several writes in flight, the earlier may lose to the later.
            let may_have_rival = || {
                writes().any(|(_, write)| {
                    write.node != Some(node)
                        || write.is_excused
                        || !(write.is_live() || write.ran_in(Mode::Fallback))
                })
            };
            // A write that builds on one that lost finds another value than it expects.
            let follows_a_loss = self.conflicts.iter().any(|(_, earlier)| {
                earlier.number < conflict.number && earlier.loser == Loser::ThisNode
            });
            let has_cause = match conflict.reason {
                Reason::InDoubt => has_lost_markers,
                Reason::Changed
                | Reason::Deleted
                | Reason::Superseded
                | Reason::Missing
                | Reason::Reused => has_lost_markers || follows_a_loss || may_have_rival(),
                Reason::Existed | Reason::Transaction | Reason::Overwritten => true,
                Reason::Rejected => false,
            };
            if !has_cause {
                return Promise::Durability
                    .broken(format!("n{node} lost a write for no cause: {conflict:?}"));
            }
        }
        Ok(())
    }

    /// A value that came after all of a node's journaled writes is one that it cannot have seen.
    pub fn check_overwrites(&self) -> Verdict {
        for [old, new] in self
            .versions
            .array_windows()
            .filter(|_| self.key.shape == Shape::Register)
        {
            let (&[token], Some(node)) = (old.held.tokens_at(new.since.time), new.replayed_by)
            else {
                continue;
            };
            let write = &self.history.operations[token];
            let may_have_seen = write.node == Some(node)
                || self.operations.iter().any(|(_, own)| {
                    own.node == Some(node)
                        && own.act != Act::Read
                        && own.began < new.since
                        && own.ended > write.began
                        && !own.is_live()
                });
            // Until the node has the script's reply, only the marker holds the record.
            let may_have_lost_record = self
                .history
                .marker_losses
                .iter()
                .any(|&loss| loss > new.since);
            if !may_have_seen
                && !may_have_lost_record
                && new.held.tokens != [token]
                && !write.is_excused
                && !self.is_recorded(token)
            {
                return Promise::Durability.broken(format!(
                    "n{node} replayed over v{token} of {}, unseen and without a record",
                    self.key.name
                ));
            }
        }
        Ok(())
    }
}
