//! `BITOP`.

use holdover_keyspace::{Content, Stored};

use super::wide::vectorised;
use crate::args::is;
use crate::key::delete;
use crate::{Context, Error, Event};

/// Sources are combined this many bytes at a time, so that the result stays in the nearest cache.
const PIECE: usize = 8192;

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
    let items = ctx.view.get_many(keys);
    let sources = items
        .iter()
        .map(|item| match item.as_ref().map(|item| item.content()) {
            None => Ok(&[][..]),
            Some(Content::Text(bytes)) => Ok(bytes),
            Some(Content::Value(_)) => Err(Error::WrongType),
        });
    let result = operation.combine(&sources.collect::<Result<Vec<_>, _>>()?);
    ctx.reply.count(result.len());
    if !result.is_empty() {
        // Replicas other than Redis 8.2 and later know only the first four operations.
        if !matches!(
            operation,
            Operation::And | Operation::Or | Operation::Xor | Operation::Not
        ) {
            ctx.propagate(&[b"SET", destination, &result]);
        }
        ctx.view.insert(destination, Stored::Text(result), None);
        ctx.changed(destination, Event::string("set"));
    } else {
        delete(ctx, destination);
    }
    Ok(())
}

impl Operation {
    fn combine(self, sources: &[&[u8]]) -> Vec<u8> {
        let len = sources.iter().map(|source| source.len()).max().unwrap_or(0);
        let mut result = Vec::with_capacity(len);
        let mut sources = sources.to_vec();
        while result.len() < len {
            let start = result.len();
            result.resize(len.min(start + PIECE), 0);
            vectorised(
                #[inline(always)]
                || self.combine_piece(&mut result[start..], &sources),
            );
            sources
                .iter_mut()
                .for_each(|source| *source = source.get(PIECE..).unwrap_or_default());
        }
        result
    }

    /// Fills `piece`, which is all zeros, from the start of each source.
    #[inline(always)]
    fn combine_piece(self, piece: &mut [u8], sources: &[&[u8]]) {
        let (first, others) = sources.split_at(1);
        match self {
            Self::Or => return fold(piece, sources, |sum, byte| sum | byte),
            Self::Xor => return fold(piece, sources, |sum, byte| sum ^ byte),
            Self::Not => return fold(piece, first, |_, byte| !byte),
            Self::And => {
                let shortest = sources
                    .iter()
                    .fold(piece.len(), |len, source| len.min(source.len()));
                fold(&mut piece[..shortest], first, |_, byte| byte);
                return fold(&mut piece[..shortest], others, |sum, byte| sum & byte);
            }
            Self::One => {
                let mut seen = vec![0; piece.len()];
                for source in sources {
                    for ((once, seen), byte) in piece.iter_mut().zip(&mut seen).zip(*source) {
                        *once = (*once & !byte) | (byte & !*seen);
                        *seen |= byte;
                    }
                }
                return;
            }
            Self::Diff | Self::Diff1 | Self::AndOr => {}
        }
        let len = if self == Self::Diff1 {
            piece.len()
        } else {
            piece.len().min(first[0].len())
        };
        let piece = &mut piece[..len];
        fold(piece, others, |sum, byte| sum | byte);
        match self {
            Self::Diff => fold(piece, first, |others, first| first & !others),
            Self::Diff1 => fold(piece, first, |others, first| others & !first),
            _ => fold(piece, first, |others, first| others & first),
        }
    }
}

/// Folds each source into `piece`, as far as that source goes.
#[inline(always)]
fn fold(piece: &mut [u8], sources: &[&[u8]], step: impl Fn(u8, u8) -> u8) {
    for source in sources {
        for (sum, byte) in piece.iter_mut().zip(*source) {
            *sum = step(*sum, *byte);
        }
    }
}
