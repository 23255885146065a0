//! The clients in `MONITOR`, and what they may not see.

use std::{fmt::Write, sync::Arc};

use holdover_commands::args::is;
use holdover_keyspace::Millis;
use parking_lot::Mutex;

use crate::{
    attention::{Attention, AttentionCell},
    clients::Client,
};

/// The arguments, with any that may be credentials replaced.
pub(crate) fn without_secrets<'a>(args: &[&'a [u8]]) -> Vec<&'a [u8]> {
    let is_named = |name: &str| args.first().is_some_and(|first| is(first, name));
    let shown = if is_named("auth") {
        1
    } else if is_named("config") {
        3
    } else if ["hello", "acl", "sentinel"].into_iter().any(is_named) {
        2
    } else if is_named("migrate") {
        6
    } else {
        args.len()
    };
    let hide = |(at, arg): (usize, &&'a [u8])| if at < shown { *arg } else { b"(redacted)" };
    args.iter().enumerate().map(hide).collect()
}

pub(crate) struct Monitors {
    attention: Arc<AttentionCell>,
    clients: Mutex<Vec<Arc<Client>>>,
}

impl Monitors {
    pub fn new(attention: Arc<AttentionCell>) -> Self {
        Self {
            attention,
            clients: Mutex::default(),
        }
    }

    pub fn set(&self, client: &Arc<Client>, is_monitor: bool) {
        let mut clients = self.clients.lock();
        clients.retain(|other| other.id != client.id);
        clients.extend(is_monitor.then(|| client.clone()));
        self.attention.set(Attention::MONITORS, !clients.is_empty());
    }

    /// Shows a command that `source`, an address or `lua`, is about to run.
    #[cold]
    pub fn show(&self, now: Millis, db: usize, source: &str, args: &[&[u8]]) {
        let mut line = format!("{}.{:03}000 [{db} {source}]", now / 1000, now % 1000);
        for arg in without_secrets(args) {
            line.push_str(" \"");
            arg.iter().for_each(|byte| push_escaped(&mut line, *byte));
            line.push('"');
        }
        for client in self.clients.lock().iter() {
            client.send(|output| output.simple(&line));
        }
    }
}

fn push_escaped(line: &mut String, byte: u8) {
    match byte {
        b'\'' => line.push('\''),
        0x07 => line.push_str("\\a"),
        0x08 => line.push_str("\\b"),
        _ => _ = write!(line, "{}", byte.escape_ascii()),
    }
}
