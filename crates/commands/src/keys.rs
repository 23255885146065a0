//! Where a command's keys stand among its arguments.

use holdover_resp::parse_integer;
use smallvec::SmallVec;

/// Indexes into a command's arguments.
pub type KeyPositions = SmallVec<[usize; 8]>;

/// How to find a command's keys.
#[derive(Clone, Copy, Debug)]
pub enum Keys {
    /// It names none.
    None,
    /// Every `step`th argument from `first` to `last`; a negative `last` counts from the end.
    Range {
        first: usize,
        last: isize,
        step: usize,
    },
    /// They depend on other arguments, which may be malformed or missing.
    Find(fn(&[&[u8]]) -> KeyPositions),
}

impl Keys {
    /// The first argument.
    pub const FIRST: Self = Self::Range {
        first: 1,
        last: 1,
        step: 1,
    };
    /// The first two arguments.
    pub const FIRST_TWO: Self = Self::Range {
        first: 1,
        last: 2,
        step: 1,
    };
    /// Every argument.
    pub const ALL: Self = Self::Range {
        first: 1,
        last: -1,
        step: 1,
    };

    /// Whether the first argument is the only key, as it is for most commands.
    #[inline]
    pub fn is_first_only(&self) -> bool {
        matches!(
            self,
            Self::Range {
                first: 1,
                last: 1,
                ..
            }
        )
    }

    /// The keys that follow a count of them at `args[at]`; none if that count is wrong.
    pub fn after_count(args: &[&[u8]], at: usize) -> KeyPositions {
        let count = args
            .get(at)
            .and_then(|count| usize::try_from(parse_integer(count)?).ok());
        let count = count.filter(|count| *count < args.len() - at).unwrap_or(0);
        (at + 1..=at + count).collect()
    }

    #[inline]
    pub(crate) fn positions(&self, args: &[&[u8]]) -> KeyPositions {
        let mut positions = KeyPositions::new();
        match *self {
            Self::None => {}
            Self::Range { first, last, step } => {
                let end = match usize::try_from(last) {
                    Ok(last) => args.len().min(last + 1),
                    Err(_) => args.len().saturating_add_signed(last + 1),
                };
                let mut at = first;
                while at < end {
                    positions.push(at);
                    at += step;
                }
            }
            Self::Find(find) => {
                positions = find(args);
                positions.retain(|at| *at < args.len());
            }
        }
        positions
    }
}
