//! Values, from each layout that Redis and Valkey write.

use holdover_keyspace::Millis;
use holdover_keyspace::value::{End, FieldTtl, Hash, List, Set, SortedSet, Value};

use crate::error::{Fault, Result};
use crate::format::{Dialect, layout, module_name};
use crate::input::Input;
use crate::listpack::{Cell, Cells};
use crate::{listpack, stream, ziplist};

/// A node of a list that is one large element, and not a pack.
const PLAIN_NODE: u64 = 1;
const PACKED_NODE: u64 = 2;
const REPEATED: Fault = Fault::Corrupt("a member or field is there twice");

/// A value that was read. A string is borrowed from the reader.
pub enum Decoded<'a> {
    /// A string.
    Text(&'a [u8]),
    /// Any other type.
    Value(Value),
}

/// Reads any value but a string.
pub(crate) fn collection(input: &mut Input, kind: u8, dialect: Dialect) -> Result<Value> {
    let is_valkey = dialect == Dialect::Valkey;
    let unsupported = |what: String| Err(Fault::Unsupported(what));
    Ok(match kind {
        layout::VALKEY_TIMED_HASH if is_valkey => hash(input, Deadlines::AfterValue)?.into(),
        layout::VALKEY_TIMED_HASH.. if is_valkey => {
            return unsupported(format!("a value of Valkey's type {kind}"));
        }

        layout::LIST
        | layout::LIST_ZIPLIST
        | layout::LIST_OF_ZIPLISTS
        | layout::LIST_OF_LISTPACKS => list(input, kind)?.into(),
        layout::SET | layout::SET_INTSET | layout::SET_LISTPACK => set(input, kind)?.into(),

        layout::ZSET => sorted_set(input, |input| input.array().map(f64::from_le_bytes))?.into(),
        layout::ZSET_TEXT_SCORES => sorted_set(input, text_score)?.into(),
        layout::ZSET_ZIPLIST => packed_sorted_set(ziplist::cells(input.string()?)?)?.into(),
        layout::ZSET_LISTPACK => packed_sorted_set(listpack::cells(input.string()?)?)?.into(),

        layout::HASH => hash(input, Deadlines::None)?.into(),
        layout::HASH_ZIPLIST => packed_hash(ziplist::cells(input.string()?)?, false)?.into(),
        layout::HASH_LISTPACK => packed_hash(listpack::cells(input.string()?)?, false)?.into(),
        layout::TIMED_HASH => {
            let earliest = input.millis()?;
            hash(input, Deadlines::BeforeName { earliest })?.into()
        }
        layout::TIMED_HASH_LISTPACK => {
            input.millis()?;
            packed_hash(listpack::cells(input.string()?)?, true)?.into()
        }

        layout::STREAM_1
        | layout::STREAM_2
        | layout::STREAM_3
        | layout::STREAM_4
        | layout::STREAM_5 => stream::decode(input, kind)?.into(),
        layout::MODULE => {
            return unsupported(format!(
                "a value of the module type {}",
                module_name(input.length()?)
            ));
        }
        layout::ARRAY => return unsupported("a value of the type array".to_owned()),
        _ => return unsupported(format!("a value of RDB type {kind}")),
    })
}

fn list(input: &mut Input, kind: u8) -> Result<List> {
    let mut list = List::default();
    let nodes = if kind == layout::LIST_ZIPLIST {
        1
    } else {
        input.length()?
    };
    for _ in 0..nodes {
        let mut cells = match (
            kind,
            if kind == layout::LIST_OF_LISTPACKS {
                input.length()?
            } else {
                PACKED_NODE
            },
        ) {
            (layout::LIST, _) | (_, PLAIN_NODE) => {
                list.push(End::Right, input.string()?);
                continue;
            }
            (layout::LIST_OF_LISTPACKS, PACKED_NODE) => listpack::cells(input.string()?)?,
            (_, PACKED_NODE) => ziplist::cells(input.string()?)?,
            _ => return Err(Fault::Corrupt("a node of a list has an unknown form")),
        };
        while let Some(cell) = cells.advance()? {
            list.push(End::Right, &cell.element());
        }
    }
    Ok(list)
}

