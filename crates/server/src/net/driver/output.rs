//! What is on its way out of one socket.

use std::io::{self, ErrorKind, IoSlice};

use holdover_resp::Loan;
use socket2::Socket;

/// The most pieces that one call to the system is given.
const MOST_PIECES: usize = 64;

/// A buffer, and the long strings that go between its bytes straight from where they are stored.
#[derive(Default)]
pub struct Output {
    bytes: Vec<u8>,
    loans: Vec<Loan>,
    /// How much of `bytes` is sent, how many loans, and how much of the next loan.
    sent: usize,
    sent_loans: usize,
    sent_of_loan: usize,
}

impl Output {
    /// The buffer's last byte must come after the last loan.
    pub fn new(bytes: Vec<u8>, loans: Vec<Loan>) -> Self {
        Self {
            bytes,
            loans,
            ..Self::default()
        }
    }

    /// All that is unsent, if it is one piece.
    #[inline]
    pub fn as_one_piece(&self) -> Option<&[u8]> {
        (self.sent_loans == self.loans.len()).then(|| &self.bytes[self.sent..])
    }

    #[inline]
    pub fn is_sent(&self) -> bool {
        self.sent == self.bytes.len()
    }

    /// The first unsent pieces, in order.
    pub fn pieces(&self) -> impl Iterator<Item = IoSlice<'_>> {
        let (mut start, mut skipped) = (self.sent, self.sent_of_loan);
        let loans = self.loans[self.sent_loans..].iter();
        let pairs = loans.flat_map(move |loan| {
            let before = &self.bytes[std::mem::replace(&mut start, loan.offset)..loan.offset];
            [before, &loan.text[std::mem::take(&mut skipped)..]]
        });
        let tail = self
            .loans
            .last()
            .map_or(0, |loan| loan.offset)
            .max(self.sent);
        pairs
            .chain([&self.bytes[tail..]])
            .take(MOST_PIECES)
            .map(IoSlice::new)
    }

    /// Sends what the socket has room for, and gives the buffer back if that was all.
    pub fn write_to(&mut self, socket: &Socket) -> io::Result<Option<Vec<u8>>> {
        loop {
            let sent = match self.as_one_piece() {
                Some(bytes) => socket.send(bytes),
                None => socket.send_vectored(&Vec::from_iter(self.pieces())),
            };
            match sent {
                Ok(count) if let Some(buffer) = self.advance(count) => return Ok(Some(buffer)),
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                Err(error) => return Err(error),
            }
        }
    }

    /// Gives the buffer back if these `count` bytes were the last.
    #[inline]
    pub fn advance(&mut self, mut count: usize) -> Option<Vec<u8>> {
        while let Some(loan) = self.loans.get(self.sent_loans) {
            let before = count.min(loan.offset - self.sent);
            self.sent += before;
            self.sent_of_loan += count - before;
            count = self.sent_of_loan.checked_sub(loan.text.len())?;
            (self.sent_loans, self.sent_of_loan) = (self.sent_loans + 1, 0);
        }
        self.sent += count;
        self.is_sent().then(|| std::mem::take(self).bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_leaves_once_and_in_order_wherever_the_sends_stop() {
        let loans = (0..100).map(|number| Loan {
            offset: 2 * number + 1,
            text: format!("loan {number}").into_bytes().into(),
        });
        let whole: String = (0..100).map(|number| format!("<loan {number}>")).collect();
        for most in (1..30).chain([usize::MAX]) {
            let mut output = Output::new(b"<>".repeat(100), loans.clone().collect());
            let mut wire = Vec::new();
            loop {
                let before = wire.len();
                match output.as_one_piece() {
                    Some(bytes) => wire.extend(bytes.iter().take(most)),
                    None => {
                        wire.extend(output.pieces().flat_map(|piece| piece.to_vec()).take(most))
                    }
                }
                if output.advance(wire.len() - before).is_some() {
                    break;
                }
            }
            assert_eq!(wire, whole.as_bytes());
        }
    }
}
