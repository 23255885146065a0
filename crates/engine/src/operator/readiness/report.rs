//! What the samples say, and what to do about it.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::Verdict;
use super::tally::{Counts, Tally};

/// How recent traffic would fare in fallback. Under load the counts are estimates.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// How far back the traffic goes.
    pub window_seconds: u64,
    /// All of that traffic.
    #[serde(flatten)]
    pub traffic: Traffic,
    /// From 0 to 1; `None` if there was no traffic.
    pub answered_share: Option<f64>,
    /// The traffic by key prefix, the most troubled first.
    pub prefixes: Vec<Prefix>,
}

/// Numbers of commands.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Traffic {
    /// All of them.
    pub commands: u64,
    /// Those that fallback would answer as the upstream did.
    pub answered: u64,
    /// Reads of keys that were not held.
    pub missed: u64,
    /// Those that fallback would refuse.
    pub refused: u64,
}

/// The traffic of the keys that match one glob.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Prefix {
    /// Such as `ratelimit:*`. It is empty for commands that name no key.
    pub prefix: String,
    /// Its commands.
    #[serde(flatten)]
    pub traffic: Traffic,
    /// One entry for each way in which they would fail.
    pub advice: Vec<Advice>,
}

/// One way in which commands would fail, and its remedy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Advice {
    /// The kind of failure.
    pub verdict: Verdict,
    /// The commands concerned, in upper case.
    pub commands: Vec<String>,
    /// What would happen to them.
    pub problem: String,
    /// The flag to add, if one mends it.
    pub flag: Option<String>,
    /// What that flag gives up or, without one, what else can be done.
    pub note: String,
}

impl From<&Counts> for Traffic {
    fn from(counts: &Counts) -> Self {
        let commands = counts.sum(|_| true);
        let answered = counts.sum(|verdict| verdict == Verdict::Answered);
        let missed = counts.sum(|verdict| verdict == Verdict::Missed);
        Self {
            commands,
            answered,
            missed,
            refused: commands - answered - missed,
        }
    }
}

impl Report {
    pub(super) fn new(tally: Tally, window_seconds: u64) -> Self {
        let traffic = Traffic::from(&tally.total);
        let row = |(prefix, counts): (String, Counts)| Prefix {
            traffic: Traffic::from(&counts),
            advice: counts
                .troubles()
                .into_iter()
                .filter_map(|verdict| advise(&prefix, &counts, verdict))
                .collect(),
            prefix,
        };
        let mut prefixes: Vec<_> = tally.into_rows().map(row).collect();
        prefixes.sort_by_key(|Prefix { traffic, .. }| {
            Reverse((traffic.refused, traffic.missed, traffic.commands))
        });
        let answered_share =
            (traffic.commands > 0).then(|| traffic.answered as f64 / traffic.commands as f64);
        Self {
            window_seconds,
            traffic,
            answered_share,
            prefixes,
        }
    }
}

fn advise(prefix: &str, counts: &Counts, verdict: Verdict) -> Option<Advice> {
    let (problem, policy, note) = match verdict {
        Verdict::Answered => return None,
        Verdict::Missed => (
            "would read as missing, since the key was not held",
            Some("mirror"),
            "Costs memory for every such key on every node, and a scan of the upstream at start.",
        ),
        Verdict::Decision if prefix.is_empty() => (
            "would be refused",
            None,
            "Only a command that declares its keys can be decided on one node.",
        ),
        Verdict::Decision => (
            "would be refused, since another node may decide the same thing",
            Some("local"),
            "In an outage each node then decides alone: limits count per node, and two nodes can grant one lock.",
        ),
        Verdict::Strict => (
            "would be refused, since the keys are strict",
            None,
            "Narrow --strict if these keys may be served from a copy.",
        ),
        Verdict::WholeKeyspace => (
            "would be refused, since this node holds only some keys",
            None,
            "KEYS and SCAN are answered when their pattern lies within a --mirror.",
        ),
        Verdict::Unsupported => (
            "would be refused, since only the upstream can run it",
            None,
            "No setting allows it.",
        ),
    };
    let commands = counts.0.keys().filter(|(other, _)| *other == verdict);
    Some(Advice {
        verdict,
        commands: commands.map(|(_, name)| name.to_uppercase()).collect(),
        problem: problem.into(),
        flag: policy.map(|policy| format!("--{policy} '{prefix}'")),
        note: note.into(),
    })
}
