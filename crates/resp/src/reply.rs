//! Writing replies and commands.

use bytes::Bytes;

use crate::format_double;

/// The version of the protocol that a client chose with `HELLO`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Protocol {
    /// The protocol of a new connection.
    #[default]
    Resp2,
    /// Adds maps, sets, doubles, booleans and pushes.
    Resp3,
}

/// A place in a [`Reply`] where a header goes once its length is known.
#[derive(Debug, Clone, Copy)]
pub struct Mark(usize);

/// A long string that belongs among a [`Reply`]'s bytes, but was not copied there.
#[derive(Debug, Clone)]
pub struct Loan {
    /// How many of those bytes come before it.
    pub offset: usize,
    /// The string.
    pub text: Bytes,
}

/// A buffer of encoded replies. RESP3 types are written in their RESP2 form where need be.
#[derive(Debug, Clone)]
pub struct Reply {
    bytes: Vec<u8>,
    protocol: Protocol,
    takes_loans: bool,
    loans: Vec<Loan>,
    loaned_bytes: usize,
    ceiling: usize,
    has_overflowed: bool,
}

impl Default for Reply {
    fn default() -> Self {
        Self::new(Protocol::default())
    }
}

impl Reply {
    /// An empty buffer, which has allocated nothing yet.
    pub const fn new(protocol: Protocol) -> Self {
        Self {
            bytes: Vec::new(),
            protocol,
            takes_loans: false,
            loans: Vec::new(),
            loaned_bytes: 0,
            ceiling: usize::MAX,
            has_overflowed: false,
        }
    }

    /// Once it is longer than this, it [overflows](Self::has_overflowed). One request can name a
    /// large value any number of times.
    pub fn set_ceiling(&mut self, bytes: usize) {
        self.ceiling = bytes;
    }

    /// Whether strings have been left out since it was cleared, so that it must be discarded.
    #[inline]
    pub fn has_overflowed(&self) -> bool {
        self.has_overflowed
    }

    /// `+OK`.
    #[inline]
    pub fn ok(&mut self) {
        self.raw(b"+OK\r\n");
    }

    /// A status line. CR and LF become spaces.
    #[inline]
    pub fn simple(&mut self, text: impl AsRef<[u8]>) {
        self.line(b'+', text.as_ref());
    }

    /// An error, given whole with its code (`ERR syntax error`). CR and LF become spaces.
    pub fn error(&mut self, text: impl AsRef<[u8]>) {
        self.line(b'-', text.as_ref());
    }

    /// An integer.
    #[inline]
    pub fn integer(&mut self, value: i64) {
        match usize::try_from(value) {
            Ok(count) => self.count(count),
            Err(_) => write_number(&mut self.bytes, b':', value),
        }
    }

    /// An integer that counts something.
    #[inline]
    pub fn count(&mut self, count: usize) {
        write_header(&mut self.bytes, b':', count);
    }

    /// A binary-safe string.
    #[inline(always)]
    pub fn bulk(&mut self, text: &[u8]) {
        if self.bytes.len() <= self.ceiling {
            write_bulk(&mut self.bytes, text);
        } else {
            self.has_overflowed = true;
        }
    }

