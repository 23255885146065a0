//! Reading replies.

use crate::{ProtocolError, Reply, parse_integer};

/// Bounds the recursion of parsing, writing and dropping a [`Frame`].
const MAX_DEPTH: usize = 256;

/// One reply, which borrows its strings from the input.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Frame<'a> {
    /// A status line.
    Simple(&'a [u8]),
    /// An error with its code, without the `-`.
    Error(&'a [u8]),
    /// An integer.
    Integer(i64),
    /// A binary-safe string.
    Bulk(&'a [u8]),
    /// RESP3's null, or RESP2's null string.
    Null,
    /// RESP2's null array.
    NullArray,
    /// A double, as it was printed.
    Double(&'a [u8]),
    /// A boolean.
    Boolean(bool),
    /// The digits of an integer of any size.
    BigNumber(&'a [u8]),
    /// Text for people, without its `txt:` prefix.
    Verbatim(&'a [u8]),
    /// An array.
    Array(Vec<Frame<'a>>),
    /// Keys and values in turn.
    Map(Vec<Frame<'a>>),
    /// A set.
    Set(Vec<Frame<'a>>),
    /// A message that answers no request.
    Push(Vec<Frame<'a>>),
}

/// A scalar with its content, or the header of an aggregate.
enum Token<'a> {
    Line(u8, &'a [u8]),
    Blob(u8, &'a [u8]),
    /// The marker and the number of frames that follow.
    Aggregate(u8, usize),
    NullArray,
}

/// Reads the token at `*at` and moves past it.
#[inline(always)]
fn read_token<'a>(input: &'a [u8], at: &mut usize) -> Result<Token<'a>, ProtocolError> {
    let unread = input.get(*at..).and_then(<[u8]>::split_first);
    let (&marker, rest) = unread.ok_or(ProtocolError::Incomplete)?;
    let (token, rest) = match marker {
        b'+' | b'-' | b':' | b'_' | b',' | b'#' | b'(' => {
            let (line, rest) = split_line(rest)?;
            (Token::Line(marker, line), rest)
        }
        b'$' | b'=' | b'!' => match split_line(rest)? {
            (b"-1", rest) => (Token::Line(b'_', b""), rest),
            (line, rest) => {
                let len = parse_length(line).ok_or(ProtocolError::InvalidBulkLength)?;
                let (blob, rest) = split_before_line_end(rest, len)?;
                (Token::Blob(marker, blob), rest)
            }
        },
        b'*' | b'~' | b'>' | b'%' | b'|' => match split_line(rest)? {
            (b"-1", rest) => (Token::NullArray, rest),
            (line, rest) => {
                let len = parse_length(line).ok_or(ProtocolError::InvalidMultibulkLength)?;
                let frames = match marker {
                    b'%' => len.saturating_mul(2),
                    // Attributes come before the frame that they describe.
                    b'|' => len.saturating_mul(2).saturating_add(1),
                    _ => len,
                };
                (Token::Aggregate(marker, frames), rest)
            }
        },
        _ => return Err(ProtocolError::UnknownType(marker)),
    };
    *at = input.len() - rest.len();
    Ok(token)
}

#[inline(always)]
fn parse_length(line: &[u8]) -> Option<usize> {
    parse_integer(line)?.try_into().ok()
}

#[inline(always)]
fn split_line(input: &[u8]) -> Result<(&[u8], &[u8]), ProtocolError> {
    let len = match input {
        [b'\r', ..] => 0,
        [_, b'\r', ..] => 1,
        [_, _, b'\r', ..] => 2,
        _ => memchr::memchr(b'\r', input).ok_or(ProtocolError::Incomplete)?,
    };
    split_before_line_end(input, len)
}

#[inline(always)]
fn split_before_line_end(input: &[u8], len: usize) -> Result<(&[u8], &[u8]), ProtocolError> {
    match input.split_at_checked(len) {
        Some((content, [b'\r', b'\n', rest @ ..])) => Ok((content, rest)),
        Some((_, [_, _, ..])) => Err(ProtocolError::MissingLineEnd),
        _ => Err(ProtocolError::Incomplete),
    }
}

/// Finds where replies end, without parsing or copying them, at any depth of nesting.
#[derive(Debug, Default)]
pub struct FrameScanner {
    scanned_bytes: usize,
    /// Frames still to come after the next one.
    further_frames: usize,
}

impl FrameScanner {
    /// A scanner for a new connection.
    pub fn new() -> Self {
        Self::default()
    }

    /// The length of the frame that `input` starts with, once it is whole. After `None`, call
    /// again with the same input and more; the scan goes on where it stopped.
    #[inline]
    pub fn scan(&mut self, input: &[u8]) -> Result<Option<usize>, ProtocolError> {
        loop {
            match read_token(input, &mut self.scanned_bytes) {
                Ok(Token::Aggregate(_, frames)) => {
                    self.further_frames = self.further_frames.saturating_add(frames);
                }
                Ok(_) => {}
                Err(ProtocolError::Incomplete) => return Ok(None),
                Err(error) => return Err(error),
            }
            if self.further_frames == 0 {
                return Ok(Some(std::mem::take(&mut self.scanned_bytes)));
            }
            self.further_frames -= 1;
        }
    }
}

impl<'a> Frame<'a> {
    /// Parses the frame that `input` starts with, and gives its length. Attributes are dropped.
    /// A frame that is cut short gives [`ProtocolError::Incomplete`].
    pub fn parse(input: &'a [u8]) -> Result<(Self, usize), ProtocolError> {
        let mut at = 0;
        Ok((Self::read(input, &mut at, 0)?, at))
    }

    fn read(input: &'a [u8], at: &mut usize, depth: usize) -> Result<Self, ProtocolError> {
        let (marker, frames) = match read_token(input, at)? {
            Token::Line(marker, line) => return Self::from_line(marker, line),
            Token::Blob(b'$', blob) => return Ok(Self::Bulk(blob)),
            Token::Blob(b'!', blob) => return Ok(Self::Error(blob)),
            Token::Blob(_, blob) => return Ok(Self::Verbatim(blob.get(4..).unwrap_or(b""))),
            Token::NullArray => return Ok(Self::NullArray),
            Token::Aggregate(..) if depth == MAX_DEPTH => return Err(ProtocolError::TooDeep),
            Token::Aggregate(marker, frames) => (marker, frames),
        };
        let mut items = Vec::with_capacity(frames.min(32));
        for _ in 0..frames {
            items.push(Self::read(input, at, depth + 1)?);
        }
        Ok(match marker {
            b'*' => Self::Array(items),
            b'%' => Self::Map(items),
            b'~' => Self::Set(items),
            b'>' => Self::Push(items),
            _ => items.pop().unwrap_or(Self::Null),
        })
    }

    fn from_line(marker: u8, line: &'a [u8]) -> Result<Self, ProtocolError> {
        Ok(match marker {
            b'+' => Self::Simple(line),
            b'-' => Self::Error(line),
            b':' => Self::Integer(parse_integer(line).ok_or(ProtocolError::InvalidInteger)?),
            b',' => Self::Double(line),
            b'#' => Self::Boolean(line == b"t"),
            b'(' => Self::BigNumber(line),
            _ => Self::Null,
        })
    }

    /// The text of a string, a status line or a printed number. An error has none.
    pub fn as_bytes(&self) -> Option<&'a [u8]> {
        match *self {
            Self::Simple(text)
            | Self::Bulk(text)
            | Self::Double(text)
            | Self::BigNumber(text)
            | Self::Verbatim(text) => Some(text),
            _ => None,
        }
    }

    /// The value of an integer, or of a string that spells one.
    pub fn as_integer(&self) -> Option<i64> {
        match *self {
            Self::Integer(value) => Some(value),
            _ => parse_integer(self.as_bytes()?),
        }
    }

    /// The elements of an aggregate; none for any other frame.
    pub fn items(&self) -> &[Self] {
        match self {
            Self::Array(items) | Self::Map(items) | Self::Set(items) | Self::Push(items) => items,
            _ => &[],
        }
    }

    /// The value under a name, in a map or in an array of names and values.
    pub fn get(&self, name: &str) -> Option<&Self> {
        let (pairs, _) = self.items().as_chunks();
        pairs
            .iter()
            .find_map(|[key, value]| (key.as_bytes() == Some(name.as_bytes())).then_some(value))
    }

    /// Encodes the frame in the reply's protocol.
    pub fn write(&self, reply: &mut Reply) {
        match self {
            Self::Simple(text) => reply.simple(text),
            Self::Error(text) => reply.error(text),
            Self::Integer(value) => reply.integer(*value),
            Self::Bulk(text) => reply.bulk(text),
            Self::Null => reply.null(),
            Self::NullArray => reply.null_array(),
            Self::Double(text) => reply.double_text(text),
            Self::Boolean(value) => reply.boolean(*value),
            Self::BigNumber(digits) => reply.big_number(digits),
            Self::Verbatim(text) => reply.verbatim(text),
            Self::Array(items) => reply.array(items.len()),
            Self::Map(items) => reply.map(items.len() / 2),
            Self::Set(items) => reply.set(items.len()),
            Self::Push(items) => reply.push(items.len()),
        }
        for item in self.items() {
            item.write(reply);
        }
    }
}
