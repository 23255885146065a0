//! `COMMAND`: the declarations, in the shape that Redis gives them.

use holdover_commands::{Class, Error, FAMILIES, Keys, args::is};
use holdover_keyspace::Glob;
use holdover_resp::Reply;

use super::{Form, form, run_form, write_bulks, write_texts};
use crate::{
    Session,
    catalog::{Action, CATALOG, Entry, entry},
};

pub(crate) const COMMANDS: &[Entry] = &[entry("command", -1, Action::Session(command))];

#[rustfmt::skip]
const FORMS: &[Form] = &[
    form("count", 2, ["", "The number of commands."], count),
    form("docs", -2, ["[<command> ...]", "Say what commands do in an outage."], docs),
    form("getkeys", -3, ["<command> [<argument> ...]", "The keys that a call names."], getkeys),
    form("info", -2, ["[<command> ...]", "Describe commands."], info),
    form("list", -2, ["[FILTERBY (MODULE|ACLCAT|PATTERN) <value>]", "The names of commands."], list),
];

fn command(session: &mut Session, args: &[&[u8]]) -> Result<(), Error> {
    if args.len() == 1 {
        info(session, args)
    } else {
        run_form("command", FORMS, session, args)
    }
}

/// The commands named after the subcommand, or else all.
fn named(args: &[&[u8]]) -> Vec<Option<&'static Entry>> {
    match args.get(2..) {
        Some(names @ [_, ..]) => names.iter().map(|name| CATALOG.get(name)).collect(),
        _ => CATALOG.iter().map(|(_, entry)| Some(entry)).collect(),
    }
}

fn count(session: &mut Session, _: &[&[u8]]) -> Result<(), Error> {
    session.reply.count(CATALOG.iter().count());
    Ok(())
}

fn info(session: &mut Session, args: &[&[u8]]) -> Result<(), Error> {
    let (entries, reply) = (named(args), &mut session.reply);
    reply.array(entries.len());
    for entry in entries {
        match entry {
            Some(entry) => describe(entry, reply),
            None => reply.null(),
        }
    }
    Ok(())
}

fn is_data(entry: &Entry) -> bool {
    matches!(entry.handler, Action::Data { .. }) && !matches!(entry.class, Class::Connection)
}

fn holding<const N: usize>(words: [(&'static str, bool); N]) -> Vec<&'static str> {
    words
        .into_iter()
        .filter_map(|(word, holds)| holds.then_some(word))
        .collect()
}

fn categories(entry: &Entry) -> Vec<&'static str> {
    holding([
        ("@write", entry.flags.writes),
        ("@read", is_data(entry) && !entry.flags.writes),
        ("@blocking", entry.flags.blocking),
        ("@connection", !is_data(entry)),
    ])
}

fn describe(entry: &Entry, reply: &mut Reply) {
    let flags = holding([
        ("write", entry.flags.writes),
        ("readonly", is_data(entry) && !entry.flags.writes),
        ("denyoom", entry.flags.writes && !entry.flags.frees),
        (
            "noscript",
            entry.flags.no_script
                || !matches!(entry.handler, Action::Data { .. } | Action::Plain(_)),
        ),
        ("blocking", entry.flags.blocking),
        ("movablekeys", matches!(entry.keys, Keys::Find(_))),
    ]);
    let write_set = |reply: &mut Reply, words: &[&str]| {
        reply.set(words.len());
        words.iter().for_each(|word| reply.simple(word));
    };
    let key_range = match entry.keys {
        Keys::Range { first, last, step } => [first as i64, last as i64, step as i64],
        Keys::None | Keys::Find(_) => [0; 3],
    };
    reply.array(10);
    reply.bulk(entry.name.as_bytes());
    reply.integer(entry.arity.into());
    write_set(reply, &flags);
    key_range
        .into_iter()
        .for_each(|number| reply.integer(number));
    write_set(reply, &categories(entry));
    // No tips, key specifications or subcommands.
    (0..3).for_each(|_| reply.set(0));
}

fn docs(session: &mut Session, args: &[&[u8]]) -> Result<(), Error> {
    let entries: Vec<_> = named(args).into_iter().flatten().collect();
    let reply = &mut session.reply;
    reply.map(entries.len());
    for entry in entries {
        let family = FAMILIES
            .iter()
            .find(|(_, commands)| commands.iter().any(|command| command.name == entry.name));
        let group = family.map_or("connection".into(), |(heading, _)| {
            heading.to_lowercase().replace(' ', "-")
        });
        let class = match entry.class {
            Class::Read => "Read",
            Class::Write => "Write",
            Class::Decision => "Decision",
            Class::WholeKeyspace => "Whole keyspace",
            Class::Connection => "Connection",
            Class::ByArguments(_, rule) => rule,
        };
        reply.bulk(entry.name.as_bytes());
        reply.map(3);
        write_texts(
            reply,
            &[
                "summary",
                &format!("Fallback class: {class}"),
                "group",
                &group,
                "arguments",
            ],
        );
        write_arguments(entry, reply);
    }
    Ok(())
}

/// As much of the syntax as the arity and the key positions tell.
fn write_arguments(entry: &Entry, reply: &mut Reply) {
    let required = entry.arity.unsigned_abs() as usize;
    let keys = entry.key_positions(&vec![&b""[..]; required]);
    let has_more = entry.arity < 0;
    reply.array(required - 1 + usize::from(has_more));
    for at in 1..required {
        let (name, kind) = if keys.contains(&at) {
            ("key", "key")
        } else {
            ("arg", "string")
        };
        reply.map(2);
        write_texts(reply, &["name", name, "type", kind]);
    }
    if has_more {
        reply.map(3);
        write_texts(reply, &["name", "arg", "type", "string", "flags"]);
        reply.set(2);
        ["optional", "multiple"]
            .iter()
            .for_each(|flag| reply.simple(flag));
    }
}

fn getkeys(session: &mut Session, args: &[&[u8]]) -> Result<(), Error> {
    let call = &args[2..];
    let entry = CATALOG
        .get(call[0])
        .ok_or(Error::new("ERR Invalid command specified"))?;
    if matches!(entry.keys, Keys::None) {
        return Err(Error::new("ERR The command has no key arguments"));
    }
    if !entry.accepts(call.len()) {
        return Err(Error::new(
            "ERR Invalid number of arguments specified for command",
        ));
    }
    let keys: Vec<_> = entry
        .key_positions(call)
        .into_iter()
        .map(|at| call[at])
        .collect();
    if keys.is_empty() && !entry.name.starts_with("eval") {
        return Err(Error::new("ERR Invalid arguments specified for command"));
    }
    write_bulks(&mut session.reply, &keys);
    Ok(())
}

fn list(session: &mut Session, args: &[&[u8]]) -> Result<(), Error> {
    let mut entries: Vec<_> = CATALOG.iter().map(|(_, entry)| entry).collect();
    match args[2..] {
        [] => {}
        [option, by, value] if is(option, "filterby") => match &by.to_ascii_lowercase()[..] {
            b"module" => entries.clear(),
            b"aclcat" => {
                entries.retain(|entry| categories(entry).iter().any(|name| is(value, &name[1..])))
            }
            b"pattern" => {
                let pattern = Glob::new(&value.to_ascii_lowercase())?;
                entries.retain(|entry| pattern.matches(entry.name.as_bytes()));
            }
            _ => return Err(Error::Syntax),
        },
        _ => return Err(Error::Syntax),
    }
    write_bulks(
        &mut session.reply,
        &entries.iter().map(|entry| entry.name).collect::<Vec<_>>(),
    );
    Ok(())
}
