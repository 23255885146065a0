//! Turning what commands do here into changes that replay can judge and apply.

use foldhash::HashMap;
use holdover_commands::args::Timing;
use holdover_commands::{Class, Effects};
use holdover_keyspace::{Item, Millis, OWN, View};
use holdover_resp::parse_integer;
use smallvec::SmallVec;

use super::SidecarError;
use super::fields;
use super::found::{Found, Known};
use super::record::{Act, Before, Change, Image, Seen};
use crate::sidecar::copies::note;
use crate::sidecar::handling::Leaves;
use crate::sidecar::job::Step;
use crate::sidecar::state::{State, Turn};

/// The keys that a command has changed here.
pub(super) type Changed = SmallVec<[SmallVec<[u8; 64]>; 1]>;

/// A step that is about to run, and how it finds each of its keys.
pub(super) struct Outset<'a> {
    /// What it leaves for replay, unless it only reads.
    leaves: Option<Leaves>,
    /// It is for the upstream even where it changes nothing here.
    is_plain: bool,
    /// Its reply tells a client whether a key is missing.
    may_guess: bool,
    keys: SmallVec<[(&'a [u8], Found); 1]>,
}

/// Collects the changes of one job.
#[derive(Default)]
pub(super) struct Recorder {
    /// One that replaces its key stands as a delete until the job ends, and later ones are folded into it.
    changes: Vec<Change<'static>>,
    /// Each key's latest among all changes but the last. Most jobs make only one.
    places: Option<HashMap<(u8, Vec<u8>), usize>>,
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

impl Outset<'_> {
    pub fn of(step: &Step, view: &View) -> Self {
        let class = step.class();
        let deletes = || {
            asked_deadline(step, view.now())
                .flatten()
                .is_some_and(|deadline| view.has_passed(deadline))
        };
        let leaves = match step.data().map(|(_, handling)| handling.leaves) {
            _ if !step.writes() || matches!(class, Some(Class::Read)) => None,
            Some(Leaves::Deadline) if deletes() => Some(Leaves::Outcome),
            leaves => leaves,
        };
        let name = step.name();
        let decides_by_absence = matches!(class, Some(Class::Decision))
            && !name.ends_with("store")
            && !matches!(name, "rename" | "bitop" | "sort");
        Self {
            leaves,
            is_plain: matches!(class, Some(Class::Write)),
            may_guess: leaves.is_none() || name == "getex" || decides_by_absence,
            keys: SmallVec::new(),
        }
    }
}

/// An edit's commands for one key: what it intends, or else the step itself if `is_for_upstream`.
fn edit_of(step: &Step, key: &[u8], intents: &[u8], is_for_upstream: bool) -> Vec<u8> {
    let mut commands = Vec::with_capacity(128);
    if intents.is_empty() && is_for_upstream {
        Effects::encode(&mut commands, step.db, &step.args);
    }
    for intent in Effects::decode(intents).flatten() {
        if intent.args.get(1) == Some(&key) {
            Effects::encode(&mut commands, step.db, &intent.args);
        }
    }
    commands
}

/// What a key holds now, if the change replaced it.
fn outcome_of<'v>(view: &'v mut View, change: &Change) -> Option<Item<'v>> {
    view.select(change.db.into());
    matches!(change.act, Act::Delete).then(|| view.peek(&change.key))?
}

impl Recorder {
    /// Where a key's latest change is.
    fn place_of(&self, db: usize, key: &[u8]) -> Option<usize> {
        let last = self.changes.last()?;
        if last.is_of(db, key) {
            return Some(self.changes.len() - 1);
        }
        self.places.as_ref()?.get(&(db as u8, key.into())).copied()
    }

