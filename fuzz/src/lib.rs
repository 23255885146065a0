//! Fuzz targets. Each panics when an input breaks a promise of the code under it.

mod commands;
mod glob;
mod journal;
mod lua;
mod rdb;
mod settings_files;
mod wire;

// These files need nothing else of the engine, which would double the time of a build.
#[path = "../../crates/engine/src/settings/mod.rs"]
pub mod settings;
extern crate self as holdover_engine;
#[path = "../../crates/server/src/config/file.rs"]
pub mod file;
#[path = "../../crates/server/src/config/foreign.rs"]
pub mod foreign;

use std::{fs, io, path::Path};

/// One thing to fuzz.
pub struct Target {
    name: &'static str,
    /// Tries one input.
    pub run: fn(&[u8]),
    seeds: fn() -> Vec<Vec<u8>>,
}

const TARGETS: &[Target] = &[
    target("requests", wire::requests, wire::request_seeds),
    target("replies", wire::replies, wire::reply_seeds),
    target("journal", journal::run, journal::seeds),
    target("rdb", rdb::file, rdb::file_seeds),
    target("restore", rdb::payload, rdb::payload_seeds),
    target("settings", settings_files::run, settings_files::seeds),
    target("glob", glob::run, glob::seeds),
    target("codecs", lua::codecs, lua::codec_seeds),
    target("scripts", lua::scripts, lua::script_seeds),
    target("commands", commands::run, commands::seeds),
];

const fn target(name: &'static str, run: fn(&[u8]), seeds: fn() -> Vec<Vec<u8>>) -> Target {
    Target { name, run, seeds }
}

impl Target {
    /// The target of this name.
    pub fn named(name: &str) -> &'static Self {
        let found = TARGETS.iter().find(|target| target.name == name);
        found.unwrap_or_else(|| {
            let names: Vec<_> = TARGETS.iter().map(|target| target.name).collect();
            panic!("set FUZZ_TARGET to one of {names:?}")
        })
    }

    /// Writes the inputs to start from, one file each.
    pub fn write_seeds(&self, folder: &Path) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        let mut seeds = (self.seeds)().into_iter().enumerate();
        seeds.try_for_each(|(number, seed)| fs::write(folder.join(format!("seed-{number}")), seed))
    }
}

/// The words of each line that has some, quoted as in redis-cli.
fn lines_of_words(input: &[u8]) -> impl Iterator<Item = Vec<Vec<u8>>> {
    let lines = input.split(|byte| *byte == b'\n');
    lines
        .filter_map(|line| holdover_resp::split_words(line).ok())
        .filter(|words| !words.is_empty())
}

/// What stands before the first line break, and what follows it.
fn split_first_line(input: &[u8]) -> (&[u8], &[u8]) {
    let mut parts = input.splitn(2, |byte| *byte == b'\n');
    (parts.next().unwrap_or(b""), parts.next().unwrap_or(b""))
}
