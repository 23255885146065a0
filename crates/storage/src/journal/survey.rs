//! Reads a journal from end to end, and tells what a crash tore from what was damaged.

use super::Position;
use super::record;
use super::segment::{Heading, Segment, Window, is_blank};
use crate::disk::SECTOR;
use crate::error::{Cause, Error, Result};
use crate::folder::DataFolder;

const READ_AHEAD: usize = 1 << 20;

pub(super) type Visit<'a> = &'a mut dyn FnMut(Position, &[u8]) -> Result<(), Cause>;

/// Why [`Survey::advance`] stopped.
pub(super) enum Stop {
    /// The journal ends at the survey's position. `torn` says whether an unfinished write lies beyond.
    End { torn: bool },
    /// Nothing from `from` to `to` can be read; `from` is in segment `index`.
    Damage {
        index: usize,
        from: Position,
        to: Position,
    },
}

pub(super) struct Survey {
    pub(super) segments: Vec<Segment>,
    pub(super) headings: Vec<Heading>,
    pub(super) position: Position,
    /// Where each segment's records can reach.
    limits: Vec<Position>,
    /// All before this is known to have been synced, so no crash can have torn it.
    synced: Position,
    window: Window,
}

impl Survey {
    /// Starts at `from`, or at the oldest record.
    pub(super) fn new(folder: &DataFolder, name: &str, from: Option<Position>) -> Result<Self> {
        let segments = Segment::open_all(folder, name)?;
        let headings = segments
            .iter()
            .map(Segment::read_heading)
            .collect::<Result<Vec<_>>>()?;
        let mut limits = segments
            .iter()
            .map(Segment::file_end)
            .collect::<Result<Vec<_>>>()?;
        for (limit, next) in limits.iter_mut().zip(segments.iter().skip(1)) {
            *limit = next.start.min(*limit);
        }
        let marks = headings.iter().map(|heading| {
            if let Heading::Synced(mark) = heading {
                *mark
            } else {
                0
            }
        });
        let synced = marks.max().unwrap_or(0);
        let position = from
            .or(segments.first().map(|first| first.start))
            .unwrap_or(0);
        Ok(Self {
            segments,
            headings,
            position,
            limits,
            synced,
            window: Window::new(READ_AHEAD),
        })
    }

    /// The segment that holds `position`; none if that is before the first.
    pub(super) fn index_of(&self, position: Position) -> Option<usize> {
        self.segments
            .partition_point(|segment| segment.start <= position)
            .checked_sub(1)
    }

    /// The segments whose header is bad in a way that no crash explains.
    pub(super) fn damaged_headings(&self) -> Vec<usize> {
        let is_damaged = |&index: &usize| match self.headings[index] {
            Heading::Synced(_) => false,
            Heading::Damaged => true,
            // The oldest segment is synced before anything is written to it.
            Heading::Blank if index == 0 => self.limits[0] > self.segments[0].start,
            Heading::Blank => self.segments[index].start < self.synced,
        };
        (0..self.segments.len()).filter(is_damaged).collect()
    }

    /// Visits records up to the end or the next damage, which a further call skips.
    pub(super) fn advance(&mut self, visit: Visit) -> Result<Stop> {
        loop {
            let Some(index) = self.index_of(self.position) else {
                return Ok(Stop::End { torn: false });
            };
            let (segment, limit) = (&self.segments[index], self.limits[index]);
            while let Some(header) = self.window.record(segment, self.position, limit)? {
                if !header.is_filler() {
                    visit(self.position, self.window.payload(self.position, header)).map_err(
                        |cause| Error::Rejected {
                            path: segment.file.path.clone(),
                            offset: segment.offset_of(self.position),
                            cause,
                        },
                    )?;
                }
                self.position += header.span();
            }
            if self.index_of(self.position) == Some(index) {
                return self.judge(index);
            }
        }
    }

    /// Decides about the bytes at the present position, which are no record.
    fn judge(&mut self, index: usize) -> Result<Stop> {
        let from = self.position;
        let header = self
            .window
            .header(&self.segments[index], from, self.limits[index])?;
        let claimed_end = from + header.map_or(record::HEADER_BYTES as u64, record::Header::span);
        let (next, saw_bytes) =
            self.search(index, if header.is_some() { claimed_end } else { from })?;
        let may_be_unsynced = from >= self.synced && self.damaged_headings().is_empty();
        let to = match next {
            Some(_) if may_be_unsynced && self.has_unwritten_sector(index, claimed_end)? => None,
            Some(next) => Some(next),
            // A bad last record is dropped even if it was synced. A loss well beyond it is damage.
            None => (claimed_end + (SECTOR as u64) < self.synced).then_some(self.synced),
        };
        let Some(to) = to else {
            return Ok(Stop::End {
                torn: header.is_some() || saw_bytes || from < self.synced,
            });
        };
        self.position = to;
        Ok(Stop::Damage { index, from, to })
    }

    /// The first intact record from `position` on, and whether anything but zeros lies there.
    fn search(&mut self, index: usize, mut position: Position) -> Result<(Option<Position>, bool)> {
        let mut saw_bytes = false;
        for (segment, &limit) in self.segments.iter().zip(&self.limits).skip(index) {
            position = position.max(segment.start);
            while position < limit {
                let end = limit.min(position + SECTOR as u64);
                if is_blank(self.window.load(segment, position, end, limit)?) {
                    // A header can begin with zeros, but its eighth byte is never one.
                    position = if end == limit { limit } else { end - 7 };
                    continue;
                }
                saw_bytes = true;
                for candidate in position..end {
                    if self.window.record(segment, candidate, limit)?.is_some() {
                        return Ok((Some(candidate), true));
                    }
                }
                position = end;
            }
        }
        Ok((None, saw_bytes))
    }

    /// Whether the record at the present position lacks a sector, as it does when a power cut
    /// kept later writes and lost earlier ones.
    fn has_unwritten_sector(&mut self, index: usize, claimed_end: Position) -> Result<bool> {
        let (segment, limit) = (&self.segments[index], self.limits[index]);
        let mut position = self.position;
        while position < claimed_end.min(limit) {
            let sector_end =
                limit.min(position + SECTOR as u64 - segment.offset_of(position) % SECTOR as u64);
            if is_blank(self.window.load(segment, position, sector_end, limit)?) {
                return Ok(true);
            }
            position = sector_end;
        }
        Ok(claimed_end > limit)
    }
}
