//! The command line, made from the table of settings.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Command, Subcommand, value_parser};
use holdover_engine::settings::{ROWS, Row, Settings};

use super::foreign;
use crate::tools::Tool;

const FILE: &str = "file";

/// Every flag and subcommand.
pub fn command() -> Command {
    let file = Arg::new(FILE)
        .value_name("REDIS.CONF")
        .value_parser(value_parser!(PathBuf))
        .help("Settings file in Redis's format");
    let defaults = Settings::default();
    let foreign = foreign::names().map(|name| flag(name).num_args(0..).hide(true));
    Tool::augment_subcommands(Command::new("holdover"))
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .long_about(None)
        .after_help(
            "Each setting is also a line in the file (max-stale 60) and a variable \
             (HOLDOVER_MAX_STALE=60).\nFlags override variables, which override the file.",
        )
        .args_conflicts_with_subcommands(true)
        .arg(file)
        .args(ROWS.iter().map(|row| setting(row, &defaults)))
        .args(foreign)
}

fn flag(name: &'static str) -> Arg {
    Arg::new(name)
        .long(name)
        .action(ArgAction::Append)
        .allow_negative_numbers(true)
        .value_parser(value_parser!(OsString))
}

fn setting(row: &Row, defaults: &Settings) -> Arg {
    let help = match row.show(defaults) {
        default if default.is_empty() => row.help.into(),
        default => format!("{} [default: {default}]", row.help),
    };
    let flag = flag(row.name)
        .aliases(row.names().skip(1))
        .value_name(row.hint.trim_end_matches("..."))
        .help(help)
        .help_heading("Settings");
    if row.hint == "yes|no" {
        flag.num_args(0..=1).default_missing_value("yes")
    } else if row.hint.contains(' ') || row.hint.ends_with("...") {
        flag.num_args(1..)
    } else {
        // So that a password that starts with a dash is not printed as an unknown flag.
        flag.allow_hyphen_values(row.is_secret)
    }
}

/// The settings file, if one was named.
pub fn file(arguments: &ArgMatches) -> Option<&PathBuf> {
    arguments.get_one(FILE)
}

/// Each use of a flag, with its words.
pub fn given(arguments: &ArgMatches) -> impl Iterator<Item = (&str, Vec<Vec<u8>>)> {
    let names = arguments.ids().map(clap::Id::as_str);
    names.filter(|name| *name != FILE).flat_map(|name| {
        let uses = arguments.get_occurrences::<OsString>(name);
        let uses = uses.into_iter().flatten();
        uses.map(move |words| (name, words.map(|word| word.as_bytes().to_vec()).collect()))
    })
}
