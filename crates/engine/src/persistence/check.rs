//! Verifies a data folder that no node has open, and salvages what damage has left.

use std::path::PathBuf;

use holdover_keyspace::{Clock, Keyspace, Stripes};
use holdover_rdb::{Dialect, Reader, Writer};
use holdover_storage::{DataFolder, Error, FileReader, Journal, Position};

use super::error::Result;
use super::load::{bad_trailer, count_keys, with_progress};
use super::snapshot::{Capture, position_in, trailer};
use super::{JOURNAL, NODE_FILE, SNAPSHOT};

/// The state of one journal or file.
#[derive(Debug)]
pub struct Finding {
    /// The journal or file.
    pub subject: String,
    pub verdict: Verdict,
    /// What it holds, and what is wrong with it.
    pub details: Vec<String>,
}

/// Whether a node can use a journal or file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It is whole.
    Sound,
    /// It is damaged, and salvage would keep the rest.
    Damaged,
    /// It was damaged, and now holds the rest.
    Salvaged,
    /// It cannot be loaded, and is not a file that salvage changes.
    Unusable,
}

impl Finding {
    fn new(subject: &str, verdict: Verdict, detail: String) -> Self {
        Self {
            subject: subject.to_owned(),
            verdict,
            details: vec![detail],
        }
    }

    fn note_damage(
        &mut self,
        faults: impl Iterator<Item = String>,
        originals: &[PathBuf],
        salvage: bool,
    ) {
        self.verdict = if salvage {
            Verdict::Salvaged
        } else {
            Verdict::Damaged
        };
        self.details.extend(faults);
        self.details.extend(
            originals
                .iter()
                .map(|path| format!("the original is kept as {}", path.display())),
        );
    }
}

/// Examines the snapshot, every journal, RDB files and the node file. Without `salvage` it changes nothing.
pub fn check(folder: &DataFolder, salvage: bool) -> Result<Vec<Finding>> {
    let (mut findings, mut data_from) = (Vec::new(), 0);
    if let Some(file) = folder.read(SNAPSHOT)? {
        let finding;
        (finding, data_from) = check_snapshot(folder, file, salvage)?;
        findings.push(finding);
    }
    for name in Journal::names(folder)? {
        findings.push(check_journal(
            folder,
            &name,
            (name == JOURNAL).then_some(data_from),
            salvage,
        )?);
    }
    for name in folder.list()? {
        if name.ends_with(".rdb") {
            findings.extend(folder.read(&name)?.map(|file| match read_rdb(file, &name) {
                Ok(keys) => Finding::new(&name, Verdict::Sound, format!("{keys} keys")),
                Err(error) => Finding::new(&name, Verdict::Unusable, error.to_string()),
            }));
        } else if name == NODE_FILE {
            findings.push(check_node_file(folder, salvage)?);
        }
    }
    Ok(findings)
}

/// A sidecar without one takes a new name, so there is nothing in it to mend.
fn check_node_file(folder: &DataFolder, salvage: bool) -> Result<Finding> {
    let finding = |verdict, detail: &str| Finding::new(NODE_FILE, verdict, detail.to_owned());
    let mut damaged = match folder.read_small(NODE_FILE) {
        Ok(_) => return Ok(finding(Verdict::Sound, "its checksum matches")),
        Err(Error::DamagedFile { .. }) => finding(Verdict::Damaged, "its checksum does not match"),
        Err(error) => return Ok(finding(Verdict::Unusable, &error.to_string())),
    };
    if salvage {
        let original = folder.keep_original(NODE_FILE)?;
        folder.remove(NODE_FILE)?;
        let loss =
            "it named the upstream; if writes await replay, start once with --adopt-journal yes";
        damaged.note_damage([loss.to_owned()].into_iter(), &[original], true);
    }
    Ok(damaged)
}

/// The number of keys in an RDB file.
fn read_rdb(file: FileReader, name: &str) -> Result<u64, holdover_rdb::Error> {
    let mut keys = 0;
    Reader::new(&mut with_progress(file, name))?.for_each(|_| keys += 1)?;
    Ok(keys)
}

/// Also gives the position at which the journal continues the snapshot.
fn check_snapshot(
    folder: &DataFolder,
    file: FileReader,
    salvage: bool,
) -> Result<(Finding, Position)> {
    let (position, bad_trailer) = (position_in(&file)?, bad_trailer(&file));
    let fault = match (position, read_rdb(file, SNAPSHOT)) {
        (Some(position), Ok(keys)) => {
            return Ok((
                Finding::new(SNAPSHOT, Verdict::Sound, format!("{keys} keys")),
                position,
            ));
        }
        (None, Ok(_)) => bad_trailer,
        (_, Err(error)) => error.to_string(),
    };
    // Compaction leaves the journal starting just before the snapshot's instant.
    let oldest = Journal::oldest_position(folder, JOURNAL)?;
    let position = position.or(oldest).unwrap_or(0);
    let mut finding = Finding::new(SNAPSHOT, Verdict::Damaged, fault);
    if salvage {
        let original = folder.keep_original(SNAPSHOT)?;
        let keys = rewrite_snapshot(folder, position)?;
        let loss = format!(
            "{keys} keys were read up to that point and are kept; the damage may have changed one"
        );
        finding.note_damage([loss].into_iter(), &[original], true);
    }
    Ok((finding, position))
}

/// An RDB file has no marks to find the next key by, so what follows a break in its structure is lost.
fn rewrite_snapshot(folder: &DataFolder, position: Position) -> Result<usize> {
    let keyspace = Keyspace::new(Clock::system(), None);
    let mut view = keyspace.lock(Stripes::ALL, 0);
    if let Some(mut file) = folder.read(SNAPSHOT)?
        && let Err(error) =
            Reader::new(&mut file).and_then(|mut reader| reader.load_into(&mut view, 0))
    {
        tracing::debug!(%error, "salvage keeps the keys before this");
    }
    let keys = count_keys(&mut view);
    Capture::begin(view, Writer::new(Dialect::Redis)).save(
        folder,
        SNAPSHOT,
        &trailer(position),
        || Ok(()),
    )?;
    Ok(keys)
}

fn check_journal(
    folder: &DataFolder,
    name: &str,
    from: Option<Position>,
    salvage: bool,
) -> Result<Finding> {
    let report = if salvage {
        Journal::salvage(folder, name, from)
    } else {
        Journal::check(folder, name, from)
    }?;
    let mut finding = Finding::new(
        &format!("journal '{name}'"),
        Verdict::Sound,
        format!("{} records", report.records),
    );
    if report.torn {
        finding
            .details
            .push("a crash left its last write unfinished, which start-up drops".to_owned());
    }
    if !report.damage.is_empty() {
        finding.note_damage(
            report.damage.iter().map(ToString::to_string),
            &report.originals,
            salvage,
        );
    }
    Ok(finding)
}