    /// A long string that is cheap to clone, and becomes a [`Loan`] while those are taken.
    #[inline(never)]
    pub fn shared_bulk(&mut self, text: &(impl AsRef<[u8]> + Clone + Send + 'static)) {
        if !self.takes_loans {
            return self.bulk(text.as_ref());
        }
        let text = Bytes::from_owner(text.clone());
        write_header(&mut self.bytes, b'$', text.len());
        self.loaned_bytes += text.len();
        let offset = self.bytes.len();
        self.loans.push(Loan { offset, text });
        self.raw(b"\r\n");
    }

    /// Starts or stops taking loans. What is written meanwhile may be taken back, but must not be
    /// read or moved, and must be sent together with [`take_loans`](Self::take_loans).
    #[inline]
    pub fn allow_loans(&mut self, takes_loans: bool) {
        self.takes_loans = takes_loans;
    }

    /// Moves the loans, in order, to the end of `loans`.
    #[inline]
    pub fn take_loans(&mut self, loans: &mut Vec<Loan>) {
        if std::mem::take(&mut self.loaned_bytes) > 0 {
            loans.append(&mut self.loans);
        }
    }

    /// Moves all of `other` to the end, with its loans.
    #[inline]
    pub fn append(&mut self, other: &mut Self) {
        let start = self.len();
        self.loaned_bytes += std::mem::take(&mut other.loaned_bytes);
        self.loans.extend(other.loans.drain(..).map(|loan| Loan {
            offset: start + loan.offset,
            ..loan
        }));
        if start == 0 {
            std::mem::swap(&mut self.bytes, &mut other.bytes);
        } else {
            self.bytes.append(&mut other.bytes);
        }
    }

    /// A string, or null.
    #[inline(always)]
    pub fn bulk_or_null(&mut self, text: Option<&[u8]>) {
        match text {
            Some(text) => self.bulk(text),
            None => self.null(),
        }
    }

    /// Null where a string was expected.
    #[inline]
    pub fn null(&mut self) {
        match self.protocol {
            Protocol::Resp2 => self.raw(b"$-1\r\n"),
            Protocol::Resp3 => self.raw(b"_\r\n"),
        }
    }

    /// Null where an array was expected.
    #[inline]
    pub fn null_array(&mut self) {
        match self.protocol {
            Protocol::Resp2 => self.raw(b"*-1\r\n"),
            Protocol::Resp3 => self.null(),
        }
    }

    /// The header of an array; `len` elements follow.
    #[inline]
    pub fn array(&mut self, len: usize) {
        write_header(&mut self.bytes, b'*', len);
    }

    /// The header of a map; `pairs` keys follow, each with its value.
    #[inline]
    pub fn map(&mut self, pairs: usize) {
        self.aggregate(b'%', pairs, pairs * 2);
    }

    /// The header of a set; `len` members follow.
    #[inline]
    pub fn set(&mut self, len: usize) {
        self.aggregate(b'~', len, len);
    }

    /// The header of a message that answers no request; `len` elements follow.
    #[inline]
    pub fn push(&mut self, len: usize) {
        self.aggregate(b'>', len, len);
    }

    /// A double, which is a string in RESP2.
    #[inline]
    pub fn double(&mut self, value: f64) {
        self.double_text(&format_double(value));
    }

    /// A double that is already printed.
    #[inline]
    pub fn double_text(&mut self, text: &[u8]) {
        self.numeral(b',', text);
    }

    /// An integer of any size, which is a string in RESP2.
    pub fn big_number(&mut self, digits: &[u8]) {
        self.numeral(b'(', digits);
    }

    /// A boolean, which is 1 or 0 in RESP2.
    #[inline]
    pub fn boolean(&mut self, value: bool) {
        match self.protocol {
            Protocol::Resp2 => self.count(value.into()),
            Protocol::Resp3 => self.raw(if value { b"#t\r\n" } else { b"#f\r\n" }),
        }
    }

    /// Plain text for people to read, such as `INFO`.
    pub fn verbatim(&mut self, text: &[u8]) {
        self.verbatim_as(*b"txt", text);
    }

    /// Text for people to read, in a named format such as `mkd`.
    pub fn verbatim_as(&mut self, format: [u8; 3], text: &[u8]) {
        if self.protocol == Protocol::Resp2 {
            return self.bulk(text);
        }
        write_header(&mut self.bytes, b'=', text.len() + 4);
        for part in [&format[..], b":", text, b"\r\n"] {
            self.raw(part);
        }
    }

    /// Bytes that are already encoded.
    #[inline]
    pub fn raw(&mut self, encoded: &[u8]) {
        self.bytes.extend_from_slice(encoded);
    }

    /// Remembers the present end, for a header whose length is known only afterwards.
    #[inline]
    pub fn mark(&self) -> Mark {
        Mark(self.bytes.len())
    }

    /// Makes an array of the `len` elements written since `mark`.
    pub fn insert_array(&mut self, mark: Mark, len: usize) {
        self.insert(mark, |reply| reply.array(len));
    }

    /// Makes a map of the `pairs` written since `mark`.
    pub fn insert_map(&mut self, mark: Mark, pairs: usize) {
        self.insert(mark, |reply| reply.map(pairs));
    }

    /// Makes a set of the `len` members written since `mark`.
    pub fn insert_set(&mut self, mark: Mark, len: usize) {
        self.insert(mark, |reply| reply.set(len));
    }

    /// The protocol in which replies are written.
    #[inline]
    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    /// Changes the protocol for what is written from now on.
    #[inline]
    pub fn set_protocol(&mut self, protocol: Protocol) {
        self.protocol = protocol;
    }

    /// The number of bytes that are to be sent, loans included.
    #[inline]
    pub fn len_with_loans(&self) -> usize {
        self.bytes.len() + self.loaned_bytes
    }

    /// The number of bytes written.
    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// Whether nothing is written.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Takes back all but the first `len` bytes.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.bytes.truncate(len);
        while let Some(loan) = self.loans.pop_if(|loan| loan.offset > len) {
            self.loaned_bytes -= loan.text.len();
        }
    }

