//! Entry IDs as commands take and give them.

use holdover_keyspace::value::StreamId;
use holdover_resp::Reply;

use crate::Error;

fn invalid() -> Error {
    Error::new("ERR Invalid stream ID specified as stream command argument")
}

/// As lenient as C's `strtoull`, which Redis uses here.
fn number(text: &[u8]) -> Result<u64, Error> {
    str::from_utf8(text.trim_ascii_start())
        .ok()
        .and_then(|text| text.parse().ok())
        .ok_or_else(invalid)
}

/// Reads `ms-seq`, or `ms` alone, which takes `missing_seq`.
fn parse_with(arg: &[u8], missing_seq: u64) -> Result<StreamId, Error> {
    match arg.iter().position(|byte| *byte == b'-') {
        Some(dash) => Ok(StreamId {
            ms: number(&arg[..dash])?,
            seq: number(&arg[dash + 1..])?,
        }),
        None => Ok(StreamId {
            ms: number(arg)?,
            seq: missing_seq,
        }),
    }
}

/// An ID that names one entry.
pub(super) fn parse(arg: &[u8]) -> Result<StreamId, Error> {
    parse_with(arg, 0)
}

fn bound(
    arg: &[u8],
    missing_seq: u64,
    step: fn(StreamId) -> Option<StreamId>,
    side: &str,
) -> Result<StreamId, Error> {
    match arg {
        b"-" => Ok(StreamId::MIN),
        b"+" => Ok(StreamId::MAX),
        [b'(', excluded @ ..] => step(parse_with(excluded, missing_seq)?)
            .ok_or_else(|| Error::new(format!("ERR invalid {side} ID for the interval"))),
        _ => parse_with(arg, missing_seq),
    }
}

/// The first ID of a range.
pub(super) fn start(arg: &[u8]) -> Result<StreamId, Error> {
    bound(arg, 0, StreamId::next, "start")
}

/// The last ID of a range.
pub(super) fn end(arg: &[u8]) -> Result<StreamId, Error> {
    bound(arg, u64::MAX, StreamId::previous, "end")
}

/// The ID that `XADD` is asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wanted {
    /// `*`.
    Any,
    /// `ms-*`.
    Within(u64),
    Exactly(StreamId),
}

impl Wanted {
    pub fn parse(arg: &[u8]) -> Result<Self, Error> {
        match arg {
            b"*" => Ok(Self::Any),
            [ms @ .., b'-', b'*'] => number(ms).map(Self::Within),
            _ => parse(arg).map(Self::Exactly),
        }
    }

    /// The ID of an entry added after `last`, at the time `now_ms`.
    pub fn after(self, last: StreamId, now_ms: u64) -> Result<StreamId, Error> {
        let exhausted =
            "ERR The stream has exhausted the last possible ID, unable to add more items";
        let next = last.next().ok_or_else(|| Error::new(exhausted))?;
        match self {
            Self::Any => Ok(next.max(StreamId { ms: now_ms, seq: 0 })),
            Self::Within(ms) if ms >= next.ms => Ok(next.max(StreamId { ms, seq: 0 })),
            Self::Exactly(id) if id >= next => Ok(id),
            _ => Err(Error::new(
                "ERR The ID specified in XADD is equal or smaller than the target stream top item",
            )),
        }
    }
}

/// An ID's text, held without an allocation.
pub(super) struct Text {
    bytes: [u8; 41],
    len: usize,
}

impl Text {
    #[inline]
    pub fn of(id: StreamId) -> Self {
        let mut text = Self {
            bytes: [b'-'; 41],
            len: 0,
        };
        text.push(id.ms);
        text.len += 1;
        text.push(id.seq);
        text
    }

    #[inline]
    fn push(&mut self, number: u64) {
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(number).as_bytes();
        self.bytes[self.len..self.len + digits.len()].copy_from_slice(digits);
        self.len += digits.len();
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    pub fn write(&self, reply: &mut Reply) {
        reply.bulk(self.as_bytes());
    }
}
