//! A segmented, checksummed log of opaque records.
//!
//! A record is *appended* (in memory), then *committed* (with the operating system, so that it
//! survives `kill -9`), then *synced* (on the disk, so that it survives a power cut).

mod group;
mod reader;
mod record;
mod recovery;
mod segment;
mod survey;
mod writer;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::error::{Cause, Error, Result};
use crate::folder::DataFolder;
use group::Group;
pub use group::patience_after;
pub use reader::{Entry, Reader};
use record::Header;
pub use recovery::Report;
use segment::Segment;
use writer::{Syncer, Writer};

/// Where a record starts: the number of bytes that the journal held before it, over its whole life.
///
/// A power cut can lose records that were not synced, and their positions are then used again.
pub type Position = u64;

/// Space that stays reserved beyond what a caller asks for. It covers the other threads that
/// passed [`Journal::check_writable`] at the same moment, and records that outgrow their estimate.
const MARGIN_BYTES: u64 = 16 << 10;

/// This much still fits a core's own cache, and is far more than a system call is worth.
const PILE_BYTES: u64 = 192 << 10;

/// How a journal lays itself out.
#[derive(Debug, Clone, Copy)]
pub struct Options {
    /// The size past which a new file is started. Space is given back a file at a time.
    pub segment_bytes: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            segment_bytes: 64 << 20,
        }
    }
}

/// An open journal. Clones share it, and any thread may call anything.
#[derive(Clone)]
pub struct Journal(Arc<Shared>);

/// Locks are taken in this order: `syncer`, `writer`, then `tail` or `segments`.
struct Shared {
    folder: DataFolder,
    name: String,
    options: Options,
    /// The appended records that no commit has taken yet.
    tail: Mutex<Vec<u8>>,
    writer: Mutex<Writer>,
    syncer: Mutex<Syncer>,
    group: Group,
    /// Oldest first, and never empty.
    segments: Mutex<VecDeque<Arc<Segment>>>,
    start: AtomicU64,
    end: AtomicU64,
    appended: AtomicU64,
    committed: AtomicU64,
    synced: AtomicU64,
    /// How far the disk has promised space; zero while writing fails.
    writable_to: AtomicU64,
    syncs_often: AtomicBool,
    stopped: OnceLock<String>,
}

impl Journal {
    /// What each record takes on top of its own bytes.
    pub const RECORD_OVERHEAD: usize = record::HEADER_BYTES;

    /// Opens or creates the journal `name`, and shows `visit` every record in order.
    ///
    /// What a crash left unfinished is dropped. Any other damage is an error.
    pub fn open(
        folder: &DataFolder,
        name: &str,
        options: Options,
        visit: impl FnMut(Position, &[u8]) -> Result<(), Cause>,
    ) -> Result<Self> {
        Self::open_from(folder, name, options, None, visit)
    }

    /// Like [`open`](Self::open), but given `from`, no earlier record is read, all later ones must
    /// be there, and a journal that has none goes on from there.
    pub fn open_from(
        folder: &DataFolder,
        name: &str,
        options: Options,
        from: Option<Position>,
        mut visit: impl FnMut(Position, &[u8]) -> Result<(), Cause>,
    ) -> Result<Self> {
        let (segments, end) = recovery::recover(folder, name, from, &mut visit)?;
        let segments: VecDeque<_> = segments.into_iter().map(Arc::new).collect();
        let active = segments[segments.len() - 1].clone();
        Ok(Self(Arc::new(Shared {
            folder: folder.clone(),
            name: name.to_owned(),
            options,
            tail: Mutex::default(),
            group: Group::default(),
            syncer: Mutex::new(Syncer::new(&active)),
            writer: Mutex::new(Writer::new(active, end, options)),
            start: segments[0].start.into(),
            segments: Mutex::new(segments),
            end: end.into(),
            appended: 0.into(),
            committed: end.into(),
            synced: end.into(),
            writable_to: 0.into(),
            syncs_often: false.into(),
            stopped: OnceLock::new(),
        })))
    }

    /// Makes sure that the disk works and has set aside room for `bytes` more, so that a write can
    /// be refused before it changes anything. Succeeds again once space returns.
    #[inline]
    pub fn check_writable(&self, bytes: usize) -> Result<()> {
        let wanted = self.0.end.load(Relaxed) + bytes as u64 + MARGIN_BYTES;
        if wanted <= self.0.writable_to.load(Relaxed) {
            Ok(())
        } else {
            self.0.reserve(wanted)
        }
    }

    /// Adds one record, made of `parts`, unless [`check_writable`](Self::check_writable) fails.
    #[inline]
    pub fn append(&self, parts: &[&[u8]]) -> Result<Position> {
        self.check_writable(parts.iter().map(|part| part.len()).sum())?;
        Ok(self.append_unchecked(parts))
    }

    /// Adds the record of a change that has already been made. If the disk cannot take it, it
    /// waits in memory and [`commit`](Self::commit) fails meanwhile.
    #[inline]
    pub fn append_unchecked(&self, parts: &[&[u8]]) -> Position {
        self.append_with(|tail| parts.iter().for_each(|part| tail.extend_from_slice(part)))
    }

    /// As [`append_unchecked`](Self::append_unchecked), of what `encode` adds to the end of the
    /// journal's own buffer. It must leave the rest as it is, and not use the journal.
    #[inline]
    pub fn append_with(&self, encode: impl FnOnce(&mut Vec<u8>)) -> Position {
        let mut tail = self.0.tail.lock();
        let (position, start) = (self.0.end.load(Relaxed), tail.len());
        tail.extend_from_slice(&[0; record::HEADER_BYTES]);
        encode(&mut tail);
        let (header, payload) = tail[start..].split_at_mut(record::HEADER_BYTES);
        header.copy_from_slice(&Header::of(position, payload).encode(position));
        self.0
            .end
            .store(position + (tail.len() - start) as u64, Release);
        // Only the holder of the lock writes it, so no atomic addition is needed.
        self.0.appended.store(self.appended() + 1, Relaxed);
        position
    }

