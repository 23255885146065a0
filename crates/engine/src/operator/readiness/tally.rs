//! Counts of verdicts by key prefix, in bounded memory.

use std::collections::BTreeMap;

use super::Verdict;
use super::prefix::Globs;

const MAX_PREFIXES: usize = 128;
/// Past this many second segments under one prefix, they are taken for identifiers.
const MAX_BRANCHES: usize = 12;

/// Estimated numbers of commands, by verdict and then by name.
#[derive(Clone, Default)]
pub struct Counts(pub BTreeMap<(Verdict, &'static str), u64>);

impl Counts {
    pub fn one(verdict: Verdict, command: &'static str, weight: u64) -> Self {
        // Only the commands that fail need naming.
        let command = if verdict == Verdict::Answered {
            ""
        } else {
            command
        };
        Self([((verdict, command), weight)].into())
    }

    pub fn add(&mut self, other: &Self) {
        for (key, count) in &other.0 {
            *self.0.entry(*key).or_default() += count;
        }
    }

    pub fn sum(&self, is_wanted: impl Fn(Verdict) -> bool) -> u64 {
        self.0
            .iter()
            .filter(|((verdict, _), _)| is_wanted(*verdict))
            .map(|(_, count)| count)
            .sum()
    }

    /// The distinct verdicts, other than "answered".
    pub fn troubles(&self) -> Vec<Verdict> {
        let mut verdicts: Vec<_> = self.0.keys().map(|(verdict, _)| *verdict).collect();
        verdicts.retain(|verdict| *verdict != Verdict::Answered);
        verdicts.dedup();
        verdicts
    }
}

#[derive(Clone, Default)]
struct Group {
    commands: u64,
    counts: Counts,
    /// The same by narrow glob. It holds one more than the limit once it has overflowed.
    branches: BTreeMap<String, Counts>,
}

impl Group {
    fn add_branch(&mut self, narrow: &str, counts: &Counts) {
        if let Some(branch) = self.branches.get_mut(narrow) {
            branch.add(counts);
        } else if self.branches.len() <= MAX_BRANCHES {
            self.branches.insert(narrow.to_owned(), counts.clone());
        }
    }

    /// An application's own namespace, such as `shop:`, holds keys that need different policies.
    fn is_mixed(&self) -> bool {
        let mut troubles = self.branches.values().map(Counts::troubles);
        let first = troubles.next();
        self.branches.len() <= MAX_BRANCHES && troubles.any(|other| Some(other) != first)
    }
}

#[derive(Clone, Default)]
pub struct Tally {
    /// All traffic, that of forgotten prefixes too.
    pub total: Counts,
    groups: BTreeMap<String, Group>,
}

impl Tally {
    pub fn record(&mut self, globs: Globs, counts: &Counts) {
        self.total.add(counts);
        if self.groups.len() >= MAX_PREFIXES && !self.groups.contains_key(&globs.wide) {
            self.forget_the_quiet();
        }
        let group = self.groups.entry(globs.wide).or_default();
        group.commands += counts.sum(|_| true);
        group.counts.add(counts);
        group.add_branch(&globs.narrow, counts);
    }

    /// Drops the quietest quarter at once, so that a flood of new prefixes costs little for each.
    fn forget_the_quiet(&mut self) {
        let mut groups = Vec::from_iter(std::mem::take(&mut self.groups));
        groups.sort_by_key(|(_, group)| group.commands);
        self.groups = groups.into_iter().skip(MAX_PREFIXES / 4).collect();
    }

    pub fn add(&mut self, other: &Self) {
        self.total.add(&other.total);
        for (wide, other) in &other.groups {
            let group = self.groups.entry(wide.clone()).or_default();
            group.counts.add(&other.counts);
            other
                .branches
                .iter()
                .for_each(|(narrow, counts)| group.add_branch(narrow, counts));
        }
    }

    /// Each glob with its counts, as wide as one piece of advice allows.
    pub fn into_rows(self) -> impl Iterator<Item = (String, Counts)> {
        self.groups.into_iter().flat_map(|(wide, group)| {
            if group.is_mixed() {
                group.branches
            } else {
                [(wide, group.counts)].into()
            }
        })
    }
}
