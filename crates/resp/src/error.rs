//! What can be wrong with bytes on the wire.

use std::fmt;

/// A fault after which the stream cannot be read further. It prints as Redis words it, without
/// the leading `ERR`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ProtocolError {
    /// An element count is no number, or is out of range.
    InvalidMultibulkLength,
    /// A string length is no number, or is out of range.
    InvalidBulkLength,
    /// The line with the argument count never ends.
    MultibulkHeaderTooLong,
    /// The line with an argument's length never ends.
    BulkHeaderTooLong,
    /// Too many arguments before `AUTH`.
    UnauthenticatedMultibulkLength,
    /// Too long an argument before `AUTH`.
    UnauthenticatedBulkLength,
    /// An argument starts with this byte and not with `$`.
    ExpectedBulk(u8),
    /// A line or a string does not end in CRLF.
    MissingLineEnd,
    /// An inline request never ends.
    InlineTooLong,
    /// A quote is left open, or is closed in the middle of a word.
    UnbalancedQuotes,
    /// A request is longer than [`MAX_REQUEST_BYTES`](crate::MAX_REQUEST_BYTES).
    RequestTooLong,
    /// A reply starts with this byte, which is no RESP type.
    UnknownType(u8),
    /// An integer reply holds no integer.
    InvalidInteger,
    /// A reply is nested too deeply to be parsed.
    TooDeep,
    /// The bytes end in the middle of a frame.
    Incomplete,
}

impl fmt::Display for ProtocolError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Protocol error: ")?;
        out.write_str(match *self {
            Self::InvalidMultibulkLength => "invalid multibulk length",
            Self::InvalidBulkLength => "invalid bulk length",
            Self::MultibulkHeaderTooLong => "too big mbulk count string",
            Self::BulkHeaderTooLong => "too big bulk count string",
            Self::UnauthenticatedMultibulkLength => "unauthenticated multibulk length",
            Self::UnauthenticatedBulkLength => "unauthenticated bulk length",
            Self::ExpectedBulk(byte) => {
                return write!(out, "expected '$', got '{}'", char::from(byte));
            }
            Self::MissingLineEnd => "invalid CRLF",
            Self::InlineTooLong => "too big inline request",
            Self::UnbalancedQuotes => "unbalanced quotes in request",
            Self::RequestTooLong => "request longer than 1 GiB",
            Self::UnknownType(byte) => {
                return write!(out, "unknown reply type '{}'", byte.escape_ascii());
            }
            Self::InvalidInteger => "invalid integer",
            Self::TooDeep => "reply nested too deeply",
            Self::Incomplete => "incomplete reply",
        })
    }
}

impl std::error::Error for ProtocolError {}
