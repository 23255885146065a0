//! The servers that take turns.

use holdover_testkit::{Flavor, Holdover, Redis, Server};

use crate::options::Options;
use crate::report::{Figure, Role};

/// A server under measurement.
pub struct Contender {
    pub name: String,
    pub role: Role,
    pub server: Server,
}

/// How the servers of one comparison differ from their defaults.
#[derive(Clone, Copy, PartialEq)]
pub enum Setup {
    /// One thread and no log. Only here do the servers named by `--server` take part.
    Plain,
    /// Two threads and no log.
    TwoThreads,
    /// One thread and the log, with this `appendfsync`.
    Logged(&'static str),
}

/// Starts holdover, then its peers.
pub fn start_all(options: &Options, setup: Setup) -> Vec<Contender> {
    let threads = if setup == Setup::TwoThreads { "2" } else { "1" };
    let log = match setup {
        Setup::Logged(fsync) => vec!["--appendonly", "yes", "--appendfsync", fsync, "--save", ""],
        Setup::Plain | Setup::TwoThreads => vec!["--appendonly", "no", "--save", ""],
    };
    let holdover = Holdover::start(
        &options.holdover,
        &[&log[..], &["--threads", threads]].concat(),
    );
    let mut contenders = vec![Contender::ours(holdover)];
    if options.is_alone {
        return contenders;
    }
    // A rewrite runs in a child process, whose CPU time would go uncounted.
    let args = [
        &log[..],
        &[
            "--io-threads",
            threads,
            "--auto-aof-rewrite-percentage",
            "0",
        ],
    ]
    .concat();
    contenders.extend(Flavor::ALL.map(|flavor| Contender::peer(flavor, &args)));
    if setup == Setup::Plain {
        let guests = options.guests.iter();
        contenders.extend(guests.map(|(name, command)| Contender::guest(name, command)));
    }
    contenders
}

impl Contender {
    pub fn ours(holdover: Holdover) -> Self {
        Self {
            name: "holdover".into(),
            role: Role::Ours,
            server: holdover.into(),
        }
    }

    pub fn peer(flavor: Flavor, args: &[&str]) -> Self {
        let server = Redis::start(flavor, args).into();
        Self {
            name: format!("{flavor:?}"),
            role: Role::Baseline,
            server,
        }
    }

    fn guest(name: &str, command: &str) -> Self {
        let mut server = Server::new("sh", |port, folder| {
            let command = command.replace("{port}", port).replace("{dir}", folder);
            vec!["-c".into(), format!("exec {command}")]
        });
        server.restart();
        Self {
            name: name.into(),
            role: Role::Shown,
            server,
        }
    }

    /// Its cell in a row.
    pub fn figure(&self, value: f64) -> Figure {
        Figure::new(&self.name, self.role, value)
    }
}