    fn last_change(&self, db: usize, key: &[u8]) -> Option<&Change<'static>> {
        self.place_of(db, key).map(|place| &self.changes[place])
    }

    /// Brings a step's keys into the view, and notes how it finds them.
    pub fn look_before<'a>(
        &self,
        turn: &mut Turn,
        view: &mut View,
        step: &Step<'a>,
        outset: &mut Outset<'a>,
    ) -> Result<(), SidecarError> {
        for key in step.keys() {
            let own = self.last_change(step.db, key);
            let found = Found::of(turn, view, step, key, outset.leaves, own)?;
            outset.keys.push((key, found));
        }
        Ok(())
    }

    /// Notes what a step did. `changed` has the keys that it changed here, `intents` what it intends.
    pub fn look_after(
        &mut self,
        turn: &mut Turn,
        view: &mut View,
        step: &Step,
        outset: &mut Outset,
        changed: &mut Changed,
        intents: &[u8],
    ) {
        changed.sort_unstable();
        let first_place = self.changes.len();
        for (key, found) in &mut outset.keys {
            let key = *key;
            let is_named_again = self.place_of(step.db, key) >= Some(first_place);
            if is_named_again {
                continue;
            }
            let is_for_upstream =
                outset.is_plain || changed.binary_search_by(|other| other[..].cmp(key)).is_ok();
            if outset.may_guess {
                self.note_guess(turn, view, key, found);
            }
            match outset.leaves {
                Some(Leaves::Outcome) if is_for_upstream => {
                    self.push(view, key, found, Act::Delete, None);
                }
                Some(Leaves::Deadline) if is_for_upstream && found.known != Known::Absence => {
                    if let Some(deadline) = asked_deadline(step, view.now()) {
                        self.push(view, key, found, Act::Deadline, deadline);
                    }
                }
                Some(Leaves::Edit) => {
                    let commands = edit_of(step, key, intents, is_for_upstream);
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
                found.has_placeholder = true;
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
        found: &mut Found,
        commands: Vec<u8>,
    ) {
        let now = view.now();
        let old_deadline = found.blind_deadline.or(found.before.deadline);
        if found.blind_deadline.is_some()
            && view.peek(key).is_some_and(|item| item.deadline().is_none())
        {
            view.set_deadline(key, found.blind_deadline);
        }
        // Only `INCREX` both edits a key and moves its deadline, which may be into the past.
        let new_deadline = match step.name() {
            "increx" => view.peek(key).map_or(Some(now - 1), |item| item.deadline()),
            _ => old_deadline,
        };
        let commands = fields::surround(commands, &found.expiring_fields, view, key);
        self.push(view, key, found, Act::Edit(commands.into()), old_deadline);
        if new_deadline != old_deadline {
            (found.before.seen, found.before.deadline) = (Seen::Collection, old_deadline);
            found.earlier = Some(turn.state.backlog.next_position());
            found.known = if found.known.is_whole() {
                Known::Value
            } else {
                Known::Part
            };
            self.push(view, key, found, Act::Deadline, new_deadline);
        }
    }

    /// Adds a change, which takes what was seen from `found`. With [`Act::Delete`] the key is replaced,
    /// by whatever it holds when the job ends.
    fn push(
        &mut self,
        view: &mut View,
        key: &[u8],
        found: &mut Found,
        act: Act<'static>,
        deadline: Option<Millis>,
    ) {
        let (db, is_replaced) = (view.db(), matches!(act, Act::Delete));
        let is_whole = is_replaced || found.known.is_whole();
        if found.is_copy {
            view.set_mark(key, OWN);
        } else if found.has_placeholder && is_whole && !view.contains(key) {
            view.forget(key);
        }
        if self
            .last_change(db, key)
            .is_some_and(|earlier| matches!(earlier.act, Act::Delete))
        {
            return;
        }
        if let Some(last) = self.changes.last() {
            let places = self.places.get_or_insert_default();
            places.insert((last.db, last.key.to_vec()), self.changes.len() - 1);
        }
        let had_value = matches!(found.known, Known::Value | Known::Part);
        self.changes.push(Change {
            db: db as u8,
            key: key.to_vec().into(),
            act,
            deadline,
            is_whole,
            builds_on: found.earlier.filter(|_| had_value && !is_replaced),
            starts_life: is_replaced || !(had_value || found.blind_deadline.is_some()),
            before: Before {
                seen: std::mem::replace(&mut found.before.seen, Seen::Nothing),
                base: found.before.base.take(),
                ..found.before
            },
        });
    }

    /// Journals the job's changes as one record, if it made any.
    pub fn finish(self, state: &mut State, view: &mut View, was_in_flight: bool) {
        let (mut changes, now): (Vec<Change>, _) = (self.changes, view.now());
        let Some((last, others)) = changes.split_last_mut() else {
            return;
        };
        for change in others {
            if let Some(item) = outcome_of(view, change) {
                let image = Image::of(item.content()).into_owned();
                (change.act, change.deadline) = (Act::Set(image), item.deadline());
            }
        }
        // A view lends one value at a time, and the last goes from there straight to the journal.
        if let Some(item) = outcome_of(view, last) {
            (last.act, last.deadline) = (Act::Set(Image::of(item.content())), item.deadline());
        }
        state
            .backlog
            .append(changes, now, state.cut_at, was_in_flight);
    }
}
