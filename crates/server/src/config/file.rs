//! The redis.conf format.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

const MAX_BYTES: u64 = 16 << 20;
const MAX_FILES: usize = 1000;
const MAX_INCLUDE_DEPTH: usize = 16;

type Apply<'a> = dyn FnMut(&str, &[Vec<u8>]) -> Result<()> + 'a;

/// The limits hold for all files together, since includes multiply.
struct Reading<'a, 'b> {
    apply: &'a mut Apply<'b>,
    files: usize,
    bytes: u64,
}

/// Calls `apply` with the name and the words of each setting, following `include` lines.
/// An error names the file and the line, but never quotes a value, which may be a password.
pub fn read(path: &Path, apply: &mut Apply) -> Result<()> {
    read_nested(
        path,
        0,
        &mut Reading {
            apply,
            files: 0,
            bytes: 0,
        },
    )
}

fn read_nested(path: &Path, depth: usize, reading: &mut Reading) -> Result<()> {
    let text = load(path, reading).with_context(|| format!("cannot read {}", path.display()))?;
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
    for (line, number) in text.split(|byte| *byte == b'\n').zip(1..) {
        read_line(line.trim_ascii(), depth, reading)
            .with_context(|| format!("{}, line {number}", path.display()))?;
    }
    Ok(())
}

fn load(path: &Path, reading: &mut Reading) -> Result<Vec<u8>> {
    reading.files += 1;
    ensure!(
        reading.files <= MAX_FILES,
        "the settings include more than {MAX_FILES} files"
    );
    let mut text = Vec::new();
    File::open(path)?
        .take(MAX_BYTES + 1)
        .read_to_end(&mut text)?;
    reading.bytes += text.len() as u64;
    ensure!(
        reading.bytes <= MAX_BYTES,
        "the settings are larger than 16 MiB"
    );
    ensure!(
        !text.contains(&0),
        "it holds zero bytes; if it is UTF-16, save it as UTF-8"
    );
    Ok(text)
}

fn read_line(line: &[u8], depth: usize, reading: &mut Reading) -> Result<()> {
    // Otherwise a first line that is a comment would hide the whole file.
    ensure!(
        !line.contains(&b'\r'),
        "lines end in CR alone; save the file with LF or CRLF"
    );
    if line.starts_with(b"#") {
        return Ok(());
    }
    let words = holdover_resp::split_words(line)
        .ok()
        .context("unbalanced quotes")?;
    let Some((name, words)) = words.split_first() else {
        return Ok(());
    };
    // Redis refuses these too, except where they would silently become more values.
    let has_comment = words.iter().any(|word| word == b"#") && words.len() > 1;
    ensure!(!has_comment, "a comment needs a line of its own");
    match String::from_utf8_lossy(name).to_ascii_lowercase().as_str() {
        "include" => include(words, depth + 1, reading),
        name => (reading.apply)(name, words),
    }
}

/// As in Redis, a path is relative to the working folder, and a pattern may match nothing.
fn include(words: &[Vec<u8>], depth: usize, reading: &mut Reading) -> Result<()> {
    let [pattern] = words else {
        bail!("'include' takes one path");
    };
    ensure!(
        depth <= MAX_INCLUDE_DEPTH,
        "includes nest more than {MAX_INCLUDE_DEPTH} deep; does a file include itself?"
    );
    let pattern = str::from_utf8(pattern)?;
    if !pattern.contains(['*', '?', '[']) {
        return read_nested(pattern.as_ref(), depth, reading);
    }
    glob::glob(pattern)?.try_for_each(|path| read_nested(&path?, depth, reading))
}
