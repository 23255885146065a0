//! Staying reachable while a script runs long.
//!
//! A script holds every stripe, and its caller's thread serves other clients too. So one that
//! passes `busy-reply-threshold` without having written is stopped, which leaves no trace, and run
//! again on a thread of its own. Meanwhile other clients get `BUSY`, and can kill it.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use holdover_commands::{Command, Effects, Error, args::is, script::Busy};
use holdover_keyspace::Stripes;
use holdover_resp::Reply;

use super::{
    Session,
    requests::{Incoming, RequestList},
};
use crate::host::EngineHost;

/// Lets the commands that already wait for a stripe through, so that their threads are free.
const PAUSE_BEFORE_RERUN: Duration = Duration::from_millis(50);

/// A script's reply and whether it wrote, once its thread has finished.
pub(super) type Rerun = Arc<OnceLock<(Reply, bool)>>;

impl Session {
    /// Answers a request that came while a script is busy, unless it needs no stripe.
    #[cold]
    pub(super) fn answer_while_busy(&mut self, request: &Incoming) -> bool {
        let result = match (request.name(), request.args) {
            ("auth" | "hello" | "quit" | "multi" | "discard" | "shutdown", _) => return false,
            ("script", [_, word]) if is(word, "kill") && self.transaction.is_none() => {
                self.engine.scripts.kill()
            }
            _ => Err(Error::new(
                "BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE.",
            )),
        };
        match result {
            Ok(()) => self.reply.ok(),
            Err(error) => self.reject(request.name(), error),
        }
        true
    }

    /// Runs a script that was stopped for being slow again, on a new thread.
    #[cold]
    pub(super) fn rerun_script(&mut self, command: &Command, request: &Incoming, busy: Busy) {
        let (engine, client, rerun) = (self.engine.clone(), self.client.clone(), Rerun::default());
        let (command, db, tracks_reads, outcome) =
            (*command, self.db, self.tracks_reads(), rerun.clone());
        let (mut reply, mut requests) = (Reply::new(self.reply.protocol()), RequestList::default());
        requests.push(request.entry, request.args);
        let started = std::thread::Builder::new()
            .name("slow-script".into())
            .spawn(move || {
                std::thread::sleep(PAUSE_BEFORE_RERUN);
                let (mut view, mut effects) =
                    (engine.keyspace.lock(Stripes::ALL, db), Effects::default());
                let mut host = EngineHost::new(&engine, Some(&client), &mut effects);
                host.tracks_reads = tracks_reads;
                for kept in requests.iter() {
                    host.run(
                        &mut view,
                        &mut reply,
                        &mut effects,
                        &command,
                        kept.request().args,
                    );
                }
                host.finish(&mut view, &mut effects);
                drop((busy, view));
                outcome.get_or_init(|| (reply, host.has_written));
                client.wake();
            });
        match started {
            Ok(_) => self.rerun = Some(rerun),
            Err(error) => self.fail(
                "",
                Error::new(format!("ERR no thread for a slow script: {error}")),
            ),
        }
    }

    /// Takes the reply of a script that ran on its own thread, if it has finished.
    pub(super) fn collect_rerun(&mut self) {
        if let Some(rerun) = self.rerun.take_if(|rerun| rerun.get().is_some())
            && let Some((reply, has_written)) = rerun.get()
        {
            self.has_written |= has_written;
            self.muting("", |session| session.reply.raw(reply.as_bytes()));
        }
    }
}
