//! Reading requests, in RESP or inline.

use crate::{Batch, ProtocolError, parse_integer, split_words};

/// The longest argument, as in Redis.
pub const MAX_BULK_BYTES: usize = 512 << 20;
/// The longest request, as in Redis.
pub const MAX_REQUEST_BYTES: usize = 1 << 30;
const MAX_LINE_BYTES: usize = 64 << 10;

/// What differs between the line that starts a request and the one that starts an argument.
struct Header {
    marker: u8,
    /// Redis skips a request with a negative count.
    allows_negative: bool,
    limit: usize,
    limit_before_auth: usize,
    invalid: ProtocolError,
    unauthenticated: ProtocolError,
    too_long: ProtocolError,
}

const COUNT: Header = Header {
    marker: b'*',
    allows_negative: true,
    limit: i32::MAX as usize,
    limit_before_auth: 10,
    invalid: ProtocolError::InvalidMultibulkLength,
    unauthenticated: ProtocolError::UnauthenticatedMultibulkLength,
    too_long: ProtocolError::MultibulkHeaderTooLong,
};

const LENGTH: Header = Header {
    marker: b'$',
    allows_negative: false,
    limit: MAX_BULK_BYTES,
    limit_before_auth: 16384,
    invalid: ProtocolError::InvalidBulkLength,
    unauthenticated: ProtocolError::UnauthenticatedBulkLength,
    too_long: ProtocolError::BulkHeaderTooLong,
};

/// Why no more can be read.
enum Stop {
    Incomplete,
    Fault(ProtocolError),
}

type Step<'a, T> = Result<(T, &'a [u8]), Stop>;

impl Header {
    /// Reads the header's number. One or two digits, the usual case, need no search or loop.
    #[inline(always)]
    fn read<'a>(&self, input: &'a [u8], authenticated: bool) -> Step<'a, usize> {
        let (value, rest) = match *input {
            [marker, ones @ b'0'..=b'9', b'\r', b'\n', ref rest @ ..] if marker == self.marker => {
                (usize::from(ones - b'0'), rest)
            }
            [
                marker,
                tens @ b'1'..=b'9',
                ones @ b'0'..=b'9',
                b'\r',
                b'\n',
                ref rest @ ..,
            ] if marker == self.marker => (usize::from((tens - b'0') * 10 + (ones - b'0')), rest),
            _ => self.read_any(input)?,
        };
        if value > self.limit_before_auth && !authenticated {
            return Err(Stop::Fault(self.unauthenticated));
        }
        Ok((value, rest))
    }

    #[inline(never)]
    fn read_any<'a>(&self, input: &'a [u8]) -> Step<'a, usize> {
        let end = find_line_end(input, b'\r', self.too_long)?;
        let (line, rest) = input.split_at(end);
        let (line_end, rest) = rest.split_first_chunk().ok_or(Stop::Incomplete)?;
        if input[0] != self.marker {
            return Err(Stop::Fault(ProtocolError::ExpectedBulk(input[0])));
        }
        let value = match parse_integer(&line[1..]) {
            Some(..0) if self.allows_negative => 0,
            Some(value) if (0..=self.limit as i64).contains(&value) => value as usize,
            _ => return Err(Stop::Fault(self.invalid)),
        };
        check_line_end(line_end)?;
        Ok((value, rest))
    }
}

fn find_line_end(input: &[u8], end: u8, too_long: ProtocolError) -> Result<usize, Stop> {
    match memchr::memchr(end, &input[..input.len().min(MAX_LINE_BYTES + 1)]) {
        Some(at) => Ok(at),
        None if input.len() > MAX_LINE_BYTES => Err(Stop::Fault(too_long)),
        None => Err(Stop::Incomplete),
    }
}

/// Stricter than Redis, so that a forwarded request cannot make any upstream hang up.
#[inline(always)]
fn check_line_end(bytes: &[u8; 2]) -> Result<(), Stop> {
    if bytes == b"\r\n" {
        Ok(())
    } else {
        Err(Stop::Fault(ProtocolError::MissingLineEnd))
    }
}

#[inline(always)]
fn read_argument(input: &[u8], authenticated: bool) -> Step<'_, &[u8]> {
    let (len, rest) = LENGTH.read(input, authenticated)?;
    let (argument, rest) = rest.split_at_checked(len).ok_or(Stop::Incomplete)?;
    let (line_end, rest) = rest.split_first_chunk().ok_or(Stop::Incomplete)?;
    check_line_end(line_end)?;
    Ok((argument, rest))
}

