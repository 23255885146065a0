//! Keeps Lua's string matcher within a script's time limit.
//!
//! That matcher backtracks, and nothing can interrupt it. So a search that could take long is first
//! rehearsed here, step for step, where it can be stopped. Lua still gives every result and error.

use std::ops::Range;

/// A search that cannot take more steps than this, a second or so, is not rehearsed.
const HARMLESS_STEPS: f64 = 5e8;
const STEPS_PER_CHECK: usize = 1 << 16;
const MAX_CAPTURES: usize = 32;

/// What a string function is about to look for.
pub struct Search<'a> {
    pub text: &'a [u8],
    pub start: usize,
    pub pattern: &'a [u8],
    pub is_plain: bool,
    /// Whether a leading `^` ties the match to the start, which it does not in `gmatch`.
    pub may_anchor: bool,
    pub most_matches: usize,
}

/// The script must stop, or Lua is about to raise an error.
struct Halt;

struct Rehearsal<'a> {
    text: &'a [u8],
    /// Where each starts, and where it ends once it has.
    captures: Vec<(usize, Option<usize>)>,
    steps: usize,
    must_stop: &'a mut dyn FnMut() -> bool,
}

impl Search<'_> {
    /// Returns once Lua's matcher is known to end, or `must_stop` has said so.
    #[inline]
    pub fn rehearse(&self, must_stop: &mut dyn FnMut() -> bool) {
        if self.most_steps() > HARMLESS_STEPS {
            let mut rehearsal = Rehearsal {
                text: self.text,
                captures: Vec::new(),
                steps: 0,
                must_stop,
            };
            let _halted = self.run(&mut rehearsal);
        }
    }

    /// The start and each repetition share out the text's length, and each `?` doubles the ways.
    fn most_steps(&self) -> f64 {
        let length = (self.text.len() - self.start + 1) as f64;
        let (mut steps, mut shares) = (length * (self.pattern.len() + 1) as f64, 1.0);
        for (at, byte) in self.pattern.iter().enumerate().filter(|_| !self.is_plain) {
            match (byte, self.pattern.get(at + 1)) {
                (b'?', _) => steps *= 2.0,
                (b'*' | b'+' | b'-', _) | (b'%', Some(b'b' | b'1'..=b'9')) => {
                    steps *= (length + shares) / (shares + 1.0);
                    shares += 1.0;
                }
                _ => {}
            }
        }
        steps
    }

    #[cold]
    fn run(&self, rehearsal: &mut Rehearsal) -> Result<(), Halt> {
        // Only a plain search reads past a zero byte.
        let pattern = self.pattern.split(|byte| *byte == 0).next().unwrap_or(b"");
        let anchored = pattern.strip_prefix(b"^");
        let anchored = anchored.filter(|_| self.may_anchor && !self.is_plain);
        let (mut at, mut matches) = (self.start, 0);
        while at <= self.text.len() && matches < self.most_matches {
            rehearsal.captures.clear();
            let end = if self.is_plain {
                rehearsal.literal(at, self.pattern)?
            } else {
                rehearsal.rest(at, anchored.unwrap_or(pattern))?
            };
            matches += usize::from(end.is_some());
            at = end.unwrap_or(0).max(at + 1);
            if anchored.is_some() {
                break;
            }
        }
        Ok(())
    }
}

type Ending = Result<Option<usize>, Halt>;

