//! `holdover status` and `holdover drill`.

use std::io::Write;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::node::Node;
use super::show::{self, bytes, count, number, text, time};

const SHOWN_CHANGES: usize = 5;
const POLL: Duration = Duration::from_millis(200);

pub fn status(node: &mut Node, as_json: bool, out: &mut dyn Write) -> Result<()> {
    let status: Value = node.ask(&["STATUS"])?;
    if as_json {
        return Ok(writeln!(out, "{status}")?);
    }
    let (sidecar, now) = (&status["sidecar"], number(&status["now"]));
    let changes = status["modes"].as_array().map_or(&[][..], Vec::as_slice);
    let age = |change: &Value| time(now.saturating_sub(number(&change["at"])));
    let mut mode = format!(
        "{}, for {}",
        text(&status["mode"]),
        changes.last().map(age).unwrap_or_default()
    );
    if let left @ 1.. = number(&sidecar["drill_left_ms"]) {
        mode += &format!(" (a drill, with {} left)", time(left));
    }
    let mut rows = vec![["Mode".into(), mode]];
    if !sidecar["upstream"].is_null() {
        rows.extend(outage_rows(sidecar).map(|(name, value)| [name.into(), value]));
    }
    rows.extend(node_rows(&status).map(|(name, value)| [name.into(), value]));
    show::table(out, &rows, &[])?;
    if changes.len() > 1 {
        writeln!(out)?;
        let row = |change: &Value| {
            [
                format!("{} ago", age(change)),
                text(&change["mode"]),
                text(&change["cause"]),
            ]
        };
        show::table(
            out,
            &Vec::from_iter(changes.iter().rev().take(SHOWN_CHANGES).map(row)),
            &[0],
        )?;
    }
    Ok(())
}

fn counted(figures: &Value, name: &str) -> String {
    count(number(&figures[name]))
}

fn outage_rows(sidecar: &Value) -> [(&'static str, String); 5] {
    let pending = match number(&sidecar["pending"]) {
        0 => "none".into(),
        writes => {
            let (size, age) = (
                number(&sidecar["pending_bytes"]),
                number(&sidecar["oldest_pending_age_ms"]),
            );
            format!(
                "{} ({}), the oldest from {} ago",
                count(writes),
                bytes(size),
                time(age)
            )
        }
    };
    let reads = ["memory_hits", "disk_hits", "upstream_reads"].map(|name| counted(sidecar, name));
    [
        ("Upstream", text(&sidecar["upstream"])),
        ("Pending", pending),
        (
            "Replayed",
            format!(
                "{}; conflicts: {}",
                counted(sidecar, "replayed"),
                counted(sidecar, "conflicts")
            ),
        ),
        ("Refused", counted(sidecar, "refused")),
        (
            "Reads",
            format!(
                "{} from memory, {} from disk, {} from the upstream",
                reads[0], reads[1], reads[2]
            ),
        ),
    ]
}

fn node_rows(status: &Value) -> [(&'static str, String); 6] {
    let limit = status["max_memory"]
        .as_u64()
        .map(|limit| format!(" of {}", bytes(limit)))
        .unwrap_or_default();
    let [keys, expired, evicted] =
        ["keys", "expired_keys", "evicted_keys"].map(|name| counted(status, name));
    [
        ("Clients", counted(&status["clients"], "connected")),
        (
            "Commands",
            format!(
                "{}, now {} a second",
                counted(&status["traffic"], "commands"),
                counted(status, "commands_per_second")
            ),
        ),
        (
            "Keys",
            format!("{keys}; {expired} expired, {evicted} evicted"),
        ),
        ("Memory", bytes(number(&status["used_memory"])) + &limit),
        ("Disk", bytes(number(&status["disk_bytes"]))),
        (
            "Version",
            format!(
                "{}, up {}",
                text(&status["version"]),
                time(number(&status["uptime_seconds"]) * 1000)
            ),
        ),
    ]
}

/// Starts a drill. With `wait` it follows the node back to normal mode, and says how it fared.
pub fn drill(
    node: &mut Node,
    seconds: u32,
    wait: bool,
    as_json: bool,
    out: &mut dyn Write,
) -> Result<()> {
    let before: Value = node.ask(&["STATUS"])?;
    let mut answer: Value = node.ask(&["DRILL", &seconds.to_string()])?;
    if !as_json {
        match seconds {
            0 => writeln!(out, "Any drill is over.")?,
            _ => writeln!(
                out,
                "This node acts for {seconds} s as if its upstream were down. 'holdover drill 0' ends that early."
            )?,
        }
    }
    if wait {
        let after = loop {
            thread::sleep(POLL);
            let status: Value = node.ask(&["STATUS"])?;
            if status["mode"] == "normal" && status["sidecar"]["drill_left_ms"] == 0 {
                break status;
            }
        };
        let rise =
            |name| number(&after["sidecar"][name]).saturating_sub(number(&before["sidecar"][name]));
        answer = json!({ "seconds": seconds, "refused": rise("refused"), "replayed": rise("replayed"), "conflicts": rise("conflicts") });
        if !as_json {
            let [refused, replayed, conflicts] =
                ["refused", "replayed", "conflicts"].map(|name| count(rise(name)));
            writeln!(
                out,
                "Back in normal mode. Refused: {refused}; replayed: {replayed}; conflicts: {conflicts}."
            )?;
        }
    }
    if as_json {
        writeln!(out, "{answer}")?;
    }
    Ok(())
}
