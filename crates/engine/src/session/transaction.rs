//! `MULTI`, `EXEC` and `WATCH`.

use std::{collections::BTreeMap, sync::atomic::Ordering::Relaxed};

use holdover_commands::Error;
use holdover_keyspace::{Stripes, View};

use super::{
    Session,
    requests::{Incoming, Kept, RequestList},
};
use crate::{
    catalog::{Action, Entry, entry},
    host::EngineHost,
    writes::Demand,
};

const MAX_QUEUE_BYTES: usize = 1 << 30;
const MAX_WATCHED: usize = 1 << 20;

pub(crate) const COMMANDS: &[Entry] = &[
    entry("multi", 1, Action::Immediate(multi)),
    entry("exec", 1, Action::Immediate(exec)),
    entry("discard", 1, Action::Immediate(discard)),
    Entry {
        keys: holdover_commands::Keys::ALL,
        ..entry("watch", -2, Action::Immediate(watch))
    },
    entry("unwatch", 1, Action::Session(unwatch)),
];

/// What has been queued since `MULTI`.
#[derive(Default)]
pub(crate) struct Transaction {
    pub requests: RequestList,
    /// What its writes need together, if it has any.
    pub demand: Option<Demand>,
    /// A command was rejected, so `EXEC` will be too.
    pub is_doomed: bool,
}

/// The watched keys with their databases, and whether each existed then.
pub(crate) type Watched = BTreeMap<(usize, Box<[u8]>), bool>;

fn multi(session: &mut Session, _: &[&[u8]]) -> Result<(), Error> {
    if session.transaction.is_some() {
        return Err(Error::new("ERR MULTI calls can not be nested"));
    }
    session.transaction = Some(Transaction::default());
    session.reply.ok();
    Ok(())
}

fn discard(session: &mut Session, args: &[&[u8]]) -> Result<(), Error> {
    session
        .transaction
        .take()
        .ok_or(Error::new("ERR DISCARD without MULTI"))?;
    unwatch(session, args)
}

fn exec(session: &mut Session, _: &[&[u8]]) -> Result<(), Error> {
    let transaction = session
        .transaction
        .take()
        .ok_or(Error::new("ERR EXEC without MULTI"))?;
    let result = if transaction.is_doomed {
        Err(Error::new(
            "EXECABORT Transaction discarded because of previous errors.",
        ))
    } else {
        session.run_transaction(&transaction).map_err(aborted)
    };
    session.unwatch();
    result
}

pub(crate) fn aborted(cause: Error) -> Error {
    let cause = cause.text("exec");
    let cause = cause.strip_prefix("ERR ").unwrap_or(&cause);
    Error::new(format!(
        "EXECABORT Transaction discarded because of: {cause}"
    ))
}

fn watch(session: &mut Session, args: &[&[u8]]) -> Result<(), Error> {
    if session.transaction.is_some() {
        return Err(Error::new("ERR WATCH inside MULTI is not allowed"));
    }
    if session.watched.len() + args.len() - 1 > MAX_WATCHED {
        return Err(Error::new(format!(
            "ERR a client may watch at most {MAX_WATCHED} keys"
        )));
    }
    let (engine, db) = (&session.engine, session.db);
    for key in &args[1..] {
        session
            .watched
            .entry((db, (*key).into()))
            .or_insert_with(|| {
                let mut view = engine.keyspace.lock_key(engine.keyspace.hash(key), db);
                let exists = view.peek(key).is_some();
                // A key that had already expired goes now, before its going could count as a change.
                engine.report(&mut view);
                engine.watches.add(db, key, &session.client, exists);
                exists
            });
    }
    session.reply.ok();
    Ok(())
}

fn unwatch(session: &mut Session, _: &[&[u8]]) -> Result<(), Error> {
    session.unwatch();
    session.reply.ok();
    Ok(())
}

impl Session {
    pub(crate) fn unwatch(&mut self) {
        for (db, key) in std::mem::take(&mut self.watched).into_keys() {
            self.engine.watches.remove(db, &key, &self.client);
        }
        self.client.is_watch_broken.store(false, Relaxed);
    }

    /// Refuses a command before it runs or is queued, which dooms an open transaction.
    pub(crate) fn reject(&mut self, name: &str, mut error: Error) {
        if name == "exec" {
            self.transaction = None;
            self.unwatch();
            error = aborted(error);
        } else if let Some(transaction) = &mut self.transaction {
            *transaction = Transaction {
                is_doomed: true,
                ..Transaction::default()
            };
        }
        self.fail(name, error);
    }

