//! The Sentinels to ask: those in the URL, and the others that they speak of.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::address::Address;

/// How many Sentinels are kept beside the URL's.
const MOST_LEARNED: usize = 16;
/// A Sentinel that no other has seen for this long is forgotten.
const LIFETIME: Duration = Duration::from_secs(3600);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Member {
    pub address: Address,
    /// For one that is not in the URL. Its address may pass to a Sentinel of another group, which
    /// may well use the same name for its primary.
    pub id: Option<String>,
}

pub(super) struct Roster {
    /// Sorted, so that the URL reads the same however it was written.
    pub listed: Vec<Address>,
    /// Each with its id, and when it was last said to be up.
    learned: BTreeMap<Address, (Option<String>, Instant)>,
}

impl Roster {
    pub fn new(mut listed: Vec<Address>) -> Self {
        listed.sort();
        listed.dedup();
        Self {
            listed,
            learned: BTreeMap::new(),
        }
    }

    pub fn members(&self) -> Vec<Member> {
        let listed = self.listed.iter().map(|address| (address, &None));
        let learned = self.learned.iter().map(|(address, (id, _))| (address, id));
        listed
            .chain(learned)
            .map(|(address, id)| Member {
                address: address.clone(),
                id: id.clone(),
            })
            .collect()
    }

    /// Takes one Sentinel's word on the others that are up. The longest unseen make room.
    pub fn learn(&mut self, others: Vec<Member>) {
        self.learned
            .retain(|_, (_, seen)| seen.elapsed() < LIFETIME);
        for Member { address, id } in others {
            if !self.listed.contains(&address) {
                self.learned.insert(address, (id, Instant::now()));
            }
            if self.learned.len() > MOST_LEARNED {
                let oldest = self.learned.iter().min_by_key(|(_, (_, seen))| *seen);
                let oldest = oldest.map(|(address, _)| address.clone());
                self.learned
                    .retain(|address, _| Some(address) != oldest.as_ref());
            }
        }
    }
}
