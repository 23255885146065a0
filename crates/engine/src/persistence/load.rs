//! Start-up: finds out what the folder holds, and loads it.

use std::io::Read;
use std::time::Instant;

use holdover_keyspace::{Keyspace, Stripes, View};
use holdover_rdb::Reader;
use holdover_storage::{DataFolder, FileReader, Journal, Options};

use super::error::{DiskError, Result};
use super::replay::Replayer;
use super::snapshot::position_in;
use super::{JOURNAL, Job, Persistence, SNAPSHOT, append_only};
use crate::Settings;

/// The journal of a node that has an upstream.
const REPLAY_JOURNAL: &str = "replay";
/// Compaction starts a new segment, and discards the old ones together.
const OPTIONS: Options = Options {
    segment_bytes: 1 << 30,
};

impl Persistence {
    pub(super) fn load(&mut self, settings: &Settings, keyspace: &Keyspace) -> Result<()> {
        let Some(folder) = &self.folder.clone() else {
            return Ok(());
        };
        let has_own_data = folder.read(SNAPSHOT)?.is_some() || Journal::was_used(folder, JOURNAL)?;
        let path = folder.path().display();
        if !self.is_standalone {
            if has_own_data || folder.read(&settings.dbfilename)?.is_some() {
                tracing::warn!(
                    "{path} holds the data of a standalone server. With an upstream it is neither served nor sent \
                     there; it stays untouched, and is served again when holdover starts without an upstream"
                );
            }
            return Ok(());
        }
        if Journal::was_used(folder, REPLAY_JOURNAL)? {
            tracing::warn!(
                "{path} holds a sidecar's journal, which may have writes that await replay. Without an upstream they \
                 are neither served nor sent; they stay untouched, and are replayed when holdover starts with it again"
            );
        }

        let started = Instant::now();
        let is_imported = !has_own_data && import(folder, settings, keyspace)?;
        if settings.appendonly || has_own_data {
            self.look_after(self.load_own(folder, keyspace)?);
        }
        if has_own_data && folder.read(&settings.dbfilename)?.is_some() {
            tracing::info!(
                "{} is not loaded, since the folder has holdover's own journal",
                settings.dbfilename
            );
        }
        if has_own_data || is_imported {
            let keys = count_keys(&mut keyspace.lock(Stripes::ALL, 0));
            tracing::info!(
                keys,
                milliseconds = started.elapsed().as_millis(),
                "loaded the data in {path}"
            );
        }
        if has_own_data && !settings.appendonly {
            self.retire_journal(settings, keyspace)?;
        } else if is_imported && settings.appendonly {
            // The journal's records will build on the imported data, so that must be in a snapshot first.
            self.run(Job::Compact, keyspace)?;
        }
        Ok(())
    }

    fn load_own(&self, folder: &DataFolder, keyspace: &Keyspace) -> Result<Journal> {
        let mut position = 0;
        if let Some(file) = folder.read(SNAPSHOT)? {
            let bytes = file.size();
            let damaged = |reason: String| DiskError::Snapshot {
                folder: folder.path().to_owned(),
                reason,
            };
            position = position_in(&file)?.ok_or_else(|| damaged(bad_trailer(&file)))?;
            import_rdb(
                &mut with_progress(file, SNAPSHOT),
                bytes,
                &mut keyspace.lock(Stripes::ALL, 0),
            )
            .map_err(|error| damaged(error.to_string()))?;
            self.schedule
                .lock()
                .note_snapshot(bytes, keyspace.used_bytes() as u64);
        }
        let mut replayer = Replayer::new(keyspace);
        let journal = Journal::open_from(folder, JOURNAL, OPTIONS, Some(position), |_, record| {
            replayer.add_record(record)
        })?;
        if let Some((count, first)) = replayer.settle() {
            tracing::warn!(
                count,
                first,
                "journaled commands failed, as can happen after a salvage"
            );
        }
        journal.discard_before(position)?;
        Ok(journal)
    }

    /// With `appendonly no`, makes the snapshot the RDB file, so that nothing that was journaled is lost.
    fn retire_journal(&mut self, settings: &Settings, keyspace: &Keyspace) -> Result<()> {
        self.run(Job::Compact, keyspace)?;
        // The journal is empty since the compaction, so the snapshot is whole without it.
        self.journal.take().map_or(Ok(()), Journal::delete)?;
        self.own_folder()?.rename(SNAPSHOT, &settings.dbfilename)?;
        tracing::warn!(
            "'appendonly' is off, so the data has moved from the journal to {}",
            settings.dbfilename
        );
        Ok(())
    }
}

/// The keys of all databases, expired or not.
pub(super) fn count_keys(view: &mut View) -> usize {
    let count = |db| {
        view.select(db);
        view.entry_counts().0
    };
    (0..holdover_keyspace::DATABASES).map(count).sum()
}

pub(super) fn bad_trailer(snapshot: &FileReader) -> String {
    format!(
        "it does not end as a snapshot does (offset {})",
        snapshot.size()
    )
}

/// Loads Redis's files, if there are any. Where it has both kinds, `appendonly` decides, as in Redis.
fn import(folder: &DataFolder, settings: &Settings, keyspace: &Keyspace) -> Result<bool> {
    let (name, logs) = (&settings.dbfilename, append_only::find_files(folder)?);
    match folder.read(name)? {
        Some(file) if logs.is_empty() || !settings.appendonly => {
            if !logs.is_empty() {
                tracing::warn!(
                    "Redis's append-only files are not loaded, since 'appendonly' is off and {name} exists"
                );
            }
            let size = file.size();
            import_rdb(
                &mut with_progress(file, name),
                size,
                &mut keyspace.lock(Stripes::ALL, 0),
            )
            .map_err(|cause| DiskError::Import {
                path: folder.path().join(name),
                cause,
            })?;
        }
        None if logs.is_empty() => return Ok(false),
        file => {
            if file.is_some() {
                tracing::warn!(
                    "{name} is not loaded, since the folder has Redis's append-only files"
                );
            }
            append_only::load(folder, &logs, keyspace)?;
        }
    }
    Ok(true)
}

/// Returns what it read beyond the end of the RDB data.
pub(super) fn import_rdb(
    source: &mut dyn Read,
    size: u64,
    view: &mut View,
) -> Result<Vec<u8>, holdover_rdb::Error> {
    let mut reader = Reader::new(source)?;
    reader.load_into(view, size)?;
    if !reader.skipped_modules().is_empty() {
        let modules = reader.skipped_modules().join(", ");
        tracing::warn!(
            modules,
            "the state of Redis's modules, such as search indexes, is not loaded; all keys are"
        );
    }
    Ok(reader.unread().to_vec())
}

/// Shows a progress bar while the file is read, if standard error is a terminal.
#[cfg(feature = "progress")]
pub(super) fn with_progress(file: FileReader, name: &str) -> impl Read + use<> {
    let style = indicatif::ProgressStyle::with_template(
        "loading {msg} {wide_bar} {bytes}/{total_bytes} {eta}",
    );
    let bar =
        indicatif::ProgressBar::new(file.size()).with_style(style.expect("the template is valid"));
    bar.with_message(name.to_owned()).wrap_read(file)
}

#[cfg(not(feature = "progress"))]
pub(super) fn with_progress(file: FileReader, _name: &str) -> impl Read + use<> {
    file
}
