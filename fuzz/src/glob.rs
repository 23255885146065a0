//! A pattern, a line break, and a text.

use holdover_keyspace::glob_matches;

/// Whatever a pattern matches, it matches behind a star too; a text matches itself when escaped.
pub fn run(input: &[u8]) {
    let (pattern, text) = crate::split_first_line(input);
    if glob_matches(pattern, text) {
        assert!(glob_matches(
            &[b"*", pattern].concat(),
            &[pattern, text].concat()
        ));
    }
    let escaped: Vec<u8> = text.iter().flat_map(|byte| [b'\\', *byte]).collect();
    assert!(glob_matches(&escaped, text));
}

pub fn seeds() -> Vec<Vec<u8>> {
    vec![b"h?[a-m]*[^x\\]]\\*\nhello*".into()]
}
