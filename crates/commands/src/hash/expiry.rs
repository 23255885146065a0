//! Commands on the deadlines of hash fields, and the others that take a `FIELDS` list.

use holdover_keyspace::Millis;
use holdover_keyspace::value::{Element, FieldTtl, Hash};
use holdover_resp::Reply;
use smallvec::SmallVec;

use super::options::{self, Access, AccessOptions, Condition, TimeOption};
use super::{REMOVED, set_fields, write_values};
use crate::args::Timing::{self, Ex, ExAt, Px, PxAt};
use crate::{Class, Command, Context, Error, Event, Keys};

const BY_CONDITION: Class = Class::ByArguments(
    expire_class,
    "Write; Decision with `NX`, `XX`, `GT` or `LT`",
);

pub const COMMANDS: &[Command] = &[
    Command::new("hexpire", -6, Keys::FIRST, BY_CONDITION, |ctx, args| {
        expire(ctx, args, Ex)
    })
    .frees(),
    Command::new("hexpireat", -6, Keys::FIRST, BY_CONDITION, |ctx, args| {
        expire(ctx, args, ExAt)
    })
    .frees(),
    Command::new("hexpiretime", -5, Keys::FIRST, Class::Read, |ctx, args| {
        tell_times(ctx, args, ExAt)
    }),
    Command::new("hgetdel", -5, Keys::FIRST, Class::Decision, hgetdel).frees(),
    Command::new(
        "hgetex",
        -5,
        Keys::FIRST,
        Class::ByArguments(hgetex_class, "Write; Read without an option"),
        hgetex,
    )
    .frees(),
    Command::new("hpersist", -5, Keys::FIRST, Class::Write, hpersist).frees(),
    Command::new("hpexpire", -6, Keys::FIRST, BY_CONDITION, |ctx, args| {
        expire(ctx, args, Px)
    })
    .frees(),
    Command::new("hpexpireat", -6, Keys::FIRST, BY_CONDITION, |ctx, args| {
        expire(ctx, args, PxAt)
    })
    .frees(),
    Command::new("hpexpiretime", -5, Keys::FIRST, Class::Read, |ctx, args| {
        tell_times(ctx, args, PxAt)
    }),
    Command::new("hpttl", -5, Keys::FIRST, Class::Read, |ctx, args| {
        tell_times(ctx, args, Px)
    }),
    Command::new(
        "hsetex",
        -6,
        Keys::FIRST,
        Class::ByArguments(hsetex_class, "Write; Decision with `FNX` or `FXX`"),
        hsetex,
    ),
    Command::new("httl", -5, Keys::FIRST, Class::Read, |ctx, args| {
        tell_times(ctx, args, Ex)
    }),
];

const RETIMED: Event = Event::hash("hexpire");
const NO_FIELD: i64 = -2;
const NO_DEADLINE: i64 = -1;

fn expire_class(args: &[&[u8]]) -> Class {
    match options::fields_and_condition(&args[3..]) {
        Ok((_, Some(_))) => Class::Decision,
        _ => Class::Write,
    }
}

fn hgetex_class(args: &[&[u8]]) -> Class {
    match AccessOptions::parse(&args[2..], Access::Get, 0) {
        Ok(AccessOptions { time: Some(_), .. }) => Class::Write,
        _ => Class::Read,
    }
}

fn hsetex_class(args: &[&[u8]]) -> Class {
    match AccessOptions::parse(&args[2..], Access::Set, 0) {
        Ok(AccessOptions {
            must_exist: Some(_),
            ..
        }) => Class::Decision,
        _ => Class::Write,
    }
}

/// Redis names a wrong type before it reads these commands' arguments.
fn type_first<T>(ctx: &mut Context, key: &[u8], parsed: Result<T, Error>) -> Result<T, Error> {
    if parsed.is_err() {
        ctx.view.read::<Hash>(key)?;
    }
    parsed
}

