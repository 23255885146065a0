//! The conditions of `SET` and `DELEX`.

use twox_hash::XxHash3_64;

use crate::Error;
use crate::args::is;

const DIGEST_LEN: usize = 16;

/// What must be true of a string for a write to happen.
#[derive(Clone, Copy)]
pub enum Condition<'a> {
    Equal(&'a [u8]),
    Different(&'a [u8]),
    DigestEqual(&'a [u8]),
    DigestDifferent(&'a [u8]),
}

impl<'a> Condition<'a> {
    /// The condition that `IFEQ` or one of its kin names.
    pub fn named(option: &[u8], operand: &'a [u8]) -> Option<Self> {
        let all = [
            ("ifeq", Self::Equal(operand)),
            ("ifne", Self::Different(operand)),
            ("ifdeq", Self::DigestEqual(operand)),
            ("ifdne", Self::DigestDifferent(operand)),
        ];
        all.into_iter()
            .find(|(name, _)| is(option, name))
            .map(|(_, condition)| condition)
    }

    pub fn holds_for(self, text: Option<&[u8]>) -> Result<bool, Error> {
        match self {
            Self::Equal(wanted) => Ok(text == Some(wanted)),
            Self::Different(unwanted) => Ok(text != Some(unwanted)),
            Self::DigestEqual(wanted) => has_digest(text, wanted),
            Self::DigestDifferent(unwanted) => Ok(!has_digest(text, unwanted)?),
        }
    }
}

fn has_digest(text: Option<&[u8]>, wanted: &[u8]) -> Result<bool, Error> {
    if text.is_some() && wanted.len() != DIGEST_LEN {
        return Err(Error::new("ERR must be exactly 16 hexadecimal characters"));
    }
    Ok(text.is_some_and(|text| digest(text).eq_ignore_ascii_case(wanted)))
}

/// The XXH3 hash of `text`, in hexadecimal.
pub fn digest(text: &[u8]) -> [u8; DIGEST_LEN] {
    let hash = XxHash3_64::oneshot(text);
    std::array::from_fn(|at| b"0123456789abcdef"[(hash >> (60 - 4 * at)) as usize & 15])
}
