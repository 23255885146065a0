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

    /// Finds the primary, and remembers it as the one in use.
    pub async fn follow(self: &Arc<Self>, transport: &Transport) -> io::Result<Address> {
        let primary = self.discover(transport).await?;
        *self.followed() = Some(primary.clone());
        Ok(primary.address)
    }

    /// Resolves when the primary is no longer the one in use at this call.
    pub async fn await_failover(self: &Arc<Self>, transport: &Transport) {
        let followed = self.followed().clone();
        let mut watchers = JoinSet::new();
        for address in self.addresses.clone() {
            let (sentinels, transport, followed) =
                (self.clone(), transport.clone(), followed.clone());
            watchers.spawn(async move {
                while let Err(error) = sentinels
                    .watch(&address, &transport, followed.as_ref())
                    .await
                {
                    tracing::debug!(sentinel = %address, %error, "cannot watch a Sentinel");
                    sleep(POLL).await;
                }
            });
        }
        watchers.join_next().await;
    }

    async fn watch(
        self: &Arc<Self>,
        address: &Address,
        transport: &Transport,
        followed: Option<&Primary>,
    ) -> io::Result<()> {
        let supersedes = |new: &Primary| {
            followed.is_none_or(|old| new.address != old.address && new.epoch >= old.epoch)
        };
        let mut connection =
            Connection::open(transport, address, self.credentials.as_ref()).await?;
        connection.subscribe().await?;
        loop {
            // Confirmed with all, or Sentinels that disagree would make the caller reconnect without end.
            if supersedes(&connection.primary(&self.name).await?)
                && supersedes(&self.discover(transport).await?)
            {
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
