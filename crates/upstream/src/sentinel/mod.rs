//! Finds the primary through Sentinel, and notices when it changes.
//!
//! All Sentinels are asked at once, so a silent one delays nothing, and the highest configuration epoch wins, so one
//! that missed a failover misleads nobody.

mod connection;

use std::cmp::Reverse;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fmt, io};

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout_at};

use crate::address::Address;
use crate::transport::Transport;
use crate::url::Credentials;
use connection::Connection;

/// How long the other Sentinels get once one has answered.
const GRACE: Duration = Duration::from_millis(100);
/// How often a Sentinel is asked unprompted. Announcements can be lost, or denied by an ACL.
const POLL: Duration = Duration::from_secs(1);

/// One Sentinel's word on the primary.
#[derive(Clone)]
struct Primary {
    address: Address,
    epoch: u64,
}

pub(crate) struct Sentinels {
    /// Sorted, so that every node settles a tie alike however its URL was written.
    addresses: Vec<Address>,
    name: String,
    credentials: Option<Credentials>,
    /// The first primary found, or the last change reported. Later connections leave it alone, or one
    /// of them could hide a failover from those made before it.
    followed: Mutex<Option<Primary>>,
}

impl Sentinels {
    pub fn new(
        mut addresses: Vec<Address>,
        name: String,
        credentials: Option<Credentials>,
    ) -> Self {
        addresses.sort();
        addresses.dedup();
        Self {
            addresses,
            name,
            credentials,
            followed: Mutex::new(None),
        }
    }

    /// Finds the primary.
    pub async fn follow(self: &Arc<Self>, transport: &Transport) -> io::Result<Address> {
        let primary = self.discover(transport).await?;
        self.followed().get_or_insert_with(|| primary.clone());
        Ok(primary.address)
    }

    /// Resolves once for each change of the primary after the first connection.
    pub async fn await_failover(self: &Arc<Self>, transport: &Transport) {
        let mut watchers = JoinSet::new();
        for address in self.addresses.clone() {
            let (sentinels, transport) = (self.clone(), transport.clone());
            watchers.spawn(async move {
                while let Err(error) = sentinels.watch(&address, &transport).await {
                    tracing::debug!(sentinel = %address, %error, "cannot watch a Sentinel");
                    sleep(POLL).await;
                }
            });
        }
        watchers.join_next().await;
    }

    async fn watch(self: &Arc<Self>, address: &Address, transport: &Transport) -> io::Result<()> {
        let supersedes = |new: &Primary| {
            self.followed()
                .as_ref()
                .is_some_and(|old| new.address != old.address && new.epoch >= old.epoch)
        };
        let mut connection =
            Connection::open(transport, address, self.credentials.as_ref()).await?;
        connection.subscribe().await?;
        loop {
            // Confirmed with all, or Sentinels that disagree would make the caller reconnect without end.
            if supersedes(&connection.primary(&self.name).await?)
                && let Some(primary) = Some(self.discover(transport).await?).filter(supersedes)
            {
                *self.followed() = Some(primary);
                return Ok(());
            }
            connection.await_announcement(POLL).await?;
        }
    }

    async fn discover(self: &Arc<Self>, transport: &Transport) -> io::Result<Primary> {
        let mut questions = JoinSet::new();
        for address in self.addresses.clone() {
            let (sentinels, transport) = (self.clone(), transport.clone());
            questions.spawn(async move { (sentinels.ask(&address, &transport).await, address) });
        }
        let (mut answers, mut failures) = (Vec::new(), Vec::new());
        let mut deadline = Instant::now() + connection::TIMEOUT;
        while let Ok(Some(outcome)) = timeout_at(deadline, questions.join_next()).await {
            match outcome? {
                (Ok(primary), sentinel) => {
                    deadline = deadline.min(Instant::now() + GRACE);
                    answers.push((primary, sentinel));
                }
                (Err(error), sentinel) => failures.push(format!("{sentinel}: {error}")),
            }
        }
        if !questions.is_empty() {
            failures.push(format!("{} did not answer", questions.len()));
        }
        let best = answers
            .into_iter()
            .min_by_key(|(primary, sentinel)| (Reverse(primary.epoch), sentinel.clone()));
        best.map(|(primary, _)| primary).ok_or_else(|| {
            io::Error::other(format!(
                "no Sentinel named the primary of {:?} ({})",
                self.name,
                failures.join("; ")
            ))
        })
    }

    async fn ask(&self, address: &Address, transport: &Transport) -> io::Result<Primary> {
        Connection::open(transport, address, self.credentials.as_ref())
            .await?
            .primary(&self.name)
            .await
    }

    fn followed(&self) -> MutexGuard<'_, Option<Primary>> {
        self.followed.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Display for Sentinels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let addresses: Vec<_> = self.addresses.iter().map(Address::to_string).collect();
        write!(f, "{}/{}", addresses.join(","), self.name)
    }
}
