//! Scripts are loaded over a connection before it calls them, so that they outlive the upstream's restart.

use std::sync::LazyLock;

use holdover_commands::script::{Retention, Sha};

use super::ConnectionId;
use super::connection::Expect;
use crate::sidecar::job::Step;
use crate::sidecar::state::Turn;

/// A script of holdover's own.
pub(in crate::sidecar) struct OwnScript {
    body: &'static [u8],
    sha: LazyLock<Sha>,
}

impl OwnScript {
    pub const fn new(body: &'static [u8], sha: fn() -> Sha) -> Self {
        Self {
            body,
            sha: LazyLock::new(sha),
        }
    }
}

impl Turn<'_> {
    /// The SHA of a script that the next command on this connection can call.
    pub(in crate::sidecar) fn load_own(&mut self, id: ConnectionId, script: &OwnScript) -> Sha {
        self.load_script(id, *script.sha, script.body);
        *script.sha
    }

    fn load_script(&mut self, id: ConnectionId, sha: Sha, body: &[u8]) {
        const MOST_REMEMBERED: usize = 10_000;
        let connection = self.state.connections.writer(id, self.now);
        if connection.scripts.len() >= MOST_REMEMBERED {
            connection.scripts.clear();
        }
        if connection.scripts.insert(sha) {
            connection.send(&[b"SCRIPT", b"LOAD", body], Expect::Nothing);
        }
    }

    /// Loads the script that a step is about to call, or keeps the one that it brings.
    pub(super) fn prepare_script(&mut self, id: ConnectionId, step: &Step) {
        if !step.name().starts_with("evalsha") {
            // The upstream gives the error if the script is not one.
            drop(self.engine.scripts.add(step.args[1], Retention::Recent));
        } else if let Some(script) = self.engine.scripts.get(step.args[1]) {
            self.load_script(id, *script.sha(), script.body());
        }
    }

    /// Keeps the bodies of scripts, so that they run in fallback and after the upstream restarts.
    pub(super) fn note_script_command(&mut self, step: &Step) {
        if let (true, Some(body)) = (step.has_subcommand("load"), step.args.get(2)) {
            if let Err(cause) = self.engine.scripts.add(body, Retention::UntilFlush) {
                tracing::warn!(
                    "a script will not run in fallback: {}",
                    cause.text("script")
                );
            }
        } else if step.has_subcommand("flush") {
            self.engine.scripts.flush();
            for id in self.state.connections.find(|_| true) {
                self.state
                    .connections
                    .get(id)
                    .into_iter()
                    .for_each(|connection| connection.scripts.clear());
            }
        }
    }
}
