//! Reads are fresh, and nothing outlives its deadline.

use holdover_engine::Millis;

use super::Story;
use crate::history::{Act, Moment, Operation, Token};
use crate::plan::Policy;
use crate::{Promise, Verdict};

impl Story<'_> {
    /// Writes in normal mode take effect in the upstream. So reads are linearizable if each returns
    /// what the upstream held at some moment while it ran.
    pub fn check_freshness(&self) -> Verdict {
        for (number, read, tokens) in self.reads() {
            let is_last = self
                .history
                .settled
                .is_some_and(|settled| read.began > settled);
            let is_bound = match self.key.policy {
                Policy::Strict => true,
                // A copy may expire a little early, and in fallback it cannot be fetched again. Other
                // databases are mirrored only once they are known to be in use.
                Policy::Mirror if is_last && !read.is_live() && self.key.db == 0 => {
                    !tokens.is_empty()
                        || (self
                            .versions
                            .iter()
                            .rfind(|version| version.since < read.began))
                        .is_some_and(|last| last.held.deadline.is_none())
                }
                Policy::Relaxed => is_last && read.is_live(),
                _ => read.is_live(),
            };
            if is_bound && !self.upstream_held(tokens, read.began, read.ended) {
                let promise = if is_last {
                    Promise::Recovery
                } else {
                    Promise::Freshness
                };
                return promise.broken(format!(
                    "#{number} read {tokens:?}, which {} did not hold meanwhile",
                    self.key.name
                ));
            }
        }
        Ok(())
    }

    fn upstream_held(&self, tokens: &[Token], from: Moment, to: Moment) -> bool {
        let ends = self
            .versions
            .iter()
            .skip(1)
            .map(|next| next.since)
            .chain([to]);
        self.versions.iter().zip(ends).any(|(version, end)| {
            let (first, last) = (version.since.max(from), end.min(to));
            first <= last
                && [first, last]
                    .iter()
                    .any(|moment| version.held.tokens_at(moment.time) == tokens)
        })
    }

    pub fn check_expiry(&self) -> Verdict {
        for (number, read, tokens) in self.reads() {
            if let [token] = *tokens
                && let Some(deadline) = self.latest_deadline(token, read)
                && deadline < read.began.time
            {
                return Promise::Expiry.broken(format!(
                    "#{number} read v{token} of {}, which expired at {deadline}",
                    self.key.name
                ));
            }
        }
        for version in self.versions {
            if let ([token], Some(node)) = (&version.held.tokens[..], version.replayed_by)
                && let Some(own) = own_deadline(&self.history.operations[*token])
            {
                // A refill carries the deadline that the upstream had given.
                let earlier = self
                    .versions
                    .iter()
                    .take_while(|earlier| earlier.since < version.since);
                let given = earlier
                    .filter(|earlier| earlier.held.tokens == [*token])
                    .filter_map(|earlier| earlier.held.deadline);
                let latest = given.fold(own, Millis::max) + self.plan.clock_error(node);
                if version
                    .held
                    .deadline
                    .is_none_or(|deadline| deadline > latest)
                {
                    return Promise::Expiry.broken(format!(
                        "replay made v{token} of {} last beyond {latest}",
                        self.key.name
                    ));
                }
            }
        }
        Ok(())
    }

    /// A write that was on its way when the link broke may run late, with its time to live counted
    /// from then. Once its node has recovered, it has the deadline that its client was promised.
    pub fn check_countdowns(&self) -> Verdict {
        for (token, write) in self.owed_writes() {
            let (Some(own), Some(node)) = (own_deadline(write), write.node) else {
                continue;
            };
            let is_next = |&&(other, at): &&(usize, Moment)| other == node && at > write.ended;
            let Some(&(_, recovered)) = self.history.recoveries.iter().find(is_next) else {
                continue;
            };
            let latest = own + self.plan.clock_error(node);
            if let Some(version) = self
                .versions
                .iter()
                .rfind(|version| version.since < recovered)
                && version.held.tokens_at(recovered.time) == [token]
                && version.replayed_by.is_none_or(|other| other == node)
                && version
                    .held
                    .deadline
                    .is_none_or(|deadline| deadline > latest)
            {
                return Promise::Expiry.broken(format!(
                    "v{token} of {} lasts beyond {latest}, although n{node} has recovered",
                    self.key.name
                ));
            }
        }
        Ok(())
    }

    /// The last time at which a value with a time to live may be served to this reader.
    fn latest_deadline(&self, token: Token, read: &Operation) -> Option<Millis> {
        let write = &self.history.operations[token];
        let own = own_deadline(write)?;
        let may_be_journaled = write.node == read.node && !write.is_live();
        let copies = self
            .versions
            .iter()
            .filter(|version| version.held.tokens == [token] && version.since < read.ended);
        copies
            .filter_map(|version| version.held.deadline)
            .chain(may_be_journaled.then_some(own))
            .max()
            .or(Some(own))
    }
}

/// A time to live starts, at the latest, when the write is answered.
fn own_deadline(write: &Operation) -> Option<Millis> {
    match write.act {
        Act::Set(lifetime) => Some(write.ended.time + lifetime?),
        _ => None,
    }
}