impl Rehearsal<'_> {
    fn spend(&mut self, steps: usize) -> Result<(), Halt> {
        self.steps += steps;
        if self.steps >= STEPS_PER_CHECK {
            self.steps = 0;
            if (self.must_stop)() {
                return Err(Halt);
            }
        }
        Ok(())
    }

    fn literal(&mut self, at: usize, wanted: &[u8]) -> Ending {
        let pairs = self.text[at..].iter().zip(wanted);
        let same = pairs.take_while(|(found, wanted)| found == wanted).count();
        self.spend(same + 1)?;
        Ok((same == wanted.len()).then_some(at + same))
    }

    /// Where a match of `pattern` that starts at `at` ends.
    fn rest(&mut self, mut at: usize, mut pattern: &[u8]) -> Ending {
        loop {
            self.spend(1)?;
            let (end, rest) = match pattern {
                [] => return Ok(Some(at)),
                [b'$'] => return Ok((at == self.text.len()).then_some(at)),
                [b'(', rest @ ..] => return self.open_capture(at, rest),
                [b')', rest @ ..] => return self.close_capture(at, rest),
                [b'%', b'b', open, close, rest @ ..] => (self.balanced(at, *open, *close)?, rest),
                [b'%', b'f', set @ ..] if set.starts_with(b"[") => {
                    let (set, rest) = split_item(set)?;
                    self.spend(set.len())?;
                    let [before, here] = [at.wrapping_sub(1), at]
                        .map(|at| takes(set, self.text.get(at).copied().unwrap_or(0)));
                    ((here && !before).then_some(at), rest)
                }
                [b'%', b'b' | b'f', ..] => return Err(Halt),
                [b'%', digit @ b'0'..=b'9', rest @ ..] => {
                    let captured = self.capture(usize::from(digit - b'0'))?;
                    // A position, which `()` captures, equals no text.
                    match captured {
                        Some(range) => (self.literal(at, &self.text[range])?, rest),
                        None => (None, rest),
                    }
                }
                _ => match split_item(pattern)? {
                    (item, [b'?', rest @ ..]) => {
                        if self.takes_at(item, at)?
                            && let Some(end) = self.rest(at + 1, rest)?
                        {
                            return Ok(Some(end));
                        }
                        (Some(at), rest)
                    }
                    (item, [b'*', rest @ ..]) => return self.longest(item, at, 0, rest),
                    (item, [b'+', rest @ ..]) => return self.longest(item, at, 1, rest),
                    (item, [b'-', rest @ ..]) => return self.shortest(item, at, rest),
                    (item, rest) => (self.takes_at(item, at)?.then_some(at + 1), rest),
                },
            };
            let Some(end) = end else { return Ok(None) };
            (at, pattern) = (end, rest);
        }
    }

    fn takes_at(&mut self, item: &[u8], at: usize) -> Result<bool, Halt> {
        self.spend(item.len())?;
        Ok(self.text.get(at).is_some_and(|byte| takes(item, *byte)))
    }

    fn longest(&mut self, item: &[u8], at: usize, least: usize, rest: &[u8]) -> Ending {
        let mut last = at;
        while self.takes_at(item, last)? {
            last += 1;
        }
        let mut tries = (at + least..=last).rev();
        tries
            .find_map(|at| self.rest(at, rest).transpose())
            .transpose()
    }

    fn shortest(&mut self, item: &[u8], mut at: usize, rest: &[u8]) -> Ending {
        loop {
            let end = self.rest(at, rest)?;
            if end.is_some() || !self.takes_at(item, at)? {
                return Ok(end);
            }
            at += 1;
        }
    }

    fn balanced(&mut self, at: usize, open: u8, close: u8) -> Ending {
        let Some(inside) = self.text[at..].strip_prefix(&[open]) else {
            return Ok(None);
        };
        let mut depth = 1;
        let length = inside.iter().position(|&byte| {
            depth += if byte == close {
                -1
            } else {
                i64::from(byte == open)
            };
            depth == 0
        });
        self.spend(length.unwrap_or(inside.len()))?;
        Ok(length.map(|length| at + length + 2))
    }

    fn open_capture(&mut self, at: usize, rest: &[u8]) -> Ending {
        if self.captures.len() == MAX_CAPTURES {
            return Err(Halt);
        }
        let after_position = rest.strip_prefix(b")");
        self.captures.push((at, after_position.map(|_| usize::MAX)));
        let end = self.rest(at, after_position.unwrap_or(rest));
        self.captures.pop();
        end
    }

    fn close_capture(&mut self, at: usize, rest: &[u8]) -> Ending {
        let open = self.captures.iter().rposition(|(_, end)| end.is_none());
        let open = open.ok_or(Halt)?;
        self.captures[open].1 = Some(at);
        let end = self.rest(at, rest);
        self.captures[open].1 = None;
        end
    }

    fn capture(&self, number: usize) -> Result<Option<Range<usize>>, Halt> {
        match self.captures.get(number.wrapping_sub(1)) {
            Some(&(start, Some(end))) => Ok((end != usize::MAX).then_some(start..end)),
            _ => Err(Halt),
        }
    }
}

