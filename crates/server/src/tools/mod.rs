//! The subcommands. Each is a variant here, and a module beside this one if it needs more.

mod check;
mod conflicts;
mod node;
mod readiness;
mod show;
mod status;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use self::node::{Address, Node};
use crate::config;

/// What the binary can do besides serving.
#[derive(clap::Subcommand)]
pub enum Tool {
    /// Verify a data folder, and with --salvage keep what follows damage
    Check(check::Check),
    /// Show a running node's mode and figures
    Status(Query),
    /// Show what an outage would do to a node's recent traffic, and the flags that mend it
    Readiness(Query),
    /// Rehearse an outage on a running node; it ends by itself
    Drill {
        /// How long it lasts; 0 ends one
        seconds: u32,
        /// Wait until the node is back in normal mode, and say how it fared
        #[arg(long)]
        wait: bool,
        #[command(flatten)]
        query: Query,
    },
    /// List the writes that lost at replay, and the values that replay overwrote
    Conflicts(Query),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// What the subcommands that ask a running node have in common.
#[derive(clap::Args)]
pub struct Query {
    /// Print JSON, one object a line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    address: Address,
}

impl Query {
    fn run(
        self,
        tool: impl FnOnce(&mut Node, bool, &mut dyn Write) -> anyhow::Result<()>,
    ) -> anyhow::Result<ExitCode> {
        match tool(
            &mut Node::connect(&self.address)?,
            self.json,
            &mut io::stdout().lock(),
        ) {
            // A reader such as `head` has seen enough.
            Err(error)
                if error
                    .downcast_ref::<io::Error>()
                    .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) => {}
            outcome => outcome?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Tool {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Check(check) => check.run(),
            Self::Status(query) => query.run(status::status),
            Self::Conflicts(query) => query.run(conflicts::conflicts),
            Self::Readiness(query) => query.run(readiness::readiness),
            Self::Drill {
                seconds,
                wait,
                query,
            } => query.run(|node, as_json, out| status::drill(node, seconds, wait, as_json, out)),
            Self::Completions { shell } => print_completions(shell),
        }
    }
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut config::command(), "holdover", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
