use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::{Disk, DiskFile, SECTOR};

/// A disk in memory that keeps written and synced bytes apart, and fails on request.
///
/// Clones share the disk. After [`kill`](Self::kill) or [`crash`](Self::crash), whatever had it
/// open can no longer touch it; open a new [`DataFolder`](crate::DataFolder) on it.
#[derive(Clone, Default)]
pub struct FakeDisk(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    contents: Vec<Content>,
    names: BTreeMap<String, usize>,
    synced_names: BTreeMap<String, usize>,
    unsynced_names: Vec<NameChange>,
    /// Counts the processes that have died.
    life: u64,
    changes: u64,
    fail_from: Option<u64>,
    capacity: Option<u64>,
}

#[derive(Default)]
struct Content {
    written: Vec<u8>,
    synced: Vec<u8>,
}

/// A creation, a removal or (with both) a rename. Each is atomic.
struct NameChange {
    removed: Option<String>,
    added: Option<(String, usize)>,
}

impl NameChange {
    fn apply(&self, names: &mut BTreeMap<String, usize>) {
        if let Some(name) = &self.removed {
            names.remove(name);
        }
        names.extend(self.added.clone());
    }
}

impl FakeDisk {
    /// An empty disk of unlimited size.
    pub fn new() -> Self {
        Self::default()
    }

    /// Ends the process, as `kill -9` does: all that was written stays.
    pub fn kill(&self) {
        let mut state = self.0.lock();
        state.life += 1;
        state.fail_from = None;
    }

    /// Cuts the power. `seed` picks which unsynced sectors, lengths and names survive, in any combination.
    pub fn crash(&self, seed: u64) {
        self.kill();
        let mut random = fastrand::Rng::with_seed(seed);
        let odds = [0, 2, 5, 9][random.usize(..4)];
        let mut survives = || random.u8(..10) < odds;
        let state = &mut *self.0.lock();
        for change in state.unsynced_names.drain(..).filter(|_| survives()) {
            change.apply(&mut state.synced_names);
        }
        state.names = state.synced_names.clone();
        for Content { written, synced } in &mut state.contents {
            if survives() {
                synced.resize(written.len(), 0);
            }
            for (old, new) in synced.chunks_mut(SECTOR).zip(written.chunks(SECTOR)) {
                let length = old.len().min(new.len());
                if survives() {
                    old[..length].copy_from_slice(&new[..length]);
                }
            }
            written.clone_from(synced);
        }
    }

    /// Lets `changes` more writes, syncs and changes of name succeed and fails the rest, a write
    /// halfway through. `None` heals the disk.
    pub fn fail_after(&self, changes: Option<u64>) {
        let mut state = self.0.lock();
        state.fail_from = changes.map(|more| state.changes + more);
    }

    /// How many writes, syncs and changes of name have been tried.
    pub fn changes(&self) -> u64 {
        self.0.lock().changes
    }

    /// Limits the total size of the files.
    pub fn set_capacity(&self, bytes: Option<u64>) {
        self.0.lock().capacity = bytes;
    }

    /// The total size of the files.
    pub fn used_bytes(&self) -> u64 {
        self.0.lock().used_bytes()
    }

    /// A file as it is now.
    pub fn read(&self, name: &str) -> Option<Vec<u8>> {
        let state = self.0.lock();
        Some(state.contents[*state.names.get(name)?].written.clone())
    }

    /// Puts a file in place, durably.
    pub fn write(&self, name: &str, bytes: &[u8]) {
        let state = &mut *self.0.lock();
        state.names.insert(name.to_owned(), state.contents.len());
        state
            .synced_names
            .insert(name.to_owned(), state.contents.len());
        state.contents.push(Content {
            written: bytes.to_vec(),
            synced: bytes.to_vec(),
        });
    }

    pub(crate) fn mount(self) -> impl Disk {
        let life = self.0.lock().life;
        Mount { disk: self, life }
    }
}

impl State {
    fn used_bytes(&self) -> u64 {
        self.names
            .values()
            .map(|&index| self.contents[index].written.len() as u64)
            .sum()
    }

