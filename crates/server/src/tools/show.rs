//! Figures and tables as people read them.

use std::io::{self, Write};

use serde_json::Value;

/// Text from a node, with whatever could steer a terminal spelled out.
pub fn printable(text: &str) -> String {
    text.chars()
        .flat_map(|c| {
            if c.is_control() {
                c.escape_default().collect()
            } else {
                vec![c]
            }
        })
        .collect()
}

/// A number with its thousands marked.
pub fn count(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", count(thousands), number % 1000),
    }
}

pub fn bytes(size: u64) -> String {
    scaled(
        size,
        &[
            ("B", 1),
            ("KiB", 1 << 10),
            ("MiB", 1 << 20),
            ("GiB", 1 << 30),
        ],
    )
}

pub fn time(millis: u64) -> String {
    scaled(
        millis,
        &[
            ("ms", 1),
            ("s", 1000),
            ("min", 60_000),
            ("h", 3_600_000),
            ("days", 86_400_000),
        ],
    )
}

/// A value in the largest of the rising units that it reaches, to one decimal.
fn scaled(value: u64, units: &[(&str, u64)]) -> String {
    let (name, size) = units
        .iter()
        .rfind(|(_, size)| value >= *size)
        .unwrap_or(&units[0]);
    format!(
        "{} {name}",
        (value as f64 * 10.0 / *size as f64).round() / 10.0
    )
}

/// Writes rows in columns. Those with the given numbers are aligned right.
pub fn table<const N: usize>(
    out: &mut dyn Write,
    rows: &[[String; N]],
    right: &[usize],
) -> io::Result<()> {
    let rows: Vec<_> = rows
        .iter()
        .map(|row| row.each_ref().map(|cell| printable(cell)))
        .collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    });
    for row in &rows {
        let cells = row.iter().zip(widths).enumerate();
        let pad = |(column, (cell, width))| {
            if right.contains(&column) {
                format!("{cell:>width$}  ")
            } else {
                format!("{cell:width$}  ")
            }
        };
        writeln!(out, "{}", cells.map(pad).collect::<String>().trim_end())?;
    }
    Ok(())
}

/// A figure in a node's answer; zero if it is absent.
pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

/// A text in a node's answer; empty if it is absent.
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}
