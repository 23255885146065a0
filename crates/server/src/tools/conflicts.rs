//! `holdover conflicts`.

use std::io::Write;

use anyhow::Result;
use holdover_engine::operator::ConflictPage;
use holdover_engine::sidecar::{Conflict, Loser, Reason};

use super::node::Node;
use super::show::{printable, time};

/// How much of a value is shown without `--json`.
const SHOWN_CHARACTERS: usize = 100;

pub fn conflicts(node: &mut Node, as_json: bool, out: &mut dyn Write) -> Result<()> {
    let mut next = Some(0);
    while let Some(cursor) = next {
        let page: ConflictPage = node.ask(&["CONFLICTS", &cursor.to_string()])?;
        if cursor == 0 && page.conflicts.is_empty() && !as_json {
            writeln!(out, "No conflicts are on record.")?;
        }
        for conflict in &page.conflicts {
            if as_json {
                writeln!(out, "{}", serde_json::to_string(conflict)?)?;
            } else {
                let age = time(page.now.abs_diff(conflict.at));
                let place = if conflict.db == 0 {
                    String::new()
                } else {
                    format!(" in database {}", conflict.db)
                };
                writeln!(
                    out,
                    "{}{place}, {age} ago: {}",
                    printable(&conflict.key),
                    printable(explain(conflict))
                )?;
                let whose = if conflict.loser == Loser::ThisNode {
                    "this node's"
                } else {
                    "the upstream's"
                };
                writeln!(
                    out,
                    "  lost, {whose}: {}",
                    printable(&what_was_lost(conflict))
                )?;
            }
        }
        next = page.cursor;
    }
    Ok(())
}

fn explain(conflict: &Conflict) -> &str {
    match conflict.reason {
        Reason::Changed => "another client changed it meanwhile",
        Reason::Deleted => "it was deleted meanwhile",
        Reason::Superseded => "another node wrote it later",
        Reason::Existed => "it read as missing here, but the upstream had it",
        Reason::Reused => "it had expired and been set anew, so the delete was dropped",
        Reason::Missing => "what was edited here is gone from the upstream",
        Reason::Transaction => "another write of its transaction lost",
        Reason::InDoubt => "the edit may have been applied already, so it was not sent again",
        Reason::Rejected => conflict
            .error
            .as_deref()
            .unwrap_or("the upstream rejected the write"),
        Reason::Overwritten => "replay replaced a value that this node had not seen",
    }
}

fn what_was_lost(conflict: &Conflict) -> String {
    let commands = || {
        conflict
            .commands
            .iter()
            .map(|words| words.join(" "))
            .collect::<Vec<_>>()
            .join("; ")
    };
    let whole = conflict
        .value
        .as_ref()
        .map_or_else(commands, |value| format!("\"{value}\""));
    let shown: String = whole.chars().take(SHOWN_CHARACTERS).collect();
    if whole.is_empty() {
        "(not kept)".into()
    } else if shown.len() < whole.len() || conflict.is_truncated {
        shown + "..."
    } else {
        shown
    }
}
