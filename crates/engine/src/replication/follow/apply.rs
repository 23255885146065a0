//! Runs a primary's stream.

use holdover_commands::{Effects, Error, args};
use holdover_keyspace::{Expiry, KeyHash, Stripes};
use holdover_resp::{Batch, Reply, RequestParser};
use smallvec::SmallVec;

use super::{Ending, Follower};
use crate::{
    catalog::{Action, CATALOG},
    host::EngineHost,
    session::{
        requests::{Incoming, Kept, RequestList},
        unknown,
    },
};

/// How much of the stream an open transaction may take.
const MAX_TRANSACTION_BYTES: usize = 4 << 30;

pub(super) struct Applier<'e> {
    follower: Follower<'e>,
    parser: RequestParser,
    db: usize,
    /// What has come since `MULTI`.
    transaction: Option<RequestList>,
    /// The bytes of the stream that have been read and have not yet taken effect.
    unapplied: Vec<u8>,
    reply: Reply,
    effects: Effects,
    /// The primary waits for this node's offset.
    pub owes_acknowledgement: bool,
}

/// Names the command and its key, never a value.
fn cannot_run(request: &Incoming, why: &str) -> Ending {
    let quote = |text: &[u8]| Error::quote(text).escape_debug().to_string();
    let key = request
        .keys()
        .next()
        .map(|key| format!(" on the key \"{}\"", quote(key)))
        .unwrap_or_default();
    Ending::Stopped(format!(
        "it sent {}{key}, which {why}",
        quote(request.args[0]).to_uppercase()
    ))
}

fn check_runnable(request: &Incoming) -> Result<(), Ending> {
    match request
        .entry
        .filter(|entry| entry.accepts(request.args.len()))
        .map(|entry| entry.handler)
    {
        Some(Action::Data { .. } | Action::Plain(_)) => Ok(()),
        Some(_) if matches!(request.name(), "select" | "replconf") => Ok(()),
        // Such as `FUNCTION FLUSH`, which leaves nothing to do here.
        None if unknown::answer(request.args, &mut Reply::default()).is_ok() => Ok(()),
        _ => Err(cannot_run(request, "holdover does not implement")),
    }
}

impl<'e> Applier<'e> {
    pub fn new(follower: Follower<'e>, db: usize) -> Self {
        let (transaction, unapplied, reply, effects) = Default::default();
        // A primary that has sent a snapshot holds the stream back until the first acknowledgement.
        Self {
            follower,
            parser: RequestParser::new(),
            db,
            transaction,
            unapplied,
            reply,
            effects,
            owes_acknowledgement: true,
        }
    }

    /// Runs the whole commands in `input`, and returns how many bytes they took.
    pub fn apply(&mut self, input: &[u8]) -> Result<usize, Ending> {
        let engine = self.follower.engine;
        let (mut batch, mut consumed) = (Batch::new(), 0);
        loop {
            let rest = &input[consumed..];
            let covered = self.parser.parse(rest, true, &mut batch);
            let covered = covered
                .map_err(|error| Ending::Stopped(format!("its stream is unreadable: {error}")))?;
            if covered == 0 {
                return Ok(consumed);
            }
            let bytes = self.unapplied.len() + covered;
            engine
                .persistence
                .check_writable(bytes)
                .map_err(|error| Ending::Failed(error.text("").into()))?;
            let keys = batch.iter().filter_map(|request| request.args.get(1));
            let hashes: SmallVec<[KeyHash; Batch::CAPACITY]> =
                keys.map(|key| engine.keyspace.hash(key)).collect();
            engine.keyspace.prefetch(self.db, &hashes);
            let mut start = 0;
            for request in batch.iter() {
                self.unapplied.extend_from_slice(
                    &rest[std::mem::replace(&mut start, request.end)..request.end],
                );
                let (args, raw) = (request.args, request.raw);
                self.take(Incoming {
                    entry: CATALOG.get(args[0]),
                    args,
                    raw,
                    first_hash: None,
                })?;
            }
            self.unapplied.extend_from_slice(&rest[start..covered]);
            consumed += covered;
        }
    }

    fn take(&mut self, request: Incoming) -> Result<(), Ending> {
        match (request.name(), &mut self.transaction) {
            ("multi", None) => self.transaction = Some(RequestList::default()),
            ("exec", Some(_)) => {
                let queue = self.transaction.take().unwrap_or_default();
                let kept: Vec<Kept> = queue.iter().collect();
                self.run_together(&kept.iter().map(Kept::request).collect::<Vec<_>>())?;
            }
            (_, Some(_)) if self.unapplied.len() > MAX_TRANSACTION_BYTES => {
                return Err(Ending::Stopped(
                    "it sent a transaction of more than 4 GiB".into(),
                ));
            }
            (_, Some(queue)) => queue.push(request.entry, request.args),
            (_, None) => self.run_together(&[request])?,
        }
        Ok(())
    }

    /// Runs commands as one step, for readers, the journal and this node's own replicas alike.
    fn run_together(&mut self, requests: &[Incoming]) -> Result<(), Ending> {
        let engine = self.follower.engine;
        requests.iter().try_for_each(check_runnable)?;
        let stripes = requests.iter().fold(Stripes::NONE, |stripes, request| {
            request.add_stripes(&engine.keyspace, stripes)
        });
        let mut view = engine.keyspace.lock(stripes, self.db);
        if !self.follower.is_current() {
            return Err(Ending::Dismissed);
        }
        // The primary has judged the deadlines, and sends a delete for each that passes.
        view.set_expiry(Expiry::Suspend);
        let mut host = EngineHost::new(engine, None, &mut self.effects);
        let outcome = requests.iter().try_for_each(|request| {
            self.reply.clear();
            match request.entry.map(|entry| entry.handler) {
                Some(Action::Data { command, .. }) => {
                    host.run(
                        &mut view,
                        &mut self.reply,
                        &mut self.effects,
                        command,
                        request.args,
                    );
                }
                Some(Action::Plain(handler)) => {
                    handler(engine, &mut self.reply, request.args)
                        .unwrap_or_else(|error| error.write("", &mut self.reply));
                }
                _ if request.name() == "select" => {
                    let no_such = |_| {
                        cannot_run(
                            request,
                            &format!(
                                "names a database that holdover lacks: {}",
                                request.args[1].escape_ascii()
                            ),
                        )
                    };
                    view.select(args::database(request.args[1]).map_err(no_such)?);
                }
                _ => {
                    self.owes_acknowledgement |= request
                        .args
                        .get(1)
                        .is_some_and(|option| args::is(option, "getack"))
                }
            }
            match self.reply.as_bytes() {
                [b'-', error @ ..] => Err(cannot_run(
                    request,
                    &format!(
                        "failed here: {}",
                        String::from_utf8_lossy(error.trim_ascii())
                    ),
                )),
                _ => Ok(()),
            }
        });
        // Replicas get the primary's own bytes, so the effects are for the journal alone.
        if !self.effects.is_empty() {
            engine.persistence.record(self.effects.as_bytes());
            self.effects.clear();
        }
        host.finish(&mut view, &mut self.effects);
        outcome?;
        self.db = view.db();
        let mut state = self.follower.state()?;
        state.history.db = Some(self.db);
        state.append(&self.unapplied);
        self.unapplied.clear();
        self.unapplied.shrink_to(64 << 10);
        Ok(())
    }
}
