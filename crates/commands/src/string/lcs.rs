//! `LCS`: the longest common subsequence of two strings.

use std::ops::Range;

use holdover_keyspace::{Content, Item};
use holdover_resp::Reply;

use super::range::MAX_TEXT_LEN;
use crate::args::{Cursor, is};
use crate::{Context, Error};

/// Redis's limit. The shorter string then has under 2^16 bytes, so a length fits a `u16`.
const MAX_CELLS: usize = MAX_TEXT_LEN / 4;

/// A stretch that both strings have: where it is in the first, and in the second.
type Stretch = [Range<usize>; 2];

pub fn lcs(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let items = ctx.view.get_many(&args[1..3]);
    let (a, b) = (text_of(&items[0])?, text_of(&items[1])?);
    let (mut wants_len, mut wants_places, mut with_lens, mut least_len) = (false, false, false, 0);
    let mut options = Cursor::new(&args[3..]);
    while let Some(option) = options.next() {
        if is(option, "len") {
            wants_len = true;
        } else if is(option, "idx") {
            wants_places = true;
        } else if is(option, "withmatchlen") {
            with_lens = true;
        } else if is(option, "minmatchlen") {
            least_len = options.integer()?;
        } else {
            return Err(Error::Syntax);
        }
    }
    if wants_len && wants_places {
        return Err(Error::new(
            "ERR If you want both the length and indexes, please just use IDX.",
        ));
    }
    if (a.len() + 1).saturating_mul(b.len() + 1) > MAX_CELLS {
        return Err(Error::new(
            "ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len",
        ));
    }
    let mut stretches = common_stretches(a, b);
    let len = stretches.iter().map(|[in_a, _]| in_a.len()).sum();
    if wants_len {
        ctx.reply.count(len);
    } else if wants_places {
        stretches.retain(|[in_a, _]| in_a.len() as i64 >= least_len);
        write_places(ctx.reply, &stretches, with_lens, len);
    } else {
        let parts: Vec<_> = stretches
            .into_iter()
            .rev()
            .map(|[in_a, _]| &a[in_a])
            .collect();
        ctx.reply.bulk(&parts.concat());
    }
    Ok(())
}

fn text_of<'a>(item: &'a Option<Item>) -> Result<&'a [u8], Error> {
    match item.as_ref().map(|item| item.content()) {
        None => Ok(b""),
        Some(Content::Text(text)) => Ok(text),
        Some(Content::Value(_)) => Err(Error::new(
            "ERR The specified keys must contain string values",
        )),
    }
}

/// The stretches of a longest common subsequence, last first.
fn common_stretches(a: &[u8], b: &[u8]) -> Vec<Stretch> {
    // lens[i * width + j] is the answer's length for a[..i] and b[..j].
    let width = b.len() + 1;
    let mut lens = vec![0u16; (a.len() + 1) * width];
    for (i, from_a) in a.iter().enumerate() {
        let (above, row) = lens[i * width..(i + 2) * width].split_at_mut(width);
        let mut left = 0;
        for ((cell, above), from_b) in row[1..].iter_mut().zip(above.windows(2)).zip(b) {
            left = left.max(above[1].max(above[0] + u16::from(from_a == from_b)));
            *cell = left;
        }
    }
    let mut stretches: Vec<Stretch> = Vec::new();
    let (mut i, mut j) = (a.len(), b.len());
    while i > 0 && j > 0 {
        if a[i - 1] == b[j - 1] {
            match stretches.last_mut() {
                Some([in_a, in_b]) if (in_a.start, in_b.start) == (i, j) => {
                    (in_a.start, in_b.start) = (i - 1, j - 1)
                }
                _ => stretches.push([i - 1..i, j - 1..j]),
            }
            (i, j) = (i - 1, j - 1);
        } else if lens[(i - 1) * width + j] > lens[i * width + j - 1] {
            i -= 1;
        } else {
            j -= 1;
        }
    }
    stretches
}

fn write_places(reply: &mut Reply, stretches: &[Stretch], with_lens: bool, len: usize) {
    reply.map(2);
    reply.bulk(b"matches");
    reply.array(stretches.len());
    for stretch in stretches {
        reply.array(2 + usize::from(with_lens));
        for place in stretch {
            reply.array(2);
            reply.count(place.start);
            reply.count(place.end - 1);
        }
        if with_lens {
            reply.count(stretch[0].len());
        }
    }
    reply.bulk(b"len");
    reply.count(len);
}
