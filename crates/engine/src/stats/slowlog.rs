//! The most recent slow commands.

use std::{collections::VecDeque, time::Duration};

use holdover_keyspace::Millis;
use holdover_resp::Reply;
use parking_lot::Mutex;

use crate::{audience::without_secrets, clients::Client};

const MAX_ARGS: usize = 32;
const MAX_ARG_BYTES: usize = 128;

struct Entry {
    id: usize,
    at: Millis,
    took: Duration,
    args: Vec<Vec<u8>>,
    address: String,
    name: String,
}

#[derive(Default)]
struct Log {
    newest_first: VecDeque<Entry>,
    next_id: usize,
}

#[derive(Default)]
pub(crate) struct SlowLog(Mutex<Log>);

impl SlowLog {
    pub fn add(&self, client: &Client, args: &[&[u8]], at: Millis, took: Duration, max_len: usize) {
        let name = client.profile.lock().name.clone();
        let (args, address) = (abridge(args), client.peer.address.clone());
        let mut log = self.0.lock();
        let id = log.next_id;
        log.next_id += 1;
        log.newest_first.push_front(Entry {
            id,
            at,
            took,
            args,
            address,
            name,
        });
        log.newest_first.truncate(max_len);
    }

    pub fn count(&self) -> usize {
        self.0.lock().newest_first.len()
    }

    pub fn truncate(&self, len: usize) {
        self.0.lock().newest_first.truncate(len);
    }

    /// Writes the newest `count` entries as `SLOWLOG GET` gives them.
    pub fn write(&self, count: usize, reply: &mut Reply) {
        let log = self.0.lock();
        let entries = log.newest_first.iter().take(count);
        reply.array(entries.len());
        for entry in entries {
            reply.array(6);
            reply.count(entry.id);
            reply.integer(entry.at / 1000);
            reply.integer(entry.took.as_micros() as i64);
            reply.array(entry.args.len());
            entry.args.iter().for_each(|arg| reply.bulk(arg));
            reply.bulk(entry.address.as_bytes());
            reply.bulk(entry.name.as_bytes());
        }
    }
}

fn abridge(args: &[&[u8]]) -> Vec<Vec<u8>> {
    let kept = if args.len() > MAX_ARGS {
        MAX_ARGS - 1
    } else {
        args.len()
    };
    let shorten = |arg: &[u8]| match arg.split_at_checked(MAX_ARG_BYTES) {
        Some((start, rest @ [_, ..])) => {
            [start, format!("... ({} more bytes)", rest.len()).as_bytes()].concat()
        }
        _ => arg.to_vec(),
    };
    let more = (kept < args.len())
        .then(|| format!("... ({} more arguments)", args.len() - kept).into_bytes());
    without_secrets(&args[..kept])
        .into_iter()
        .map(shorten)
        .chain(more)
        .collect()
}
