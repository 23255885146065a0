//! The upstream: a standalone engine that is fed one request at a time, so that every value that it
//! ever holds is seen.

use std::sync::Arc;

use holdover_engine::{Clock, Engine, Millis, Settings};
use holdover_keyspace::{Content, Expiry, Item, Stored, Stripes, Value};
use holdover_resp::{Frame, parse_integer};

use crate::Sabotage;
use crate::conversation::{Conversation, maintain, parse, take_frame};
use crate::history::{Held, History, Version, tokens_in};
use crate::network::{Direction, Network, Packet};
use crate::plan::Plan;

const USED_DATABASES: usize = 2;
const MARKER_PREFIX: &[u8] = b"__holdover:marker:";
/// As in Redis, an expired key that nobody reads lingers, and so does its invalidation.
const SWEEP_PERIOD: Millis = 100;

/// The upstream's end of a wire.
pub enum Served {
    NotYet,
    Open(Box<Caller>),
    NoLonger,
}

pub struct Caller {
    conversation: Conversation,
    received: Vec<u8>,
    /// Invalidations that sabotage holds back.
    withheld: Vec<u8>,
}

/// Each key with its database, value and deadline.
type Snapshot = Vec<(usize, Vec<u8>, Stored, Option<Millis>)>;

pub struct Upstream<'p> {
    plan: &'p Plan,
    clock: Clock,
    pub engine: Arc<Engine>,
    starts: u32,
    pub down_until: Millis,
    saved: Snapshot,
}

fn start_engine(plan: &Plan, clock: &Clock) -> Arc<Engine> {
    let mut settings = Settings::in_memory();
    settings.tracking_table_max_keys = plan.upstream_tracked_keys;
    Engine::open(settings, clock.clone(), None).expect("the settings are valid")
}

fn tokens_of(item: &Item) -> Vec<usize> {
    match item.content() {
        Content::Text(text) => tokens_in(text).collect(),
        Content::Value(Value::List(list)) => list
            .iter()
            .filter_map(|element| tokens_in(&element).next())
            .collect(),
        Content::Value(Value::Hash(hash)) => tokens_of_fields(
            hash.iter()
                .map(|field| (field.name.to_vec(), field.value.to_vec())),
        ),
        Content::Value(_) => unreachable!("the workload writes no other type"),
    }
}

/// Each field's token, as often as its value says.
pub fn tokens_of_fields(fields: impl Iterator<Item = (Vec<u8>, Vec<u8>)>) -> Vec<usize> {
    let repeat = |(name, count): (Vec<u8>, Vec<u8>)| {
        tokens_in(&name)
            .collect::<Vec<_>>()
            .repeat(parse_integer(&count).unwrap_or(0) as usize)
    };
    let mut tokens: Vec<_> = fields.flat_map(repeat).collect();
    tokens.sort_unstable();
    tokens
}

impl<'p> Upstream<'p> {
    pub fn new(plan: &'p Plan, history: &mut History) -> Self {
        let (clock, since) = (Clock::manual(plan.start), history.moment());
        history.versions = plan
            .keys
            .iter()
            .map(|_| {
                vec![Version {
                    since,
                    held: Held::default(),
                    replayed_by: None,
                }]
            })
            .collect();
        Self {
            plan,
            engine: start_engine(plan, &clock),
            clock,
            starts: 1,
            down_until: 0,
            saved: Snapshot::new(),
        }
    }

    pub fn step(&mut self, network: &mut Network, history: &mut History) {
        let now = history.now;
        self.clock.set(self.plan.start + now);
        if now % SWEEP_PERIOD == 0 {
            maintain(&self.engine);
        }
        let (count, first) = (network.wires.len(), fastrand::usize(..=network.wires.len()));
        for at in (first..count).chain(0..first) {
            let mut output = Vec::new();
            let is_over = self.serve(network, at, &mut output, history);
            if !output.is_empty() {
                network.send(at, Direction::Down, output, history);
            }
            if is_over {
                network.hang_up(at, now);
            }
        }
    }

