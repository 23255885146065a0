//! Replaces all data by a primary's.

use std::io::{self, Read, Write};

use holdover_keyspace::{Keyspace, Stripes, View};
use holdover_rdb::Reader;
use holdover_storage::{Journal, NewFile};

use super::error::{DiskError, Result};
use super::snapshot::trailer;
use super::{Persistence, SNAPSHOT};

/// Keeps a copy of all that is read through it.
struct Tee<'a> {
    source: &'a mut dyn Read,
    copy: &'a mut dyn Write,
}

impl Read for Tee<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(bytes)?;
        self.copy.write_all(&bytes[..length])?;
        Ok(length)
    }
}

/// Copies `source` to its end, and proves that all of it can be loaded.
fn receive(source: &mut dyn Read, copy: &mut dyn Write) -> Result<()> {
    let mut tee = Tee { source, copy };
    Reader::new(&mut tee)
        .and_then(|mut reader| reader.for_each(|_| ()))
        .map_err(DiskError::Transfer)?;
    io::copy(&mut tee, &mut io::sink())?;
    Ok(())
}

impl Persistence {
    /// Replaces all data by the RDB file in `source`, in memory and on disk. A crash leaves the old
    /// data or the new.
    ///
    /// The old data is served until the whole file has arrived and proved loadable, and stays if it
    /// does not. Then, with all stripes held, `may_swap` can still call it off, which gives false;
    /// otherwise `loaded` sees the new data and the file's fields. The caller holds no stripe.
    pub fn replace_data(
        &self,
        keyspace: &Keyspace,
        source: &mut dyn Read,
        may_swap: impl FnOnce() -> bool,
        loaded: impl FnOnce(&mut View, &Reader),
    ) -> Result<bool> {
        let mut draft = self
            .own_folder()
            .ok()
            .map(|folder| folder.create(SNAPSHOT))
            .transpose()?;
        let mut in_memory = Vec::new();
        let (mut file, bytes): (Box<dyn Read>, u64) = match &mut draft {
            Some(draft) => {
                receive(source, draft)?;
                (Box::new(draft.read_back()?), draft.size())
            }
            None => {
                receive(source, &mut in_memory)?;
                (Box::new(&in_memory[..]), in_memory.len() as u64)
            }
        };
        let _turn = self.capture.lock();
        self.check_not_stopping()?;
        self.own_journal().map_or(Ok(()), Journal::roll)?;
        let mut view = keyspace.lock(Stripes::ALL, 0);
        if !may_swap() {
            return Ok(false);
        }
        let position = self.own_journal().map(Journal::end);
        let swap = || {
            if let Some((position, draft)) = position.zip(draft) {
                publish(draft, position)?;
            }
            view.flush(None);
            keyspace.drop_garbage();
            let mut reader = Reader::new(&mut file).map_err(DiskError::Transfer)?;
            reader
                .load_into(&mut view, bytes)
                .map_err(DiskError::Transfer)?;
            loaded(&mut view, &reader);
            Ok(())
        };
        // If the disk fails here, it may not hold what memory does, and no record may build on that.
        swap().inspect_err(|_: &DiskError| _ = self.own_journal().map(Journal::close))?;
        drop(view);
        match position {
            Some(position) => {
                self.schedule
                    .lock()
                    .note_snapshot(bytes, keyspace.used_bytes() as u64);
                self.discard_journal_before(position);
            }
            None => self.count_unjournaled_write(),
        }
        Ok(true)
    }
}

fn publish(mut draft: NewFile, position: u64) -> holdover_storage::Result<()> {
    draft.append(&trailer(position))?;
    draft.publish()
}
