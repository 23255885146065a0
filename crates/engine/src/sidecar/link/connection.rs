//! A connection's queue of bytes to send and of replies to expect.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use holdover_commands::script::Sha;
use holdover_keyspace::Millis;
use holdover_resp::{FrameScanner, ProtocolError, Reply, encode_command};

use super::replies::integer;
use super::{ConnectionId, LinkAction};
use crate::clients::Client;
use crate::sidecar::copies::{Fill, ShortKey, Wrap};
use crate::sidecar::job::Job;
use crate::sidecar::mailbox::ReplyTo;
use crate::sidecar::outage::Lane;
use crate::sidecar::requests::Requests;

pub(in crate::sidecar) enum Role {
    Shared,
    /// One session's, while it watches or blocks.
    Private,
    Subscriber(Arc<Client>),
    Mirror,
}

/// What else the reply to a job is good for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::sidecar) enum Bonus {
    None,
    /// It is a `GET`, sent at this time just after a `PTTL`, so its value becomes a copy.
    Fills(Millis),
    /// It went in a transaction with a `PTTL` after it, so it can be applied to a copy.
    Wrapped(Wrap),
    /// It goes to the next [`Expect::Release`], by when the invalidations that it caused have come.
    HeldBack,
}

/// What a reply will be the reply to.
pub(in crate::sidecar) enum Expect {
    /// Something whose outcome does not matter.
    Nothing,
    /// `MULTI` or a command after it.
    Queued,
    Answer(Job, Bonus),
    /// A `PING`, after which this answer is given.
    Release(Option<Box<(Job, Reply)>>),
    /// The `PTTL` that starts tracking a string and goes before its `GET`.
    Ttl,
    Fill(Fill),
    Barrier(super::barrier::Barrier),
    Probe,
    Time(Millis),
    Topology,
    /// `COMMAND LIST`, after which an empty answer is given.
    Commands(ReplyTo),
    Handshake,
    /// The `HELLO` or `CLIENT TRACKING` of a connection that is not shared.
    Setup,
    Replay(Lane),
    MirrorScan,
    /// The `PING` after a change of subscriptions.
    Subscribed(Option<ReplyTo>),
}

impl Expect {
    /// Whether the reply is to become, or to change, the copy of a key that `is_it` picks.
    pub fn makes_copy_of(&self, is_it: impl FnOnce(&[u8]) -> bool) -> bool {
        match self {
            Self::Fill(fill) => is_it(&fill.key),
            Self::Answer(job, Bonus::Fills(_) | Bonus::Wrapped(_)) => is_it(job.steps()[0].args[1]),
            _ => false,
        }
    }

    /// Keeps the reply from being taken for the key's present value.
    pub fn spoil(&mut self) {
        match self {
            Self::Fill(fill) => fill.is_spoiled = true,
            Self::Answer(_, bonus @ Bonus::Fills(_)) => *bonus = Bonus::None,
            Self::Answer(_, Bonus::Wrapped(wrap)) => wrap.is_spoiled = true,
            _ => {}
        }
    }
}

pub(in crate::sidecar) struct Connection {
    pub role: Role,
    pub shard: usize,
    /// What is to be sent: these pieces, and then `output`.
    pieces: Vec<Bytes>,
    output: Vec<u8>,
    pub expected: VecDeque<Expect>,
    scanner: FrameScanner,
    /// `None` after a transaction that may have selected another.
    pub db: Option<usize>,
    /// The scripts that were loaded over it.
    pub scripts: HashSet<Sha>,
    /// Since when a reply is owed and nothing has come.
    pub silent_since: Millis,
    /// The reply to the last [`Expect::Ttl`], unless its key has changed since.
    pub ttl: Option<i64>,
    /// The key whose next invalidation, if it comes before any reply, is for a write already applied.
    pub own_invalidation: Option<ShortKey>,
    /// The tracking client of the last job, if that may have read a key after writing it.
    pub last_reader: Option<Arc<Client>>,
    /// The first error among the replies that lead up to an answer.
    pub early_error: Option<Vec<u8>>,
    /// The upstream has said that it cannot serve. The link is kept until each job has its reply,
    /// which tells whether it ran.
    pub ailment: Option<String>,
    /// The jobs whose replies came since then, each with whether it may have run.
    pub unserved: Vec<(Job, bool)>,
}

impl Connection {
    #[inline]
    pub fn send(&mut self, args: &[&[u8]], expect: Expect) {
        self.write(args);
        self.expected.push_back(expect);
    }

    /// The caller adds what to expect, if a reply will come.
    #[inline]
    pub fn write(&mut self, args: &[impl AsRef<[u8]>]) {
        encode_command(&mut self.output, args);
    }

    /// As `write`, for requests that are already encoded.
    #[inline]
    pub fn write_raw(&mut self, requests: &[u8]) {
        self.output.extend_from_slice(requests);
    }

    /// As `write_raw`, without copying long requests.
    #[inline]
    pub fn write_requests(&mut self, requests: &Requests) {
        match requests {
            Requests::Short(bytes) => self.write_raw(bytes),
            Requests::Long(bytes) => {
                self.seal_output();
                self.pieces.push(Bytes::from_owner(bytes.clone()));
            }
        }
    }

