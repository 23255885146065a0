//! What commands did, as deterministic commands for the journal and for replicas.
//!
//! The encoding is `([db u8] [argc varint] ([len varint] [bytes])*)*`, with LEB128 varints.

use std::fmt;

use holdover_keyspace::DATABASES;
use smallvec::SmallVec;

/// Collects effects and intents. By default it collects neither, at no cost.
#[derive(Debug, Default)]
pub struct Effects {
    is_recording: bool,
    wants_intents: bool,
    bytes: Vec<u8>,
    intents: Vec<u8>,
}

/// One decoded effect or intent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Effect<'a> {
    /// The database that it applies to.
    pub db: usize,
    /// A command with its name; never empty.
    pub args: SmallVec<[&'a [u8]; 8]>,
}

/// The bytes were not written by [`Effects`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MalformedEffects;

impl fmt::Display for MalformedEffects {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("the record does not hold a list of commands")
    }
}

impl std::error::Error for MalformedEffects {}

/// Buffers that grew past this are given back when cleared.
const KEPT_BYTES: usize = 64 << 10;

impl Effects {
    /// Collects effects, but no intents.
    pub fn recording() -> Self {
        Self {
            is_recording: true,
            ..Self::default()
        }
    }

    /// Switches the collection of effects on or off.
    #[inline]
    pub fn set_recording(&mut self, on: bool) {
        self.is_recording = on;
    }

    /// Whether effects are collected.
    #[inline]
    pub fn is_recording(&self) -> bool {
        self.is_recording
    }

    /// Switches the collection of intents on or off.
    pub fn set_wants_intents(&mut self, on: bool) {
        self.wants_intents = on;
    }

    /// Whether intents are collected; see [`Context::intend`](crate::Context::intend).
    #[inline]
    pub fn wants_intents(&self) -> bool {
        self.wants_intents
    }

    /// Adds an effect, if they are collected.
    #[inline]
    pub fn record(&mut self, db: usize, args: &[&[u8]]) {
        if self.is_recording {
            Self::encode(&mut self.bytes, db, args);
        }
    }

    /// Adds an intent, if they are collected.
    #[inline]
    pub fn intend(&mut self, db: usize, args: &[&[u8]]) {
        if self.wants_intents {
            Self::encode(&mut self.intents, db, args);
        }
    }

    /// The encoded effects.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The intents, encoded as effects are.
    pub fn intents(&self) -> &[u8] {
        &self.intents
    }

    /// Whether there is no effect.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Forgets the effects and the intents.
    #[inline]
    pub fn clear(&mut self) {
        for buffer in [&mut self.bytes, &mut self.intents] {
            buffer.clear();
            buffer.shrink_to(KEPT_BYTES);
        }
    }

    /// Appends one command to `out`, in the encoding of effects.
    pub fn encode(out: &mut Vec<u8>, db: usize, args: &[&[u8]]) {
        out.push(db as u8);
        push_varint(out, args.len());
        for arg in args {
            push_varint(out, arg.len());
            out.extend_from_slice(arg);
        }
    }

    /// The commands in `bytes`. An error is the last item.
    pub fn decode(mut bytes: &[u8]) -> impl Iterator<Item = Result<Effect<'_>, MalformedEffects>> {
        std::iter::from_fn(move || {
            let db = usize::from(*bytes.split_off_first()?);
            let effect = take_args(&mut bytes).filter(|args| db < DATABASES && !args.is_empty());
            if effect.is_none() {
                bytes = &[];
            }
            Some(
                effect
                    .map(|args| Effect { db, args })
                    .ok_or(MalformedEffects),
            )
        })
    }
}

#[inline]
fn push_varint(out: &mut Vec<u8>, mut number: usize) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn take_varint(bytes: &mut &[u8]) -> Option<usize> {
    let mut number = 0;
    for shift in (0..usize::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

fn take_args<'a>(bytes: &mut &'a [u8]) -> Option<SmallVec<[&'a [u8]; 8]>> {
    let mut args = SmallVec::new();
    for _ in 0..take_varint(bytes)? {
        let len = take_varint(bytes)?;
        args.push(bytes.split_off(..len)?);
    }
    Some(args)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn effects_round_trip_and_a_cut_one_is_an_error() {
        let args: [&[u8]; 3] = [b"SET", b"", &[7; 300]];
        let mut effects = Effects::recording();
        effects.record(15, &args);
        let bytes = effects.as_bytes();
        let decoded: Vec<_> = Effects::decode(bytes).collect();
        assert_eq!(
            decoded,
            [Ok(Effect {
                db: 15,
                args: args[..].into()
            })]
        );
        for len in 1..bytes.len() {
            assert_eq!(
                Effects::decode(&bytes[..len]).collect::<Vec<_>>(),
                [Err(MalformedEffects)]
            );
        }
    }
}