    /// Answers what has come over a wire. True if the connection is over.
    fn serve(
        &self,
        network: &mut Network,
        at: usize,
        output: &mut Vec<u8>,
        history: &mut History,
    ) -> bool {
        let packet = network.receive(at, Direction::Up, history.now);
        let wire = &mut network.wires[at];
        if matches!(
            (&packet, &wire.served),
            (Some(Packet::Bytes(_)), Served::NotYet)
        ) && history.now >= self.down_until
        {
            let conversation = Conversation::new(&self.engine);
            wire.served = Served::Open(Box::new(Caller {
                conversation,
                received: Vec::new(),
                withheld: Vec::new(),
            }));
        }
        let Served::Open(caller) = &mut wire.served else {
            return packet.is_some();
        };
        if let Some(mut pushes) = caller.conversation.exchange(&[], self.clock.now()) {
            let is_withheld = self.plan.sabotage == Some(Sabotage::Barrier);
            if is_withheld {
                &mut caller.withheld
            } else {
                &mut *output
            }
            .append(&mut pushes);
        }
        match packet {
            Some(Packet::Bytes(mut bytes)) => caller.received.append(&mut bytes),
            Some(Packet::End) => return true,
            None => return caller.conversation.session.is_killed(),
        }
        while !caller.conversation.session.is_killed()
            && let Some(request) = take_frame(&mut caller.received)
        {
            let frame = parse(&request);
            let words: Vec<_> = frame.items().iter().filter_map(Frame::as_bytes).collect();
            let is_replay =
                matches!(words[..], [b"EVALSHA", _, _, key, ..] if key.starts_with(MARKER_PREFIX));
            let stand_in = self.stand_in(&words);
            output.extend(
                caller
                    .conversation
                    .exchange(stand_in.as_ref().unwrap_or(&request), self.clock.now())
                    .unwrap_or_default(),
            );
            if words != [b"PING"] {
                output.append(&mut caller.withheld);
            }
            if is_replay {
                let moment = history.moment();
                history.replays.push((wire.node, moment));
            }
            if is_replay && self.plan.sabotage == Some(Sabotage::Marker) {
                let reset = [b"SELECT 0\r\nHDEL ", words[3], b" applied\r\n"].concat();
                Conversation::new(&self.engine).exchange(&reset, self.clock.now());
            }
            if caller.conversation.session.take_has_written() {
                self.observe(is_replay.then_some(wire.node), history);
            }
        }
        caller.conversation.session.is_killed()
    }

    /// The request that is run in place of this one, if any.
    fn stand_in(&self, words: &[&[u8]]) -> Option<Vec<u8>> {
        let request = match words {
            [b"INFO", ..] if self.plan.upstream_denies_info => "DENIED".into(),
            // The real reply tells of this process, so its length would differ from run to run.
            [b"INFO", ..] => format!("ECHO run_id:{}", self.starts),
            // Listing the commands would be much of a run's cost, and only unknown ones need the list.
            [b"COMMAND", ..] => "DENIED".into(),
            [b"CLIENT", b"KILL", ..] if self.plan.sabotage == Some(Sabotage::Fencing) => {
                "ECHO killed".into()
            }
            _ => return None,
        };
        Some((request + "\r\n").into())
    }

    /// Notes the keys that have changed.
    pub fn observe(&self, replayed_by: Option<usize>, history: &mut History) {
        let mut view = self.engine.keyspace().lock(Stripes::ALL, 0);
        // Looking must not remove what has expired.
        view.set_expiry(Expiry::Suspend);
        let since = history.moment();
        for (index, key) in self.plan.keys.iter().enumerate() {
            view.select(key.db);
            let held = view
                .peek(key.name.as_bytes())
                .map_or_else(Held::default, |item| Held {
                    tokens: tokens_of(&item),
                    deadline: item.deadline().map(|deadline| deadline - self.plan.start),
                });
            if history.versions[index]
                .last()
                .is_none_or(|last| last.held != held)
            {
                history.note(|| {
                    format!(
                        "upstream {} = {held:?}, replayed by {replayed_by:?}",
                        key.name
                    )
                });
                history.versions[index].push(Version {
                    since,
                    held,
                    replayed_by,
                });
            }
        }
    }

    fn snapshot(&self) -> Snapshot {
        let (mut view, mut snapshot) = (
            self.engine.keyspace().lock(Stripes::ALL, 0),
            Snapshot::new(),
        );
        for db in 0..USED_DATABASES {
            view.select(db);
            view.scan(0, usize::MAX, |item| {
                snapshot.push((db, item.key().to_vec(), item.to_stored(), item.deadline()))
            });
        }
        snapshot
    }

    /// The nodes' own keys, with their deadlines.
    pub fn own_keys(&self) -> impl Iterator<Item = (String, Option<Millis>)> {
        let keys = self.snapshot().into_iter();
        keys.map(|(_, key, _, deadline)| (key.escape_ascii().to_string(), deadline))
            .filter(|(key, _)| key.starts_with("__holdover:"))
    }

    /// Keeps the present data for the next restart.
    pub fn save(&mut self) {
        self.saved = self.snapshot();
    }

    /// Starts again with what was last saved.
    pub fn restart(&mut self, history: &mut History) {
        (self.engine, self.starts) = (start_engine(self.plan, &self.clock), self.starts + 1);
        let mut view = self.engine.keyspace().lock(Stripes::ALL, 0);
        for (db, key, value, deadline) in self.saved.iter().cloned() {
            view.select(db);
            view.insert(&key, value, deadline);
        }
        drop(view);
        let moment = history.moment();
        history.restarts.push(moment);
        self.observe(None, history);
    }

    pub fn forget_saved(&mut self) {
        self.saved.clear();
    }

    /// Drops the replay markers, as a Redis that is short of memory might.
    pub fn evict_markers(&self) {
        for (db, key, ..) in self
            .snapshot()
            .iter()
            .filter(|(_, key, ..)| key.starts_with(MARKER_PREFIX))
        {
            self.engine.keyspace().lock(Stripes::ALL, *db).remove(key);
        }
    }
}
