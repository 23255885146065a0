//! A pattern, a line break, and a text.

use holdover_keyspace::Glob;

/// The matcher agrees with one that tries every way.
pub fn run(input: &[u8]) {
    let (pattern, text) = crate::split_first_line(input);
    if let Ok(glob) = Glob::new(pattern) {
        assert_eq!(glob.matches(text), matches_slowly(pattern, text));
    }
}

/// Follows every length of the text's start that the pattern so far can match.
fn matches_slowly(mut pattern: &[u8], text: &[u8]) -> bool {
    let mut reached = vec![0];
    while let (Some(&first), false) = (reached.first(), pattern.is_empty()) {
        if let [b'*', rest @ ..] = pattern {
            (reached, pattern) = ((first..=text.len()).collect(), rest);
            continue;
        }
        reached.retain(|&at| text.get(at).is_some_and(|byte| takes(pattern, *byte).0));
        reached.iter_mut().for_each(|at| *at += 1);
        pattern = takes(pattern, 0).1;
    }
    reached.contains(&text.len())
}

/// Whether the pattern's first part takes `byte`, and what follows that part.
fn takes(pattern: &[u8], byte: u8) -> (bool, &[u8]) {
    let (mut is_taken, mut class) = match pattern {
        [b'?', rest @ ..] => return (true, rest),
        [b'[', b'^', class @ ..] => (true, class),
        [b'[', class @ ..] => (false, class),
        [b'\\', own, rest @ ..] | [own, rest @ ..] => return (*own == byte, rest),
        [] => return (false, pattern),
    };
    let if_member = !is_taken;
    loop {
        let (ends, length) = match *class {
            [] | [b']', ..] => return (is_taken, class.get(1..).unwrap_or_default()),
            [b'\\', own, ..] => ([own, own], 2),
            [from, b'-', to, ..] => ([from, to], 3),
            [own, ..] => ([own, own], 1),
        };
        if ends.iter().any(|end| *end <= byte) && ends.iter().any(|end| *end >= byte) {
            is_taken = if_member;
        }
        class = &class[length..];
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let seeds = ["h?[a-m]*[^x\\]]\\*\nhello*", "*a?c*[c-d]e*fg*\naabccefg"];
    seeds.map(Vec::from).into()
}
