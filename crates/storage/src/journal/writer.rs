//! The part of an open journal that touches the disk: reserving, writing, syncing and discarding.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::segment::{self, Segment};
use super::{MARGIN_BYTES, Options, Position, Shared};
use crate::error::{Error, Result};

/// Space is reserved in steps that grow with the segment, up to this.
const LARGEST_STEP_BYTES: u64 = 4 << 20;
/// Zeros are written out by the next sync, for which clients wait.
const LARGEST_ZEROED_STEP_BYTES: u64 = 512 << 10;
/// A buffer that one large record has stretched is cut back to this.
const KEPT_BUFFER_BYTES: usize = 4 << 20;
/// The segment headers learn of a sync when it has come this much further. Telling them every
/// time would double the writes of a journal that syncs each commit.
const MARK_EVERY_BYTES: u64 = 256 << 10;

pub(super) struct Writer {
    active: Arc<Segment>,
    /// The records being written. After a failed write they stay here for the next try.
    batch: Vec<u8>,
    reserved: Position,
    roll_at: Position,
}

impl Writer {
    pub(super) fn new(active: Arc<Segment>, end: Position, options: Options) -> Self {
        Self {
            roll_at: active.start.saturating_add(options.segment_bytes),
            active,
            batch: Vec::new(),
            reserved: end,
        }
    }
}

pub(super) struct Syncer {
    /// The start of the newest segment whose name and header are on the disk.
    newest_durable: Position,
    marked: Position,
}

impl Syncer {
    pub(super) fn new(active: &Segment) -> Self {
        Self {
            newest_durable: active.start,
            marked: active.start,
        }
    }
}

impl Shared {
    fn check_running(&self) -> Result<()> {
        self.stopped
            .get()
            .map_or(Ok(()), |reason| Err(Error::Stopped(reason.clone())))
    }

    fn stop(&self, _writer: &mut Writer, reason: String) {
        self.stopped.get_or_init(|| reason);
        self.writable_to.store(0, Relaxed);
    }

    #[cold]
    pub(super) fn reserve(&self, wanted: Position) -> Result<()> {
        let mut writer = self.writer.lock();
        self.check_running()?;
        if !writer.batch.is_empty() {
            self.write_tail(&mut writer)?;
        }
        if wanted > writer.reserved {
            let step = (wanted - writer.active.start)
                .min(self.options.segment_bytes / 4)
                .min(if self.syncs_often.load(Relaxed) {
                    LARGEST_ZEROED_STEP_BYTES
                } else {
                    LARGEST_STEP_BYTES
                });
            self.reserve_to(&mut writer, wanted + step)
                .or_else(|_| self.reserve_to(&mut writer, wanted))?;
        }
        self.writable_to.store(writer.reserved, Relaxed);
        Ok(())
    }

    fn reserve_to(&self, writer: &mut Writer, to: Position) -> Result<()> {
        let (file, offset) = (
            &writer.active.file,
            writer.active.offset_of(writer.reserved),
        );
        if self.syncs_often.load(Relaxed) {
            file.write_zeros(offset, to - writer.reserved)?;
        } else {
            file.allocate(offset, to - writer.reserved)?;
        }
        writer.reserved = to;
        Ok(())
    }

    /// Gives back the space that was reserved ahead.
    fn trim(&self, writer: &mut Writer) -> Result<()> {
        self.writable_to.store(0, Relaxed);
        writer.reserved = self.committed.load(Relaxed);
        writer
            .active
            .file
            .truncate(writer.active.offset_of(writer.reserved))
    }

    pub(super) fn commit(&self, wanted: Position) -> Result<()> {
        if self.committed.load(Acquire) >= wanted {
            return Ok(());
        }
        let mut writer = self.writer.lock();
        // The thread that had the lock may have written our records too.
        if self.committed.load(Relaxed) >= wanted {
            return Ok(());
        }
        self.write_tail(&mut writer)?;
        if self.committed.load(Relaxed) >= writer.roll_at
            && let Err(error) = self.roll(&mut writer)
        {
            tracing::warn!(journal = self.name, %error, "cannot start a new segment");
            writer.roll_at = self.committed.load(Relaxed) + self.options.segment_bytes / 16;
        }
        Ok(())
    }

    pub(super) fn write_tail(&self, writer: &mut Writer) -> Result<()> {
        self.check_running()?;
        if writer.batch.is_empty() {
            std::mem::swap(&mut writer.batch, &mut *self.tail.lock());
        } else {
            writer.batch.append(&mut self.tail.lock());
        }
        if writer.batch.is_empty() {
            return Ok(());
        }
        let from = self.committed.load(Relaxed);
        let to = from + writer.batch.len() as u64;
        let written = writer
            .active
            .file
            .write_at(&writer.batch, writer.active.offset_of(from));
        written.inspect_err(|_| self.writable_to.store(0, Relaxed))?;
        writer.reserved = writer.reserved.max(to);
        writer.batch.clear();
        writer.batch.shrink_to(KEPT_BUFFER_BYTES);
        self.committed.store(to, Release);
        Ok(())
    }

