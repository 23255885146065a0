//! Settings files, as the server reads them. Form feeds part the input into the files `0`, `1`
//! and `2`, which can include one another.

use std::fs;
use std::sync::LazyLock;

use holdover_testkit::{TempDir, tempdir};

use crate::settings::{ROWS, Row, Settings};
use crate::{file, foreign};

static WORKING_FOLDER: LazyLock<TempDir> = LazyLock::new(|| tempdir().expect("a folder"));

/// Any file is taken or refused by line, and whatever is taken can be shown and used.
pub fn run(input: &[u8]) {
    let texts = Vec::from_iter(input.splitn(3, |byte| *byte == b'\x0c'));
    if texts.iter().any(|text| may_include_from_elsewhere(text)) {
        return;
    }
    // libFuzzer's own paths are relative to where it started.
    let home = std::env::current_dir().unwrap();
    std::env::set_current_dir(WORKING_FOLDER.path()).unwrap();
    for (number, name) in ["0", "1", "2"].into_iter().enumerate() {
        fs::write(name, texts.get(number).copied().unwrap_or_default()).unwrap();
    }
    let mut settings = Settings::default();
    let outcome = file::read("0".as_ref(), &mut |name, words| match Row::find(name) {
        Some(row) => Ok(row.set(&mut settings, words)?),
        None => foreign::check(name, words).map(drop),
    });
    std::env::set_current_dir(home).unwrap();
    if let Err(error) = outcome {
        let message = format!("{error:#}");
        assert!(message.starts_with("0, line ") || message.contains("zero bytes"));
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

fn may_include_from_elsewhere(text: &[u8]) -> bool {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let lines = text.split(|byte| *byte == b'\n');
    let mut lines = lines.filter_map(|line| holdover_resp::split_words(line.trim_ascii()).ok());
    lines.any(|words| {
        matches!(&words[..], [name, path] if name.eq_ignore_ascii_case(b"include")
            && path.iter().any(|byte| b"/.".contains(byte)))
    })
}

pub fn seeds() -> Vec<Vec<u8>> {
    let own = ROWS.iter().map(|row| {
        let (name, value) = (row.name, row.show(&Settings::default()));
        let hint = row.hint;
        format!("{name} \"{value}\"\n{name} 9223372036854775807\n{name} {hint}\n")
    });
    let others = [
        "\u{feff}# a\r\nhz 10\r\nINCLUDE 1\n\x0cinclude '[2-3]*'\n\x0cdatabases 16\nuser a",
        "upstream redis://a:b@c\nlocal \"a\\x2a?*\"\ninclude *",
    ];
    own.chain(others.map(String::from)).map(Vec::from).collect()
}