    fn begin_change(&mut self) -> io::Result<()> {
        self.changes += 1;
        match self.fail_from {
            Some(limit) if self.changes > limit => Err(io::Error::other("the disk has failed")),
            _ => Ok(()),
        }
    }

    fn find(&self, name: &str) -> io::Result<usize> {
        self.names
            .get(name)
            .copied()
            .ok_or(ErrorKind::NotFound.into())
    }

    fn change_name(
        &mut self,
        removed: Option<&str>,
        added: Option<(&str, usize)>,
    ) -> io::Result<()> {
        self.begin_change()?;
        let change = NameChange {
            removed: removed.map(str::to_owned),
            added: added.map(|(name, index)| (name.to_owned(), index)),
        };
        change.apply(&mut self.names);
        self.unsynced_names.push(change);
        Ok(())
    }

    fn grow(&mut self, index: usize, size: usize) -> io::Result<()> {
        let more = size.saturating_sub(self.contents[index].written.len());
        if more > 0 {
            if self
                .capacity
                .is_some_and(|capacity| self.used_bytes() + more as u64 > capacity)
            {
                return Err(ErrorKind::StorageFull.into());
            }
            self.contents[index]
                .written
                .extend_from_slice(&vec![0; more]);
        }
        Ok(())
    }
}

/// The disk as one process sees it.
#[derive(Clone)]
struct Mount {
    disk: FakeDisk,
    life: u64,
}

impl Mount {
    fn state(&self) -> io::Result<MutexGuard<'_, State>> {
        let state = self.disk.0.lock();
        if state.life == self.life {
            Ok(state)
        } else {
            Err(io::Error::other("the process has died"))
        }
    }
}

impl Disk for Mount {
    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        let mut state = self.state()?;
        let index = state.contents.len();
        state.change_name(None, Some((name, index)))?;
        state.contents.push(Content::default());
        Ok(Box::new(FakeFile {
            mount: self.clone(),
            index,
        }))
    }

    fn open(&self, name: &str, _writable: bool) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(FakeFile {
            mount: self.clone(),
            index: self.state()?.find(name)?,
        }))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.state()?.names.keys().cloned().collect())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut state = self.state()?;
        state.find(name)?;
        state.change_name(Some(name), None)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.state()?;
        let index = state.find(from)?;
        state.change_name(Some(from), Some((to, index)))
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.state()?;
        state.begin_change()?;
        state.unsynced_names.clear();
        state.synced_names = state.names.clone();
        Ok(())
    }

    fn free_bytes(&self) -> io::Result<u64> {
        let state = self.state()?;
        Ok(state.capacity.map_or(u64::MAX, |capacity| {
            capacity.saturating_sub(state.used_bytes())
        }))
    }

    fn unlock(&self) -> io::Result<()> {
        self.state().map(drop)
    }
}

struct FakeFile {
    mount: Mount,
    index: usize,
}

impl DiskFile for FakeFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.mount.state()?.contents[self.index].written.len() as u64)
    }

    fn read_exact_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        let state = self.mount.state()?;
        let found = state.contents[self.index]
            .written
            .get(offset as usize..offset as usize + bytes.len());
        bytes.copy_from_slice(found.ok_or(ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let mut state = self.mount.state()?;
        let (start, outcome) = (offset as usize, state.begin_change());
        let mut end = start + bytes.len();
        if outcome.is_err() {
            end = (start + bytes.len() / 2) / SECTOR * SECTOR;
        }
        if end > start {
            state.grow(self.index, end)?;
            state.contents[self.index].written[start..end].copy_from_slice(&bytes[..end - start]);
        }
        outcome
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        let mut state = self.mount.state()?;
        state.begin_change()?;
        state.contents[self.index].written.resize(size as usize, 0);
        Ok(())
    }

    fn allocate(&self, offset: u64, bytes: u64) -> io::Result<()> {
        let mut state = self.mount.state()?;
        state.begin_change()?;
        state.grow(self.index, (offset + bytes) as usize)
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.mount.state()?;
        state.begin_change()?;
        let Content { written, synced } = &mut state.contents[self.index];
        synced.clone_from(written);
        Ok(())
    }
}
