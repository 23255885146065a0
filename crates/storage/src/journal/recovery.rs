//! Opening a journal after any kind of stop, checking one, and salvaging one.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

use super::record::{self, Header};
use super::segment::{self, Heading, Segment};
use super::survey::{Stop, Survey, Visit};
use super::{Journal, Position};
use crate::error::{Damage, Error, Result, failed_to};
use crate::folder::DataFolder;

/// What [`Journal::check`] or [`Journal::salvage`] found.
#[derive(Debug, Default)]
pub struct Report {
    /// The number of intact records.
    pub records: u64,
    /// Whether a crash left the last write unfinished, which is harmless.
    pub torn: bool,
    /// What cannot be read.
    pub damage: Vec<Damage>,
    /// The copies that salvage made of the files that it changed.
    pub originals: Vec<PathBuf>,
}

/// Visits every record and cuts off a torn end. Returns the segments, all synced, and where they end.
pub(super) fn recover(
    folder: &DataFolder,
    name: &str,
    from: Option<Position>,
    visit: Visit,
) -> Result<(Vec<Segment>, Position)> {
    let damaged = |damage| Error::Damaged {
        damage,
        folder: folder.path().to_owned(),
    };
    let mut survey = Survey::new(folder, name, from)?;
    if let Some(&index) = survey.damaged_headings().first() {
        return Err(damaged(heading_damage(&survey.segments[index])));
    }
    if let Some(damage) = missing_start(folder, name, &survey) {
        return Err(damaged(damage));
    }
    match survey.advance(visit)? {
        Stop::Damage { index, from, to } => {
            return Err(damaged(survey.segments[index].damage(from, to)));
        }
        Stop::End { torn: true } => tracing::warn!(
            journal = name,
            "dropped a write that a crash left unfinished"
        ),
        Stop::End { torn: false } => {}
    }

    let Survey {
        mut segments,
        headings,
        position: end,
        ..
    } = survey;
    while let Some(beyond) = segments.pop_if(|last| last.start > end) {
        folder.remove(&beyond.name)?;
    }
    for (segment, heading) in segments.iter().zip(headings) {
        if !matches!(heading, Heading::Synced(mark) if mark <= end) {
            segment.write_heading(segment.start)?;
        }
    }
    match segments.last() {
        Some(last) => last.file.truncate(last.offset_of(end))?,
        None => segments.push(Segment::create(folder, name, end, end)?),
    }
    segments
        .iter()
        .try_for_each(|segment| segment.file.sync())?;
    folder.sync()?;
    Ok((segments, end))
}

fn heading_damage(segment: &Segment) -> Damage {
    Damage {
        path: segment.file.path.clone(),
        offset: 0,
        bytes: segment::HEADER_BYTES,
    }
}

/// The gap, if the oldest segment starts after the first record that is wanted.
fn missing_start(folder: &DataFolder, name: &str, survey: &Survey) -> Option<Damage> {
    let first = survey
        .segments
        .first()
        .filter(|first| first.start > survey.position)?;
    let path = folder
        .path()
        .join(segment::file_name(name, survey.position));
    Some(Damage {
        path,
        offset: 0,
        bytes: first.start - survey.position,
    })
}

impl Journal {
    /// The names of the journals in a folder.
    pub fn names(folder: &DataFolder) -> Result<BTreeSet<String>> {
        Ok(folder
            .list()?
            .iter()
            .filter_map(|name| Some(segment::parse_name(name)?.0.to_owned()))
            .collect())
    }

    /// Where the oldest segment of a journal starts, if it has one.
    pub fn oldest_position(folder: &DataFolder, name: &str) -> Result<Option<Position>> {
        Ok(Segment::open_all(folder, name)?
            .first()
            .map(|oldest| oldest.start))
    }

    /// Whether a journal that is not open has ever held a record.
    pub fn was_used(folder: &DataFolder, name: &str) -> Result<bool> {
        let mut survey = Survey::new(folder, name, None)?;
        match survey.advance(&mut |_, _| Err("one record is enough".into())) {
            Ok(Stop::End { .. }) => Ok(survey.position > 0),
            Ok(Stop::Damage { .. }) | Err(Error::Rejected { .. }) => Ok(true),
            Err(error) => Err(error),
        }
    }

    /// Verifies a journal that is not open, from `from` or its oldest record, and changes nothing.
    pub fn check(folder: &DataFolder, name: &str, from: Option<Position>) -> Result<Report> {
        examine(folder, name, from, false)
    }

    /// Marks each damaged stretch as lost, so that the journal opens with all its other records at
    /// their old positions. Each file is copied before it is changed.
    pub fn salvage(folder: &DataFolder, name: &str, from: Option<Position>) -> Result<Report> {
        examine(folder, name, from, true)
    }
}

fn examine(
    folder: &DataFolder,
    name: &str,
    from: Option<Position>,
    salvage: bool,
) -> Result<Report> {
    let mut survey = Survey::new(folder, name, from)?;
    let mut report = Report::default();
    let bad_headings = survey.damaged_headings();
    report.damage.extend(
        bad_headings
            .iter()
            .map(|&index| heading_damage(&survey.segments[index])),
    );
    let wanted = survey.position;
    let gap = missing_start(folder, name, &survey).map(|damage| {
        survey.position += damage.bytes;
        report.damage.push(damage);
        survey.position
    });
    let mut stretches = Vec::new();
    report.torn = loop {
        let mut count = |_, _: &[u8]| {
            report.records += 1;
            Ok(())
        };
        match survey.advance(&mut count)? {
            Stop::End { torn } => break torn,
            Stop::Damage { index, from, to } => {
                report.damage.push(survey.segments[index].damage(from, to));
                stretches.push((index, from, to));
            }
        }
    };
    if !salvage {
        return Ok(report);
    }

    for &(index, from, _) in &stretches {
        check_filler_fits(from, survey.segments.get(index + 1))?;
    }
    let changed: BTreeSet<usize> = stretches
        .iter()
        .map(|stretch| stretch.0)
        .chain(bad_headings)
        .collect();
    for index in changed {
        let segment = &survey.segments[index];
        report.originals.push(folder.keep_original(&segment.name)?);
        // An emptied file may lack its heading only until it gets a filler.
        if !matches!(survey.headings[index], Heading::Synced(_)) {
            segment.write_heading(0)?;
            segment.file.sync()?;
        }
    }
    for (index, from, to) in stretches {
        fill(&survey.segments[index], from, to)?;
    }
    if let Some(to) = gap {
        fill(&Segment::create(folder, name, wanted, wanted)?, wanted, to)?;
        folder.sync()?;
    }
    Ok(report)
}

/// Segments start between records, so only a file that was put there by hand can be in the way.
fn check_filler_fits(from: Position, next: Option<&Segment>) -> Result<()> {
    match next.filter(|next| next.start < from + record::HEADER_BYTES as u64) {
        Some(stray) => Err(failed_to("salvage", &stray.file.path)(io::Error::other(
            "its name places it inside a record, so it is no part of this journal; move it away",
        ))),
        None => Ok(()),
    }
}

fn fill(segment: &Segment, from: Position, to: Position) -> Result<()> {
    segment.file.write_at(
        &Header::filler(to - from).encode(from),
        segment.offset_of(from),
    )?;
    segment.file.sync()
}
