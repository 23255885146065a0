use std::sync::Arc;

use super::segment::{Segment, Window};
use super::{Journal, Position};
use crate::error::{Error, Result};

/// One record, as a [`Reader`] gives it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Entry<'a> {
    /// Where it starts.
    pub position: Position,
    /// What was appended.
    pub bytes: &'a [u8],
    /// Where the record after it starts.
    pub next: Position,
}

/// Reads an open journal in order, and follows it as it grows.
pub struct Reader {
    journal: Journal,
    position: Position,
    window: Window,
    /// The segment being read, and how far it was written when last asked.
    source: Option<(Arc<Segment>, Position)>,
}

impl Reader {
    pub(super) fn new(journal: Journal, position: Position, read_ahead: usize) -> Self {
        Self {
            journal,
            position,
            window: Window::new(read_ahead),
            source: None,
        }
    }

    /// Where the next record starts.
    pub fn position(&self) -> Position {
        self.position
    }

    /// The next record, or `None` at the present end. Commits, if that record is still in memory.
    pub fn read(&mut self) -> Result<Option<Entry<'_>>> {
        loop {
            let position = self.position;
            self.source.take_if(|(_, limit)| position >= *limit);
            let (segment, limit) = match &self.source {
                Some(source) => source,
                None if position >= self.journal.end() => return Ok(None),
                None => self.source.insert(self.journal.locate(position)?),
            };
            let Some(header) = self.window.record(segment, position, *limit)? else {
                let folder = self.journal.0.folder.path().to_owned();
                return Err(Error::Damaged {
                    damage: segment.damage(position, *limit),
                    folder,
                });
            };
            self.position += header.span();
            if !header.is_filler() {
                return Ok(Some(Entry {
                    position,
                    bytes: self.window.payload(position, header),
                    next: self.position,
                }));
            }
        }
    }
}
