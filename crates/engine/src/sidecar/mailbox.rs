//! Answers reach a session in the order of its requests, from whichever thread and shard.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdover_commands::Error;
use holdover_resp::{Protocol, Reply};
use parking_lot::Mutex;

use super::state::Turn;
use crate::clients::Client;

const KEPT_BYTES: usize = 64 << 10;

#[derive(Default)]
struct Answers {
    /// Those up to `count`, in order.
    ready: Reply,
    count: u64,
    /// Those whose predecessors are still missing.
    early: BTreeMap<u64, Reply>,
    /// The last answer said "missing" of a key that is not held.
    was_guess: bool,
    /// The session has been woken, and has not collected since.
    is_woken: bool,
}

struct Mailbox {
    client: Arc<Client>,
    /// Pushes are merged with the answers, so that an invalidation keeps its place among them.
    carries_mail: bool,
    answers: Mutex<Answers>,
}

/// Where one answer goes.
pub(super) struct ReplyTo {
    mailbox: Arc<Mailbox>,
    number: u64,
    /// `None` if the client has switched replies off.
    protocol: Option<Protocol>,
}

impl ReplyTo {
    pub fn client(&self) -> &Arc<Client> {
        &self.mailbox.client
    }

    pub fn protocol(&self) -> Protocol {
        self.protocol.unwrap_or(Protocol::Resp3)
    }

    /// Stores the answer. Returns the client if it needs waking.
    #[inline]
    pub fn post(&self, is_guess: bool, write: impl FnOnce(&mut Reply)) -> Option<&Arc<Client>> {
        let answers = &mut *self.mailbox.answers.lock();
        let write = |reply: &mut Reply| {
            if let Some(protocol) = self.protocol {
                reply.set_protocol(protocol);
                write(reply);
            }
        };
        answers.was_guess = is_guess;
        if self.number != answers.count {
            write(answers.early.entry(self.number).or_default());
            return None;
        }
        if self.mailbox.carries_mail && answers.early.is_empty() {
            self.client().collect_mail(&mut answers.ready);
        }
        write(&mut answers.ready);
        answers.count += 1;
        while let Some(next) = answers.early.remove(&answers.count) {
            answers.ready.raw(next.as_bytes());
            answers.count += 1;
        }
        (!std::mem::replace(&mut answers.is_woken, true)).then(|| self.client())
    }
}

impl Turn<'_> {
    #[inline]
    pub fn answer(&mut self, to: &ReplyTo, write: impl FnOnce(&mut Reply)) {
        self.answer_guessing(to, false, write);
    }

    #[inline]
    pub fn answer_guessing(
        &mut self,
        to: &ReplyTo,
        is_guess: bool,
        write: impl FnOnce(&mut Reply),
    ) {
        self.state.to_wake.extend(to.post(is_guess, write).cloned());
    }

    pub fn answer_error(&mut self, to: &ReplyTo, error: Error) {
        self.answer(to, |reply| error.write("", reply));
    }
}

/// A session's end of a mailbox.
pub(crate) struct Inbox {
    mailbox: Arc<Mailbox>,
    issued: u64,
    collected: u64,
    pub was_guess: bool,
}

impl Inbox {
    pub fn new(client: &Arc<Client>, carries_mail: bool) -> Self {
        let mailbox = Arc::new(Mailbox {
            client: client.clone(),
            carries_mail,
            answers: Mutex::default(),
        });
        Self {
            mailbox,
            issued: 0,
            collected: 0,
            was_guess: false,
        }
    }

    /// Lets long strings pass to the output as loans.
    pub fn lend_values(&self) {
        self.mailbox.answers.lock().ready.allow_loans(true);
    }

    /// Frees its buffer, if that is empty.
    pub fn trim(&self) {
        let ready = &mut self.mailbox.answers.lock().ready;
        if ready.is_empty() {
            *ready.buffer_mut() = Vec::new();
        }
    }

    /// How many answers are still to be collected.
    #[inline]
    pub fn owed(&self) -> u64 {
        self.issued - self.collected
    }

    /// The place of the next answer. Exactly one must be posted there.
    #[inline]
    pub(super) fn reserve(&mut self, protocol: Option<Protocol>) -> ReplyTo {
        self.issued += 1;
        ReplyTo {
            mailbox: self.mailbox.clone(),
            number: self.issued - 1,
            protocol,
        }
    }

    /// Moves the client's pushes to `output`, unless an answer is here that must go before them.
    pub fn collect_mail_unless_answered(&self, output: &mut Reply) {
        let answers = self.mailbox.answers.lock();
        if answers.count == self.collected {
            self.mailbox.client.collect_mail(output);
        }
    }

    /// Moves the answers that are in order to `output`.
    #[inline]
    pub fn collect(&mut self, output: &mut Reply) {
        let answers = &mut *self.mailbox.answers.lock();
        output.append(&mut answers.ready);
        answers.ready.buffer_mut().shrink_to(KEPT_BYTES);
        if self.mailbox.carries_mail && answers.early.is_empty() {
            self.mailbox.client.collect_mail(output);
        }
        if self.collected != answers.count {
            (self.collected, self.was_guess) = (answers.count, answers.was_guess);
        }
        answers.is_woken = false;
    }
}
