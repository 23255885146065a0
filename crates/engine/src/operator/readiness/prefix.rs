//! The part of a key that names its kind, without the part that names a user or a session.

/// None of these means anything in a glob, or within a shell's single quotes.
const SEPARATORS: &[u8] = b":/.-_|#@{}";
/// These end a segment; the other separators only join its words.
const SEGMENT_ENDS: &[u8] = b":/";
const MAX_WORD_LEN: usize = 24;
const MAX_PREFIX_LEN: usize = 80;

/// Globs that match a key: by its first segment, and by its first two.
#[derive(Default)]
pub struct Globs {
    pub wide: String,
    pub narrow: String,
}

impl Globs {
    /// A segment is made of words. Whatever looks like an identifier, and all after it, is left out.
    pub fn of(key: &[u8]) -> Self {
        let text = &key[..key.len().min(MAX_PREFIX_LEN)];
        let (mut ends, mut kept, mut has_name) = (Vec::new(), 0, false);
        for piece in text.split_inclusive(|byte| SEPARATORS.contains(byte)) {
            let (&last, word) = piece.split_last().expect("pieces are not empty");
            if !SEPARATORS.contains(&last) {
                // A key such as `celery` is a name in itself, and the last word of any other is not.
                if piece.len() == key.len() && is_word(piece) && last.is_ascii_lowercase() {
                    let name = String::from_utf8_lossy(key).into_owned();
                    return Self {
                        wide: name.clone(),
                        narrow: name,
                    };
                }
                break;
            }
            // Django starts its keys with a version, as in `:1:`.
            let is_version = !has_name && word.len() <= 2 && word.iter().all(u8::is_ascii_digit);
            if !(is_version || word.is_empty() || is_word(word)) || ends.len() == 2 {
                break;
            }
            has_name |= is_word(word);
            kept += piece.len();
            if SEGMENT_ENDS.contains(&last) && has_name {
                ends.push(kept);
            }
        }
        let glob =
            |end: Option<&usize>| format!("{}*", key[..*end.unwrap_or(&kept)].escape_ascii());
        Self {
            wide: glob(ends.first()),
            narrow: glob(ends.get(1)),
        }
    }
}

/// Letters, and at most two digits after them; but not a run of hexadecimal or of mixed case.
fn is_word(word: &[u8]) -> bool {
    let letters = word
        .iter()
        .take_while(|byte| byte.is_ascii_alphabetic())
        .count();
    let digits = &word[letters..];
    let humps = word
        .windows(2)
        .filter(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
    (1..=MAX_WORD_LEN).contains(&letters)
        && digits.len() <= 2
        && digits.iter().all(u8::is_ascii_digit)
        && !(word.len() >= 6 && word.iter().all(u8::is_ascii_hexdigit))
        && humps.count() <= 2
}

#[cfg(test)]
mod tests {
    use super::Globs;

    #[test]
    fn keeps_the_kind_and_drops_the_identifier() {
        for (key, wide, narrow) in [
            ("ratelimit:10.0.0.1", "ratelimit:*", "ratelimit:*"),
            ("ratelimit:alice", "ratelimit:*", "ratelimit:*"),
            ("shop:cart:item:42", "shop:*", "shop:cart:*"),
            ("user:42:name", "user:*", "user:*"),
            ("sess:xQvTzLmPaRwK-u8Yh", "sess:*", "sess:*"),
            (
                ":1:django.contrib.sessions.cachek3j4h5g6f7d8s9a0",
                ":1:django.contrib.sessions.*",
                ":1:django.contrib.sessions.*",
            ),
            (
                "celery-task-meta-deadbeef-1c2d",
                "celery-task-meta-*",
                "celery-task-meta-*",
            ),
            ("LIMITS:LIMITER/10.0.0.1/5", "LIMITS:*", "LIMITS:LIMITER/*"),
            ("celery", "celery", "celery"),
            ("7f3a9c", "*", "*"),
            ("<b>'x*':1", "*", "*"),
            ("", "*", "*"),
        ] {
            let globs = Globs::of(key.as_bytes());
            assert_eq!((&*globs.wide, &*globs.narrow), (wide, narrow), "{key}");
            let glob = holdover_keyspace::Glob::new(narrow.as_bytes()).unwrap();
            assert!(glob.matches(key.as_bytes()));
        }
    }
}
