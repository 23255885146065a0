//! From a new connection to a link: log in, learn who answers, and fence the old connections.

use holdover_commands::script::Sha;
use holdover_keyspace::Millis;
use holdover_resp::Frame;

use super::ConnectionId;
use super::connection::{Expect, Role};
use super::health::{Trouble, is_unavailable};
use super::shard::{Phase, Rights};
use crate::sidecar::state::Turn;

/// A user who may not kill connections gives a woken server this long to run what they had sent.
const UNFENCED_GRACE: Millis = 500;

/// The questions of the survey, in order. `SELECT` of each further database follows them.
#[derive(Clone, Copy)]
enum Question {
    Tracking,
    Ping,
    Info,
    Nonce,
    Multi,
    Discard,
    Commands,
    Slots,
    Clients,
    Probe,
    Rights,
}

enum Stage {
    Greeting,
    Surveying { own_id: i64, is_cluster: bool },
    Fencing { identity: u64 },
    Settling { identity: u64, until: Millis },
}

pub(super) struct Handshake {
    stage: Stage,
    replies: Vec<Vec<u8>>,
}

fn error_of<'a>(frame: &Frame<'a>) -> Option<std::borrow::Cow<'a, str>> {
    if let Frame::Error(text) = frame {
        Some(String::from_utf8_lossy(text))
    } else {
        None
    }
}

/// A script that exists only where this node put it, so its absence shows a restart or a failover.
fn nonce_script(identity: u64) -> String {
    format!("return 'holdover {identity:x}'")
}

