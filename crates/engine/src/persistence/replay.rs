//! Runs logged commands again, through the handlers that first ran them.

use std::ops::Range;

use holdover_commands::{Command, Context, Detached, Effects, Error, find};
use holdover_keyspace::{Expiry, Keyspace, Stripes, View};
use holdover_resp::{Protocol, Reply};
use holdover_storage::Cause;

/// Commands run this many at a time, so that their cache misses overlap.
const BATCH_COMMANDS: usize = 32;
const BATCH_BYTES: usize = 64 << 10;

/// Holds all stripes, and judges no deadline: a later command may yet extend it.
pub(super) struct Replayer<'k> {
    pub view: View<'k>,
    host: Detached,
    reply: Reply,
    /// The arguments of the commands that wait, and where each lies.
    bytes: Vec<u8>,
    args: Vec<Range<usize>>,
    waiting: Vec<Waiting>,
    /// How many commands gave an error, and the first of them.
    failures: Option<(u64, String)>,
}

struct Waiting {
    command: &'static Command,
    db: usize,
    args: Range<usize>,
}

impl<'k> Replayer<'k> {
    pub fn new(keyspace: &'k Keyspace) -> Self {
        let mut view = keyspace.lock(Stripes::ALL, 0);
        view.set_expiry(Expiry::Suspend);
        let (host, bytes, args, waiting) = Default::default();
        Self {
            view,
            host,
            reply: Reply::new(Protocol::Resp2),
            bytes,
            args,
            waiting,
            failures: None,
        }
    }

    /// Runs one record of the journal, soon.
    pub fn add_record(&mut self, record: &[u8]) -> Result<(), Cause> {
        for effect in Effects::decode(record) {
            let effect = effect?;
            self.add(effect.db, &effect.args)?;
        }
        Ok(())
    }

    /// Runs a command, soon.
    pub fn add(&mut self, db: usize, args: &[&[u8]]) -> Result<(), String> {
        let command = find(args[0])
            .ok_or_else(|| format!("holdover has no command {}", Error::quote(args[0])))?;
        self.waiting.push(Waiting {
            command,
            db,
            args: self.args.len()..self.args.len() + args.len(),
        });
        for arg in args {
            self.args
                .push(self.bytes.len()..self.bytes.len() + arg.len());
            self.bytes.extend_from_slice(arg);
        }
        if self.waiting.len() >= BATCH_COMMANDS || self.bytes.len() >= BATCH_BYTES {
            self.run_waiting();
        }
        Ok(())
    }

    fn run_waiting(&mut self) {
        let args: Vec<&[u8]> = self
            .args
            .drain(..)
            .map(|range| &self.bytes[range])
            .collect();
        self.view.prefetch(
            self.waiting
                .iter()
                .filter_map(|waiting| args[waiting.args.clone()].get(1).copied()),
        );
        let mut effects = Effects::default();
        for Waiting {
            command,
            db,
            args: range,
        } in self.waiting.drain(..)
        {
            self.view.select(db);
            self.reply.clear();
            let mut context = Context::new(
                &mut self.view,
                &mut self.reply,
                &mut effects,
                &mut self.host,
            );
            if context.run(command, &args[range]).failed {
                let first = || {
                    format!(
                        "{} gave {}",
                        command.name,
                        String::from_utf8_lossy(&self.reply.as_bytes()[1..]).trim()
                    )
                };
                self.failures.get_or_insert_with(|| (0, first())).0 += 1;
            }
        }
        self.bytes.clear();
        self.view.keyspace().drop_garbage();
    }

    /// Runs what still waits. Gives the number of commands that have failed, and the first error.
    pub fn settle(&mut self) -> Option<(u64, String)> {
        self.run_waiting();
        self.failures.take()
    }
}
