//! What commands need from the program around them.

use std::sync::Arc;

use holdover_keyspace::View;
use holdover_resp::Reply;

use crate::script::Busy;
use crate::{Command, Context, Effects, Event, Outcome, Scripts};

/// Hears of changes, for `WATCH`, tracking, waiters and notifications, and serves scripts.
pub trait Host {
    /// A key changed.
    fn changed(&mut self, db: usize, key: &[u8], event: Event);

    /// One database, or all, was emptied.
    fn flushed(&mut self, db: Option<usize>);

    /// Two databases changed places.
    fn swapped(&mut self, a: usize, b: usize);

    /// Answers a script's `redis.call`. With nothing to add or check, that is `call.run(self)`.
    fn call(&mut self, call: Call);

    /// The known scripts.
    fn scripts(&self) -> &Arc<Scripts>;

    /// A script has become busy without having written. If this returns true, it stops with no
    /// reply, and the host must run it again on a thread that may be held up, keeping `busy`.
    fn take_over_script(&mut self, busy: Busy) -> bool {
        drop(busy);
        false
    }
}

/// A command that a script calls, with every stripe locked.
pub struct Call<'a, 'k> {
    /// The script's view.
    pub view: &'a mut View<'k>,
    /// Takes exactly one reply.
    pub reply: &'a mut Reply,
    /// The script's effects so far.
    pub effects: &'a mut Effects,
    /// The data command, which fits the arguments and which the script may call; `None` for any
    /// other name, such as `PUBLISH`.
    pub command: Option<&'static Command>,
    /// The name and the arguments.
    pub args: &'a [&'a [u8]],
    /// Whether the script declared that it may write past `maxmemory`.
    pub allows_oom: bool,
}

impl Call<'_, '_> {
    /// Runs the data command, or says that the name is unknown.
    pub fn run(self, host: &mut dyn Host) -> Outcome {
        let Some(command) = self.command else {
            self.reply
                .error("ERR Unknown Redis command called from script");
            return Outcome {
                changed: false,
                failed: true,
            };
        };
        Context::new(self.view, self.reply, self.effects, host).run(command, self.args)
    }
}

/// A host with no clients to tell, for loading a journal and for tests.
#[derive(Default)]
pub struct Detached {
    scripts: Arc<Scripts>,
}

impl Host for Detached {
    fn changed(&mut self, _: usize, _: &[u8], _: Event) {}

    fn flushed(&mut self, _: Option<usize>) {}

    fn swapped(&mut self, _: usize, _: usize) {}

    fn call(&mut self, call: Call) {
        call.run(self);
    }

    fn scripts(&self) -> &Arc<Scripts> {
        &self.scripts
    }
}
