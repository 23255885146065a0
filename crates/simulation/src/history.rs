//! All that the clients did and the upstream held. Times count from the start of the run.

use holdover_engine::sidecar::Conflict;
use holdover_engine::{Millis, Mode};

/// A write's place among the operations, which is also the value that it writes.
pub type Token = usize;

/// The tokens in a value such as `v12;v15;`, or in a command that carries one.
pub fn tokens_in(text: &[u8]) -> impl Iterator<Item = Token> {
    text.split(|&byte| byte == b';')
        .filter_map(|word| str::from_utf8(word.strip_prefix(b"v")?).ok()?.parse().ok())
}

/// Steps order the events of one millisecond.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    pub step: u64,
    pub time: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Act {
    Read,
    /// With a time to live, or none.
    Set(Option<Millis>),
    Delete,
    Add,
    /// Takes an element out, or changes the deadline.
    Churn,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// There was no reply, or one that says that nobody knows.
    Unknown,
    Refused,
    /// With the tokens that a read returned.
    Done(Vec<Token>),
}

/// A stretch of time that a node spends in one mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spell {
    pub mode: Mode,
    pub since: Moment,
    /// When this process was last in fallback.
    pub recovered: Option<Moment>,
}

/// What one request did to one key.
#[derive(Debug)]
pub struct Operation {
    pub client: u64,
    /// `None` for a client of the upstream itself.
    pub node: Option<usize>,
    pub key: usize,
    pub act: Act,
    pub began: Moment,
    pub ended: Moment,
    pub outcome: Outcome,
    /// The spell that it began and ended in, if that was one and the same.
    pub spell: Option<Spell>,
    /// A power cut or the upstream's loss of data may have taken it.
    pub is_excused: bool,
}

impl Operation {
    pub fn is_done(&self) -> bool {
        matches!(self.outcome, Outcome::Done(_))
    }

    pub fn ran_in(&self, mode: Mode) -> bool {
        self.spell.is_some_and(|spell| spell.mode == mode)
    }

    /// Whether its reply was the upstream's own, or as good as that.
    pub fn is_live(&self) -> bool {
        self.is_done() && (self.node.is_none() || self.ran_in(Mode::Normal))
    }
}

/// A key's value in the upstream. It has no tokens if the key is missing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Held {
    pub tokens: Vec<Token>,
    pub deadline: Option<Millis>,
}

impl Held {
    pub fn tokens_at(&self, time: Millis) -> &[Token] {
        if self.deadline.is_some_and(|deadline| deadline < time) {
            &[]
        } else {
            &self.tokens
        }
    }
}

#[derive(Debug)]
pub struct Version {
    pub since: Moment,
    pub held: Held,
    /// The node whose replay wrote it.
    pub replayed_by: Option<usize>,
}

#[derive(Default)]
pub struct History {
    pub now: Millis,
    pub step: u64,
    pub operations: Vec<Operation>,
    /// For each key, oldest first.
    pub versions: Vec<Vec<Version>>,
    /// Each with the node that recorded it.
    pub conflicts: Vec<(usize, Conflict)>,
    /// When the upstream ran each node's replay script.
    pub replays: Vec<(usize, Moment)>,
    pub restarts: Vec<Moment>,
    /// When the upstream lost holdover's own keys, alone or with others.
    pub marker_losses: Vec<Moment>,
    /// When each node's process ended, and when it entered normal mode.
    pub deaths: Vec<(usize, Moment)>,
    pub recoveries: Vec<(usize, Moment)>,
    /// From here on nothing is written, and every node is in normal mode.
    pub settled: Option<Moment>,
    pub trace: Option<Vec<String>>,
}

impl History {
    /// A moment later than all before it.
    pub fn moment(&mut self) -> Moment {
        self.step += 1;
        Moment {
            step: self.step,
            time: self.now,
        }
    }

    pub fn note(&mut self, event: impl FnOnce() -> String) {
        if let Some(lines) = &mut self.trace {
            lines.push(format!("{:5} {}", self.now, event()));
        }
    }

    /// Notes bytes on one line, without RESP's lengths.
    pub fn note_bytes(&mut self, label: impl FnOnce() -> String, bytes: &[u8]) {
        const MOST_WORDS: usize = 60;
        const MOST_WORD_BYTES: usize = 40;
        self.note(|| {
            let words = bytes
                .split(|&byte| byte == b'\n')
                .map(<[u8]>::trim_ascii_end)
                .filter(|word| !matches!(word, [] | [b'$', b'0'..=b'9', ..]))
                .take(MOST_WORDS)
                .map(|word| word[..word.len().min(MOST_WORD_BYTES)].escape_ascii());
            words.fold(label(), |line, word| format!("{line} {word}"))
        });
    }

    /// The upstream has lost data, so only writes that cannot have reached it are still owed.
    pub fn excuse_what_reached_the_upstream(&mut self) {
        for operation in &mut self.operations {
            let was_replayed = self
                .replays
                .iter()
                .any(|&(node, at)| Some(node) == operation.node && at > operation.began);
            operation.is_excused |= was_replayed || !operation.ran_in(Mode::Fallback);
        }
    }

    /// A node has lost power, and with it what it journaled after its last sync.
    pub fn excuse_unsynced(&mut self, node: usize, synced: Moment) {
        for operation in &mut self.operations {
            operation.is_excused |=
                operation.node == Some(node) && operation.ended > synced && !operation.is_live();
        }
    }
}
