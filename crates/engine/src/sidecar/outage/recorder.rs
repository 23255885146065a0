//! Turning what commands do here into changes that replay can judge and apply.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use holdover_commands::args::Timing;
use holdover_commands::{Class, Effects};
use holdover_keyspace::{Millis, OWN, View};
use holdover_resp::parse_integer;

use super::SidecarError;
use super::fields;
use super::found::{Found, Known};
use super::record::{Act, Before, Change, Image, Seen};
use crate::sidecar::copies::note;
use crate::sidecar::handling::Leaves;
use crate::sidecar::job::Step;
use crate::sidecar::state::Turn;

struct Touched {
    /// Its latest change in this job.
    change: usize,
    /// That change replaced the key, so what the job does to it afterwards is folded in.
    is_replaced: bool,
}

/// Collects the changes of one job.
#[derive(Default)]
pub(super) struct Recorder {
    changes: Vec<Change<'static>>,
    touched: HashMap<(usize, Box<[u8]>), Touched>,
    /// A read took a key that is not held for missing.
    pub has_guessed: bool,
}

/// The deadline that a command asks for; the outer `None` if it asks for none.
fn asked_deadline(step: &Step, now: Millis) -> Option<Option<Millis>> {
    let (timing, number) = match step.name() {
        "persist" => return Some(None),
        "getex" if step.has_option(2, "persist") => return Some(None),
        "getex" => (Timing::named(step.args.get(2)?)?, 3),
        "expire" => (Timing::Ex, 2),
        "pexpire" => (Timing::Px, 2),
        "expireat" => (Timing::ExAt, 2),
        _ => (Timing::PxAt, 2),
    };
    timing
        .deadline(parse_integer(step.args.get(number)?)?, now)
        .ok()
        .map(Some)
}

/// What a step leaves for replay, unless it only reads. A deadline that has passed is a delete.
fn leaves_of(step: &Step, view: &View) -> Option<Leaves> {
    let (_, handling) = step.data().filter(|_| step.changes_data())?;
    let deletes = || {
        asked_deadline(step, view.now())
            .flatten()
            .is_some_and(|deadline| view.has_passed(deadline))
    };
    Some(if handling.leaves == Leaves::Deadline && deletes() {
        Leaves::Outcome
    } else {
        handling.leaves
    })
}

/// Whether a decision's reply rests on the key being missing.
fn answers_missing(step: &Step) -> bool {
    matches!(step.class(), Some(Class::Decision))
        && !step.name().ends_with("store")
        && !matches!(step.name(), "rename" | "bitop" | "sort")
}

