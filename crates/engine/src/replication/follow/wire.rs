//! The connection to a primary: lines in the handshake, then a snapshot, then the stream.

use std::io::{self, ErrorKind, Read, Write};

use holdover_resp::encode_command;

const READ_BYTES: usize = 64 << 10;
const MAX_LINE_BYTES: usize = 4096;
/// A buffer that grew past this, for one large command, is given back.
const KEPT_BYTES: usize = 1 << 20;

pub(super) struct Wire<S> {
    stream: S,
    /// `start..end` is unread.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
}

impl<S: Read + Write> Wire<S> {
    pub fn new(stream: S) -> Self {
        Self {
            stream,
            buffer: Vec::new(),
            start: 0,
            end: 0,
        }
    }

    pub fn unread(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    pub fn consume(&mut self, count: usize) {
        self.start += count;
    }

    /// Waits for more bytes.
    pub fn fill(&mut self) -> io::Result<()> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        self.buffer.resize(self.end + READ_BYTES, 0);
        if self.end < READ_BYTES {
            self.buffer.shrink_to(KEPT_BYTES);
        }
        match self.stream.read(&mut self.buffer[self.end..]) {
            Ok(0) => return Err(io::Error::other("the primary closed the connection")),
            Ok(count) => self.end += count,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
                return Err(io::Error::other("the primary has gone silent"));
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    pub fn send(&mut self, args: &[&str]) -> io::Result<()> {
        let mut encoded = Vec::new();
        encode_command(&mut encoded, args);
        self.stream.write_all(&encoded)
    }

    /// The next line that is not empty. A busy primary sends empty ones to keep the link alive.
    pub fn line(&mut self) -> io::Result<String> {
        loop {
            match self.unread().iter().position(|byte| *byte == b'\n') {
                Some(len) if len <= MAX_LINE_BYTES => {
                    let line = String::from_utf8_lossy(self.unread()[..len].trim_ascii())
                        .replace(char::is_control, " ");
                    self.consume(len + 1);
                    if !line.is_empty() {
                        return Ok(line);
                    }
                }
                None if self.unread().len() <= MAX_LINE_BYTES => self.fill()?,
                _ => {
                    return Err(io::Error::other(
                        "the primary does not speak Redis's protocol",
                    ));
                }
            }
        }
    }

    pub fn ask(&mut self, args: &[&str]) -> io::Result<String> {
        self.send(args)?;
        self.line()
    }

    /// The snapshot that comes next.
    pub fn snapshot(&mut self) -> io::Result<Snapshot<'_, S>> {
        let header = self.line()?;
        let end = match (
            header.strip_prefix("$EOF:"),
            header.strip_prefix('$').map(str::parse),
        ) {
            (Some(mark), _) if !mark.is_empty() => End::Mark(mark.into()),
            (_, Some(Ok(len))) => End::After(len),
            _ => {
                return Err(io::Error::other(format!(
                    "the primary sent this in place of a snapshot: {header}"
                )));
            }
        };
        Ok(Snapshot { wire: self, end })
    }
}

enum End {
    /// So many more bytes.
    After(usize),
    /// These bytes follow the last one.
    Mark(Vec<u8>),
}

/// Reads a snapshot, and nothing after it.
pub(super) struct Snapshot<'w, S> {
    wire: &'w mut Wire<S>,
    end: End,
}

impl<S: Read + Write> Read for Snapshot<'_, S> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = loop {
            let unread = self.wire.unread();
            match &mut self.end {
                End::After(0) => return Ok(0),
                End::After(left) if !unread.is_empty() => {
                    let count = unread.len().min(*left).min(out.len());
                    *left -= count;
                    break count;
                }
                End::Mark(mark) if unread.len() >= mark.len() => {
                    let near = &unread[..unread.len().min(out.len() + mark.len() - 1)];
                    match memchr::memmem::find(near, mark) {
                        Some(0) => {
                            self.wire.consume(mark.len());
                            self.end = End::After(0);
                        }
                        // The last bytes wait, since the mark may start among them.
                        found => break found.unwrap_or(near.len() + 1 - mark.len()),
                    }
                }
                _ => self.wire.fill()?,
            }
        };
        out[..count].copy_from_slice(&self.wire.unread()[..count]);
        self.wire.consume(count);
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives its bytes a few at a time.
    struct Trickle(&'static [u8], usize);

    impl Read for Trickle {
        fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
            self.0.read(&mut out[..self.1])
        }
    }

    impl Write for Trickle {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    #[test]
    fn a_snapshot_ends_where_it_says_however_it_is_cut() {
        for input in [
            &b"\n\n$EOF:mark\r\nsome mar datamark+NEXT\r\n"[..],
            b"\n$13\r\nsome mar data+NEXT\r\n",
        ] {
            for step in 1..input.len() {
                let mut wire = Wire::new(Trickle(input, step));
                assert_eq!(
                    io::read_to_string(wire.snapshot().unwrap()).unwrap(),
                    "some mar data"
                );
                assert_eq!(wire.line().unwrap(), "+NEXT");

                let mut cut_short = Wire::new(Trickle(&input[..input.len() - 8], step));
                assert!(io::read_to_string(cut_short.snapshot().unwrap()).is_err());
            }
        }
    }
}
