//! Log lines, as text or JSON, on standard error.

use std::io::{IsTerminal, stderr};

use holdover_engine::settings::{LogFormat, LogLevel, Settings};
use tracing::level_filters::LevelFilter;

/// Installs the process's one subscriber.
pub fn start(settings: &Settings) {
    let level = match settings.loglevel {
        LogLevel::Debug => LevelFilter::TRACE,
        LogLevel::Verbose => LevelFilter::DEBUG,
        LogLevel::Notice => LevelFilter::INFO,
        LogLevel::Warning => LevelFilter::WARN,
        LogLevel::Nothing => LevelFilter::OFF,
    };
    let lines = tracing_subscriber::fmt()
        .with_writer(stderr)
        .with_max_level(level)
        .with_target(false)
        // Otherwise a full disk or a closed pipe under the log would make a thread panic.
        .log_internal_errors(false);
    match settings.log_format {
        LogFormat::Text => lines.with_ansi(stderr().is_terminal()).init(),
        LogFormat::Json => lines.json().flatten_event(true).init(),
    }
}
