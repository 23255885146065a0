//! `PUBLISH`, `SPUBLISH` and `PUBSUB`.

use holdover_commands::{Class, Error};
use holdover_keyspace::Glob;
use holdover_resp::Reply;

use super::{Form, form, run_form, write_bulks};
use crate::{
    Engine, Session,
    audience::Topic,
    catalog::{Action, Entry, entry},
};

pub(crate) const COMMANDS: &[Entry] = &[
    Entry {
        class: Class::Decision,
        ..entry("publish", 3, Action::Plain(publish))
    },
    Entry {
        class: Class::Decision,
        ..entry("spublish", 3, Action::Plain(spublish))
    },
    entry(
        "pubsub",
        -2,
        Action::Session(|session, args| run_form("pubsub", FORMS, session, args)),
    ),
];

#[rustfmt::skip]
const FORMS: &[Form] = &[
    form("channels", -2, ["[<pattern>]", "The channels that have subscribers."], |session, args| channels(session, Topic::Channel, args)),
    form("numpat", 2, ["", "The number of patterns that have subscribers."], numpat),
    form("numsub", -2, ["[<channel> ...]", "The subscribers of each channel."], |session, args| numsub(session, Topic::Channel, args)),
    form("shardchannels", -2, ["[<pattern>]", "The shard channels that have subscribers."], |session, args| channels(session, Topic::Shard, args)),
    form("shardnumsub", -2, ["[<channel> ...]", "The subscribers of each shard channel."], |session, args| numsub(session, Topic::Shard, args)),
];

fn publish(engine: &Engine, reply: &mut Reply, args: &[&[u8]]) -> Result<(), Error> {
    engine.announce_to_replicas(args);
    reply.count(engine.pubsub.publish(args[1], args[2]));
    Ok(())
}

fn spublish(engine: &Engine, reply: &mut Reply, args: &[&[u8]]) -> Result<(), Error> {
    engine.announce_to_replicas(args);
    reply.count(
        engine
            .pubsub
            .deliver(Topic::Shard, args[1], &[b"smessage", args[1], args[2]]),
    );
    Ok(())
}

fn channels(session: &mut Session, topic: Topic, args: &[&[u8]]) -> Result<(), Error> {
    let mut names = session.engine.pubsub.names(topic);
    match args[2..] {
        [] => {}
        [pattern] => {
            let pattern = Glob::new(pattern)?;
            names.retain(|name| pattern.matches(name));
        }
        _ => {
            return Err(Error::new(format!(
                "ERR unknown subcommand or wrong number of arguments for '{}'. Try PUBSUB HELP.",
                Error::quote(args[1])
            )));
        }
    }
    write_bulks(&mut session.reply, &names);
    Ok(())
}

fn numpat(session: &mut Session, _: &[&[u8]]) -> Result<(), Error> {
    session
        .reply
        .count(session.engine.pubsub.name_count(Topic::Pattern));
    Ok(())
}

fn numsub(session: &mut Session, topic: Topic, args: &[&[u8]]) -> Result<(), Error> {
    session.reply.array(2 * args[2..].len());
    for name in &args[2..] {
        session.reply.bulk(name);
        session
            .reply
            .count(session.engine.pubsub.subscriber_count(topic, name));
    }
    Ok(())
}
