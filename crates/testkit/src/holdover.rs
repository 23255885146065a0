//! The real `holdover` binary.

use std::path::Path;
use std::process::ExitStatus;

use crate::server::{deref_to_server, with_defaults};
use crate::{Server, eventually_eq};

/// A holdover [`Server`]. Tests of the server crate pass `env!("CARGO_BIN_EXE_holdover")`.
pub struct Holdover(Server);

deref_to_server!(Holdover);

impl Holdover {
    /// Starts one with these arguments, and waits until it serves.
    #[track_caller]
    pub fn start(binary: impl AsRef<Path>, args: &[&str]) -> Self {
        let mut holdover = Self::prepare(binary, args);
        holdover.restart();
        holdover
    }

    /// Starts one in front of the upstream at `url`, and waits until it is in normal mode.
    #[track_caller]
    pub fn sidecar(binary: impl AsRef<Path>, url: &str, args: &[&str]) -> Self {
        let holdover = Self::start(binary, &[args, &["--upstream", url]].concat());
        holdover.wait_for_mode("normal");
        holdover
    }

    /// Makes its port and folder without starting it; [`Server::restart`] does that.
    pub fn prepare(binary: impl AsRef<Path>, args: &[&str]) -> Self {
        Self(Server::new(binary, |port, folder| {
            with_defaults(args, &[["--port", port], ["--dir", folder]])
        }))
    }

    /// Runs one that is meant to refuse to start, and returns how it ended and what it said.
    #[track_caller]
    pub fn refusal(binary: impl AsRef<Path>, args: &[&str]) -> (ExitStatus, String) {
        let mut holdover = Self::prepare(binary, args);
        holdover.launch(&[]);
        (holdover.wait_for_exit(), holdover.log())
    }

    /// Waits until `holdover_mode` is `mode`.
    #[track_caller]
    pub fn wait_for_mode(&self, mode: &str) {
        let mut client = self.client();
        eventually_eq(|| client.info("holdover_mode"), mode);
    }

    /// Waits until it is in normal mode with nothing left to replay.
    #[track_caller]
    pub fn wait_for_recovery(&self) {
        self.wait_for_mode("normal");
        eventually_eq(|| self.info("holdover_pending"), "0");
    }
}