impl Recorder {
    fn last_change(&self, db: usize, key: &[u8]) -> Option<&Change<'static>> {
        (!self.touched.is_empty())
            .then(|| self.touched.get(&(db, key.into())))?
            .map(|touched| &self.changes[touched.change])
    }

    /// Brings a step's keys into the view, and notes how it finds them.
    pub fn look_before(
        &self,
        turn: &mut Turn,
        view: &mut View,
        step: &Step,
    ) -> Result<Vec<Found>, SidecarError> {
        let leaves = leaves_of(step, view);
        step.keys()
            .map(|key| {
                Found::of(
                    turn,
                    view,
                    step,
                    key,
                    leaves,
                    self.last_change(step.db, key),
                )
            })
            .collect()
    }

    /// Notes what a step did. `changed` has the keys that it changed here, `intents` what it intends.
    pub fn look_after(
        &mut self,
        turn: &mut Turn,
        view: &mut View,
        step: &Step,
        found: Vec<Found>,
        changed: &[Box<[u8]>],
        intents: &[u8],
    ) {
        let leaves = leaves_of(step, view);
        // A plain write is for the upstream even where it changed nothing here.
        let is_plain = matches!(step.class(), Some(Class::Write));
        let changed: foldhash::HashSet<&[u8]> = changed.iter().map(|key| &**key).collect();
        let mut done = foldhash::HashSet::default();
        for (key, mut found) in step.keys().zip(found).filter(|(key, _)| done.insert(*key)) {
            let is_for_upstream = is_plain || changed.contains(key);
            if leaves.is_none() || step.name() == "getex" || answers_missing(step) {
                self.note_guess(turn, view, key, &mut found);
            }
            match leaves {
                Some(Leaves::Outcome) if is_for_upstream => self.push(turn, view, key, found, None),
                Some(Leaves::Deadline) if is_for_upstream && found.known != Known::Absence => {
                    if let Some(deadline) = asked_deadline(step, view.now()) {
                        self.push(turn, view, key, found, Some((Act::Deadline, deadline)));
                    }
                }
                Some(Leaves::Edit) => {
                    let mut commands = Vec::new();
                    for intent in Effects::decode(intents)
                        .flatten()
                        .filter(|intent| intent.args.get(1) == Some(&key))
                    {
                        Effects::encode(&mut commands, step.db, &intent.args);
                    }
                    if intents.is_empty() && is_for_upstream {
                        Effects::encode(&mut commands, step.db, &step.args);
                    }
                    if !commands.is_empty() {
                        self.push_edit(turn, view, step, key, found, commands);
                    }
                }
                _ => {}
            }
        }
    }

    /// Remembers that a client was told "missing", since what it then sets rests on that belief.
    fn note_guess(&mut self, turn: &Turn, view: &mut View, key: &[u8], found: &mut Found) {
        self.has_guessed |= matches!(found.known, Known::Part | Known::Guess | Known::Nothing);
        if found.known == Known::Nothing {
            found.before.seen = Seen::Guessed;
            if !view.contains(key) {
                view.set_placeholder(
                    key,
                    note::GUESSED,
                    None,
                    turn.state.shards[turn.sidecar.gates.shard_of(key)]
                        .epoch
                        .unchecked(),
                );
            }
        }
    }

    fn push_edit(
        &mut self,
        turn: &Turn,
        view: &mut View,
        step: &Step,
        key: &[u8],
        found: Found,
        commands: Vec<u8>,
    ) {
        let (old_deadline, identity) = (
            found.blind_deadline.or(found.before.deadline),
            found.before.identity,
        );
        if found.blind_deadline.is_some()
            && view.peek(key).is_some_and(|item| item.deadline().is_none())
        {
            view.set_deadline(key, found.blind_deadline);
        }
        let commands = fields::surround(
            commands,
            &found.expiring_fields,
            view.db(),
            key,
            view.peek(key),
        );
        // Only `INCREX` both edits a key and moves its deadline, which may be into the past.
        let if_gone = if step.name() == "increx" {
            Some(view.now() - 1)
        } else {
            old_deadline
        };
        let new_deadline = view.peek(key).map_or(if_gone, |item| item.deadline());
        self.push(
            turn,
            view,
            key,
            found,
            Some((Act::Edit(commands.into()), old_deadline)),
        );
        if new_deadline != old_deadline {
            let before = Before {
                seen: Seen::Collection,
                deadline: old_deadline,
                identity,
                base: None,
            };
            let known = if self
                .last_change(view.db(), key)
                .is_some_and(|change| change.is_whole)
            {
                Known::Value
            } else {
                Known::Part
            };
            self.push(
                turn,
                view,
                key,
                Found {
                    known,
                    before,
                    blind_deadline: None,
                    expiring_fields: Vec::new(),
                },
                Some((Act::Deadline, new_deadline)),
            );
        }
    }

    /// Adds a change. With no `edit` the key is replaced, by whatever it holds when the job ends.
    fn push(
        &mut self,
        turn: &Turn,
        view: &mut View,
        key: &[u8],
        found: Found,
        edit: Option<(Act<'static>, Option<Millis>)>,
    ) {
        let (db, is_replaced) = (view.db(), edit.is_none());
        let touched = Touched {
            change: self.changes.len(),
            is_replaced,
        };
        let earlier = match self.touched.entry((db, key.into())) {
            Entry::Occupied(known) if known.get().is_replaced => return,
            Entry::Occupied(mut known) => {
                known.insert(touched);
                Some(turn.state.backlog.next_position())
            }
            Entry::Vacant(place) => {
                place.insert(touched);
                turn.state
                    .backlog
                    .find(db, key)
                    .map(|pending| pending.last_record)
            }
        };
        let had_value = matches!(found.known, Known::Value | Known::Part);
        let (act, deadline) = edit.unwrap_or((Act::Delete, None));
        self.changes.push(Change {
            db: db as u8,
            key: key.to_vec().into(),
            act,
            deadline,
            is_whole: is_replaced || matches!(found.known, Known::Value | Known::Absence),
            builds_on: earlier.filter(|_| had_value && !is_replaced),
            starts_life: is_replaced || !(had_value || found.blind_deadline.is_some()),
            before: found.before,
        });
    }

    /// Journals the job's changes as one record. False if it made none.
    pub fn finish(mut self, turn: &mut Turn, view: &mut View, was_in_flight: bool) -> bool {
        for ((db, key), touched) in &self.touched {
            view.select(*db);
            let change = &mut self.changes[touched.change];
            match view.peek(key) {
                Some(item) if touched.is_replaced => {
                    (change.act, change.deadline) =
                        (Act::Set(Image::of(item.content())), item.deadline())
                }
                Some(_) => {}
                None if change.is_whole => drop(view.forget(key)),
                None => continue,
            }
            view.set_mark(key, OWN);
        }
        let has_changes = !self.changes.is_empty();
        if has_changes {
            turn.state
                .backlog
                .append(self.changes, view.now(), turn.state.cut_at, was_in_flight);
        }
        has_changes
    }
}
