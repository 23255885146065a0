//! Writes an RDB file from a capture of the keyspace.
//!
//! A capture encodes keys on many threads and in no order, so its [`Encoder`] knows neither the
//! database last selected nor the file's version. It writes frames (database, version, length,
//! bytes), which the one [`Writer`] joins into a file.

use crc_fast::Digest;
use holdover_keyspace::{Encoder, Item};

use crate::encode;
use crate::format::{CRC, Dialect, HEADER_BYTES, header, opcode, version};

const FRAME_BYTES: usize = 10;
const PIECE_BYTES: usize = 128 << 10;

/// Builds a file in pieces.
pub struct Writer {
    dialect: Dialect,
    output: Vec<u8>,
    digest: Digest,
    db: Option<u8>,
    /// The version in the header that was written, and the oldest that holds the keys so far.
    declared: u16,
    needed: u16,
}

impl Writer {
    /// Starts a file. Its header is a guess, which [`finish_exactly`](Self::finish_exactly) makes
    /// exact. Where the header is sent before the keys are known, as to a replica, the guess will
    /// do: it is one that all servers since Redis 7.0 accept, or all since Valkey 9 in that dialect.
    pub fn new(dialect: Dialect) -> Self {
        let declared = if dialect == Dialect::Valkey {
            version::VALKEY
        } else {
            version::STREAM_HISTORY
        };
        let output = header(declared).into_bytes();
        Self {
            dialect,
            output,
            digest: Digest::new(CRC),
            db: None,
            declared,
            needed: version::BASE,
        }
    }

    /// What the capture must encode keys with.
    pub fn encoder(&self) -> Encoder {
        match self.dialect {
            Dialect::Redis => |frames, db, item| encode_frame(frames, db, item, Dialect::Redis),
            Dialect::Valkey => |frames, db, item| encode_frame(frames, db, item, Dialect::Valkey),
        }
    }

    /// Adds an auxiliary field. Servers ignore those that they do not know.
    pub fn aux(&mut self, name: &str, value: &str) {
        self.output.push(opcode::AUX);
        encode::string(&mut self.output, name.as_bytes());
        encode::string(&mut self.output, value.as_bytes());
    }

    /// Says how many keys a database has, so that a reader can size its tables once.
    pub fn announce(&mut self, db: usize, keys: usize, expiring: usize) {
        self.select(db as u8);
        self.output.push(opcode::DATABASE_SIZES);
        encode::length(&mut self.output, keys as u64);
        encode::length(&mut self.output, expiring as u64);
    }

    /// Adds the keys in whole frames from the [`encoder`](Self::encoder), and hands `sink` each
    /// piece of the file that is then complete.
    pub fn add<E>(
        &mut self,
        mut frames: &[u8],
        mut sink: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        while let Some(([db, version, length @ ..], rest)) =
            frames.split_first_chunk::<FRAME_BYTES>()
        {
            let entry;
            (entry, frames) = rest.split_at(u64::from_le_bytes(*length) as usize);
            self.select(*db);
            self.needed = self.needed.max((*version).into());
            for part in entry.chunks(PIECE_BYTES) {
                self.output.extend_from_slice(part);
                if self.output.len() >= PIECE_BYTES {
                    self.digest.update(&self.output);
                    sink(&self.output)?;
                    self.output.clear();
                }
            }
        }
        Ok(())
    }

    fn select(&mut self, db: u8) {
        if self.db.replace(db) != Some(db) {
            self.output.extend_from_slice(&[opcode::SELECT, db]);
        }
    }

    /// The last bytes of the file, whose header stays a guess.
    pub fn finish(self) -> Vec<u8> {
        self.finish_with(0)
    }

    /// The last bytes of the file, and the header of the oldest version that holds its keys, which
    /// the caller must then put over the start of the file.
    pub fn finish_exactly(self) -> (Vec<u8>, Vec<u8>) {
        let exact = header(self.needed).into_bytes();
        let change: Vec<u8> = header(self.declared)
            .bytes()
            .zip(&exact)
            .map(|(old, new)| old ^ new)
            .collect();
        // The checksum is linear: it changes by that of the change, followed by zeros for the rest of the file.
        let checked_bytes = self.digest.get_amount() + self.output.len() as u64 + 1;
        (
            self.finish_with(crc_fast::checksum_combine(
                CRC,
                crc_fast::checksum(CRC, &change),
                0,
                checked_bytes - HEADER_BYTES as u64,
            )),
            exact,
        )
    }

    fn finish_with(mut self, correction: u64) -> Vec<u8> {
        self.output.push(opcode::END);
        self.digest.update(&self.output);
        self.output
            .extend_from_slice(&(self.digest.finalize() ^ correction).to_le_bytes());
        self.output
    }
}

#[inline]
fn encode_frame(frames: &mut Vec<u8>, db: usize, item: &Item, dialect: Dialect) {
    let start = frames.len();
    // Growing step by step would, for a moment, hold a large value twice.
    frames.reserve(item.bytes());
    frames.extend_from_slice(&[db as u8; FRAME_BYTES]);
    if let Some(deadline) = item.deadline() {
        frames.push(opcode::DEADLINE_MILLIS);
        frames.extend_from_slice(&deadline.to_le_bytes());
    }
    frames[start + 1] = encode::content(frames, Some(item.key()), item.content(), dialect) as u8;
    let length = (frames.len() - start - FRAME_BYTES) as u64;
    frames[start + 2..][..8].copy_from_slice(&length.to_le_bytes());
}
