//! A job that runs on this node, with no earlier answer to wait for, writes straight to the output.

use holdover_resp::Batch;

use crate::Session;
use crate::session::{Flow, Replies};
use crate::sidecar::job::{JobKind, Step};
use crate::sidecar::outage::Origin;
use crate::sidecar::state::Turn;

impl Session {
    /// If the last batch wrote here, so will this one, and each of its keys is looked up in the backlog.
    #[inline]
    pub(crate) fn prefetch_pending(&mut self, batch: &Batch) {
        if std::mem::take(&mut self.relay.has_written_here) && batch.len() > 2 {
            let keys = batch
                .iter()
                .filter_map(|request| request.args.get(1).copied());
            self.engine
                .turn(|turn| turn.state.backlog.keys.prefetch(self.db, keys));
        }
    }

    #[inline(never)]
    pub(super) fn run_job_here(
        &mut self,
        turn: &mut Turn,
        kind: JobKind,
        requests: &[u8],
        steps: &[Step],
    ) -> Flow {
        self.tally.commands += 1;
        let writes = steps.iter().any(Step::writes);
        self.has_written |= writes;
        self.relay.has_written_here |= writes;
        // Every write here takes a turn, so its invalidation precedes any reply that shows it.
        if self.gate.replies == Replies::On {
            self.client.collect_mail(&mut self.reply);
        }
        let origin = Origin {
            kind,
            client: &self.client,
            bytes: requests.len(),
            buffer: self.offered_input.as_ref(),
            tracks_reads: self.tracks_reads(),
            was_in_flight: false,
        };
        self.reply
            .allow_loans(self.lends_values && !kind.is_transaction());
        (self.relay.was_guess, _) = turn.run_into(&origin, steps, &mut self.reply);
        self.reply.allow_loans(false);
        Flow::Done
    }
}
