//! `SORT` and `SORT_RO`.

use std::cmp::Ordering;
use std::ops::Range;

use holdover_keyspace::value::{End, Hash, List, Value};
use holdover_keyspace::{Content, View};

use crate::args::{self, Cursor, is};
use crate::collection::{self, Copies};
use crate::{Class, Command, Context, Error, Event, KeyPositions, Keys};

/// Any number of elements can name the same large value.
const MAX_COPIED_BYTES: usize = 1 << 30;

const SORT_CLASS: Class = Class::ByArguments(
    class,
    "Read; Decision with `STORE`; Whole keyspace if `BY` or `GET` names other keys",
);
const READ_CLASS: Class = Class::ByArguments(
    class,
    "Read; Whole keyspace if `BY` or `GET` names other keys",
);

pub const COMMANDS: &[Command] = &[
    Command::new("sort", -2, Keys::Find(keys), SORT_CLASS, |ctx, args| {
        sort(ctx, args, true)
    })
    .locks_all(),
    Command::new("sort_ro", -2, Keys::FIRST, READ_CLASS, |ctx, args| {
        sort(ctx, args, false)
    })
    .locks_all()
    .never_writes(),
];

fn class(args: &[&[u8]]) -> Class {
    match Options::parse(args, is(args[0], "sort")) {
        Ok(options)
            if options.by.is_some() || options.get.iter().any(|get| get.contains(&b'*')) =>
        {
            Class::WholeKeyspace
        }
        Ok(Options {
            store_at: Some(_), ..
        }) => Class::Decision,
        _ => Class::Read,
    }
}

fn keys(args: &[&[u8]]) -> KeyPositions {
    let store_at = Options::parse(args, true)
        .ok()
        .and_then(|options| options.store_at);
    [1].into_iter().chain(store_at).collect()
}

#[derive(Default)]
struct Options<'a> {
    is_descending: bool,
    is_alphabetic: bool,
    /// A `BY` pattern had no `*`, so the elements stay in their order.
    is_unsorted: bool,
    by: Option<&'a [u8]>,
    get: Vec<&'a [u8]>,
    limit: Option<(i64, i64)>,
    /// Where the key that takes the result stands among the arguments.
    store_at: Option<usize>,
}

impl<'a> Options<'a> {
    fn parse(args: &[&'a [u8]], may_store: bool) -> Result<Self, Error> {
        let mut options = Self::default();
        let mut rest = Cursor::new(args.get(2..).unwrap_or_default());
        while let Some(option) = rest.next() {
            if is(option, "asc") || is(option, "desc") {
                options.is_descending = is(option, "desc");
            } else if is(option, "alpha") {
                options.is_alphabetic = true;
            } else if is(option, "limit") && rest.rest().len() >= 2 {
                options.limit = Some((rest.integer()?, rest.integer()?));
            } else if is(option, "store") && may_store {
                rest.value()?;
                options.store_at = Some(args.len() - rest.rest().len() - 1);
            } else if is(option, "by") {
                options.by = Some(rest.value()?).filter(|pattern| pattern.contains(&b'*'));
                options.is_unsorted |= options.by.is_none();
            } else if is(option, "get") {
                options.get.push(rest.value()?);
            } else {
                return Err(Error::Syntax);
            }
        }
        Ok(options)
    }

    /// The part of `len` sorted elements that `LIMIT` selects.
    fn window(&self, len: usize) -> Range<usize> {
        let (start, count) = self.limit.unwrap_or((0, -1));
        let start = start.clamp(0, len as i64) as usize;
        start..usize::try_from(count).map_or(len, |count| len.min(start.saturating_add(count)))
    }
}

fn sort(ctx: &mut Context, args: &[&[u8]], may_store: bool) -> Result<(), Error> {
    let mut options = Options::parse(args, may_store)?;
    let elements = read_elements(ctx.view, args[1], &mut options)?;
    let chosen = if options.is_unsorted {
        elements.iter().collect()
    } else {
        order(ctx.view, &elements, &options)?
    };
    if options.get.is_empty() {
        options.get.push(b"#");
    }
    let mut lookup = Lookup::default();
    let columns = chosen
        .iter()
        .flat_map(|element| options.get.iter().map(move |pattern| (*pattern, *element)));
    let Some(target) = options.store_at.map(|at| args[at]) else {
        ctx.reply.array(chosen.len() * options.get.len());
        for (pattern, element) in columns {
            lookup.with(ctx.view, pattern, element, |found| {
                ctx.reply.bulk_or_null(found)
            });
        }
        return Ok(());
    };
    let mut list = List::default();
    for (pattern, element) in columns {
        lookup.with(ctx.view, pattern, element, |found| {
            list.push(End::Right, found.unwrap_or_default())
        });
        lookup.check_copies()?;
    }
    // Another server may break ties differently, so it gets the result.
    if ctx.effects.is_recording() && !list.is_empty() {
        ctx.view.contains(target);
        ctx.propagate(&[b"DEL", target]);
        list.iter()
            .collect::<Copies>()
            .in_commands(b"RPUSH", target, |command| ctx.propagate(command));
    }
    collection::store(ctx, target, list, Event::list("sortstore"));
    Ok(())
}

/// All the elements of a key or, where they stay unsorted, only those that `LIMIT` selects.
fn read_elements(view: &mut View, key: &[u8], options: &mut Options) -> Result<Copies, Error> {
    fn copy<T: AsRef<[u8]>>(
        elements: impl Iterator<Item = T>,
        len: usize,
        options: &Options,
    ) -> Copies {
        let window = if options.is_unsorted {
            options.window(len)
        } else {
            0..len
        };
        elements.skip(window.start).take(window.len()).collect()
    }
    let Some(item) = view.get(key) else {
        return Ok(Copies::default());
    };
    let Content::Value(value) = item.content() else {
        return Err(Error::WrongType);
    };
    let (len, is_reversed) = (value.len(), options.is_descending);
    Ok(match value {
        Value::List(list) if is_reversed => copy(list.iter().rev(), len, options),
        Value::List(list) => copy(list.iter(), len, options),
        Value::SortedSet(set) if is_reversed => {
            copy(set.iter().rev().map(|(member, _)| member), len, options)
        }
        Value::SortedSet(set) => copy(set.iter().map(|(member, _)| member), len, options),
        Value::Set(set) => {
            // A set has no order of its own, and what is stored must not depend on chance.
            if options.is_unsorted && options.store_at.is_some() {
                (options.is_unsorted, options.is_alphabetic, options.by) = (false, true, None);
            }
            copy(set.iter(), len, options)
        }
        _ => return Err(Error::WrongType),
    })
}

/// The elements that `LIMIT` selects, in order.
fn order<'a>(
    view: &mut View,
    elements: &'a Copies,
    options: &Options,
) -> Result<Vec<&'a [u8]>, Error> {
    let mut lookup = Lookup::default();
    let by = options.by.unwrap_or(b"#");
    if !options.is_alphabetic {
        let weighed = elements
            .iter()
            .map(|element| Ok((lookup.with(view, by, element, score)?, element)));
        return Ok(select(weighed.collect::<Result<_, Error>>()?, options));
    }
    if options.by.is_none() {
        return Ok(select(
            elements.iter().map(|element| ((), element)).collect(),
            options,
        ));
    }
    let weighed = elements.iter().map(|element| {
        let weight = lookup.with(view, by, element, |text| text.map(<[u8]>::to_vec));
        lookup.check_copies().map(|()| (weight, element))
    });
    Ok(select(weighed.collect::<Result<_, _>>()?, options))
}