    /// Takes back everything and keeps the allocation.
    #[inline]
    pub fn clear(&mut self) {
        self.truncate(0);
        self.has_overflowed = false;
    }

    /// The bytes written.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The buffer itself, to swap, drain or shrink it.
    #[inline]
    pub fn buffer_mut(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    /// The bytes written, as their own buffer.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    #[inline]
    fn line(&mut self, marker: u8, text: &[u8]) {
        let on_one_line = |byte: &u8| {
            if matches!(byte, b'\r' | b'\n') {
                b' '
            } else {
                *byte
            }
        };
        self.bytes.push(marker);
        self.bytes.extend(text.iter().map(on_one_line));
        self.raw(b"\r\n");
    }

    #[inline]
    fn numeral(&mut self, marker: u8, text: &[u8]) {
        match self.protocol {
            Protocol::Resp2 => self.bulk(text),
            Protocol::Resp3 => self.line(marker, text),
        }
    }

    #[inline]
    fn aggregate(&mut self, marker: u8, len: usize, flat_len: usize) {
        match self.protocol {
            Protocol::Resp2 => self.array(flat_len),
            Protocol::Resp3 => write_header(&mut self.bytes, marker, len),
        }
    }

    fn insert(&mut self, Mark(at): Mark, write: impl FnOnce(&mut Self)) {
        let end = self.len();
        write(self);
        let header_len = self.len() - end;
        self.bytes[at..].rotate_right(header_len);
    }
}

/// Appends a command as a client sends it.
#[inline]
pub fn encode_command(out: &mut Vec<u8>, args: &[impl AsRef<[u8]>]) {
    write_header(out, b'*', args.len());
    for arg in args {
        write_bulk(out, arg.as_ref());
    }
}

#[inline]
fn write_bulk(out: &mut Vec<u8>, text: &[u8]) {
    // Reserved as one, so that the CRLF after a large value does not double the buffer.
    const LONGEST_FRAMING: usize = 25;
    out.reserve(text.len() + LONGEST_FRAMING);
    write_header(out, b'$', text.len());
    out.extend_from_slice(text);
    out.extend_from_slice(b"\r\n");
}

/// Short lengths are one store of a fixed size, with no call.
#[inline(always)]
fn write_header(out: &mut Vec<u8>, marker: u8, len: usize) {
    let digit = |place: usize| b'0' + (len / place % 10) as u8;
    match len {
        0..10 => out.extend_from_slice(&[marker, digit(1), b'\r', b'\n']),
        10..100 => out.extend_from_slice(&[marker, digit(10), digit(1), b'\r', b'\n']),
        _ => write_number(out, marker, len),
    }
}

#[inline(never)]
fn write_number(out: &mut Vec<u8>, marker: u8, value: impl itoa::Integer) {
    out.push(marker);
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
    out.extend_from_slice(b"\r\n");
}
