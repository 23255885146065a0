//! The tables, and their place in the page.

mod chart;
mod row;

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use crate::options::Options;
use crate::suites::{self, Suite};
pub use row::{Figure, Role, Row, Target, Unit, count};

/// Starts the line before each generated part of the page, which goes on with a table's name and
/// its scale. The page's own text comes before the first.
const MARKER: &str = "<!-- cargo xtask bench ";

/// One table, with its heading, method and source.
pub struct Section {
    id: String,
    pub text: String,
}

impl Section {
    pub fn new(suite: &Suite, options: &Options, hardware: &str, rows: &[Row]) -> Self {
        let (mut id, mut title) = (suite.name.to_owned(), suite.title.to_owned());
        let mut method = suite.method;
        if options.scale != 1.0 {
            id += &format!(" --scale {}", options.scale);
            title += &format!(", at {} times the keys", options.scale);
            method = "As at scale 1, except that a row that loads its keys for each round has one round.";
        }
        let table = table(rows);
        let text =
            format!("## {title}\n\n{method}\n\n{table}\n`cargo xtask bench {id}` on {hardware}.\n");
        Self { id, text }
    }

    /// Puts it in the page in place of its last version, and draws the chart again.
    pub fn save(&self, page: &Path) -> io::Result<()> {
        let old = match fs::read_to_string(page) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            read => read?,
        };
        let mut parts = old.split(MARKER);
        let mut new = format!("{}\n", parts.next().unwrap_or_default().trim_end());
        let kept = parts.filter_map(|part| part.split_once(" -->"));
        let all = kept.chain([(self.id.as_str(), self.text.as_str())]);
        let sections: BTreeMap<_, _> = all
            .map(|(id, text)| (place(id), (id, text.trim())))
            .collect();

        let mut charted = Vec::new();
        for ((scale, index), (id, text)) in sections {
            new += &format!("\n{MARKER}{id} -->\n{text}\n");
            if scale.is_empty() && suites::ALL.get(index).is_some_and(|suite| suite.is_charted) {
                charted.push(text);
            }
        }
        fs::write(page, new)?;
        fs::write(page.with_extension("svg"), chart::draw(&charted))
    }
}

/// Sections stand in the order of the suites, the scaled ones last.
fn place(id: &str) -> (&str, usize) {
    let (name, scale) = id.split_once(' ').unwrap_or((id, ""));
    (
        scale,
        suites::ALL
            .iter()
            .take_while(|suite| suite.name != name)
            .count(),
    )
}

fn table(rows: &[Row]) -> String {
    let mut names = Vec::new();
    for figure in rows.iter().flat_map(|row| &row.figures) {
        if !names.contains(&figure.name.as_str()) {
            names.push(&figure.name);
        }
    }
    let mut text = format!(
        "| Measure | {} | Ratio | Target | Met |\n",
        names.join(" | ")
    );
    text += &format!("|---|{}---|\n", "--:|".repeat(names.len() + 2));
    for row in rows {
        let cells: Vec<_> = names
            .iter()
            .map(|name| row.cell(name))
            .chain(row.verdict())
            .collect();
        text += &format!("| {} | {} |\n", row.measure, cells.join(" | "));
    }
    text
}
