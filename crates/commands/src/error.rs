//! The errors that commands reply with.

use std::borrow::Cow;

use holdover_keyspace::{GlobTooComplex, WrongType};
use holdover_resp::Reply;

/// A command's error, in Redis's words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// An unknown or misplaced option.
    Syntax,
    /// The key holds another type.
    WrongType,
    /// An argument or value is not a 64-bit integer.
    NotInteger,
    /// An argument or value is not a number.
    NotFloat,
    /// An increment would leave the 64-bit range.
    Overflow,
    /// A count is negative.
    NotPositive,
    /// The key must exist.
    NoSuchKey,
    /// The wrong number of arguments for the running command.
    Arity,
    /// The running command was given a time that is out of range.
    InvalidExpiry,
    /// Any other error: the whole text, with its code.
    Other(Cow<'static, str>),
}

/// How much of an argument an error repeats.
const QUOTED_LEN: usize = 128;

impl Error {
    /// An error with this whole text, such as `"ERR index out of range"`.
    pub fn new(text: impl Into<Cow<'static, str>>) -> Self {
        Self::Other(text.into())
    }

    /// The wrong number of arguments for `name`, such as `"object|freq"`.
    pub fn arity_of(name: &str) -> Self {
        Self::new(format!(
            "ERR wrong number of arguments for '{name}' command"
        ))
    }

    /// `command`, in upper case, has no such subcommand.
    pub fn unknown_subcommand(command: &str, subcommand: &[u8]) -> Self {
        Self::new(format!(
            "ERR unknown subcommand '{}'. Try {command} HELP.",
            Self::quote(subcommand)
        ))
    }

    /// The start of an argument, as text to repeat in an error.
    pub fn quote(arg: &[u8]) -> Cow<'_, str> {
        let len = arg
            .iter()
            .take(QUOTED_LEN)
            .take_while(|byte| **byte != 0)
            .count();
        String::from_utf8_lossy(&arg[..len])
    }

    /// The whole text, as the command called `name` gives it.
    pub fn text(self, name: &str) -> Cow<'static, str> {
        Cow::Borrowed(match self {
            Self::Syntax => "ERR syntax error",
            Self::WrongType => "WRONGTYPE Operation against a key holding the wrong kind of value",
            Self::NotInteger => "ERR value is not an integer or out of range",
            Self::NotFloat => "ERR value is not a valid float",
            Self::Overflow => "ERR increment or decrement would overflow",
            Self::NotPositive => "ERR value is out of range, must be positive",
            Self::NoSuchKey => "ERR no such key",
            Self::Arity => return Self::arity_of(name).text(name),
            Self::InvalidExpiry => {
                return format!("ERR invalid expire time in '{name}' command").into();
            }
            Self::Other(text) => return text,
        })
    }

    /// Writes this as the reply of the command called `name`.
    #[cold]
    pub fn write(self, name: &str, reply: &mut Reply) {
        reply.error(self.text(name).as_bytes());
    }
}

impl From<GlobTooComplex> for Error {
    fn from(GlobTooComplex(limit): GlobTooComplex) -> Self {
        Self::new(format!("ERR {limit}"))
    }
}

impl From<WrongType> for Error {
    fn from(_: WrongType) -> Self {
        Self::WrongType
    }
}