/// The first part of a pattern that takes one byte, and what follows it.
fn split_item(pattern: &[u8]) -> Result<(&[u8], &[u8]), Halt> {
    let mut length = if pattern[0] == b'%' { 2 } else { 1 };
    if pattern[0] == b'[' {
        length += usize::from(pattern.starts_with(b"[^"));
        loop {
            length += if pattern.get(length) == Some(&b'%') {
                2
            } else {
                1
            };
            if *pattern.get(length).ok_or(Halt)? == b']' {
                break;
            }
        }
        length += 1;
    }
    pattern.split_at_checked(length).ok_or(Halt)
}

fn takes(item: &[u8], byte: u8) -> bool {
    match item {
        [b'.'] => true,
        [b'%', class] => is_in_class(*class, byte),
        [b'[', b'^', set @ .., _] => !is_in_set(set, byte),
        [b'[', set @ .., _] => is_in_set(set, byte),
        _ => item == [byte],
    }
}

fn is_in_set(mut set: &[u8], byte: u8) -> bool {
    loop {
        let is_in;
        (is_in, set) = match set {
            [] => return false,
            [b'%', class, rest @ ..] => (is_in_class(*class, byte), rest),
            // A range has taken its neighbour, so it escapes the closing bracket.
            [b'%'] => return byte == b']',
            [low, b'-', high, rest @ ..] => ((*low..=*high).contains(&byte), rest),
            [member, rest @ ..] => (*member == byte, rest),
        };
        if is_in {
            return true;
        }
    }
}

fn is_in_class(class: u8, byte: u8) -> bool {
    let is_in = match class.to_ascii_lowercase() {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        b's' => matches!(byte, b' ' | b'\t'..=b'\r'),
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return class == byte,
    };
    is_in == class.is_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use super::Rehearsal;
    use crate::testing::Harness;

    /// A rehearsal that took another way than Lua's matcher would prove nothing about it.
    #[test]
    fn it_ends_where_lua_does() {
        const PARTS: &str = "a a b . * + - ? ( ) () %1 %a %S %bab %f[a] [^a] [a-b] [] ] [ % $ ^";
        const SCRIPT: &str = "local ok, _, last = pcall(string.find, ARGV[1], '^' .. ARGV[2])
            return ok and (last or -1) or -2";
        let parts = Vec::from_iter(PARTS.split(' '));
        let (mut harness, mut random) = (Harness::new(), fastrand::Rng::with_seed(1));
        for _ in 0..10_000 {
            let mut draw = |parts: &[&str]| -> String {
                let count = random.usize(..7);
                (0..count).map(|_| *random.choice(parts).unwrap()).collect()
            };
            let (text, pattern) = (draw(&["a", "aa", "b", " ", "]"]), draw(&parts));
            let mut rehearsal = Rehearsal {
                text: text.as_bytes(),
                captures: Vec::new(),
                steps: 0,
                must_stop: &mut || false,
            };
            let end = rehearsal.rest(0, pattern.as_bytes());
            let end = end.map_or(-2, |end| end.map_or(-1, |end| end as i64));
            let lua = harness.run(&["EVAL", SCRIPT, "0", &text, &pattern]);
            // Lua finds a capture unfinished only after it has matched.
            let is_unfinished = end >= 0 && lua == b":-2\r\n" && pattern.contains('(');
            assert!(
                lua == format!(":{end}\r\n").as_bytes() || is_unfinished,
                "{pattern:?} on {text:?}"
            );
        }
    }
}
