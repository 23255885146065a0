//! Replies, parsed independently of the code under test.

use std::fmt;
use std::io::{self, BufRead, Read};

/// One RESP2 or RESP3 reply. It compares equal to a `&str` (status or bulk) and to an `i64`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Value {
    /// `+OK`
    Simple(String),
    /// `-ERR ...`, without the dash.
    Error(String),
    /// `:1`
    Integer(i64),
    /// `$3`
    Bulk(Vec<u8>),
    /// `$-1` or `_`
    Null,
    /// `*-1`
    NullArray,
    /// `,1.5`, as it was spelled.
    Double(String),
    /// `#t`
    Boolean(bool),
    /// `(123`
    BigNumber(String),
    /// `=7`, without the format prefix.
    Verbatim(Vec<u8>),
    /// `*2`
    Array(Vec<Value>),
    /// `%1`, keys and values alternating.
    Map(Vec<Value>),
    /// `~2`
    Set(Vec<Value>),
    /// `>2`
    Push(Vec<Value>),
}

impl Value {
    /// Parses bytes that hold exactly one reply.
    #[track_caller]
    pub fn parse(mut bytes: &[u8]) -> Self {
        let value = Self::read(&mut bytes, &mut Vec::new()).expect("a whole reply");
        assert!(
            bytes.is_empty(),
            "after the reply: {}",
            bytes.escape_ascii()
        );
        value
    }

    /// Reads one reply, and appends its bytes to `raw`.
    pub(crate) fn read(input: &mut impl BufRead, raw: &mut Vec<u8>) -> io::Result<Self> {
        let start = raw.len();
        input.read_until(b'\n', raw)?;
        let Some([kind, line @ ..]) = raw[start..].strip_suffix(b"\r\n") else {
            return Err(io::ErrorKind::UnexpectedEof.into());
        };
        let (kind, line) = (*kind, String::from_utf8_lossy(line).into_owned());
        let malformed = || io::Error::other(format!("malformed reply: {}{line}", kind as char));
        let length = || line.parse::<usize>().map_err(|_| malformed());
        let mut items = |count: usize| -> io::Result<Vec<Self>> {
            (0..count).map(|_| Self::read(input, raw)).collect()
        };
        Ok(match (kind, line.as_str()) {
            (b'$', "-1") | (b'_', "") => Self::Null,
            (b'*', "-1") => Self::NullArray,
            (b'#', "t" | "f") => Self::Boolean(line == "t"),
            (b'+', _) => Self::Simple(line),
            (b'-', _) => Self::Error(line),
            (b',', _) => Self::Double(line),
            (b'(', _) => Self::BigNumber(line),
            (b':', _) => Self::Integer(line.parse().map_err(|_| malformed())?),
            (b'*', _) => Self::Array(items(length()?)?),
            (b'%', _) => Self::Map(items(length()? * 2)?),
            (b'~', _) => Self::Set(items(length()?)?),
            (b'>', _) => Self::Push(items(length()?)?),
            (b'$', _) => Self::Bulk(read_body(input, length()?, raw)?.to_vec()),
            (b'=', _) => {
                let body = read_body(input, length()?, raw)?;
                Self::Verbatim(body.get("txt:".len()..).ok_or_else(malformed)?.to_vec())
            }
            _ => return Err(malformed()),
        })
    }

    /// The bytes of any kind of string other than an error.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Bulk(bytes) | Self::Verbatim(bytes) => Some(bytes),
            Self::Simple(text) | Self::Double(text) | Self::BigNumber(text) => {
                Some(text.as_bytes())
            }
            _ => None,
        }
    }

    /// The text of an error.
    pub fn as_error(&self) -> Option<&str> {
        match self {
            Self::Error(text) => Some(text),
            _ => None,
        }
    }

    /// Whether this is an error that starts with `prefix`.
    pub fn is_error(&self, prefix: &str) -> bool {
        self.as_error().is_some_and(|text| text.starts_with(prefix))
    }

    /// Whether this is either null.
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null | Self::NullArray)
    }

    /// The text of a reply that must be a string.
    #[track_caller]
    pub fn text(&self) -> &str {
        match self.as_bytes().map(str::from_utf8) {
            Some(Ok(text)) => text,
            _ => panic!("expected text, got {self:?}"),
        }
    }

    /// The number in a reply that must be an integer.
    #[track_caller]
    pub fn integer(&self) -> i64 {
        match self {
            Self::Integer(number) => *number,
            _ => panic!("expected an integer, got {self:?}"),
        }
    }

    /// The items of a reply that must be an array, map, set or push.
    #[track_caller]
    pub fn items(&self) -> &[Self] {
        match self {
            Self::Array(items) | Self::Map(items) | Self::Set(items) | Self::Push(items) => items,
            _ => panic!("expected items, got {self:?}"),
        }
    }

    /// The items of a reply that must hold only strings.
    #[track_caller]
    pub fn texts(&self) -> Vec<&str> {
        self.items().iter().map(Self::text).collect()
    }

    /// Looks `name` up in a map, or in the flat array that RESP2 has for one.
    #[track_caller]
    pub fn get(&self, name: &str) -> Option<&Self> {
        let pair = self.items().chunks_exact(2).find(|pair| pair[0] == name)?;
        Some(&pair[1])
    }
}

fn read_body<'a>(
    input: &mut impl Read,
    length: usize,
    raw: &'a mut Vec<u8>,
) -> io::Result<&'a [u8]> {
    let start = raw.len();
    if input.take(length as u64 + 2).read_to_end(raw)? < length + 2 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let body = raw[start..].strip_suffix(b"\r\n");
    body.ok_or_else(|| io::Error::other("a bulk reply is longer than it said"))
}

impl PartialEq<&str> for Value {
    fn eq(&self, text: &&str) -> bool {
        self.as_bytes() == Some(text.as_bytes())
    }
}

impl PartialEq<i64> for Value {
    fn eq(&self, number: &i64) -> bool {
        *self == Self::Integer(*number)
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Simple(text) => write!(f, "+{text}"),
            Self::Error(text) => write!(f, "-{text}"),
            Self::Integer(number) => write!(f, ":{number}"),
            Self::Bulk(bytes) => write!(f, "\"{}\"", bytes.escape_ascii()),
            Self::Null => f.write_str("null"),
            Self::NullArray => f.write_str("null array"),
            Self::Double(text) => write!(f, "double {text}"),
            Self::Boolean(truth) => write!(f, "{truth}"),
            Self::BigNumber(text) => write!(f, "big {text}"),
            Self::Verbatim(bytes) => write!(f, "verbatim \"{}\"", bytes.escape_ascii()),
            Self::Array(items) => write!(f, "{items:?}"),
            Self::Map(items) => write!(f, "map {items:?}"),
            Self::Set(items) => write!(f, "set {items:?}"),
            Self::Push(items) => write!(f, "push {items:?}"),
        }
    }
}