    /// Starts a new segment without waiting for the disk; the next sync makes it durable.
    pub(super) fn roll(&self, writer: &mut Writer) -> Result<()> {
        let start = self.committed.load(Relaxed);
        if start == writer.active.start {
            return Ok(());
        }
        let promised = writer.reserved.min(self.end.load(Relaxed) + MARGIN_BYTES);
        self.trim(writer)?;
        let created = Segment::create(&self.folder, &self.name, start, self.synced.load(Relaxed));
        // A half-made segment would hide the records that go on in the old one.
        if created.is_err()
            && let Err(error) = self.folder.remove(&segment::file_name(&self.name, start))
        {
            self.stop(writer, error.to_string());
        }
        writer.active = Arc::new(created?);
        writer.roll_at = start.saturating_add(self.options.segment_bytes);
        self.segments.lock().push_back(writer.active.clone());
        if promised > start
            && let Err(error) = self.reserve_to(writer, promised)
        {
            tracing::debug!(journal = self.name, %error, "the next write will ask for space again");
        }
        Ok(())
    }

    pub(super) fn sync(&self, wanted: Position) -> Result<()> {
        let mut syncer = self.syncer.lock();
        if self.synced.load(Relaxed) >= wanted {
            return Ok(());
        }
        // What was committed before a write failed still has to reach the disk.
        let committed = self.commit(self.end.load(Acquire));
        self.sync_committed(&mut syncer, MARK_EVERY_BYTES)?;
        if self.synced.load(Relaxed) >= wanted {
            Ok(())
        } else {
            committed
        }
    }

    fn sync_committed(&self, syncer: &mut Syncer, mark_every: u64) -> Result<()> {
        self.check_running()?;
        let reached = self.committed.load(Acquire);
        let (oldest, unsynced) = {
            let segments = self.segments.lock();
            let first = segments.partition_point(|segment| segment.start < syncer.newest_durable);
            (
                segments[0].clone(),
                segments.range(first..).cloned().collect::<Vec<_>>(),
            )
        };
        let newest = unsynced.last().unwrap_or(&oldest);
        let has_rolled = newest.start > syncer.newest_durable;
        let outcome = unsynced.iter().try_for_each(|segment| segment.file.sync());
        if let Err(error) = outcome.and_then(|()| {
            if has_rolled {
                self.folder.sync()
            } else {
                Ok(())
            }
        }) {
            tracing::error!(journal = self.name, %error, "writes are refused until a restart");
            self.stop(&mut self.writer.lock(), error.to_string());
            return Err(error);
        }
        syncer.newest_durable = newest.start;
        self.synced.store(reached, Release);
        if has_rolled || reached - syncer.marked >= mark_every {
            syncer.marked = reached;
            // In two files, so that the loss of either shows. The mark is a hint, and no record depends on it.
            if let Err(error) = newest
                .write_heading(reached)
                .and_then(|()| oldest.write_heading(reached))
            {
                tracing::debug!(journal = self.name, %error, "cannot note a sync");
            }
        }
        Ok(())
    }

    pub(super) fn discard_before(&self, position: Position) -> Result<()> {
        let second_start = || {
            self.segments
                .lock()
                .get(1)
                .map(|second| second.start)
                .filter(|&start| start <= position)
        };
        if second_start().is_none() {
            return Ok(());
        }
        // Closing a large file frees its pages, which is slow; declared first, these close after the lock is free.
        let mut removed = Vec::new();
        let mut syncer = self.syncer.lock();
        self.check_running()?;
        while let Some(start) = second_start() {
            // Were the next segment lost, positions would start again from zero.
            if start > syncer.newest_durable {
                self.sync_committed(&mut syncer, MARK_EVERY_BYTES)?;
            }
            let oldest = self.segments.lock()[0].clone();
            self.folder.remove(&oldest.name)?;
            removed.extend(self.segments.lock().pop_front());
            self.start.store(start, Release);
        }
        Ok(())
    }

    pub(super) fn close(&self) -> Result<()> {
        let mut syncer = self.syncer.lock();
        let committed = self.commit(self.end.load(Acquire));
        self.sync_committed(&mut syncer, 0)?;
        let mut writer = self.writer.lock();
        self.stop(&mut writer, "it was closed".to_owned());
        committed.and(self.trim(&mut writer))
    }
}
