//! What may run here while the upstream is away, and the words for what may not.

use holdover_commands::{Class, Error, args};
use holdover_keyspace::Millis;

use super::execute::Origin;
use crate::operator::readiness::Verdict;
use crate::sidecar::copies::{Epoch, is_knowledge};
use crate::sidecar::job::Step;
use crate::sidecar::state::Turn;

const LOG_PERIOD: Millis = 1_000;

pub(in crate::sidecar) enum Refusal {
    Class(Verdict),
    JournalFull,
    Disk(String),
    OutcomeUnknown,
    Rejected(String),
}

impl Refusal {
    fn explain(&self, command: &str) -> String {
        let down = "the upstream is unavailable";
        match self {
            Self::Class(Verdict::Strict) => format!("{down}, and the key matches --strict, so it is never served from here"),
            Self::Class(Verdict::Decision) => format!(
                "{down}, and '{command}' decides something that another node may be deciding too; --local GLOB lets this node decide for a key"
            ),
            Self::Class(Verdict::WholeKeyspace) => format!(
                "{down}, and '{command}' needs keys that this node may not hold; KEYS and SCAN are answered within a ready --mirror GLOB"
            ),
            Self::Class(_) => format!("{down}, and only it can run '{command}'; no setting allows that here"),
            Self::JournalFull => format!("{down}, and the writes that await replay have filled --max-journal"),
            Self::Disk(cause) => format!("{down}, and the disk that --dir names has failed: {cause}"),
            Self::OutcomeUnknown => {
                "the upstream was lost while this command was on its way, so its outcome is unknown; it will not be sent again".to_owned()
            }
            Self::Rejected(cause) => format!("the upstream turns this node away, so check --upstream; {cause}"),
        }
    }
}

impl Turn<'_> {
    /// Counts and logs a refusal, since some clients swallow them. They take `LOADING` to mean "later".
    pub(in crate::sidecar) fn refusal(&mut self, refusal: Refusal, command: &str) -> Error {
        let explanation = refusal.explain(command);
        self.state.counts.refused += 1;
        if self.now.abs_diff(self.state.refusals_logged_at) >= LOG_PERIOD as u64 {
            self.state.refusals_logged_at = self.now;
            tracing::warn!(
                refused_so_far = self.state.counts.refused,
                "refused a command: {explanation}"
            );
        }
        Error::new(format!("LOADING holdover: {explanation}"))
    }

    /// Refuses the job, or says why its script may only read.
    pub(super) fn admit(&mut self, job: &Origin, steps: &[Step]) -> Result<Option<Refusal>, Error> {
        let (verdict, index) = self.judge(steps);
        let Some(step) = steps.get(index) else {
            return Ok(None);
        };
        if step.entry.is_none() && !self.is_upstream_command(step.args[0]) {
            return Err(crate::session::unknown::unknown(&step.args));
        }
        let writes = steps.iter().any(Step::changes_data);
        let refusal = match verdict {
            Verdict::Answered if writes => self.check_journal(job.bytes).err(),
            Verdict::Answered => None,
            refused => Some(Refusal::Class(refused)),
        };
        match refusal {
            // Whether a script writes shows only when it runs.
            Some(refusal)
                if step.is_script() && !job.kind.is_transaction() && verdict != Verdict::Strict =>
            {
                Ok(Some(refusal))
            }
            Some(refusal) => Err(self.refusal(refusal, &Error::quote(step.args[0]).to_lowercase())),
            None => Ok(None),
        }
    }

    /// The verdict on a whole job, with the step that brought it about.
    pub(in crate::sidecar) fn judge(&self, steps: &[Step]) -> (Verdict, usize) {
        let verdicts = steps
            .iter()
            .enumerate()
            .map(|(index, step)| (self.judge_step(step), index));
        verdicts
            .rev()
            .filter(|(verdict, _)| *verdict != Verdict::Answered)
            .max_by_key(|(verdict, _)| *verdict)
            .unwrap_or((Verdict::Answered, 0))
    }

    pub(in crate::sidecar) fn judge_step(&self, step: &Step) -> Verdict {
        let policies = &self.sidecar.policies;
        let is_local =
            || step.keys().next().is_some() && step.keys().all(|key| policies.is_local(key));
        let decision = |is_local| {
            if is_local {
                Verdict::Answered
            } else {
                Verdict::Decision
            }
        };
        match (step.name(), step.class()) {
            (_, None)
            | (
                "wait" | "pubsub" | "function" | "save" | "bgsave" | "bgrewriteaof" | "lastsave",
                _,
            ) => Verdict::Unsupported,
            _ if step.keys().any(|key| policies.is_strict(key)) => Verdict::Strict,
            _ if step.is_publish() => decision(policies.is_local(step.args[1])),
            ("watch", _) => decision(is_local()),
            ("move", _) => Verdict::Unsupported,
            ("copy", _) if step.has_option(3, "db") => Verdict::Unsupported,
            (_, Some(Class::WholeKeyspace)) if self.lists_mirror(step) => Verdict::Answered,
            (_, Some(Class::WholeKeyspace)) => Verdict::WholeKeyspace,
            ("evalsha", _)
                if self
                    .engine
                    .scripts
                    .get(step.args[1])
                    .is_some_and(|script| script.is_read_only()) =>
            {
                Verdict::Answered
            }
            (_, Some(Class::Decision)) => decision(is_local()),
            ("set" | "msetex", _) if step.has_option(3, "keepttl") => {
                decision(is_local() || step.keys().all(|key| self.knows(step.db, key)))
            }
            _ => Verdict::Answered,
        }
    }

    fn lists_mirror(&self, step: &Step) -> bool {
        let pattern = match step.name() {
            "keys" => step.args.get(1),
            "scan" => step.args[2..]
                .chunks_exact(2)
                .rfind(|option| args::is(option[0], "match"))
                .map(|option| &option[1]),
            _ => None,
        };
        pattern.is_some_and(|pattern| self.sidecar.policies.mirror_covers(pattern))
            && self.is_mirror_ready_in(step.db)
    }

    /// Whether fallback could tell a key's value or absence. The caller holds no stripe.
    pub(in crate::sidecar) fn knows(&self, db: usize, key: &[u8]) -> bool {
        if let Some(pending) = self.state.backlog.keys.find(db, key) {
            return pending.latest.is_whole;
        }
        let mark = self
            .lock_key(db, key)
            .holding(key)
            .filter(is_knowledge)
            .map(|holding| holding.mark);
        mark.map_or_else(
            || self.mirror_covers(db, key),
            |mark| !self.is_too_stale(Epoch::of_mark(mark)),
        )
    }

    pub(in crate::sidecar) fn is_too_stale(&self, epoch: Epoch) -> bool {
        self.state.epochs.staleness(epoch, self.now) > self.state.max_stale
    }

    /// Makes sure beforehand that a write of about this size can be journaled.
    pub(in crate::sidecar) fn check_journal(&self, bytes: usize) -> Result<(), Refusal> {
        const FRAMING_BYTES: usize = 128;
        if self.state.backlog.is_full(bytes + FRAMING_BYTES) {
            return Err(Refusal::JournalFull);
        }
        self.sidecar
            .journal
            .check_writable(bytes + FRAMING_BYTES)
            .map_err(|cause| Refusal::Disk(cause.to_string()))
    }
}
