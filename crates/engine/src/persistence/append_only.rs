//! Imports Redis's append-only files: the folder of Redis 7 and later, or the one file before that.

use std::io::Read;

use holdover_commands::args::{database, is};
use holdover_commands::{Effects, Error};
use holdover_keyspace::Keyspace;
use holdover_resp::{Batch, RequestParser, split_words};
use holdover_storage::{Cause, DataFolder};

use super::error::{DiskError, Result};
use super::load::{import_rdb, with_progress};
use super::replay::Replayer;

const SINGLE_FILE: &str = "appendonly.aof";
const FOLDER: &str = "appendonlydir";
const MANIFEST: &str = "appendonlydir/appendonly.aof.manifest";
const READ_BYTES: u64 = 1 << 20;

fn failure(folder: &DataFolder, name: &str, reason: impl ToString) -> DiskError {
    DiskError::AppendOnly {
        path: folder.path().join(name),
        reason: reason.to_string(),
    }
}

/// The files to load, in order.
pub(super) fn find_files(folder: &DataFolder) -> Result<Vec<String>> {
    let names = folder.list()?;
    if !names.iter().any(|name| name == FOLDER) {
        return Ok(names
            .into_iter()
            .filter(|name| name == SINGLE_FILE)
            .collect());
    }
    let mut file = folder
        .read(MANIFEST)?
        .ok_or_else(|| failure(folder, FOLDER, "it has no appendonly.aof.manifest"))?;
    let mut manifest = String::new();
    file.read_to_string(&mut manifest)
        .map_err(|error| failure(folder, MANIFEST, error))?;
    parse_manifest(&manifest).ok_or_else(|| failure(folder, MANIFEST, "a line is malformed"))
}

/// Each line has pairs of words: `file NAME seq N type b|i|h`, for base, increment and history.
fn parse_manifest(manifest: &str) -> Option<Vec<String>> {
    let mut files = Vec::new();
    for line in manifest
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
    {
        let words = split_words(line.as_bytes()).ok()?;
        let field = |name| {
            words
                .chunks_exact(2)
                .find(|pair| is(&pair[0], name))
                .map(|pair| &pair[1][..])
        };
        let name = str::from_utf8(field("file")?)
            .ok()
            .filter(|name| !name.contains('/'))?;
        match field("type")? {
            b"b" => files.insert(0, format!("{FOLDER}/{name}")),
            b"i" => files.push(format!("{FOLDER}/{name}")),
            b"h" => {}
            _ => return None,
        }
    }
    Some(files)
}

pub(super) fn load(folder: &DataFolder, names: &[String], keyspace: &Keyspace) -> Result<()> {
    for name in names {
        let mut log = Log {
            replayer: Replayer::new(keyspace),
            db: 0,
            transaction: None,
        };
        if !log
            .load(folder, name)
            .map_err(|reason| failure(folder, name, reason))?
        {
            if Some(name) != names.last() {
                return Err(failure(folder, name, "it ends in the middle of a command"));
            }
            tracing::warn!(
                "the unfinished write at the end of {name} is dropped, as Redis would drop it"
            );
        }
    }
    Ok(())
}

struct Log<'k> {
    replayer: Replayer<'k>,
    db: usize,
    /// The commands since `MULTI`, encoded as effects.
    transaction: Option<Vec<u8>>,
}

impl Log<'_> {
    /// Says whether the file ends between two writes.
    fn load(&mut self, folder: &DataFolder, name: &str) -> Result<bool, Cause> {
        let file = folder
            .read(name)?
            .ok_or("the manifest names it, but it is missing")?;
        let size = file.size();
        let (mut source, mut input) = (with_progress(file, name), Vec::new());
        source.by_ref().take(6).read_to_end(&mut input)?;
        if input.starts_with(b"REDIS") || input.starts_with(b"VALKEY") {
            input = import_rdb(&mut input.chain(&mut source), size, &mut self.replayer.view)?;
        }
        let mut parser = RequestParser::new();
        loop {
            let is_at_end = source.by_ref().take(READ_BYTES).read_to_end(&mut input)? == 0;
            let used = self.run_whole_commands(&mut parser, &input)?;
            input.drain(..used);
            if is_at_end {
                break;
            }
        }
        match self.replayer.settle() {
            Some((_, first)) => Err(first.into()),
            None => Ok(input.is_empty() && self.transaction.is_none()),
        }
    }

    fn run_whole_commands(
        &mut self,
        parser: &mut RequestParser,
        input: &[u8],
    ) -> Result<usize, Cause> {
        let (mut batch, mut used) = (Batch::new(), 0);
        while let covered @ 1.. = parser.parse(&input[used..], true, &mut batch)? {
            batch
                .iter()
                .try_for_each(|request| self.run(request.args))?;
            used += covered;
        }
        Ok(used)
    }

    fn run(&mut self, args: &[&[u8]]) -> Result<(), Cause> {
        match (args, &mut self.transaction) {
            // A timestamp, which reads as an inline command.
            ([[b'#', ..], ..], _) => {}
            ([name, db], _) if is(name, "select") => {
                self.db = database(db)
                    .map_err(|_| format!("holdover has no database {}", Error::quote(db)))?;
            }
            ([name], None) if is(name, "multi") => self.transaction = Some(Vec::new()),
            ([name], Some(queued)) if is(name, "exec") => {
                self.replayer.add_record(queued)?;
                self.transaction = None;
            }
            (_, Some(queued)) => Effects::encode(queued, self.db, args),
            (_, None) => self.replayer.add(self.db, args)?,
        }
        Ok(())
    }
}