impl Turn<'_> {
    /// Opens a connection and logs in. Connections that may write share a name, for fencing.
    pub(in crate::sidecar) fn open_connection(&mut self, index: usize, role: Role) -> ConnectionId {
        let name = match role {
            Role::Shared | Role::Private => self.connection_name(),
            Role::Subscriber(_) | Role::Mirror => self.connection_name() + "-listener",
        };
        let expect = if matches!(role, Role::Shared) {
            Expect::Handshake
        } else {
            Expect::Setup
        };
        let id = self.state.connections.open(
            role,
            index,
            self.state.shards[index].address.clone(),
            self.now,
        );
        let settings = self.engine.settings();
        let mut hello: Vec<&[u8]> = vec![b"HELLO", b"3", b"SETNAME", name.as_bytes()];
        if let Some(login) = &settings.upstream_login {
            hello.splice(
                2..2,
                [
                    "AUTH",
                    login.user.as_deref().unwrap_or("default"),
                    &login.password,
                ]
                .map(str::as_bytes),
            );
        }
        self.state
            .connections
            .writer(id, self.now)
            .send(&hello, expect);
        id
    }

    fn connection_name(&self) -> String {
        format!("holdover-{}", self.state.backlog.node())
    }

    pub(super) fn connect(&mut self, index: usize) {
        let id = self.open_connection(index, Role::Shared);
        let shard = &mut self.state.shards[index];
        shard.link = Some(id);
        shard.handshake = Some(Handshake {
            stage: Stage::Greeting,
            replies: Vec::new(),
        });
        shard.needs_fence |= !shard.was_reached && self.state.backlog.has_run_before();
    }

    pub(super) fn take_handshake_reply(&mut self, index: usize, reply: &[u8], is_last: bool) {
        let Some(handshake) = &mut self.state.shards[index].handshake else {
            return;
        };
        handshake.replies.push(reply.to_vec());
        if !is_last {
            return;
        }
        let raw = std::mem::take(&mut handshake.replies);
        let replies: Vec<Frame> = raw
            .iter()
            .map(|reply| Frame::parse(reply).map_or(Frame::Null, |(frame, _)| frame))
            .collect();
        let next = match handshake.stage {
            Stage::Greeting => self.survey(index, &replies[0]),
            Stage::Surveying { own_id, is_cluster } => {
                self.fence(index, &replies, own_id, is_cluster)
            }
            Stage::Fencing { identity } | Stage::Settling { identity, .. } => {
                let is_fenced = replies.iter().all(|reply| error_of(reply).is_none());
                Ok(Stage::Settling {
                    identity,
                    until: self.now + if is_fenced { 0 } else { UNFENCED_GRACE },
                })
            }
        };
        match (next, &mut self.state.shards[index].handshake) {
            (Ok(stage), Some(handshake)) => handshake.stage = stage,
            (Ok(_), None) => {}
            (Err((trouble, cause)), _) => self.break_link(index, trouble, &cause),
        }
        self.finish_handshake(index);
    }

    fn survey(&mut self, index: usize, hello: &Frame) -> Result<Stage, (Trouble, String)> {
        if let Some(error) = error_of(hello) {
            let is_passing =
                is_unavailable(error.as_bytes()) || error.contains("max number of clients");
            // An old server's "unknown command" error repeats the arguments, the password among them.
            let error = if error.contains("unknown command") {
                "it must be Redis 7.0 or newer, or Valkey".into()
            } else {
                error
            };
            return Err((
                if is_passing {
                    Trouble::Outage
                } else {
                    Trouble::Rejected
                },
                format!("the upstream said: {error}"),
            ));
        }
        let text = |name| {
            String::from_utf8_lossy(
                hello
                    .get(name)
                    .and_then(Frame::as_bytes)
                    .unwrap_or_default(),
            )
        };
        if text("version")
            .split('.')
            .next()
            .and_then(|major| major.parse::<u32>().ok())
            .is_none_or(|major| major < 7)
        {
            return Err((
                Trouble::Rejected,
                "the upstream must be Redis 7.0 or newer, or Valkey".to_owned(),
            ));
        }
        if text("mode") == "sentinel" {
            return Err((
                Trouble::Rejected,
                "the upstream is a Sentinel; name it as redis+sentinel://host:port/name".to_owned(),
            ));
        }
        let is_cluster = text("mode") == "cluster";
        // A replica may take writes, and then loses them.
        if !is_cluster && text("role") == "replica" {
            return Err((Trouble::Outage, "the upstream is a replica".to_owned()));
        }
        let shard = &self.state.shards[index];
        let probe = self
            .state
            .own_key(is_cluster.then_some(shard.first_slot), "probe");
        let nonce = Sha::of(nonce_script(self.state.epochs.identity(shard.epoch)).as_bytes());
        let list_clients: &[&[u8]] = if shard.needs_fence {
            &[b"CLIENT", b"LIST", b"TYPE", b"normal"]
        } else {
            &[b"PING"]
        };
        let questions: [&[&[u8]]; Question::Rights as usize + 1] = [
            &[b"CLIENT", b"TRACKING", b"ON"],
            &[b"PING"],
            &[b"INFO", b"server", b"replication"],
            &[b"SCRIPT", b"EXISTS", nonce.as_bytes()],
            &[b"MULTI"],
            &[b"DISCARD"],
            &[b"COMMAND", b"LIST"],
            if is_cluster {
                &[b"CLUSTER", b"SLOTS"]
            } else {
                &[b"PING"]
            },
            list_clients,
            &[b"SET", probe.as_bytes(), b"1", b"XX", b"PX", b"1"],
            &[
                b"EVAL",
                include_bytes!("rights.lua"),
                b"1",
                probe.as_bytes(),
            ],
        ];
        let home = self.engine.settings().upstream_database;
        let link = self.link(index);
        link.send(&[b"TIME"], Expect::Time(link.silent_since));
        link.select(home);
        questions
            .iter()
            .for_each(|question| link.send(question, Expect::Handshake));
        for db in (0..holdover_keyspace::DATABASES).filter(|_| !is_cluster) {
            link.send(&[b"SELECT", db.to_string().as_bytes()], Expect::Handshake);
            link.db = None;
        }
        Ok(Stage::Surveying {
            own_id: hello.get("id").and_then(Frame::as_integer).unwrap_or(0),
            is_cluster,
        })
    }

    fn fence(
        &mut self,
        index: usize,
        replies: &[Frame],
        own_id: i64,
        is_cluster: bool,
    ) -> Result<Stage, (Trouble, String)> {
        let reply = |question: Question| &replies[question as usize];
        if is_cluster && index == 0 {
            return Err(self.learn_cluster(reply(Question::Slots)));
        }
        let mut errors = [Question::Ping, Question::Probe]
            .into_iter()
            .filter_map(|question| error_of(reply(question)));
        if let Some(error) = errors.find(|error| is_unavailable(error.as_bytes())) {
            return Err((Trouble::Outage, format!("the upstream said: {error}")));
        }
        if let Some(error) = error_of(reply(Question::Tracking)) {
            tracing::error!(
                "the upstream refuses CLIENT TRACKING, so no key will be held: {error}"
            );
        }
        if let Some(error) = error_of(reply(Question::Rights)).filter(|error| {
            self.redirection(error.as_bytes()).is_none() && !error.starts_with("OOM")
        }) {
            tracing::error!(
                "writes made in an outage could not be replayed; grant the right or change upstream-prefix: {error}"
            );
        }
        let selects = replies[Question::Rights as usize + 1..].iter().enumerate();
        let databases = selects.fold(0, |allowed, (db, reply)| {
            allowed | u16::from(error_of(reply).is_none()) << db
        });
        self.state.shards[index].rights = Rights {
            may_track: error_of(reply(Question::Tracking)).is_none(),
            multi_error: error_of(reply(Question::Multi))
                .or(error_of(reply(Question::Discard)))
                .map(Into::into),
            may_not_wrap: false,
            // A user who may not select at all is in database 0, and stays there.
            databases: databases | 1,
        };
        self.learn_commands(index, reply(Question::Commands));
        let identity = self.identify(index, reply(Question::Info), reply(Question::Nonce));
        if is_cluster {
            self.learn_topology(reply(Question::Slots));
        }
        if !self.state.shards[index].needs_fence || self.state.shards[index].link.is_none() {
            return Ok(Stage::Settling {
                identity,
                until: self.now,
            });
        }
        let Some(clients) = reply(Question::Clients)
            .as_bytes()
            .map(String::from_utf8_lossy)
        else {
            return Ok(Stage::Settling {
                identity,
                until: self.now + UNFENCED_GRACE,
            });
        };
        let name = format!(" name={} ", self.connection_name());
        let ids = clients
            .lines()
            .filter(|line| line.contains(&name))
            .filter_map(|line| line.split(' ').next()?.strip_prefix("id="));
        let link = self.link(index);
        for id in ids.filter(|id| id.parse() != Ok(own_id)) {
            link.send(
                &[b"CLIENT", b"KILL", b"ID", id.as_bytes()],
                Expect::Handshake,
            );
        }
        link.send(&[b"PING"], Expect::Handshake);
        Ok(Stage::Fencing { identity })
    }

    /// A number that stays the same until the upstream restarts or fails over.
    fn identify(&mut self, index: usize, info: &Frame, nonce: &Frame) -> u64 {
        let info = String::from_utf8_lossy(info.as_bytes().unwrap_or_default());
        let ids: String = info
            .lines()
            .filter(|line| line.starts_with("run_id:") || line.starts_with("master_replid2:"))
            .collect();
        if !ids.is_empty() {
            return u64::from_be_bytes(std::array::from_fn(|at| {
                Sha::of(ids.as_bytes()).as_bytes()[at]
            }));
        }
        let known = self.state.epochs.identity(self.state.shards[index].epoch);
        if known != 0 && nonce.items().first().and_then(Frame::as_integer) != Some(0) {
            return known;
        }
        let identity = fastrand::u64(1..);
        self.link(index).send(
            &[b"SCRIPT", b"LOAD", nonce_script(identity).as_bytes()],
            Expect::Nothing,
        );
        identity
    }

    /// Puts the link to use, if its handshake has come so far.
    pub(super) fn finish_handshake(&mut self, index: usize) {
        let shard = &self.state.shards[index];
        let Some(Handshake {
            stage: Stage::Settling { identity, until },
            ..
        }) = shard.handshake
        else {
            return;
        };
        if self.now < until
            || (shard.phase != Phase::Rejected && !self.journal_refills(index, identity))
        {
            return;
        }
        let shard = &mut self.state.shards[index];
        let was_cut_off = shard.phase != Phase::Starting;
        (shard.handshake, shard.needs_fence, shard.was_reached) = (None, false, true);
        self.state.shards[index].epoch = self.new_epoch(identity, None);
        self.start_mirror(index);
        // Clients may have cached what fallback told them.
        self.engine.tracking.invalidate_all();
        let has_backlog = self.state.backlog.writes() > 0;
        if was_cut_off || has_backlog {
            self.state.live_stamps.begin(self.now);
        }
        self.set_phase(
            index,
            if has_backlog {
                Phase::Recovering
            } else {
                Phase::Normal
            },
            "the upstream answers",
        );
        self.advance_replay();
    }
}
