//! The two points that every write passes: before it runs, and after it with its effects.

use holdover_commands::{Command, Effects, Error};

use crate::{Engine, attention::Attention};

/// What is known of a write before it runs.
#[derive(Clone, Copy)]
pub(crate) struct Demand {
    /// About how much it will add to the journal.
    pub bytes: usize,
    /// It may need more memory.
    pub grows: bool,
    /// It is a script, whose calls are checked one by one, since it may only read.
    pub is_script: bool,
}

impl Demand {
    #[inline]
    pub fn of<H>(command: &Command<H>, bytes: usize) -> Self {
        let is_script = command.flags.locks_all && command.name.starts_with("eval");
        Self {
            bytes,
            grows: !command.flags.frees,
            is_script,
        }
    }

    /// What two writes need together.
    pub fn and(self, other: Self) -> Self {
        Self {
            bytes: self.bytes + other.bytes,
            grows: [self, other]
                .iter()
                .any(|demand| demand.grows && !demand.is_script),
            is_script: self.is_script && other.is_script,
        }
    }
}

impl Engine {
    /// Makes room for a write, or refuses it. The caller holds no stripe.
    #[inline]
    pub(crate) fn admit_write(&self, demand: Demand) -> Result<(), Error> {
        let attention = self.attention.get();
        if !attention.has_any(Attention::MEMORY_LIMIT | Attention::READ_ONLY | Attention::JOURNAL) {
            return Ok(());
        }
        let is_full = attention.has_any(Attention::MEMORY_LIMIT) && !self.make_room(demand.bytes);
        if demand.is_script {
            return Ok(());
        }
        self.check_write(demand, is_full)
    }

    /// Refuses a write that this node cannot take. The caller may hold stripes.
    #[inline]
    pub(crate) fn check_write(&self, demand: Demand, is_memory_full: bool) -> Result<(), Error> {
        if is_memory_full && demand.grows {
            return Err(Error::new(
                "OOM command not allowed when used memory > 'maxmemory'.",
            ));
        }
        if self.attention.get().has_any(Attention::READ_ONLY) {
            return Err(Error::new(
                "READONLY You can't write against a read only replica.",
            ));
        }
        self.persistence.check_writable(demand.bytes)
    }

    /// Takes the effects of one command, transaction or script, whose stripes are still held.
    #[inline]
    pub(crate) fn record(&self, effects: &[u8]) {
        debug_assert!(Effects::decode(effects).all(|effect| effect.is_ok()));
        self.persistence.record(effects);
        if self.attention.get().has_any(Attention::REPLICAS) {
            self.replication.feed(effects);
        }
    }
}
