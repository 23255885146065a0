//! `BITOP`.

use holdover_keyspace::{Content, Kind, Ttl, View};
use smallvec::SmallVec;

use super::wide::vectorised;
use crate::args::is;
use crate::key::delete;
use crate::{Context, Error, Event};

/// Sources are combined this many bytes at a time, so that the result stays in the cache.
const PIECE: usize = 128 << 10;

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
    let mut len = 0;
    for key in keys {
        len = len.max(ctx.view.text(key)?.map_or(0, <[u8]>::len));
    }
    ctx.reply.count(len);
    if len == 0 {
        delete(ctx, destination);
        return Ok(());
    }
    if ctx
        .view
        .peek(destination)
        .is_some_and(|item| item.kind() != Kind::String || item.deadline().is_some())
    {
        if keys.contains(&destination) {
            ctx.view.set_deadline(destination, None);
        } else {
            ctx.view.set_text(destination, b"", Ttl::Never);
        }
    }
    // The destination may be a source too: each piece is read before it is overwritten, and the
    // zeros that lengthen it are what a short source counts as.
    let mut piece = SmallVec::<[u8; 256]>::from_elem(0, len.min(PIECE));
    for start in (0..len).step_by(PIECE) {
        let piece = &mut piece[..PIECE.min(len - start)];
        operation.combine(piece, ctx.view, keys, start);
        ctx.view.resize_text(destination, len)?[start..][..piece.len()].copy_from_slice(piece);
    }
    ctx.changed(destination, Event::string("set"));
    // Replicas other than Redis 8.2 and later know only the first four operations.
    if ctx.effects.is_recording()
        && !matches!(
            operation,
            Operation::And | Operation::Or | Operation::Xor | Operation::Not
        )
    {
        let result = source(ctx.view, destination, 0).to_vec();
        ctx.propagate(&[b"SET", destination, &result]);
    }
    Ok(())
}

/// A string from `start` on.
fn source<'v>(view: &'v mut View, key: &[u8], start: usize) -> &'v [u8] {
    match view.peek(key).map(|item| item.content()) {
        Some(Content::Text(bytes)) => bytes.get(start..).unwrap_or_default(),
        _ => &[],
    }
}

impl Operation {
    /// Fills `piece` from the bytes of each key at `start`.
    fn combine(self, piece: &mut [u8], view: &mut View, keys: &[&[u8]], start: usize) {
        let mut seen = Vec::new();
        // The first source comes last, since some operations set it against all the others.
        for (index, key) in keys.iter().enumerate().rev() {
            let bytes = source(view, key, start);
            let covered = bytes.len().min(piece.len());
            match (self, index) {
                (Self::Not, _) => fold(piece, bytes, |_, byte| !byte),
                _ if index + 1 == keys.len() => {
                    piece[..covered].copy_from_slice(&bytes[..covered]);
                    piece[covered..].fill(0);
                    if self == Self::One {
                        seen = piece.to_vec();
                    }
                }
                (Self::And, _) | (Self::AndOr, 0) => intersect(piece, bytes),
                (Self::Diff, 0) => {
                    fold(piece, bytes, |others, first| first & !others);
                    piece[covered..].fill(0);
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

fn intersect(piece: &mut [u8], bytes: &[u8]) {
    fold(piece, bytes, |sum, byte| sum & byte);
    piece
        .iter_mut()
        .skip(bytes.len())
        .for_each(|byte| *byte = 0);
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
