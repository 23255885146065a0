//! Lines of a settings file.

use crate::settings::{ROWS, Settings};

/// Any words are taken or refused, and whatever is taken can be shown and used.
pub fn run(input: &[u8]) {
    let mut settings = Settings::default();
    for words in crate::lines_of_words(input) {
        let _ = settings.set(&String::from_utf8_lossy(&words[0]), &words[1..]);
    }
    let _ = settings.validate();
    let _ = (
        settings.tcp_port(),
        settings.memory_limit(),
        settings.client_login(),
    );
    for row in ROWS {
        row.show(&settings);
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let line = |row: &crate::settings::Row| {
        let (name, value) = (row.name, row.show(&Settings::default()));
        format!(
            "{name} {value}\n{name} {}\n{name} 9223372036854775807\n",
            row.hint
        )
        .into_bytes()
    };
    ROWS.iter().map(line).collect()
}
