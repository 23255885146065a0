use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use xxhash_rust::xxh3::xxh3_64;

use crate::disk::{Disk, FakeDisk, RealDisk};
use crate::error::{Error, Result, failed_to};
use crate::file::{File, FileReader, NewFile};

const DRAFT_SUFFIX: &str = ".holdover-draft";
const SMALL_MAGIC: &[u8; 8] = b"HOLDFILE";
const SMALL_VERSION: u32 = 1;

/// The folder that holds one node's files. Clones share it; it is locked until the last is gone.
#[derive(Clone)]
pub struct DataFolder(Arc<Shared>);

struct Shared {
    path: PathBuf,
    disk: Box<dyn Disk>,
    drafts: AtomicU64,
}

impl DataFolder {
    /// Opens or creates the folder, private to its owner, and locks it against any other process.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Ok(Self::on(RealDisk::open(path)?, path))
    }

    /// A folder on a disk in memory, for simulations.
    pub fn in_memory(disk: FakeDisk) -> Self {
        Self::on(disk.mount(), Path::new("fake-disk"))
    }

    fn on(disk: impl Disk + 'static, path: &Path) -> Self {
        let folder = Self(Arc::new(Shared {
            path: path.to_owned(),
            disk: Box::new(disk),
            drafts: AtomicU64::new(0),
        }));
        if let Err(error) = folder.remove_drafts() {
            tracing::warn!(%error, "cannot remove the files that a crash left unfinished");
        }
        folder
    }

    fn remove_drafts(&self) -> Result<()> {
        self.list()?
            .iter()
            .filter(|name| name.ends_with(DRAFT_SUFFIX))
            .try_for_each(|name| self.remove(name))
    }

    /// The path that the folder was opened with.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// Lets another process have the folder now. Close its journals first, and write nothing afterwards.
    pub fn unlock(&self) -> Result<()> {
        self.0
            .disk
            .unlock()
            .map_err(failed_to("unlock", self.path()))
    }

    /// The space that is left on the folder's disk.
    pub fn free_bytes(&self) -> Result<u64> {
        self.0
            .disk
            .free_bytes()
            .map_err(failed_to("measure", self.path()))
    }

    /// The names in the folder, sorted.
    pub fn list(&self) -> Result<Vec<String>> {
        let mut names = self.0.disk.list().map_err(failed_to("list", self.path()))?;
        names.sort();
        Ok(names)
    }

    /// Opens a file for reading, if it exists.
    pub fn read(&self, name: &str) -> Result<Option<FileReader>> {
        match self.open_file(name, false) {
            Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound => Ok(None),
            outcome => FileReader::new(outcome?).map(Some),
        }
    }

    /// Starts a file that will replace `name` atomically.
    pub fn create(&self, name: &str) -> Result<NewFile> {
        let number = self.0.drafts.fetch_add(1, Ordering::Relaxed);
        NewFile::new(self, name, format!("{name}.{number}{DRAFT_SUFFIX}"))
    }

    /// Frees a file's cached pages in short steps, calling `between` after each. Removing or
    /// replacing a large file frees them in one go, which keeps a core busy for milliseconds.
    pub fn uncache(&self, name: &str, mut between: impl FnMut()) {
        if let Ok(file) = self.open_file(name, false) {
            file.uncache(&mut between);
        }
    }

    /// Durably removes a file, if it exists.
    pub fn remove(&self, name: &str) -> Result<()> {
        match self.0.disk.remove(name) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            outcome => outcome
                .map_err(failed_to("remove", &self.path().join(name)))
                .and_then(|()| self.sync()),
        }
    }

    /// Durably renames a file, replacing any other called `to`.
    pub fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.0
            .disk
            .rename(from, to)
            .map_err(failed_to("rename", &self.path().join(from)))?;
        self.sync()
    }

    /// Copies a file to a name that is not yet taken and ends in `.damaged`, and returns that path.
    pub fn keep_original(&self, name: &str) -> Result<PathBuf> {
        let taken = self.list()?;
        let mut copy_name = format!("{name}.damaged");
        for number in 2.. {
            if !taken.contains(&copy_name) {
                break;
            }
            copy_name = format!("{name}.{number}.damaged");
        }
        let mut original =
            io::BufReader::with_capacity(1 << 20, FileReader::new(self.open_file(name, false)?)?);
        let mut copy = self.create(&copy_name)?;
        io::copy(&mut original, &mut copy).map_err(failed_to("copy", &self.path().join(name)))?;
        copy.publish()?;
        Ok(self.path().join(copy_name))
    }

    /// What [`write_small`](Self::write_small) last stored under `name`.
    pub fn read_small(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let Some(file) = self.read(name)? else {
            return Ok(None);
        };
        let (bytes, path) = (file.into_bytes()?, self.path().join(name));
        let checked = bytes
            .split_last_chunk()
            .filter(|(body, sum)| xxh3_64(body) == u64::from_le_bytes(**sum));
        let parts =
            checked.and_then(|(body, _)| body.strip_prefix(SMALL_MAGIC)?.split_first_chunk());
        match parts.map(|(version, content)| (u32::from_le_bytes(*version), content)) {
            Some((SMALL_VERSION, content)) => Ok(Some(content.to_vec())),
            Some((version, _)) => Err(Error::Version { path, version }),
            None => Err(Error::DamagedFile {
                path,
                folder: self.path().to_owned(),
            }),
        }
    }

    /// Atomically and durably stores a little, with a checksum.
    pub fn write_small(&self, name: &str, content: &[u8]) -> Result<()> {
        let mut bytes = [SMALL_MAGIC, &SMALL_VERSION.to_le_bytes()[..], content].concat();
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        let mut file = self.create(name)?;
        file.append(&bytes)?;
        file.publish()
    }

    pub(crate) fn sync(&self) -> Result<()> {
        self.0.disk.sync().map_err(failed_to("sync", self.path()))
    }

    pub(crate) fn open_file(&self, name: &str, writable: bool) -> Result<File> {
        let path = self.path().join(name);
        let handle = self
            .0
            .disk
            .open(name, writable)
            .map_err(failed_to("open", &path))?;
        Ok(File { path, handle })
    }

    pub(crate) fn create_file(&self, name: &str) -> Result<File> {
        let path = self.path().join(name);
        let handle = self
            .0
            .disk
            .create(name)
            .map_err(failed_to("create", &path))?;
        Ok(File { path, handle })
    }
}

impl std::fmt::Debug for DataFolder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("DataFolder").field(&self.path()).finish()
    }
}
