//! One instant of the keyspace as an RDB file, taken while writes go on.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use holdover_keyspace::{DATABASES, Keyspace, Stripes, View};
use holdover_rdb::{Dialect, Writer};
use holdover_storage::{DataFolder, FileReader, Position};

use super::Persistence;
use super::courtesy::Courtesy;
use super::error::{DiskError, Result};

const KEPT_FRAME_BYTES: usize = 1 << 20;
const TRAILER_MAGIC: &[u8; 8] = b"HOLDSNAP";
const TRAILER_BYTES: usize = 24;

/// What follows the RDB data in a snapshot: the position at which the journal continues it.
pub(super) fn trailer(position: Position) -> Vec<u8> {
    [
        *TRAILER_MAGIC,
        position.to_le_bytes(),
        (!position).to_le_bytes(),
    ]
    .concat()
}

/// The position in a snapshot's trailer, if that is intact.
pub(super) fn position_in(snapshot: &FileReader) -> Result<Option<Position>> {
    Ok(snapshot.last_bytes::<TRAILER_BYTES>()?.and_then(|bytes| {
        let position = Position::from_le_bytes(bytes.as_chunks().0[1]);
        (trailer(position) == bytes).then_some(position)
    }))
}

/// Steps a capture to its end when dropped, which the keyspace requires.
struct Walk<'k> {
    keyspace: &'k Keyspace,
    frames: Vec<u8>,
}

impl Walk<'_> {
    fn step(&mut self) -> bool {
        self.frames.clear();
        self.frames.shrink_to(KEPT_FRAME_BYTES);
        self.keyspace.capture_step(&mut self.frames)
    }
}

impl Drop for Walk<'_> {
    fn drop(&mut self) {
        while self.step() {}
    }
}

/// A snapshot that has begun.
pub(super) struct Capture<'k> {
    walk: Walk<'k>,
    writer: Writer,
}

impl<'k> Capture<'k> {
    /// Starts at the instant of `view`, which holds all stripes and is released here.
    pub(super) fn begin(mut view: View<'k>, mut writer: Writer) -> Self {
        writer.aux("holdover-ver", env!("CARGO_PKG_VERSION"));
        writer.aux("ctime", &(view.now() / 1000).to_string());
        for db in 0..DATABASES {
            view.select(db);
            if let (keys @ 1.., expiring) = view.entry_counts() {
                writer.announce(db, keys, expiring);
            }
        }
        assert!(view.begin_capture(writer.encoder()), "captures take turns");
        Self {
            walk: Walk {
                keyspace: view.keyspace(),
                frames: Vec::new(),
            },
            writer,
        }
    }

    /// Hands every key to `sink`, but for the last few, which stay in the writer.
    fn run(mut self, mut sink: impl FnMut(&[u8]) -> Result<()>) -> Result<Writer> {
        let mut courtesy = Courtesy::new();
        while self.walk.step() {
            self.writer.add(&self.walk.frames, |piece| {
                courtesy.give_way();
                sink(piece)
            })?;
            courtesy.give_way();
        }
        Ok(self.writer)
    }

    /// Writes a file that appears whole or not at all, and gives its size. `go_on` is asked between pieces.
    pub(super) fn save(
        self,
        folder: &DataFolder,
        name: &str,
        trailer: &[u8],
        go_on: impl Fn() -> Result<()>,
    ) -> Result<u64> {
        let mut file = folder.create(name)?;
        let (end, header) = self
            .run(|bytes| go_on().and_then(|()| Ok(file.append(bytes)?)))?
            .finish_exactly();
        file.append(&[&end, trailer].concat())?;
        file.overwrite(0, &header)?;
        let size = file.size();
        let mut courtesy = Courtesy::new();
        folder.uncache(name, || courtesy.give_way());
        file.publish()?;
        Ok(size)
    }
}

impl Persistence {
    pub(super) fn check_not_stopping(&self) -> Result<()> {
        if self.is_stopping.load(Relaxed) {
            Err(DiskError::Stopping)
        } else {
            Ok(())
        }
    }

    /// Streams one instant of the keyspace to `sink` as an RDB file, once any other snapshot has
    /// ended. `at_start` runs at that instant, with all stripes held. The caller holds none.
    pub fn stream_snapshot(
        &self,
        keyspace: &Keyspace,
        dialect: Dialect,
        at_start: impl FnOnce(&mut View, &mut Writer),
        mut sink: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> Result<()> {
        let _turn = self.capture.lock();
        let (mut view, mut writer) = (keyspace.lock(Stripes::ALL, 0), Writer::new(dialect));
        at_start(&mut view, &mut writer);
        let writer = Capture::begin(view, writer)
            .run(|bytes| self.check_not_stopping().and_then(|()| Ok(sink(bytes)?)))?;
        Ok(sink(&writer.finish())?)
    }
}
