//! The `holdover` binary: the server, the sidecar and their tools.

mod config;
mod http;
mod logging;
mod memory;
mod net;
mod serve;
mod service;
mod tools;

use std::process::ExitCode;

use clap::FromArgMatches;

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!("holdover: {error:#}");
        ExitCode::FAILURE
    })
}

fn run() -> anyhow::Result<ExitCode> {
    let arguments = config::command().get_matches();
    if arguments.subcommand().is_some() {
        return tools::Tool::from_arg_matches(&arguments)?.run();
    }
    let config = config::Config::gather(&arguments)?;
    logging::start(&config.settings)?;
    config.log_what_was_ignored();
    let logs_to_stderr =
        config.settings.logfile.is_none() && tracing::enabled!(tracing::Level::ERROR);
    match serve::run(config.settings).inspect_err(|error| tracing::error!("{error:#}")) {
        Err(_) if logs_to_stderr => Ok(ExitCode::FAILURE),
        outcome => outcome.map(|()| ExitCode::SUCCESS),
    }
}
