//! Calls that need no session, for the library. A caller that wrote must still
//! [`commit`](Engine::commit).

use std::cell::RefCell;

use holdover_commands::{Effects, Event, Host};
use holdover_keyspace::{Millis, OWN, SharedText, Ttl};
use holdover_resp::Reply;

use crate::{Engine, host::EngineHost, writes::Demand};

/// The call did nothing. Sent through a [`Session`](crate::Session), it gets its reply or error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NeedsSession;

thread_local! {
    static EFFECTS: RefCell<Effects> = RefCell::default();
}

/// Lends this thread's buffer for effects, or a new one while the thread is being torn down.
#[inline]
fn with_effects<T>(work: impl FnOnce(&mut Effects) -> T) -> T {
    if EFFECTS.try_with(|_| ()).is_ok() {
        EFFECTS.with_borrow_mut(work)
    } else {
        work(&mut Effects::default())
    }
}

impl Engine {
    /// Runs one data command on a node with no upstream. A blocking one answers at once.
    pub fn execute(
        &self,
        db: usize,
        args: &[&[u8]],
        reply: &mut Reply,
    ) -> Result<(), NeedsSession> {
        let command = args.first().and_then(|name| holdover_commands::find(name));
        let command = command
            .filter(|_| self.sidecar.is_none())
            .ok_or(NeedsSession)?;
        if command.flags.writes {
            self.admit_directly(Demand::of(command, args.iter().map(|arg| arg.len()).sum()))?;
        }
        let mut view = self
            .keyspace
            .lock(command.stripes(&self.keyspace, args), db);
        with_effects(|effects| {
            let mut host = EngineHost::new(self, None, effects);
            host.run(&mut view, reply, effects, command, args);
            host.finish(&mut view, effects);
        });
        Ok(())
    }

    /// Shows a string to `read`, under the key's lock, with its handle if it is long. `None` if the
    /// key is absent. With an upstream, that takes a held `relaxed` key. A key that has expired or
    /// has another type needs a session.
    #[inline(always)]
    pub fn read_text<R>(
        &self,
        db: usize,
        key: &[u8],
        read: impl FnOnce(&[u8], Option<&SharedText>) -> R,
    ) -> Result<Option<R>, NeedsSession> {
        let mark = || match self.sidecar() {
            None => Some(OWN),
            Some(sidecar) => sidecar.begin_relaxed_read(db, key),
        };
        self.keyspace
            .try_read(db, key, mark, read)
            .ok_or(NeedsSession)
    }

    /// As `SET`, with `PX` if `ttl_ms` is given.
    #[inline]
    pub fn write_text(
        &self,
        db: usize,
        key: &[u8],
        text: &[u8],
        ttl_ms: Option<Millis>,
    ) -> Result<(), NeedsSession> {
        if self.sidecar.is_some() {
            return Err(NeedsSession);
        }
        self.admit_directly(Demand {
            bytes: key.len() + text.len(),
            grows: true,
            is_script: false,
        })?;
        let hash = self.keyspace.hash(key);
        let mut view = self.keyspace.lock_key(hash, db);
        view.expect_new_key(hash);
        let deadline = ttl_ms.map(|ttl| {
            view.now()
                .checked_add(ttl)
                .filter(|_| ttl > 0)
                .ok_or(NeedsSession)
        });
        let deadline = deadline.transpose()?;
        view.set_text(key, text, deadline.map_or(Ttl::Never, Ttl::Until));
        if self.attention.get().is_unheard() {
            return Ok(());
        }
        with_effects(|effects| {
            let mut host = EngineHost::new(self, None, effects);
            host.settle(&mut view, effects);
            host.changed(db, key, Event::string("set"));
            if let Some(deadline) = deadline {
                host.changed(db, key, Event::generic("expire"));
                if effects.is_recording() {
                    effects.record(
                        db,
                        &[
                            b"SET",
                            key,
                            text,
                            b"PXAT",
                            itoa::Buffer::new().format(deadline).as_bytes(),
                        ],
                    );
                }
            } else {
                effects.record(db, &[b"SET", key, text]);
            }
            host.finish(&mut view, effects);
        });
        Ok(())
    }

    #[inline]
    fn admit_directly(&self, demand: Demand) -> Result<(), NeedsSession> {
        self.admit_write(demand).map_err(|_| NeedsSession)
    }
}
