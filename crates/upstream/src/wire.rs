//! An open connection that any thread can use, with no runtime. No call waits.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use rustix::buffer::spare_capacity;
use rustix::net::{RecvFlags, recv};
use socket2::Socket;
use tokio_rustls::rustls::ClientConnection;

/// What a [`Stream`](crate::Stream) becomes when it leaves its runtime.
pub struct Wire {
    socket: Socket,
    tls: Option<Box<ClientConnection>>,
}

impl Wire {
    pub(crate) fn new(socket: impl Into<OwnedFd>, tls: Option<ClientConnection>) -> Self {
        Self {
            socket: socket.into().into(),
            tls: tls.map(Box::new),
        }
    }

    /// Adds what has come to `input`, which must have spare room, and says whether more may be
    /// waiting. The end of the stream is an error. Bytes may have been added before an error.
    pub fn receive(&mut self, input: &mut Vec<u8>) -> io::Result<bool> {
        let full = input.capacity();
        match self.fill(input, full) {
            Ok(true) => Ok(input.len() >= full),
            Ok(false) => Err(io::Error::other("the upstream closed the connection")),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// False at the end of the stream. TLS keeps no text back, since no event would tell of that.
    fn fill(&mut self, input: &mut Vec<u8>, full: usize) -> io::Result<bool> {
        let Some(tls) = &mut self.tls else {
            return Ok(recv(&self.socket, spare_capacity(input), RecvFlags::empty())?.0 > 0);
        };
        loop {
            match tls.reader().read_to_end(input) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                end => return end.map(|_| false),
            }
            if input.len() >= full {
                return Ok(true);
            }
            tls.read_tls(&mut self.socket)?;
            tls.process_new_packets().map_err(io::Error::other)?;
        }
    }
}

/// TLS buffers, so flush after writing, and again whenever the socket has room.
impl Write for Wire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, pieces: &[IoSlice]) -> io::Result<usize> {
        self.flush()?;
        match (&mut self.tls, pieces) {
            (Some(tls), _) => tls.writer().write_vectored(pieces),
            (None, [only]) => self.socket.send(only),
            (None, _) => self.socket.send_vectored(pieces),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        while let Some(tls) = self.tls.as_mut().filter(|tls| tls.wants_write()) {
            tls.write_tls(&mut self.socket)?;
        }
        Ok(())
    }
}

impl AsRawFd for Wire {
    fn as_raw_fd(&self) -> RawFd {
        self.socket.as_raw_fd()
    }
}
