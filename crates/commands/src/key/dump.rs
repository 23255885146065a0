//! `DUMP` and `RESTORE`.

use holdover_keyspace::Millis;
use holdover_rdb::Fault;

use super::delete;
use crate::args::{Cursor, integer, is};
use crate::{Class, Command, Context, Error, Event, Keys};

pub const COMMANDS: &[Command] = &[
    Command::new("dump", 2, Keys::FIRST, Class::Read, dump),
    Command::new("restore", -4, Keys::FIRST, CLASS, restore).replaces(),
    // What `MIGRATE` sends from a cluster's node, and what the receiver passes on to its replicas.
    Command::new("restore-asking", -4, Keys::FIRST, CLASS, restore).replaces(),
];

const CLASS: Class = Class::ByArguments(
    |args| {
        if args.iter().skip(4).any(|option| is(option, "replace")) {
            Class::Write
        } else {
            Class::Decision
        }
    },
    "Decision; Write with `REPLACE`",
);

fn dump(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let payload = ctx
        .view
        .get(args[1])
        .map(|item| holdover_rdb::dump(item.content()));
    ctx.reply.bulk_or_null(payload.as_deref());
    Ok(())
}

#[derive(Default)]
struct Options {
    replaces: bool,
    is_absolute: bool,
    idle_seconds: Option<u64>,
    frequency: Option<u8>,
}

impl Options {
    fn parse(args: &[&[u8]]) -> Result<Self, Error> {
        let (mut options, mut rest) = (Self::default(), Cursor::new(args));
        while !rest.is_empty() {
            if rest.keyword("replace") {
                options.replaces = true;
            } else if rest.keyword("absttl") {
                options.is_absolute = true;
            } else if options.frequency.is_none() && rest.keyword("idletime") {
                let seconds = rest.integer()?.try_into();
                options.idle_seconds = Some(
                    seconds.map_err(|_| Error::new("ERR Invalid IDLETIME value, must be >= 0"))?,
                );
            } else if options.idle_seconds.is_none() && rest.keyword("freq") {
                let count = rest.integer()?.try_into();
                options.frequency =
                    Some(count.map_err(|_| {
                        Error::new("ERR Invalid FREQ value, must be >= 0 and <= 255")
                    })?);
            } else {
                return Err(Error::Syntax);
            }
        }
        Ok(options)
    }

    fn deadline(&self, ttl: &[u8], now: Millis) -> Result<Option<Millis>, Error> {
        match integer(ttl)? {
            ..0 => Err(Error::new("ERR Invalid TTL value, must be >= 0")),
            0 => Ok(None),
            time if self.is_absolute => Ok(Some(time)),
            span => now.checked_add(span).map(Some).ok_or(Error::InvalidExpiry),
        }
    }
}

fn restore(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    let (key, payload, options) = (args[1], args[3], Options::parse(&args[4..])?);
    if !options.replaces && ctx.view.contains(key) {
        return Err(Error::new("BUSYKEY Target key name already exists."));
    }
    let deadline = options.deadline(args[2], ctx.view.now())?;
    let value = holdover_rdb::restore(payload).map_err(|error| match error.fault {
        Fault::Checksum | Fault::Version(_) => {
            Error::new("ERR DUMP payload version or checksum are wrong")
        }
        fault @ Fault::Unsupported(_) => Error::new(format!("ERR Bad data format: {fault}")),
        _ => Error::new("ERR Bad data format"),
    })?;
    if deadline.is_some_and(|deadline| ctx.view.has_passed(deadline)) {
        delete(ctx, key);
    } else {
        ctx.view.insert(key, value, deadline);
        ctx.changed(key, Event::generic("restore"));
        let mut digits = itoa::Buffer::new();
        let time = digits.format(deadline.unwrap_or(0)).as_bytes();
        ctx.propagate(&[b"RESTORE", key, time, payload, b"REPLACE", b"ABSTTL"]);
        // Last, since this lookup may expire fields, and their deletion must follow the key's arrival.
        ctx.view
            .set_usage(key, options.idle_seconds, options.frequency);
    }
    ctx.reply.ok();
    Ok(())
}
