//! The few things that holdover asks of a disk, so that tests can supply one that crashes.

mod fake;
mod real;

use std::io;

pub use fake::FakeDisk;
pub(crate) use real::RealDisk;

/// The unit that a disk writes whole or not at all.
pub(crate) const SECTOR: usize = 512;

/// One folder. Changes to its names survive a power cut only after [`Disk::sync`].
pub(crate) trait Disk: Send + Sync {
    /// Creates an empty file, replacing any other of that name.
    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>>;
    fn open(&self, name: &str, writable: bool) -> io::Result<Box<dyn DiskFile>>;
    fn list(&self) -> io::Result<Vec<String>>;
    fn remove(&self, name: &str) -> io::Result<()>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    fn free_bytes(&self) -> io::Result<u64>;
    /// Lets another process open the folder.
    fn unlock(&self) -> io::Result<()>;
}

/// One file. Its bytes and length survive a power cut only after [`DiskFile::sync`].
pub(crate) trait DiskFile: Send + Sync {
    fn size(&self) -> io::Result<u64>;
    fn read_exact_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<()>;
    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    fn truncate(&self, size: u64) -> io::Result<()>;
    /// Claims space, which reads as zeros, so that writing there does not find the disk full.
    fn allocate(&self, offset: u64, bytes: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Hints that these bytes will not be read again.
    fn uncache(&self, _offset: u64, _bytes: u64) {}
}
