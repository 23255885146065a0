//! Log lines, as text or JSON, on standard error or in a file.

use std::fs::File;
use std::io::{self, IsTerminal, Write, stderr};
use std::path::Path;

use anyhow::{Context, Result};
use holdover_engine::settings::{LogFormat, LogLevel, Settings};
use tracing::level_filters::LevelFilter;

/// Installs the process's one subscriber.
pub fn start(settings: &Settings) -> Result<()> {
    let level = match settings.loglevel {
        LogLevel::Debug => LevelFilter::TRACE,
        LogLevel::Verbose => LevelFilter::DEBUG,
        LogLevel::Notice => LevelFilter::INFO,
        LogLevel::Warning => LevelFilter::WARN,
        LogLevel::Nothing => LevelFilter::OFF,
    };
    let path = settings.logfile.clone();
    if let Some(path) = &path {
        open(path).with_context(|| format!("cannot open the 'logfile' {}", path.display()))?;
    }
    let has_colours = path.is_none() && stderr().is_terminal();
    // As in Redis, each line opens the file, so that rotating it needs no signal.
    let writer = move || -> Box<dyn Write> {
        match path.as_deref().map(open) {
            Some(Ok(file)) => Box::new(file),
            _ => Box::new(stderr()),
        }
    };
    let lines = tracing_subscriber::fmt()
        .with_writer(writer)
        .with_max_level(level)
        .with_target(false)
        // Otherwise a full disk or a closed pipe under the log would make a thread panic.
        .log_internal_errors(false);
    match settings.log_format {
        LogFormat::Text => lines.with_ansi(has_colours).init(),
        LogFormat::Json => lines.json().flatten_event(true).init(),
    }
    Ok(())
}

fn open(path: &Path) -> io::Result<File> {
    File::options().create(true).append(true).open(path)
}
