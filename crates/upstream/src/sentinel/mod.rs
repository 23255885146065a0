//! Finds the primary through Sentinel, and notices when it changes.
//!
//! All Sentinels are asked at once, so a silent one delays nothing, and the highest configuration epoch wins, so one
//! that missed a failover misleads nobody.

mod connection;
mod roster;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fmt, io};

use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::address::Address;
use crate::transport::Transport;
use crate::url::Credentials;
use connection::Connection;
use roster::{Member, Roster};

/// How long the other Sentinels get once one has answered.
const GRACE: Duration = Duration::from_millis(100);
/// How often a Sentinel is asked unprompted. Announcements can be lost, or denied by an ACL.
const POLL: Duration = Duration::from_secs(1);
/// How often it is asked for the other Sentinels.
const ROSTER_PERIOD: Duration = Duration::from_secs(10);

/// One Sentinel's word on the primary.
#[derive(Clone, PartialEq, Eq)]
struct Primary {
    address: Address,
    epoch: u64,
}

struct Knowledge {
    roster: Roster,
    /// The first primary found, or the last change seen by a watcher. Later connections leave it
    /// alone, or one of them could hide a failover from those made before it.
    followed: Option<Primary>,
}

pub(crate) struct Sentinels {
    name: String,
    credentials: Option<Credentials>,
    knowledge: Mutex<Knowledge>,
}

impl Sentinels {
    pub fn new(addresses: Vec<Address>, name: String, credentials: Option<Credentials>) -> Self {
        let knowledge = Mutex::new(Knowledge {
            roster: Roster::new(addresses),
            followed: None,
        });
        Self {
            name,
            credentials,
            knowledge,
        }
    }

    /// Finds the primary. Sentinels that have missed a known failover cannot undo it.
    pub async fn follow(self: &Arc<Self>, transport: &Transport) -> io::Result<Address> {
        let (found, _) = self.discover(transport, 0).await?;
        let mut knowledge = self.knowledge();
        let followed = knowledge.followed.get_or_insert_with(|| found.clone());
        Ok(if followed.epoch > found.epoch {
            followed.address.clone()
        } else {
            found.address
        })
    }

    /// Resolves once for each change of the primary after the first connection.
    pub async fn await_failover(self: &Arc<Self>, transport: &Transport) {
        let (mut watchers, mut watched) = (JoinSet::new(), BTreeMap::<Member, AbortHandle>::new());
        loop {
            let members = self.knowledge().roster.members();
            watched
                .extract_if(.., |member, _| !members.contains(member))
                .for_each(|(_, watcher)| watcher.abort());
            for member in members {
                let (sentinels, transport) = (self.clone(), transport.clone());
                watched.entry(member.clone()).or_insert_with(|| {
                    watchers.spawn(async move {
                        while let Err(error) = sentinels.watch(&member, &transport).await {
                            tracing::debug!(sentinel = %member.address, %error, "cannot watch a Sentinel");
                            sleep(POLL).await;
                        }
                    })
                });
            }
            if let Ok(Some(Ok(()))) = timeout(POLL, watchers.join_next()).await {
                return;
            }
        }
    }

    /// Returns when the primary has changed.
    async fn watch(self: &Arc<Self>, member: &Member, transport: &Transport) -> io::Result<()> {
        let mut connection = Connection::open(transport, member, self.credentials.as_ref()).await?;
        connection.subscribe().await?;
        let mut roster_due = Instant::now();
        loop {
            let word = connection.primary(&self.name).await?;
            let followed = self.knowledge().followed.clone();
            // Confirmed with all, or Sentinels that disagree would make the caller reconnect without end.
            if let Some(followed) = followed.filter(|followed| *followed != word)
                && self.has_changed(transport, followed.epoch).await?
            {
                return Ok(());
            }
            if Instant::now() >= roster_due {
                roster_due = Instant::now() + ROSTER_PERIOD;
                let others = connection.others(&self.name).await?;
                self.knowledge().roster.learn(others);
            }
            connection.await_announcement(POLL).await?;
        }
    }

    /// Epochs start again when Sentinels are set up anew, so a majority may go back to an older one.
    async fn has_changed(self: &Arc<Self>, transport: &Transport, epoch: u64) -> io::Result<bool> {
        let (found, is_majority) = self.discover(transport, epoch).await?;
        let mut knowledge = self.knowledge();
        let yields =
            |old: &&mut Primary| found.epoch >= old.epoch || (is_majority && old.epoch == epoch);
        let Some(followed) = knowledge.followed.as_mut().filter(yields) else {
            return Ok(false);
        };
        Ok(std::mem::replace(followed, found).address != followed.address)
    }

    /// The newest word on the primary, and whether most of the URL's Sentinels answered. The slow
    /// ones are waited for until some answer is as new as `epoch`.
    async fn discover(
        self: &Arc<Self>,
        transport: &Transport,
        epoch: u64,
    ) -> io::Result<(Primary, bool)> {
        let (members, mut questions) = (self.knowledge().roster.members(), JoinSet::new());
        let listed = members.iter().filter(|member| member.id.is_none()).count();
        for member in members {
            let (sentinels, transport) = (self.clone(), transport.clone());
            questions.spawn(async move { (sentinels.ask(&member, &transport).await, member) });
        }
        let (mut answers, mut failures) = (Vec::new(), Vec::new());
        let mut deadline = Instant::now() + connection::TIMEOUT;
        while let Ok(Some(outcome)) = timeout_at(deadline, questions.join_next()).await {
            match outcome? {
                (Ok(primary), member) => {
                    if primary.epoch >= epoch {
                        deadline = deadline.min(Instant::now() + GRACE);
                    }
                    answers.push((primary, member));
                }
                (Err(error), member) => failures.push(format!("{}: {error}", member.address)),
            }
        }
        if !questions.is_empty() {
            failures.push(format!("{} did not answer", questions.len()));
        }
        let answered = answers
            .iter()
            .filter(|(_, member)| member.id.is_none())
            .count();
        // By address too, so that every node settles a tie alike.
        let best = answers
            .into_iter()
            .min_by_key(|(primary, member)| (Reverse(primary.epoch), member.clone()));
        best.map(|(primary, _)| (primary, 2 * answered > listed))
            .ok_or_else(|| {
                io::Error::other(format!(
                    "no Sentinel named the primary of {:?} ({})",
                    self.name,
                    failures.join("; ")
                ))
            })
    }

    async fn ask(&self, member: &Member, transport: &Transport) -> io::Result<Primary> {
        Connection::open(transport, member, self.credentials.as_ref())
            .await?
            .primary(&self.name)
            .await
    }

    fn knowledge(&self) -> MutexGuard<'_, Knowledge> {
        self.knowledge
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Display for Sentinels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let addresses: Vec<_> = self
            .knowledge()
            .roster
            .listed
            .iter()
            .map(Address::to_string)
            .collect();
        write!(f, "{}/{}", addresses.join(","), self.name)
    }
}
