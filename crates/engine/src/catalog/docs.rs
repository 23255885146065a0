//! Writes the tables of `docs/commands.md` from the declarations.

use std::collections::{BTreeMap, BTreeSet};

use holdover_commands::{Class, FAMILIES};

use super::CATALOG;

const MARKER: &str = "<!-- Generated from the declarations: UPDATE_DOCS=1 cargo test -p holdover-engine --lib docs -->\n";

fn table<'a>(heading: &str, names: impl Iterator<Item = &'a str>) -> String {
    let mut rows = BTreeMap::<_, BTreeSet<_>>::new();
    for name in names {
        let class = match CATALOG.get(name.as_bytes()).unwrap().class {
            Class::Read => (0, "Read"),
            Class::Write => (1, "Write"),
            Class::ByArguments(_, rule) => (2, rule),
            Class::Decision => (3, "Decision"),
            Class::WholeKeyspace => (4, "Whole keyspace"),
            Class::Connection => (5, "Connection"),
        };
        rows.entry(class).or_default().insert(name.to_uppercase());
    }
    let mut text = format!("\n## {heading}\n\n| Class | Commands |\n|---|---|\n");
    for ((_, class), names) in rows {
        text += &format!("| {class} | `{}` |\n", Vec::from_iter(names).join("`, `"));
    }
    text
}

#[test]
fn the_page_is_current() {
    let path = holdover_testkit::repository().join("docs/commands.md");
    let page = std::fs::read_to_string(&path)
        .unwrap()
        .replace("\r\n", "\n");
    let mut wanted = page.split_inclusive(MARKER).next().unwrap().to_owned();
    for (heading, commands) in FAMILIES {
        wanted += &table(heading, commands.iter().map(|command| command.name));
    }
    let own = CATALOG
        .iter()
        .map(|(name, _)| name)
        .filter(|name| holdover_commands::find(name.as_bytes()).is_none());
    wanted += &table("Connections, transactions, messages and the server", own);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &wanted).unwrap();
    } else {
        assert!(
            page == wanted,
            "docs/commands.md is out of date; see {MARKER}"
        );
    }
}