    /// How many records were appended since the journal was opened.
    #[inline]
    pub fn appended(&self) -> u64 {
        self.0.appended.load(Relaxed)
    }

    /// Hands all that was appended so far to the operating system. Callers share one write.
    #[inline]
    pub fn commit(&self) -> Result<()> {
        let end = self.end();
        if self.committed() >= end {
            Ok(())
        } else {
            self.0.commit(end)
        }
    }

    /// Commits if so much waits that the buffer would outgrow the processor's cache. A failure is left
    /// for the next [`commit`](Self::commit) to report.
    #[inline]
    pub fn commit_if_piled_up(&self) {
        if self.end().saturating_sub(self.committed()) >= PILE_BYTES {
            _ = self.commit();
        }
    }

    /// Puts all that was appended so far on the disk. Callers share one sync.
    ///
    /// After a failed sync nobody knows what the disk holds, so the journal stops for good.
    #[inline]
    pub fn sync(&self) -> Result<()> {
        let end = self.end();
        let is_done = || self.synced() >= end;
        if is_done() {
            return Ok(());
        }
        self.0
            .group
            .join(is_done, || self.0.sync(end))
            .unwrap_or(Ok(()))
    }

    /// Says that nearly every commit will be synced. Space is then reserved by writing zeros,
    /// which spares each sync an update of the file system's own records.
    pub fn set_syncs_often(&self, often: bool) {
        self.0.syncs_often.store(often, Relaxed);
    }

    /// Replaces the contents of `out` with the record at `position`.
    pub fn read_at(&self, position: Position, out: &mut Vec<u8>) -> Result<()> {
        let mut reader = Reader::new(self.clone(), position, 1 << 10);
        let entry = reader
            .read()?
            .filter(|entry| entry.position == position)
            .ok_or(Error::NoRecord(position))?;
        entry.bytes.clone_into(out);
        Ok(())
    }

    /// Some bytes of the record at `position`, which has been read whole before. They are not checked.
    pub fn read_part(&self, position: Position, range: Range<usize>) -> Result<Vec<u8>> {
        let (segment, _) = self.locate(position)?;
        let start = position + (record::HEADER_BYTES + range.start) as u64;
        let mut bytes = vec![0; range.len()];
        segment.file.read_at(&mut bytes, segment.offset_of(start))?;
        Ok(bytes)
    }

    /// Reads on from `from`, which is the position of a record or the end.
    pub fn reader(&self, from: Position) -> Reader {
        Reader::new(self.clone(), from, 256 << 10)
    }

    /// The segment that holds `position`, and where its committed records end.
    fn locate(&self, position: Position) -> Result<(Arc<Segment>, Position)> {
        self.0.commit(position + 1)?;
        let segments = self.0.segments.lock();
        let after = segments.partition_point(|segment| segment.start <= position);
        let segment = &segments[after.checked_sub(1).ok_or(Error::NoRecord(position))?];
        let limit = match segments.get(after) {
            // Salvage leaves a file short of the next where it bridged a missing one.
            Some(next) => next.start.min(segment.file_end()?),
            None => self.committed(),
        };
        Ok((segment.clone(), limit))
    }

    /// The position of the oldest record that is still kept.
    #[inline]
    pub fn start(&self) -> Position {
        self.0.start.load(Acquire)
    }

    /// The position that the next record will have.
    #[inline]
    pub fn end(&self) -> Position {
        self.0.end.load(Acquire)
    }

    /// All before this position survives the death of the process.
    #[inline]
    pub fn committed(&self) -> Position {
        self.0.committed.load(Acquire)
    }

    /// All before this position survives a power cut.
    #[inline]
    pub fn synced(&self) -> Position {
        self.0.synced.load(Acquire)
    }

    /// The size of the records that are kept. The files are larger by the space reserved ahead: at most a
    /// quarter of a segment or 4 MiB, whichever is less, and 16 KiB.
    #[inline]
    pub fn disk_bytes(&self) -> u64 {
        let start = self.start();
        self.end() - start
    }

    /// Starts a new segment, unless the last is empty, so that all before can be discarded.
    pub fn roll(&self) -> Result<()> {
        let mut writer = self.0.writer.lock();
        self.0.write_tail(&mut writer)?;
        self.0.roll(&mut writer)
    }

    /// As [`DataFolder::uncache`], for all segments but the last.
    pub fn uncache_old_segments(&self, mut between: impl FnMut()) {
        let mut old = self.0.segments.lock().clone();
        old.pop_back();
        old.iter()
            .for_each(|segment| segment.file.uncache(&mut between));
    }

    /// Removes the segments that lie wholly before `position`. The last one always stays.
    pub fn discard_before(&self, position: Position) -> Result<()> {
        self.0.discard_before(position)
    }

    /// Syncs, gives back the space reserved ahead, and refuses records from now on.
    pub fn close(&self) -> Result<()> {
        self.0.close()
    }

    /// Closes the journal and removes its files.
    pub fn delete(self) -> Result<()> {
        self.discard_before(self.end())?;
        self.close()?;
        let newest = self.0.segments.lock()[0].clone();
        self.0.folder.remove(&newest.name)
    }
}

impl std::fmt::Debug for Journal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "Journal({}, {}..{})",
            self.0.name,
            self.start(),
            self.end()
        )
    }
}
