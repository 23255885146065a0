//! Redis's glob patterns, matched in time proportional to the name's length.
//!
//! Stars cut a pattern into stretches, each place of which takes one byte. The first stretch must
//! start the name and the last must end it. Each one between them can take its first occurrence,
//! since a later one would only leave less for the rest.

use std::ops::Range;

const MAX_PATTERN_BYTES: usize = 64 << 10;
/// One bit for each place of the stretches that are searched for and are not plain text.
type PlaceBits = u128;

/// A pattern of `*`, `?`, `[a-z]`, `[^a]` and `\` escapes.
#[derive(Clone, Default)]
pub struct Glob {
    head: Vec<Place>,
    middle: Vec<Needle>,
    /// `None` if there is no star.
    tail: Option<Vec<Place>>,
    /// For each byte, the places of the [`Needle::Wild`]s that take it.
    takers: Vec<PlaceBits>,
    shortest_match: usize,
}

/// A pattern is past a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GlobTooComplex(pub &'static str);

#[derive(Clone)]
enum Place {
    Byte(u8),
    Any,
    Class(Box<ByteSet>),
}

#[derive(Clone)]
enum Needle {
    Plain(Vec<u8>),
    /// Its bits in [`Glob::takers`].
    Wild(Range<u32>),
}

#[derive(Clone, Default)]
struct ByteSet([u64; 4]);

impl Glob {
    /// Reads a pattern. As in Redis, none is malformed.
    pub fn new(mut pattern: &[u8]) -> Result<Self, GlobTooComplex> {
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(GlobTooComplex("a pattern may have at most 65536 bytes"));
        }
        let mut glob = Self {
            head: take_stretch(&mut pattern),
            ..Self::default()
        };
        glob.shortest_match = glob.head.len();
        let mut bits_used = 0;
        while pattern.split_off_first().is_some() {
            let stretch = take_stretch(&mut pattern);
            glob.shortest_match += stretch.len();
            if pattern.is_empty() {
                glob.tail = Some(stretch);
            } else if !stretch.is_empty() {
                glob.add_needle(&stretch, &mut bits_used)?;
            }
        }
        Ok(glob)
    }

    fn add_needle(&mut self, stretch: &[Place], bits_used: &mut u32) -> Result<(), GlobTooComplex> {
        if let Some(text) = stretch.iter().map(Place::as_byte).collect() {
            self.middle.push(Needle::Plain(text));
            return Ok(());
        }
        let bits = *bits_used..*bits_used + stretch.len() as u32;
        if bits.end > PlaceBits::BITS {
            return Err(GlobTooComplex(
                "the parts of a pattern that stand between two '*' and hold a '?' or a '[' \
                 may match at most 128 characters in all",
            ));
        }
        self.takers.resize(256, 0);
        for (place, bit) in stretch.iter().zip(bits.clone()) {
            for (takers, byte) in self.takers.iter_mut().zip(0..=u8::MAX) {
                *takers |= PlaceBits::from(place.takes(byte)) << bit;
            }
        }
        *bits_used = bits.end;
        self.middle.push(Needle::Wild(bits));
        Ok(())
    }

    /// Whether the whole of `name` matches.
    pub fn matches(&self, name: &[u8]) -> bool {
        let Some(tail) = &self.tail else {
            return name.len() == self.head.len() && starts(&self.head, name);
        };
        if name.len() < self.shortest_match || !starts(&self.head, name) {
            return false;
        }
        let (before_tail, end) = name.split_at(name.len() - tail.len());
        let (between, mut needles) = (&before_tail[self.head.len()..], self.middle.iter());
        starts(tail, end)
            && needles
                .try_fold(between, |rest, needle| self.skip_past(needle, rest))
                .is_some()
    }

    /// What follows the first occurrence of `needle`.
    fn skip_past<'a>(&self, needle: &Needle, text: &'a [u8]) -> Option<&'a [u8]> {
        let end = match needle {
            Needle::Plain(needle) => memchr::memmem::find(text, needle)? + needle.len(),
            // Shift-and: a place's bit is set while the needle matches up to that place.
            Needle::Wild(bits) => {
                let mut matched: PlaceBits = 0;
                1 + text.iter().position(|&byte| {
                    matched = (matched << 1 | 1 << bits.start) & self.takers[usize::from(byte)];
                    matched >> (bits.end - 1) & 1 == 1
                })?
            }
        };
        Some(&text[end..])
    }
}

