//! The stream of writes that a primary and its replicas share, and its recent bytes.

use std::collections::VecDeque;

use crate::stats::random_id;

/// Two nodes with the same `id` and `end` have the same data.
pub(super) struct History {
    pub id: String,
    /// The id before the last failover, and the last offset that the two have in common.
    pub former: Option<(String, u64)>,
    /// The number of bytes in the stream so far.
    pub end: u64,
    /// The database that the stream last selected.
    pub db: Option<usize>,
    /// `None` while no stream is kept, so that `id` and `end` say nothing about the data.
    recent: Option<VecDeque<u8>>,
    capacity: usize,
}

impl History {
    pub fn new(capacity: usize) -> Self {
        Self {
            id: random_id(),
            former: None,
            end: 0,
            db: None,
            recent: None,
            capacity,
        }
    }

    pub fn is_kept(&self) -> bool {
        self.recent.is_some()
    }

    pub fn keep(&mut self) {
        self.recent.get_or_insert_default();
    }

    /// Starts again from a primary's snapshot.
    pub fn adopt(&mut self, id: String, end: u64, db: usize) {
        *self = Self {
            id,
            end,
            db: Some(db),
            ..Self::new(self.capacity)
        };
        self.keep();
    }

    /// Makes sure that nobody resumes from this history, since the data has left it.
    pub fn forget(&mut self) {
        *self = Self {
            end: self.end,
            ..Self::new(self.capacity)
        };
    }

    /// Goes on under another id after a failover.
    pub fn branch(&mut self, id: String) {
        self.former = Some((std::mem::replace(&mut self.id, id), self.end));
    }

    pub fn append(&mut self, bytes: &[u8]) {
        let Some(recent) = &mut self.recent else {
            return;
        };
        self.end += bytes.len() as u64;
        let kept = &bytes[bytes.len().saturating_sub(self.capacity)..];
        recent.drain(..(recent.len() + kept.len()).saturating_sub(self.capacity));
        if recent.len() + kept.len() > recent.capacity() {
            recent.reserve_exact((recent.len() + kept.len()).min(self.capacity - recent.len()));
        }
        recent.extend(kept);
    }

    /// The number of recent bytes that are kept.
    pub fn len(&self) -> u64 {
        self.recent.as_ref().map_or(0, |recent| recent.len() as u64)
    }

    /// What a replica lacks that has `offset` bytes of the stream `id`, if all of that is kept.
    pub fn since(&self, id: &[u8], offset: u64) -> Option<Vec<u8>> {
        let shared_before =
            |(former, last): &(String, u64)| id == former.as_bytes() && offset <= *last;
        if id != self.id.as_bytes() && !self.former.as_ref().is_some_and(shared_before) {
            return None;
        }
        let start = self.len().checked_sub(self.end.checked_sub(offset)?)?;
        Some(
            self.recent
                .as_ref()?
                .range(start as usize..)
                .copied()
                .collect(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replica_resumes_only_from_bytes_that_are_kept_and_shared() {
        let mut history = History::new(4);
        assert_eq!(history.since(history.id.as_bytes(), 0), None);
        history.adopt("old".into(), 10, 0);
        history.append(b"abc");
        history.branch("new".into());
        history.append(b"de");
        for (id, offset, lacking) in [
            ("new", 10, None),
            ("new", 11, Some("bcde")),
            ("new", 15, Some("")),
            ("new", 16, None),
            ("old", 13, Some("de")),
            ("old", 14, None),
            ("other", 13, None),
        ] {
            assert_eq!(
                history.since(id.as_bytes(), offset),
                lacking.map(Vec::from),
                "{id} {offset}"
            );
        }
        history.append(b"0123456");
        assert_eq!(history.since(b"new", 18), Some(b"3456".into()));
    }
}