fn set(input: &mut Input, kind: u8) -> Result<Set> {
    let mut set = Set::default();
    let mut add = |member: &[u8]| {
        if set.insert(member) {
            Ok(())
        } else {
            Err(REPEATED)
        }
    };
    match kind {
        layout::SET_INTSET => {
            let mut integers =
                intset(input.string()?).ok_or(Fault::Corrupt("a set of integers is malformed"))?;
            integers.try_for_each(|cell| add(&cell.element()))?;
        }
        layout::SET_LISTPACK => {
            let mut cells = listpack::cells(input.string()?)?;
            while let Some(cell) = cells.advance()? {
                add(&cell.element())?;
            }
        }
        _ => (0..input.length()?).try_for_each(|_| add(input.string()?))?,
    }
    Ok(set)
}

fn intset(bytes: &[u8]) -> Option<impl Iterator<Item = Cell<'_>>> {
    let (width, rest) = bytes.split_first_chunk()?;
    let (count, integers) = rest.split_first_chunk()?;
    let (width, count) = (
        u32::from_le_bytes(*width) as usize,
        u32::from_le_bytes(*count) as usize,
    );
    let is_sound = matches!(width, 2 | 4 | 8) && count.checked_mul(width) == Some(integers.len());
    is_sound.then(|| integers.chunks(width).map(Cell::signed))
}

fn add_scored(set: &mut SortedSet, member: &[u8], score: f64) -> Result<()> {
    if score.is_nan() {
        return Err(Fault::Corrupt("a score is not a number"));
    }
    if set.insert_exactly(member, score).is_none() {
        Ok(())
    } else {
        Err(REPEATED)
    }
}

fn sorted_set(input: &mut Input, score: fn(&mut Input) -> Result<f64>) -> Result<SortedSet> {
    let (mut set, mut member) = (SortedSet::default(), Vec::new());
    for _ in 0..input.length()? {
        input.string_into(&mut member)?;
        add_scored(&mut set, &member, score(input)?)?;
    }
    Ok(set)
}

fn text_score(input: &mut Input) -> Result<f64> {
    match input.byte()? {
        253 => Ok(f64::NAN),
        254 => Ok(f64::INFINITY),
        255 => Ok(f64::NEG_INFINITY),
        length => Cell::Text(input.take(length.into())?).number(),
    }
}

fn packed_sorted_set(mut cells: Cells) -> Result<SortedSet> {
    let mut set = SortedSet::default();
    while let Some(member) = cells.advance()? {
        add_scored(&mut set, &member.element(), cells.expect()?.number()?)?;
    }
    Ok(set)
}

/// Where a hash that is not packed has the deadlines of its fields.
#[derive(Clone, Copy)]
enum Deadlines {
    None,
    /// Redis: zero for none, or else one more than the distance from the earliest.
    BeforeName {
        earliest: Millis,
    },
    /// Valkey: the time, or -1 for none.
    AfterValue,
}

fn add_field(hash: &mut Hash, name: &[u8], value: &[u8], deadline: Option<Millis>) -> Result<()> {
    if deadline.is_some_and(i64::is_negative) {
        return Err(Fault::Corrupt("a field's deadline is out of range"));
    }
    if hash.set(name, value, FieldTtl::Set(deadline)) {
        Ok(())
    } else {
        Err(REPEATED)
    }
}

fn hash(input: &mut Input, deadlines: Deadlines) -> Result<Hash> {
    let (mut hash, mut name, mut value) = (Hash::default(), Vec::new(), Vec::new());
    for _ in 0..input.length()? {
        let mut deadline = None;
        if let Deadlines::BeforeName { earliest } = deadlines {
            deadline = input
                .length()?
                .checked_sub(1)
                .map(|distance| earliest.wrapping_add_unsigned(distance));
        }
        input.string_into(&mut name)?;
        input.string_into(&mut value)?;
        if let Deadlines::AfterValue = deadlines {
            deadline = Some(input.millis()?).filter(|&time| time != -1);
        }
        add_field(&mut hash, &name, &value, deadline)?;
    }
    Ok(hash)
}

fn packed_hash(mut cells: Cells, is_timed: bool) -> Result<Hash> {
    let mut hash = Hash::default();
    while let Some(name) = cells.advance()? {
        let value = cells.expect()?;
        let deadline = if is_timed {
            cells.expect()?.integer()?
        } else {
            0
        };
        add_field(
            &mut hash,
            &name.element(),
            &value.element(),
            (deadline != 0).then_some(deadline),
        )?;
    }
    Ok(hash)
}
