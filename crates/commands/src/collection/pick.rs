//! Random picks from a collection.

use holdover_resp::{Protocol, Reply};
use smallvec::SmallVec;

use super::signed_count;
use crate::{Error, args};

/// With repeats allowed, a tiny collection could otherwise fill any amount of memory.
const MAX_REPEATED_BYTES: usize = 512 << 20;
/// What an empty text takes in a reply.
const LEAST_PICK_BYTES: usize = 6;
/// Collections up to this length may be packed, so that `nth` has to walk.
const WALKED_LEN: usize = 512;

/// Writes `count` different items, or `-count` that may repeat. `items` has `len` of them.
///
/// `header` is given their number first.
pub fn pick<I: Iterator<Item: Copy> + Clone>(
    reply: &mut Reply,
    (mut items, len): (I, usize),
    count: i64,
    header: impl FnOnce(&mut Reply, usize),
    mut write: impl FnMut(&mut Reply, I::Item),
) -> Result<(), Error> {
    let wanted = count.unsigned_abs() as usize;
    if count >= 0 {
        header(reply, wanted.min(len));
        let mut next = 0;
        for_distinct_indexes(len, wanted.min(len), |index| {
            write(
                reply,
                items.nth(index - next).expect("an index below the length"),
            );
            next = index + 1;
        });
        return Ok(());
    }
    let too_large = Error::new("ERR the count is too large: the reply would exceed 512 MB");
    if wanted > MAX_REPEATED_BYTES / LEAST_PICK_BYTES {
        return Err(too_large);
    }
    let limit = reply.len() + MAX_REPEATED_BYTES;
    let unpacked: Vec<_> = if len <= WALKED_LEN && wanted > 8 {
        items.clone().collect()
    } else {
        Vec::new()
    };
    header(reply, wanted);
    for _ in 0..wanted {
        let index = fastrand::usize(..len);
        let item = unpacked
            .get(index)
            .copied()
            .or_else(|| items.clone().nth(index));
        write(reply, item.expect("an index below the length"));
        if reply.len() > limit {
            return Err(too_large);
        }
    }
    Ok(())
}

/// Visits `count` different indexes below `len` in rising order; each choice is equally likely.
fn for_distinct_indexes(len: usize, mut count: usize, mut visit: impl FnMut(usize)) {
    if count > len / 8 {
        for index in 0..len {
            if fastrand::usize(..len - index) < count {
                count -= 1;
                visit(index);
            }
        }
        return;
    }
    let mut indexes = SmallVec::<[usize; 16]>::new();
    while indexes.len() < count {
        indexes.resize_with(count, || fastrand::usize(..len));
        indexes.sort_unstable();
        indexes.dedup();
    }
    indexes.into_iter().for_each(visit);
}

/// The arguments of `HRANDFIELD` and `ZRANDMEMBER` from the count on.
pub struct PairPicks {
    count: i64,
    with_values: bool,
}

/// Reads `count [option]`, where `option` asks for the values too.
pub fn pick_pairs(args: &[&[u8]], option: &str) -> Result<PairPicks, Error> {
    let count = signed_count(args[0])?;
    match args[1..] {
        [] => Ok(PairPicks {
            count,
            with_values: false,
        }),
        [word] if !args::is(word, option) => Err(Error::Syntax),
        [_] if count.abs() > i64::MAX / 2 => Err(Error::new("ERR value is out of range")),
        [_] => Ok(PairPicks {
            count,
            with_values: true,
        }),
        _ => Err(Error::Syntax),
    }
}

impl PairPicks {
    /// Writes the picks. Names with values are flat in RESP2 and nested in RESP3.
    pub fn write<I: Iterator<Item: Copy> + Clone>(
        self,
        reply: &mut Reply,
        items: Option<(I, usize)>,
        write_name: impl Fn(&mut Reply, &I::Item),
        write_value: impl Fn(&mut Reply, &I::Item),
    ) -> Result<(), Error> {
        let Some(items) = items else {
            reply.array(0);
            return Ok(());
        };
        let is_nested = self.with_values && reply.protocol() == Protocol::Resp3;
        let width = if self.with_values && !is_nested { 2 } else { 1 };
        pick(
            reply,
            items,
            self.count,
            |reply, count| reply.array(count * width),
            |reply, item| {
                if is_nested {
                    reply.array(2);
                }
                write_name(reply, &item);
                if self.with_values {
                    write_value(reply, &item);
                }
            },
        )
    }
}