/// A missing weight counts as zero.
fn score(text: Option<&[u8]>) -> Result<f64, Error> {
    text.map_or(Ok(0.0), args::float)
        .map_err(|_| Error::new("ERR One or more scores can't be converted into double"))
}

/// Sorts by weight, then by element, and no more of the rows than `LIMIT` needs.
fn select<'a, W: PartialOrd>(mut rows: Vec<(W, &'a [u8])>, options: &Options) -> Vec<&'a [u8]> {
    let compare = |left: &(W, &[u8]), right: &(W, &[u8])| {
        let order = left.partial_cmp(right).unwrap_or(Ordering::Equal);
        if options.is_descending {
            order.reverse()
        } else {
            order
        }
    };
    let window = options.window(rows.len());
    if window.end < rows.len() {
        rows.select_nth_unstable_by(window.end, compare);
    }
    let rows = &mut rows[..window.end];
    rows.sort_unstable_by(compare);
    rows[window].iter().map(|(_, element)| *element).collect()
}

/// Finds what a `BY` or `GET` pattern names. It keeps its buffer between lookups.
#[derive(Default)]
struct Lookup {
    key: Vec<u8>,
    found_bytes: usize,
}

impl Lookup {
    /// For a caller that keeps all that is found.
    fn check_copies(&self) -> Result<(), Error> {
        if self.found_bytes > MAX_COPIED_BYTES {
            return Err(Error::new("ERR SORT may copy at most 1 GiB of values"));
        }
        Ok(())
    }

    /// `#` is the element itself. Otherwise the element takes the place of the first `*` to name a
    /// string, or a hash if `->field` follows.
    fn with<T>(
        &mut self,
        view: &mut View,
        pattern: &[u8],
        element: &[u8],
        take: impl FnOnce(Option<&[u8]>) -> T,
    ) -> T {
        let take = |found: Option<&[u8]>| {
            self.found_bytes += found.map_or(0, <[u8]>::len);
            take(found)
        };
        let Some(star) = pattern.iter().position(|byte| *byte == b'*') else {
            return take((pattern == b"#").then_some(element));
        };
        let rest = &pattern[star + 1..];
        let arrow = rest
            .windows(2)
            .position(|pair| pair == b"->")
            .filter(|arrow| arrow + 2 < rest.len());
        self.key.clear();
        for part in [
            &pattern[..star],
            element,
            &rest[..arrow.unwrap_or(rest.len())],
        ] {
            self.key.extend_from_slice(part);
        }
        match arrow {
            Some(arrow) => {
                let hash = view.read::<Hash>(&self.key).ok().flatten();
                take(
                    hash.and_then(|hash| hash.get(&rest[arrow + 2..]))
                        .as_deref(),
                )
            }
            None => take(view.text(&self.key).ok().flatten()),
        }
    }
}
