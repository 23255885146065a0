//! Takes a method's commands to the engine: directly where that is possible, or else through a pooled session.

use holdover_keyspace::SharedText;
use holdover_resp::{Frame, MAX_BULK_BYTES, Reply, encode_command};

use super::{Cache, Lookup};
use crate::conversation::Conversation;
use crate::{Error, ErrorKind, Result};

/// More calls than this can be under way; their sessions are just not kept.
const MAX_IDLE_SESSIONS: usize = 256;

pub(super) type Args<'a> = &'a [&'a [u8]];

impl Cache {
    /// Runs one command, and gives its integer. `OK` counts as 1 and null as 0.
    pub(super) async fn call(&self, args: Args<'_>) -> Result<i64> {
        self.node().check_open()?;
        check_lengths(args)?;
        let mut reply = Reply::default();
        if self
            .node()
            .engine()
            .execute(self.database(), args, &mut reply)
            .is_err()
        {
            return Box::pin(self.converse(&[args], |frame, _| number(frame))).await;
        }
        self.node().commit()?;
        number(&parse(reply.as_bytes())?)
    }

    /// `GET`: the answer, or else a future that gets it. A long value comes with a handle that keeps it.
    ///
    /// Most calls have their answer at once, and a future around them would not be inlined.
    #[inline(always)]
    pub(crate) fn look_up<T>(
        &self,
        key: &[u8],
        mut reader: impl FnMut(&[u8], Option<&SharedText>) -> T,
    ) -> Result<Lookup<T>, impl Future<Output = Result<Lookup<T>>>> {
        let node = self.node();
        if node.is_open()
            && let Ok(value) = node.engine().read_text(
                self.database(),
                key,
                #[inline(always)]
                |text, shared| reader(text, shared),
            )
        {
            return Ok(value.map_or(Lookup::Absent, Lookup::Found));
        }
        Err(Box::pin(self.fetch(key, move |text| reader(text, None))))
    }

    /// `GET`, for when the engine cannot answer on the spot.
    async fn fetch<T>(&self, key: &[u8], reader: impl FnOnce(&[u8]) -> T) -> Result<Lookup<T>> {
        self.node().check_open()?;
        self.converse(&[&[b"GET", key]], |frame, conversation| match frame {
            Frame::Null if conversation.last_read_was_guess() => Ok(Lookup::NotHeld),
            Frame::Bulk(value) => Ok(Lookup::Found(reader(value))),
            other => number(other).map(|_| Lookup::Absent),
        })
        .await
    }

    /// Runs commands in one session, and shows `read` the last reply, unless any is an error.
    pub(super) async fn converse<T>(
        &self,
        commands: &[Args<'_>],
        read: impl FnOnce(&Frame, &Conversation) -> Result<T>,
    ) -> Result<T> {
        commands.iter().try_for_each(|args| check_lengths(args))?;
        let idle = self.0.idle.lock().pop();
        let mut conversation = match idle.filter(|conversation| !conversation.has_ended()) {
            Some(conversation) => conversation,
            None => Box::new(Conversation::open(self.node())?),
        };
        commands
            .iter()
            .for_each(|args| encode_command(conversation.requests(), args));
        conversation.exchange(self.node(), commands.len()).await?;
        let last = conversation
            .replies()
            .try_fold(Frame::Null, |_, reply| parse(reply));
        let outcome = last.and_then(|frame| read(&frame, &conversation));

        conversation.forget_replies();
        let mut idle = self.0.idle.lock();
        if idle.len() < MAX_IDLE_SESSIONS {
            idle.push(conversation);
        }
        outcome
    }
}

/// Awaits what [`Cache::look_up`] gave.
#[inline]
pub(super) async fn answer<T>(outcome: Result<T, impl Future<Output = Result<T>>>) -> Result<T> {
    match outcome {
        Ok(answer) => Ok(answer),
        Err(fetch) => fetch.await,
    }
}

#[inline]
pub(super) fn check_lengths(args: Args) -> Result<()> {
    if args.iter().any(|arg| arg.len() > MAX_BULK_BYTES) {
        return Err(Error::new(
            ErrorKind::InvalidInput,
            "a key or value is longer than 512 MiB",
        ));
    }
    Ok(())
}

fn parse(reply: &[u8]) -> Result<Frame<'_>> {
    match Frame::parse(reply)
        .map_err(|cause| Error::new(ErrorKind::Other, cause))?
        .0
    {
        Frame::Error(message) => Err(Error::from_reply(message)),
        frame => Ok(frame),
    }
}

pub(super) fn number(frame: &Frame) -> Result<i64> {
    match frame {
        Frame::Integer(number) => Ok(*number),
        Frame::Simple(_) => Ok(1),
        Frame::Null => Ok(0),
        Frame::Error(message) => Err(Error::from_reply(message)),
        _ => Err(unexpected_reply()),
    }
}

pub(super) fn unexpected_reply() -> Error {
    Error::new(
        ErrorKind::Other,
        "the upstream's reply has an unexpected form",
    )
}
