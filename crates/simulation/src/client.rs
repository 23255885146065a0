//! A client that pipelines requests, and matches each reply with its request.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use holdover_engine::{Engine, Millis};
use holdover_resp::{Frame, encode_command};

use crate::conversation::{Conversation, parse, take_frame};
use crate::history::{Act, History, Moment, Operation, Outcome, Spell, Token, tokens_in};
use crate::plan::{Plan, Shape};
use crate::upstream::tokens_of_fields;
use crate::workload::{Command, draw_request};
use crate::{Promise, Verdict, one_in, pick};

const MOST_OWED: usize = 12;
const UNFINISHED: Moment = Moment {
    step: u64::MAX,
    time: Millis::MAX / 2,
};

enum Expected {
    Hello,
    Exactly(String),
    /// `OK`, or a refusal.
    Watch,
    Single(Token),
    Transaction(Range<Token>),
}

pub struct Client {
    id: u64,
    node: Option<usize>,
    conversation: Conversation,
    db: usize,
    unsent: Vec<u8>,
    expected: VecDeque<Expected>,
}

/// What a reply says of an operation. `None` if it is no reply to such an operation.
fn outcome_of(reply: &Frame, act: Act, shape: Shape) -> Option<Outcome> {
    let words = || reply.items().iter().filter_map(Frame::as_bytes);
    let tokens = match (reply, act, shape) {
        (Frame::Error(text), ..) => return refusal(text),
        (Frame::Null, Act::Read, Shape::Register | Shape::Text) => Vec::new(),
        (Frame::Bulk(text), Act::Read, Shape::Register | Shape::Text) => tokens_in(text).collect(),
        (Frame::Array(_), Act::Read, Shape::List) => words().flat_map(tokens_in).collect(),
        (Frame::Array(_) | Frame::Map(_), Act::Read, Shape::Hash) => {
            let owned = || words().map(<[u8]>::to_vec);
            tokens_of_fields(owned().step_by(2).zip(owned().skip(1).step_by(2)))
        }
        (Frame::Simple(b"OK"), Act::Set(_), _)
        | (Frame::Integer(_), Act::Add | Act::Delete, _)
        | (_, Act::Churn, _) => Vec::new(),
        _ => return None,
    };
    Some(Outcome::Done(tokens))
}

fn refusal(error: &[u8]) -> Option<Outcome> {
    let cause = str::from_utf8(error)
        .ok()?
        .strip_prefix("LOADING holdover:")?;
    Some(if cause.contains("outcome is unknown") {
        Outcome::Unknown
    } else {
        Outcome::Refused
    })
}

impl Client {
    pub fn new(engine: &Arc<Engine>, node: Option<usize>, history: &mut History) -> Self {
        let (id, conversation) = (history.moment().step, Conversation::new(engine));
        let mut client = Self {
            id,
            node,
            conversation,
            db: 0,
            unsent: Vec::new(),
            expected: VecDeque::new(),
        };
        client.send(pick(&["HELLO 2", "HELLO 3"]), Expected::Hello);
        client
    }

    pub fn is_idle(&self) -> bool {
        self.expected.is_empty()
    }

    fn name(&self) -> String {
        self.node.map_or("direct".into(), |node| format!("n{node}")) + &format!(" c{}", self.id)
    }

    fn send(&mut self, line: &str, expected: Expected) {
        encode_command(&mut self.unsent, &line.split(' ').collect::<Vec<_>>());
        self.expected.push_back(expected);
    }

    fn send_expecting(&mut self, line: &str, reply: &str) {
        self.send(line, Expected::Exactly(reply.into()));
    }

    /// Now and then makes a few requests at once.
    pub fn think(&mut self, plan: &Plan, spell: Option<Spell>, history: &mut History) {
        if self.expected.len() < MOST_OWED && one_in(plan.request_period) {
            for _ in 0..pick(&[1, 1, 2, 4]) {
                self.request_something(plan, spell, history);
            }
        }
    }

    pub fn request_something(&mut self, plan: &Plan, spell: Option<Spell>, history: &mut History) {
        self.request(
            plan,
            &draw_request(plan, history.operations.len()),
            spell,
            history,
        );
    }

