//! A conversation with one Sentinel. It is in RESP3, where a subscribed connection may still ask questions.

use std::io;
use std::time::Duration;

use holdover_resp::{Frame, FrameScanner, encode_command};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::{Member, Primary};
use crate::address::Address;
use crate::transport::{Stream, Transport};
use crate::url::Credentials;

/// Silence after which a Sentinel is given up.
pub(super) const TIMEOUT: Duration = Duration::from_secs(3);
/// The replies used here are about a kilobyte.
const MAX_REPLY_BYTES: usize = 1 << 20;

pub(super) struct Connection {
    stream: Stream,
    input: Vec<u8>,
    scanner: FrameScanner,
    /// An announcement arrived while a reply was awaited.
    was_prompted: bool,
}

impl Connection {
    pub async fn open(
        transport: &Transport,
        member: &Member,
        credentials: Option<&Credentials>,
    ) -> io::Result<Self> {
        let stream = timeout(TIMEOUT, transport.connect(&member.address)).await??;
        let mut connection = Self {
            stream,
            input: Vec::new(),
            scanner: FrameScanner::default(),
            was_prompted: false,
        };
        let mut hello = vec!["HELLO", "3"];
        if let Some(Credentials { user, password }) = credentials {
            hello.extend(["AUTH", user.as_deref().unwrap_or("default"), password]);
        }
        connection.call(&hello, |_| Some(())).await?;
        if let Some(id) = &member.id
            && !connection
                .call(&["SENTINEL", "MYID"], |own| Some(text(own)? == id))
                .await?
        {
            return Err(io::Error::other("another Sentinel has taken its address"));
        }
        Ok(connection)
    }

    /// Asks for announcements of failovers. A refusal is not an error: polling finds them too.
    pub async fn subscribe(&mut self) -> io::Result<()> {
        // The Sentinel that leads a failover announces the promotion at once, but the switch only when all is done.
        self.send(&["SUBSCRIBE", "+switch-master", "+promoted-slave"])
            .await?;
        timeout(TIMEOUT, self.receive()).await?.map(drop)
    }

    pub async fn primary(&mut self, name: &str) -> io::Result<Primary> {
        // The epoch comes first: a failover in between must not pair the new epoch with the old address.
        let epoch = self
            .call(&["SENTINEL", "MASTER", name], |fields| {
                text(fields.get("config-epoch")?)?.parse().ok()
            })
            .await?;
        let address = self
            .call(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", name], |reply| {
                let parts = reply.items();
                Address::new(text(parts.first()?)?, text(parts.get(1)?)?).ok()
            })
            .await?;
        Ok(Primary { address, epoch })
    }

    /// The other Sentinels that it can reach; none if it may not say.
    pub async fn others(&mut self, name: &str) -> io::Result<Vec<Member>> {
        let member = |fields: &Frame| {
            let field = |name| text(fields.get(name)?);
            let is_up = !field("flags")?.contains("down");
            let address = Address::new(field("ip")?, field("port")?).ok()?;
            let id = Some(field("runid")?.to_owned());
            is_up.then_some(Member { address, id })
        };
        let read = |reply: &Frame| Some(reply.items().iter().filter_map(member).collect());
        match self.call(&["SENTINEL", "SENTINELS", name], read).await {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(Vec::new()),
            outcome => outcome,
        }
    }

    /// Returns at the next announcement, or after `limit`.
    pub async fn await_announcement(&mut self, limit: Duration) -> io::Result<()> {
        if !std::mem::take(&mut self.was_prompted)
            && let Ok(received) = timeout(limit, self.receive()).await
        {
            received?;
        }
        Ok(())
    }

    async fn call<T>(
        &mut self,
        command: &[&str],
        read: impl FnOnce(&Frame) -> Option<T>,
    ) -> io::Result<T> {
        self.send(command).await?;
        loop {
            let bytes = timeout(TIMEOUT, self.receive()).await??;
            match Frame::parse(&bytes).map_err(io::Error::other)?.0 {
                Frame::Push(_) => self.was_prompted = true,
                Frame::Error(message) if message.starts_with(b"NOAUTH") => {
                    return Err(io::Error::other(
                        "it wants a password; add ?sentinel_password= to the URL",
                    ));
                }
                Frame::Error(message) => {
                    let kind = if message.starts_with(b"NOPERM") {
                        io::ErrorKind::PermissionDenied
                    } else {
                        io::ErrorKind::Other
                    };
                    return Err(io::Error::new(kind, String::from_utf8_lossy(message)));
                }
                reply => {
                    return read(&reply)
                        .ok_or_else(|| io::Error::other("its reply is not a Sentinel's"));
                }
            }
        }
    }

    async fn send(&mut self, command: &[&str]) -> io::Result<()> {
        let mut request = Vec::new();
        encode_command(&mut request, command);
        self.stream.write_all(&request).await?;
        self.stream.flush().await
    }

    /// The next whole frame. Cancelling loses nothing.
    async fn receive(&mut self) -> io::Result<Vec<u8>> {
        loop {
            if let Some(length) = self.scanner.scan(&self.input).map_err(io::Error::other)? {
                return Ok(self.input.drain(..length).collect());
            }
            if self.input.len() > MAX_REPLY_BYTES {
                return Err(io::Error::other("its reply is longer than 1 MiB"));
            }
            if self.stream.read_buf(&mut self.input).await? == 0 {
                return Err(io::Error::new(
                    io::ErrorKind::UnexpectedEof,
                    "it closed the connection",
                ));
            }
        }
    }
}

fn text<'a>(frame: &Frame<'a>) -> Option<&'a str> {
    str::from_utf8(frame.as_bytes()?).ok()
}