fn starts(stretch: &[Place], text: &[u8]) -> bool {
    std::iter::zip(stretch, text).all(|(place, byte)| place.takes(*byte))
}

/// Reads up to the next star.
fn take_stretch(pattern: &mut &[u8]) -> Vec<Place> {
    let mut stretch = Vec::new();
    loop {
        let (place, rest) = match *pattern {
            [] | [b'*', ..] => return stretch,
            [b'?', rest @ ..] => (Place::Any, rest),
            [b'[', b'^', class @ ..] => read_class(class, true),
            [b'[', class @ ..] => read_class(class, false),
            [b'\\', byte, rest @ ..] | [byte, rest @ ..] => (Place::Byte(*byte), rest),
        };
        stretch.push(place);
        *pattern = rest;
    }
}

/// A class, and what follows it. As in Redis, it need not be closed.
fn read_class(mut class: &[u8], is_negated: bool) -> (Place, &[u8]) {
    let mut members = ByteSet::default();
    let rest = loop {
        let (low, high, rest) = match class {
            [] => break class,
            [b']', rest @ ..] => break rest,
            [b'\\', byte, rest @ ..] => (byte, byte, rest),
            [from, b'-', to, rest @ ..] => (from.min(to), from.max(to), rest),
            [byte, rest @ ..] => (byte, byte, rest),
        };
        for byte in *low..=*high {
            members.0[usize::from(byte / 64)] |= 1 << (byte % 64);
        }
        class = rest;
    };
    if is_negated {
        members.0 = members.0.map(|bits| !bits);
    }
    (Place::Class(Box::new(members)), rest)
}

impl Place {
    #[inline]
    fn takes(&self, byte: u8) -> bool {
        match self {
            Self::Byte(own) => *own == byte,
            Self::Any => true,
            Self::Class(members) => members.0[usize::from(byte / 64)] >> (byte % 64) & 1 == 1,
        }
    }

    fn as_byte(&self) -> Option<u8> {
        match self {
            Self::Byte(byte) => Some(*byte),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Glob;

    fn matches(pattern: &str, name: &str) -> bool {
        let glob = Glob::new(pattern.as_bytes()).unwrap();
        glob.matches(name.as_bytes())
    }

    #[test]
    fn follows_redis() {
        for (pattern, name, expected) in [
            ("*", "", true),
            ("", "a", false),
            ("h?llo", "hello", true),
            ("h*llo", "hllo", true),
            ("*a*b", "xaxbxb", true),
            ("*a*b", "xaxbx", false),
            ("a**", "a", true),
            ("ab*ba", "aba", false),
            ("*a?c*[c-d]e*", "aabcce", true),
            ("*a?c*[c-d]e*", "aaabce", false),
            ("h[ae]llo", "hillo", false),
            ("h[^e]llo", "hallo", true),
            ("[z-a]", "m", true),
            ("[\\]]", "]", true),
            ("[]", "]", false),
            ("[ab", "b", true),
            ("[*]", "a", false),
            ("\\*", "a", false),
            ("a\\", "a\\", true),
        ] {
            assert_eq!(matches(pattern, name), expected, "{pattern} on {name}");
        }
    }

    /// A matcher that starts again at each byte would need hours.
    #[test]
    fn near_misses_do_not_multiply_the_work() {
        let name = "a".repeat(1 << 20);
        for pattern in [
            "a*".repeat(30_000) + "b*",
            format!("*{}b", "?".repeat(60_000)),
            format!("*{}b*", "a".repeat(60_000)),
            format!("*[{}]*", "b".repeat(60_000)),
            format!("*{}b*", "?".repeat(127)),
        ] {
            assert!(!matches(&pattern, &name));
            assert!(matches(&pattern, &format!("{name}b")));
        }
    }

    #[test]
    fn patterns_past_a_limit_are_refused() {
        for pattern in ["a".repeat(65_537), "*?".repeat(129) + "*"] {
            assert!(Glob::new(pattern.as_bytes()).is_err());
        }
    }
}