    pub fn request(
        &mut self,
        plan: &Plan,
        commands: &[Command],
        spell: Option<Spell>,
        history: &mut History,
    ) {
        let (first_key, first, began) = (
            &plan.keys[commands[0].key],
            history.operations.len(),
            history.moment(),
        );
        if std::mem::replace(&mut self.db, first_key.db) != first_key.db {
            self.send_expecting(&format!("SELECT {}", self.db), "OK");
        }
        for &Command { key, act, ref line } in commands {
            let (client, node, token) = (self.id, self.node, history.operations.len());
            history.note(|| {
                format!(
                    "{} #{token} {line:.60} (of {})",
                    self.name(),
                    commands.len()
                )
            });
            history.operations.push(Operation {
                client,
                node,
                key,
                act,
                began,
                ended: UNFINISHED,
                outcome: Outcome::Unknown,
                spell,
                is_excused: false,
            });
        }
        if let [command] = commands {
            // A session that watches sends its commands over a connection of its own.
            let watches = one_in(20);
            if watches {
                self.send(&format!("WATCH {}", first_key.name), Expected::Watch);
            }
            self.send(&command.line, Expected::Single(first));
            if watches {
                self.send_expecting("UNWATCH", "OK");
            }
        } else {
            if one_in(4) {
                self.send(&format!("WATCH {}", first_key.name), Expected::Watch);
            }
            self.send_expecting("MULTI", "OK");
            commands
                .iter()
                .for_each(|command| self.send_expecting(&command.line, "QUEUED"));
            self.send(
                "EXEC",
                Expected::Transaction(first..history.operations.len()),
            );
        }
        if one_in(4) {
            self.send_expecting(&format!("ECHO {first}"), &first.to_string());
        }
    }

    /// Sends what it has. Returns the replies, if the session ran.
    pub fn exchange(&mut self, clock: Millis) -> Option<Vec<u8>> {
        self.conversation
            .exchange(&std::mem::take(&mut self.unsent), clock)
    }

    pub fn receive(
        &mut self,
        mut bytes: Vec<u8>,
        plan: &Plan,
        spell: Option<Spell>,
        history: &mut History,
    ) -> Verdict {
        while let Some(raw) = take_frame(&mut bytes) {
            let reply = parse(&raw);
            let mut settle = |token: Token, reply: Option<&Frame>| {
                let (ended, operation) = (history.moment(), &mut history.operations[token]);
                let outcome = reply.map_or(Some(Outcome::Refused), |reply| {
                    outcome_of(reply, operation.act, plan.keys[operation.key].shape)
                });
                operation.spell = spell.filter(|_| operation.spell == spell);
                (operation.ended, operation.outcome) =
                    (ended, outcome.clone().unwrap_or(Outcome::Unknown));
                history.note(|| format!("{} #{token} -> {outcome:?}", self.name()));
                outcome.is_some()
            };
            let fits = match (self.expected.front(), &reply) {
                (Some(Expected::Hello), _) => !reply.items().is_empty(),
                (Some(Expected::Exactly(text)), _) => reply.as_bytes() == Some(text.as_bytes()),
                (Some(Expected::Watch), Frame::Error(text)) => refusal(text).is_some(),
                (Some(Expected::Watch), _) => reply == Frame::Simple(b"OK"),
                (Some(&Expected::Single(token)), _) => settle(token, Some(&reply)),
                (Some(Expected::Transaction(tokens)), Frame::Array(replies)) => {
                    replies.len() == tokens.len()
                        && tokens
                            .clone()
                            .zip(replies)
                            .all(|(token, reply)| settle(token, Some(reply)))
                }
                (Some(Expected::Transaction(tokens)), Frame::Error(_)) => {
                    tokens.clone().all(|token| settle(token, Some(&reply)))
                }
                (Some(Expected::Transaction(tokens)), Frame::Null | Frame::NullArray) => {
                    tokens.clone().all(|token| settle(token, None))
                }
                _ => false,
            };
            if !fits {
                return Promise::Replies.broken(format!(
                    "{} did not ask for {}",
                    self.name(),
                    raw.escape_ascii()
                ));
            }
            self.expected.pop_front();
        }
        Ok(())
    }

    /// Its connection is gone, and what it was still owed will never come.
    pub fn disconnect(self, history: &mut History) {
        let ended = history.moment();
        for operation in history
            .operations
            .iter_mut()
            .filter(|operation| operation.client == self.id && operation.ended == UNFINISHED)
        {
            (operation.ended, operation.spell) = (ended, None);
        }
    }
}