fn tell_times(ctx: &mut Context, args: &[&[u8]], timing: Timing) -> Result<(), Error> {
    let base = if matches!(timing, Ex | Px) {
        ctx.view.now()
    } else {
        0
    };
    let unit = if matches!(timing, Ex | ExAt) { 1000 } else { 1 };
    let hash = ctx.view.read::<Hash>(args[1])?;
    let names = options::only_fields(&args[2..])?;
    ctx.reply.array(names.len());
    for name in names {
        ctx.reply.integer(
            hash.and_then(|hash| hash.field(name))
                .map_or(NO_FIELD, |field| {
                    field.deadline.map_or(NO_DEADLINE, |deadline| {
                        (deadline - base).saturating_add(unit - 1) / unit
                    })
                }),
        );
    }
    Ok(())
}

fn expire(ctx: &mut Context, args: &[&[u8]], timing: Timing) -> Result<(), Error> {
    let parsed = options::deadline(timing, args[2], ctx.view.now())
        .and_then(|deadline| Ok((deadline, options::fields_and_condition(&args[3..])?)));
    let (deadline, (names, condition)) = type_first(ctx, args[1], parsed)?;
    let action = Action::until(ctx, deadline);
    let condition = condition.map(|condition| (condition, deadline));
    apply(ctx, args[1], names, action, condition, write_code)
}

fn hpersist(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let names = type_first(ctx, args[1], options::only_fields(&args[2..]))?;
    apply(ctx, args[1], names, Action::Persist, None, write_code)
}

fn hgetdel(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let names = type_first(ctx, args[1], options::only_fields(&args[2..]))?;
    apply(ctx, args[1], names, Action::Remove, None, write_value)
}

fn hgetex(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let parsed = AccessOptions::parse(&args[2..], Access::Get, ctx.view.now());
    let AccessOptions {
        fields: names,
        time,
        ..
    } = type_first(ctx, args[1], parsed)?;
    let action = match time {
        Some(TimeOption::Until(deadline)) => Action::until(ctx, deadline),
        Some(TimeOption::Persist) => Action::Persist,
        Some(TimeOption::Keep) | None => {
            write_values(ctx.reply, ctx.view.read(args[1])?, names);
            return Ok(());
        }
    };
    apply(ctx, args[1], names, action, None, write_value)
}

fn hsetex(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let key = args[1];
    let AccessOptions {
        fields,
        time,
        must_exist,
    } = AccessOptions::parse(&args[2..], Access::Set, ctx.view.now())?;
    let names = || fields.iter().step_by(2).copied();
    if let Some(must_exist) = must_exist {
        let hash = ctx.view.read::<Hash>(key)?;
        if names().any(|name| hash.is_some_and(|hash| hash.find(name).is_some()) != must_exist) {
            ctx.reply.integer(0);
            return Ok(());
        }
    }
    ctx.reply.integer(1);
    let Some(TimeOption::Until(deadline)) = time else {
        let ttl = if time.is_some() {
            FieldTtl::Keep
        } else {
            FieldTtl::Set(None)
        };
        set_fields(ctx, key, fields, ttl)?;
        // In the one order of options that Valkey takes too.
        let count = Element::from(fields.len() as i64 / 2);
        let keeping: [&[u8]; 5] = [b"HSETEX", key, b"KEEPTTL", b"FIELDS", &count];
        let plain: [&[u8]; 2] = [b"HSET", key];
        record(
            ctx,
            if time.is_some() { &keeping } else { &plain },
            fields,
            true,
        );
        return Ok(());
    };
    if ctx.view.has_passed(deadline) {
        set_fields(ctx, key, fields, FieldTtl::Set(None))?;
        if let Some(mut hash) = ctx.view.edit::<Hash>(key)? {
            for name in names() {
                hash.remove(name);
            }
        }
        ctx.changed(key, REMOVED);
        record(ctx, &[b"HDEL", key], &names().collect::<Vec<_>>(), true);
    } else {
        set_fields(ctx, key, fields, FieldTtl::Set(Some(deadline)))?;
        ctx.changed(key, RETIMED);
        let (deadline, count) = (
            Element::from(deadline),
            Element::from(fields.len() as i64 / 2),
        );
        record(
            ctx,
            &[b"HSETEX", key, b"PXAT", &deadline, b"FIELDS", &count],
            fields,
            true,
        );
    }
    Ok(())
}

