//! `PUBLISH`, `SPUBLISH` and `PUBSUB`.

use holdover_commands::subcommand::{self, Subcommand};
use holdover_commands::{Class, Error};
use holdover_keyspace::Glob;
use holdover_resp::Reply;

use super::{form, write_bulks};
use crate::{
    Engine,
    audience::Topic,
    catalog::{Action, Entry, PlainHandler, entry},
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
    entry("pubsub", -2, Action::Plain(pubsub)),
];

#[rustfmt::skip]
const FORMS: &[Subcommand<PlainHandler>] = &[
    form("channels", -2, ["[<pattern>]", "The channels that have subscribers."], |engine, reply, args| channels(engine, reply, Topic::Channel, args)),
    form("numpat", 2, ["", "The number of patterns that have subscribers."], numpat),
    form("numsub", -2, ["[<channel> ...]", "The subscribers of each channel."], |engine, reply, args| numsub(engine, reply, Topic::Channel, args)),
    form("shardchannels", -2, ["[<pattern>]", "The shard channels that have subscribers."], |engine, reply, args| channels(engine, reply, Topic::Shard, args)),
    form("shardnumsub", -2, ["[<channel> ...]", "The subscribers of each shard channel."], |engine, reply, args| numsub(engine, reply, Topic::Shard, args)),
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

fn pubsub(engine: &Engine, reply: &mut Reply, args: &[&[u8]]) -> Result<(), Error> {
    subcommand::select("pubsub", FORMS, reply, args)?
        .map_or(Ok(()), |form| (form.handler)(engine, reply, args))
}

fn channels(engine: &Engine, reply: &mut Reply, topic: Topic, args: &[&[u8]]) -> Result<(), Error> {
    let mut names = engine.pubsub.names(topic);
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
    write_bulks(reply, &names);
    Ok(())
}

fn numpat(engine: &Engine, reply: &mut Reply, _: &[&[u8]]) -> Result<(), Error> {
    reply.count(engine.pubsub.name_count(Topic::Pattern));
    Ok(())
}

fn numsub(engine: &Engine, reply: &mut Reply, topic: Topic, args: &[&[u8]]) -> Result<(), Error> {
    reply.array(2 * args[2..].len());
    for name in &args[2..] {
        reply.bulk(name);
        reply.count(engine.pubsub.subscriber_count(topic, name));
    }
    Ok(())
}
