//! One file of a journal, and buffered reading of the records in it.

use xxhash_rust::xxh3::xxh3_64;

use super::Position;
use super::record::{self, Header};
use crate::error::{Damage, Error, Result};
use crate::file::File;
use crate::folder::DataFolder;

pub(super) const HEADER_BYTES: u64 = 32;

const MAGIC: &[u8; 8] = b"HOLDJRNL";
const VERSION: u32 = 1;
const SUFFIX: &str = ".journal";

pub(super) struct Segment {
    /// The position of its first record.
    pub(super) start: Position,
    pub(super) name: String,
    pub(super) file: File,
}

/// What the first bytes of a segment say.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Heading {
    /// All of the journal before this position was synced.
    Synced(Position),
    /// The header never reached the disk.
    Blank,
    Damaged,
}

/// The journal and the start position that a file's name stands for.
pub(super) fn parse_name(name: &str) -> Option<(&str, Position)> {
    let (journal, start) = name.strip_suffix(SUFFIX)?.rsplit_once('-')?;
    let position = u64::from_str_radix(start, 16).ok()?;
    (name == file_name(journal, position) && position < 1 << 62).then_some((journal, position))
}

pub(super) fn file_name(journal: &str, start: Position) -> String {
    format!("{journal}-{start:016x}{SUFFIX}")
}

impl Segment {
    pub(super) fn create(
        folder: &DataFolder,
        journal: &str,
        start: Position,
        synced: Position,
    ) -> Result<Self> {
        let name = file_name(journal, start);
        let segment = Self {
            start,
            file: folder.create_file(&name)?,
            name,
        };
        segment.write_heading(synced)?;
        Ok(segment)
    }

    /// The segments of a journal, oldest first.
    pub(super) fn open_all(folder: &DataFolder, journal: &str) -> Result<Vec<Self>> {
        let mut segments = Vec::new();
        for name in folder.list()? {
            if let Some((_, start)) = parse_name(&name).filter(|(owner, _)| *owner == journal) {
                segments.push(Self {
                    start,
                    file: folder.open_file(&name, true)?,
                    name,
                });
            }
        }
        Ok(segments)
    }

    pub(super) fn offset_of(&self, position: Position) -> u64 {
        HEADER_BYTES + position - self.start
    }

    /// The position at which the file ends, space reserved ahead included.
    pub(super) fn file_end(&self) -> Result<Position> {
        Ok(self.start + self.file.size()?.saturating_sub(HEADER_BYTES))
    }

    pub(super) fn damage(&self, from: Position, to: Position) -> Damage {
        Damage {
            path: self.file.path.clone(),
            offset: self.offset_of(from),
            bytes: to - from,
        }
    }

    fn encode_heading(&self, version: u32, synced: Position) -> Vec<u8> {
        let mut bytes = [
            MAGIC,
            &version.to_le_bytes()[..],
            &self.start.to_le_bytes(),
            &synced.to_le_bytes(),
        ]
        .concat();
        bytes.extend((xxh3_64(&bytes) as u32).to_le_bytes());
        bytes
    }

    pub(super) fn write_heading(&self, synced: Position) -> Result<()> {
        self.file.write_at(&self.encode_heading(VERSION, synced), 0)
    }

    pub(super) fn read_heading(&self) -> Result<Heading> {
        let mut bytes = [0; HEADER_BYTES as usize];
        if self.file.size()? >= HEADER_BYTES {
            self.file.read_at(&mut bytes, 0)?;
        }
        let version = u32::from_le_bytes(std::array::from_fn(|index| bytes[8 + index]));
        let synced = u64::from_le_bytes(std::array::from_fn(|index| bytes[20 + index]));
        if bytes[..] != self.encode_heading(version, synced) {
            Ok(if is_blank(&bytes) {
                Heading::Blank
            } else {
                Heading::Damaged
            })
        } else if version == VERSION {
            Ok(Heading::Synced(synced))
        } else {
            Err(Error::Version {
                path: self.file.path.clone(),
                version,
            })
        }
    }
}

pub(super) fn is_blank(bytes: &[u8]) -> bool {
    bytes.iter().all(|&byte| byte == 0)
}

/// A stretch of a journal, read into memory.
pub(super) struct Window {
    bytes: Vec<u8>,
    start: Position,
    read_ahead: usize,
}

impl Window {
    pub(super) fn new(read_ahead: usize) -> Self {
        Self {
            bytes: Vec::new(),
            start: 0,
            read_ahead,
        }
    }

    /// The bytes from `from` to `to`. `limit` is where the segment's records end, and is not before `to`.
    #[inline]
    pub(super) fn load(
        &mut self,
        segment: &Segment,
        from: Position,
        to: Position,
        limit: Position,
    ) -> Result<&[u8]> {
        if from < self.start || to > self.start + self.bytes.len() as u64 {
            self.refill(
                segment,
                from,
                to.max(limit.min(from + self.read_ahead as u64)),
            )?;
        }
        Ok(&self.bytes[(from - self.start) as usize..(to - self.start) as usize])
    }

    fn refill(&mut self, segment: &Segment, from: Position, to: Position) -> Result<()> {
        self.bytes.resize((to - from) as usize, 0);
        self.bytes
            .shrink_to(2 * self.bytes.len().max(self.read_ahead));
        self.start = from;
        segment
            .file
            .read_at(&mut self.bytes, segment.offset_of(from))
            .inspect_err(|_| self.bytes.clear())
    }

    /// The header at `position`, if there is one, whatever the state of its payload.
    #[inline]
    pub(super) fn header(
        &mut self,
        segment: &Segment,
        position: Position,
        limit: Position,
    ) -> Result<Option<Header>> {
        let end = position + record::HEADER_BYTES as u64;
        Ok(if end <= limit {
            Header::decode(self.load(segment, position, end, limit)?, position)
        } else {
            None
        })
    }

    /// The header at `position`, if it starts a filler or an intact record.
    #[inline]
    pub(super) fn record(
        &mut self,
        segment: &Segment,
        position: Position,
        limit: Position,
    ) -> Result<Option<Header>> {
        let Some(header) = self.header(segment, position, limit)? else {
            return Ok(None);
        };
        let end = position + header.span();
        let is_intact = header.is_filler()
            || end <= limit
                && header.matches(
                    position,
                    &self.load(segment, position, end, limit)?[record::HEADER_BYTES..],
                );
        Ok(is_intact.then_some(header))
    }

    /// The payload of the record that [`record`](Self::record) has just found.
    #[inline]
    pub(super) fn payload(&self, position: Position, header: Header) -> &[u8] {
        &self.bytes[(position - self.start) as usize..]
            [record::HEADER_BYTES..header.span() as usize]
    }
}
