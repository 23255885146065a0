//! What fallback would have made of some of the requests, for `holdover readiness`.

use holdover_commands::Class;

use super::job::Step;
use super::state::Turn;
use crate::clients::Client;
use crate::operator::readiness::Verdict;

impl Turn<'_> {
    /// Call it once for each job of a client, just before that is sent on its way.
    #[inline]
    pub fn sample(&mut self, client: &Client, steps: &[Step]) {
        for (at, step) in steps.iter().enumerate() {
            if let Some(sample) = self.sidecar.readiness.sample(self.now) {
                let (key, verdict) = self.forecast(client, step, &steps[..at]);
                sample.record(key, step.entry.map_or("other", |entry| entry.name), verdict);
            }
        }
    }

    /// What fallback would do with a step, and the key that it would turn on.
    #[cold]
    fn forecast<'a>(
        &mut self,
        client: &Client,
        step: &Step<'a>,
        earlier: &[Step],
    ) -> (&'a [u8], Verdict) {
        let (policies, verdict) = (&self.sidecar.policies, self.judge_step(step));
        let culprit = step.keys().find(|key| match verdict {
            Verdict::Strict => policies.is_strict(key),
            Verdict::Decision => !policies.is_local(key),
            Verdict::Answered => {
                matches!(step.class(), Some(Class::Read))
                    && !self.knows(step.db, key)
                    && !self.has_just_replaced(client, earlier, step.db, key)
            }
            _ => false,
        });
        let channel = step.args.get(1).copied().filter(|_| step.is_publish());
        let key = culprit
            .or(step.keys().next())
            .or(channel)
            .unwrap_or_default();
        match (verdict, culprit) {
            (Verdict::Answered, Some(_)) => (key, Verdict::Missed),
            _ => (key, verdict),
        }
    }

    /// Whether the client sets or deletes a key earlier in its transaction or its pipeline.
    fn has_just_replaced(
        &mut self,
        client: &Client,
        earlier: &[Step],
        db: usize,
        key: &[u8],
    ) -> bool {
        let replaces = |step: &Step| {
            step.entry.is_some_and(|entry| entry.flags.replaces)
                && step.db == db
                && step.keys().any(|other| other == key)
        };
        let link = self.state.shards[self.sidecar.gates.shard_of(key)].link;
        earlier.iter().any(replaces)
            || link
                .and_then(|id| self.state.connections.get(id))
                .is_some_and(|link| {
                    link.jobs().any(|job| {
                        job.reply_to.client().id == client.id && job.steps().iter().any(replaces)
                    })
                })
    }
}
