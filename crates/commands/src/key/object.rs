//! `OBJECT`: how a key is stored and used.

use holdover_keyspace::{Content, Item};
use holdover_resp::{Reply, parse_integer};

use crate::subcommand::{Subcommand, dispatch};
use crate::{Context, Error};

/// The longest string that Redis calls `embstr`.
const EMBEDDED_LEN: usize = 44;

const SUBCOMMANDS: &[Subcommand] = &[
    Subcommand {
        name: "encoding",
        arity: 3,
        help: [
            "<key>",
            "Redis's name for the way that the value is stored.",
        ],
        handler: |ctx, args| {
            describe(ctx, args, |item, reply| {
                reply.bulk(encoding(item).as_bytes())
            })
        },
    },
    Subcommand {
        name: "freq",
        arity: 3,
        help: ["<key>", "How often the key is used, as eviction sees it."],
        handler: |ctx, args| {
            describe(ctx, args, |item, reply| {
                reply.integer(item.frequency().into())
            })
        },
    },
    Subcommand {
        name: "idletime",
        arity: 3,
        help: ["<key>", "About how many seconds ago the key was last used."],
        handler: |ctx, args| {
            describe(ctx, args, |item, reply| {
                reply.integer(item.idle_seconds() as i64)
            })
        },
    },
    Subcommand {
        name: "refcount",
        arity: 3,
        help: ["<key>", "Always 1, since keys share no values."],
        handler: |ctx, args| describe(ctx, args, |_, reply| reply.integer(1)),
    },
];

pub fn object(ctx: &mut Context, args: &[&[u8]]) -> Result<(), Error> {
    dispatch("object", SUBCOMMANDS, ctx, args)
}

fn describe(ctx: &mut Context, args: &[&[u8]], write: fn(&Item, &mut Reply)) -> Result<(), Error> {
    match ctx.view.peek(args[2]) {
        Some(item) => write(&item, ctx.reply),
        None => ctx.reply.null(),
    }
    Ok(())
}

fn encoding(item: &Item) -> &'static str {
    match item.content() {
        Content::Value(value) => value.encoding(),
        Content::Text(text) if parse_integer(text).is_some() => "int",
        Content::Text(text) if text.len() <= EMBEDDED_LEN => "embstr",
        Content::Text(_) => "raw",
    }
}