    pub(super) fn enqueue(&mut self, request: &Incoming) {
        match self.try_enqueue(request) {
            Ok(()) => self.reply.simple("QUEUED"),
            Err(error) => self.reject(request.name(), error),
        }
    }

    fn try_enqueue(&mut self, request: &Incoming) -> Result<(), Error> {
        let transaction = self.transaction.get_or_insert_default();
        if matches!(request.name(), "shutdown" | "save" | "sync" | "psync") {
            return Err(Error::new("ERR Command not allowed inside a transaction"));
        }
        if transaction.requests.bytes() + request.raw.len() > MAX_QUEUE_BYTES {
            return Err(Error::new("ERR a transaction may queue at most 1 GiB"));
        }
        if let Some(entry) = request.entry.filter(|entry| entry.flags.writes) {
            let demand = Demand::of(entry, request.raw.len());
            // With an upstream, that is where the transaction will most likely run.
            if self.settings.upstream.is_none() {
                self.engine.admit_write(demand)?;
            }
            transaction.demand = Some(
                transaction
                    .demand
                    .map_or(demand, |earlier| earlier.and(demand)),
            );
        }
        if !transaction.is_doomed {
            transaction.requests.push(request.entry, request.args);
        }
        Ok(())
    }

    /// Runs a whole transaction on this node's keyspace, or refuses all of it.
    pub(crate) fn run_transaction(&mut self, transaction: &Transaction) -> Result<(), Error> {
        let (engine, client) = (self.engine.clone(), self.client.clone());
        transaction
            .demand
            .map_or(Ok(()), |demand| engine.admit_write(demand))?;
        let requests: Vec<Kept> = transaction.requests.iter().collect();
        let mut view = engine.keyspace.lock(self.stripes_for(&requests), self.db);
        self.collect_mail();
        let held_mail = std::mem::replace(&mut self.holds_mail, true);
        self.is_in_exec = true;
        let mut host = EngineHost::new(&engine, Some(&client), &mut self.effects);
        let mut put_off = Vec::new();
        if self.is_watch_broken(&mut view, &mut host) {
            self.reply.null_array();
        } else {
            self.reply.array(requests.len());
            for request in requests.iter().map(Kept::request) {
                self.show_to_monitors(&request);
                match request.entry.map(|entry| entry.handler) {
                    Some(Action::Unlocked(_)) => put_off.push((self.reply.len(), request)),
                    Some(Action::Data { command, .. }) => {
                        view.select(self.db);
                        host.tracks_reads = self.tracks_reads();
                        let outcome = host.run(
                            &mut view,
                            &mut self.reply,
                            &mut self.effects,
                            command,
                            request.args,
                        );
                        self.tally.count_command(outcome.failed);
                    }
                    _ => self.run_own(&request),
                }
                self.enforce_output_limit();
            }
        }
        host.finish(&mut view, &mut self.effects);
        drop(view);
        self.has_written |= host.has_written;
        self.run_put_off(&put_off);
        (self.holds_mail, self.is_in_exec) = (held_mail, false);
        Ok(())
    }

    fn stripes_for(&self, requests: &[Kept]) -> Stripes {
        let keyspace = &self.engine.keyspace;
        let watched = self.watched.keys().map(|(_, key)| keyspace.hash(key));
        let watched = watched.fold(Stripes::NONE, Stripes::with);
        requests.iter().fold(watched, |stripes, kept| {
            kept.request().add_stripes(keyspace, stripes)
        })
    }

    /// A key or field that expired unnoticed has changed too, on a replica as well.
    pub(crate) fn is_watch_broken(&mut self, view: &mut View, host: &mut EngineHost) -> bool {
        let has_come_or_gone = self.watched.iter().any(|((db, key), existed)| {
            view.select(*db);
            view.peek(key).is_some() != *existed
        });
        host.settle(view, &mut self.effects);
        has_come_or_gone || self.client.is_watch_broken.load(Relaxed)
    }

    /// Runs the commands that had to wait for the stripes, each replying at its offset.
    fn run_put_off(&mut self, put_off: &[(usize, Incoming)]) {
        let Some((first, _)) = put_off.first() else {
            return;
        };
        let buffer = self.reply.buffer_mut();
        let later = buffer.split_off(buffer.len().min(*first));
        let ends = put_off[1..]
            .iter()
            .map(|(offset, _)| offset.saturating_sub(*first))
            .chain([later.len()]);
        for ((offset, request), end) in put_off.iter().zip(ends) {
            self.run_own(request);
            // The range is amiss only if the output was dropped for passing its limit.
            self.reply.raw(
                later
                    .get(offset.saturating_sub(*first)..end)
                    .unwrap_or_default(),
            );
            self.enforce_output_limit();
        }
    }
}
