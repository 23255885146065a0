//! Commands on lists.

mod pop;

use holdover_keyspace::value::End::{self, Left, Right};
use holdover_keyspace::value::List;

use crate::args::{self, Cursor, is};
use crate::collection::signed_count;
use crate::{Class, Command, Context, Error, Event, Keys};

const ALL_BUT_TIMEOUT: Keys = Keys::Range {
    first: 1,
    last: -2,
    step: 1,
};

pub const COMMANDS: &[Command] = &[
    Command::new("blmove", 6, Keys::FIRST_TWO, Class::Decision, pop::blmove).blocking(),
    Command::new(
        "blmpop",
        -5,
        Keys::Find(|args| Keys::after_count(args, 2)),
        Class::Decision,
        pop::blmpop,
    )
    .blocking()
    .frees(),
    Command::new(
        "blpop",
        -3,
        ALL_BUT_TIMEOUT,
        Class::Decision,
        |ctx, args| pop::blocking_pop(ctx, args, Left),
    )
    .blocking()
    .frees(),
    Command::new(
        "brpop",
        -3,
        ALL_BUT_TIMEOUT,
        Class::Decision,
        |ctx, args| pop::blocking_pop(ctx, args, Right),
    )
    .blocking()
    .frees(),
    Command::new(
        "brpoplpush",
        4,
        Keys::FIRST_TWO,
        Class::Decision,
        pop::brpoplpush,
    )
    .blocking(),
    Command::new("lindex", 3, Keys::FIRST, Class::Read, lindex),
    Command::new("linsert", 5, Keys::FIRST, Class::Decision, linsert),
    Command::new("llen", 2, Keys::FIRST, Class::Read, llen),
    Command::new("lmove", 5, Keys::FIRST_TWO, Class::Decision, pop::lmove),
    Command::new(
        "lmpop",
        -4,
        Keys::Find(|args| Keys::after_count(args, 1)),
        Class::Decision,
        pop::lmpop,
    )
    .frees(),
    Command::new("lpop", -2, Keys::FIRST, Class::Decision, |ctx, args| {
        pop::pop(ctx, args, Left)
    })
    .frees(),
    Command::new("lpos", -3, Keys::FIRST, Class::Read, lpos),
    Command::new("lpush", -3, Keys::FIRST, Class::Write, |ctx, args| {
        push(ctx, args, Left)
    }),
    Command::new("lpushx", -3, Keys::FIRST, Class::Decision, |ctx, args| {
        push_if_present(ctx, args, Left)
    }),
    Command::new("lrange", 4, Keys::FIRST, Class::Read, lrange),
    Command::new("lrem", 4, Keys::FIRST, Class::Write, lrem).frees(),
    Command::new("lset", 4, Keys::FIRST, Class::Decision, lset),
    Command::new("ltrim", 4, Keys::FIRST, Class::Write, ltrim).frees(),
    Command::new("rpop", -2, Keys::FIRST, Class::Decision, |ctx, args| {
        pop::pop(ctx, args, Right)
    })
    .frees(),
    Command::new(
        "rpoplpush",
        3,
        Keys::FIRST_TWO,
        Class::Decision,
        pop::rpoplpush,
    ),
    Command::new("rpush", -3, Keys::FIRST, Class::Write, |ctx, args| {
        push(ctx, args, Right)
    }),
    Command::new("rpushx", -3, Keys::FIRST, Class::Decision, |ctx, args| {
        push_if_present(ctx, args, Right)
    }),
];

/// The words that go with one end of a list.
struct Words {
    side: &'static str,
    push: &'static str,
    pop: &'static str,
    /// The count that makes `LREM` remove one element, from this end.
    first_match: &'static str,
}

fn words(end: End) -> &'static Words {
    match end {
        Left => &Words {
            side: "left",
            push: "lpush",
            pop: "lpop",
            first_match: "1",
        },
        Right => &Words {
            side: "right",
            push: "rpush",
            pop: "rpop",
            first_match: "-1",
        },
    }
}

fn push(ctx: &mut Context, args: &[&[u8]], end: End) -> Result<(), Error> {
    let len = push_all(ctx, args[1], end, &args[2..])?;
    ctx.reply.count(len);
    Ok(())
}

/// Pushes elements, and gives the new length.
#[inline]
fn push_all(ctx: &mut Context, key: &[u8], end: End, elements: &[&[u8]]) -> Result<usize, Error> {
    let mut list = ctx.view.edit_or_create::<List>(key)?;
    for element in elements {
        list.push(end, element);
    }
    let len = list.len();
    drop(list);
    ctx.changed(key, Event::list(words(end).push));
    Ok(len)
}

fn push_if_present(ctx: &mut Context, args: &[&[u8]], end: End) -> Result<(), Error> {
    if ctx.view.peek(args[1]).is_some() {
        return push(ctx, args, end);
    }
    ctx.reply.integer(0);
    Ok(())
}

fn llen(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    ctx.reply
        .count(ctx.view.read(args[1])?.map_or(0, List::len));
    Ok(())
}

