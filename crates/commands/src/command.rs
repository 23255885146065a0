//! The declaration of a command.

use holdover_keyspace::{Keyspace, Stripes};

use crate::{Context, Error, KeyPositions, Keys};

/// Runs a command. `args[0]` is its name, and the arity is already checked.
pub type Handler = fn(&mut Context, &[&[u8]]) -> Result<(), Error>;

/// What a command may do while the upstream is away.
#[derive(Clone, Copy, Debug)]
pub enum Class {
    /// Answered from this node's copy.
    Read,
    /// Applied here and journaled for replay.
    Write,
    /// Refused, since another node may be deciding the same thing.
    Decision,
    /// Refused, since this node holds only some of the keys.
    WholeKeyspace,
    /// Answered; it touches no key.
    Connection,
    /// One of the above, by the arguments. The text says how, for the docs.
    ByArguments(fn(&[&[u8]]) -> Class, &'static str),
}

/// Traits of a command that do not depend on its arguments.
#[derive(Clone, Copy, Debug)]
pub struct Flags {
    /// It may change data.
    pub writes: bool,
    /// It needs no new memory, so it is allowed past `maxmemory`.
    pub frees: bool,
    /// It may wait for data.
    pub blocking: bool,
    /// Scripts may not call it.
    pub no_script: bool,
    /// It may touch keys that it does not name.
    pub locks_all: bool,
    /// What it leaves does not depend on the old value of its keys.
    pub replaces: bool,
}

/// All that is known of a command.
#[derive(Clone, Copy, Debug)]
pub struct Command<H = Handler> {
    /// In lower case.
    pub name: &'static str,
    /// The number of arguments with the name; if negative, the least number.
    pub arity: i32,
    /// Where its keys stand.
    pub keys: Keys,
    /// Its fallback class.
    pub class: Class,
    /// What runs it.
    pub handler: H,
    /// Its other traits.
    pub flags: Flags,
}

impl Command {
    /// Declares a data command.
    pub const fn new(
        name: &'static str,
        arity: i32,
        keys: Keys,
        class: Class,
        handler: Handler,
    ) -> Self {
        Self::with_handler(name, arity, keys, class, handler)
    }
}

impl<H> Command<H> {
    /// Declares a command with any kind of handler.
    ///
    /// `Write`, `Decision` and `ByArguments` imply [`writes`](Self::writes), and `WholeKeyspace`
    /// implies [`locks_all`](Self::locks_all).
    pub const fn with_handler(
        name: &'static str,
        arity: i32,
        keys: Keys,
        class: Class,
        handler: H,
    ) -> Self {
        let flags = Flags {
            writes: matches!(
                class,
                Class::Write | Class::Decision | Class::ByArguments(..)
            ),
            frees: false,
            blocking: false,
            no_script: false,
            locks_all: matches!(class, Class::WholeKeyspace),
            replaces: false,
        };
        Self {
            name,
            arity,
            keys,
            class,
            handler,
            flags,
        }
    }

    /// Sets [`Flags::writes`].
    pub const fn writes(mut self) -> Self {
        self.flags.writes = true;
        self
    }

    /// Clears [`Flags::writes`].
    pub const fn never_writes(mut self) -> Self {
        self.flags.writes = false;
        self
    }

    /// Sets [`Flags::frees`].
    pub const fn frees(mut self) -> Self {
        self.flags.frees = true;
        self
    }

    /// Sets [`Flags::blocking`].
    pub const fn blocking(mut self) -> Self {
        self.flags.blocking = true;
        self
    }

    /// Sets [`Flags::no_script`].
    pub const fn no_script(mut self) -> Self {
        self.flags.no_script = true;
        self
    }

    /// Sets [`Flags::locks_all`].
    pub const fn locks_all(mut self) -> Self {
        self.flags.locks_all = true;
        self
    }

    /// Sets [`Flags::replaces`].
    pub const fn replaces(mut self) -> Self {
        self.flags.replaces = true;
        self
    }

    /// Whether `count` arguments, the name included, fit the arity.
    #[inline]
    pub fn accepts(&self, count: usize) -> bool {
        arity_accepts(self.arity, count)
    }

    /// Where the keys stand in `args`. Malformed arguments give fewer keys, never a bad position.
    #[inline]
    pub fn key_positions(&self, args: &[&[u8]]) -> KeyPositions {
        self.keys.positions(args)
    }

    /// The fallback class of this call; never `ByArguments`.
    #[inline]
    pub fn class_for(&self, args: &[&[u8]]) -> Class {
        match self.class {
            Class::ByArguments(classify, _) if self.accepts(args.len()) => classify(args),
            Class::ByArguments(..) => Class::Decision,
            class => class,
        }
    }

    /// The stripes that this call needs locked.
    #[inline]
    pub fn stripes(&self, keyspace: &Keyspace, args: &[&[u8]]) -> Stripes {
        if self.flags.locks_all {
            return Stripes::ALL;
        }
        let hashes = self
            .key_positions(args)
            .into_iter()
            .map(|at| keyspace.hash(args[at]));
        hashes.fold(Stripes::NONE, Stripes::with)
    }
}

#[inline]
pub(crate) fn arity_accepts(arity: i32, count: usize) -> bool {
    let wanted = arity.unsigned_abs() as usize;
    count == wanted || (arity < 0 && count > wanted)
}
