//! `BITOP`.

use holdover_keyspace::{LEAST_SHARED_BYTES, Stored, Ttl};

use super::wide::vectorised;
use crate::args::is;
use crate::key::delete;
use crate::{Context, Error, Event};

/// Sources are combined this many bytes at a time, so that the result stays in the nearest cache.
const PIECE: usize = 8 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operation {
    And,
    Or,
    Xor,
    Not,
    /// In the first source and in no other.
    Diff,
    /// In another source and not in the first.
    Diff1,
    /// In the first source and in another.
    AndOr,
    /// In exactly one source.
    One,
}

const NAMES: [(&str, Operation); 8] = [
    ("AND", Operation::And),
    ("OR", Operation::Or),
    ("XOR", Operation::Xor),
    ("NOT", Operation::Not),
    ("DIFF", Operation::Diff),
    ("DIFF1", Operation::Diff1),
    ("ANDOR", Operation::AndOr),
    ("ONE", Operation::One),
];

pub(super) fn bitop(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let (name, operation) = NAMES
        .into_iter()
        .find(|(name, _)| is(args[1], name))
        .ok_or(Error::Syntax)?;
    let (destination, keys) = (args[2], &args[3..]);
    match operation {
        Operation::Not if keys.len() > 1 => {
            return Err(Error::new(
                "ERR BITOP NOT must be called with a single source key.",
            ));
        }
        Operation::Diff | Operation::Diff1 | Operation::AndOr if keys.len() < 2 => {
            return Err(Error::new(format!(
                "ERR BITOP {name} must be called with at least two source keys."
            )));
        }
        _ => {}
    }
    let items = ctx.view.get_many(keys).into_iter();
    let sources = items.map(|item| item.map_or(Ok(&[][..]), |item| item.text()));
    let result = operation.apply(&sources.collect::<Result<Vec<_>, _>>()?);
    ctx.reply.count(result.len());
    if result.is_empty() {
        delete(ctx, destination);
        return Ok(());
    }
    // Replicas other than Redis 8.2 and later know only the first four operations.
    if !matches!(
        operation,
        Operation::And | Operation::Or | Operation::Xor | Operation::Not
    ) {
        // If the destination has expired, its removal must be recorded first.
        ctx.view.contains(destination);
        ctx.propagate(&[b"SET", destination, &result]);
    }
    if result.len() < LEAST_SHARED_BYTES {
        ctx.view.set_text(destination, &result, Ttl::Never);
    } else {
        ctx.view
            .insert(destination, Stored::Text(result.into()), None);
    }
    ctx.changed(destination, Event::string("set"));
    Ok(())
}

impl Operation {
    /// The result for one or more `sources`. A short one counts as followed by zeros.
    fn apply(self, sources: &[&[u8]]) -> Vec<u8> {
        let len = sources.iter().map(|source| source.len()).max().unwrap_or(0);
        let mut result = Vec::with_capacity(len);
        for start in (0..len).step_by(PIECE) {
            let end = len.min(start + PIECE);
            // The first source comes last, since some operations set it against all the others.
            let mut parts = sources.iter().enumerate().rev().map(|(index, source)| {
                (
                    index,
                    &source[start.min(source.len())..end.min(source.len())],
                )
            });
            result.extend_from_slice(parts.next().unwrap_or_default().1);
            result.resize(end, 0);
            self.combine(&mut result[start..], parts);
        }
        result
    }

    /// Folds the other sources, each with its index, into a `piece` of the last.
    fn combine<'a>(self, piece: &mut [u8], others: impl Iterator<Item = (usize, &'a [u8])>) {
        let mut seen = Vec::new();
        match self {
            Self::Not => vectorised(
                #[inline(always)]
                || piece.iter_mut().for_each(|byte| *byte = !*byte),
            ),
            Self::One => seen = piece.to_vec(),
            _ => {}
        }
        for (index, bytes) in others {
            match (self, index) {
                (Self::And, _) | (Self::AndOr, 0) => {
                    fold(piece, bytes, |sum, byte| sum & byte);
                    piece[bytes.len()..].fill(0);
                }
                (Self::Diff, 0) => {
                    fold(piece, bytes, |others, first| first & !others);
                    piece[bytes.len()..].fill(0);
                }
                (Self::Diff1, 0) => fold(piece, bytes, |others, first| others & !first),
                (Self::Xor, _) => fold(piece, bytes, |sum, byte| sum ^ byte),
                (Self::One, _) => {
                    for ((once, seen), byte) in piece.iter_mut().zip(&mut seen).zip(bytes) {
                        *once = (*once & !byte) | (byte & !*seen);
                        *seen |= byte;
                    }
                }
                _ => fold(piece, bytes, |sum, byte| sum | byte),
            }
        }
    }
}

/// Folds `bytes` into `piece`, as far as they go.
fn fold(piece: &mut [u8], bytes: &[u8], step: impl Fn(u8, u8) -> u8) {
    vectorised(
        #[inline(always)]
        || {
            for (sum, byte) in piece.iter_mut().zip(bytes) {
                *sum = step(*sum, *byte);
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use super::PIECE;
    use crate::testing::Harness;

    #[test]
    fn a_long_destination_may_be_its_own_source() {
        let rng = &mut fastrand::Rng::with_seed(1);
        let [short, long] =
            [PIECE + 5, 2 * PIECE + 9].map(|len| (0..len).map(|_| rng.u8(..)).collect::<Vec<_>>());
        let mut node = Harness::new();
        node.run(&[&b"SET"[..], b"short", &short, b"EX", b"100"]);
        node.run(&[&b"SET"[..], b"long", &long]);
        assert_eq!(
            node.line("BITOP XOR short short long"),
            format!(":{}", long.len())
        );
        let wanted: Vec<u8> = long
            .iter()
            .enumerate()
            .map(|(at, byte)| byte ^ short.get(at).unwrap_or(&0))
            .collect();
        assert!(
            node.run(&["GET", "short"])
                .ends_with(&[&wanted[..], b"\r\n"].concat())
        );
        assert_eq!(node.line("TTL short"), ":-1");
    }
}
