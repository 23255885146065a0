//! A real Redis or Valkey.

use crate::server::{deref_to_server, with_defaults};
use crate::{Flavor, Server, eventually_eq};

/// A Redis or Valkey [`Server`]. It saves nothing unless told to, and allows `DEBUG`.
pub struct Redis(Server);

deref_to_server!(Redis);

impl Redis {
    /// Starts one with these flags, and waits until it serves.
    #[track_caller]
    pub fn start(flavor: Flavor, args: &[&str]) -> Self {
        let mut redis = Self::prepare(flavor, args);
        redis.restart();
        redis
    }

    /// Makes its port and folder without starting it; [`Server::restart`] does that.
    pub fn prepare(flavor: Flavor, args: &[&str]) -> Self {
        Self(Server::new(flavor.program(), |port, folder| {
            let defaults = [
                ["--port", port],
                ["--dir", folder],
                ["--bind", "127.0.0.1"],
                ["--save", ""],
                ["--enable-debug-command", "yes"],
                ["--repl-diskless-sync-delay", "0"],
            ];
            with_defaults(args, &defaults)
        }))
    }

    /// Starts a replica of `primary`, and waits until it is in step.
    #[track_caller]
    pub fn replica_of(primary: &Server, flavor: Flavor, args: &[&str]) -> Self {
        let port = primary.port().to_string();
        let replica = Self::start(
            flavor,
            &[args, &["--replicaof", "127.0.0.1", &port]].concat(),
        );
        eventually_eq(|| replica.info("master_link_status"), "up");
        replica
    }
}
