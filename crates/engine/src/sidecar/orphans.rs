//! Jobs whose connection is gone: each is sent again, run here, or told that its outcome is unknown.

use super::job::{Job, JobKind, Step};
use super::outage::Refusal;
use super::state::Turn;
use crate::operator::readiness::Verdict;

impl Turn<'_> {
    /// A write that fallback would refuse cannot be repeated there, and a refusal would deny that it ran.
    fn can_repeat(&self, job: &Job) -> bool {
        let steps = job.steps();
        let would_be_taken = || {
            self.judge(&steps).0 == Verdict::Answered
                && self.check_journal(job.requests.len()).is_ok()
        };
        job.kind != JobKind::WatchedTransaction
            && steps.iter().all(Step::is_repeatable)
            && (!steps.iter().any(Step::writes) || would_be_taken())
    }

    /// Settles jobs whose connection is gone, each with whether the upstream may have run it.
    pub fn adopt(&mut self, mut orphans: Vec<(Job, bool)>) {
        for (job, may_have_run) in &mut orphans {
            job.was_in_flight |= *may_have_run;
        }
        for (job, may_have_run) in &orphans {
            if *may_have_run && !self.can_repeat(job) {
                self.forget_written(&job.steps());
            }
        }
        // Each is judged again in its turn, since those before it change what fallback would take.
        for (job, may_have_run) in orphans {
            match job.kind {
                JobKind::Blocking => self.answer(&job.reply_to, |_| ()),
                // The connection that watched is gone, so `EXEC` will abort.
                JobKind::Watch => self.answer(&job.reply_to, |reply| reply.ok()),
                _ if may_have_run && !self.can_repeat(&job) => {
                    self.forget_written(&job.steps());
                    let error = self.refusal(Refusal::OutcomeUnknown, "");
                    self.answer_error(&job.reply_to, error);
                }
                JobKind::WatchedTransaction => {
                    self.answer(&job.reply_to, |reply| reply.null_array())
                }
                JobKind::Command | JobKind::Transaction => self.submit_or_park(job),
            }
        }
    }
}