/// The index that `arg` means, if the list has it. A negative one counts from the end.
fn index_in(list: &List, arg: &[u8]) -> Result<Option<usize>, Error> {
    let index = args::integer(arg)?;
    let index = if index < 0 {
        index + list.len() as i64
    } else {
        index
    };
    Ok(usize::try_from(index)
        .ok()
        .filter(|index| *index < list.len()))
}

fn lindex(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let element = match ctx.view.read::<List>(args[1])? {
        Some(list) => index_in(list, args[2])?.and_then(|index| list.get(index)),
        None => None,
    };
    ctx.reply.bulk_or_null(element.as_deref());
    Ok(())
}

fn lset(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let mut list = ctx.view.edit::<List>(args[1])?.ok_or(Error::NoSuchKey)?;
    let index = index_in(&list, args[2])?.ok_or(Error::new("ERR index out of range"))?;
    list.set(index, args[3]);
    drop(list);
    ctx.changed(args[1], Event::list("lset"));
    ctx.reply.ok();
    Ok(())
}

fn lrange(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let (start, stop) = (args::integer(args[2])?, args::integer(args[3])?);
    let list = ctx.view.read::<List>(args[1])?;
    let indexes = args::index_range(start, stop, list.map_or(0, List::len));
    ctx.reply.array(indexes.len());
    if let Some(list) = list {
        list.range(indexes)
            .for_each(|element| ctx.reply.bulk(&element));
    }
    Ok(())
}

fn ltrim(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let (start, stop) = (args::integer(args[2])?, args::integer(args[3])?);
    let trimmed = ctx.view.edit::<List>(args[1])?.map(|mut list| {
        let len = list.len();
        let kept = args::index_range(start, stop, len);
        list.discard(Right, len - kept.end);
        list.discard(Left, kept.start);
    });
    if trimmed.is_some() {
        ctx.changed(args[1], Event::list("ltrim"));
    }
    ctx.reply.ok();
    Ok(())
}

fn linsert(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let is_after = is(args[2], "after");
    if !is_after && !is(args[2], "before") {
        return Err(Error::Syntax);
    }
    let len = ctx.view.edit::<List>(args[1])?.map_or(0, |mut list| {
        let pivot = list.matches(args[3]).position(|is_match| is_match);
        pivot.map_or(-1, |pivot| {
            list.insert(pivot + usize::from(is_after), args[4]);
            list.len() as i64
        })
    });
    if len > 0 {
        ctx.changed(args[1], Event::list("linsert"));
    }
    ctx.reply.integer(len);
    Ok(())
}

fn lrem(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let count = signed_count(args[2])?;
    let from = if count < 0 { Right } else { Left };
    let limit = if count == 0 {
        usize::MAX
    } else {
        count.unsigned_abs() as usize
    };
    let removed = ctx
        .view
        .edit::<List>(args[1])?
        .map_or(0, |mut list| list.remove(args[3], from, limit));
    if removed > 0 {
        ctx.changed(args[1], Event::list("lrem"));
    }
    ctx.reply.count(removed);
    Ok(())
}

/// The options of `LPOS`.
struct Search {
    rank: i64,
    count: Option<usize>,
    max_len: usize,
}

impl Search {
    fn parse(args: &[&[u8]]) -> Result<Self, Error> {
        let unlimited_if_zero = |arg, name| match args::at_least(arg, 0) {
            Some(0) => Ok(usize::MAX),
            limit => limit.ok_or_else(|| Error::new(format!("ERR {name} can't be negative"))),
        };
        let mut search = Self {
            rank: 1,
            count: None,
            max_len: usize::MAX,
        };
        let mut args = Cursor::new(args);
        while let Some(option) = args.next() {
            if is(option, "count") {
                search.count = Some(unlimited_if_zero(args.value()?, "COUNT")?);
            } else if is(option, "maxlen") {
                search.max_len = unlimited_if_zero(args.value()?, "MAXLEN")?;
            } else if is(option, "rank") {
                search.rank = Some(signed_count(args.value()?)?).filter(|rank| *rank != 0).ok_or(Error::new(
                    "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... \
                     or use negative to start from the end of the list",
                ))?;
            } else {
                return Err(Error::Syntax);
            }
        }
        Ok(search)
    }

    /// Of the elements in the order searched, the numbers of those that are wanted.
    fn select(&self, matches: impl Iterator<Item = bool>) -> impl Iterator<Item = usize> {
        let found = matches
            .take(self.max_len)
            .enumerate()
            .filter(|(_, is_match)| *is_match);
        found
            .map(|(number, _)| number)
            .skip(self.rank.unsigned_abs() as usize - 1)
            .take(self.count.unwrap_or(1))
    }
}

fn lpos(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let search = Search::parse(&args[3..])?;
    let mark = ctx.reply.mark();
    let found = match ctx.view.read::<List>(args[1])? {
        Some(list) if search.rank > 0 => search
            .select(list.matches(args[2]))
            .inspect(|index| ctx.reply.count(*index))
            .count(),
        Some(list) => {
            let from_end = search.select(list.matches(args[2]).rev());
            from_end
                .inspect(|number| ctx.reply.count(list.len() - 1 - number))
                .count()
        }
        None => 0,
    };
    if search.count.is_some() {
        ctx.reply.insert_array(mark, found);
    } else if found == 0 {
        ctx.reply.null();
    }
    Ok(())
}