/// The word after the command's name, if `input` starts like a short request. It is usually a key.
#[inline]
pub fn peek_first_argument(input: &[u8]) -> Option<&[u8]> {
    const SHORT_BYTES: usize = 256;
    let start = input
        .starts_with(b"*")
        .then(|| &input[..input.len().min(SHORT_BYTES)])?;
    let (_, rest) = COUNT.read(start, true).ok()?;
    let (_, rest) = read_argument(rest, true).ok()?;
    Some(read_argument(rest, true).ok()?.0)
}

/// Splits a connection's input into requests.
///
/// It remembers how far it got in a request that has not arrived whole, so that a long one is
/// not read again for every packet.
#[derive(Debug, Default)]
pub struct RequestParser {
    /// How much of the unfinished request at the start of the input is known to be well-formed.
    checked_bytes: usize,
    /// How many of its arguments come after that; zero when no request is unfinished.
    missing_args: usize,
}

impl RequestParser {
    /// A parser for a new connection.
    pub fn new() -> Self {
        Self::default()
    }

    /// Refills `batch` with the whole requests at the start of `input`, and returns how many
    /// bytes they cover, empty requests included. Zero means that more input is needed.
    ///
    /// The next call's input must start at the end of any of these requests, or of what was
    /// covered. A fault is returned only once it comes first, so the requests before it are run,
    /// and an `AUTH` among them lifts the tight limits that hold while `authenticated` is false.
    #[inline]
    pub fn parse<'a>(
        &mut self,
        input: &'a [u8],
        authenticated: bool,
        batch: &mut Batch<'a>,
    ) -> Result<usize, ProtocolError> {
        batch.clear();
        // Offsets within this much input fit the batch's 32 bits.
        let input = &input[..input.len().min(MAX_REQUEST_BYTES)];
        let mut covered = 0;
        let outcome = self.resume(input, authenticated).and_then(|()| {
            while covered < input.len() && !batch.is_full() {
                covered = match input[covered] {
                    b'*' => self.read_array(input, covered, authenticated, batch)?,
                    _ => read_inline(input, covered, batch)?,
                };
            }
            Ok(())
        });
        match outcome {
            Err(Stop::Fault(error)) if covered == 0 => Err(error),
            _ if covered == 0 && input.len() == MAX_REQUEST_BYTES => {
                Err(ProtocolError::RequestTooLong)
            }
            _ => Ok(covered),
        }
    }

    /// How long `input` will be once the argument that it ends in has arrived. `input` is what the
    /// last call to [`parse`](Self::parse) could not finish.
    pub fn awaited_len(&self, input: &[u8]) -> Option<usize> {
        let argument = input
            .get(self.checked_bytes..)
            .filter(|_| self.missing_args > 0)?;
        let (len, rest) = LENGTH.read(argument, true).ok()?;
        Some(input.len() - rest.len() + len + 2)
    }

    /// Succeeds once no request is known to be unfinished.
    #[inline]
    fn resume(&mut self, input: &[u8], authenticated: bool) -> Result<(), Stop> {
        while self.missing_args > 0 {
            let unchecked = input.get(self.checked_bytes..).ok_or(Stop::Incomplete)?;
            let (_, rest) = read_argument(unchecked, authenticated)?;
            self.checked_bytes = input.len() - rest.len();
            self.missing_args -= 1;
        }
        Ok(())
    }

    #[inline(always)]
    fn read_array<'a>(
        &mut self,
        input: &'a [u8],
        start: usize,
        authenticated: bool,
        batch: &mut Batch<'a>,
    ) -> Result<usize, Stop> {
        let (count, mut rest) = COUNT.read(&input[start..], authenticated)?;
        for index in 0..count {
            match read_argument(rest, authenticated) {
                Ok((argument, tail)) => {
                    batch.push_arg(argument);
                    rest = tail;
                }
                Err(stop) => {
                    // Only the first request is sure to start the next call's input.
                    if start == 0 {
                        self.checked_bytes = input.len() - rest.len();
                        self.missing_args = count - index;
                    }
                    return Err(stop);
                }
            }
        }
        let end = input.len() - rest.len();
        if count > 0 {
            batch.push_request(count, &input[start..end], end);
        }
        Ok(end)
    }
}

#[cold]
fn read_inline(input: &[u8], start: usize, batch: &mut Batch) -> Result<usize, Stop> {
    let end = start + find_line_end(&input[start..], b'\n', ProtocolError::InlineTooLong)? + 1;
    let words = split_words(&input[start..end]).map_err(Stop::Fault)?;
    if !words.is_empty() {
        batch.push_words(words, end);
    }
    Ok(end)
}
