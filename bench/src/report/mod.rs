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

/// The folder, beside the page, that has long tables in full.
const FULL_TABLES: &str = "performance";
/// How many rows of a long table the page shows.
const WORST_ROWS: usize = 6;

/// One table, with its heading, method and source.
pub struct Section {
    id: String,
    /// What stands in the page.
    text: String,
    /// Of a long table, the name and the text of the file that has all its rows.
    full: Option<(String, String)>,
}

impl Section {
    pub fn new(suite: &Suite, options: &Options, hardware: &str, mut rows: Vec<Row>) -> Self {
        let (mut id, mut title) = (suite.name.to_owned(), suite.title.to_owned());
        let mut method = suite.method;
        if options.scale != 1.0 {
            id += &format!(" --scale {}", options.scale);
            title += &format!(", at {} times the keys", options.scale);
            method = "As at scale 1, except that a row that loads its keys for each round has one round.";
        }
        let source = format!("`cargo xtask bench {id}` on {hardware}.");
        let text = |rows: &[Row], note: &str| {
            format!(
                "## {title}\n\n{method}\n\n{note}{}\n{source}\n",
                table(rows)
            )
        };
        if !suite.is_long {
            let text = text(&rows, "");
            return Self {
                id,
                text,
                full: None,
            };
        }
        rows.sort_by(|a, b| {
            a.ratio()
                .partial_cmp(&b.ratio())
                .expect("ratios are finite")
        });
        let (summary, file) = (summary(&rows), id.replace(" --scale ", "-x") + ".md");
        let note =
            format!("{summary} These are the worst of [them all]({FULL_TABLES}/{file}).\n\n");
        Self {
            text: text(&rows[..rows.len().min(WORST_ROWS)], &note),
            full: Some((file, text(&rows, &format!("{summary}\n\n")))),
            id,
        }
    }

    /// The section with every row.
    pub fn in_full(&self) -> &str {
        self.full.as_ref().map_or(&self.text, |(_, text)| text)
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
        if let Some((file, text)) = &self.full {
            let folder = page.with_file_name(FULL_TABLES);
            fs::create_dir_all(&folder)?;
            fs::write(folder.join(file), text)?;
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

/// One sentence on `rows`, which are in the order of their ratios.
fn summary(rows: &[Row]) -> String {
    let ratios: Vec<_> = rows.iter().filter_map(Row::ratio).collect();
    let Some(median) = ratios.get(ratios.len() / 2) else {
        return "No row has a ratio.".into();
    };
    let below = ratios.partition_point(|&ratio| ratio < 1.0);
    format!(
        "Of {} rows the median is {median:.2}×, with {below} below 1.0×.",
        ratios.len()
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
