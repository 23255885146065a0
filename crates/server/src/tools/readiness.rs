//! `holdover readiness`.

use std::io::Write;

use anyhow::Result;
use holdover_engine::operator::readiness::{Prefix, Report};

use super::node::Node;
use super::show::{self, count, printable, time};

pub fn readiness(node: &mut Node, as_json: bool, out: &mut dyn Write) -> Result<()> {
    let report: Report = node.ask(&["READINESS"])?;
    if as_json {
        return Ok(writeln!(out, "{}", serde_json::to_string(&report)?)?);
    }
    let Some(share) = report.answered_share else {
        return Ok(writeln!(
            out,
            "This node has seen no traffic lately. Use the application, then ask again."
        )?);
    };
    // Rounding down keeps a few failures from reading as 100%.
    let percent = (share * 1000.0).floor() / 10.0;
    let (commands, window) = (
        count(report.traffic.commands),
        time(report.window_seconds * 1000),
    );
    writeln!(
        out,
        "Fallback would answer {percent}% of the {commands} commands of the last {window}.\n"
    )?;

    let mut rows = vec![["KEYS", "COMMANDS", "MISSED", "REFUSED"].map(String::from)];
    rows.extend(report.prefixes.iter().map(|row| {
        [
            name(row),
            count(row.traffic.commands),
            count(row.traffic.missed),
            count(row.traffic.refused),
        ]
    }));
    show::table(out, &rows, &[1, 2, 3])?;

    for row in report.prefixes.iter().filter(|row| !row.advice.is_empty()) {
        writeln!(out, "\n{}", name(row))?;
        for advice in &row.advice {
            let problem = format!("{} {}.", advice.commands.join(", "), advice.problem);
            let remedy = advice
                .flag
                .as_ref()
                .map(|flag| format!("Mend it with {flag}"));
            for line in [problem].iter().chain(&remedy).chain([&advice.note]) {
                writeln!(out, "  {}", printable(line))?;
            }
        }
    }
    Ok(())
}

fn name(row: &Prefix) -> String {
    if row.prefix.is_empty() {
        "(no key)".into()
    } else {
        printable(&row.prefix)
    }
}
