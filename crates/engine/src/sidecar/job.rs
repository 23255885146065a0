//! A client's command or transaction, on its way to wherever it is answered.

use holdover_commands::{Class, Command, KeyPositions, args};
use holdover_resp::parse_integer;
use smallvec::SmallVec;

use super::Handling;
use super::mailbox::ReplyTo;
use crate::catalog::{Action, CATALOG, Entry};

pub(super) type Args<'a> = SmallVec<[&'a [u8]; 8]>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum JobKind {
    Command,
    Transaction,
    /// A transaction on the connection that watches its keys.
    WatchedTransaction,
    Watch,
    /// It may wait for data. An empty answer tells its session to try again.
    Blocking,
}

pub(super) struct Job {
    pub kind: JobKind,
    pub db: usize,
    /// One request or several, as well-formed RESP arrays.
    pub requests: Box<[u8]>,
    pub reply_to: ReplyTo,
    /// The keys that it reads are remembered for its client's tracking.
    pub tracks_reads: bool,
    /// The shard that it is for, if it names no key.
    pub shard: Option<usize>,
    pub redirections: u8,
    /// It was on its way when the link broke, so the upstream may have run it, or yet run it late.
    pub was_in_flight: bool,
}

/// One command of a job.
pub(super) struct Step<'a> {
    /// `None` for a command that holdover does not implement.
    pub entry: Option<&'static Entry>,
    pub args: Args<'a>,
    pub db: usize,
}

impl Job {
    pub fn is_transaction(&self) -> bool {
        matches!(
            self.kind,
            JobKind::Transaction | JobKind::WatchedTransaction
        )
    }

    #[inline]
    pub fn steps(&self) -> SmallVec<[Step<'_>; 1]> {
        let (mut rest, mut db, mut steps) = (&self.requests[..], self.db, SmallVec::new());
        while let Some(args) = take_request(&mut rest) {
            let step = Step::new(args, db);
            db = step.selected_db().unwrap_or(db);
            steps.push(step);
        }
        steps
    }
}

#[inline]
fn take_length(rest: &mut &[u8]) -> Option<usize> {
    let end = rest.iter().position(|&byte| byte == b'\r')?;
    let length = parse_integer(&rest.split_off(..end + 2)?[1..end])?;
    usize::try_from(length).ok()
}

#[inline]
fn take_request<'a>(rest: &mut &'a [u8]) -> Option<Args<'a>> {
    let mut args = Args::new();
    for _ in 0..take_length(rest)? {
        let length = take_length(rest)?;
        args.push(&rest.split_off(..length + 2)?[..length]);
    }
    Some(args)
}

impl<'a> Step<'a> {
    #[inline]
    pub fn new(args: Args<'a>, db: usize) -> Self {
        Self {
            entry: CATALOG.get(args[0]),
            args,
            db,
        }
    }

    /// In lower case; empty if holdover does not implement the command.
    #[inline]
    pub fn name(&self) -> &'static str {
        self.entry.map_or("", |entry| entry.name)
    }

    pub fn is(&self, name: &str) -> bool {
        args::is(self.args[0], name)
    }

    pub fn has_subcommand(&self, name: &str) -> bool {
        self.args.get(1).is_some_and(|word| args::is(word, name))
    }

    pub fn has_option(&self, from: usize, name: &str) -> bool {
        self.args.iter().skip(from).any(|word| args::is(word, name))
    }

    #[inline]
    pub fn data(&self) -> Option<(&'static Command, Handling)> {
        match self.entry?.handler {
            Action::Data {
                command, handling, ..
            } => Some((command, handling)),
            _ => None,
        }
    }

    #[inline]
    pub fn selected_db(&self) -> Option<usize> {
        (self.name() == "select").then(|| args::database(self.args[1]).ok())?
    }

    pub fn class(&self) -> Option<Class> {
        self.entry.map(|entry| entry.class_for(&self.args))
    }

    pub fn is_script(&self) -> bool {
        self.data().is_some_and(|(_, handling)| handling.is_script)
    }

    pub fn is_publish(&self) -> bool {
        matches!(self.name(), "publish" | "spublish")
    }

    /// Whether it concerns all keys, so that one primary of a cluster would answer only in part.
    pub fn covers_keyspace(&self) -> bool {
        matches!(
            self.name(),
            "keys" | "scan" | "dbsize" | "randomkey" | "flushdb" | "flushall"
        )
    }

    /// Whether it may change data. An unknown command may.
    #[inline]
    pub fn writes(&self) -> bool {
        self.entry.is_none_or(|entry| entry.flags.writes)
    }

    /// As `writes`, but by the arguments too: `GETEX` without an option only reads.
    pub fn changes_data(&self) -> bool {
        self.writes() && !matches!(self.class(), Some(Class::Read))
    }

    /// Whether it may touch keys that it does not name.
    #[inline]
    pub fn is_opaque(&self) -> bool {
        self.entry
            .is_none_or(|entry| entry.flags.locks_all && entry.name != "function")
    }

    /// Whether sending it a second time can do no harm.
    pub fn is_repeatable(&self) -> bool {
        match (self.class(), self.data()) {
            (None, _) => false,
            (Some(Class::Write), Some((_, handling))) => handling.is_repeatable,
            (Some(Class::Read), _) => true,
            _ => !self.writes() && !self.is_publish(),
        }
    }

    /// The keys that it names. For an unknown command that is a guess, which a redirection corrects.
    #[inline]
    pub fn keys(&self) -> impl Iterator<Item = &'a [u8]> + Clone + '_ {
        let positions = self.entry.map_or_else(
            || self.guess_keys(),
            |entry| entry.key_positions(&self.args),
        );
        positions.into_iter().map(|at| self.args[at])
    }

    #[cold]
    fn guess_keys(&self) -> KeyPositions {
        let position = match &self.args[0].to_ascii_lowercase()[..] {
            b"xreadgroup" => self
                .args
                .iter()
                .skip(4)
                .position(|word| args::is(word, "streams"))
                .map(|at| at + 5),
            b"fcall" | b"fcall_ro" => {
                Some(3).filter(|_| self.args.get(2).is_some_and(|count| *count != b"0"))
            }
            b"pfcount" => return (1..self.args.len()).collect(),
            b"json.mget" => return (1..self.args.len() - 1).collect(),
            b"xgroup" | b"xinfo" => Some(2),
            b"acl" | b"debug" | b"function" | b"module" | b"latency" | b"wait" | b"waitaof" => None,
            _ => Some(1),
        };
        position
            .filter(|&at| at < self.args.len())
            .into_iter()
            .collect()
    }
}
