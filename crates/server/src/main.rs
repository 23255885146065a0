//! The `holdover` binary: the server, the sidecar and their tools.

mod config;
mod http;
mod logging;
mod memory;
mod net;
mod serve;
mod tools;

use std::process::ExitCode;

use clap::FromArgMatches;

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        if tracing::dispatcher::has_been_set() && tracing::enabled!(tracing::Level::ERROR) {
            tracing::error!("{error:#}");
        } else {
            eprintln!("holdover: {error:#}");
        }
        ExitCode::FAILURE
    })
}

fn run() -> anyhow::Result<ExitCode> {
    let arguments = config::command().get_matches();
    if arguments.subcommand().is_some() {
        return tools::Tool::from_arg_matches(&arguments)?.run();
    }
    let config = config::Config::gather(&arguments)?;
    logging::start(&config.settings);
    config.log_what_was_ignored();
    serve::run(config.settings)?;
    Ok(ExitCode::SUCCESS)
}
