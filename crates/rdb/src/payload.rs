//! The payload of `DUMP` and `RESTORE`: one value, its version and a checksum.

use holdover_keyspace::{Content, Stored};

use crate::error::{Error, Fault, Result};
use crate::format::{CRC, Dialect, layout};
use crate::input::Input;
use crate::{decode, encode};

/// A value as `DUMP` gives it.
pub fn dump(content: Content) -> Vec<u8> {
    dump_as(content, Dialect::Redis)
}

/// Like [`dump`], for a server of the given kind.
pub fn dump_as(content: Content, dialect: Dialect) -> Vec<u8> {
    let mut payload = Vec::with_capacity(128);
    let version = encode::content(&mut payload, None, content, dialect);
    payload.extend_from_slice(&version.to_le_bytes());
    payload.extend_from_slice(&crc_fast::checksum(CRC, &payload).to_le_bytes());
    payload
}

/// The value in a payload from any server. Hash fields keep their deadlines, passed or not.
pub fn restore(payload: &[u8]) -> Result<Stored, Error> {
    let (body, dialect) = verify(payload).map_err(|fault| Error {
        fault,
        offset: 0,
        key: None,
    })?;
    let mut input = Input::of(body);
    read(&mut input, dialect).map_err(|fault| input.error(fault, None))
}

fn verify(payload: &[u8]) -> Result<(&[u8], Dialect)> {
    let (checked, sum) = payload.split_last_chunk().ok_or(Fault::Checksum)?;
    let (body, version) = checked.split_last_chunk().ok_or(Fault::Checksum)?;
    // Redis 8.8 takes zero for "not computed", and passes such payloads on to its replicas.
    let sum = u64::from_le_bytes(*sum);
    if sum != 0 && sum != crc_fast::checksum(CRC, checked) {
        return Err(Fault::Checksum);
    }
    let version = u16::from_le_bytes(*version);
    Ok((body, Dialect::of(version).ok_or(Fault::Version(version))?))
}

fn read(input: &mut Input, dialect: Dialect) -> Result<Stored> {
    match input.byte()? {
        layout::STRING => Ok(Stored::Text(input.string()?.to_vec().into())),
        kind => match decode::collection(input, kind, dialect)? {
            value if value.is_spent() => Err(Fault::Corrupt("a collection is empty")),
            value => Ok(Stored::Value(value)),
        },
    }
}
