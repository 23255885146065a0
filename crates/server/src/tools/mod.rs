//! The subcommands. Each is a variant here, and a module beside this one if it needs more.

mod check;

use std::io::Write;
use std::process::ExitCode;

use crate::config;

/// What the binary can do besides serving.
#[derive(clap::Subcommand)]
pub enum Tool {
    /// Verify a data folder, and with --salvage keep what follows damage
    Check(check::Check),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

impl Tool {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Check(check) => check.run(),
            Self::Completions { shell } => print_completions(shell),
        }
    }
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut config::command(), "holdover", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