/// What happens to each named field.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Until(Millis),
    Persist,
    Remove,
}

impl Action {
    fn until(ctx: &Context, deadline: Millis) -> Self {
        if ctx.view.has_passed(deadline) {
            Self::Remove
        } else {
            Self::Until(deadline)
        }
    }
}

fn write_code(reply: &mut Reply, _: Option<&[u8]>, code: i64) {
    reply.integer(code);
}

fn write_value(reply: &mut Reply, value: Option<&[u8]>, _: i64) {
    reply.bulk_or_null(value);
}

/// Applies an action to fields. For each, `answer` gets its value and Redis's code for the result.
fn apply(
    ctx: &mut Context,
    key: &[u8],
    names: &[&[u8]],
    action: Action,
    condition: Option<(Condition, Millis)>,
    answer: impl Fn(&mut Reply, Option<&[u8]>, i64),
) -> Result<(), Error> {
    let mut hash = ctx.view.edit::<Hash>(key)?;
    let mut changed = SmallVec::<[&[u8]; 8]>::new();
    ctx.reply.array(names.len());
    for name in names {
        let Some((place, hash)) = hash
            .as_mut()
            .and_then(|hash| Some((hash.find(name)?, hash)))
        else {
            answer(ctx.reply, None, NO_FIELD);
            continue;
        };
        let field = hash.at(place);
        let code = match action {
            _ if condition
                .is_some_and(|(condition, new)| !condition.allows(field.deadline, new)) =>
            {
                0
            }
            Action::Persist if field.deadline.is_none() => NO_DEADLINE,
            Action::Persist | Action::Until(_) => 1,
            Action::Remove => 2,
        };
        answer(ctx.reply, Some(&field.value), code);
        match action {
            _ if code <= 0 => continue,
            Action::Until(deadline) => hash.set_at(place, None, FieldTtl::Set(Some(deadline))),
            Action::Persist => hash.set_at(place, None, FieldTtl::Set(None)),
            Action::Remove => hash.remove_at(place),
        }
        changed.push(name);
    }
    drop(hash);
    let has_changed = !changed.is_empty();
    if has_changed {
        ctx.changed(
            key,
            match action {
                Action::Until(_) => RETIMED,
                Action::Persist => Event::hash("hpersist"),
                Action::Remove => REMOVED,
            },
        );
    }
    // The upstream may have fields that this node lacks, but a condition was decided here.
    let names = if condition.is_some() {
        &changed[..]
    } else {
        names
    };
    let count = Element::from(names.len() as i64);
    match action {
        Action::Until(at) => record(
            ctx,
            &[b"HPEXPIREAT", key, &Element::from(at), b"FIELDS", &count],
            names,
            has_changed,
        ),
        Action::Persist => record(
            ctx,
            &[b"HPERSIST", key, b"FIELDS", &count],
            names,
            has_changed,
        ),
        Action::Remove => record(ctx, &[b"HDEL", key], names, has_changed),
    }
    Ok(())
}

/// Records `head` and `fields` as the intent, and as the effect if there was one.
fn record(ctx: &mut Context, head: &[&[u8]], fields: &[&[u8]], has_changed: bool) {
    if fields.is_empty() {
        return;
    }
    let mut command = SmallVec::<[&[u8]; 12]>::from_slice(head);
    command.extend_from_slice(fields);
    ctx.intend(&command);
    if has_changed {
        ctx.propagate(&command);
    }
}
