//! The options that `SET`, `GETEX` and `MSETEX` share.

use std::mem::discriminant;

use holdover_keyspace::{Ttl, View};

use super::condition::Condition;
use crate::Error;
use crate::args::{Cursor, Timing, is};

/// Which command reads the options.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Accepts {
    Set,
    GetEx,
    MSetEx,
}

/// What becomes of the key's deadline.
#[derive(Clone, Copy)]
pub enum Lifetime<'a> {
    Keep,
    Persist,
    /// Redis reads the number only after all the options.
    Timed(Timing, &'a [u8]),
}

#[derive(Default)]
pub struct Options<'a> {
    /// `XX` or `NX`.
    pub must_exist: Option<bool>,
    pub condition: Option<Condition<'a>>,
    pub lifetime: Option<Lifetime<'a>>,
    pub returns_old: bool,
}

impl<'a> Options<'a> {
    /// An option may be repeated, and then the last counts; two of one group exclude each other.
    #[inline(always)]
    pub fn parse(mut args: Cursor<'_, 'a>, accepts: Accepts) -> Result<Self, Error> {
        let mut options = Self::default();
        let writes = accepts != Accepts::GetEx;
        while let Some(option) = args.next() {
            if let Some(timing) = Timing::named(option) {
                options.set_lifetime(Lifetime::Timed(timing, args.value()?))?;
            } else if is(option, "nx") && writes {
                options.set_must_exist(false)?;
            } else if is(option, "xx") && writes {
                options.set_must_exist(true)?;
            } else if is(option, "keepttl") && writes {
                options.set_lifetime(Lifetime::Keep)?;
            } else if is(option, "persist") && !writes {
                options.set_lifetime(Lifetime::Persist)?;
            } else if accepts != Accepts::Set {
                return Err(Error::Syntax);
            } else if is(option, "get") {
                options.returns_old = true;
            } else {
                options
                    .set_condition(Condition::named(option, args.value()?).ok_or(Error::Syntax)?)?;
            }
        }
        Ok(options)
    }

    #[inline(always)]
    fn set_lifetime(&mut self, new: Lifetime<'a>) -> Result<(), Error> {
        match (self.lifetime.replace(new), new) {
            (Some(Lifetime::Timed(old, _)), Lifetime::Timed(new, _)) if old != new => {
                Err(Error::Syntax)
            }
            (Some(old), _) if discriminant(&old) != discriminant(&new) => Err(Error::Syntax),
            _ => Ok(()),
        }
    }

    fn set_must_exist(&mut self, new: bool) -> Result<(), Error> {
        match self.must_exist.replace(new) {
            Some(old) if old != new => Err(Error::Syntax),
            _ => Ok(()),
        }
    }

    fn set_condition(&mut self, new: Condition<'a>) -> Result<(), Error> {
        match self.condition.replace(new) {
            // Redis takes `NX` or `XX` after a comparison, but not before one.
            _ if self.must_exist.is_some() => Err(Error::Syntax),
            Some(old) if discriminant(&old) != discriminant(&new) => Err(Error::Syntax),
            _ => Ok(()),
        }
    }

    /// Whether the conditions let `key` be written.
    #[inline(always)]
    pub fn allow(&self, view: &mut View, key: &[u8]) -> Result<bool, Error> {
        if self
            .must_exist
            .is_some_and(|must_exist| must_exist != view.contains(key))
        {
            return Ok(false);
        }
        self.condition
            .map_or(Ok(true), |condition| condition.holds_for(view.text(key)?))
    }

    /// The deadline that a write with these options leaves.
    #[inline(always)]
    pub fn ttl(&self, view: &View) -> Result<Ttl, Error> {
        match self.lifetime {
            None | Some(Lifetime::Persist) => Ok(Ttl::Never),
            Some(Lifetime::Keep) => Ok(Ttl::Keep),
            Some(Lifetime::Timed(timing, time)) => {
                timing.positive_deadline(time, view.now()).map(Ttl::Until)
            }
        }
    }
}
