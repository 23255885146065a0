//! Files of the data folder. Every error names its file.

use std::io::{self, Read, Write};
use std::path::PathBuf;

use crate::disk::DiskFile;
use crate::error::{Result, failed_to};
use crate::folder::DataFolder;

/// A large file is synced this often as it grows. One long flush at its end would hold up the journal's syncs.
const SYNC_EVERY_BYTES: u64 = 16 << 20;

const UNCACHE_STEP_BYTES: usize = 2 << 20;

pub(crate) struct File {
    pub(crate) path: PathBuf,
    pub(crate) handle: Box<dyn DiskFile>,
}

impl File {
    pub(crate) fn size(&self) -> Result<u64> {
        self.handle.size().map_err(failed_to("measure", &self.path))
    }

    pub(crate) fn read_at(&self, bytes: &mut [u8], offset: u64) -> Result<()> {
        self.handle
            .read_exact_at(bytes, offset)
            .map_err(failed_to("read", &self.path))
    }

    pub(crate) fn write_at(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.handle
            .write_all_at(bytes, offset)
            .map_err(failed_to("write", &self.path))
    }

    pub(crate) fn truncate(&self, size: u64) -> Result<()> {
        self.handle
            .truncate(size)
            .map_err(failed_to("truncate", &self.path))
    }

    pub(crate) fn sync(&self) -> Result<()> {
        self.handle.sync().map_err(failed_to("sync", &self.path))
    }

    /// Claims space past all that was written, by the quickest way that the file system has.
    pub(crate) fn allocate(&self, offset: u64, bytes: u64) -> Result<()> {
        match self.handle.allocate(offset, bytes) {
            Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                self.write_zeros(offset, bytes)
            }
            outcome => outcome.map_err(failed_to("reserve space in", &self.path)),
        }
    }

    pub(crate) fn uncache(&self, between: &mut impl FnMut()) {
        for offset in (0..self.size().unwrap_or(0)).step_by(UNCACHE_STEP_BYTES) {
            self.handle.uncache(offset, UNCACHE_STEP_BYTES as u64);
            between();
        }
    }

    pub(crate) fn write_zeros(&self, offset: u64, bytes: u64) -> Result<()> {
        static ZEROS: [u8; 1 << 16] = [0; 1 << 16];
        (0..bytes).step_by(ZEROS.len()).try_for_each(|done| {
            self.write_at(
                &ZEROS[..(bytes - done).min(ZEROS.len() as u64) as usize],
                offset + done,
            )
        })
    }
}

/// Reads a file from its start, without buffering.
pub struct FileReader {
    file: File,
    offset: u64,
    size: u64,
}

impl FileReader {
    pub(crate) fn new(file: File) -> Result<Self> {
        Ok(Self {
            size: file.size()?,
            offset: 0,
            file,
        })
    }

    /// The length of the file.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The last bytes of the file, if it has that many.
    pub fn last_bytes<const N: usize>(&self) -> Result<Option<[u8; N]>> {
        let mut bytes = [0; N];
        let offset = self.size.checked_sub(N as u64);
        offset
            .map(|offset| self.file.read_at(&mut bytes, offset).map(|()| bytes))
            .transpose()
    }

    /// All that is left of the file.
    pub(crate) fn into_bytes(self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (self.size - self.offset) as usize];
        self.file.read_at(&mut bytes, self.offset)?;
        Ok(bytes)
    }
}

impl Read for FileReader {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let length = (self.size - self.offset).min(bytes.len() as u64) as usize;
        self.file.read_at(&mut bytes[..length], self.offset)?;
        self.offset += length as u64;
        Ok(length)
    }
}

/// A file that appears whole, at [`publish`](Self::publish), or not at all. Writes are not buffered.
pub struct NewFile {
    folder: DataFolder,
    file: File,
    name: String,
    draft_name: Option<String>,
    size: u64,
    synced: u64,
}

impl NewFile {
    pub(crate) fn new(folder: &DataFolder, name: &str, draft_name: String) -> Result<Self> {
        let file = folder.create_file(&draft_name)?;
        let (folder, name) = (folder.clone(), name.to_owned());
        Ok(Self {
            folder,
            file,
            name,
            draft_name: Some(draft_name),
            size: 0,
            synced: 0,
        })
    }

    /// Adds to the end.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_at(bytes, self.size)?;
        self.size += bytes.len() as u64;
        if self.size - self.synced >= SYNC_EVERY_BYTES {
            self.file.sync()?;
            self.synced = self.size;
        }
        Ok(())
    }

    /// Replaces bytes that were appended earlier.
    pub fn overwrite(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.file.write_at(bytes, offset)
    }

    /// Syncs the bytes so far, and opens them for reading. That outlasts the file's name.
    pub fn read_back(&self) -> Result<FileReader> {
        self.file.sync()?;
        FileReader::new(
            self.folder
                .open_file(self.draft_name.as_ref().unwrap_or(&self.name), false)?,
        )
    }

    /// The bytes so far.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Durably puts the file in place of any other of its name.
    pub fn publish(mut self) -> Result<()> {
        self.file.sync()?;
        if let Some(draft_name) = &self.draft_name {
            self.folder.rename(draft_name, &self.name)?;
        }
        self.draft_name = None;
        Ok(())
    }
}

impl Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.append(bytes)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for NewFile {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.draft_name.take().map(|name| self.folder.remove(&name)) {
            tracing::debug!(%error, "an unfinished file stays until the next start");
        }
    }
}
