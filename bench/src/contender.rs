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

impl Setup {
    fn threads(self) -> &'static str {
        if self == Self::TwoThreads { "2" } else { "1" }
    }

    fn log(self) -> Vec<&'static str> {
        match self {
            Self::Logged(fsync) => {
                vec!["--appendonly", "yes", "--appendfsync", fsync, "--save", ""]
            }
            Self::Plain | Self::TwoThreads => vec!["--appendonly", "no", "--save", ""],
        }
    }
}

/// Starts holdover, then its peers.
pub fn start_all(options: &Options, setup: Setup) -> Vec<Contender> {
    let args = [setup.log(), vec!["--threads", setup.threads()]].concat();
    let mut contenders = vec![Contender::ours(Holdover::start(&options.holdover, &args))];
    contenders.extend(start_peers(options, setup));
    contenders
}

/// Starts the servers that holdover is compared with.
pub fn start_peers(options: &Options, setup: Setup) -> Vec<Contender> {
    if options.is_alone {
        return Vec::new();
    }
    let mut args = setup.log();
    args.extend(["--io-threads", setup.threads()]);
    // A rewrite runs in a child process, whose CPU time would go uncounted.
    args.extend(["--auto-aof-rewrite-percentage", "0"]);
    let mut peers = Vec::from(Flavor::ALL.map(|flavor| Contender::peer(flavor, &args)));
    if setup == Setup::Plain {
        let guests = options.guests.iter();
        peers.extend(guests.map(|(name, command)| Contender::guest(name, command)));
    }
    peers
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
