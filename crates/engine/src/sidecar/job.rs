//! A client's command or transaction, on its way to wherever it is answered.

use holdover_commands::{Class, Command, KeyPositions, args};
use smallvec::SmallVec;

use super::Handling;
use super::mailbox::ReplyTo;
use super::requests::Requests;
use crate::catalog::{Action, CATALOG, Entry};
use crate::session::Incoming;

pub(super) type Args<'a> = SmallVec<[&'a [u8]; 8]>;
pub(super) type Steps<'a> = SmallVec<[Step<'a>; 1]>;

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
    pub requests: Requests,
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

impl JobKind {
    #[inline]
    pub fn is_transaction(self) -> bool {
        matches!(self, Self::Transaction | Self::WatchedTransaction)
    }
}

impl Job {
    #[inline]
    pub fn new(kind: JobKind, db: usize, requests: Requests, reply_to: ReplyTo) -> Self {
        Self {
            kind,
            db,
            requests,
            reply_to,
            tracks_reads: false,
            shard: None,
            redirections: 0,
            was_in_flight: false,
        }
    }

    #[inline]
    pub fn is_transaction(&self) -> bool {
        self.kind.is_transaction()
    }

    #[inline]
    pub fn steps(&self) -> Steps<'_> {
        steps_of(&self.requests, self.db)
    }
}

/// The commands in `requests`, the first of which runs in database `db`.
#[inline(always)]
pub(super) fn steps_of(mut requests: &[u8], mut db: usize) -> Steps<'_> {
    let mut steps = Steps::new();
    while let Some(count) = take_length(&mut requests) {
        steps.push(Step {
            entry: None,
            args: Args::new(),
            db,
        });
        let step = steps.last_mut().expect("it was just pushed");
        for _ in 0..count {
            step.args
                .push(take_argument(&mut requests).unwrap_or_default());
        }
        step.entry = CATALOG.get(step.args[0]);
        db = step.selected_db().unwrap_or(db);
    }
    steps
}

/// The request parser has checked these bytes.
#[inline(always)]
fn take_length(rest: &mut &[u8]) -> Option<usize> {
    let (mut length, mut end) = (0, 1);
    while let digit @ b'0'..=b'9' = *rest.get(end)? {
        (length, end) = (10 * length + usize::from(digit - b'0'), end + 1);
    }
    *rest = rest.get(end + 2..)?;
    Some(length)
}

#[inline(always)]
fn take_argument<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = take_length(rest)?;
    Some(&rest.split_off(..length + 2)?[..length])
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

    #[inline]
    pub fn of(request: &Incoming<'a>, db: usize) -> Self {
        Self {
            entry: request.entry,
            args: Args::from_slice(request.args),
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
    #[inline(always)]
    pub fn keys(&self) -> impl Iterator<Item = &'a [u8]> + Clone + '_ {
        let (mut first, mut others) = match self.entry {
            Some(entry) if entry.keys.is_first_only() => (self.args.get(1).copied(), None),
            _ => (None, Some(self.key_positions().into_iter())),
        };
        std::iter::from_fn(move || {
            first
                .take()
                .or_else(|| Some(self.args[others.as_mut()?.next()?]))
        })
    }

    #[inline(never)]
    fn key_positions(&self) -> KeyPositions {
        self.entry.map_or_else(
            || self.guess_keys(),
            |entry| entry.key_positions(&self.args),
        )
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
