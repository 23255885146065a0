//! The format's numbers and strings, read from a stream.

use std::io::{ErrorKind, Read};

use crc_fast::Digest;
use holdover_keyspace::value::Element;

use crate::error::{Error, Fault, Result};
use crate::format::CRC;
use crate::lzf;

const READ_BYTES: usize = 256 << 10;
const MAX_STRING_BYTES: u64 = u32::MAX as u64;
/// Redis keeps every string and every packed collection below this.
const MAX_EXPANDED_BYTES: u64 = 1 << 30;

pub(crate) struct Input<'a> {
    source: Option<&'a mut dyn Read>,
    /// `at..end` is unread. It grows as bytes arrive, never on the word of a declared length.
    buffer: Vec<u8>,
    at: usize,
    end: usize,
    /// The number and the checksum of the bytes that have left the buffer.
    passed: u64,
    digest: Digest,
    /// A string that was stored compressed, or as an integer.
    expanded: Vec<u8>,
}

impl<'a> Input<'a> {
    pub(crate) fn streaming(source: &'a mut dyn Read) -> Self {
        Self {
            source: Some(source),
            ..Self::of(&[])
        }
    }

    pub(crate) fn of(bytes: &[u8]) -> Self {
        let (buffer, end) = (bytes.to_vec(), bytes.len());
        Self {
            source: None,
            buffer,
            at: 0,
            end,
            passed: 0,
            digest: Digest::new(CRC),
            expanded: Vec::new(),
        }
    }

    pub(crate) fn offset(&self) -> u64 {
        self.passed + self.at as u64
    }

    pub(crate) fn error(&self, fault: Fault, key: Option<&[u8]>) -> Error {
        Error {
            fault,
            offset: self.offset(),
            key: key.map(<[u8]>::to_vec),
        }
    }

    /// What was taken from the source and not yet read.
    pub(crate) fn unread(&self) -> &[u8] {
        &self.buffer[self.at..self.end]
    }

    /// The checksum of all that was read.
    pub(crate) fn checksum(&self) -> u64 {
        let mut digest = self.digest;
        digest.update(&self.buffer[..self.at]);
        digest.finalize()
    }

    #[inline]
    pub(crate) fn take(&mut self, count: usize) -> Result<&[u8]> {
        if self.end - self.at < count {
            self.fill(count)?;
        }
        self.at += count;
        Ok(&self.buffer[self.at - count..self.at])
    }

    #[cold]
    fn fill(&mut self, count: usize) -> Result<()> {
        let source = self.source.as_mut().ok_or(Fault::Truncated)?;
        self.digest.update(&self.buffer[..self.at]);
        self.buffer.copy_within(self.at..self.end, 0);
        self.passed += self.at as u64;
        (self.at, self.end) = (0, self.end - self.at);
        while self.end < count {
            if self.end == self.buffer.len() {
                self.buffer.resize(self.end + READ_BYTES, 0);
            }
            let limit = self.buffer.len().min(self.end + READ_BYTES);
            match source.read(&mut self.buffer[self.end..limit]) {
                Ok(0) => return Err(Fault::Truncated),
                Ok(read) => self.end += read,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        bytes.copy_from_slice(self.take(N)?);
        Ok(bytes)
    }

    #[inline]
    pub(crate) fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    #[inline]
    pub(crate) fn millis(&mut self) -> Result<i64> {
        self.array().map(i64::from_le_bytes)
    }

    #[inline]
    pub(crate) fn length(&mut self) -> Result<u64> {
        let first = self.byte()?;
        self.length_from(first)
    }

    pub(crate) fn skip_lengths(&mut self, count: usize) -> Result<()> {
        (0..count).try_for_each(|_| self.length().map(drop))
    }

    #[inline]
    fn length_from(&mut self, first: u8) -> Result<u64> {
        Ok(match first {
            0x00..0x40 => first.into(),
            0x40..0x80 => u64::from(first & 0x3f) << 8 | u64::from(self.byte()?),
            0x80 => u32::from_be_bytes(self.array()?).into(),
            0x81 => u64::from_be_bytes(self.array()?),
            _ => return Err(Fault::Corrupt("a length has an unknown form")),
        })
    }

    #[inline]
    pub(crate) fn string(&mut self) -> Result<&[u8]> {
        let integer: i64 = match self.byte()? {
            0xc0 => i8::from_le_bytes(self.array()?).into(),
            0xc1 => i16::from_le_bytes(self.array()?).into(),
            0xc2 => i32::from_le_bytes(self.array()?).into(),
            0xc3 => return self.compressed_string(),
            first => {
                let length = limited(self.length_from(first)?, MAX_STRING_BYTES)?;
                return self.take(length);
            }
        };
        Element::from(integer)[..].clone_into(&mut self.expanded);
        Ok(&self.expanded)
    }

    /// Reads a string that must outlast the next read.
    #[inline]
    pub(crate) fn string_into(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.string().map(|bytes| bytes.clone_into(out))
    }

    fn compressed_string(&mut self) -> Result<&[u8]> {
        let stored = limited(self.length()?, MAX_STRING_BYTES)?;
        let length = limited(self.length()?, MAX_EXPANDED_BYTES)?;
        self.take(stored)?;
        lzf::expand(
            &self.buffer[self.at - stored..self.at],
            length,
            &mut self.expanded,
        )
        .ok_or(Fault::Corrupt("a compressed string does not expand"))?;
        Ok(&self.expanded)
    }
}

#[inline]
fn limited(length: u64, limit: u64) -> Result<usize> {
    if length <= limit {
        Ok(length as usize)
    } else {
        Err(Fault::Unsupported(format!("a string of {length} bytes")))
    }
}
