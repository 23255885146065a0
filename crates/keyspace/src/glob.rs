//! Redis's glob patterns.

/// Whether `text` matches a pattern of `*`, `?`, `[a-z]`, `[^a]` and `\` escapes.
///
/// It takes no stack, and at most the product of the two lengths in time: only the latest `*` is
/// ever retried, because every other part of a pattern matches exactly one byte.
pub fn glob_matches(pattern: &[u8], text: &[u8]) -> bool {
    let (mut pattern, mut text) = (pattern, text);
    let mut retry = None;
    loop {
        match (pattern, text) {
            ([b'*'], _) | ([], []) => return true,
            ([b'*', rest @ ..], _) => {
                pattern = rest;
                retry = Some((pattern, text));
                continue;
            }
            (_, []) => return false,
            (_, [byte, rest @ ..]) => {
                if let Some(after) = match_byte(pattern, *byte) {
                    (pattern, text) = (after, rest);
                    continue;
                }
            }
        }
        let Some((after_star, [_, rest @ ..])) = retry else {
            return false;
        };
        (pattern, text) = (after_star, rest);
        retry = Some((pattern, text));
    }
}

/// The rest of the pattern, if its first part matches `byte`.
#[inline]
fn match_byte(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    let (is_match, rest) = match pattern {
        [] => return None,
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', class @ ..] => {
            let (is_member, rest) = match_class(class, byte);
            (!is_member, rest)
        }
        [b'[', class @ ..] => match_class(class, byte),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte, rest),
    };
    is_match.then_some(rest)
}

/// Whether a class holds `byte`, and what follows the class. As in Redis, it need not be closed.
fn match_class(mut class: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut is_member = false;
    loop {
        let (low, high, rest) = match class {
            [] => return (is_member, class),
            [b']', rest @ ..] => return (is_member, rest),
            [b'\\', literal, rest @ ..] => (literal, literal, rest),
            [from, b'-', to, rest @ ..] => (from.min(to), from.max(to), rest),
            [literal, rest @ ..] => (literal, literal, rest),
        };
        is_member |= (*low..=*high).contains(&byte);
        class = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::glob_matches;

    #[test]
    fn follows_redis() {
        for (pattern, text, expected) in [
            ("*", "", true),
            ("", "a", false),
            ("h?llo", "hello", true),
            ("h*llo", "hllo", true),
            ("*a*b", "xaxbxb", true),
            ("*a*b", "xaxbx", false),
            ("a**", "a", true),
            ("h[ae]llo", "hillo", false),
            ("h[^e]llo", "hallo", true),
            ("[z-a]", "m", true),
            ("[\\]]", "]", true),
            ("[]", "]", false),
            ("[ab", "b", true),
            ("\\*", "a", false),
            ("a\\", "a\\", true),
        ] {
            assert_eq!(
                glob_matches(pattern.as_bytes(), text.as_bytes()),
                expected,
                "{pattern} on {text}"
            );
        }
    }

    #[test]
    fn many_stars_do_not_explode() {
        let pattern = "a*".repeat(5000) + "b";
        assert!(!glob_matches(pattern.as_bytes(), &[b'a'; 20_000]));
    }
}
