use std::fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{FallocateFlags, Mode, fallocate};

use super::{Disk, DiskFile};
use crate::error::{Error, Result, failed_to};

const PRIVATE_FOLDER: u32 = 0o700;
const PRIVATE_FILE: u32 = 0o600;

/// A folder of the operating system, locked for as long as this lives.
pub(crate) struct RealDisk {
    path: PathBuf,
    handle: File,
}

impl RealDisk {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let disk = Self::create_folder(path).map_err(failed_to("open the data folder", path))?;
        match disk.handle.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(Error::InUse(path.to_owned())),
            Err(TryLockError::Error(cause)) => return Err(failed_to("lock", path)(cause)),
        }
        // A mounted volume may belong to another user. The files in it are private all the same.
        if let Err(error) = disk.make_private() {
            tracing::warn!(folder = %path.display(), %error, "cannot make the data folder private");
        }
        Ok(disk)
    }

    fn create_folder(path: &Path) -> io::Result<Self> {
        let is_new = !path.exists();
        DirBuilder::new()
            .recursive(true)
            .mode(PRIVATE_FOLDER)
            .create(path)?;
        let path = path.canonicalize()?;
        if is_new && let Some(parent) = path.parent() {
            File::open(parent)?.sync_all()?;
        }
        Ok(Self {
            handle: File::open(&path)?,
            path,
        })
    }

    /// Closes a folder that was made for us to other users. One with other uses, like `/tmp`, stays as it is.
    fn make_private(&self) -> io::Result<()> {
        let mode = Mode::from_raw_mode(rustix::fs::fstat(&self.handle)?.st_mode);
        let is_open = mode.intersects(Mode::RWXG | Mode::RWXO) && !mode.contains(Mode::SVTX);
        if is_open && self.list()?.iter().all(|name| name.ends_with(".rdb")) {
            self.handle
                .set_permissions(Permissions::from_mode(PRIVATE_FOLDER))?;
        }
        Ok(())
    }
}

impl Disk for RealDisk {
    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        // Unlinked first, so that neither a planted link nor an old file's mode is inherited.
        match self.remove(name) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        let mut options = OpenOptions::new();
        options
            .read(true)
            .write(true)
            .create_new(true)
            .mode(PRIVATE_FILE);
        Ok(Box::new(options.open(self.path.join(name))?))
    }

    fn open(&self, name: &str, writable: bool) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(
            OpenOptions::new()
                .read(true)
                .write(writable)
                .open(self.path.join(name))?,
        ))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.path)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect()
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))
    }

    fn sync(&self) -> io::Result<()> {
        self.handle.sync_all()
    }

    fn free_bytes(&self) -> io::Result<u64> {
        let volume = rustix::fs::fstatvfs(&self.handle)?;
        Ok(volume.f_bavail.saturating_mul(volume.f_frsize))
    }

    fn unlock(&self) -> io::Result<()> {
        self.handle.unlock()
    }
}

impl DiskFile for File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read_exact_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        FileExt::read_exact_at(self, bytes, offset)
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        FileExt::write_all_at(self, bytes, offset)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn allocate(&self, offset: u64, bytes: u64) -> io::Result<()> {
        Ok(rustix::io::retry_on_intr(|| {
            fallocate(self, FallocateFlags::empty(), offset, bytes)
        })?)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    #[cfg(target_os = "linux")]
    fn uncache(&self, offset: u64, bytes: u64) {
        _ = rustix::fs::fadvise(
            self,
            offset,
            std::num::NonZeroU64::new(bytes),
            rustix::fs::Advice::DontNeed,
        );
    }
}