    fn seal_output(&mut self) {
        const KEPT_BYTES: usize = 64 << 10;
        if !self.output.is_empty() {
            let fresh = Vec::with_capacity(self.output.len().min(KEPT_BYTES));
            self.pieces
                .push(std::mem::replace(&mut self.output, fresh).into());
        }
    }

    #[inline]
    pub fn select(&mut self, db: usize) {
        if self.db.replace(db) != Some(db) {
            self.send(
                &[b"SELECT", itoa::Buffer::new().format(db).as_bytes()],
                Expect::Nothing,
            );
        }
    }

    /// Takes whole replies off `input` up to the first that concerns more than this connection.
    #[inline]
    pub(super) fn next_reply<'a>(
        &mut self,
        input: &mut &'a [u8],
    ) -> Result<Option<&'a [u8]>, ProtocolError> {
        while let Some(length) = self.scanner.scan(input)? {
            let reply;
            (reply, *input) = input.split_at(length);
            if reply[0] == b'>' || !self.absorb(reply) {
                return Ok(Some(reply));
            }
        }
        Ok(None)
    }

    /// Notes what a reply means for the connection. True if that was all there is to it.
    #[inline]
    fn absorb(&mut self, reply: &[u8]) -> bool {
        (self.own_invalidation, self.last_reader) = (None, None);
        let is_first_error = reply[0] == b'-' && self.early_error.is_none();
        if reply.starts_with(b"-NOSCRIPT") {
            self.scripts.clear();
        }
        match self.expected.front() {
            // A subscription is confirmed by a push, so its error is the only reply that it has.
            Some(Expect::Subscribed(_)) if is_first_error && reply.starts_with(b"-NOPERM") => {
                self.early_error = Some(reply.to_vec());
                return true;
            }
            Some(Expect::Queued) if is_first_error => self.early_error = Some(reply.to_vec()),
            Some(Expect::Queued | Expect::Nothing) => {}
            Some(Expect::Ttl) => self.ttl = integer(reply),
            _ => return false,
        }
        self.expected.pop_front();
        true
    }

    pub fn jobs(&self) -> impl Iterator<Item = &Job> {
        self.expected.iter().filter_map(|expect| {
            if let Expect::Answer(job, _) = expect {
                Some(job)
            } else {
                None
            }
        })
    }
}

#[derive(Default)]
pub(in crate::sidecar) struct Connections {
    open: HashMap<ConnectionId, Connection>,
    last_id: ConnectionId,
    actions: Vec<LinkAction>,
    /// Those that may have output.
    written: Vec<ConnectionId>,
    /// Reads wait for a barrier that has not been sent.
    pub wants_barrier: bool,
}

impl Connections {
    pub fn open(
        &mut self,
        role: Role,
        shard: usize,
        node: Option<String>,
        now: Millis,
    ) -> ConnectionId {
        self.last_id += 1;
        let connection = Connection {
            role,
            shard,
            pieces: Vec::new(),
            output: Vec::new(),
            expected: VecDeque::new(),
            scanner: FrameScanner::new(),
            db: Some(0),
            scripts: HashSet::default(),
            silent_since: now,
            ttl: None,
            own_invalidation: None,
            last_reader: None,
            early_error: None,
            ailment: None,
            unserved: Vec::new(),
        };
        self.open.insert(self.last_id, connection);
        self.actions.push(LinkAction::Connect {
            id: self.last_id,
            node,
        });
        self.last_id
    }

    pub fn close(&mut self, id: ConnectionId) -> Option<Connection> {
        let connection = self.open.remove(&id)?;
        self.actions.push(LinkAction::Close(id));
        Some(connection)
    }

    #[inline]
    pub fn get(&mut self, id: ConnectionId) -> Option<&mut Connection> {
        self.open.get_mut(&id)
    }

    /// An open connection, to send on.
    #[inline]
    pub fn writer(&mut self, id: ConnectionId, now: Millis) -> &mut Connection {
        let connection = self
            .open
            .get_mut(&id)
            .expect("only open connections are written to");
        if connection.output.is_empty() {
            self.written.push(id);
        }
        if connection.expected.is_empty() {
            connection.silent_since = now;
        }
        connection
    }

    /// The connections that `is_wanted` picks, oldest first.
    pub fn find(&self, is_wanted: impl Fn(&Connection) -> bool) -> Vec<ConnectionId> {
        let mut ids: Vec<_> = self
            .open
            .iter()
            .filter(|(_, connection)| is_wanted(connection))
            .map(|(&id, _)| id)
            .collect();
        ids.sort_unstable();
        ids
    }

    pub fn request_sync(&mut self) {
        self.actions.push(LinkAction::Sync);
    }

    pub(super) fn restart_silences(&mut self, now: Millis) {
        self.open
            .values_mut()
            .for_each(|connection| connection.silent_since = now);
    }

    #[inline]
    pub fn has_actions(&self) -> bool {
        self.wants_barrier || !self.written.is_empty() || !self.actions.is_empty()
    }

    pub(super) fn take_actions(&mut self, actions: &mut Vec<LinkAction>) {
        actions.append(&mut self.actions);
        for id in self.written.drain(..) {
            if let Some(connection) = self.open.get_mut(&id) {
                connection.seal_output();
                let pieces = std::mem::take(&mut connection.pieces);
                actions.extend((!pieces.is_empty()).then_some(LinkAction::Send(id, pieces)));
            }
        }
    }
}
