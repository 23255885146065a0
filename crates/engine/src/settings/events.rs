//! The letters of `notify-keyspace-events`.

use std::{fmt, str::FromStr};

/// The classes that `A` stands for, then the other letters, in the order that Redis prints them.
const LETTERS: &[u8] = b"g$lshzxetdnKEm";
const ALL_CLASSES: u16 = (1 << 10) - 1;

/// Which keyspace notifications are published.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EventFilter(u16);

impl EventFilter {
    /// Whether `letter` is set, by name or through `A`.
    pub fn has(self, letter: u8) -> bool {
        bit(letter).is_some_and(|bit| self.0 & bit != 0)
    }

    /// Whether either kind of channel is switched on.
    pub fn is_on(self) -> bool {
        self.has(b'K') || self.has(b'E')
    }
}

fn bit(letter: u8) -> Option<u16> {
    match letter {
        b'A' => Some(ALL_CLASSES),
        _ => Some(1 << LETTERS.iter().position(|known| *known == letter)?),
    }
}

impl FromStr for EventFilter {
    type Err = &'static str;

    fn from_str(letters: &str) -> Result<Self, Self::Err> {
        letters
            .bytes()
            .try_fold(0, |bits, letter| Some(bits | bit(letter)?))
            .map(Self)
            .ok_or("Invalid event class character. Use 'Ag$lshzxeKEtmdn'.")
    }
}

impl fmt::Display for EventFilter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rest = *self;
        if self.0 & ALL_CLASSES == ALL_CLASSES {
            formatter.write_str("A")?;
            rest.0 &= !ALL_CLASSES;
        }
        let mut letters = LETTERS.iter().filter(|letter| rest.has(**letter));
        letters.try_for_each(|letter| write!(formatter, "{}", char::from(*letter)))
    }
}
