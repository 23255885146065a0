//! The command line.

use std::path::PathBuf;

use holdover_testkit::repository;
use lexopt::prelude::*;

use crate::suites::{self, Suite};

const HELP: &str = "\
cargo xtask bench [TABLE...] [OPTIONS]

Measures the named tables, or all of them, and rewrites them in docs/performance.md.

  --scale N              N times the keys; by default only the tables marked * then run
  --server NAME=COMMAND  one more RESP server; {port} and {dir} in COMMAND are filled in

For tuning. With any of these, the page is written only if --page names it:
  --quick                fewer and shorter rounds
  --only TEXT            only the throughput rows that contain TEXT; it can be repeated
  --holdover PATH        this binary, in place of the release build
  --alone                no peers
  --seconds N            the length of a round, for a profiler
  --page PATH            the page to write

Tables:";

/// What the user asked for.
#[derive(Default)]
pub struct Options {
    pub suites: Vec<&'static Suite>,
    pub scale: f64,
    /// The name and command of each further server.
    pub guests: Vec<(String, String)>,
    pub is_quick: bool,
    pub only: Vec<String>,
    pub holdover: PathBuf,
    pub is_alone: bool,
    pub round_seconds: Option<f64>,
    pub page: Option<PathBuf>,
}

impl Options {
    pub fn parse() -> Result<Self, lexopt::Error> {
        let mut options = Self {
            scale: 1.0,
            ..Self::default()
        };
        let mut holdover = None;
        let mut parser = lexopt::Parser::from_env();
        while let Some(arg) = parser.next()? {
            match arg {
                Value(name) => options.suites.push(name.parse_with(suite)?),
                Long("scale") => {
                    options.scale = parser.value()?.parse_with(|n| within(n, 0.01, 20.0))?
                }
                Long("server") => options.guests.push(parser.value()?.parse_with(guest)?),
                Long("quick") => options.is_quick = true,
                Long("only") => options.only.push(parser.value()?.string()?),
                Long("holdover") => holdover = Some(parser.value()?.parse_with(program)?),
                Long("alone") => options.is_alone = true,
                Long("seconds") => {
                    options.round_seconds =
                        Some(parser.value()?.parse_with(|n| within(n, 0.01, 600.0))?);
                }
                Long("page") => options.page = Some(parser.value()?.into()),
                Long("help") => show_help(),
                _ => return Err(arg.unexpected()),
            }
        }
        if options.suites.is_empty() {
            let is_default = |suite: &&Suite| options.scale == 1.0 || suite.is_scaled;
            options.suites = suites::ALL.iter().filter(is_default).collect();
        }
        let is_tuning = options.is_quick
            || options.is_alone
            || !options.only.is_empty()
            || options.round_seconds.is_some()
            || holdover.is_some();
        if !is_tuning {
            options
                .page
                .get_or_insert_with(|| repository().join("docs/performance.md"));
        }
        let beside_us = std::env::current_exe()
            .unwrap_or_default()
            .with_file_name("holdover");
        options.holdover = holdover.unwrap_or(beside_us);
        Ok(options)
    }
}

fn show_help() -> ! {
    println!("{HELP}");
    for suite in suites::ALL {
        let mark = if suite.is_scaled { '*' } else { ' ' };
        println!("  {:17}{mark} {}", suite.name, suite.title);
    }
    std::process::exit(0)
}

fn suite(name: &str) -> Result<&'static Suite, &'static str> {
    let suite = suites::ALL.iter().find(|suite| suite.name == name);
    suite.ok_or("there is no such table; --help lists them")
}

fn within(text: &str, least: f64, most: f64) -> Result<f64, String> {
    let number = text
        .parse()
        .ok()
        .filter(|number| (least..=most).contains(number));
    number.ok_or(format!("expected a number from {least} to {most}"))
}

fn guest(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, command)) if command.contains("{port}") => Ok((name.into(), command.into())),
        _ => Err("expected NAME=COMMAND, with {port} in the command"),
    }
}

/// Servers run in folders of their own, so a relative path would not do.
fn program(path: &str) -> std::io::Result<PathBuf> {
    std::fs::canonicalize(path)
}
